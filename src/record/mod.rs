//! Record batches in Kafka's format 2, the only one that Kafka 4 accepts.

mod codec;
mod filter;
mod header;
mod marker;
mod plain;
mod records;
mod search;
#[cfg(test)]
mod tests;
mod validate;
mod whole;

pub use self::filter::{Expander, OpenBatch, Rebuilder, StoredRecord, UnreadableBatch};
pub use self::header::{BatchHeader, HEADER_BYTES, MAGIC, MAGIC_POSITION, crc_is_valid};
pub use self::marker::Marker;
pub use self::plain::{
    MAX_PLAIN_RECORD_OVERHEAD_BYTES, PlainBatch, plain_header_bytes, plain_records,
};
pub use self::search::{FoundRecord, find_by_timestamp};
pub use self::validate::{RequestBudget, ValidBatch, Validator, only_batch};
pub use self::whole::WholeRecord;
pub use crate::protocol::produce::Rejection;
