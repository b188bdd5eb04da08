//! The statuses by which a heartbeat's reply says what stands in a member's way.

use kafka_protocol::messages::streams_group_heartbeat_response::Status;

use super::Step;
use super::layout::Obstacle;
use super::profile::Profile;
use crate::coordinator::group::Id;
use crate::coordinator::group::managed::Deadline;

const STALE_TOPOLOGY: i8 = 0;
const MISSING_SOURCE_TOPICS: i8 = 1;
const INCORRECTLY_PARTITIONED_TOPICS: i8 = 2;
pub const MISSING_INTERNAL_TOPICS: i8 = 3;
const SHUTDOWN_APPLICATION: i8 = 4;
const ASSIGNMENT_DELAYED: i8 = 5;
const MISSING_CLIENT_TAGS: i8 = 6;

const FIRST_VERSION_WITH_MISSING_TAGS: i16 = 1;

impl Step<'_, '_> {
    /// For after [`Self::catch_up`].
    pub(super) fn statuses(
        &self,
        profile: &Profile,
        why_not_created: Option<String>,
        version: i16,
    ) -> Vec<Status> {
        let (group, mut statuses) = (self.group(), Vec::new());
        let mut tell = |code, detail: String| {
            statuses
                .push(Status::default().with_status_code(code).with_status_detail(detail.into()));
        };
        if let Some((own, topology)) = profile.topology_epoch.zip(group.own.topology.as_ref())
            && own < topology.epoch
        {
            let newest = topology.epoch;
            tell(
                STALE_TOPOLOGY,
                format!("The group's topology has the epoch {newest}, not {own}."),
            );
        }
        if group.epoch != group.target.epoch {
            let awaited = match () {
                () if self.has_deadline(Deadline::Group) => "streams.initial.rebalance.delay.ms",
                () if self.is_target_due() => "memory: the coordinator has no room for the tasks",
                () => "streams.assignment.interval.ms",
            };
            tell(ASSIGNMENT_DELAYED, format!("The assignment waits for {awaited}."));
        }
        match &group.own.unrecorded.layout.obstacle {
            Some(Obstacle::MissingSources(names)) => {
                tell(
                    MISSING_SOURCE_TOPICS,
                    format!("Missing source topics: {}.", some_of(names.iter())),
                );
            }
            Some(Obstacle::WrongPartitionCounts(fault)) => {
                tell(INCORRECTLY_PARTITIONED_TOPICS, fault.clone())
            }
            Some(Obstacle::MissingInternalTopics(topics)) => {
                let names = some_of(topics.iter().map(|topic| &topic.name));
                let reason = why_not_created.map(|it| format!(" {it}")).unwrap_or_default();
                tell(MISSING_INTERNAL_TOPICS, format!("Missing internal topics: {names}.{reason}"));
            }
            None => {}
        }
        if let Some(member) = &group.own.unrecorded.shutdown_by {
            tell(
                SHUTDOWN_APPLICATION,
                format!("The member {member:.200} has asked all instances to stop."),
            );
        }
        let tags = group.basis.rack_tags.split(',').filter(|tag| !tag.is_empty());
        let missing = Vec::from_iter(tags.filter(|&tag| !profile.tags.contains_key(tag)));
        if !missing.is_empty() && version >= FIRST_VERSION_WITH_MISSING_TAGS {
            let missing = missing.join(", ");
            tell(
                MISSING_CLIENT_TAGS,
                format!("The group needs client.tag.* set for: {missing:.1000}."),
            );
        }
        statuses
    }
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a Id>) -> String {
    const NAMED: usize = 5;
    let others = names.len().saturating_sub(NAMED);
    let named = Vec::from_iter(names.take(NAMED).map(|name| &**name)).join(", ");
    if others == 0 { named } else { format!("{named} and {others} more") }
}
