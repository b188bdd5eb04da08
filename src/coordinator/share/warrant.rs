//! What puts the orders of a group's coordinators in sequence, however late they arrive.
//!
//! Kafka's formats have no place for these, so they are kept as the bytes of a record's header.

use bytes::{Buf, BufMut};
use uuid::Uuid;

use crate::metadata::Image;
use crate::types::{LeaderEpoch, Offset, PartitionId, TopicId};

const WARRANT_BYTES: usize = 32;

/// Where the group's log ended when its coordinator ordered a state to be made, reset or deleted. A
/// later order has a later one, also when the group has been deleted and made anew in between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Warrant(pub(super) [u8; WARRANT_BYTES]);

/// What is remembered of a deleted state, for as long as older requests may be on their way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grave(pub(super) [u8; WARRANT_BYTES + size_of::<i32>() + size_of::<i64>()]);

impl Warrant {
    pub fn new(log: PartitionId, epoch: LeaderEpoch, end: Offset) -> Self {
        let mut warrant = Self::default();
        let mut rest = &mut warrant.0[..];
        rest.put_u128(log.topic.0.as_u128());
        rest.put_i32(log.index);
        rest.put_i32(epoch.0);
        rest.put_i64(end.0);
        warrant
    }

    pub(super) fn parse(bytes: &[u8]) -> Self {
        bytes.try_into().map(Self).unwrap_or_default()
    }

    fn parts(self) -> (PartitionId, LeaderEpoch, Offset) {
        let mut rest = &self.0[..];
        let topic = TopicId(Uuid::from_u128(rest.get_u128()));
        let log = PartitionId { topic, index: rest.get_i32() };
        (log, LeaderEpoch(rest.get_i32()), Offset(rest.get_i64()))
    }

    /// False if the group's coordinator is known to have been replaced since.
    pub(super) fn is_in_force(self, image: &Image) -> bool {
        let (log, epoch, _) = self.parts();
        image.partition(log).is_some_and(|partition| partition.leader_epoch <= epoch)
    }

    /// Whether the group has gone with its whole log.
    pub(super) fn is_orphaned(self, image: &Image) -> bool {
        image.topic_by_id(self.parts().0.topic).is_none()
    }

    /// False for one of another log.
    pub(super) fn precedes(self, other: Self) -> bool {
        let (own, other) = (self.parts(), other.parts());
        own.0 == other.0 && own < other
    }
}

impl Grave {
    pub(super) fn new(warrant: Warrant, state_epoch: i32, dug_ms: i64) -> Self {
        let mut grave = Self([0; _]);
        let mut rest = &mut grave.0[..];
        rest.put_slice(&warrant.0);
        rest.put_i32(state_epoch);
        rest.put_i64(dug_ms);
        grave
    }

    pub(super) fn warrant(self) -> Warrant {
        Warrant::parse(&self.0[..WARRANT_BYTES])
    }

    pub(super) fn state_epoch(self) -> i32 {
        (&self.0[WARRANT_BYTES..]).get_i32()
    }

    pub(super) fn dug_ms(self) -> i64 {
        (&self.0[WARRANT_BYTES + size_of::<i32>()..]).get_i64()
    }
}
