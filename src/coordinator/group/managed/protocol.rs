//! What sets one heartbeat protocol apart from the others.

use std::fmt::Debug;

use kafka_protocol::ResponseError;

use super::{Change, ENTRY_BYTES, Group, Holding, Member, Step, Table};
use crate::config::{BrokerConfig, GroupTiming, Settings};
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::group::{Committer, Groups, Id};
use crate::types::PartitionId;

/// The type that has this is also what the protocol keeps for each group, as [`Group::own`].
pub trait Protocol: Debug + Default + Eq + 'static {
    /// What is assigned.
    type Unit: Clone + Debug + Ord;
    type Profile: MemberProfile;
    /// What an epoch was made for, besides the members. It holds the hash of the group's topics.
    type Basis: Clone + Debug + Default + Eq;
    /// The value of the one type of record that no other protocol has.
    type Extra: Debug + Eq;

    /// The group's type and its protocol type.
    const NAME: &'static str;
    /// About what a unit takes in the target, in its holder and in the protocol's own tables.
    const UNIT_BYTES: usize = 2 * ENTRY_BYTES;

    fn table(groups: &Groups) -> &Table<Self>;

    fn table_mut(groups: &mut Groups) -> &mut Table<Self>;

    fn record(id: Id, change: Change<Self>) -> GroupRecord;

    fn timing(config: &BrokerConfig, overrides: &Settings) -> GroupTiming;

    fn max_size(config: &BrokerConfig) -> usize;

    /// A member comes with the default profile, and goes with it. Returns whether the group's
    /// topics may have changed.
    fn replace_profile(
        &mut self,
        old: &Self::Profile,
        new: &Self::Profile,
        holding: &Holding<Self::Unit>,
    ) -> bool;

    fn replace_holding(
        &mut self,
        _profile: &Self::Profile,
        _old: &Holding<Self::Unit>,
        _new: &Holding<Self::Unit>,
    ) {
    }

    /// Follows either replacement.
    fn note_member(&mut self, _id: &Id, _member: &Member<Self>) {}

    fn replay_extra(&mut self, name: Id, extra: Option<Self::Extra>);

    /// Those of the extra records that the group has.
    fn extra_names(&self) -> Vec<Id>;

    /// About what they take in memory. Asked at every record.
    fn extra_bytes(&self) -> usize;

    /// What one that comes with a joining member would add to that.
    fn weigh_extra(_extra: &Self::Extra) -> usize {
        0
    }

    /// A record that goes with the removal of a member that has this profile.
    fn release(&self, _profile: &Self::Profile) -> Option<Change<Self>> {
        None
    }

    /// Raises the epoch if the group's topics have changed.
    fn follow_topics(step: &mut Step<Self>) -> Result<(), ResponseError>;

    /// Runs before members are removed. Returns whether it has removed them itself.
    fn before_removal(_step: &mut Step<Self>, _leavers: &[Id]) -> Result<bool, ResponseError> {
        Ok(false)
    }

    /// Runs when the deadline of the group as a whole has come.
    fn meet_deadline(step: &mut Step<Self>) -> Result<(), ResponseError> {
        Self::follow_topics(step)
    }

    fn state(group: &Group<Self>) -> &'static str {
        group.progress()
    }

    fn subscribes_to(group: &Group<Self>, topic: &str) -> bool;

    fn check_commit(
        group: &Group<Self>,
        committer: &Committer,
        partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError>;

    fn check_fetch(
        group: &Group<Self>,
        member_id: Option<&str>,
        epoch: i32,
    ) -> Result<(), ResponseError> {
        group.check_fetcher(member_id, epoch)
    }
}

/// What a member has said of itself.
pub trait MemberProfile: Debug + Default + Eq {
    /// Its id and its host.
    fn client(&self) -> [&str; 2];

    /// About what the member takes in memory, with its entries in the group's tables.
    fn weight_bytes(&self, member_id: &str) -> usize;

    /// Whether the change from `old` calls for a new target.
    fn raises_epoch(&self, old: &Self) -> bool;

    fn instance_id(&self) -> Option<&Id> {
        None
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        0
    }

    /// Only a member that speaks the classic protocol has one of its own.
    fn classic_session_timeout_ms(&self) -> Option<i32> {
        None
    }

    fn is_classic(&self) -> bool {
        self.classic_session_timeout_ms().is_some()
    }
}
