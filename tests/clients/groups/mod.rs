//! Consumer groups, under every client library and Kafka's tools.

mod assignors;
mod burrow;
mod libraries;
mod migration;
mod offsets;
mod scene;
mod timeouts;
mod tools;
