//! Consumer groups, under every client library and Kafka's tools.

mod assignors;
mod burrow;
mod libraries;
mod migration;
mod offsets;
mod scene;
mod streams_tool;
mod timeouts;
mod tools;
