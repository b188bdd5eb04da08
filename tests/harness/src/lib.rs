//! Starts Hotspool and Apache Kafka, and talks to them, for tests and benchmarks.

mod batch;
mod burrow;
mod cgroup;
pub mod classic;
mod client;
mod cluster;
mod codec;
pub mod groups;
mod hotspool;
mod kafka;
mod layout;
mod network;
mod payments;
mod process;
pub mod programs;
pub mod requests;
pub mod sasl;
pub mod transactions;
mod transactor;
mod view;
mod volume;

pub use batch::{Batch, Record, put_varint, reseal};
pub use burrow::Burrow;
pub use cgroup::MemoryCgroup;
pub use client::{Client, decode_response, encode_request, frame};
pub use cluster::Cluster;
pub use codec::Codec;
pub use hotspool::{Hotspool, HotspoolBuilder};
pub use kafka::{Kafka, KafkaBuilder, Ports, kafka_tool, tools_directory};
pub use layout::{Layout, Role};
pub use payments::{Library, Orders, Payments, Receipt};
pub use process::{Process, ScratchDirectory, output_of, wait_for};
pub use transactor::Transactor;
pub use view::{PartitionView, QuorumView};
pub use volume::Volume;
