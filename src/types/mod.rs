//! Ids, offsets and epochs, each a type of its own so that they cannot be mixed up.

pub mod limits;
mod memory;

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

pub use self::memory::ShardMemory;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(borsh::BorshSerialize, borsh::BorshDeserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

/// For a type that may hold a secret. Unit tests derive the full form instead.
macro_rules! opaque_debug {
    ($name:ident) => {
        #[cfg(not(test))]
        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use opaque_debug;

number!(
    /// A record's place in its partition.
    Offset(i64)
);
number!(
    /// Rises each time that a partition gets a leader.
    LeaderEpoch(i32)
);
number!(
    /// Rises with each change of a partition's metadata.
    PartitionEpoch(i32)
);
number!(
    /// Rises each time that a broker registers, and so tells its runs apart.
    BrokerEpoch(i64)
);
number!(
    /// Names an idempotent producer.
    ProducerId(i64)
);
number!(
    /// Kafka's `node.id`.
    NodeId(i32)
);
number!(
    /// One of this process's executors, counted from zero.
    ShardId(usize)
);

impl Offset {
    pub const NONE: Self = Self(-1);
}

impl LeaderEpoch {
    pub const NONE: Self = Self(-1);
}

impl NodeId {
    pub const NONE: Self = Self(-1);
}

impl ProducerId {
    pub const NONE: Self = Self(-1);
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0 + records)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

/// Tells a topic from an earlier one of the same name. Its text form is Kafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub Uuid);

impl TopicId {
    /// Half as many bits. Ids are drawn at random, so these are as good as any hash.
    pub fn digest(self) -> i64 {
        let (high, low) = self.0.as_u64_pair();
        (high ^ low) as i64
    }
}

impl borsh::BorshSerialize for TopicId {
    fn serialize<W: std::io::Write>(&self, writer: &mut W) -> std::io::Result<()> {
        writer.write_all(self.0.as_bytes())
    }
}

impl borsh::BorshDeserialize for TopicId {
    fn deserialize_reader<R: std::io::Read>(reader: &mut R) -> std::io::Result<Self> {
        borsh::BorshDeserialize::deserialize_reader(reader).map(Uuid::from_bytes).map(Self)
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&uuid_text(self.0))
    }
}

impl FromStr for TopicId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        parse_uuid(text).map(Self)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 bytes in URL-safe base64")]
pub struct InvalidId;

pub fn parse_uuid(text: &str) -> Result<Uuid, InvalidId> {
    let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| InvalidId)?;
    Uuid::from_slice(&bytes).map_err(|_| InvalidId)
}

/// An id as Kafka prints it.
pub fn uuid_text(id: Uuid) -> String {
    URL_SAFE_NO_PAD.encode(id.as_bytes())
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    borsh::BorshSerialize,
    borsh::BorshDeserialize,
)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

/// Whether the name is that of a topic in which a coordinator keeps its state.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}
