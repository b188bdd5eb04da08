//! This broker's copy of a partition, and the role that the metadata gives it.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::Review;
use super::leadership::{Leadership, Member};
use crate::config::TopicConfig;
use crate::metadata::Partition;
use crate::protocol::ApiError;
use crate::record::{BatchHeader, ValidBatch};
use crate::storage::{Appended, Log, Room, Verdict};
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerId};

/// Longer than a request takes to follow the one before it on a connection.
const REFUSAL_MEMORY_MS: u64 = 5_000;

/// Only the batches that follow a refused one at once need it, so the latest producers suffice.
const REMEMBERED_UNVERIFIED: usize = 64;

pub struct Replica {
    pub log: Rc<Log>,
    pub(super) node: NodeId,
    pub(super) state: RefCell<State>,
    /// Rises when the replica stops leading, after which its log may be cut.
    tenure: Cell<u32>,
    /// While its log is being cut, a replica neither leads nor follows.
    rewriting: Cell<bool>,
    /// When a batch was last refused for a passing reason, and with which error.
    pub(super) last_refusal: Cell<Option<(i64, ResponseError)>>,
    /// The same for single producers, whose coordinators could not vouch for a batch.
    pub(super) unverified: RefCell<VecDeque<(ProducerId, (i64, ResponseError))>>,
    /// While it changes its log directory or its shard it keeps its role, but its log stands still.
    paused: Cell<bool>,
    /// What the leader, this one or another, last said that every replica has.
    pub(super) announced_on_every_replica: Cell<Offset>,
}

pub(super) struct State {
    pub(super) partition: Partition,
    pub(super) config: Rc<TopicConfig>,
    has_enough_in_sync: bool,
    pub(super) leadership: Option<Leadership>,
}

/// What a producer waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    /// The leader's flush.
    Leader,
    /// The flush of every replica in the ISR.
    All,
}

impl Replica {
    pub fn new(log: Rc<Log>, node: NodeId, partition: Partition, config: Rc<TopicConfig>) -> Self {
        let state =
            RefCell::new(State { partition, config, has_enough_in_sync: false, leadership: None });
        let (tenure, rewriting, paused, last_refusal) = Default::default();
        let announced_on_every_replica = Cell::new(Offset::NONE);
        let replica = Self {
            log,
            node,
            state,
            tenure,
            rewriting,
            paused,
            last_refusal,
            unverified: RefCell::default(),
            announced_on_every_replica,
        };
        replica.take_up_role();
        replica
    }

    pub fn follow_metadata(&self, partition: &Partition, config: Rc<TopicConfig>) {
        let mut state = self.state.borrow_mut();
        if state.partition.leader_epoch != partition.leader_epoch {
            // With an epoch unseen in between, another broker may have led.
            let still_leads = partition.leader == self.node
                && partition.leader_epoch.0 == state.partition.leader_epoch.0 + 1;
            self.tenure.update(|tenure| tenure + u32::from(!still_leads));
            state.leadership = None;
            self.log.set_replicated(Offset::NONE);
            self.announced_on_every_replica.set(Offset::NONE);
        }
        state.partition.clone_from(partition);
        state.config = config;
        drop(state);
        self.take_up_role();
    }

    pub(super) fn take_up_role(&self) {
        let state = &mut *self.state.borrow_mut();
        let partition = &state.partition;
        state.has_enough_in_sync =
            partition.isr.len() >= state.config.min_in_sync(partition.replication_factor());
        if partition.leader == self.node && !self.rewriting.get() {
            state
                .leadership
                .get_or_insert_with(|| Leadership::new(self.log.end_offset()))
                .follow_metadata(partition);
            self.advance_high_watermark(state);
        } else {
            state.leadership = None;
        }
        self.log.announce_change();
    }

    #[inline]
    fn advance_high_watermark(&self, state: &State) {
        if let Some(leadership) = &state.leadership {
            self.log.set_replicated(if state.has_enough_in_sync {
                leadership.replicated_offset()
            } else {
                Offset::NONE
            });
        }
    }

    pub fn partition(&self) -> Ref<'_, Partition> {
        Ref::map(self.state.borrow(), |state| &state.partition)
    }

    pub fn config(&self) -> Ref<'_, TopicConfig> {
        Ref::map(self.state.borrow(), |state| &*state.config)
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.partition().leader_epoch
    }

    /// False once a reassignment has moved the replica away.
    pub fn is_assigned(&self) -> bool {
        self.partition().replicas.contains(&self.node)
    }

    #[inline]
    pub fn has_other_replicas(&self) -> bool {
        self.partition().replicas.len() > 1
    }

    pub fn is_in_sync(&self) -> bool {
        self.partition().isr.contains(&self.node)
    }

    pub fn is_being_added_by_balancer(&self) -> bool {
        let partition = self.partition();
        partition.is_balancing && partition.adding.contains(&self.node)
    }

    pub fn is_marked_offline(&self) -> bool {
        self.partition().offline.contains(&self.node)
    }

    pub fn is_rewriting(&self) -> bool {
        self.rewriting.get() || self.paused.get()
    }

    /// False if the log is being cut, is about to be emptied, or has only just changed shards.
    pub fn pause(&self) -> bool {
        let may_pause = !self.is_rewriting()
            && self.is_assigned()
            && !self.is_marked_offline()
            && !self.log.has_former_owner();
        self.paused.update(|paused| paused || may_pause);
        may_pause
    }

    pub fn resume(&self) {
        self.paused.set(false);
    }

    /// Resolves when nothing waits for this replica's writes any more.
    pub async fn drained(&self) {
        let (end, tenure) = (self.log.end_offset(), self.tenure());
        let _ = self.log.wait_until(|| self.is_committed(end, self.awaited_acks(), tenure)).await;
    }

    pub fn is_drained(&self) -> bool {
        self.is_committed(self.log.end_offset(), self.awaited_acks(), self.tenure()) == Ok(true)
    }

    fn awaited_acks(&self) -> Acks {
        if self.leads() { Acks::All } else { Acks::Leader }
    }

    #[inline]
    pub fn leads(&self) -> bool {
        self.state.borrow().leadership.is_some()
    }

    pub(super) fn leadership(&self) -> Option<Ref<'_, Leadership>> {
        Ref::filter_map(self.state.borrow(), |state| state.leadership.as_ref()).ok()
    }

    #[inline]
    pub(super) fn leadership_mut(&self) -> Option<RefMut<'_, Leadership>> {
        RefMut::filter_map(self.state.borrow_mut(), |state| state.leadership.as_mut()).ok()
    }

    /// The broker that this replica should copy from.
    pub fn source(&self) -> Option<NodeId> {
        let leader = self.partition().leader;
        let follows = leader != self.node
            && leader != NodeId::NONE
            && self.is_assigned()
            && !self.is_marked_offline();
        follows.then_some(leader)
    }

    /// Compares the epoch that a client believes in, if it gave one, with the true one.
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), ResponseError> {
        match claimed.cmp(&self.epoch()) {
            _ if claimed == LeaderEpoch::NONE => Ok(()),
            Ordering::Equal => Ok(()),
            Ordering::Less => Err(ResponseError::FencedLeaderEpoch),
            Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
        }
    }

    #[inline]
    pub fn check_leads(&self) -> Result<(), ResponseError> {
        if self.leads() { Ok(()) } else { Err(ResponseError::NotLeaderOrFollower) }
    }

    /// Whether an earlier leader may have shown consumers a later high watermark.
    pub fn high_watermark_may_lag(&self) -> bool {
        let state = self.state.borrow();
        let lags = |leadership: &Leadership| self.log.high_watermark() < leadership.start_offset;
        state.partition.replicas.len() > 1 && state.leadership.as_ref().is_none_or(lags)
    }

    #[inline]
    pub fn append(
        &self,
        batch: &ValidBatch,
        acks: Acks,
        now_ms: i64,
    ) -> Result<Appended, ApiError> {
        self.check_takes_batches(acks)
            .and_then(|()| self.log.check_has_room(Room::Low))
            .inspect_err(|&error| self.last_refusal.set(Some((now_ms, error))))?;
        let state = self.state.borrow();
        let verdict = self.log.check(&batch.header, &state.config);
        // The batches that were sent behind a refused one fail as it did, so that all are sent again
        // in order. One of an unknown producer would otherwise overtake it, and librdkafka answers
        // OUT_OF_ORDER_SEQUENCE_NUMBER with a new epoch, in which its retries count as new records.
        if skips_sequences(&verdict, &batch.header)
            && let Some(error) = self.recent_refusal(batch.header.producer_id, now_ms)
        {
            return Err(error.into());
        }
        let (ValidBatch { header, body }, epoch) = (batch, state.partition.leader_epoch);
        self.log.append_checked(verdict?, *header, body, epoch, &state.config, now_ms)
    }

    fn recent_refusal(&self, producer: ProducerId, now_ms: i64) -> Option<ResponseError> {
        let unverified = self.unverified.borrow();
        let own = unverified.iter().find(|(id, _)| *id == producer).map(|&(_, refusal)| refusal);
        let mut refusals = own.into_iter().chain(self.last_refusal.get());
        refusals
            .find(|&(at_ms, _)| now_ms.abs_diff(at_ms) < REFUSAL_MEMORY_MS)
            .map(|(_, error)| error)
    }

    /// For an error that clients retry.
    pub fn note_unverified(&self, producer: ProducerId, error: ResponseError, now_ms: i64) {
        let mut unverified = self.unverified.borrow_mut();
        unverified.retain(|(id, _)| *id != producer);
        unverified.truncate(REMEMBERED_UNVERIFIED - 1);
        unverified.push_front((producer, (now_ms, error)));
    }

    #[inline]
    pub fn check_takes_batches(&self, acks: Acks) -> Result<(), ResponseError> {
        if !self.leads() || self.paused.get() {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        if acks == Acks::All && !self.state.borrow().has_enough_in_sync {
            return Err(ResponseError::NotEnoughReplicas);
        }
        self.log.check_writable()
    }

    /// Taken with an append, and handed to [`Self::is_committed`].
    pub fn tenure(&self) -> u32 {
        self.tenure.get()
    }

    /// Whether all before `offset` may be acknowledged. After an error it may yet be committed.
    #[inline]
    pub fn is_committed(
        &self,
        offset: Offset,
        acks: Acks,
        tenure: u32,
    ) -> Result<bool, ResponseError> {
        if tenure != self.tenure() {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        let reached =
            if acks == Acks::All { self.log.high_watermark() } else { self.log.durable_offset() };
        if reached >= offset {
            return Ok(true);
        }
        self.log.check_writable()?;
        match acks == Acks::Leader || self.state.borrow().has_enough_in_sync {
            true => Ok(false),
            false => Err(ResponseError::NotEnoughReplicasAfterAppend),
        }
    }

    /// A follower's fetch says that it has flushed all before `offset`. False if it is no follower.
    #[inline]
    pub fn note_fetch(&self, follower: NodeId, run: BrokerEpoch, offset: Offset) -> bool {
        let state = &mut *self.state.borrow_mut();
        let known = state
            .leadership
            .as_mut()
            .is_some_and(|leadership| leadership.note_fetch(follower, run, offset));
        self.advance_high_watermark(state);
        known
    }

    /// A follower that is sent the same batch again and again may be refusing its checksum.
    pub fn note_sent_from_disk(&self, follower: NodeId, offset: Offset) {
        const SUSPICIOUS_SENDS: u32 = 4;
        let leadership = &mut self.state.borrow_mut().leadership;
        let sends = leadership.as_mut().map_or(0, |it| it.count_send(follower, offset));
        if sends >= SUSPICIOUS_SENDS && sends.is_power_of_two() {
            let log = self.log.clone();
            crate::runtime::spawn(
                async move { log.scrub(offset..offset + 1, async |_, _| ()).await },
            );
        }
    }

    /// The run of a follower's broker, and how far it has flushed.
    pub fn fetched_by(&self, follower: NodeId) -> Option<(BrokerEpoch, Offset)> {
        self.state.borrow().leadership.as_ref()?.fetched(follower)
    }

    /// Returns whether another ISR is being proposed.
    pub fn review(&self, review: &Review) -> bool {
        let state = &mut *self.state.borrow_mut();
        let Some(leadership) =
            state.leadership.as_mut().filter(|_| state.partition.replicas.len() > 1)
        else {
            return false;
        };
        leadership.review(
            review,
            &state.partition,
            self.log.start_offset()..self.log.end_offset(),
            self.log.high_watermark(),
        );
        let proposes = leadership.proposal().is_some();
        self.advance_high_watermark(state);
        proposes
    }

    pub fn proposed_isr(&self) -> Option<Vec<Member>> {
        Some(self.state.borrow().leadership.as_ref()?.proposal()?.to_vec())
    }

    /// Runs something that cuts the log. The replica counts as rewriting from the call on.
    pub fn rewrite<F: Future>(self: &Rc<Self>, cut: F) -> impl Future<Output = F::Output> + use<F> {
        assert!(!self.rewriting.replace(true), "a log is cut by one task at a time");
        self.tenure.update(|tenure| tenure + 1);
        self.take_up_role();
        let replica = self.clone();
        async move {
            let output = cut.await;
            replica.rewriting.set(false);
            replica.take_up_role();
            output
        }
    }
}

/// Whether an earlier batch of its producer has yet to arrive, as far as the log knows.
fn skips_sequences(verdict: &Result<Verdict, ApiError>, header: &BatchHeader) -> bool {
    match verdict {
        Ok(verdict) => matches!(verdict, Verdict::NewProducer) && header.base_sequence != 0,
        Err(error) => error.code == ResponseError::OutOfOrderSequenceNumber,
    }
}
