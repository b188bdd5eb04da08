//! StreamsGroupHeartbeat, by which a member joins, stays, follows its assignment and leaves.

use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::StreamsGroupHeartbeatResponse;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::streams_group_heartbeat_response::{Status, TaskIds};

use super::layout::Obstacle;
use super::profile::Profile;
use super::task::{ROLES, Role, Task, TaskOffsets, Tasks, by_subtopology};
use super::topology::{InternalTopic, Topology};
use super::{Change, Holding, Step, Streams, StreamsHeartbeat, endpoints};
use crate::config::StreamsSettings;
use crate::coordinator::group::managed::{AWAY_EPOCH, Deadline, LEAVING_EPOCH};
use crate::coordinator::group::{Groups, Id, Turn, on_wire};
use crate::protocol::ApiError;

const STALE_TOPOLOGY: i8 = 0;
const MISSING_SOURCE_TOPICS: i8 = 1;
const INCORRECTLY_PARTITIONED_TOPICS: i8 = 2;
pub const MISSING_INTERNAL_TOPICS: i8 = 3;
const SHUTDOWN_APPLICATION: i8 = 4;
const ASSIGNMENT_DELAYED: i8 = 5;
const MISSING_CLIENT_TAGS: i8 = 6;

const FIRST_VERSION_WITH_MISSING_TAGS: i16 = 1;

#[derive(Debug)]
pub struct StreamsReply {
    pub response: StreamsGroupHeartbeatResponse,
    /// To be created, with the rights of the member's client.
    pub missing_topics: Vec<CreatableTopic>,
}

impl Groups {
    pub fn streams_heartbeat(
        &mut self,
        heartbeat: &StreamsHeartbeat,
        turn: &mut Turn,
    ) -> Result<StreamsReply, ApiError> {
        let mut step = Step::new(self, turn, &heartbeat.request.group_id);
        if !step.exists() && !heartbeat.is_joining() {
            return Err(step.groups.not_found::<Streams>(&step.id));
        }
        step.check_vacancy()?;
        let mut reply = match heartbeat.request.member_epoch {
            LEAVING_EPOCH | AWAY_EPOCH => step.leave(heartbeat)?,
            _ => step.beat(heartbeat)?,
        };
        reply.response.member_id = heartbeat.request.member_id.clone();
        Ok(reply)
    }
}

impl Step<'_, '_> {
    fn leave(&mut self, heartbeat: &StreamsHeartbeat) -> Result<StreamsReply, ApiError> {
        let request = &heartbeat.request;
        let id = self.sender(&request.member_id, request.instance_id.as_deref())?.0.clone();
        self.hear(&id, heartbeat);
        match request.member_epoch {
            AWAY_EPOCH => self.suspend(&id)?,
            _ => self.remove_members(&[id])?,
        }
        let response =
            StreamsGroupHeartbeatResponse::default().with_member_epoch(request.member_epoch);
        Ok(StreamsReply { response, missing_topics: Vec::new() })
    }

    fn beat(&mut self, heartbeat: &StreamsHeartbeat) -> Result<StreamsReply, ApiError> {
        let StreamsHeartbeat { request, owned, .. } = heartbeat;
        let (settings, is_new) = (self.settings(), !self.exists());
        let (id, has_moved) = self.admit(heartbeat, &settings)?;
        self.renew_session(&id);
        self.hear(&id, heartbeat);
        self.catch_up(&settings)?;
        owned.iter().try_for_each(|owned| self.check_tasks(&id, owned))?;
        let reassigned = self.reconcile(&id, owned.as_ref())?;
        let has_endpoint = self.group().members[&id].profile.endpoint.is_some();
        let endpoints_differ = has_moved || reassigned && has_endpoint;
        if endpoints_differ && !is_new {
            self.amend(|own| own.unrecorded.move_endpoints());
        }

        let group = self.group();
        let (member, endpoint_epoch) = (&group.members[&id], group.own.unrecorded.endpoint_epoch);
        let mut response = StreamsGroupHeartbeatResponse::default()
            .with_member_epoch(member.holding.epoch)
            .with_heartbeat_interval_ms(settings.timing.heartbeat_interval_ms)
            .with_task_offset_interval_ms(settings.task_offset_interval_ms)
            .with_acceptable_recovery_lag(settings.acceptable_recovery_lag)
            .with_status(Some(self.statuses(&member.profile, heartbeat.version)))
            .with_endpoint_information_epoch(endpoint_epoch);
        // The reply that had the assignment may have gone to a connection that it had given up.
        let has_missed_it =
            owned.as_ref().is_some_and(|owned| *owned != member.holding.assignment());
        if heartbeat.is_joining() || reassigned || has_missed_it {
            [response.active_tasks, response.standby_tasks, response.warmup_tasks] =
                ROLES.map(|role| Some(task_ids(&member.holding, role)));
        }
        if endpoints_differ || request.endpoint_information_epoch != endpoint_epoch {
            response.partitions_by_user_endpoint = Some(endpoints::partitions(group));
        }
        let missing_topics = match &group.own.unrecorded.layout.obstacle {
            Some(Obstacle::MissingInternalTopics(topics)) => topics.iter().map(creatable).collect(),
            _ => Vec::new(),
        };
        Ok(StreamsReply { response, missing_topics })
    }

    /// Finds or adds the member. Returns its id, and whether its endpoint has changed.
    fn admit(
        &mut self,
        heartbeat: &StreamsHeartbeat,
        settings: &StreamsSettings,
    ) -> Result<(Id, bool), ApiError> {
        let StreamsHeartbeat { request, topology, .. } = heartbeat;
        let (group, instance_id) = (self.group(), request.instance_id.as_deref());
        let (id, predecessor) = if heartbeat.is_joining() {
            (request.member_id.as_str().into(), self.predecessor(instance_id)?)
        } else {
            let (id, member) = self.sender(&request.member_id, instance_id)?;
            check_epoch(&member.holding, heartbeat)?;
            (id.clone(), None)
        };
        let first_topology = match (&group.own.topology, topology) {
            (None, Some(brought)) => Some(Change::Extra(Id::default(), Some(brought.clone()))),
            (Some(stored), Some(brought)) => check_topology(stored, brought).map(|()| None)?,
            (_, None) => None,
        };
        let old = group.members.get(predecessor.as_ref().unwrap_or(&id)).map(|it| &it.profile);
        let profile = match old {
            Some(old) => heartbeat.revise(old),
            None => heartbeat.revise(&Profile::default()),
        };
        let has_moved = profile.endpoint.as_ref() != old.and_then(|old| old.endpoint.as_ref());
        let is_first = group.members.is_empty();
        self.enrol(&id, profile, predecessor.as_ref(), first_topology)?;
        if let Some(predecessor) = predecessor {
            self.amend(|own| own.unrecorded.replace_offsets(&predecessor, None));
        }
        if is_first {
            self.amend(|own| own.unrecorded.shutdown_by = None);
            // So that the instances of a deployment are all there before any restores state.
            if settings.initial_delay_ms > 0 && !self.has_deadline(Deadline::Group) {
                self.set_deadline(Deadline::Group, settings.initial_delay_ms);
            }
        }
        Ok((id, has_moved))
    }

    /// Takes in the parts of a heartbeat that no record holds.
    fn hear(&mut self, id: &Id, heartbeat: &StreamsHeartbeat) {
        let StreamsHeartbeat { request, offsets, end_offsets, .. } = heartbeat;
        if request.shutdown_application {
            self.amend(|own| _ = own.unrecorded.shutdown_by.get_or_insert_with(|| id.clone()));
        }
        if offsets.is_none() && end_offsets.is_none() {
            return;
        }
        let none = TaskOffsets::default();
        let old = self.group().own.unrecorded.offsets.get(id).unwrap_or(&none);
        let new = TaskOffsets {
            reached: offsets.as_ref().unwrap_or(&old.reached).clone(),
            ends: end_offsets.as_ref().unwrap_or(&old.ends).clone(),
        };
        // They only advise the assignor, so a full coordinator does without them.
        let fits = new.weight_bytes() <= old.weight_bytes() + self.turn.room.growth_bytes();
        self.amend(|own| own.unrecorded.replace_offsets(id, fits.then_some(new)));
    }

    /// A member may still own a task that has gone with its topic.
    fn check_tasks(&self, id: &Id, owned: &Tasks) -> Result<(), ApiError> {
        let group = self.group();
        let (layout, holding) = (&group.own.unrecorded.layout, &group.members[id].holding);
        let is_held =
            |task: &Task| ROLES.iter().any(|&it| holding.held_since(&task.in_role(it)).is_some());
        match owned.iter().find(|task| !layout.has(&task.id) && !is_held(task)) {
            Some(Task { id, .. }) if layout.obstacle.is_none() => {
                let message =
                    format!("The topology has no task {}_{}.", id.subtopology, id.partition);
                Err(ApiError::new(InvalidRequest, message))
            }
            _ => Ok(()),
        }
    }

    fn statuses(&self, profile: &Profile, version: i16) -> Vec<Status> {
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
            let wait = match self.has_deadline(Deadline::Group) {
                true => "initial.rebalance.delay",
                false => "assignment.interval",
            };
            tell(ASSIGNMENT_DELAYED, format!("The assignment waits for streams.{wait}.ms."));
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
                tell(MISSING_INTERNAL_TOPICS, format!("Missing internal topics: {names}."));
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

/// A member that has missed the promotion of a standby task still names it as a standby.
fn check_epoch(holding: &Holding, heartbeat: &StreamsHeartbeat) -> Result<(), ApiError> {
    let epoch = heartbeat.request.member_epoch;
    let owned = heartbeat.owned.as_ref().filter(|_| epoch != holding.epoch).map(|owned| {
        owned
            .iter()
            .filter(|it| !holding.assigned.contains_key(&it.in_role(Role::Active)))
            .collect()
    });
    holding.check_epoch(epoch, owned.as_ref())
}

/// A member with an older topology is let in, and told so.
fn check_topology(stored: &Topology, brought: &Topology) -> Result<(), ApiError> {
    if brought.epoch < stored.epoch || brought == stored {
        return Ok(());
    }
    let message = "The group has another topology, which cannot be updated. Stop the application \
                   and delete the group, or choose another application.id.";
    Err(ApiError::new(InvalidRequest, message))
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a Id>) -> String {
    const NAMED: usize = 5;
    let others = names.len().saturating_sub(NAMED);
    let named = Vec::from_iter(names.take(NAMED).map(|name| &**name)).join(", ");
    if others == 0 { named } else { format!("{named} and {others} more") }
}

fn task_ids(holding: &Holding, role: Role) -> Vec<TaskIds> {
    let runs = by_subtopology(holding.assigned.keys().cloned(), role).into_iter();
    runs.map(|(id, it)| TaskIds::default().with_subtopology_id(on_wire(&id)).with_partitions(it))
        .collect()
}

fn creatable(topic: &InternalTopic) -> CreatableTopic {
    let settings = topic.settings.iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(on_wire(name)).with_value(Some(on_wire(value)))
    });
    CreatableTopic::default()
        .with_name(on_wire(&topic.name).into())
        .with_num_partitions(topic.partitions)
        .with_replication_factor(topic.replication_factor)
        .with_configs(settings.collect())
}
