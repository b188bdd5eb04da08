//! What offsets, expiry and administration ask of a group of any kind.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::{Id, Turn};
use crate::types::PartitionId;

/// Who commits offsets.
#[derive(Clone, Debug, Default)]
pub struct Committer {
    /// Empty, with a negative generation, from a client that is no member.
    pub member_id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub generation_or_epoch: i32,
    pub is_transactional: bool,
    /// Of OffsetCommit or TxnOffsetCommit.
    pub version: i16,
}

/// A group as ListGroups shows it.
pub struct Listing<'a> {
    pub protocol_type: &'a str,
    pub state: &'static str,
    pub group_type: &'static str,
}

/// Tells whether a group subscribes to a topic.
pub type Subscription<'a> = Box<dyn Fn(&str) -> bool + 'a>;

pub trait Membership {
    fn listing(&self) -> Listing<'_>;

    /// Only then may it be deleted.
    fn is_empty(&self) -> bool;

    fn member_count(&self) -> usize;

    /// Each one's id, client id and host.
    fn members(&self) -> Box<dyn Iterator<Item = [&str; 3]> + '_>;

    /// One refusal refuses all of the partitions.
    fn check_commit(
        &self,
        committer: &Committer,
        partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError>;

    fn check_fetch(&self, _member_id: Option<&str>, _epoch: i32) -> Result<(), ResponseError> {
        Ok(())
    }

    /// The offsets of these topics neither expire nor may be deleted. `None` if the members follow
    /// a protocol whose subscriptions cannot be read.
    fn subscription(&self) -> Option<Subscription<'_>>;

    /// The retention of the other offsets counts from this time, or from their commit if that is
    /// later. `None` while none of them may expire.
    fn retention_start_ms(&self) -> Option<i64> {
        Some(0)
    }

    /// Writes the records that delete the group, which is empty, but not its offsets.
    fn write_tombstones(&self, id: &Id, turn: &mut Turn);
}
