//! The topics that hold the coordinators' state: where a key belongs, and how they are created.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::protocol::StrBytes;

use crate::config::{BrokerConfig, min_in_sync};
use crate::controller::safe_replication_factor;
use crate::metadata::Image;
use crate::protocol::TopicKey;
use crate::shard::{LocalRoute, Shard};
use crate::types::limits::MAX_COORDINATOR_KEY_BYTES;
use crate::types::{NodeId, PartitionId, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InternalTopic {
    Offsets,
    Transactions,
    ShareState,
}

impl InternalTopic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Offsets => "__consumer_offsets",
            Self::Transactions => "__transaction_state",
            Self::ShareState => "__share_group_state",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Offsets, Self::Transactions, Self::ShareState];
        all.into_iter().find(|topic| topic.name() == name)
    }

    /// How long a coordinator waits for the followers.
    pub(super) fn commit_timeout(self, config: &BrokerConfig) -> Duration {
        match self {
            Self::Offsets | Self::Transactions => config.offsets_commit_timeout,
            Self::ShareState => config.share_state_write_timeout,
        }
    }

    /// `None` until the topic has been created.
    pub fn route(self, shard: &Shard) -> Option<LocalRoute> {
        shard.route(&TopicKey::Name(StrBytes::from_static_str(self.name()))).ok()
    }

    /// The key's partition, and the shard that owns it.
    pub fn locate(self, shard: &Shard, key: &str) -> Result<(PartitionId, ShardId), ResponseError> {
        // No record could hold a longer one.
        if key.len() > MAX_COORDINATOR_KEY_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        let route = self.route(shard).ok_or(ResponseError::NotCoordinator)?;
        route.locate(partition_of(key, route.owners.len()))
    }

    /// The key's coordinator, or [`NodeId::NONE`] while its partition has no leader.
    pub fn leader(self, shard: &Shard, key: &str) -> Result<NodeId, ResponseError> {
        let route = self.route(shard).ok_or(ResponseError::CoordinatorNotAvailable)?;
        Ok(route.topic.partitions[partition_of(key, route.owners.len()) as usize].leader)
    }

    /// Returns when the topic is known to every shard, or cannot be created now.
    pub async fn create_if_missing(self, shard: &Shard) {
        if self.route(shard).is_some() {
            return;
        }
        let wanted = self.wanted(&shard.image(), &shard.config());
        let request = CreateTopicsRequest::default().with_topics(vec![wanted]);
        let outcome = shard.controller().create_topics(request).await.pop();
        if let Some((_, Err(error))) = outcome
            && error.code != ResponseError::TopicAlreadyExists
        {
            let reason = error.message.unwrap_or_default();
            tracing::warn!("The topic {} cannot be created yet. {reason}", self.name());
        }
    }

    fn wanted(self, image: &Image, config: &BrokerConfig) -> CreatableTopic {
        let (shape, compression) = match self {
            Self::Offsets => (&config.offsets_topic, "producer"),
            Self::Transactions => (&config.transaction_topic, "uncompressed"),
            Self::ShareState => (&config.share_state_topic, "producer"),
        };
        let mut settings = vec![
            ("cleanup.policy", "compact".into()),
            ("segment.bytes", shape.segment_bytes.to_string()),
            ("compression.type", compression.into()),
        ];
        if self == Self::Transactions {
            settings.push(("unclean.leader.election.enable", "false".into()));
        }
        let replicas = match shape.replication_factor {
            ..0 => safe_replication_factor(image, config),
            replicas => replicas,
        };
        let minimum = min_in_sync(shape.min_in_sync, replicas as usize);
        // A topic that may yet grow follows the default, which rises with its replicas.
        let is_settled = shape.min_in_sync.is_some() || shape.replication_factor > 0 || minimum > 1;
        if self != Self::Offsets && is_settled {
            settings.push(("min.insync.replicas", minimum.to_string()));
        }
        let settings = settings.into_iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        });
        CreatableTopic::default()
            .with_name(StrBytes::from_static_str(self.name()).into())
            .with_num_partitions(shape.partitions)
            .with_replication_factor(shape.replication_factor)
            .with_configs(settings.collect())
    }
}

/// Java's hash of the string, as tools that read these topics expect.
fn partition_of(key: &str, partitions: usize) -> i32 {
    let hash =
        key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partitions as i32
}

#[cfg(test)]
mod tests {
    use super::partition_of;

    #[test]
    fn keys_go_where_java_puts_them() {
        // Their hashes are 99162322, the least of all, -1008770331, and that of two surrogates.
        let keys = ["hello", "polygenelubricants", "orders", "\u{1f600}", ""];
        assert_eq!(keys.map(|key| partition_of(key, 50)), [22, 0, 31, 49, 0]);
    }
}
