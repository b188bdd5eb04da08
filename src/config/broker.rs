//! The settings in force for this broker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::layers::Layers;
use super::listeners::{self, Listener};
use super::value::items;
use super::{ConfigError, Settings, startup};
use crate::types::NodeId;

#[derive(Clone, Debug)]
pub struct BrokerConfig {
    pub node_id: NodeId,
    pub rack: Option<String>,
    /// The listeners for clients; never empty.
    pub listeners: Vec<Listener>,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    pub shards: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub fsync: bool,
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
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    pub producer_id_expiration_ms: i64,
    pub producer_id_expiration_check_interval_ms: i64,
    pub max_request_partition_size_limit: usize,
    pub(super) layers: Layers,
}

impl BrokerConfig {
    /// Checks the settings of a start, of which the last of a name wins. Returns warnings too.
    pub fn from_settings(
        settings: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let build = || {
            let (layers, warnings) = startup::check(settings)?;
            let listeners = listeners::for_clients(&layers)?;
            Ok((Self::new(layers, listeners), warnings))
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
        Self::new(layers, self.listeners.clone())
    }

    fn new(layers: Layers, listeners: Vec<Listener>) -> Self {
        let log_dirs: String = layers.optional("log.dirs").unwrap_or_else(|| layers.get("log.dir"));
        let log_dirs: Vec<_> = items(&log_dirs).map(PathBuf::from).collect();
        let replication_factor = "default.replication.factor";
        Self {
            node_id: NodeId(layers.get("node.id")),
            rack: layers.optional("broker.rack"),
            listeners,
            metadata_log_dir: layers
                .optional("metadata.log.dir")
                .unwrap_or_else(|| log_dirs[0].clone()),
            log_dirs,
            shards: layers.optional("hotspool.shards"),
            memory_bytes: layers.optional("hotspool.memory.bytes"),
            fsync: layers.get("hotspool.fsync"),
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
            fetch_max_bytes: layers.get("fetch.max.bytes"),
            fetch_session_slots: layers.get("max.incremental.fetch.session.cache.slots"),
            producer_id_expiration_ms: layers.get("producer.id.expiration.ms"),
            producer_id_expiration_check_interval_ms: layers
                .get("producer.id.expiration.check.interval.ms"),
            max_request_partition_size_limit: layers.get("max.request.partition.size.limit"),
            layers,
        }
    }
}
