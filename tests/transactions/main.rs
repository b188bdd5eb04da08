//! Transactions under real clients, Kafka Streams, Kafka Connect and Kafka's tool, on clusters of
//! Hotspool processes. These tests need root.

mod bank;
mod connect;
mod fencing;
mod kills;
mod nodes;
mod postgres;
mod program;
mod reports;
mod streams;
mod tool;
#[path = "../cluster/tools.rs"]
mod tools;
