//! Pure: what producers and `read_committed` consumers have done and been told, and the checks that
//! it is a story of exactly once. The simulator and the tests of real processes both feed it.
//!
//! Events of one client come in its order. Those of different clients may come in any, so the
//! reports of several processes can simply be joined.

mod checks;
mod digest;
#[cfg(test)]
mod tests;

use std::fmt;

/// Each value is like no other, and so is each transaction's name. A partition is `topic-index`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Before the transaction's first value. `producer` is the `transactional.id`.
    Began {
        producer: String,
        transaction: String,
    },
    /// Before the value leaves its producer. A `key` is given only if the topic is compacted.
    Sent {
        value: String,
        partition: String,
        key: Option<String>,
        transaction: Option<String>,
    },
    /// librdkafka does not always learn the offset.
    Acknowledged {
        value: String,
        offset: Option<i64>,
    },
    /// The transaction commits an offset past this value, which is one of its inputs.
    Processed {
        transaction: String,
        value: String,
    },
    /// Before the producer asks for this outcome. It may ask to abort after a failed commit.
    Ending {
        transaction: String,
        outcome: Outcome,
    },
    /// The producer has been told that its transaction has this outcome.
    Ended {
        transaction: String,
        outcome: Outcome,
    },
    /// The consumer goes on from this offset. Until it says so, it is at the partition's beginning.
    Sought {
        consumer: String,
        partition: String,
        offset: i64,
    },
    Read {
        consumer: String,
        partition: String,
        offset: i64,
        value: String,
    },
    /// Every producer has finished and every transaction has had time to end, and the consumer has
    /// got no further than `position`, the offset that it would read next.
    Finished {
        consumer: String,
        partition: String,
        position: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anomaly {
    /// One value is at two offsets.
    Duplicate,
    /// One offset holds two values.
    InconsistentOffset,
    /// A value was read that nobody sent to that partition.
    Phantom,
    /// A consumer went back without seeking.
    Rewind,
    /// A value was read although its transaction was aborted, or never asked to commit.
    AbortedRead,
    /// A value of a committed transaction was passed over, and nobody has read it.
    LostWrite,
    /// A consumer passed over a value that another has read, or that was acknowledged outside any
    /// transaction.
    Undelivered,
    /// A consumer never got as far as a value that is committed.
    StaleWatermark,
    /// The first values of a transaction met the end that its producer asked for the one before.
    LateEnd,
    /// Two committed transactions have processed one input.
    ProcessedTwice,
    /// An input was processed by no committed transaction, though a later one of its partition was.
    NeverProcessed,
    /// No consumer has read a partition from its beginning to the finish, so losses could hide.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub anomaly: Anomaly,
    pub evidence: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.anomaly, self.evidence)
    }
}

#[derive(Default)]
pub struct History {
    events: Vec<Event>,
}

impl History {
    pub fn record(&mut self, event: Event) {
        self.events.push(event);
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The first finding of each kind. None means that the history is sound.
    pub fn check(&self) -> Vec<Finding> {
        checks::run(&digest::Digest::of(&self.events))
    }
}
