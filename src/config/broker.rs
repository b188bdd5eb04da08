//! The settings in force for this broker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::balancing::BalancingConfig;
use super::credentials::{FirstCredential, TokenConfig, first_credentials};
use super::layers::Layers;
use super::listeners::{self, Channel, Listener};
use super::quotas::QuotaConfig;
use super::value::items;
use super::{
    AuthorizerConfig, ConfigError, ConsumerGroupConfig, GroupsConfig, InternalTopicConfig,
    QuorumConfig, Settings, ShareGroupConfig, StreamsGroupConfig, TransactionConfig, quoted,
    security, startup,
};
use crate::types::NodeId;

const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

#[derive(Clone, Debug)]
pub struct BrokerConfig {
    pub node_id: NodeId,
    pub rack: Option<String>,
    /// The listeners for clients. Empty on a node that is no broker, and only there.
    pub listeners: Vec<Listener>,
    /// The name of one of `listeners`.
    pub inter_broker_listener: String,
    pub quorum: QuorumConfig,
    /// `None` lets every client do anything.
    pub authorizer: Option<Arc<AuthorizerConfig>>,
    /// How many controllers the settings name; 1 if they name none.
    pub configured_voters: usize,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    /// The ids of directories.
    pub abandoned_log_dirs: Vec<String>,
    pub shards: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub fsync: bool,
    /// For each log directory. 0 turns the scrub off.
    pub scrub_bytes_per_second: u64,
    pub scrub_rest: Duration,
    pub retention_check_interval: Duration,
    pub cleaner_enabled: bool,
    pub cleaner_backoff: Duration,
    /// In bytes a second, for all shards together. `None` means no limit.
    pub cleaner_rate: Option<u64>,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub num_partitions: i32,
    /// `None` unless it was set.
    pub default_replication_factor: Option<i16>,
    pub socket_request_max_bytes: usize,
    /// `None` leaves it to the kernel.
    pub socket_send_buffer_bytes: Option<usize>,
    pub socket_receive_buffer_bytes: Option<usize>,
    pub connections_max_idle: Option<Duration>,
    /// Zero turns it off.
    pub ssl_reload_interval: Duration,
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    pub producer_id_expiration_ms: i64,
    pub producer_id_expiration_check_interval_ms: i64,
    pub verifies_transactional_writes: bool,
    pub max_request_partition_size_limit: usize,
    pub groups: GroupsConfig,
    pub offsets_topic: InternalTopicConfig,
    pub transaction_topic: InternalTopicConfig,
    pub share_groups: ShareGroupConfig,
    pub share_state_topic: InternalTopicConfig,
    pub share_state_write_timeout: Duration,
    pub transactions: TransactionConfig,
    pub tokens: TokenConfig,
    pub first_credentials: Vec<FirstCredential>,
    pub quotas: QuotaConfig,
    pub offsets_commit_timeout: Duration,
    pub broker_session_timeout: Duration,
    pub broker_heartbeat_interval: Duration,
    pub controlled_shutdown: bool,
    pub auto_leader_rebalance: bool,
    pub leader_imbalance_check_interval: Duration,
    pub balancing: BalancingConfig,
    pub replica_lag_time_max: Duration,
    pub replica_fetch_wait_max: Duration,
    pub replica_fetch_max_bytes: usize,
    pub replica_fetch_response_max_bytes: usize,
    pub rack_aware_reads: bool,
    pub consumer_groups: ConsumerGroupConfig,
    pub streams_groups: StreamsGroupConfig,
    /// These three are in bytes a second. `None` means no limit.
    pub leader_throttled_rate: Option<u64>,
    pub follower_throttled_rate: Option<u64>,
    pub log_dir_move_rate: Option<u64>,
    pub(super) layers: Layers,
}

impl BrokerConfig {
    /// Checks the settings of a start, of which the last of a name wins. Returns warnings too.
    pub fn from_settings(
        settings: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let build = || {
            let (layers, mut warnings) = startup::check(settings)?;
            let all = listeners::read(&layers)?;
            let names = all.for_clients.iter().map(|listener| &*listener.name);
            let names = names.chain(all.controller_channel.iter().map(|it| &*it.listener));
            warnings.extend(security::stray_prefixes(&layers, &names.collect::<Vec<_>>()));
            let inter_broker_listener = listeners::between_brokers(&layers, &all.for_clients)?;
            let quorum = QuorumConfig::read(&layers, &all)?;
            super::HttpListener::read(&layers)?;
            let selector = layers.optional::<String>("replica.selector.class");
            if let Some(class) = selector.filter(|class| class != RACK_AWARE_SELECTOR) {
                return Err(format!(
                    "replica.selector.class cannot be {}: Hotspool cannot load Java classes, and \
                     has only {RACK_AWARE_SELECTOR}",
                    quoted(&class)
                ));
            }
            Ok((Self::new(layers, all.for_clients, inter_broker_listener, quorum), warnings))
        };
        build().map_err(ConfigError::InvalidConfig)
    }

    /// This broker under the given dynamic settings, which replace any that it had.
    pub fn with_dynamic(&self, cluster_wide: &Settings, this_broker: &Settings) -> Self {
        let layers = Layers {
            this_broker: Arc::new(this_broker.clone()),
            cluster_wide: Arc::new(cluster_wide.clone()),
            file: self.layers.file.clone(),
        };
        Self::new(
            layers,
            self.listeners.clone(),
            self.inter_broker_listener.clone(),
            self.quorum.clone(),
        )
    }

    /// How this node reaches other brokers, if it is one.
    pub fn broker_channel(&self) -> Option<Channel> {
        let own = self.listeners.iter().find(|it| it.name == self.inter_broker_listener)?;
        Some(Channel { listener: own.name.clone(), protocol: own.protocol })
    }

    /// Whether the broker-wide limits on connections pass this listener by, so that clients cannot
    /// keep the other brokers out.
    pub fn spares_listener(&self, place: usize) -> bool {
        self.listeners.len() > 1
            && self.listeners.get(place).is_some_and(|it| it.name == self.inter_broker_listener)
    }

    pub fn min_insync_replicas_in_file(&self) -> Option<i32> {
        self.layers.file.get("min.insync.replicas")?.trim().parse().ok()
    }

    fn new(
        layers: Layers,
        listeners: Vec<Listener>,
        inter_broker_listener: String,
        quorum: QuorumConfig,
    ) -> Self {
        let log_dirs: String = layers.optional("log.dirs").unwrap_or_else(|| layers.get("log.dir"));
        let log_dirs: Vec<_> = items(&log_dirs).map(PathBuf::from).collect();
        let replication_factor = "default.replication.factor";
        let quotas = QuotaConfig::read(&layers, listeners.iter().chain(&quorum.listener));
        let milliseconds = |name| Duration::from_millis(layers.get(name));
        let rate = |name| Some(layers.get::<u64>(name)).filter(|&rate| rate < i64::MAX as u64);
        Self {
            node_id: NodeId(layers.get("node.id")),
            rack: layers.optional("broker.rack"),
            listeners,
            inter_broker_listener,
            configured_voters: quorum.controllers.len().max(1),
            quorum,
            authorizer: AuthorizerConfig::read(&layers),
            metadata_log_dir: layers
                .optional("metadata.log.dir")
                .unwrap_or_else(|| log_dirs[0].clone()),
            log_dirs,
            abandoned_log_dirs: items(&layers.get::<String>("hotspool.abandoned.log.dirs"))
                .map(String::from)
                .collect(),
            shards: layers.optional("hotspool.shards"),
            memory_bytes: layers.optional("hotspool.memory.bytes"),
            fsync: layers.get("hotspool.fsync"),
            scrub_bytes_per_second: layers.get("hotspool.scrub.bytes.per.second"),
            scrub_rest: milliseconds("hotspool.scrub.rest.ms"),
            retention_check_interval: milliseconds("log.retention.check.interval.ms"),
            cleaner_enabled: layers.get("log.cleaner.enable"),
            cleaner_backoff: milliseconds("log.cleaner.backoff.ms"),
            cleaner_rate: Some(layers.get::<f64>("log.cleaner.io.max.bytes.per.second") as u64)
                .filter(|&rate| rate < u64::MAX),
            auto_create_topics: layers.get("auto.create.topics.enable"),
            delete_topic_enable: layers.get("delete.topic.enable"),
            num_partitions: layers.get("num.partitions"),
            default_replication_factor: layers
                .file
                .contains_key(replication_factor)
                .then(|| layers.get(replication_factor)),
            socket_request_max_bytes: layers.get("socket.request.max.bytes"),
            // In these three a negative value means "none", and an unsigned type has no room for it.
            socket_send_buffer_bytes: layers.optional("socket.send.buffer.bytes"),
            socket_receive_buffer_bytes: layers.optional("socket.receive.buffer.bytes"),
            connections_max_idle: layers
                .optional("connections.max.idle.ms")
                .map(Duration::from_millis),
            ssl_reload_interval: milliseconds("hotspool.ssl.reload.interval.ms"),
            fetch_max_bytes: layers.get("fetch.max.bytes"),
            fetch_session_slots: layers.get("max.incremental.fetch.session.cache.slots"),
            producer_id_expiration_ms: layers.get("producer.id.expiration.ms"),
            producer_id_expiration_check_interval_ms: layers
                .get("producer.id.expiration.check.interval.ms"),
            verifies_transactional_writes: layers.get("transaction.partition.verification.enable"),
            max_request_partition_size_limit: layers.get("max.request.partition.size.limit"),
            groups: GroupsConfig::new(&layers),
            offsets_topic: InternalTopicConfig::read(&layers, "offsets.topic"),
            transaction_topic: InternalTopicConfig::read(&layers, "transaction.state.log"),
            share_groups: ShareGroupConfig::new(&layers),
            share_state_topic: InternalTopicConfig::read(&layers, "share.coordinator.state.topic"),
            share_state_write_timeout: Duration::from_millis(
                layers.get("share.coordinator.write.timeout.ms"),
            ),
            transactions: TransactionConfig::read(&layers),
            tokens: TokenConfig::read(&layers),
            first_credentials: first_credentials(&layers).unwrap_or_default(),
            quotas,
            offsets_commit_timeout: milliseconds("offsets.commit.timeout.ms"),
            broker_session_timeout: milliseconds("broker.session.timeout.ms"),
            broker_heartbeat_interval: milliseconds("broker.heartbeat.interval.ms"),
            controlled_shutdown: layers.get("controlled.shutdown.enable"),
            auto_leader_rebalance: layers.get("auto.leader.rebalance.enable"),
            // A longer wait would overflow a clock, and 136 years mean "never" as well.
            leader_imbalance_check_interval: Duration::from_secs(
                layers.get::<u64>("leader.imbalance.check.interval.seconds").min(u32::MAX.into()),
            ),
            balancing: BalancingConfig::read(&layers),
            replica_lag_time_max: milliseconds("replica.lag.time.max.ms"),
            replica_fetch_wait_max: milliseconds("replica.fetch.wait.max.ms"),
            replica_fetch_max_bytes: layers.get("replica.fetch.max.bytes"),
            replica_fetch_response_max_bytes: layers.get("replica.fetch.response.max.bytes"),
            rack_aware_reads: layers.optional::<String>("replica.selector.class").is_some(),
            consumer_groups: ConsumerGroupConfig::new(&layers),
            streams_groups: StreamsGroupConfig::new(&layers),
            leader_throttled_rate: rate("leader.replication.throttled.rate"),
            follower_throttled_rate: rate("follower.replication.throttled.rate"),
            log_dir_move_rate: rate("replica.alter.log.dirs.io.max.bytes.per.second"),
            layers,
        }
    }
}
