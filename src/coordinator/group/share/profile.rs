//! What a member has said of itself.

use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::Subscription;
use crate::coordinator::group::managed::{ENTRY_BYTES, MemberProfile};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub rack_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    /// It never has a pattern.
    pub subscription: Subscription,
}

impl MemberProfile for Profile {
    fn client(&self) -> [&str; 2] {
        [&self.client_id, &self.client_host]
    }

    fn raises_epoch(&self, old: &Self) -> bool {
        self.subscription != old.subscription
    }

    fn weight_bytes(&self, member_id: &str) -> usize {
        const PER_MEMBER: usize = 1024;
        let texts = self.rack_id.iter().chain([&self.client_id, &self.client_host]);
        let texts = texts.chain(self.subscription.names.iter());
        PER_MEMBER + member_id.len() + texts.map(|text| ENTRY_BYTES + text.len()).sum::<usize>()
    }
}
