//! What Metadata, DescribeCluster and DescribeTopicPartitions all say of brokers and topics.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::controller::check_topic_name;
use crate::metadata::{Image, Partition};
use crate::types::NodeId;

/// The cluster as the clients of one listener can reach it.
pub struct ClusterView {
    pub image: Arc<Image>,
    listener: String,
    own_id: NodeId,
}

pub struct ReachableBroker {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
    pub fenced: bool,
}

impl ClusterView {
    pub fn of(context: &Context) -> Self {
        let config = context.shard.config();
        let listener = config.listeners[context.listener].name.clone();
        Self { image: context.shard.image(), listener, own_id: config.node_id }
    }

    /// Those that have the listener, each with its address there. Fenced ones are among them.
    pub fn brokers(&self) -> impl Iterator<Item = ReachableBroker> {
        self.image.brokers().filter_map(|broker| {
            let endpoint = broker.endpoint(&self.listener)?;
            Some(ReachableBroker {
                id: BrokerId(broker.id.0),
                host: endpoint.host.clone().into(),
                port: endpoint.port.into(),
                rack: broker.rack.clone().map(StrBytes::from),
                fenced: broker.fenced,
            })
        })
    }

    /// Where clients send admin requests. Any live broker will do: this one, unless it is leaving.
    pub fn controller_id(&self) -> BrokerId {
        let live = self.image.brokers().filter(|broker| self.is_live(broker.id));
        let best = live.min_by_key(|broker| (broker.shutting_down, broker.id != self.own_id));
        BrokerId(best.map_or(NodeId::NONE, |broker| broker.id).0)
    }

    pub fn is_live(&self, id: NodeId) -> bool {
        self.image.broker(id).is_some_and(|it| !it.fenced && it.endpoint(&self.listener).is_some())
    }

    /// -1 if there is none that the client could reach.
    pub fn leader(&self, partition: &Partition) -> BrokerId {
        BrokerId(if self.is_live(partition.leader) { partition.leader } else { NodeId::NONE }.0)
    }

    pub fn offline_replicas(&self, partition: &Partition) -> Vec<BrokerId> {
        let is_offline = |id: &&NodeId| !self.is_live(**id) || partition.offline.contains(id);
        partition.replicas.iter().filter(is_offline).map(|id| BrokerId(id.0)).collect()
    }
}

pub fn broker_ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(node.0)).collect()
}

pub fn missing_topic_error(name: &str) -> ResponseError {
    check_topic_name(name).err().map_or(ResponseError::UnknownTopicOrPartition, |error| error.code)
}
