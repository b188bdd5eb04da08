//! Hotspool, a Kafka broker with one shard per core.
//!
//! A module uses only those above it. Pure modules have no async code, clock, randomness or system
//! call. `tests/layering.rs` checks both.

// Pure: ids, offsets and epochs; the named limits.
pub mod types;

// Pure: the table of settings.
pub mod config;

// Pure: counters and histograms, and what a shard says of itself.
pub mod metrics;

// Pure: framing, the table of APIs, Produce decoding and Fetch encoding.
pub mod protocol;

// Pure: record batches, their validation and their codecs.
pub mod record;

// The levels of the log.
pub mod loggers;

// Tasks, time, memory, files and sockets, on Linux or simulated.
pub mod runtime;

// Journal, tail cache, segments, indexes, producer state and recovery.
pub mod storage;

// Pure: the records of the metadata log and the image that they build.
pub mod metadata;

// The accounts of clients' quotas, and the limits on connections.
pub mod quota;

// TLS, SASL and ACLs.
pub mod security;

// Listeners, connections and memory admission.
pub mod network;

// The replicated log of metadata; the only user of the Raft library.
pub mod raft;

// The nodes that share that log: forming a cluster, links, voters and calls to the leader.
pub mod quorum;

// A partition's leader and followers, its ISR, and the fetchers.
pub mod replication;

// Decides every change of metadata.
pub mod controller;

// What one core owns, and the routing between cores.
pub mod shard;

// Groups, transactions and share states: machines that live in the partitions of internal topics.
pub mod coordinator;

// Handing out records to the members of share groups: sessions, locks and dead letters.
pub mod sharing;

// Reading the shards for the metrics and the console, and the lag of groups.
pub mod survey;

// A file for each request.
pub mod api;

// Metrics, health and the console, on a thread of their own.
pub mod http;

// Start and stop.
pub mod server;

// What matters to a broker on this machine, and changing it.
pub mod tuning;

// The command line.
pub mod cli;

// The whole broker under crashes and power cuts, from a seed.
#[cfg(test)]
mod simulation;
