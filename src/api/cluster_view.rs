//! What Metadata, DescribeCluster and DescribeTopicPartitions all say of brokers and topics.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::controller::check_topic_name;
use crate::metadata::Image;
use crate::types::NodeId;

pub struct ReachableBroker {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

/// The brokers that have the listener on which the client came in, each with its address there.
pub fn reachable_brokers(context: &Context, image: &Image) -> Vec<ReachableBroker> {
    let config = context.shard.config();
    let listener = &config.listeners[context.listener].name;
    let reachable = image.brokers().filter_map(|broker| {
        let endpoint = broker.endpoint(listener)?;
        Some(ReachableBroker {
            id: BrokerId(broker.id.0),
            host: endpoint.host.clone().into(),
            port: endpoint.port.into(),
            rack: broker.rack.clone().map(StrBytes::from),
        })
    });
    reachable.collect()
}

/// Where clients send admin requests. Any live broker will do, and this one is live.
pub fn controller_id(context: &Context) -> BrokerId {
    BrokerId(context.shard.config().node_id.0)
}

pub fn broker_ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(node.0)).collect()
}

pub fn missing_topic_error(name: &str) -> ResponseError {
    check_topic_name(name).err().map_or(ResponseError::UnknownTopicOrPartition, |error| error.code)
}
