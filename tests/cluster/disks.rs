//! A broker's disk fails or is damaged, and the other replicas make up for it.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use harness::commands::{assert_says, tool};
use harness::{Cluster, Orders, Volume};

use crate::load::{LARGE, Load, SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, started, topics};

/// One with a large record, since a start rewrites a segment of small ones from the journal.
fn await_closed_segment(cluster: &mut Cluster, broker: i32) -> Result<PathBuf> {
    cluster.wait_for("a closed segment", |cluster| {
        let segments = topics::segments(cluster, broker, TOPIC, 0)?;
        let has_large = |path: &&PathBuf| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(LARGE.payer)
        };
        Ok(segments[..segments.len().saturating_sub(2)].iter().find(has_large).cloned())
    })
}

#[test]
fn a_flipped_byte_in_a_closed_segment_is_repaired() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    cluster.set("hotspool.scrub.rest.ms", 1000);
    cluster.start_all()?;
    let quick = Orders { records_per_second: 10, ..LARGE };
    let load = Load::start_with(&mut cluster, &[&[1, 2, 3]], &[SMALL, quick])?;

    // In a follower's copy, and then in the leader's.
    for broker in [2, 1] {
        let segment = await_closed_segment(&mut cluster, broker)?;
        let intact = std::fs::read(&segment)?;
        let position = intact.len() / 2;
        let file = std::fs::File::options().write(true).open(&segment)?;
        file.write_all_at(&[intact[position] ^ 1], position as u64)?;
        file.sync_all()?;

        cluster.wait_for("the repair", |_| {
            let bytes = std::fs::read(&segment).unwrap_or_default();
            Ok((bytes.get(..=position) == intact.get(..=position)).then_some(()))
        })?;
        assert_says(cluster.stderr(broker), &[&segment.display().to_string()]);
        cluster.await_in_sync(TOPIC)?;
    }
    load.finish(&mut cluster)
}

#[test]
fn a_failed_log_directory_takes_only_its_own_replicas_offline() -> Result<()> {
    let volume = Volume::new("ext4", 2 << 30)?;
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    let sound = cluster.log_dirs(1).remove(0);
    cluster.set_on(1, "log.dirs", format!("{},{}", sound.display(), volume.path().display()));
    cluster.start_all()?;
    let mut load = Load::start(&mut cluster)?;
    let is_doomed = cluster.wait_for("every replica's folder", |cluster| {
        let folder = |index| topics::folders(cluster, 1, TOPIC, index).pop();
        let is_doomed = |index| Some(folder(index)?.starts_with(volume.path()));
        Ok((0..6).map(is_doomed).collect::<Option<Vec<_>>>())
    })?;
    assert!(is_doomed.contains(&true) && is_doomed.contains(&false), "{is_doomed:?}");

    volume.cut_power()?;
    load.await_progress(&mut cluster)?;
    cluster.wait_for("exactly the replicas on that disk to be offline", |cluster| {
        let partitions = cluster.client(1)?.partitions(TOPIC)?.unwrap_or_default();
        let found = partitions.iter().map(|it| (it.offline == [1], !it.isr.contains(&1)));
        Ok(found.eq(is_doomed.iter().map(|&doomed| (doomed, doomed))).then_some(()))
    })?;
    assert_says(
        tool(&cluster, "kafka-log-dirs @ --describe --broker-list 1")?,
        &["KafkaStorageException", r#""error":null"#],
    );
    load.await_progress(&mut cluster)?;

    cluster.stop(&[1])?;
    volume.restore_power()?;
    cluster.start(&[1])?;
    load.finish(&mut cluster)
}

#[test]
fn a_replica_that_a_start_finds_cut_short_is_rebuilt() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    let mut load = Load::start_with(&mut cluster, &[&[1, 2, 3]], &[SMALL, LARGE])?;
    let segment = await_closed_segment(&mut cluster, 1)?;
    cluster.kill(&[1])?;
    std::fs::File::options().write(true).open(&segment)?.set_len(100)?;
    load.await_progress(&mut cluster)?;
    cluster.start(&[1])?;
    cluster.await_in_sync(TOPIC)?;
    assert_says(cluster.stderr(1), &[&segment.display().to_string()]);
    load.finish(&mut cluster)
}

#[test]
fn a_lost_log_directory_is_given_up_and_its_replicas_are_copied_again() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    let (kept, lost) = (cluster.log_dirs(1).remove(0), cluster.directory().join("lost"));
    cluster.set_on(1, "log.dirs", format!("{},{}", kept.display(), lost.display()));
    cluster.start_all()?;
    let mut load = Load::start(&mut cluster)?;
    cluster.stop(&[1])?;
    std::fs::remove_dir_all(lost)?;
    cluster.start(&[1])?;
    let log = cluster.stderr(1);
    let advice = log.rsplit_once("hotspool.abandoned.log.dirs=").context("no advice")?.1;
    load.await_progress(&mut cluster)?;

    cluster.stop(&[1])?;
    cluster.set_on(1, "log.dirs", kept.display());
    cluster.set_on(1, "hotspool.abandoned.log.dirs", advice.lines().next().unwrap_or_default());
    cluster.start(&[1])?;
    load.finish(&mut cluster)
}
