//! Holds a log's open and aborted transactions to a list of its batches, through cuts, retention,
//! replaced segments, moves and power cuts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Buf;
use harness::{Batch, Record};

use super::{Cleaning, Log, Transfer, open_test_log};
use crate::config::{BrokerConfig, Settings, TimestampType, TopicConfig};
use crate::record::{BatchHeader, HEADER_BYTES, Marker, ValidBatch};
use crate::runtime::fs::{self, File, Mode};
use crate::runtime::random_u64;
use crate::runtime::simulated::{self, Machine};
use crate::storage::Store;
use crate::storage::folder::FileKind;
use crate::types::{Offset, ProducerId};

const PRODUCERS: i64 = 6;

fn below(bound: i64) -> i64 {
    (random_u64() % bound as u64) as i64
}

/// A producer, the first offset of its transaction, and the offset of its marker.
type Span = (i64, i64, i64);

#[derive(Default)]
struct Model {
    /// By offset: the producer, and for a marker whether it commits. Retention leaves them here.
    batches: BTreeMap<i64, (i64, Option<bool>)>,
    /// The markers that compaction has removed.
    removed: Vec<i64>,
    /// Nothing before this is cut, since compaction has forgotten where its transactions began.
    compacted_end: i64,
    home: usize,
}

impl Model {
    /// With whether each has been aborted. An open one ends at `i64::MAX`.
    fn transactions(&self) -> Vec<(Span, bool)> {
        let (mut open, mut ended) = (BTreeMap::new(), Vec::new());
        for (&offset, &(producer, marker)) in &self.batches {
            match marker {
                None => _ = open.entry(producer).or_insert(offset),
                Some(commit) => ended.extend(
                    open.remove(&producer).map(|first| ((producer, first, offset), !commit)),
                ),
            }
        }
        ended.extend(open.into_iter().map(|(id, first)| ((id, first, i64::MAX), false)));
        ended
    }

    fn aborted_between(&self, from: i64, to: i64) -> Vec<Span> {
        let aborted = self.transactions().into_iter().filter_map(|(span, is)| is.then_some(span));
        let kept = aborted.filter(|(_, _, last)| !self.removed.contains(last));
        kept.filter(|&(_, first, last)| last >= from && first < to).collect()
    }
}

async fn open_store(home: usize) -> (Store, Rc<Log>) {
    open_test_log(&format!("/data{home}")).await
}

fn topic(segment_bytes: u64) -> TopicConfig {
    let broker = BrokerConfig::from_settings(Settings::new()).unwrap().0;
    let mut topic = TopicConfig::resolve(&broker, &Settings::new());
    (topic.segment_bytes, topic.index_interval_bytes) = (segment_bytes, 500);
    topic
}

/// As a follower does, so that nothing is refused.
fn append(log: &Rc<Log>, topic: &TopicConfig, producer: i64, marker: Option<bool>) {
    let ValidBatch { mut header, body } = match marker {
        Some(commit) => {
            let producer_id = ProducerId(producer);
            let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commit };
            marker.to_batch(TimestampType::CreateTime, Record::TIMESTAMP)
        }
        None => {
            let batch = Batch::of(["value"]).producer(producer, 0, 0);
            let bytes = Batch { flags: Batch::TRANSACTIONAL, ..batch }.encode();
            ValidBatch {
                header: BatchHeader::parse(&bytes).unwrap(),
                body: bytes.slice(HEADER_BYTES..),
            }
        }
    };
    (header.base_offset, header.leader_epoch) = (log.end_offset(), Default::default());
    log.append_copy(&header, &body, topic, 0).unwrap();
}

/// Merges two segments, and removes some of their aborted transactions whole.
async fn compact(log: &Rc<Log>, model: &mut Model) {
    let mut segments = log.closed_segments();
    segments.retain(|segment| segment.offsets.end <= log.last_stable_offset());
    let first = below(segments.len() as i64 + 1) as usize;
    let Some(run) = segments.get(first..first + 2) else { return };
    let (start, end) = (run[0].offsets.start.0, run[1].offsets.end.0);
    let mut doomed = model.aborted_between(start, end);
    doomed.retain(|&(_, first, last)| first >= start && last + 1 < end && below(3) == 0);
    let mut replacement = log.begin_replacement(run, 500).await.unwrap();
    for segment in run {
        let mut bytes = log.read_closed(segment, 0).await.unwrap();
        while let Some(header) = BatchHeader::parse(&bytes) {
            let body = bytes.split_to(header.size()).slice(HEADER_BYTES..);
            let is_of = |&(producer, first, last): &Span| {
                header.producer_id.0 == producer && (first..=last).contains(&header.base_offset.0)
            };
            if !doomed.iter().any(is_of) {
                replacement.append(&header, &body).await.unwrap();
            }
        }
    }
    replacement.install(Cleaning::default()).await.unwrap();
    model.removed.extend(doomed.iter().map(|&(_, _, last)| last));
    model.compacted_end = model.compacted_end.max(end);
}

async fn compare(log: &Rc<Log>, model: &Model) {
    let (start, high_watermark) = (log.start_offset().0, log.high_watermark().0);
    let spans = model.transactions().into_iter().map(|(span, _)| span);
    let undecided = spans.clone().filter(|&(_, _, last)| last >= high_watermark);
    let stable = undecided.map(|(_, first, _)| first.max(start)).fold(high_watermark, i64::min);
    assert_eq!(log.last_stable_offset().0, stable);

    log.forget_producers_idle_since(i64::MAX);
    let open = spans.filter(|&(_, _, last)| last == i64::MAX);
    let known = log.producers().into_iter().map(|it| (it.id.0, it.first_offset.map(|at| at.0)));
    assert_eq!(Vec::from_iter(known), Vec::from_iter(open.map(|(id, first, _)| (id, Some(first)))));

    for _ in (0..4).filter(|_| start < stable) {
        let from = start + below(stable - start);
        let max_bytes = [1, 500, 1 << 20][below(3) as usize];
        let reading = log.read_committed(Offset(from), Offset(stable), max_bytes, true);
        let (records, aborted) = reading.await.unwrap();
        let found =
            aborted.iter().map(|it| (it.producer_id.0, it.first_offset.0, it.last_offset.0));
        // The records end where a read of everything before some offset is as long.
        let mut ends = from..stable + 1;
        while !ends.is_empty() {
            let middle = ends.start.midpoint(ends.end);
            let read = log.read(Offset(from), Offset(middle), usize::MAX >> 1, true).await.unwrap();
            ends =
                if read.bytes < records.bytes { middle + 1..ends.end } else { ends.start..middle };
        }
        let expected =
            if records.bytes > 0 { model.aborted_between(from, ends.start) } else { vec![] };
        assert_eq!(Vec::from_iter(found), expected, "from {from} to {}", ends.start);
    }
}

/// Returns when everything is durable.
async fn live(model: &mut Model, topic: &TopicConfig) -> (Store, Rc<Log>) {
    let (mut store, mut log) = open_store(model.home).await;
    for _ in 0..8 {
        compare(&log, model).await;
        let (start, end) = (log.start_offset().0, log.end_offset().0);
        match below(12) {
            0 | 1 => {
                // Below the high watermark, the log is read to find where transactions began.
                let floor = if start == 0 && below(2) == 0 { 0 } else { log.high_watermark().0 };
                let floor = floor.max(model.compacted_end).max(start + 1).min(end);
                let offset = floor + below(end - floor + 1);
                log.truncate(Offset(offset)).await.unwrap();
                model.batches.split_off(&offset);
            }
            2 => log.advance_start(Offset(start + below(end - start + 1) / 2)).await.unwrap(),
            3 | 4 => compact(&log, model).await,
            5 => {
                model.home += 1;
                let destination = open_store(model.home).await.0;
                let transfer = Transfer::new(log.clone(), &destination);
                log = transfer.finish("a").await.ok().unwrap().0;
                assert!(destination.checkpoint().await);
                store = destination;
            }
            _ => {
                for _ in 0..below(400) {
                    // The last producer's transactions are long.
                    let producer = below(PRODUCERS);
                    let ends = below(if producer == PRODUCERS - 1 { 40 } else { 2 }) == 0;
                    let marker = ends.then(|| below(4) == 0);
                    model.batches.insert(log.end_offset().0, (producer, marker));
                    append(&log, topic, producer, marker);
                }
                log.flushed(log.end_offset()).await.unwrap();
                log.set_replicated(log.end_offset() + -below(20));
            }
        }
    }
    compare(&log, model).await;
    log.scrub(Offset(0)..log.end_offset(), async |_, _| ()).await;
    assert_eq!(log.check_readable(), Ok(()));
    (store, log)
}

/// The entries of every `.txnindex` in the folder.
async fn read_indexes(folder: &Path) -> Vec<Span> {
    let (mut files, mut found) = (fs::list_dir(folder).await.unwrap_or_default(), Vec::new());
    files.sort();
    for file in files.iter().filter(|file| file.name.ends_with(".txnindex")) {
        let mut bytes = fs::read_file(&folder.join(&file.name)).await.unwrap();
        assert!(bytes.has_remaining(), "{} is empty", file.name);
        while bytes.has_remaining() {
            assert_eq!(bytes.get_i16(), 0, "the version");
            found.push((bytes.get_i64(), bytes.get_i64(), bytes.get_i64()));
            bytes.advance(8);
        }
    }
    found
}

#[test]
fn transactions_follow_the_batches() {
    let seeds = simulated::seed_count("HOTSPOOL_DISK_SEEDS", 25);
    for seed in 0..seeds {
        println!("seed {seed}");
        simulated::run(seed, async || {
            let (machine, model) = (Machine::add(), Rc::new(RefCell::new(Model::default())));
            let segment_bytes = [3000, 12_000, 60_000][below(3) as usize];
            for is_last in [false, false, false, true] {
                let shared = model.clone();
                let mut process = machine.start(async move || {
                    let mut model = shared.take();
                    let (store, log) = live(&mut model, &topic(segment_bytes)).await;
                    if is_last {
                        assert!(store.stop().await);
                        let first = log.state.borrow().first_base_offset().0;
                        let expected = model.aborted_between(first, i64::MAX);
                        assert_eq!(read_indexes(&log.folder.path).await, expected);
                    }
                    shared.replace(model);
                });
                process.exit().await.unwrap();
                machine.cut_power();
            }
        });
    }
}

/// A long transaction, and within it thousands of short ones that abort.
async fn many_aborts() -> (Store, Rc<Log>, PathBuf) {
    let ((store, log), topic) = (open_store(0).await, topic(1 << 20));
    append(&log, &topic, 0, None);
    for _ in 0..3000 {
        [None, Some(false)].into_iter().for_each(|marker| append(&log, &topic, 1, marker));
        log.flushed(log.end_offset()).await.unwrap();
    }
    append(&log, &topic, 0, Some(false));
    log.roll();
    assert!(store.checkpoint().await);
    log.set_replicated(log.end_offset());
    let path = log.folder.file(Offset(0), FileKind::TransactionIndex);
    (store, log, path)
}

#[test]
fn aborts_are_neither_kept_in_memory_nor_all_read() {
    simulated::run(0, async || {
        let (_store, log, path) = many_aborts().await;
        let saved = borsh::to_vec(&log.checkpoint().await.unwrap()).unwrap();
        assert!(saved.len() < 2000, "a checkpoint of {} bytes", saved.len());

        // The search needs the first half at most, and reading on would meet the end of the file.
        let file = File::open(&path, Mode::Write).await.unwrap();
        file.set_size(file.size().unwrap() * 2 / 3).await.unwrap();
        let aborted = log.aborted_between(Offset(101), Offset(104)).await.unwrap();
        let firsts = Vec::from_iter(aborted.iter().map(|aborted| aborted.first_offset.0));
        assert_eq!(firsts, [101, 103, 0]);
    });
}

#[test]
fn the_scrub_finds_a_damaged_transaction_index() {
    simulated::run(0, async || {
        let (_store, log, path) = many_aborts().await;
        Machine::current().with_disk(|disk| disk.decay(&path, 50_000)).unwrap();
        log.scrub(Offset(0)..log.end_offset(), async |_, _| ()).await;
        assert!(log.check_readable().is_err());
    });
}
