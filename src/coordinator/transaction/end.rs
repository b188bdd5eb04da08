//! Deciding a transaction.

use kafka_protocol::ResponseError::InvalidTxnState;

use super::state::LAST_EPOCH;
use super::{Hold, Producer, Protocol, State, Transaction, Transactions};
use crate::coordinator::Turn;

impl Transactions {
    /// Returns the id and epoch of the producer's next transaction.
    pub fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
        turn: &mut Turn<Self>,
    ) -> Result<Producer, Hold> {
        let known = self.known(id, turn)?;
        let is_repeat = match protocol {
            Protocol::Older => {
                known.check_holder(producer).map(|()| known.state != State::Ongoing)?
            }
            Protocol::EpochPerTransaction => known.ended_by() == Some(producer),
        };
        if is_repeat {
            let agrees = known.state.outcome() == Some(commit);
            return agrees.then(|| known.next_producer()).ok_or(InvalidTxnState.into());
        }
        if matches!(known.state, State::Prepared { .. }) {
            return Err(Hold::Markers);
        }
        known.check_holder(producer)?;
        // A client whose first write failed cannot know whether its transaction has begun.
        if commit && known.state != State::Ongoing {
            return Err(InvalidTxnState.into());
        }
        self.prepare(id, commit, protocol, turn)
    }

    /// The raised epoch keeps the producer from writing on, whichever protocol it speaks.
    pub(super) fn abort_unasked(&mut self, id: &str, turn: &mut Turn<Self>) -> Result<(), Hold> {
        self.prepare(id, false, Protocol::EpochPerTransaction, turn).map(drop)
    }

    fn prepare(
        &mut self,
        id: &str,
        commit: bool,
        protocol: Protocol,
        turn: &mut Turn<Self>,
    ) -> Result<Producer, Hold> {
        let known = &self.entries[id].transaction;
        let mut prepared = Transaction {
            renewed_by: None,
            state: State::Prepared { commit },
            started_ms: if known.state == State::Ongoing {
                known.started_ms
            } else {
                turn.wall_clock_ms
            },
            protocol,
            ..known.clone()
        };
        if protocol == Protocol::EpochPerTransaction {
            prepared.producer.epoch += 1;
            if prepared.producer.epoch > LAST_EPOCH {
                prepared.next_producer_id = self.take_producer_id()?;
            }
        }
        let next = prepared.next_producer();
        self.store(id, prepared, turn).map(|()| next)
    }
}
