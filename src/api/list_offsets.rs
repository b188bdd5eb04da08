//! ListOffsets.

use std::collections::BTreeMap;
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::{Context, DEBUGGING_REPLICA, on_leaders};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::Topic;
use crate::protocol::{OldestListOffsetsRequest, OldestListOffsetsResponse};
use crate::replication::Replica;
use crate::types::{LeaderEpoch, Offset};
use crate::{runtime, survey};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

/// The replica id of one.
const CONSUMER: i32 = -1;

const FIRST_WITH_EPOCH: i16 = 4;
const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

const COMMIT_PATIENCE: std::time::Duration = std::time::Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Question {
    timestamp: i64,
    epoch: LeaderEpoch,
    version: i16,
    debugging: bool,
    read_committed: bool,
}

struct Found {
    offset: Offset,
    timestamp: i64,
    epoch: LeaderEpoch,
}

pub async fn handle(
    context: &Context,
    request: ListOffsetsRequest,
    version: i16,
) -> ListOffsetsResponse {
    if survey::is_inquiry(&request) && context.check_is_broker().is_ok() {
        return Box::pin(survey::answer(&context.shard, &request)).await;
    }
    let (access, mut asked) = (context.access(), BTreeMap::new());
    for topic in &request.topics {
        let permitted = access.check(Describe, Topic, &topic.name);
        for partition in &topic.partitions {
            let question = match partition.timestamp {
                _ if !matches!(request.isolation_level, 0 | 1) => {
                    Err(ResponseError::UnknownServerError)
                }
                timestamp if version < first_version_with(timestamp) => {
                    Err(ResponseError::UnsupportedVersion)
                }
                timestamp => Ok(Question {
                    timestamp,
                    epoch: LeaderEpoch(partition.current_leader_epoch),
                    version,
                    debugging: request.replica_id.0 == DEBUGGING_REPLICA,
                    read_committed: request.isolation_level == 1
                        && request.replica_id.0 == CONSUMER,
                }),
            };
            asked
                .entry((&topic.name, partition.partition_index))
                .and_modify(|repeated| {
                    *repeated = permitted.and(Err(ResponseError::InvalidRequest))
                })
                .or_insert(permitted.and(question));
        }
    }
    let questions = asked.iter().map(|(&(topic, index), &question)| (topic, index, question));
    let answers = on_leaders::ask(&context.shard, questions, find).await;

    // The reply keeps the order of the request.
    let mut answered: BTreeMap<_, _> = asked.keys().copied().zip(answers).collect();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().filter_map(|partition| {
            let response = ListOffsetsPartitionResponse::default()
                .with_partition_index(partition.partition_index);
            Some(match answered.remove(&(&topic.name, partition.partition_index))? {
                Err(error) => response.with_error_code(error.code()),
                Ok(None) => response,
                Ok(Some(found)) => response
                    .with_offset(found.offset.0)
                    .with_timestamp(found.timestamp)
                    .with_leader_epoch(if version >= FIRST_WITH_EPOCH {
                        found.epoch.0
                    } else {
                        -1
                    }),
            })
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default()
        .with_topics(topics.filter(|topic| !topic.partitions.is_empty()).collect())
}

pub async fn handle_oldest(
    context: &Context,
    request: OldestListOffsetsRequest,
    version: i16,
) -> OldestListOffsetsResponse {
    OldestListOffsetsResponse(handle(context, request.0, version).await)
}

fn first_version_with(timestamp: i64) -> i16 {
    match timestamp {
        EARLIEST | LATEST => 0,
        // In v0 a time meant that of a segment's file.
        0.. => 1,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        EARLIEST_PENDING_UPLOAD => 11,
        _ => i16::MAX,
    }
}

async fn find(
    replica: Rc<Replica>,
    Question { timestamp, epoch, version, debugging, read_committed }: Question,
) -> Result<Option<Found>, ResponseError> {
    replica.check_epoch(epoch)?;
    if !debugging {
        replica.check_leads()?;
    }
    // The end must never seem to move back.
    let check_end_is_known = || match replica.high_watermark_may_lag() && !debugging {
        true if version >= FIRST_WITH_OFFSET_NOT_AVAILABLE => {
            Err(ResponseError::OffsetNotAvailable)
        }
        true => Err(ResponseError::LeaderNotAvailable),
        false => Ok(()),
    };
    let log = &replica.log;
    let visible_end =
        || if read_committed { log.last_stable_offset() } else { log.high_watermark() };
    let at = |offset, timestamp| Found {
        offset,
        timestamp,
        epoch: log.epoch_at(offset).unwrap_or(replica.epoch()),
    };
    let target = match timestamp {
        LATEST => {
            check_end_is_known()?;
            return Ok(Some(Found {
                offset: visible_end(),
                timestamp: -1,
                epoch: replica.epoch(),
            }));
        }
        EARLIEST | EARLIEST_LOCAL => return Ok(Some(at(log.start_offset(), -1))),
        LATEST_TIERED | EARLIEST_PENDING_UPLOAD => return Ok(None),
        MAX_TIMESTAMP => {
            // The largest timestamp may be in a batch that is still on its way to the consumers.
            let (largest, end) = (log.max_timestamp(), log.end_offset());
            let committed = log.wait_until(|| Ok(log.high_watermark() >= end));
            runtime::timeout(COMMIT_PATIENCE, committed).await;
            largest
        }
        _ => timestamp,
    };
    // As in Kafka, the largest timestamp counts until its segment has gone.
    let from = if timestamp == MAX_TIMESTAMP { Offset(0) } else { log.start_offset() };
    match log.find_timestamp(target, from).await?.filter(|found| found.offset < visible_end()) {
        Some(found) => Ok(Some(at(found.offset, found.timestamp))),
        None => check_end_is_known().map(|()| None),
    }
}
