//! The broker that ships, run from a seed on the simulated runtime.
//!
//! Clients speak Kafka's protocol to it from another machine and tell the [`history`] all that they
//! learn, while [`rounds`] crashes and restarts it. A [`cluster`] of them suffers more kinds of
//! fault, under the same clients. The first broken invariant ends the run.
//!
//! `HOTSPOOL_SEEDS=10000` sets how many seeds `every_invariant_holds` runs, and `HOTSPOOL_SEED=17`
//! runs one, with the broker's log and the story of the run. `docs/simulator.md` has the rest.

mod admin;
mod client;
mod cluster;
mod connection;
mod consumer;
mod coverage;
mod folders;
mod groups;
mod history;
mod node;
mod plan;
mod producer;
mod retention;
mod rounds;
mod shares;
mod stage;
mod tests;
mod transactions;
