//! Giving a transactional id to a producer, which fences whoever had it.

use kafka_protocol::ResponseError;

use super::state::LAST_EPOCH;
use super::{Hold, Partitions, Producer, Protocol, State, Transaction, Transactions};
use crate::coordinator::Turn;
use crate::types::ProducerId;

impl Transactions {
    /// A running producer names itself as `asker`, so that it cannot take the id back from a
    /// successor.
    pub fn init(
        &mut self,
        id: &str,
        timeout_ms: i32,
        asker: Option<Producer>,
        turn: &mut Turn<Self>,
    ) -> Result<Producer, Hold> {
        let Some(known) = self.current(id, turn)? else { return self.create(id, timeout_ms, turn) };
        let is_repeat = asker.is_some() && [known.renewed_by, known.ended_by()].contains(&asker);
        if asker.is_some_and(|asker| asker != known.producer) && !is_repeat {
            return Err(ResponseError::ProducerFenced.into());
        }
        match known.state {
            State::Ongoing => return self.abort_unasked(id, turn).and(Err(Hold::Markers)),
            State::Prepared { .. } => return Err(Hold::Markers),
            State::Empty | State::Complete { .. } => {}
        }
        let mut renewed = Transaction {
            renewed_by: asker,
            timeout_ms,
            state: State::Empty,
            partitions: Partitions::new(),
            started_ms: -1,
            ..*known
        };
        match renewed.producer.epoch {
            _ if is_repeat => {}
            ..LAST_EPOCH => renewed.producer.epoch += 1,
            _ => {
                renewed.previous_producer_id = renewed.producer.id;
                renewed.producer = Producer { id: self.take_producer_id()?, epoch: 0 };
            }
        }
        let producer = renewed.producer;
        self.store(id, renewed, turn).map(|()| producer)
    }

    fn create(
        &mut self,
        id: &str,
        timeout_ms: i32,
        turn: &mut Turn<Self>,
    ) -> Result<Producer, Hold> {
        if !turn.room.takes_new_key() {
            return Err(ResponseError::PolicyViolation.into());
        }
        let producer = Producer { id: self.take_producer_id()?, epoch: 0 };
        let transaction = Transaction {
            producer,
            previous_producer_id: producer.id,
            next_producer_id: ProducerId::NONE,
            renewed_by: None,
            timeout_ms,
            state: State::Empty,
            partitions: Partitions::new(),
            started_ms: -1,
            updated_ms: turn.wall_clock_ms,
            protocol: Protocol::Older,
        };
        self.store(id, transaction, turn).map(|()| producer)
    }
}
