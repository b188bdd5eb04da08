//! WriteTxnMarkers, from a coordinator on another broker or from `kafka-transactions abort`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Context;
use crate::protocol::AclOperation::{Alter, ClusterAction};
use crate::protocol::TopicKey;
use crate::record::Marker;
use crate::shard::MarkerWrite;
use crate::types::ProducerId;

/// Appended in one go, before the shards' other work gets a turn.
const MARKERS_AT_ONCE: usize = 4096;

pub async fn handle(
    context: &Context,
    request: WriteTxnMarkersRequest,
    _version: i16,
) -> WriteTxnMarkersResponse {
    let writes = request.markers.iter().flat_map(|entry| {
        let marker = Marker {
            producer_id: ProducerId(entry.producer_id.0),
            producer_epoch: entry.producer_epoch,
            coordinator_epoch: entry.coordinator_epoch,
            commit: entry.transaction_result,
        };
        entry.topics.iter().flat_map(move |topic| {
            topic.partition_indexes.iter().map(move |&index| MarkerWrite {
                topic: TopicKey::Name(topic.name.0.clone()),
                index,
                marker,
                transaction_version: entry.transaction_version,
            })
        })
    });
    let (mut writes, mut results) = (writes.peekable(), Vec::new());
    let permitted = authorize(context, &request);
    while writes.peek().is_some() {
        let some = writes.by_ref().take(MARKERS_AT_ONCE);
        match permitted {
            Ok(()) => results.extend(context.shard.write_markers(some.collect()).await),
            Err(error) => results.extend(some.map(|_| Err(error))),
        }
    }

    let mut codes = results.into_iter().map(|it| it.err().as_ref().map_or(0, ResponseError::code));
    let markers = request.markers.iter().map(|entry| {
        let topics = entry.topics.iter().map(|topic| {
            let partitions =
                topic.partition_indexes.iter().zip(&mut codes).map(|(&index, code)| {
                    WritableTxnMarkerPartitionResult::default()
                        .with_partition_index(index)
                        .with_error_code(code)
                });
            WritableTxnMarkerTopicResult::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        WritableTxnMarkerResult::default()
            .with_producer_id(entry.producer_id)
            .with_topics(topics.collect())
    });
    WriteTxnMarkersResponse::default().with_markers(markers.collect())
}

/// An operator may abort a hanging transaction through any listener. Only a coordinator commits.
fn authorize(context: &Context, request: &WriteTxnMarkersRequest) -> Result<(), ResponseError> {
    let access = context.access();
    if !access.allows_on_cluster(Alter) {
        access.check_cluster(ClusterAction)?;
    }
    let commits = request.markers.iter().any(|marker| marker.transaction_result);
    let is_impostor = commits && !context.is_between_brokers();
    if is_impostor { Err(ResponseError::ClusterAuthorizationFailed) } else { Ok(()) }
}
