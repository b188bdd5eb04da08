//! Random writes, transactions and deletions, under kills and power cuts that are aimed at passes.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use harness::{Batch, Codec, Record};

use super::super::site::{Site, below, on_many_sites, sleep_ms};
use super::model::{Policy, Reading, Standing, is_marker};
use super::table::{PLAIN_PRODUCER, Table, hasten, put, tombstone};
use crate::runtime;

const TRANSACTIONAL_PRODUCERS: [i64; 2] = [2, 3];
const SEGMENT_BYTES: usize = 6000;
const RETENTION_BYTES: usize = 15_000;
const MAX_LAG_MS: usize = 1500;

/// What some history of a test must come to, or the test proves less than it seems to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    CrashWhileWriting,
    CrashWhileSwapping,
    KeyMapFilled,
    EmptyBatch,
    MarkerWithHorizon,
    TombstoneRemoved,
    RetentionBesideCompaction,
}

type Sightings = Mutex<BTreeSet<Seen>>;

fn note(sightings: &Sightings, seen: Seen, is_seen: bool) {
    sightings.lock().unwrap().extend(is_seen.then_some(seen));
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[below(choices.len())]
}

fn any_policy() -> Policy {
    let compacts = below(4) > 0;
    let deletes = !compacts || below(3) == 0;
    let by_time = below(2) == 0;
    Policy {
        compacts,
        delete_retention_ms: pick(&[500, 2000]),
        min_lag_ms: pick(&[0, 0, 700]),
        retention_ms: (deletes && by_time).then(|| pick(&[1000, 4000])),
        retention_bytes: (deletes && !by_time).then_some(RETENTION_BYTES),
    }
}

fn any_record(key_count: usize) -> Record {
    let key = match below(key_count) {
        0 => String::new(),
        1 => "long".repeat(70),
        number => format!("key {number}"),
    };
    let value = format!("{:x}", runtime::random_u64()).repeat(below(6));
    let record = if below(5) == 0 { tombstone(key) } else { put(key, value) };
    let record = if below(5) == 0 { record.header("trace", Some("7".into())) } else { record };
    Record { timestamp: record.timestamp - below(200) as i64, ..record }
}

/// One node at a time, mostly soon after a pass has written to one of its files.
async fn strike(site: &Site, sightings: &Sightings) {
    loop {
        sleep_ms(below(4000)).await;
        let node = below(site.machines.len());
        let (sender, writes) = mpsc::unbounded();
        let ending = pick(&[".cleaned", ".timeindex.", ".log."]);
        site.machines[node].with_disk(|disk| {
            disk.watch_writes(move |path, _, _| {
                if path.to_string_lossy().contains(ending) {
                    let _ = sender.unbounded_send(());
                }
            });
        });
        let written = runtime::timeout(Duration::from_secs(1), writes.skip(below(3)).next()).await;
        runtime::sleep(Duration::from_micros(below(pick(&[500, 4000])) as u64)).await;
        let folders = ["/a/table-0", "/b/table-0"].map(|folder| site.list(node, folder));
        let has =
            |ending| folders.iter().flatten().any(|it| it.to_string_lossy().ends_with(ending));
        note(sightings, Seen::CrashWhileWriting, written.is_some() && has(".cleaned"));
        note(sightings, Seen::CrashWhileSwapping, has(".cleaned") && has(".deleted"));
        if below(3) == 0 {
            site.cut_power_check_and_start(node)
        } else {
            site.restart(node)
        }
        site.crash_a_few_times(node).await;
    }
}

async fn take_a_step(table: &mut Table<'_>, site: &Site, key_count: usize) -> Option<Reading> {
    let policy = table.model.policy;
    let may_delete = policy.retention_ms.is_some() || policy.retention_bytes.is_some();
    let transactional = pick(&TRANSACTIONAL_PRODUCERS);
    match below(100) {
        0..60 => {
            let records =
                Vec::from_iter((0..=below(pick(&[2, 24]))).map(|_| any_record(key_count)));
            let producer = pick(&[PLAIN_PRODUCER, transactional]);
            table.write_as(producer, pick(&Codec::ALL), records).await;
        }
        60..80 => {
            let outcome = pick(&[Standing::Committed, Standing::Aborted]);
            table.end_transaction(transactional, outcome).await;
        }
        80..92 => sleep_ms(below(800)).await,
        92 if may_delete => table.delete_before(below(table.end_offset as usize + 1) as i64).await,
        _ => return Some(table.read(below(site.machines.len())).await),
    }
    None
}

/// Without faults, and with passes that keep coming, all must go that may.
async fn converge(table: &mut Table<'_>, site: &Site) {
    let (policy, nodes) = (table.model.policy, 0..site.machines.len());
    for producer in TRANSACTIONAL_PRODUCERS {
        table.end_transaction(producer, Standing::Aborted).await;
    }
    let end = table.end_offset;
    let is_compacted = |table: &Table, reading: &Reading| {
        let latest = table.model.latest(reading.start_offset, end).into_values();
        let live = BTreeSet::from_iter(latest.filter(|it| it.1.value.is_some()).map(|it| it.0));
        let mut in_transaction = BTreeSet::new();
        let earlier = reading.batches.iter().filter(|it| it.base_offset < end);
        let mut has_stale_marker = false;
        for batch in earlier {
            if is_marker(batch) {
                let has_records = in_transaction.remove(&batch.producer_id);
                has_stale_marker |= !has_records && !batch.records.is_empty();
            } else {
                in_transaction.insert(batch.producer_id);
            }
        }
        reading.offsets().into_iter().filter(|&offset| offset < end).eq(live)
            // The marker's records may lie in the first segment, before the start offset.
            && (!has_stale_marker || reading.start_offset > 0)
    };
    for node in nodes.clone().filter(|_| policy.compacts) {
        let mut rounds = 0;
        while !is_compacted(table, &table.read(node).await) {
            assert!(rounds < 20, "node {node} keeps what should go");
            table.write([put("filler", "")]).await;
            sleep_ms(MAX_LAG_MS + 300).await;
            rounds += 1;
        }
    }
    for node in nodes {
        if policy.retention_ms.is_some() {
            table.read_until(node, "an empty log", |it| it.start_offset == it.end_offset).await;
        }
        let size = || table.files(node, "log").into_iter().flat_map(|it| site.peek(node, &it));
        if policy.retention_bytes.is_some() {
            let is_small =
                || size().map(|it| it.len()).sum::<usize>() < RETENTION_BYTES + 2 * SEGMENT_BYTES;
            table.read_until(node, "a short log", |_| is_small()).await;
        }
        let leftovers = || ["cleaned", "deleted"].map(|ending| table.files(node, ending)).concat();
        table.read_until(node, "old files to go", |_| leftovers().is_empty()).await;
    }
}

async fn live_through_a_history(site: &Site, sightings: &Sightings) {
    hasten(site);
    let (policy, key_count) = (any_policy(), pick(&[5, 40, 300]));
    println!("{policy:?} with {key_count} keys");
    let (segment_bytes, max_lag_ms) = (SEGMENT_BYTES.to_string(), MAX_LAG_MS.to_string());
    let settings = [
        ("internal.segment.bytes", &*segment_bytes),
        ("max.compaction.lag.ms", &*max_lag_ms),
        ("segment.ms", pick(&["200", "604800000"])),
        ("min.cleanable.dirty.ratio", pick(&["0", "0.5"])),
        ("index.interval.bytes", pick(&["0", "500"])),
    ];
    let mut table = Table::create(site, "table", policy, &settings).await;
    let steps = async {
        let mut starts = Vec::new();
        for _ in 0..200 {
            let Some(reading) = take_a_step(&mut table, site, key_count).await else { continue };
            starts.push(reading.start_offset);
            note_sightings(&table, &reading, sightings);
        }
        assert!(site.machines.len() > 1 || starts.is_sorted(), "the start moved back: {starts:?}");
    };
    runtime::first(steps, strike(site, sightings)).await;
    converge(&mut table, site).await;
    note(sightings, Seen::KeyMapFilled, site.log().contains("until the key map was full"));
    assert!(!site.log().contains("cannot compact") && !site.log().contains("is damaged"));
}

fn note_sightings(table: &Table, reading: &Reading, sightings: &Sightings) {
    let has = |is_wanted: fn(&Batch) -> bool| reading.batches.iter().any(is_wanted);
    let has_horizon = has(|it| is_marker(it) && it.flags & Batch::DELETE_HORIZON != 0);
    note(sightings, Seen::EmptyBatch, has(|batch| batch.records.is_empty()));
    note(sightings, Seen::MarkerWithHorizon, has_horizon);
    note(sightings, Seen::RetentionBesideCompaction, has_horizon && reading.start_offset > 0);
    let (found, latest) = (reading.offsets(), table.model.latest(reading.start_offset, i64::MAX));
    note(sightings, Seen::TombstoneRemoved, latest.values().any(|(at, _)| !found.contains(at)));
}

#[test]
fn one_broker_keeps_to_the_model() {
    static SIGHTINGS: Sightings = Mutex::new(BTreeSet::new());
    on_many_sites(10, 1, async |site| live_through_a_history(site, &SIGHTINGS).await);
    let seen = SIGHTINGS.lock().unwrap();
    assert_eq!(seen.len(), Seen::RetentionBesideCompaction as usize + 1, "only {seen:?}");
}

#[test]
fn every_replica_keeps_to_the_model() {
    static SIGHTINGS: Sightings = Mutex::new(BTreeSet::new());
    on_many_sites(2, 3, async |site| live_through_a_history(site, &SIGHTINGS).await);
    let seen = SIGHTINGS.lock().unwrap();
    assert!(seen.contains(&Seen::TombstoneRemoved) && seen.contains(&Seen::CrashWhileWriting));
}
