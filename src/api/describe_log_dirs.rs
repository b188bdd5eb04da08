//! DescribeLogDirs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::protocol::ApiError;
use crate::runtime::fs;
use crate::shard::Shard;
use crate::storage::Store;
use crate::types::PartitionId;

pub async fn handle(
    context: &Context,
    request: DescribeLogDirsRequest,
    _version: i16,
) -> DescribeLogDirsResponse {
    let wanted: Option<BTreeSet<_>> = request.topics.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic.as_str(), index)))
            .collect()
    });
    let ask = async || context.shard.call_all(async |shard: Rc<Shard>| holdings(&shard)).await;
    let by_shard = context.shard.between_handovers(ask).await;
    let image = context.shard.image();

    let mut results = Vec::new();
    for (place, store) in context.shard.stores.iter().enumerate() {
        let path = shown_path(store);
        let result = DescribeLogDirsResult::default()
            .with_log_dir(path.to_string_lossy().into_owned().into());
        let parts: Option<Vec<_>> = by_shard.iter().map(|stores| stores[place].as_ref()).collect();
        let (Some(parts), Ok(space)) = (parts, fs::space(store.directory()).await) else {
            results.push(result.with_error_code(ResponseError::KafkaStorageError.code()));
            continue;
        };
        // In the image's order, so that the look-ups walk through it once.
        let mut held = Vec::from_iter(parts.into_iter().flatten());
        held.sort_unstable_by_key(|(id, _)| *id);
        let topics = held.chunk_by(|one, next| one.0.topic == next.0.topic).filter_map(|held| {
            let name = &*image.topic_by_id(held[0].0.topic)?.name;
            let is_wanted = |index| wanted.as_ref().is_none_or(|it| it.contains(&(name, index)));
            let partitions = held.iter().filter(|(id, _)| is_wanted(id.index));
            let partitions = Vec::from_iter(partitions.map(|(_, described)| described.clone()));
            (!partitions.is_empty()).then(|| {
                DescribeLogDirsTopic::default()
                    .with_name(StrBytes::from_string(name.to_owned()).into())
                    .with_partitions(partitions)
            })
        });
        let result = result
            .with_total_bytes(space.total_bytes as i64)
            .with_usable_bytes(space.available_bytes as i64);
        results.push(result.with_topics(topics.collect()));
    }
    DescribeLogDirsResponse::default().with_results(results)
}

pub fn refuse(_: DescribeLogDirsRequest, error: ApiError, _: i16) -> DescribeLogDirsResponse {
    DescribeLogDirsResponse::default().with_error_code(error.code.code())
}

/// Absolute, and without a slash at its end.
pub fn shown_path(store: &Store) -> PathBuf {
    let path = std::path::absolute(store.directory());
    path.as_deref().unwrap_or(store.directory()).components().collect()
}

/// By log directory. `None` if it has failed.
fn holdings(shard: &Shard) -> Vec<Option<Vec<(PartitionId, DescribeLogDirsPartition)>>> {
    let mut holdings: Vec<_> =
        shard.stores.iter().map(|store| (!store.has_failed()).then(Vec::new)).collect();
    for replica in shard.replicas() {
        let (log, size) = (&replica.log, replica.log.size_bytes());
        let described = |size: u64| {
            DescribeLogDirsPartition::default()
                .with_partition_index(log.id().index)
                .with_partition_size(size as i64)
        };
        let current = shard
            .stores
            .iter()
            .position(|store| log.is_in(store))
            .map(|place| (place, described(size)));
        // Files are copied, not records, so the lag is an estimate.
        let future = shard.move_of(log).map(|(place, copied)| {
            let left = size.saturating_sub(copied) as f64 / size.max(1) as f64;
            let lag = ((log.end_offset() - log.start_offset()) as f64 * left).ceil();
            (place, described(copied).with_is_future_key(true).with_offset_lag(lag as i64))
        });
        for (place, described) in current.into_iter().chain(future) {
            holdings[place].iter_mut().for_each(|held| held.push((log.id(), described.clone())));
        }
    }
    holdings
}
