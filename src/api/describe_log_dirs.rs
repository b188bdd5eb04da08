//! DescribeLogDirs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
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
    let by_shard = context
        .shard
        .call_all(async |shard: Rc<Shard>| shard.stores.iter().map(sizes).collect::<Vec<_>>())
        .await;
    let image = context.shard.image();

    let mut results = Vec::new();
    for (place, store) in context.shard.stores.iter().enumerate() {
        let path =
            std::path::absolute(store.directory()).unwrap_or_else(|_| store.directory().to_owned());
        let result = DescribeLogDirsResult::default()
            .with_log_dir(path.to_string_lossy().into_owned().into());
        let parts: Option<Vec<_>> = by_shard.iter().map(|stores| stores[place].as_ref()).collect();
        let (Some(parts), Ok(space)) = (parts, fs::space(store.directory()).await) else {
            results.push(result.with_error_code(ResponseError::KafkaStorageError.code()));
            continue;
        };
        let mut topics = BTreeMap::<&str, BTreeMap<i32, u64>>::new();
        for &(id, size) in parts.into_iter().flatten() {
            if let Some(topic) = image.topic_by_id(id.topic)
                && wanted.as_ref().is_none_or(|wanted| wanted.contains(&(&*topic.name, id.index)))
            {
                topics.entry(&topic.name).or_default().insert(id.index, size);
            }
        }
        let topics = topics.into_iter().map(|(name, sizes)| {
            let partitions = sizes.into_iter().map(|(index, size)| {
                DescribeLogDirsPartition::default()
                    .with_partition_index(index)
                    .with_partition_size(size as i64)
            });
            let name = StrBytes::from_string(name.to_owned()).into();
            DescribeLogDirsTopic::default().with_name(name).with_partitions(partitions.collect())
        });
        let result = result
            .with_total_bytes(space.total_bytes as i64)
            .with_usable_bytes(space.available_bytes as i64);
        results.push(result.with_topics(topics.collect()));
    }
    DescribeLogDirsResponse::default().with_results(results)
}

/// `None` if the store has failed.
fn sizes(store: &Store) -> Option<Vec<(PartitionId, u64)>> {
    (!store.has_failed())
        .then(|| store.logs().iter().map(|log| (log.id(), log.size_bytes())).collect())
}
