//! AlterReplicaLogDirs.

use std::collections::BTreeMap;
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, TopicName,
};

use super::Context;
use super::describe_log_dirs::shown_path;
use crate::protocol::{ApiError, TopicKey};
use crate::shard::{PerShard, Shard};
use crate::types::limits::MAX_TOPIC_NAME_BYTES;
use crate::types::{PartitionId, ShardId};

pub async fn handle(
    context: &Context,
    request: AlterReplicaLogDirsRequest,
    _version: i16,
) -> AlterReplicaLogDirsResponse {
    let shard = &context.shard;
    let paths: Vec<_> = shard.stores.iter().map(shown_path).collect();
    // Of several directories for one partition, the last counts.
    let mut wanted = BTreeMap::<&TopicName, BTreeMap<i32, _>>::new();
    for directory in &request.dirs {
        let place = paths.iter().position(|path| path.as_os_str() == directory.path.as_str());
        for topic in directory.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            wanted
                .entry(&topic.name)
                .or_default()
                .extend(topic.partitions.iter().map(|&index| (index, place)));
        }
    }

    let (mut answers, mut sorted, mut turn) = (Vec::new(), PerShard::default(), 0);
    for (&name, partitions) in &wanted {
        for (&index, &place) in partitions {
            match locate(shard, name, index, place) {
                Ok((owner, id, place)) => sorted.push(owner, (turn, name.clone(), id, place), 0),
                Err(error) => answers.push((turn, Err(error))),
            }
            turn += 1;
        }
    }
    let asked =
        sorted.send(shard, async |shard: Rc<Shard>, moves: Vec<(usize, TopicName, _, _)>| {
            moves
                .into_iter()
                .map(|(turn, name, id, place)| (turn, ask(&shard, &name, id, place)))
                .collect()
        });
    answers.extend(asked.await);
    answers.sort_unstable_by_key(|&(turn, _)| turn);
    // A move that has been accepted outlives a restart.
    let saved = shard.placements.save(&[]).await.map_err(|_| ResponseError::KafkaStorageError);

    let mut answers = answers.into_iter().map(|(_, answer)| answer.and(saved));
    let results = wanted
        .into_iter()
        .map(|(name, partitions)| topic_result(name, partitions.into_keys().zip(&mut answers)));
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}

pub fn refuse(
    request: AlterReplicaLogDirsRequest,
    error: ApiError,
    _version: i16,
) -> AlterReplicaLogDirsResponse {
    let results = request.dirs.iter().flat_map(|directory| &directory.topics).map(|topic| {
        topic_result(&topic.name, topic.partitions.iter().map(|&index| (index, Err(error.code))))
    });
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}

fn topic_result(
    name: &TopicName,
    answers: impl Iterator<Item = (i32, Result<(), ResponseError>)>,
) -> AlterReplicaLogDirTopicResult {
    let partitions = answers.map(|(index, answer)| {
        AlterReplicaLogDirPartitionResult::default()
            .with_partition_index(index)
            .with_error_code(answer.err().map_or(0, |error| error.code()))
    });
    AlterReplicaLogDirTopicResult::default()
        .with_topic_name(name.clone())
        .with_partitions(partitions.collect())
}

/// A partition that does not exist is refused, but gets the directory if it is made later.
fn locate(
    shard: &Shard,
    name: &TopicName,
    index: i32,
    place: Option<usize>,
) -> Result<(ShardId, PartitionId, usize), ResponseError> {
    if name.len() > MAX_TOPIC_NAME_BYTES {
        return Err(ResponseError::InvalidTopicException);
    }
    let place = place.ok_or(ResponseError::LogDirNotFound)?;
    if shard.stores[place].has_failed() {
        return Err(ResponseError::KafkaStorageError);
    }
    let located = shard.locate(&TopicKey::Name(name.0.clone()), index);
    let (id, owner) = located.inspect_err(|_| shard.placements.prefer(name, index, place))?;
    Ok((owner, id, place))
}

fn ask(shard: &Shard, name: &str, id: PartitionId, place: usize) -> Result<(), ResponseError> {
    match shard.replica(id) {
        Err(ResponseError::KafkaStorageError) => Err(ResponseError::KafkaStorageError),
        Ok(replica) if replica.is_assigned() => {
            if !replica.log.is_in(&shard.stores[place])
                || shard.placements.destination(id).is_some()
            {
                shard.ask_to_move(id, place);
            }
            Ok(())
        }
        _ => {
            shard.placements.prefer(name, id.index, place);
            Err(ResponseError::ReplicaNotAvailable)
        }
    }
}
