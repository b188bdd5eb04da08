//! A full disk refuses producers and nothing else.

use anyhow::{Result, bail};
use harness::requests::topic_name;
use harness::{Batch, Hotspool, Volume, wait_for};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::DeleteTopicsRequest;

use crate::broker_in;

const VOLUME_BYTES: usize = 512 << 20;

/// One idempotent producer of one partition, whose batches tell their number.
struct Writer {
    topic: &'static str,
    producer_id: i64,
    value_bytes: usize,
    acknowledged: usize,
}

impl Writer {
    fn new(broker: &Hotspool, topic: &'static str, value_bytes: usize) -> Result<Self> {
        let mut client = broker.client()?;
        // The records are years old, and a full disk has retention checked at once.
        client.create_topic(topic, 1, &[("segment.bytes", "16777216"), ("retention.ms", "-1")])?;
        Ok(Self { topic, producer_id: client.producer_id()?, value_bytes, acknowledged: 0 })
    }

    fn batch(&self, number: usize) -> Batch {
        let value = number.to_be_bytes().repeat(self.value_bytes / size_of::<usize>());
        Batch::of([value]).producer(self.producer_id, 0, number as i32)
    }

    /// Whether the next batch was taken. A refusal must be the one that clients retry.
    fn write(&mut self, broker: &Hotspool) -> Result<bool> {
        match broker.client()?.produce(self.topic, 0, &self.batch(self.acknowledged)) {
            Ok(offset) => assert_eq!(offset, self.acknowledged as i64),
            Err(error) if error.downcast_ref() == Some(&ResponseError::KafkaStorageError) => {
                return Ok(false);
            }
            Err(error) => return Err(error.context(broker.stderr())),
        }
        self.acknowledged += 1;
        Ok(true)
    }

    fn write_until_refused(&mut self, broker: &Hotspool) -> Result<()> {
        while self.acknowledged * self.value_bytes < VOLUME_BYTES {
            if !self.write(broker)? {
                return Ok(());
            }
        }
        bail!("the broker took more than its disk holds")
    }

    fn write_once_there_is_room(&mut self, broker: &Hotspool) -> Result<()> {
        wait_for("writes to resume", || Ok(self.write(broker)?.then_some(())))
    }

    /// A refused batch may have reached the disk, as one whose acknowledgement is lost may.
    fn assert_readable(&self, broker: &Hotspool) -> Result<()> {
        let batches = broker.client()?.consume(self.topic, 0, 0)?;
        assert!((self.acknowledged..=self.acknowledged + 1).contains(&batches.len()));
        for (number, batch) in batches.iter().enumerate() {
            assert!(batch.records == self.batch(number).records, "{}: {number}", self.topic);
        }
        Ok(())
    }
}

fn producers_fill(file_system: &str, value_bytes: usize) -> Result<()> {
    let volume = Volume::new(file_system, VOLUME_BYTES as u64)?;
    let mut broker = broker_in(&volume.path()).set("hotspool.shards", 2).start()?;
    let mut kept = Writer::new(&broker, "kept", 30_000)?;
    let mut filler = Writer::new(&broker, "filler", value_bytes)?;
    assert!(kept.write(&broker)?);
    filler.write_until_refused(&broker)?;
    kept.write_until_refused(&broker)?;
    assert!(filler.acknowledged * value_bytes > VOLUME_BYTES / 4, "refused with room to spare");
    assert!(broker.stderr().contains("No space left"), "{}", broker.stderr());
    kept.assert_readable(&broker)?;

    broker.kill()?;
    broker.restart_with(|same| same.set("hotspool.shards", 3))?;
    filler.write_until_refused(&broker)?;
    broker.restart()?;
    filler.assert_readable(&broker)?;

    let deletion = DeleteTopicsRequest::default().with_topic_names(vec![topic_name("filler")]);
    let reply = broker.client()?.call(5, &deletion.with_timeout_ms(60_000))?;
    assert_eq!(reply.responses[0].error_code, 0);
    for _ in 0..200 {
        kept.write_once_there_is_room(&broker)?;
    }
    broker.kill()?;
    broker.restart()?;
    kept.assert_readable(&broker)
}

#[test]
fn large_batches_fill_ext4() -> Result<()> {
    producers_fill("ext4", 800_000)
}

#[test]
fn small_batches_fill_xfs() -> Result<()> {
    producers_fill("xfs", 100_000)
}

#[test]
fn another_program_takes_the_last_byte() -> Result<()> {
    let volume = Volume::new("ext4", VOLUME_BYTES as u64)?;
    let mut broker = broker_in(&volume.path().join("data")).set("hotspool.shards", 2).start()?;
    let mut writers =
        [Writer::new(&broker, "small", 30_000)?, Writer::new(&broker, "large", 800_000)?];
    for writer in &mut writers {
        assert!(writer.write(&broker)?);
    }

    let ballast = volume.path().join("ballast");
    let filled = std::io::copy(&mut std::io::repeat(0), &mut std::fs::File::create(&ballast)?);
    assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    for writer in &mut writers {
        writer.write_until_refused(&broker)?;
        writer.assert_readable(&broker)?;
    }
    broker.kill()?;
    broker.restart()?;
    writers.iter().try_for_each(|writer| writer.assert_readable(&broker))?;

    std::fs::remove_file(ballast)?;
    writers.iter_mut().try_for_each(|writer| writer.write_once_there_is_room(&broker))?;
    broker.restart()?;
    writers.iter().try_for_each(|writer| writer.assert_readable(&broker))
}

fn retention_makes_room(file_system: &str) -> Result<()> {
    let volume = Volume::new(file_system, VOLUME_BYTES as u64)?;
    let mut broker = broker_in(&volume.path().join("data")).start()?;
    let mut writer = Writer::new(&broker, "filler", 800_000)?;
    for _ in 0..150 {
        assert!(writer.write(&broker)?);
    }
    let mut ballast = std::fs::File::create(volume.path().join("ballast"))?;
    let filled = std::io::copy(&mut std::io::repeat(0), &mut ballast);
    assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    writer.write_until_refused(&broker)?;

    // The next check is five minutes away, and this run has neither a journal nor a checkpoint.
    broker.kill()?;
    broker.restart_with(|same| same.set("log.retention.bytes", 20_000_000))?;
    writer.write_once_there_is_room(&broker)?;
    broker.kill()?;
    broker.restart()?;
    let last = writer.acknowledged - 1;
    let batches = broker.client()?.consume("filler", 0, last as i64 - 20)?;
    assert!(batches[20].records == writer.batch(last).records);
    let behind = broker.client()?.consume("filler", 0, 0).unwrap_err();
    assert_eq!(behind.downcast_ref(), Some(&ResponseError::OffsetOutOfRange));
    Ok(())
}

#[test]
fn retention_makes_room_on_ext4() -> Result<()> {
    retention_makes_room("ext4")
}

#[test]
fn retention_makes_room_on_xfs() -> Result<()> {
    retention_makes_room("xfs")
}
