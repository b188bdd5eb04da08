//! The records of the metadata log and the immutable image that they build.
//!
//! Only replaying a record changes an image, and a snapshot is an image written out as records, so
//! there is one format and one way to read it.

mod field;
mod image;
mod record;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use field::Field;
pub use image::{Image, ReplayError};
pub use record::{DecodeError, Record, decode_records, encode_records};

use crate::config::Settings;
use crate::types::{LeaderEpoch, NodeId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: NodeId,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
}

impl Broker {
    /// Where the clients of the named listener reach this broker.
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

/// A listener's advertised address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub partitions: Vec<Partition>,
    /// Only those that were set on this topic.
    pub settings: Settings,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// Whether clients should treat the topic as the broker's own.
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    /// The records that create this topic.
    pub fn into_records(self) -> [Record; 3] {
        let Self { id, name, partitions, settings } = self;
        [
            Record::Topic { id, name: name.to_string() },
            Record::Partitions { topic: id, first_index: 0, partitions },
            Record::TopicSettings { topic: id, settings },
        ]
    }
}

/// Whether the name is that of a topic in which a coordinator keeps its state.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
}

impl Partition {
    /// A new partition, led by the first of its replicas. There must be one.
    pub fn new(replicas: Vec<NodeId>) -> Self {
        Self { leader: replicas[0], leader_epoch: LeaderEpoch(0), isr: replicas.clone(), replicas }
    }
}
