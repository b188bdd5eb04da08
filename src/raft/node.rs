//! One member of the quorum, without its I/O.
//!
//! The library runs ahead of the disk: while one write is in flight, ticks and messages go on, and
//! what they change goes out with the next. Only messages that promise something wait for it.

use ::raft::eraftpb::{self, ConfChange, EntryType, MessageType};
use ::raft::{Config, INVALID_ID, RawNode, SnapshotStatus, StateRole, Storage};
use anyhow::{Result, ensure};

use super::election::{ELECTION_TICKS, Patience};
use super::format::{Snapshot, Update, encode};
use super::store::Store;
use super::{Change, Members, Message, Position, RaftId, State};

/// An election timeout that the library never reaches.
const NEVER_TICKS: usize = usize::MAX - 1;

const MAX_APPEND_BYTES: u64 = 1 << 20;
const MAX_APPENDS_IN_FLIGHT: usize = 64;

/// A leader whose disk takes this long for one write makes way for another.
const STALLED_WRITE_TICKS: usize = 10 * ELECTION_TICKS;

/// What became of a proposed entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Committed,
    Lost,
    /// A snapshot has taken its place.
    Unknown,
}

/// A write that is due or in flight.
struct Write {
    /// The lowest index that it must hold. Zero stands for the snapshot.
    from_index: u64,
    last_ready: u64,
    /// To be sent once it is durable.
    promises: Vec<eraftpb::Message>,
    ticks: usize,
}

pub struct Node<S> {
    raw: RawNode<Store>,
    state: S,
    members: Members,
    applied: Position,
    patience: Patience,
    is_retiring: bool,
    due: Option<Write>,
    in_flight: Option<Write>,
    outgoing: Vec<eraftpb::Message>,
    /// Count the rounds in which a leader asks whether it still leads.
    rounds_begun: u64,
    rounds_confirmed: u64,
}

impl<S: State> Node<S> {
    pub(super) fn new(store: Store) -> Result<Self> {
        let (applied, members, state) = read_snapshot(store.last_snapshot())?;
        let config = Config {
            id: store.owner,
            election_tick: ELECTION_TICKS,
            max_election_tick: NEVER_TICKS + 1,
            heartbeat_tick: 1,
            applied: applied.index,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MAX_APPEND_BYTES,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            ..Config::default()
        };
        let mut node = Self {
            raw: RawNode::new(&config, store, &slog::Logger::root(slog::Discard, slog::o!()))?,
            state,
            members,
            applied,
            patience: Patience::default(),
            is_retiring: false,
            due: None,
            in_flight: None,
            outgoing: Vec::new(),
            rounds_begun: 0,
            rounds_confirmed: 0,
        };
        node.advance()?;
        node.hurry_election(INVALID_ID);
        Ok(node)
    }

    pub fn id(&self) -> RaftId {
        self.raw.raft.id
    }

    /// With every entry up to [`Self::applied`].
    pub fn state(&self) -> &S {
        &self.state
    }

    pub fn members(&self) -> &Members {
        &self.members
    }

    pub fn applied(&self) -> Position {
        self.applied
    }

    pub fn last(&self) -> Position {
        let log = &self.raw.raft.raft_log;
        Position { index: log.last_index(), term: log.last_term() }
    }

    pub fn term(&self) -> u64 {
        self.raw.raft.term
    }

    /// Unless it has been silent for an election timeout.
    pub fn leader(&self) -> Option<RaftId> {
        let raft = &self.raw.raft;
        (raft.leader_id != INVALID_ID && raft.election_elapsed <= ELECTION_TICKS)
            .then_some(raft.leader_id)
    }

    pub fn is_leader(&self) -> bool {
        self.raw.raft.state == StateRole::Leader
    }

    /// The term in which this node leads, once it has applied all that earlier leaders committed.
    pub fn active_term(&self) -> Option<u64> {
        (self.is_leader() && self.applied.term == self.term()).then_some(self.term())
    }

    /// The last index that the leader knows the member to have on disk.
    pub fn matched(&self, id: RaftId) -> u64 {
        self.raw.raft.prs().get(id).map_or(0, |progress| progress.matched)
    }

    pub fn is_changing_members(&self) -> bool {
        self.raw.raft.has_pending_conf()
    }

    pub fn fate(&self, entry: Position) -> Option<Fate> {
        if self.applied.index < entry.index {
            return (self.applied.term > entry.term).then_some(Fate::Lost);
        }
        let store = self.raw.store();
        Some(match store.term(entry.index.max(store.snapshot_index())) {
            Ok(term) if term == entry.term => Fate::Committed,
            _ if entry.index >= store.snapshot_index() => Fate::Lost,
            _ => Fate::Unknown,
        })
    }

    /// `None` unless this node is active and is not handing over. The data must not be empty.
    pub fn propose(&mut self, data: Vec<u8>) -> Option<Position> {
        self.active_term()?;
        self.raw.propose(Vec::new(), data).ok().map(|()| self.last())
    }

    /// Also `None` while another change is under way.
    pub fn propose_change(&mut self, change: &Change) -> Option<Position> {
        self.active_term().filter(|_| !self.is_changing_members())?;
        let proposed = self.raw.propose_conf_change(encode(change), ConfChange::default());
        proposed.ok().map(|()| self.last())
    }

    /// Asks the voters whether this node still leads. Returns the round to wait for.
    pub(super) fn begin_round(&mut self) -> u64 {
        self.rounds_begun += 1;
        self.raw.read_index(encode(&self.rounds_begun));
        self.rounds_begun
    }

    pub(super) fn rounds_confirmed(&self) -> u64 {
        self.rounds_confirmed
    }

    pub fn tick(&mut self) {
        self.raw.raft.set_randomized_election_timeout(NEVER_TICKS);
        self.raw.tick();
        if let Some(write) = &mut self.in_flight {
            write.ticks += 1;
            if write.ticks.is_multiple_of(STALLED_WRITE_TICKS) {
                self.hand_over(|_| true);
            }
        }
        self.stand_if_due();
    }

    fn is_writing(&self) -> bool {
        self.due.is_some() || self.in_flight.is_some()
    }

    fn stand_if_due(&mut self) {
        let is_writing = self.is_writing();
        let raft = &mut self.raw.raft;
        if is_writing && raft.leader_id == INVALID_ID {
            // Its vote, or its request for votes, has not even left yet.
            raft.election_elapsed = 0;
        }
        let may_stand = !is_writing && !self.is_retiring && raft.promotable();
        if may_stand && self.patience.has_run_out(raft.state, raft.term, raft.election_elapsed) {
            raft.election_elapsed = 0;
            drop(self.raw.campaign());
        }
    }

    /// The voters stand one after another, a tick apart.
    fn hurry_election(&mut self, absent: RaftId) {
        let others = self.members.voters().filter(|voter| voter.id != absent);
        let rank = others.take_while(|voter| voter.id != self.id()).count();
        self.patience.hurry(self.term(), if rank == 0 { 0 } else { rank + 1 });
        self.stand_if_due();
    }

    /// The member's process has ended. If it led, nobody need wait out its silence.
    pub fn note_gone(&mut self, id: RaftId) {
        if self.raw.raft.leader_id == id && id != self.id() {
            self.raw.raft.become_follower(self.term(), INVALID_ID);
            self.hurry_election(id);
        }
    }

    /// Messages to the member may have been lost.
    pub fn note_unreachable(&mut self, id: RaftId) {
        self.raw.report_unreachable(id);
        self.raw.report_snapshot(id, SnapshotStatus::Failure);
    }

    /// Offers the lead to the reachable voter with the longest log. Returns whether there is one.
    pub fn hand_over(&mut self, is_reachable: impl Fn(RaftId) -> bool) -> bool {
        let voters = self.members.voters().map(|voter| voter.id);
        let others = voters.filter(|&id| self.is_leader() && id != self.id() && is_reachable(id));
        let successor = others.max_by_key(|&id| self.matched(id));
        successor.inspect(|&id| self.raw.transfer_leader(id)).is_some()
    }

    /// From now on this node votes, but does not stand.
    pub fn retire(&mut self) {
        self.is_retiring = true;
    }

    pub fn receive(&mut self, from: RaftId, message: Message) -> Result<()> {
        let Some(message) = message.into_library(from, self.id()) else { return Ok(()) };
        match message.msg_type {
            // A leader names no index beyond what this node has said that it holds.
            MessageType::MsgHeartbeat if message.term >= self.term() => ensure!(
                message.commit <= self.last().index,
                "the metadata log lacks entries that this node once acknowledged, as a restored \
                 copy would. Empty its data directories, and it will rejoin as a new member"
            ),
            MessageType::MsgTimeoutNow if self.is_writing() || self.is_retiring => return Ok(()),
            _ => {}
        }
        // The library refuses only what it does not need, such as a reply from a former member.
        drop(self.raw.step(message));
        Ok(())
    }

    /// Does all that the library has ready, and returns the messages that may be sent now.
    pub(super) fn advance(&mut self) -> Result<Vec<(RaftId, Message)>> {
        while self.raw.has_ready() {
            self.take_ready()?;
        }
        if self.raw.raft.leader_id != INVALID_ID {
            self.patience.note_leader();
        }
        if self.raw.store().wants_snapshot.take() {
            self.cut();
        }
        let addressed =
            |message: eraftpb::Message| Some((message.to, Message::from_library(&message)?));
        Ok(self.outgoing.drain(..).filter_map(addressed).collect())
    }

    fn take_ready(&mut self) -> Result<()> {
        let mut ready = self.raw.ready();
        let mut from_index = ready.entries().first().map_or(u64::MAX, |entry| entry.index);
        if !ready.snapshot().is_empty() {
            (self.applied, self.members, self.state) = read_snapshot(ready.snapshot())?;
            self.raw.mut_store().restore(ready.snapshot().clone());
            from_index = 0;
            tracing::info!(
                "received a snapshot of the metadata up to entry {}",
                self.applied.index
            );
        }
        self.raw.mut_store().append(ready.take_entries());
        self.raw.mut_store().hard_state = self.raw.raft.hard_state();
        for round in ready.take_read_states() {
            self.rounds_confirmed = borsh::from_slice(&round.request_ctx)?;
        }
        // The commit index alone is not worth a flush: a leader tells it again.
        if ready.must_sync() {
            let empty = || Write { from_index, last_ready: 0, promises: Vec::new(), ticks: 0 };
            let write = self.due.get_or_insert_with(empty);
            write.from_index = write.from_index.min(from_index);
        }
        // The answer to a heartbeat promises nothing, so a slow disk does not depose a leader.
        let (answers, promises): (Vec<_>, Vec<_>) = (ready.take_persisted_messages().into_iter())
            .partition(|message| message.msg_type == MessageType::MsgHeartbeatResponse);
        self.outgoing.extend(ready.take_messages().into_iter().chain(answers));
        let (number, committed) = (ready.number(), ready.take_committed_entries());
        self.raw.advance_append_async(ready);
        if let Some(write) = self.due.as_mut().or(self.in_flight.as_mut()) {
            write.last_ready = number;
            write.promises.extend(promises);
        } else {
            self.raw.on_persist_ready(number);
            self.outgoing.extend(promises);
        }
        committed.iter().try_for_each(|entry| self.apply(entry))?;
        self.report_applied();
        Ok(())
    }

    fn apply(&mut self, entry: &eraftpb::Entry) -> Result<()> {
        self.applied = Position { index: entry.index, term: entry.term };
        if entry.entry_type == EntryType::EntryNormal {
            // A new leader's first entry is empty.
            return if entry.data.is_empty() { Ok(()) } else { self.state.apply(&entry.data) };
        }
        for step in self.members.apply(borsh::from_slice(&entry.context)?) {
            self.raw.apply_conf_change(&step)?;
        }
        if self.is_leader() && !self.raw.raft.promotable() {
            self.raw.raft.become_follower(self.term(), INVALID_ID);
        }
        Ok(())
    }

    /// The library must not hear of a snapshot as applied before it is durable.
    fn report_applied(&mut self) {
        if self.applied.index <= self.raw.raft.raft_log.persisted {
            self.raw.advance_apply_to(self.applied.index);
        }
    }

    /// Replaces the applied entries by a snapshot, in memory.
    pub(super) fn cut(&mut self) {
        if self.applied.index > self.raw.store().snapshot_index() {
            let snapshot = Snapshot::new(self.applied, &self.members, &self.state.snapshot());
            self.raw.mut_store().cut(snapshot.try_into().expect("it was encoded just now"));
        }
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.raw.store().size_bytes()
    }

    pub(super) fn has_write_due(&self) -> bool {
        self.due.is_some()
    }

    /// What to append to the files. `None` if only [`Self::whole_log`] will do.
    pub(super) fn begin_write(&mut self) -> Option<Update> {
        let from_index = self.in_flight.insert(self.due.take()?).from_index;
        (from_index > 0).then(|| self.raw.store().since(from_index))
    }

    pub(super) fn whole_log(&mut self) -> Update {
        self.cut();
        self.raw.store().whole()
    }

    pub(super) fn finish_write(&mut self) {
        let write = self.in_flight.take().expect("a write was begun");
        self.raw.on_persist_ready(write.last_ready);
        self.outgoing.extend(write.promises);
        self.report_applied();
    }
}

fn read_snapshot<S: State>(snapshot: &eraftpb::Snapshot) -> Result<(Position, Members, S)> {
    let (members, state) = Snapshot::split(&snapshot.data)?;
    let metadata = snapshot.get_metadata();
    Ok((Position { index: metadata.index, term: metadata.term }, members, S::restore(state)?))
}
