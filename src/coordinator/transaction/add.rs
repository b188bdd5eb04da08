//! The partitions of a transaction: adding them, and checking that they were added.

use kafka_protocol::ResponseError;

use super::state::list_bytes;
use super::{Hold, Partitions, Producer, Protocol, State, Transaction, Transactions};
use crate::coordinator::Turn;
use crate::types::limits::MAX_TRANSACTION_PARTITION_LIST_BYTES;

#[derive(Clone, Debug)]
pub struct Addition {
    pub producer: Producer,
    pub partitions: Partitions,
    /// `None` only checks.
    pub protocol: Option<Protocol>,
}

impl Transactions {
    /// The first partition begins a transaction. Returns those that are not in it afterwards.
    pub fn add(
        &mut self,
        id: &str,
        addition: &Addition,
        turn: &mut Turn<Self>,
    ) -> Result<Partitions, Hold> {
        let known = self.known(id, turn)?;
        if matches!(known.state, State::Prepared { .. }) {
            return Err(Hold::Markers);
        }
        known.check_holder(addition.producer)?;
        let missing = known.lacks(&addition.partitions);
        let is_ongoing = known.state == State::Ongoing;
        let is_needless = is_ongoing && missing.is_empty();
        let Some(protocol) = addition.protocol.filter(|_| !is_needless) else { return Ok(missing) };
        let mut extended = Transaction {
            renewed_by: None,
            state: State::Ongoing,
            started_ms: if is_ongoing { known.started_ms } else { turn.wall_clock_ms },
            protocol,
            ..known.clone()
        };
        for (topic, indexes) in missing {
            extended.partitions.entry(topic).or_default().extend(indexes);
        }

        if list_bytes(&extended.partitions) > MAX_TRANSACTION_PARTITION_LIST_BYTES
            || !turn.room.takes_replacement()
        {
            return Err(ResponseError::PolicyViolation.into());
        }
        self.store(id, extended, turn).map(|()| Partitions::new())
    }
}

impl Transaction {
    fn lacks(&self, wanted: &Partitions) -> Partitions {
        let lacking = wanted.iter().map(|(topic, indexes)| {
            let added = self.partitions.get(topic);
            let lacks = |index: &i32| added.is_none_or(|added| !added.contains(index));
            (topic.clone(), indexes.iter().copied().filter(lacks).collect())
        });
        let mut lacking: Partitions = lacking.collect();
        lacking.retain(|_, indexes| !indexes.is_empty());
        lacking
    }
}
