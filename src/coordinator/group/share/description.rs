//! A group as ShareGroupDescribe shows it.

use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};

use super::Share;
use crate::coordinator::group::managed::Protocol;
use crate::coordinator::group::{Groups, on_wire};
use crate::metadata::Image;
use crate::protocol::ApiError;

impl Groups {
    pub fn describe_share_group(
        &self,
        id: &str,
        image: &Image,
    ) -> Result<DescribedGroup, ApiError> {
        let group = self.share.groups.get(id).ok_or_else(|| self.not_found::<Share>(id))?;
        let members = group.members.iter().map(|(id, member)| {
            let (profile, partitions) = (&member.profile, member.holding.assignment());
            let topics = partitions.by_topic().filter_map(|(id, indexes)| {
                let name = on_wire(&image.topic_by_id(id)?.name).into();
                let topic = TopicPartitions::default().with_topic_id(id.0).with_topic_name(name);
                Some(topic.with_partitions(indexes))
            });
            let names = profile.subscription.names.iter().map(|name| on_wire(name).into());
            Member::default()
                .with_member_id(on_wire(id))
                .with_member_epoch(member.holding.epoch)
                .with_client_id(on_wire(&profile.client_id))
                .with_client_host(on_wire(&profile.client_host))
                .with_rack_id(profile.rack_id.as_deref().map(on_wire))
                .with_subscribed_topic_names(names.collect())
                .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
        });
        Ok(DescribedGroup::default()
            .with_group_state(Share::state(group).into())
            .with_group_epoch(group.epoch)
            .with_assignment_epoch(group.target.epoch)
            .with_assignor_name("simple".into())
            .with_members(members.collect()))
    }
}
