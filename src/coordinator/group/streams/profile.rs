//! What a member, which is one thread of an application's process, has said of itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::coordinator::group::Id;
use crate::coordinator::group::managed::MemberProfile;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<Id>,
    pub rack_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    pub rebalance_timeout_ms: i32,
    /// `None` only until it has joined.
    pub topology_epoch: Option<i32>,
    /// Under access control, the principal that sent its topology.
    pub topology_sender: Option<Id>,
    pub process_id: Id,
    /// The host and port at which its process answers interactive queries.
    pub endpoint: Option<(Id, u16)>,
    pub tags: Arc<BTreeMap<Id, Id>>,
}

impl MemberProfile for Profile {
    fn client(&self) -> [&str; 2] {
        [&self.client_id, &self.client_host]
    }

    fn weight_bytes(&self, member_id: &str) -> usize {
        const PER_MEMBER: usize = 1024;
        const PER_TEXT: usize = 96;
        let texts = ([&self.client_id, &self.client_host, &self.process_id].into_iter())
            .chain(self.instance_id.iter().chain(&self.rack_id).chain(&self.topology_sender))
            .chain(self.endpoint.iter().map(|(host, _)| host))
            .chain(self.tags.iter().flat_map(|(key, value)| [key, value]));
        PER_MEMBER + member_id.len() + texts.map(|text| PER_TEXT + text.len()).sum::<usize>()
    }

    /// A static member may come back from another address without moving anything.
    fn raises_epoch(&self, old: &Self) -> bool {
        match self.instance_id {
            None => *self != Self { topology_sender: self.topology_sender.clone(), ..old.clone() },
            Some(_) => {
                (self.topology_epoch, &self.process_id, &self.rack_id, &self.tags)
                    != (old.topology_epoch, &old.process_id, &old.rack_id, &old.tags)
            }
        }
    }

    fn instance_id(&self) -> Option<&Id> {
        self.instance_id.as_ref()
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }
}
