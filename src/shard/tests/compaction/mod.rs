//! Retention and compaction, held to a model that remembers every batch.

mod histories;
mod model;
mod stories;
mod table;
