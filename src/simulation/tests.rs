use std::collections::BTreeMap;
use std::panic::catch_unwind;

use tracing_subscriber::fmt::format::Writer;

use super::cluster;
use super::coverage::State;
use super::history::{Invariant, Violation};
use super::plan::Rules;
use super::rounds::{Outcome, run};
use crate::runtime::simulated::{self, Machine, seed_count};

const DEFAULT_SEEDS: u64 = 200;
const DEFAULT_CLUSTER_SEEDS: u64 = 80;
const MOST_FAILURES_SHOWN: usize = 20;

const DURABLE: Rules = Rules { fsync: true, power_cuts: true };

type Runner = fn(u64, Rules) -> Result<Outcome, Violation>;

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect("a number"))
}

/// Returns how many runs reached each state.
fn run_all(run: Runner, seeds: impl Iterator<Item = u64>, rules: Rules) -> BTreeMap<State, u64> {
    let mut reached = BTreeMap::new();
    let failures = seeds.filter(|&seed| {
        let failure = match catch_unwind(|| run(seed, rules)) {
            Ok(Ok(outcome)) => {
                outcome
                    .states
                    .into_iter()
                    .for_each(|state| *reached.entry(state).or_default() += 1);
                return false;
            }
            Ok(Err(violation)) => violation.to_string(),
            Err(_) => "a panic, shown above".into(),
        };
        // At once, since a long run may be interrupted.
        println!("HOTSPOOL_SEED={seed}: {failure}");
        true
    });
    let failures: Vec<_> = failures.take(MOST_FAILURES_SHOWN).collect();
    assert!(failures.is_empty(), "with {rules:?}, these seeds failed: {failures:?}");
    reached
}

/// Runs the one seed that was asked for, with its log, or else the first `count`.
fn run_chosen(run: Runner, count: u64, rules: Rules) -> Option<BTreeMap<State, u64>> {
    let Some(seed) = variable("HOTSPOOL_SEED") else {
        let first = variable("HOTSPOOL_FIRST_SEED").unwrap_or_default();
        return Some(run_all(run, first..first + count, rules));
    };
    let clock: fn(&mut Writer<'_>) -> std::fmt::Result = |line| {
        write!(line, "{:6} {}", simulated::elapsed().as_millis(), Machine::current().address())
    };
    let log = tracing_subscriber::fmt().with_test_writer().with_timer(clock).finish();
    tracing::subscriber::with_default(log, || run_all(run, seed..=seed, rules));
    None
}

#[test]
fn every_invariant_holds() {
    let count = seed_count("HOTSPOOL_SEEDS", DEFAULT_SEEDS);
    let Some(reached) = run_chosen(run, count, DURABLE) else { return };
    println!("Of {count} runs, so many reached each state: {reached:#?}");
    let of_clusters = [
        &State::OF_TRANSACTIONS[..],
        &State::OF_RETENTION,
        &State::OF_BALANCING,
        &State::OF_SHARES,
    ]
    .concat();
    for state in State::ALL.iter().filter(|state| !of_clusters.contains(state)) {
        assert!(count < DEFAULT_SEEDS || reached.contains_key(state), "no run reached {state:?}");
    }
}

#[test]
fn a_cluster_keeps_every_invariant() {
    let count = seed_count("HOTSPOOL_CLUSTER_SEEDS", DEFAULT_CLUSTER_SEEDS);
    let Some(reached) = run_chosen(cluster::run, count, DURABLE) else { return };
    println!("Of {count} runs, so many reached each state: {reached:#?}");
    let of_disks = [State::NameLost, State::RefusedForSpace, State::IoError, State::Eviction];
    let of_moves = [State::ShardChanged].into_iter().chain(State::OF_BALANCING);
    let of_clients =
        [&State::OF_TRANSACTIONS[..], &State::OF_RETENTION, &State::OF_SHARES].concat();
    for state in of_moves.chain(of_disks).chain(of_clients) {
        let was_reached = reached.contains_key(&state);
        assert!(count < DEFAULT_CLUSTER_SEEDS || was_reached, "no run reached {state:?}");
    }
}

#[test]
fn without_flushes_a_kill_loses_nothing() {
    let count = seed_count("HOTSPOOL_SEEDS", DEFAULT_SEEDS) / 10;
    run_chosen(run, count, Rules { fsync: false, power_cuts: false });
}

#[test]
fn without_flushes_a_power_cut_is_caught() {
    let rules = Rules { fsync: false, ..DURABLE };
    let mut violations = (0..30).filter_map(|seed| run(seed, rules).err());
    assert!(violations.any(|violation| violation.invariant == Invariant::NothingLost));
}

#[test]
fn a_seed_replays_exactly() {
    for run in [run as Runner, cluster::run] {
        let outcomes = move || Vec::from_iter((0..6).map(|seed| run(seed, DURABLE).unwrap()));
        let first = outcomes();
        assert_eq!(first, std::thread::spawn(outcomes).join().unwrap());
        assert_ne!(first[0].trace_hash, first[1].trace_hash);
    }
}
