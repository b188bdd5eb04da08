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

pub async fn handle(
    context: &Context,
    request: OffsetForLeaderEpochRequest,
    _version: i16,
) -> OffsetForLeaderEpochResponse {
    let access = context.access();
    let is_broker = access.allows_on_cluster(ClusterAction);
    let questions = request.topics.iter().flat_map(|topic| {
        let permitted =
            if is_broker { Ok(()) } else { access.check(Describe, Topic, &topic.topic) };
        topic.partitions.iter().map(move |asked| {
            let epochs = (LeaderEpoch(asked.leader_epoch), LeaderEpoch(asked.current_leader_epoch));
            (&topic.topic, asked.partition, permitted.map(|()| epochs))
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
    (asked, current): (LeaderEpoch, LeaderEpoch),
) -> Result<Option<(LeaderEpoch, Offset)>, ResponseError> {
    leader.check_epoch(current)?;
    leader.check_leads()?;
    Ok(leader.log.end_of_epoch(asked, leader.epoch()))
}
