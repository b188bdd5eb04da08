//! What the driver asks of a coordinator.

use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;

use super::{InternalTopic, Seat, Tenant, Turn};
use crate::metadata::Image;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::{Offset, ProducerId};

/// The state that one partition of an internal topic holds. It has no clock of its own: times are
/// those of [`Turn::now`].
pub trait Machine: Default + 'static {
    type Record: Record;

    const TOPIC: InternalTopic;
    const TENANT: Tenant = Tenant::GroupsAndTransactions;

    /// Compaction may have removed any record that a later one of the same key has replaced.
    fn replay(&mut self, record: Self::Record, origin: Origin);

    /// Ends the transaction in which this producer has written records, if there is one.
    fn replay_marker(&mut self, _producer: ProducerId, _commit: bool) {}

    /// Runs once, when the log has been replayed and before any operation.
    fn resume(&mut self, turn: &mut Turn<Self>);

    /// Runs before any operation sees the newer image or settings.
    fn follow_metadata(&mut self, _older: &Image, _turn: &mut Turn<Self>) {}

    /// About what it takes. Asked after every turn, like the deadline, so both must be cheap.
    fn memory_bytes(&self) -> usize;

    fn next_deadline(&self) -> Option<Duration>;

    /// Runs when that deadline has passed. It should do one piece of work: it runs again, with
    /// pauses for the shard's other tasks, for as long as a deadline is due.
    fn meet_deadline(&mut self, turn: &mut Turn<Self>);

    /// Runs after each turn's records are appended, to start work that takes time.
    fn follow_up(&mut self, _seat: &Rc<Seat<Self>>) {}
}

/// A record in Kafka's format. Readers and writers come with `flexible` off.
pub trait Record: Sized {
    fn write_key(&self, key: &mut Writer);

    /// Writes nothing for a tombstone.
    fn write_value(&self, value: &mut Writer);

    /// `None` for a type of record that is not known, which is passed over. Whatever is kept must
    /// be copied, or it pins the whole buffer.
    fn read(key: Reader, value: Option<Reader>) -> Result<Option<Self>, Malformed>;

    /// The name and value of its one header, for what Kafka's format has no place for.
    fn header(&self) -> Option<(&[u8], &[u8])> {
        None
    }

    fn read_header(&mut self, _name: &[u8], _value: &[u8]) {}
}

/// Where a record stands in the log.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub offset: Offset,
    /// The producer whose open transaction the record belongs to.
    pub transaction: Option<ProducerId>,
}

/// A reply that the machine gives in this turn or a later one. If it is dropped instead, the client
/// gets NOT_COORDINATOR.
#[derive(Debug)]
pub struct Parked<T>(oneshot::Sender<T>);

impl<T> Parked<T> {
    pub fn new() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    pub fn is_awaited(&self) -> bool {
        !self.0.is_canceled()
    }

    /// The reply leaves once the records of this turn are committed.
    pub fn answer(self, reply: T) {
        drop(self.0.send(reply));
    }
}
