//! Reading committed offsets.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartitions as Partition, OffsetFetchResponseTopics as Topic,
};

use super::offsets::{CommittedOffset, Slot, TopicSlots};
use super::{Groups, on_wire};
use crate::metadata::Image;
use crate::types::TopicId;

/// How one request reads.
#[derive(Clone, Copy)]
pub struct Reading {
    pub topics_by_id: bool,
    pub require_stable: bool,
}

impl Groups {
    /// A deleted topic's offsets are never shown, though their tombstones may be yet to come.
    pub fn fetch_offsets(
        &self,
        image: &Image,
        request: OffsetFetchRequestGroup,
        reading: Reading,
    ) -> Result<Vec<Topic>, ResponseError> {
        let id = request.group_id.as_str();
        if let Some(group) = self.group(id) {
            group.check_fetch(request.member_id.as_deref(), request.member_epoch)?;
        }
        Ok(match request.topics {
            Some(topics) => {
                let stored = self.offsets.of_group(id).map(|(_, stored)| stored);
                topics.into_iter().map(|it| Self::named(image, stored, it, reading)).collect()
            }
            None => self.all(image, id, reading),
        })
    }

    fn named(
        image: &Image,
        stored: Option<&TopicSlots>,
        asked: OffsetFetchRequestTopics,
        reading: Reading,
    ) -> Topic {
        let topic = match reading.topics_by_id {
            true => image.topic_by_id(TopicId(asked.topic_id)),
            false => image.topic(&asked.name),
        };
        let slots = topic.and_then(|topic| stored?.get(&topic.name));
        let partitions = asked.partition_indexes.iter().map(|&index| {
            match (topic, slots.and_then(|slots| slots.get(&index))) {
                (Some(topic), Some(slot)) => reading.of(slot, topic.id, index),
                (None, _) if reading.topics_by_id => {
                    no_offset(index).with_error_code(ResponseError::UnknownTopicId.code())
                }
                _ => no_offset(index),
            }
        });
        let partitions = partitions.collect();
        Topic::default()
            .with_name(asked.name)
            .with_topic_id(asked.topic_id)
            .with_partitions(partitions)
    }

    fn all(&self, image: &Image, id: &str, reading: Reading) -> Vec<Topic> {
        let topics = self.offsets.of_group(id).into_iter().flat_map(|(_, topics)| topics);
        let topics = topics.filter_map(|(name, slots)| {
            let topic_id = image.topic(name)?.id;
            let committed = slots.iter().filter(|(_, slot)| committed(slot, topic_id).is_some());
            let partitions = committed.map(|(&index, slot)| reading.of(slot, topic_id, index));
            let topic = Topic::default().with_name(on_wire(name).into()).with_topic_id(topic_id.0);
            Some(topic.with_partitions(partitions.collect()))
        });
        topics.filter(|topic| !topic.partitions.is_empty()).collect()
    }
}

impl Reading {
    fn of(self, slot: &Slot, topic: TopicId, index: i32) -> Partition {
        if self.require_stable && slot.pending().any(|pending| pending.topic_id == topic) {
            return no_offset(index).with_error_code(ResponseError::UnstableOffsetCommit.code());
        }
        let Some(committed) = committed(slot, topic) else { return no_offset(index) };
        no_offset(index)
            .with_committed_offset(committed.offset)
            .with_committed_leader_epoch(committed.leader_epoch)
            .with_metadata(Some(on_wire(&committed.metadata)))
    }
}

fn committed(slot: &Slot, topic: TopicId) -> Option<&CommittedOffset> {
    slot.committed().filter(|committed| committed.topic_id == topic)
}

fn no_offset(index: i32) -> Partition {
    Partition::default().with_partition_index(index).with_committed_offset(-1)
}
