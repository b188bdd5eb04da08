//! All that is known of one transactional id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;

use crate::types::ProducerId;

/// The last epoch that a producer is given. The one above it is kept for the markers that fence it.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

/// By the names of their topics.
pub type Partitions = BTreeMap<Arc<str>, BTreeSet<i32>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    pub const NONE: Self = Self::new(ProducerId::NONE.0, -1);

    pub const fn new(id: i64, epoch: i16) -> Self {
        Self { id: ProducerId(id), epoch }
    }
}

/// Numbered as the levels of `transaction.version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The client adds its partitions, and keeps its epoch from one transaction to the next.
    Older = 0,
    /// KIP-890: brokers add the partitions, and each end raises the epoch.
    EpochPerTransaction = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty,
    Ongoing,
    /// Decided, with markers still to be written.
    Prepared {
        commit: bool,
    },
    Complete {
        commit: bool,
    },
}

impl State {
    /// In the order of their numbers in a record, with the names that tools show.
    pub(super) const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepared { commit: true }, "PrepareCommit"),
        (Self::Prepared { commit: false }, "PrepareAbort"),
        (Self::Complete { commit: true }, "CompleteCommit"),
        (Self::Complete { commit: false }, "CompleteAbort"),
    ];

    pub(super) fn number(self) -> usize {
        Self::ALL.iter().position(|(state, _)| *state == self).expect("every state is listed")
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }

    /// Kafka has two more, which no transaction is ever seen in.
    pub fn is_name(text: &str) -> bool {
        Self::ALL.iter().any(|(_, name)| *name == text)
            || matches!(text, "Dead" | "PrepareEpochFence")
    }

    /// Whether it commits, once that is decided.
    pub(super) fn outcome(self) -> Option<bool> {
        match self {
            Self::Prepared { commit } | Self::Complete { commit } => Some(commit),
            Self::Empty | Self::Ongoing => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// While it is prepared, the id and epoch of its markers.
    pub producer: Producer,
    /// The id that ran out of epochs before this one, or else this one.
    pub(super) previous_producer_id: ProducerId,
    /// The id that takes over when this one's last transaction is complete.
    pub(super) next_producer_id: ProducerId,
    /// Whose InitProducerId made it empty, and may be repeated. Kafka's record has no field for it.
    pub(super) renewed_by: Option<Producer>,
    pub timeout_ms: i32,
    pub state: State,
    pub partitions: Partitions,
    /// -1 before the first transaction.
    pub started_ms: i64,
    pub(super) updated_ms: i64,
    pub(super) protocol: Protocol,
}

impl Transaction {
    /// Refuses any but the producer that holds the id.
    pub(super) fn check_holder(&self, producer: Producer) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch || producer.epoch > LAST_EPOCH {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }

    /// The producer whose epoch was raised by the end of the last transaction.
    pub(super) fn ended_by(&self) -> Option<Producer> {
        self.state.outcome().filter(|_| self.protocol == Protocol::EpochPerTransaction)?;
        Some(match self.producer.epoch {
            ..=0 => Producer { id: self.previous_producer_id, epoch: LAST_EPOCH },
            epoch => Producer { epoch: epoch - 1, ..self.producer },
        })
    }

    /// The id and epoch of the next transaction.
    pub(super) fn next_producer(&self) -> Producer {
        match self.next_producer_id {
            ProducerId::NONE => self.producer,
            id => Producer { id, epoch: 0 },
        }
    }

    /// What a prepared transaction becomes once its markers are written.
    pub(super) fn completed(&self) -> Self {
        let producer = self.next_producer();
        let has_new_id = producer.id != self.producer.id;
        Self {
            producer,
            previous_producer_id: if has_new_id {
                self.producer.id
            } else {
                self.previous_producer_id
            },
            next_producer_id: ProducerId::NONE,
            state: State::Complete { commit: self.state.outcome() == Some(true) },
            partitions: Partitions::new(),
            ..*self
        }
    }

    /// With its share of the maps that hold it.
    pub(super) fn memory_bytes(&self, id: &str) -> usize {
        const PER_ID: usize = 320;
        const PER_TOPIC: usize = 128;
        PER_ID + id.len() + self.partitions.len() * PER_TOPIC + 2 * list_bytes(&self.partitions)
    }
}

/// No less than the partitions take in a record or a request.
pub(super) fn list_bytes(partitions: &Partitions) -> usize {
    const PER_TOPIC: usize = 8;
    let topics = partitions.iter();
    topics.map(|(name, indexes)| PER_TOPIC + name.len() + indexes.len() * size_of::<i32>()).sum()
}
