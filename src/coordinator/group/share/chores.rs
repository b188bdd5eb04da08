//! Bringing the share coordinator into line with a group's ledger, one errand at a time.

use std::collections::{BTreeMap, BTreeSet};

use futures::channel::oneshot;
use kafka_protocol::ResponseError;

use super::ledger::{Ledger, PARTITION_BYTES};
use super::{Change, Step};
use crate::coordinator::group::managed::Deadline;
use crate::coordinator::group::{Groups, Id, Turn};
use crate::coordinator::share::{Beginning, is_retriable};
use crate::coordinator::{InternalTopic, Parked};
use crate::types::limits::MAX_REQUESTS_AWAITING_SHARE_STATE;
use crate::types::{PartitionId, TopicId};

/// The pause after a failure doubles from the first to the second.
const SHORTEST_PAUSE_MS: i32 = 20;
const LONGEST_PAUSE_MS: i32 = 2_000;

/// What no record holds.
#[derive(Default)]
pub struct Chores {
    /// Only for groups whose ledger has chores, or whose errand is under way.
    by_group: BTreeMap<Id, Agenda>,
    /// For [`crate::coordinator::Machine::follow_up`].
    pub(super) errands: Vec<Errand>,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// A later leader does not know these, and keeps whichever state it finds. The request fails
    /// then, and its client repeats it.
    pub resets: BTreeMap<PartitionId, Beginning>,
    waiters: Vec<Parked<Result<(), ResponseError>>>,
    is_under_way: bool,
    pause_ms: i32,
}

/// Resolves when the group has no chores left.
pub struct Pending(pub(super) oneshot::Receiver<Result<(), ResponseError>>);

#[derive(Debug)]
pub(super) struct Errand {
    pub group: Id,
    /// `None` deletes the state. A topic's partitions all come in the same errand.
    pub tasks: Vec<(PartitionId, Option<Beginning>)>,
}

impl Groups {
    /// `outcomes` are in the order of the tasks.
    pub(super) fn end_errand(
        &mut self,
        errand: Errand,
        outcomes: &[Result<(), ResponseError>],
        turn: &mut Turn,
    ) {
        Step::new(self, turn, &errand.group).end_errand(&errand, outcomes);
    }

    /// States are lost together, so it asks for all of the group's again. Those that exist stay.
    pub(super) fn remake_lost_states(
        &mut self,
        id: &str,
        lost: PartitionId,
        turn: &mut Turn,
    ) -> Result<(), ResponseError> {
        let mut step = Step::new(self, turn, id);
        if !step.group().own.ledger.is_initialized(lost) {
            return Ok(());
        }
        step.revise_ledger(|ledger| {
            let entries = ledger.topics.values_mut();
            entries.for_each(|entry| entry.initializing.append(&mut entry.initialized));
        })?;
        tracing::warn!(
            "The share group {id:?} has lost a state. Partitions without one begin anew, where \
             share.auto.offset.reset says"
        );
        Ok(())
    }

    /// Forgets what has been deleted, and takes up what a former leader has left undone.
    pub(in crate::coordinator::group) fn sweep_share_group(
        &mut self,
        id: &str,
        turn: &mut Turn,
    ) -> Result<(), ResponseError> {
        if !self.has_share_state(id) {
            return Ok(());
        }
        let image = turn.image;
        let has_lost_all = image.topic(InternalTopic::ShareState.name()).is_none();
        Step::new(self, turn, id).revise_ledger(|ledger| {
            // The share coordinator drops a deleted topic's states by itself.
            ledger.topics.retain(|&id, _| image.topic_by_id(id).is_some());
            if has_lost_all {
                ledger.topics.values_mut().for_each(|entry| entry.initialized.clear());
            }
        })
    }
}

impl Step<'_, '_> {
    pub(super) fn agenda(&mut self) -> &mut Agenda {
        self.groups.share_chores.by_group.entry(self.id.clone()).or_default()
    }

    pub(super) fn state_epoch(&self) -> i32 {
        self.group().epoch.wrapping_add(self.group().own.ledger.resets)
    }

    /// Has no effect on a ledger that stays as it is, but for beginning its next errand.
    pub(super) fn revise_ledger(
        &mut self,
        revise: impl FnOnce(&mut Ledger),
    ) -> Result<(), ResponseError> {
        let stored = self.store_ledger(revise);
        self.begin_errand();
        stored
    }

    pub(super) fn store_ledger(
        &mut self,
        revise: impl FnOnce(&mut Ledger),
    ) -> Result<(), ResponseError> {
        let mut ledger = self.group().own.ledger.clone();
        revise(&mut ledger);
        ledger.topics.retain(|_, entry| !entry.is_blank());
        let differs = ledger != self.group().own.ledger;
        self.apply(differs.then(|| Change::Extra(Id::default(), Some(ledger))))
    }

    /// For the partitions of the group's topics that have none. False if there is no room now.
    pub(super) fn ask_for_states(&mut self) -> Result<bool, ResponseError> {
        let (own, image) = (&self.group().own, self.turn.image);
        let lacking = own.subscriptions.existing(image).flat_map(|topic| {
            let entry = own.ledger.topics.get(&topic.id);
            let indexes = 0..topic.partitions.len() as i32;
            let lacks = move |&index: &i32| entry.is_none_or(|entry| !entry.knows(index));
            indexes.filter(lacks).map(move |index| (topic.clone(), index))
        });
        let lacking = Vec::from_iter(lacking);
        if lacking.is_empty() {
            self.begin_errand();
        } else if lacking.len() * PARTITION_BYTES > self.turn.room.growth_bytes() {
            return Ok(false);
        } else {
            self.revise_ledger(|ledger| {
                lacking
                    .iter()
                    .for_each(|(topic, index)| ledger.begin_initialization(topic, *index));
            })?;
        }
        Ok(true)
    }

    /// With too many waiting, the request is told to try again.
    pub(super) fn await_chores(&mut self) -> Pending {
        let ((waiter, receiver), waiters) = (Parked::new(), &mut self.agenda().waiters);
        waiters.retain(Parked::is_awaited);
        if waiters.len() < MAX_REQUESTS_AWAITING_SHARE_STATE {
            waiters.push(waiter);
        }
        self.begin_errand();
        Pending(receiver)
    }

    /// Unless one is under way or must wait. Deletions go first.
    pub(super) fn begin_errand(&mut self) {
        let agenda = self.groups.share_chores.by_group.get(&self.id);
        if agenda.is_some_and(|agenda| agenda.is_under_way) {
            return;
        }
        if !self.group().own.has_chores {
            let agenda = self.groups.share_chores.by_group.remove(&self.id);
            return agenda.into_iter().flat_map(|it| it.waiters).for_each(|it| it.answer(Ok(())));
        }
        if self.has_deadline(Deadline::Group) {
            return;
        }
        let (group, image) = (self.group(), self.turn.image);
        let doomed = group.own.ledger.topics.iter().filter(|(_, entry)| entry.is_deleting);
        let mut tasks = Vec::from_iter(doomed.flat_map(|(&topic, _)| {
            let count = image.topic_by_id(topic).map_or(0, |topic| topic.partitions.len());
            (0..count as i32).map(move |index| (PartitionId { topic, index }, None))
        }));
        if tasks.is_empty() {
            let (ledger, state_epoch) = (&group.own.ledger, self.state_epoch());
            tasks.extend(ledger.partitions(|entry| &entry.initializing).map(|it| {
                let plain = Beginning { state_epoch, origin: ledger.origin(it) };
                (it, Some(agenda.and_then(|agenda| agenda.resets.get(&it)).map_or(plain, |it| *it)))
            }));
        }
        self.agenda().is_under_way = true;
        self.groups.share_chores.errands.push(Errand { group: self.id.clone(), tasks });
    }

    fn end_errand(&mut self, errand: &Errand, outcomes: &[Result<(), ResponseError>]) {
        let (image, agenda) = (self.turn.image, self.agenda());
        let (mut initialized, mut failure) = (Vec::new(), None);
        let mut emptied = BTreeMap::<TopicId, bool>::new();
        let mut refused = BTreeSet::new();
        for (&(partition, task), &outcome) in errand.tasks.iter().zip(outcomes) {
            match (task, outcome) {
                (None, _) => *emptied.entry(partition.topic).or_insert(true) &= outcome.is_ok(),
                // Unless another reset has come meanwhile.
                (Some(task), Ok(()))
                    if agenda.resets.get(&partition).is_none_or(|it| *it == task) =>
                {
                    initialized.push(partition);
                }
                _ => {}
            }
            match outcome {
                Ok(()) => {}
                // The share coordinator has yet to hear of the topic, or this one of its deletion.
                Err(error)
                    if is_retriable(error) || error == ResponseError::UnknownTopicOrPartition =>
                {
                    failure = failure.or(Some(error));
                }
                Err(error) => {
                    failure = Some(error);
                    refused.insert(partition);
                }
            }
        }
        if let Some(error) = failure.filter(|_| !refused.is_empty()) {
            if agenda.pause_ms < LONGEST_PAUSE_MS {
                let (group, count) = (&errand.group, refused.len());
                tracing::warn!(
                    "{count} partitions of the share group {group:?} get no state: {error}"
                );
            }
            agenda.resets.retain(|partition, _| !refused.contains(partition));
            agenda.waiters.drain(..).for_each(|waiter| waiter.answer(Err(error)));
            agenda.pause_ms = LONGEST_PAUSE_MS;
        }
        let stored = self.store_ledger(|ledger| {
            initialized.iter().for_each(|&partition| ledger.end_initialization(partition));
            ledger.topics.retain(|id, entry| {
                entry.is_deleting &= emptied.get(id) != Some(&true);
                image.topic_by_id(*id).is_some()
            });
        });
        let agenda = self.agenda();
        agenda.is_under_way = false;
        if stored.is_ok() {
            initialized.iter().for_each(|partition| _ = agenda.resets.remove(partition));
        }
        if failure.is_some() || stored.is_err() {
            let pause_ms = (2 * agenda.pause_ms).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
            agenda.pause_ms = pause_ms;
            self.set_deadline(Deadline::Group, pause_ms);
        }
        self.begin_errand();
    }
}
