//! Whole brokers on the simulated runtime, whose disks rot, fail and are swapped.
//!
//! `HOTSPOOL_DISK_SEEDS` sets how many seeds each test runs.

mod clients;
mod compaction;
mod failures;
mod handovers;
mod impostors;
mod moves;
mod quotas;
mod retention;
mod scrub;
mod shares;
mod site;
mod starts;
mod transactions;
