//! A group as ConsumerGroupDescribe shows it.

use kafka_protocol::messages::TopicName;
use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};

use super::Consumer;
use crate::coordinator::group::assignment::Partitions;
use crate::coordinator::group::{Groups, Turn, on_wire};
use crate::metadata::Image;
use crate::protocol::ApiError;

impl Groups {
    pub fn describe_consumer_group(
        &self,
        id: &str,
        turn: &Turn,
    ) -> Result<DescribedGroup, ApiError> {
        let group = self.consumer.groups.get(id).ok_or_else(|| self.not_found::<Consumer>(id))?;
        let members = group.members.iter().map(|(id, member)| {
            let (profile, subscription) = (&member.profile, &member.profile.subscription);
            let names = subscription.names.iter().map(|name| TopicName(on_wire(name)));
            Member::default()
                .with_member_id(on_wire(id))
                .with_instance_id(profile.instance_id.as_deref().map(on_wire))
                .with_rack_id(profile.rack_id.as_deref().map(on_wire))
                .with_member_epoch(member.holding.epoch)
                .with_client_id(on_wire(&profile.client_id))
                .with_client_host(on_wire(&profile.client_host))
                .with_subscribed_topic_names(names.collect())
                .with_subscribed_topic_regex(Some(on_wire(&subscription.pattern)))
                .with_assignment(assignment(&member.holding.units().copied().collect(), turn.image))
                .with_target_assignment(assignment(group.target.of(id), turn.image))
                .with_member_type(profile.classic.is_none().into())
        });
        Ok(DescribedGroup::default()
            .with_group_state(group.progress().into())
            .with_group_epoch(group.epoch)
            .with_assignment_epoch(group.target.epoch)
            .with_assignor_name(group.own.assignor(&turn.config.consumer_groups).name().into())
            .with_members(members.collect()))
    }
}

/// Leaves out topics that have been deleted.
fn assignment(partitions: &Partitions, image: &Image) -> Assignment {
    let topics = partitions.by_topic().filter_map(|(id, indexes)| {
        let name = TopicName(on_wire(&image.topic_by_id(id)?.name));
        Some(
            TopicPartitions::default()
                .with_topic_id(id.0)
                .with_topic_name(name)
                .with_partitions(indexes),
        )
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
