//! What a member has said of itself.

use bytes::Bytes;

use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::Subscription;
use crate::coordinator::group::managed::MemberProfile;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<Id>,
    pub rack_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    pub subscription: Subscription,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Id>,
    /// Only for a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProfile {
    pub session_timeout_ms: i32,
    /// Names and metadata, the preferred first. No name comes twice.
    pub protocols: Vec<(Id, Bytes)>,
}

impl Profile {
    pub fn protocols(&self) -> impl Iterator<Item = &(Id, Bytes)> {
        self.classic.iter().flat_map(|classic| &classic.protocols)
    }
}

impl MemberProfile for Profile {
    fn client(&self) -> [&str; 2] {
        [&self.client_id, &self.client_host]
    }

    fn raises_epoch(&self, old: &Self) -> bool {
        self.subscription != old.subscription
    }

    fn instance_id(&self) -> Option<&Id> {
        self.instance_id.as_ref()
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }

    fn classic_session_timeout_ms(&self) -> Option<i32> {
        self.classic.as_ref().map(|classic| classic.session_timeout_ms)
    }

    fn weight_bytes(&self, member_id: &str) -> usize {
        const PER_MEMBER: usize = 1024;
        const PER_TEXT: usize = 96;
        let always = [&self.client_id, &self.client_host, &self.subscription.pattern];
        let texts = (self.instance_id.iter().chain(&self.rack_id).chain(always))
            .chain(self.subscription.names.iter())
            .chain(self.protocols().map(|(name, _)| name));
        let metadata = self.protocols().map(|(_, metadata)| metadata.len());
        let parts = texts.map(|text| PER_TEXT + text.len()).chain(metadata);
        PER_MEMBER + member_id.len() + parts.sum::<usize>()
    }
}
