//! The records of the metadata log.
//!
//! A record is its kind, its version and its fields. A later release adds kinds and versions and
//! goes on reading the old ones, so no log needs rewriting. A record that is not known here stops
//! the replay: skipping it would build a wrong image.

use std::sync::Arc;

use super::field::{Field, versioned};
use super::{Acl, Broker, Partition};
use super::{DelegationToken, QuotaEntity, Quotas, ScramCredential, ScramMechanism};
use crate::config::Settings;
use crate::types::{NodeId, ProducerId, TopicId};

versioned! {
    #[derive(Clone, PartialEq, Eq)]
    #[cfg_attr(test, derive(Debug))]
    pub enum Record {
        /// The first record of a log.
        (1, 0) Cluster { id: String }
        /// Adds a broker, or replaces all that is known of it.
        (2, 0) RegisterBroker { broker: Broker }
        /// Adds a topic with no partitions yet.
        (3, 0) Topic { id: TopicId, name: String }
        /// Sets a run of a topic's partitions, which may extend past its last.
        (4, 0) Partitions { topic: TopicId, first_index: u32, partitions: Vec<Partition> }
        /// Removes a topic, if it is there, and remembers that it was deleted.
        (5, 0) RemoveTopic { id: TopicId }
        /// Replaces all the settings of a topic.
        (6, 0) TopicSettings { topic: TopicId, settings: Settings }
        /// Replaces all the dynamic settings of a broker or, with none named, those that all share.
        (7, 0) BrokerSettings { broker: Option<NodeId>, settings: Settings }
        /// Every producer id below `next` may have been handed out.
        (8, 0) ProducerIds { next: ProducerId }
        /// Replaces some of a topic's partitions, each named by its index.
        (9, 0) ChangePartitions { topic: TopicId, changes: Vec<(u32, Partition)> }
        /// Removes a broker, if it is there, and remembers its last registration.
        (10, 0) UnregisterBroker { id: NodeId }
        /// Replaces all the settings of a group, which need not exist.
        (11, 0) GroupSettings { group: String, settings: Settings }
        /// Adds an ACL, unless it is there.
        (20, 0) AddAcl { acl: Acl }
        /// Removes an ACL, if it is there.
        (21, 0) RemoveAcl { acl: Acl }
        /// Sets a user's credential for one mechanism or, with none, deletes it.
        (25, 0) ScramCredential {
            user: String, mechanism: ScramMechanism, credential: Option<ScramCredential>
        }
        /// Adds a token, or replaces all that is known of it.
        (26, 0) DelegationToken { token: Arc<DelegationToken> }
        /// Removes a token, if it is there.
        (27, 0) RemoveDelegationToken { id: String }
        /// Replaces all the quotas of an entity.
        (30, 0) Quotas { entity: QuotaEntity, quotas: Quotas }
    }
}

crate::types::opaque_debug!(Record);

impl Record {
    /// Whether the record must go through on a full disk, for brokers to start, to take over from
    /// each other, to free room and to shut a client out.
    pub fn is_upkeep(&self) -> bool {
        matches!(
            self,
            Self::RegisterBroker { .. }
                | Self::UnregisterBroker { .. }
                | Self::ChangePartitions { .. }
                | Self::RemoveTopic { .. }
                | Self::ScramCredential { credential: None, .. }
                | Self::RemoveDelegationToken { .. }
                | Self::ProducerIds { .. }
        )
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a metadata record is cut short")]
    CutShort,
    #[error("a metadata record holds text that is not UTF-8")]
    Text(#[from] std::str::Utf8Error),
    #[error("a metadata record of kind {kind}, version {version}, needs a newer Hotspool")]
    Unknown { kind: u8, version: u8 },
}

/// The bytes of one log entry or of a snapshot.
pub fn encode_records(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let mut output = Vec::new();
    records.into_iter().for_each(|record| record.put(&mut output));
    output
}

pub fn decode_records(mut input: &[u8]) -> Result<Vec<Record>, DecodeError> {
    let mut records = Vec::new();
    while !input.is_empty() {
        records.push(Record::take(&mut input)?);
    }
    Ok(records)
}
