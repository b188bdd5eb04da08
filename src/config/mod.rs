//! Settings: Kafka's names, types and defaults, what each does here, and how they are changed.
//!
//! `settings.table` lists every setting. A broker's value comes from the first of these that has
//! one: the dynamic settings of this broker, those of the cluster, the file, the table. A topic's
//! or a group's own settings go before all of them.

mod alter;
mod authorizer;
mod balancing;
mod broker;
mod credentials;
mod delivery;
mod describe;
mod group;
mod group_coordinator;
mod http;
mod internal_topics;
mod layers;
mod listeners;
mod properties;
mod quorum;
mod quotas;
mod security;
mod share_groups;
mod startup;
mod streams_groups;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod transactions;
mod value;

use std::collections::BTreeMap;

pub use alter::{Alteration, Operation, Scope, alter, check_topic_settings};
pub use authorizer::AuthorizerConfig;
pub use balancing::{BalancingConfig, DECOMMISSIONED_BROKERS, DRAINED_BROKERS, UNPINNED_TOPICS};
pub use broker::BrokerConfig;
pub use credentials::{FirstCredential, SecretBytes, TokenConfig};
pub use delivery::{DeadLetterConfig, DeliveryConfig, OffsetReset};
pub use describe::{
    Described, Synonym, describe_broker, describe_cluster, describe_group, describe_topic,
    describe_topic_overrides,
};
pub use group::{Assignor, ConsumerGroupConfig, GroupTiming, check_group_bounds};
pub use group_coordinator::GroupsConfig;
pub use http::HttpListener;
pub use internal_topics::InternalTopicConfig;
pub use layers::Source;
pub use listeners::{Channel, Listener};
pub use properties::parse_properties;
pub use quorum::{ControllerAddress, QuorumConfig};
pub use quotas::{
    ConnectionLimits, QuotaConfig, QuotaWindows, check_connection_limits, is_host_name,
};
pub use security::{ScopedSettings, SecurityProtocol};
pub use share_groups::ShareGroupConfig;
pub use streams_groups::{STICKY_ASSIGNOR, StreamsGroupConfig, StreamsSettings};
pub use topic::{CompressionType, ThrottledReplicas, TimestampType, TopicConfig, min_in_sync};
pub use transactions::TransactionConfig;
pub use value::{Kind, items};

/// Values by name, as text.
pub type Settings = BTreeMap<String, String>;

/// Why settings were refused. The message never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// Kafka's INVALID_CONFIG, and every refusal of a start.
    #[error("{0}")]
    InvalidConfig(String),
    /// Kafka's INVALID_REQUEST, which it gives for most bad changes to a broker's settings.
    #[error("{0}")]
    InvalidRequest(String),
}

/// Whether this is a broker setting, perhaps a listener's, whose value is a secret.
pub fn is_secret(name: &str) -> bool {
    table::TABLE.broker_setting(name).is_some_and(|setting| setting.kind == Kind::Password)
}

/// A user's text for a message: quoted, escaped and cut short.
fn quoted(text: &str) -> String {
    const SHOWN_BYTES: usize = 200;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
