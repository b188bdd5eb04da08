//! Retention and compaction, held to a model that remembers every batch.

mod followers;
mod histories;
mod model;
mod stories;
mod table;
