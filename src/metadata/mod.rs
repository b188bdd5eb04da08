//! The records of the metadata log and the immutable image that they build.
//!
//! Only replaying a record changes an image, and a snapshot is an image written out as records, so
//! there is one format and one way to read it.

mod acls;
mod credentials;
mod field;
mod image;
mod partition;
mod quotas;
mod record;
mod retirement;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use acls::{Acl, Acls, Pattern, WILDCARD};
pub use credentials::{Credentials, DelegationToken, ScramCredential, ScramMechanism};
pub(crate) use field::{Field, structs, versioned};
pub use image::{Image, ReplayError};
pub use partition::{Partition, Placement};
pub use quotas::{ClientQuota, EntityName, QuotaEntity, QuotaKind, QuotaTable, Quotas};
pub use record::{DecodeError, Record, decode_records, encode_records};
pub use retirement::listed_brokers;

use crate::config::Settings;
pub use crate::types::is_internal_topic;
use crate::types::{BrokerEpoch, NodeId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    /// Drawn when its disk was formatted, so another under the same `id` holds none of its data.
    pub raft_id: u64,
    /// Drawn when its process started.
    pub run_id: u64,
    /// A fenced broker leads nothing, is in no ISR and is hidden from clients.
    pub fenced: bool,
    /// How often it was fenced in this epoch. It shows that it has caught up by knowing the count.
    pub fencings: u32,
    /// It keeps only the partitions that no other broker can take over.
    pub shutting_down: bool,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
    /// From its own file, which the controller's file need not agree with.
    pub min_insync_replicas: Option<i32>,
    /// How many replicas its memory has room for.
    pub max_replicas: u32,
    /// One of its disks is nearly full, so the balancer gives it no replicas.
    pub is_low_on_room: bool,
}

impl Broker {
    /// Whether it may join an ISR or become a leader.
    pub fn is_active(&self) -> bool {
        !self.fenced && !self.shutting_down
    }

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
