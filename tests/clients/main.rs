//! Real clients and Kafka's own tools, unchanged, against a Hotspool process.

mod aborted_transactions;
mod administration;
mod broker;
mod compaction;
mod dump_log;
mod groups;
mod idempotence;
mod producing;
mod program;
mod retention;
mod shares;
mod text;
mod transactional_ids;
mod transcript;
mod whole_file;
