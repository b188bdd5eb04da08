//! StreamsGroupHeartbeat, by which a member joins, stays, follows its assignment and leaves.

use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::StreamsGroupHeartbeatResponse;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::streams_group_heartbeat_response::TaskIds;

use super::creation::{Attempts, Creation};
use super::endpoints::EndpointList;
use super::profile::Profile;
use super::task::{ROLES, Role, Task, Tasks, by_subtopology};
use super::topology::Topology;
use super::{Change, Holding, Step, Streams, StreamsHeartbeat};
use crate::config::StreamsSettings;
use crate::coordinator::group::managed::{AWAY_EPOCH, Deadline, LEAVING_EPOCH};
use crate::coordinator::group::{Groups, Id, Turn, on_wire};
use crate::protocol::ApiError;

#[derive(Debug)]
pub struct StreamsReply {
    /// Without the endpoints.
    pub response: StreamsGroupHeartbeatResponse,
    pub endpoints: Option<EndpointList>,
    /// To be created now, with the rights of the member's client.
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
        self.hear_shutdown(&id, heartbeat);
        match request.member_epoch {
            AWAY_EPOCH => self.suspend(&id)?,
            _ => self.remove_members(&[id])?,
        }
        let response =
            StreamsGroupHeartbeatResponse::default().with_member_epoch(request.member_epoch);
        Ok(StreamsReply { response, endpoints: None, missing_topics: Vec::new() })
    }

    fn beat(&mut self, heartbeat: &StreamsHeartbeat) -> Result<StreamsReply, ApiError> {
        let StreamsHeartbeat { request, owned, .. } = heartbeat;
        let (settings, is_new) = (self.settings(), !self.exists());
        let id = self.admit(heartbeat, &settings)?;
        self.renew_session(&id);
        self.hear_shutdown(&id, heartbeat);
        if heartbeat.is_joining() {
            self.drop_tasks_of_siblings(&id)?;
        }
        self.follow(&settings)?;
        self.hear_offsets(&id, heartbeat);
        self.catch_up(&settings)?;
        owned.iter().try_for_each(|owned| self.check_tasks(&id, owned))?;
        let reassigned = self.reconcile(&id, owned.as_ref())?;
        let endpoints_differ = self.group_mut().is_some_and(|it| it.own.endpoints.publish(is_new));
        let (missing_topics, why_not_created) = match self.plan_creation(&id, heartbeat) {
            Creation::Due(topics) => (topics, None),
            Creation::NotNow(reason) => (Vec::new(), reason),
        };

        let (member, endpoints) = (&self.group().members[&id], &self.group().own.endpoints);
        let mut response = StreamsGroupHeartbeatResponse::default()
            .with_member_epoch(member.holding.epoch)
            .with_heartbeat_interval_ms(settings.timing.heartbeat_interval_ms)
            .with_task_offset_interval_ms(settings.task_offset_interval_ms)
            .with_acceptable_recovery_lag(settings.acceptable_recovery_lag)
            .with_status(Some(self.statuses(&member.profile, why_not_created, heartbeat.version)))
            .with_endpoint_information_epoch(endpoints.epoch);
        // The reply that had the assignment may have gone to a connection that it had given up.
        let has_missed_it =
            owned.as_ref().is_some_and(|owned| *owned != member.holding.assignment());
        if heartbeat.is_joining() || reassigned || has_missed_it {
            [response.active_tasks, response.standby_tasks, response.warmup_tasks] =
                ROLES.map(|role| Some(task_ids(&member.holding, role)));
        }
        let lacks_endpoints =
            endpoints_differ || request.endpoint_information_epoch != endpoints.epoch;
        Ok(StreamsReply {
            response,
            missing_topics,
            endpoints: lacks_endpoints.then(|| endpoints.list()),
        })
    }

    /// Finds or adds the member.
    fn admit(
        &mut self,
        heartbeat: &StreamsHeartbeat,
        settings: &StreamsSettings,
    ) -> Result<Id, ApiError> {
        let StreamsHeartbeat { request, topology, .. } = heartbeat;
        let (group, instance_id) = (self.group(), request.instance_id.as_deref());
        let (id, predecessor) = if heartbeat.is_joining() {
            (request.member_id.as_str().into(), self.predecessor(&request.member_id, instance_id)?)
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
        let is_first = group.members.is_empty();
        self.enrol(&id, profile, predecessor.as_ref(), first_topology)?;
        if let Some(predecessor) = predecessor {
            self.amend(|own| own.unrecorded.offsets.forget(&predecessor));
        }
        if is_first {
            self.amend(|own| {
                (own.unrecorded.shutdown_by, own.unrecorded.attempts) = (None, Attempts::default());
            });
            // So that the instances of a deployment are all there before any restores state.
            if settings.initial_delay_ms > 0 && !self.has_deadline(Deadline::Group) {
                self.set_deadline(Deadline::Group, settings.initial_delay_ms);
            }
        }
        Ok(id)
    }

    fn hear_shutdown(&mut self, id: &Id, heartbeat: &StreamsHeartbeat) {
        if heartbeat.request.shutdown_application {
            self.amend(|own| _ = own.unrecorded.shutdown_by.get_or_insert_with(|| id.clone()));
        }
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

fn task_ids(holding: &Holding, role: Role) -> Vec<TaskIds> {
    let runs = by_subtopology(holding.assigned.keys().cloned(), role).into_iter();
    runs.map(|(id, it)| TaskIds::default().with_subtopology_id(on_wire(&id)).with_partitions(it))
        .collect()
}
