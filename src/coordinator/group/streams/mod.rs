//! Pure: groups on the streams protocol (KIP-1071), whose members are assigned tasks.
//!
//! The first member brings the application's topology. With the topics that exist it gives a
//! layout: the tasks, or what stands in their way. Beyond what all managed groups promise, no two
//! members of one process hold a task at once, since they would share its directory.

mod assignor;
mod creation;
mod description;
mod endpoints;
mod heartbeat;
mod layout;
mod offsets;
mod profile;
mod record;
mod request;
mod status;
mod step;
mod task;
#[cfg(test)]
mod tests;
mod topology;

use std::sync::Arc;

use kafka_protocol::ResponseError;

use self::creation::Attempts;
use self::endpoints::Endpoints;
pub use self::heartbeat::StreamsReply;
use self::layout::Layout;
use self::offsets::Reports;
use self::profile::Profile;
pub use self::request::StreamsHeartbeat;
pub use self::status::MISSING_INTERNAL_TOPICS;
use self::task::{Role, Task, TaskId};
use self::topology::Topology;
use super::assignment::Tally;
use super::managed::{self, ENTRY_BYTES, Protocol, Table};
use super::record::GroupRecord;
use super::{Committer, Groups, Id, Turn};
use crate::config::{BrokerConfig, GroupTiming, Settings, StreamsSettings};
use crate::types::PartitionId;

type Change = managed::Change<Streams>;
type Group = managed::Group<Streams>;
type Holding = managed::Holding<Task>;
type Member = managed::Member<Streams>;
type Step<'a, 'turn> = managed::Step<'a, 'turn, Streams>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Streams {
    topology: Option<Arc<Topology>>,
    active: Tally<TaskId>,
    /// Each task that a member holds in any role, with the member's process.
    by_process: Tally<(TaskId, Id)>,
    endpoints: Endpoints,
    unrecorded: Unrecorded,
}

/// What a new coordinator works out again, or hears again from the members.
#[derive(Debug, Default, PartialEq, Eq)]
struct Unrecorded {
    layout: Layout,
    /// The first member that asked for the whole application to stop.
    shutdown_by: Option<Id>,
    offsets: Reports,
    attempts: Attempts,
}

/// What a target depends on, besides the members.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Basis {
    metadata_hash: i64,
    /// The topology's epoch, if its topics are as they must be.
    validated_epoch: Option<i32>,
    standby_replicas: usize,
    rack_tags: Id,
}

impl Groups {
    pub(super) fn resume_streams_groups(&mut self, turn: &mut Turn) {
        self.resume_groups::<Streams>(turn);
        // Far from any epoch that members have from an earlier coordinator.
        let endpoint_epoch = turn.wall_clock_ms as i32;
        for id in Vec::from_iter(self.streams.groups.keys().cloned()) {
            let mut step = Step::new(self, turn, &id);
            step.lay_out();
            step.amend(|own| own.endpoints.epoch = endpoint_epoch);
        }
    }
}

fn in_process<'a>(holding: &'a Holding, of: &'a Profile) -> impl Iterator<Item = (TaskId, Id)> {
    holding.units().map(|task| (task.id.clone(), of.process_id.clone()))
}

fn active(holding: &Holding) -> impl Iterator<Item = TaskId> {
    holding.units().filter(|task| task.role == Role::Active).map(|task| task.id.clone())
}

impl Protocol for Streams {
    type Unit = Task;
    type Profile = Profile;
    type Basis = Basis;
    type Extra = Arc<Topology>;

    const NAME: &'static str = "streams";
    const UNIT_BYTES: usize = 3 * ENTRY_BYTES;

    fn table(groups: &Groups) -> &Table<Self> {
        &groups.streams
    }

    fn table_mut(groups: &mut Groups) -> &mut Table<Self> {
        &mut groups.streams
    }

    fn record(id: Id, change: Change) -> GroupRecord {
        GroupRecord::Streams(id, change)
    }

    fn timing(config: &BrokerConfig, overrides: &Settings) -> GroupTiming {
        StreamsSettings::timing(config, overrides)
    }

    fn max_size(config: &BrokerConfig) -> usize {
        config.streams_groups.max_size
    }

    fn replace_profile(&mut self, old: &Profile, new: &Profile, holding: &Holding) -> bool {
        if old.process_id != new.process_id {
            self.by_process.replace(in_process(holding, old), in_process(holding, new));
        }
        false
    }

    fn replace_holding(&mut self, profile: &Profile, old: &Holding, new: &Holding) {
        self.active.replace(active(old), active(new));
        self.by_process.replace(in_process(old, profile), in_process(new, profile));
    }

    fn note_member(&mut self, id: &Id, member: &Member) {
        self.endpoints.note(id, member);
    }

    fn replay_extra(&mut self, _: Id, topology: Option<Arc<Topology>>) {
        self.topology = topology;
    }

    fn extra_names(&self) -> Vec<Id> {
        vec![Id::default()]
    }

    fn extra_bytes(&self) -> usize {
        self.topology.as_ref().map_or(0, |topology| topology.weight_bytes)
            + self.unrecorded.offsets.weight_bytes()
            + self.unrecorded.attempts.weight_bytes()
            + self.unrecorded.shutdown_by.as_ref().map_or(0, |id| id.len())
    }

    fn weigh_extra(topology: &Arc<Topology>) -> usize {
        topology.weight_bytes
    }

    fn follow_topics(step: &mut Step) -> Result<(), ResponseError> {
        step.follow(&step.settings())
    }

    fn before_removal(step: &mut Step, leavers: &[Id]) -> Result<bool, ResponseError> {
        step.reserve_units();
        step.amend(|own| leavers.iter().for_each(|id| own.unrecorded.offsets.forget(id)));
        Ok(false)
    }

    /// The initial delay is over. A failure is left to the next heartbeat, which can report it.
    fn meet_deadline(step: &mut Step) -> Result<(), ResponseError> {
        if !step.group().members.is_empty() {
            _ = step.catch_up(&step.settings());
        }
        Ok(())
    }

    fn state(group: &Group) -> &'static str {
        let is_ready = group.members.is_empty() || group.basis.validated_epoch.is_some();
        if is_ready { group.progress() } else { "NotReady" }
    }

    fn subscribes_to(group: &Group, topic: &str) -> bool {
        !group.members.is_empty() && group.own.topology.as_ref().is_some_and(|it| it.reads(topic))
    }

    fn check_commit(
        group: &Group,
        committer: &Committer,
        partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        group.check_committer(committer, partitions, |holding, partition| {
            let id = group.own.unrecorded.layout.task_of(partition)?;
            holding.held_since(&Task { role: Role::Active, id })
        })
    }
}
