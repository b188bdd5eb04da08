//! Record batches in Kafka's format 2, the only one that Kafka 4 accepts.

mod header;

pub use self::header::{BatchHeader, HEADER_BYTES, MAGIC, crc_is_valid};
