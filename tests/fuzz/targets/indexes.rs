//! Damage to a closed segment's indexes, which have no checksums: a read by offset or by time gives the
//! right answer or fails, and a scrub finds what a look-up of aborted transactions cannot.
//!
//! An input picks a file with its first byte, and the rest is XORed into it.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::Result;
use harness::{Batch, Record, ScratchDirectory};
use hotspool::config::{BrokerConfig, Settings, TimestampType, TopicConfig};
use hotspool::record::{BatchHeader, HEADER_BYTES, Marker};
use hotspool::runtime::fs::Flush;
use hotspool::storage::recovery::Survey;
use hotspool::storage::{Cache, Log, Piece, Store, Tuning};
use hotspool::types::{Offset, PartitionId, ProducerId, ShardId, TopicId};

use super::journal::format;
use super::shard::Shard;

const EXTENSIONS: [&str; 3] = ["index", "timeindex", "txnindex"];
/// Each is a batch of one record and its abort marker. The first segment holds most of them.
const TRANSACTIONS: i64 = 30;
const END: Offset = Offset(2 * TRANSACTIONS);
const PROBED_OFFSETS: [i64; 4] = [0, 14, 30, 44];

struct Stored {
    _scratch: ScratchDirectory,
    directory: PathBuf,
    cache: Rc<Cache>,
    indexes: Vec<(PathBuf, Vec<u8>)>,
    /// Where each probed offset's batch is.
    positions: Vec<u64>,
}

pub fn samples() -> Vec<Vec<u8>> {
    (0..EXTENSIONS.len() as u8).map(|file| [&[file][..], &[0; 160]].concat()).collect()
}

pub fn check(input: &[u8]) {
    static SHARD: LazyLock<Shard> = LazyLock::new(|| Shard::start(write_log, check_damage));
    SHARD.check(input);
}

fn timestamp(offset: i64) -> i64 {
    Record::TIMESTAMP + 10 * offset
}

async fn open(directory: &std::path::Path, cache: &Rc<Cache>) -> Result<(Store, Rc<Log>)> {
    let survey = Survey::take(directory, 1).await?;
    let store = Store::new(&survey, ShardId(0), cache.clone(), Flush::Yes);
    let log = store.add_log(PartitionId { topic: TopicId(uuid::Uuid::max()), index: 0 }, "a");
    for stream in survey.runs.concat() {
        stream.open().await?.0.into_iter().for_each(|saved| log.restore(saved));
    }
    Ok((store, log))
}

async fn write_log() -> Result<Stored> {
    let (scratch, directory) = format().await?;
    let cache = Rc::new(Cache::new(Tuning::for_shard(64 << 20, 1))?);
    let (store, log) = open(&directory, &cache).await?;
    store.start();
    let broker = BrokerConfig::from_settings(Settings::new())?.0;
    let mut topic = TopicConfig::resolve(&broker, &Settings::new());
    (topic.segment_bytes, topic.index_interval_bytes) = (4000, 300);
    let mut positions = Vec::new();
    for offset in (0..END.0).step_by(2) {
        positions.extend(PROBED_OFFSETS.contains(&offset).then(|| log.size_bytes()));
        let batch = Batch::new([Record::new("value").at(timestamp(offset))]).producer(offset, 0, 0);
        let batch = Batch { flags: Batch::TRANSACTIONAL, ..batch }.encode();
        let producer_id = ProducerId(offset);
        let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commit: false };
        let marker = marker.to_batch(TimestampType::CreateTime, timestamp(offset + 1));
        let data = (BatchHeader::parse(&batch).unwrap(), batch.slice(HEADER_BYTES..));
        for (mut header, body) in [data, (marker.header, marker.body)] {
            (header.base_offset, header.leader_epoch.0) = (log.end_offset(), 0);
            log.append_copy(&header, &body, &topic, 0)?;
        }
    }
    log.flushed(END).await?;
    log.set_replicated(END);
    assert!(store.stop().await);
    let read = |extension| {
        let path = directory.join(format!("a-0/{:020}.{extension}", 0));
        let bytes = std::fs::read(&path).unwrap();
        assert!(bytes.len() > 64, "{path:?} has several entries");
        (path, bytes)
    };
    let indexes = EXTENSIONS.map(read).to_vec();
    Ok(Stored { _scratch: scratch, directory, cache, indexes, positions })
}

async fn check_damage(stored: &Stored, input: &[u8]) -> Result<()> {
    let Some((&file, flips)) = input.split_first() else { return Ok(()) };
    let (path, whole) = &stored.indexes[usize::from(file) % EXTENSIONS.len()];
    let mut damaged = whole.clone();
    damaged.iter_mut().zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    std::fs::write(path, &damaged)?;

    let (_store, log) = open(&stored.directory, &stored.cache).await?;
    for (offset, position) in PROBED_OFFSETS.into_iter().zip(&stored.positions) {
        if let Ok((records, _)) = log.read_committed(Offset(offset), END, 400, true).await {
            let Piece::File(part) = &records.pieces[0] else { panic!("nothing is cached") };
            assert_eq!(part.range.start, *position, "the batch at offset {offset}");
        }
        if let Ok(found) = log.find_timestamp(timestamp(offset), Offset(0)).await {
            assert_eq!(found.map(|record| record.offset), Some(Offset(offset)), "by its time");
        }
    }
    if damaged == *whole {
        log.scrub(Offset(0)..END, async |_, _| ()).await;
        assert!(log.check_readable().is_ok());
    } else if path.ends_with(format!("{:020}.txnindex", 0)) {
        log.scrub(Offset(0)..END, async |_, _| ()).await;
        // An entry begins with a version, which nothing reads.
        let differs = |(a, b): (&[u8], &[u8])| a[2..] != b[2..];
        let matters = damaged.chunks(34).zip(whole.chunks(34)).any(differs);
        assert_eq!(log.check_readable().is_err(), matters);
    }
    Ok(std::fs::write(path, whole)?)
}
