//! DescribeLogDirs.

use std::collections::{BTreeMap, BTreeSet};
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
    let by_shard = context.shard.call_all(async |shard: Rc<Shard>| holdings(&shard)).await;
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
        let mut topics = BTreeMap::<&str, BTreeMap<i32, _>>::new();
        for (id, described) in parts.into_iter().flatten() {
            if let Some(topic) = image.topic_by_id(id.topic)
                && wanted.as_ref().is_none_or(|wanted| wanted.contains(&(&*topic.name, id.index)))
            {
                topics.entry(&topic.name).or_default().insert(id.index, described.clone());
            }
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            let name = StrBytes::from_string(name.to_owned()).into();
            DescribeLogDirsTopic::default()
                .with_name(name)
                .with_partitions(partitions.into_values().collect())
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
