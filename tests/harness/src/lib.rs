//! Starts Hotspool and Apache Kafka, and talks to them, for tests and benchmarks.
