//! The transaction coordinator.
//!
//! A transaction is decided by one record, its prepare record. Markers are sent only once that is
//! committed, and again by every later leader until a record says that all were written. Nothing
//! else happens to a transactional id in between, so its requests wait for the markers.
//!
//! `attempt`, `enlist` and `markers` do what takes time. The other files are pure.

mod add;
mod attempt;
mod describe;
mod end;
mod enlist;
mod init;
mod markers;
mod record;
mod state;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;

pub use self::add::Addition;
pub use self::attempt::{attempt, new_producer_id};
pub use self::describe::{Filter, Listing};
pub use self::enlist::{Enlistment, add_partitions, enlist, outcome_for, run_in_transaction};
pub use self::state::{Partitions, Producer, Protocol, State, Transaction};

use self::record::TransactionRecord;
use super::peers::Peers;
use super::{Driver, InternalTopic, Machine, Origin, Parked, Seat, Timers, Turn};
use crate::config::TransactionConfig;
use crate::types::ProducerId;
use crate::types::limits::MAX_REQUESTS_AWAITING_MARKERS;

/// When a deadline's record cannot be written, it is tried again after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The record that completes a transaction waits this long for the id's next request, so that a
/// busy producer's next transaction shares its flush rather than queue behind it.
const COMPLETION_DELAY: Duration = Duration::from_millis(100);

/// What the coordinator keeps on each shard.
pub fn attachments() -> [Box<dyn Any>; 3] {
    [
        Box::new(Driver::<Transactions>::default()),
        Box::new(Peers::<enlist::Inquiry>::default()),
        Box::new(Peers::<markers::Markers>::default()),
    ]
}

/// The transactional ids of one partition of `__transaction_state`.
#[derive(Default)]
pub struct Transactions {
    entries: BTreeMap<Arc<str>, Entry>,
    /// About what the entries take.
    memory_bytes: usize,
    deadlines: Timers<Arc<str>>,
    /// An id that no producer has had.
    spare_producer_id: Option<ProducerId>,
    errands: Vec<Errand>,
}

struct Entry {
    transaction: Transaction,
    /// Its markers are written, and its record does not say so yet.
    is_marked: bool,
    awaiting_markers: Vec<Parked<()>>,
}

/// Work for [`Machine::follow_up`].
#[derive(Debug, PartialEq)]
enum Errand {
    WriteMarkers(Arc<str>),
    FetchProducerId,
}

/// Why an operation has no result yet.
#[derive(Debug, PartialEq)]
pub enum Hold {
    Refused(ResponseError),
    /// It may be tried again when the markers of the last transaction are written.
    Markers,
    /// It may be tried again when there is a spare producer id.
    ProducerId,
}

impl From<ResponseError> for Hold {
    fn from(error: ResponseError) -> Self {
        Self::Refused(error)
    }
}

impl Machine for Transactions {
    type Record = TransactionRecord;

    const TOPIC: InternalTopic = InternalTopic::Transactions;

    fn replay(&mut self, TransactionRecord { id, transaction }: TransactionRecord, _: Origin) {
        let added_bytes = transaction.as_ref().map_or(0, |it| it.memory_bytes(&id));
        let entry = |transaction| Entry { transaction, is_marked: false, awaiting_markers: vec![] };
        let replaced = match transaction {
            Some(transaction) => self.entries.insert(id.clone(), entry(transaction)),
            None => self.entries.remove(&id),
        };
        self.memory_bytes += added_bytes;
        self.memory_bytes -= replaced.map_or(0, |it| it.transaction.memory_bytes(&id));
    }

    fn resume(&mut self, turn: &mut Turn<Self>) {
        for id in Vec::from_iter(self.entries.keys().cloned()) {
            self.schedule(id, turn);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.next_deadline()
    }

    fn meet_deadline(&mut self, turn: &mut Turn<Self>) {
        let Some(id) = self.deadlines.take_due(turn.now) else { return };
        let outcome = match self.entries[&id].transaction.state {
            State::Ongoing => self.abort_unasked(&id, turn),
            State::Prepared { .. } => self.complete(&id, turn),
            State::Empty | State::Complete { .. } => {
                turn.write(TransactionRecord { id: id.clone(), transaction: None });
                turn.replay(self).map_err(Hold::from)
            }
        };
        if outcome == Err(Hold::ProducerId) {
            self.errands.push(Errand::FetchProducerId);
        }
        if outcome.is_err() {
            self.deadlines.set(id, turn.now + RETRY_INTERVAL);
        }
    }

    fn follow_up(&mut self, seat: &Rc<Seat<Self>>) {
        for errand in self.errands.drain(..) {
            match errand {
                Errand::WriteMarkers(id) => {
                    markers::start(seat, id.clone(), &self.entries[&id].transaction);
                }
                Errand::FetchProducerId => attempt::fetch_producer_id_later(seat),
            }
        }
    }
}

impl Transactions {
    /// The id's state, once any completion that is due has been written.
    fn current(&mut self, id: &str, turn: &mut Turn<Self>) -> Result<Option<&Transaction>, Hold> {
        self.complete(id, turn)?;
        Ok(self.entries.get(id).map(|entry| &entry.transaction))
    }

    /// As [`Self::current`], for a producer that must have had the id.
    fn known(&mut self, id: &str, turn: &mut Turn<Self>) -> Result<&Transaction, Hold> {
        if id.is_empty() {
            return Err(ResponseError::InvalidRequest.into());
        }
        Ok(self.current(id, turn)?.ok_or(ResponseError::InvalidProducerIdMapping)?)
    }

    fn store(
        &mut self,
        id: &str,
        transaction: Transaction,
        turn: &mut Turn<Self>,
    ) -> Result<(), Hold> {
        let known = self.entries.get_key_value(id).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| id.into());
        let transaction = Some(Transaction { updated_ms: turn.wall_clock_ms, ..transaction });
        turn.write(TransactionRecord { id: id.clone(), transaction });
        turn.replay(self).map_err(|error| match error {
            // Clients know no code for a `max.message.bytes` that is too small.
            ResponseError::MessageTooLarge => ResponseError::UnknownServerError,
            error => error,
        })?;
        self.schedule(id, turn);
        Ok(())
    }

    /// Arranges what happens to the id next if no request comes.
    fn schedule(&mut self, id: Arc<str>, turn: &Turn<Self>) {
        let transaction = &self.entries[&id].transaction;
        let TransactionConfig {
            abort_interval_ms, id_expiration_ms, expiration_interval_ms, ..
        } = turn.config.transactions;
        let (since_ms, span_ms, interval_ms) = match transaction.state {
            State::Ongoing => (transaction.started_ms, transaction.timeout_ms, abort_interval_ms),
            State::Empty | State::Complete { .. } => {
                (transaction.updated_ms, id_expiration_ms, expiration_interval_ms)
            }
            State::Prepared { .. } => {
                self.deadlines.cancel(&id);
                return self.errands.push(Errand::WriteMarkers(id));
            }
        };
        let elapsed_ms = turn.wall_clock_ms.saturating_sub(since_ms).max(0);
        let left_ms = (i64::from(span_ms) - elapsed_ms).max(0) as u64;
        // Kafka looks at intervals, and applications have come to live on that grace.
        let due_ms = (turn.now.as_millis() as u64 + left_ms + 1).next_multiple_of(interval_ms);
        self.deadlines.set(id, Duration::from_millis(due_ms));
    }

    fn take_producer_id(&mut self) -> Result<ProducerId, Hold> {
        self.spare_producer_id.take().ok_or(Hold::ProducerId)
    }

    /// Follows [`Hold::Markers`] in the same turn. With too many waiting, `waiter` is dropped.
    fn await_markers(&mut self, id: &str, waiter: Parked<()>) {
        let waiters = &mut self.entries.get_mut(id).expect("it is prepared").awaiting_markers;
        waiters.retain(Parked::is_awaited);
        if waiters.len() < MAX_REQUESTS_AWAITING_MARKERS {
            waiters.push(waiter);
        }
    }

    fn note_markers_written(&mut self, id: Arc<str>, turn: &Turn<Self>) {
        let entry = self.entries.get_mut(&id).expect("a prepared transaction stays");
        entry.is_marked = true;
        entry.awaiting_markers.drain(..).for_each(|waiter| waiter.answer(()));
        self.deadlines.set(id, turn.now + COMPLETION_DELAY);
    }

    fn complete(&mut self, id: &str, turn: &mut Turn<Self>) -> Result<(), Hold> {
        match self.entries.get(id).filter(|entry| entry.is_marked) {
            Some(entry) => self.store(id, entry.transaction.completed(), turn),
            None => Ok(()),
        }
    }
}
