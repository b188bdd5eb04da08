//! DescribeProducers.

use std::collections::BTreeSet;
use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use kafka_protocol::protocol::StrBytes;

use super::error_fields::denial;
use super::{Context, on_leaders};
use crate::controller::check_topic_name;
use crate::protocol::AclOperation::Read;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::Topic;
use crate::replication::Replica;
use crate::types::Offset;

pub async fn handle(
    context: &Context,
    mut request: DescribeProducersRequest,
    _version: i16,
) -> DescribeProducersResponse {
    // Each repeat would be answered with all of the partition's producers again.
    let mut seen = BTreeSet::new();
    for topic in &mut request.topics {
        topic.partition_indexes.retain(|&index| seen.insert((topic.name.clone(), index)));
    }
    let access = context.access();
    let permitted = request.topics.iter().map(|topic| access.check(Read, Topic, &topic.name));
    let permitted = Vec::from_iter(permitted);
    let questions = request.topics.iter().zip(&permitted).flat_map(|(topic, &permitted)| {
        topic.partition_indexes.iter().map(move |&index| (&topic.name, index, permitted))
    });
    let mut answers = on_leaders::ask(&context.shard, questions, producers).await;
    let image = context.shard.image();
    let topics = request.topics.iter().zip(&permitted).map(|(topic, permitted)| {
        let named = check_topic_name(&topic.name).and(permitted.map_err(denial));
        let known = named.and_then(|()| match image.topic(&topic.name) {
            Some(_) => Ok(()),
            None => Err(ApiError::new(
                ResponseError::UnknownTopicOrPartition,
                "There is no such topic.",
            )),
        });
        let partitions =
            topic.partition_indexes.iter().zip(&mut answers).map(|(&index, answer)| {
                let response = PartitionResponse::default().with_partition_index(index);
                match known.clone().and(answer.map_err(ApiError::from)) {
                    Ok(producers) => {
                        response.with_active_producers(producers).with_error_message(None)
                    }
                    Err(error) => response
                        .with_error_code(error.code.code())
                        .with_error_message(error.message.map(StrBytes::from)),
                }
            });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

async fn producers(replica: Rc<Replica>, (): ()) -> Result<Vec<ProducerState>, ResponseError> {
    let states = replica.log.producers().into_iter().map(|producer| {
        ProducerState::default()
            .with_producer_id(producer.id.0.into())
            .with_producer_epoch(producer.epoch.into())
            .with_last_sequence(producer.last_sequence)
            .with_last_timestamp(producer.last_timestamp)
            .with_coordinator_epoch(producer.coordinator_epoch)
            .with_current_txn_start_offset(producer.first_offset.unwrap_or(Offset::NONE).0)
    });
    Ok(states.collect())
}
