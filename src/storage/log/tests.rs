//! One log on a simulated disk: gaps, cuts, and readers that outlast their segments.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use harness::{Batch, Record};
use kafka_protocol::ResponseError;

use super::kept_open::IDLE;
use super::{Cleaning, ClosedSegment, Log, Piece, Records};
use crate::config::{BrokerConfig, Settings, TopicConfig};
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime::fs::{self, Flush};
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{self, random_u64};
use crate::storage::folder::FileKind;
use crate::storage::recovery::{Survey, find_folders, format};
use crate::storage::{Cache, Store, Tuning};
use crate::types::{Offset, PartitionId, ShardId, TopicId};

const ID: PartitionId = PartitionId { topic: TopicId(uuid::Uuid::nil()), index: 0 };
const INDEX_INTERVAL_BYTES: u64 = 500;
const OPEN_SEGMENTS: usize = 2;
const SEEDS: u64 = 40;

/// Recovers what the machine's disk holds.
pub async fn open(directory: &str) -> (Store, Rc<Log>) {
    open_with_journal_files_of(64 << 10, directory).await
}

async fn open_with_journal_files_of(journal_file_bytes: u64, directory: &str) -> (Store, Rc<Log>) {
    let directory = Path::new(directory);
    if fs::list_dir(directory).await.is_err() {
        fs::ensure_dir(directory).await.unwrap();
        format(directory).await.unwrap();
    }
    let survey = Survey::take(directory, 1).await.unwrap();
    let tuning = Tuning {
        cache_bytes: 128 << 10,
        chunk_bytes: 4 << 10,
        direct_batch_bytes: 8 << 10,
        frame_bytes: 20 << 10,
        journal_file_bytes,
        open_segments: OPEN_SEGMENTS,
        ..Tuning::for_shard(64 << 20, 1)
    };
    let store = Store::new(&survey, ShardId(0), Rc::new(Cache::new(tuning).unwrap()), Flush::Yes);
    let log = store.add_log(ID, "a");
    for stream in survey.runs.concat() {
        let (saved, mut journal) = stream.open().await.unwrap();
        saved.into_iter().for_each(|saved| log.restore(saved));
        while let Some(entries) = journal.read_file().await.unwrap() {
            for entry in &entries {
                // With one stream, no entry of an earlier generation is still to come.
                while !log.replay(entry, INDEX_INTERVAL_BYTES, 0).unwrap() {
                    log.enter_next_generation();
                }
            }
        }
    }
    let folders = find_folders(directory).await.unwrap().into_iter().map(|folder| (ID, folder));
    store.check_folders(folders.collect()).await.unwrap();
    log.check_readable().unwrap();
    store.start();
    (store, log)
}

/// Two records, whose timestamps are their offsets.
fn batch_at(base_offset: i64) -> Batch {
    let value = vec![7; [20, 600, 5000][base_offset as usize % 3]];
    let records = [0, 1].map(|delta| Record::new(value.clone()).at(base_offset + delta));
    Batch { base_offset, leader_epoch: 0, ..Batch::new(records) }
}

async fn copy(log: &Rc<Log>, bases: &[i64]) {
    let broker = BrokerConfig::from_settings(Settings::new()).unwrap().0;
    let mut config = TopicConfig::resolve(&broker, &Settings::new());
    (config.segment_bytes, config.index_interval_bytes) = (20_000, INDEX_INTERVAL_BYTES);
    for &base_offset in bases {
        let bytes = batch_at(base_offset).encode();
        let header = BatchHeader::parse(&bytes).unwrap();
        log.append_copy(&header, &bytes.slice(HEADER_BYTES..), &config, 0).unwrap();
    }
    log.flushed(log.end_offset()).await.unwrap();
    log.set_replicated(log.end_offset());
}

async fn bases_in(records: &Records) -> std::io::Result<Vec<i64>> {
    let mut bytes = Vec::new();
    for piece in &records.pieces {
        bytes.extend(match piece {
            Piece::Memory(memory) => memory.clone(),
            Piece::File(part) => {
                let length = (part.range.end - part.range.start) as usize;
                part.open().await?.read_at(part.range.start, length).await?
            }
        });
    }
    let batches = Batch::parse_all(&bytes).unwrap();
    batches.iter().for_each(|it| assert_eq!(it.records, batch_at(it.base_offset).records));
    Ok(batches.iter().map(|batch| batch.base_offset).collect())
}

async fn read_from(log: &Log, offset: i64) -> Records {
    log.read(Offset(offset), log.end_offset(), 1 << 20, true).await.unwrap()
}

/// Looks up each offset and time beside a batch, and scrubs the log.
async fn assert_holds(log: &Log, bases: &[i64]) {
    let start = log.start_offset().0;
    assert_eq!(log.end_offset().0, bases.last().map_or(start, |last| last + 2));
    for offset in bases.iter().flat_map(|base| base - 1..base + 3).filter(|&it| it >= start) {
        let expected = bases.iter().find(|&&base| base + 1 >= offset);
        let found = bases_in(&read_from(log, offset).await).await.unwrap();
        assert_eq!(found.first(), expected, "at offset {offset}");
        let backlog = log.backlog(Offset(offset)).await.unwrap();
        let visible = expected.filter(|&&base| base.max(offset) < log.high_watermark().0);
        assert_eq!(backlog.map(|it| it.oldest_ms), visible.map(|base| base + 1), "at {offset}");
        let found = log.find_timestamp(offset, Offset(start)).await.unwrap();
        assert_eq!(found.map(|it| it.offset.0), expected.map(|&base| base.max(offset)));
    }
    log.scrub(Offset(0)..log.end_offset(), async |_, _| ()).await;
    log.check_readable().unwrap();
}

async fn replace_first_two(log: &Rc<Log>, bases: &[i64]) -> Vec<i64> {
    let run = &log.closed_segments()[..2];
    let (replaced, later) =
        bases.split_at(bases.partition_point(|&base| base < run[1].offsets.end.0));
    // It keeps a few, so that gaps begin and end the segment.
    let kept: Vec<_> = replaced[1..replaced.len() - 1].iter().copied().step_by(3).collect();
    replace(log, run, &kept).await.unwrap();
    [&kept, later].concat()
}

async fn replace(log: &Rc<Log>, run: &[ClosedSegment], kept: &[i64]) -> Result<(), ResponseError> {
    let mut replacement = log.begin_replacement(run, INDEX_INTERVAL_BYTES).await?;
    for bytes in kept.iter().map(|&base| batch_at(base).encode()) {
        let header = BatchHeader::parse(&bytes).unwrap();
        replacement.append(&header, &bytes[HEADER_BYTES..]).await?;
    }
    replacement.install(Cleaning::default()).await
}

/// Runs a step in a process of its own, and then cuts the power.
async fn in_one_life<T: 'static>(
    machine: Machine,
    step: impl AsyncFnOnce(&Rc<Log>) -> T + 'static,
) -> T {
    let mut process = machine.start(async move || step(&open("/data").await.1).await);
    let output = process.exit().await.unwrap();
    machine.cut_power();
    output
}

#[test]
fn gaps_of_any_width_survive_replay_cuts_and_deletions() {
    for seed in 0..SEEDS {
        simulated::run(seed, async || {
            let (machine, mut bases) = (Machine::add(), Vec::new());
            for _ in 0..4 {
                let step = async move |log: &Rc<Log>| {
                    assert_holds(log, &bases).await;
                    let (known, mut end) = (bases.len(), log.end_offset().0);
                    for _ in 0..12 {
                        let gap = [0, 0, 0, 1, 50, 1 << 30, 1 << 33][random_u64() as usize % 7];
                        bases.push(end + gap);
                        end += gap + 2;
                    }
                    copy(log, &bases[known..]).await;
                    let near = bases[random_u64() as usize % bases.len()] - 1;
                    let offset = Offset(near + random_u64() as i64 % 2 + 1).max(log.start_offset());
                    match random_u64() % 3 {
                        0 => log.advance_start(offset).await.unwrap(),
                        1 => {
                            log.truncate(offset).await.unwrap();
                            bases.retain(|&base| base + 1 < offset.0);
                        }
                        _ => {}
                    }
                    bases.retain(|&base| base + 1 >= log.start_offset().0);
                    assert_holds(log, &bases).await;
                    bases
                };
                bases = in_one_life(machine, step).await;
            }
        });
    }
}

#[test]
fn a_cut_into_a_replaced_run_leaves_the_batches_before_it() {
    for seed in 0..SEEDS {
        simulated::run(seed, async || {
            let machine = Machine::add();
            let bases = in_one_life(machine, async |log| {
                let bases: Vec<_> = (0..25).map(|batch| 2 * batch).collect();
                copy(log, &bases).await;
                assert!(log.write_out().await);
                let mut bases = replace_first_two(log, &bases).await;
                let offset = (random_u64() % log.closed_segments()[1].offsets.end.0 as u64) as i64;
                log.truncate(Offset(offset)).await.unwrap();
                bases.retain(|&base| base + 1 < offset);
                assert_holds(log, &bases).await;
                let more: Vec<_> = (0..25).map(|batch| log.end_offset().0 + 2 * batch).collect();
                copy(log, &more).await;
                [bases, more].concat()
            });
            let bases = bases.await;
            in_one_life(machine, async move |log| assert_holds(log, &bases).await).await;
        });
    }
}

#[test]
fn a_fetch_that_is_being_sent_keeps_its_file_for_a_while() {
    const PATIENCE: Duration = Duration::from_secs(60);
    for seed in 0..SEEDS {
        simulated::run(seed, async move || {
            let (_store, log) = open("/data").await;
            let bases: Vec<_> = (0..80).map(|batch| 2 * batch).collect();
            for bases in bases.chunks(4) {
                copy(&log, bases).await;
                assert!(log.write_out().await);
            }
            let records = read_from(&log, 0).await;
            assert!(matches!(records.pieces[..], [Piece::File(_)]));
            let sent = bases_in(&records).await.unwrap();
            if seed % 4 < 2 {
                runtime::sleep(3 * IDLE).await;
            }

            let change = async {
                match seed % 2 {
                    0 => drop(replace_first_two(&log, &bases).await),
                    _ => log.advance_start(Offset(100)).await.unwrap(),
                }
                log.delete_obsolete_files(PATIENCE).await;
            };
            let sending = async {
                loop {
                    assert_eq!(bases_in(&records).await.unwrap(), sent);
                }
            };
            runtime::first(change, sending).await;
            assert_eq!(bases_in(&records).await.unwrap(), sent);

            runtime::sleep(PATIENCE).await;
            log.delete_obsolete_files(PATIENCE).await;
            assert!(bases_in(&records).await.is_err());
            let listed = fs::list_dir(&log.folder.path).await.unwrap();
            let logs = listed.iter().filter(|file| file.size > 1000 && file.name.contains(".log"));
            assert_eq!(
                logs.count(),
                log.state.borrow().segments().filter(|it| it.written > 1000).count()
            );
        });
    }
}

#[test]
fn a_few_segments_stay_open_for_as_long_as_they_are_fetched() {
    simulated::run(0, async || {
        let (_store, log) = open("/data").await;
        for first in (0..400).step_by(8) {
            copy(&log, &[first, first + 2, first + 4, first + 6]).await;
            assert!(log.write_out().await);
        }
        let segments = log.closed_segments();
        let opens = Rc::new(std::cell::Cell::new(0));
        let counted = opens.clone();
        Machine::current().with_disk(|disk| {
            disk.refuse_opens(move |path| {
                counted
                    .update(|count| count + usize::from(path.extension() == Some("log".as_ref())));
                false
            });
        });
        let opens_to_fetch = async |place: usize| {
            let start = segments[place].offsets.start.0;
            assert_eq!(bases_in(&read_from(&log, start).await).await.unwrap()[0], start);
            opens.take()
        };
        for place in 0..OPEN_SEGMENTS {
            assert_eq!(opens_to_fetch(place).await, 1);
        }
        assert_eq!(opens_to_fetch(OPEN_SEGMENTS).await, 2);
        for _ in 0..6 {
            assert_eq!(opens_to_fetch(0).await, 0);
            runtime::sleep(IDLE / 2).await;
        }
        assert_eq!(opens_to_fetch(1).await, 1);
    });
}

#[test]
fn a_removal_without_descriptors_does_not_fail_the_directory() {
    simulated::run(0, async || {
        let (_store, log) = open("/data").await;
        copy(&log, &[0]).await;
        assert!(log.write_out().await);
        Machine::current().with_disk(|disk| disk.refuse_opens(|path| path == Path::new("/data")));
        log.clone().remove().await;
        assert!(fs::list_dir(&log.folder.path).await.is_err());
        assert!(!log.directory_has_failed());
    });
}

#[test]
fn only_an_internal_topic_is_compacted_into_the_last_half_of_the_headroom() {
    simulated::run(0, async || {
        let (store, ordinary) = open("/data").await;
        let internal = store.add_log(PartitionId { index: 1, ..ID }, "__consumer_offsets");
        let bases = Vec::from_iter((0..60).step_by(2));
        for log in [&ordinary, &internal] {
            copy(log, &bases).await;
            assert!(log.write_out().await);
        }
        let filler = fs::File::open(Path::new("/data/filler"), fs::Mode::Write).await.unwrap();
        filler.allocate(8 << 20).await.unwrap();
        Machine::current()
            .with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes() + (256 << 10))));
        runtime::sleep(Duration::from_secs(5)).await;

        for (log, outcome) in
            [(ordinary, Err(ResponseError::KafkaStorageError)), (internal, Ok(()))]
        {
            let run = &log.closed_segments()[..2];
            let kept = &bases[..bases.partition_point(|&base| base < run[1].offsets.end.0)];
            assert_eq!(replace(&log, run, kept).await, outcome);
            assert_holds(&log, &bases).await;
        }
    });
}

#[test]
fn a_checkpoint_that_a_cut_overtakes_claims_no_unwritten_bytes() {
    for seed in 0..SEEDS {
        simulated::run(seed, async || {
            let machine = Machine::add();
            in_one_life(machine, async |log| {
                copy(log, &[0, 2]).await;
                // The cut holds the files while it waits for this batch's flush.
                let emptied = log.clone();
                runtime::spawn(async move {
                    let _ = futures::FutureExt::now_or_never(copy(&emptied, &[4, 8, 14, 20, 26]));
                    let _ = emptied.restart_at(Offset(1000)).await;
                });
                assert!(log.store.checkpoint().await);
            })
            .await;
            in_one_life(machine, async |log| {
                assert!(log.end_offset() >= Offset(4));
                log.scrub(Offset(0)..log.end_offset(), async |_, _| ()).await;
                log.check_readable().unwrap();
            })
            .await;
        });
    }
}

#[test]
fn a_stop_leaves_none_of_the_batches_that_were_cut() {
    for kept in 0..2 {
        simulated::run(0, async move || {
            let (store, log) = open("/data").await;
            copy(&log, &[0, 2, 4]).await;
            log.truncate(Offset(2 * kept as i64)).await.unwrap();
            assert!(store.stop().await);
            let segment = log.folder.file(Offset(0), FileKind::Log);
            let left = Machine::current().with_disk(|disk| disk.peek(&segment));
            assert_eq!(left.unwrap_or_default().len(), kept * batch_at(0).encode().len());
        });
    }
}

#[test]
fn nothing_changes_after_a_stop() {
    for seed in 0..3 {
        simulated::run(seed, async move || {
            // So large that the journal's spare file is still being filled.
            let (store, log) = open_with_journal_files_of(4 << 20, "/data").await;
            copy(&log, &[0]).await;
            assert!(store.stop().await);
            let names = async || {
                let entries = fs::list_dir(Path::new("/data/journal")).await.unwrap();
                Vec::from_iter(entries.into_iter().map(|entry| entry.name))
            };
            Machine::current().with_disk(|disk| {
                disk.watch_writes(|path, _, _| panic!("{path:?} is written after the stop"));
            });
            let at_the_stop = names().await;
            runtime::sleep(Duration::from_secs(120)).await;
            assert_eq!(names().await, at_the_stop);
        });
    }
}

#[test]
fn an_estimated_backlog_is_close_to_the_true_one() {
    simulated::run(0, async || {
        in_one_life(Machine::add(), async |log| {
            copy(log, &Vec::from_iter((0..120).step_by(2))).await;
            assert!(log.closed_segments().len() > 3);
            for offset in (0..119).map(Offset) {
                let found = log.backlog(offset).await.unwrap().unwrap();
                let estimate = log.estimate_backlog(offset).unwrap();
                assert!(estimate.oldest_ms.abs_diff(found.oldest_ms) <= 2, "at {offset}");
                // The size of the largest batch.
                assert!(estimate.bytes.abs_diff(found.bytes) < 10_200, "at {offset}");
            }
            assert!(log.estimate_backlog(Offset(120)).is_none());
        })
        .await;
    });
}
