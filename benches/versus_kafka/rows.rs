//! What can be measured, and the load of each row.

use std::fmt;

use clap::ValueEnum;
use harness::Codec;

use crate::load::{MOST_IN_FLIGHT, Shape};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Row {
    Bulk,
    Default,
    Keyed,
    Chatty,
    Lz4,
    Zstd,
    FanOut,
    CatchUp,
    Latency,
    Tiny,
    Huge,
    Hot,
    Crowd,
    Backlog,
    ProducerPerfTest,
    ConsumerPerfTest,
    Commits,
    Transactions,
    TransactionsAlone,
    Share,
    TlsProduce,
    TlsConsume,
    KeyedTwoShards,
    FanOutTwoShards,
    Start,
    Crash,
    Idle,
    Topics,
    Partitions,
    Lookups,
    Compaction,
    Cleaning,
    Settling,
    Quotas,
    Console,
    Acls,
    Replicated,
    Failover,
    Steady,
}

pub const BULK: Shape = Shape {
    partitions: 16,
    producers: 4,
    requests_in_flight: MOST_IN_FLIGHT,
    batches_per_request: 1,
    records_per_batch: 512,
    value_bytes: 1024,
    keyed: false,
    codec: Codec::None,
    requests_per_second: None,
    consumers: 0,
};

const DEFAULT: Shape = Shape {
    partitions: 100,
    batches_per_request: 8,
    records_per_batch: 148,
    value_bytes: 100,
    ..BULK
};

pub const KEYED: Shape = Shape {
    partitions: 1000,
    producers: 50,
    batches_per_request: 100,
    records_per_batch: 2,
    value_bytes: 256,
    keyed: true,
    ..BULK
};

const CHATTY: Shape =
    Shape { producers: 200, requests_in_flight: 1, records_per_batch: 1, value_bytes: 100, ..BULK };

const LZ4: Shape = Shape { records_per_batch: 128, value_bytes: 256, codec: Codec::Lz4, ..DEFAULT };

const FAN_OUT: Shape = Shape {
    partitions: 100,
    records_per_batch: 4,
    requests_per_second: Some(1000),
    consumers: 10,
    ..BULK
};

pub const LATENCY: Shape =
    Shape { records_per_batch: 1, requests_per_second: Some(5000), consumers: 1, ..BULK };

const TINY: Shape = Shape { records_per_batch: 900, value_bytes: 10, ..DEFAULT };

const HUGE: Shape =
    Shape { requests_in_flight: 2, records_per_batch: 1, value_bytes: 10_000_000, ..BULK };

pub const HOT: Shape = Shape { partitions: 1, producers: 50, batches_per_request: 1, ..DEFAULT };

/// Each consumer has a group of its own, and commits every partition in each request.
const COMMITS: Shape = Shape { partitions: 4, producers: 0, consumers: 200, ..CHATTY };

/// A request is all that one transaction writes.
const TRANSACTIONS: Shape = Shape { producers: 50, batches_per_request: 2, ..CHATTY };

/// The consumers are one share group, in which each has one partition.
const SHARE: Shape = Shape { partitions: 16, consumers: 32, ..DEFAULT };

impl Row {
    /// The load that the generator puts on the broker for this row, or the nearest to it.
    pub fn shape(self) -> Shape {
        match self {
            Self::Bulk | Self::CatchUp | Self::Backlog | Self::Start | Self::Crash => BULK,
            Self::Default | Self::Compaction | Self::Console => DEFAULT,
            Self::ProducerPerfTest | Self::ConsumerPerfTest => DEFAULT,
            Self::Keyed | Self::KeyedTwoShards | Self::Idle | Self::Settling => KEYED,
            Self::Chatty | Self::Quotas | Self::Acls => CHATTY,
            Self::TlsProduce | Self::TlsConsume => BULK,
            Self::Partitions => Shape { producers: 4, ..KEYED },
            Self::Tiny => TINY,
            Self::Huge => HUGE,
            Self::Hot | Self::Topics | Self::Lookups => HOT,
            Self::Crowd => Shape { producers: 10_000, ..CHATTY },
            Self::Lz4 => LZ4,
            Self::Zstd => Shape { codec: Codec::Zstd, ..LZ4 },
            Self::FanOut | Self::FanOutTwoShards => FAN_OUT,
            Self::Commits => COMMITS,
            Self::Share => SHARE,
            Self::Transactions => TRANSACTIONS,
            Self::TransactionsAlone => Shape { producers: 1, ..TRANSACTIONS },
            Self::Latency | Self::Cleaning => LATENCY,
            Self::Replicated | Self::Failover | Self::Steady => Shape { partitions: 99, ..DEFAULT },
        }
    }

    /// For a row that runs on two shards, the same on one.
    pub fn on_one_shard(self) -> Option<Self> {
        match self {
            Self::KeyedTwoShards => Some(Self::Keyed),
            Self::FanOutTwoShards => Some(Self::FanOut),
            _ => None,
        }
    }

    /// The others share one, and fill the table of speeds.
    pub fn has_own_broker(self) -> bool {
        (Self::Start..=Self::Acls).contains(&self) || matches!(self, Self::Failover | Self::Steady)
    }

    /// Whether it runs when no rows are named.
    pub fn is_standard(self) -> bool {
        self <= Self::ConsumerPerfTest
            || (Self::TlsProduce..=Self::Idle).contains(&self)
            || self == Self::Replicated
    }

    pub fn uses_java_client(self) -> bool {
        matches!(
            self,
            Self::ProducerPerfTest | Self::ConsumerPerfTest | Self::Failover | Self::Console
        )
    }

    pub fn uses_tls(self) -> bool {
        matches!(self, Self::TlsProduce | Self::TlsConsume)
    }

    /// How many brokers it runs on.
    pub fn nodes(self) -> usize {
        if matches!(self, Self::Replicated | Self::Failover | Self::Steady) { 3 } else { 1 }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
