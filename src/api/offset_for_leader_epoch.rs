//! OffsetForLeaderEpoch.

use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::{Context, on_leaders};
use crate::protocol::AclOperation::{ClusterAction, Describe};
use crate::protocol::ResourceType::Topic;
use crate::replication::Replica;
use crate::types::{LeaderEpoch, Offset};

#[derive(Clone)]
struct Question {
    asked: LeaderEpoch,
    current: LeaderEpoch,
    may_be_deposed: bool,
}

pub async fn handle(
    context: &Context,
    request: OffsetForLeaderEpochRequest,
    _version: i16,
) -> OffsetForLeaderEpochResponse {
    let access = context.access();
    let is_broker = access.allows_on_cluster(ClusterAction);
    let may_be_deposed = context.shard.controller().may_be_deposed();
    let questions = request.topics.iter().flat_map(|topic| {
        let permitted =
            if is_broker { Ok(()) } else { access.check(Describe, Topic, &topic.topic) };
        topic.partitions.iter().map(move |asked| {
            let question = Question {
                asked: LeaderEpoch(asked.leader_epoch),
                current: LeaderEpoch(asked.current_leader_epoch),
                may_be_deposed,
            };
            (&topic.topic, asked.partition, permitted.map(|()| question))
        })
    });
    let mut answers = on_leaders::ask(&context.shard, questions, end_of_epoch).await;
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            let response = EpochEndOffset::default().with_partition(asked.partition);
            match answer {
                Ok(Some((epoch, end))) => {
                    response.with_leader_epoch(epoch.0).with_end_offset(end.0)
                }
                Ok(None) => response,
                Err(error) => response.with_error_code(error.code()),
            }
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

async fn end_of_epoch(
    leader: Rc<Replica>,
    Question { asked, current, may_be_deposed }: Question,
) -> Result<Option<(LeaderEpoch, Offset)>, ResponseError> {
    leader.check_epoch(current)?;
    leader.check_leads()?;
    // A consumer that is told of no such epoch resets its position.
    if asked > leader.epoch() && may_be_deposed && leader.has_other_replicas() {
        return Err(ResponseError::NotLeaderOrFollower);
    }
    Ok(leader.log.end_of_epoch(asked, leader.epoch()))
}
