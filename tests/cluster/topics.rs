//! Topics whose replicas a test places, and their files.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::requests::placed;
use harness::{Batch, Cluster};

/// A partition for each list of replicas, with the smallest segments. Returns when all are in sync.
pub fn create(cluster: &mut Cluster, topic: &str, replicas: &[&[i32]]) -> Result<()> {
    create_with(cluster, topic, replicas, &[("segment.bytes", "1048576")])
}

pub fn create_with(
    cluster: &mut Cluster,
    topic: &str,
    replicas: &[&[i32]],
    settings: &[(&str, &str)],
) -> Result<()> {
    cluster.any_client()?.create(placed(topic, replicas, settings))?;
    cluster.await_in_sync(topic).map(drop)
}

pub fn leader(cluster: &mut Cluster, topic: &str, partition: usize) -> Result<i32> {
    let partitions = cluster.await_partitions(topic, |partition| partition.leader.is_some())?;
    Ok(partitions[partition].leader.expect("it was awaited"))
}

/// Writes so many megabytes to a partition, in records of 50 kB.
pub fn fill(cluster: &mut Cluster, topic: &str, partition: usize, megabytes: usize) -> Result<()> {
    let leader = leader(cluster, topic, partition)?;
    let mut client = cluster.client(leader)?;
    let batch = Batch::of(["x".repeat(50_000)]);
    (0..megabytes * 20).try_for_each(|_| client.produce(topic, partition as i32, &batch).map(drop))
}

/// Where a broker keeps a partition, in any of its log directories.
pub fn folders(cluster: &Cluster, broker: i32, topic: &str, partition: usize) -> Vec<PathBuf> {
    let directories = cluster.log_dirs(broker).into_iter();
    let folders = directories.map(|directory| directory.join(format!("{topic}-{partition}")));
    folders.filter(|folder| folder.exists()).collect()
}

/// Oldest first.
pub fn segments(
    cluster: &Cluster,
    broker: i32,
    topic: &str,
    partition: usize,
) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in folders(cluster, broker, topic, partition) {
        paths.extend(folder.read_dir()?.flatten().map(|entry| entry.path()));
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    paths.sort();
    Ok(paths)
}

/// The bytes of a replica's segments, one after another.
pub fn stored(cluster: &Cluster, broker: i32, topic: &str, partition: usize) -> Result<Vec<u8>> {
    let segments = segments(cluster, broker, topic, partition)?;
    Ok(segments.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Waits until all replicas are in sync, stops the cluster, and compares them byte for byte.
pub fn stop_and_compare_replicas(cluster: &mut Cluster, topics: &[&str]) -> Result<()> {
    let views: Vec<_> =
        topics.iter().map(|topic| cluster.await_in_sync(topic)).collect::<Result<_>>()?;
    cluster.stop(&cluster.healthy_brokers())?;
    for (topic, partitions) in topics.iter().zip(views) {
        for (index, partition) in partitions.iter().enumerate() {
            let first = stored(cluster, partition.replicas[0], topic, index)?;
            ensure!(!first.is_empty(), "{topic}-{index} has no records on disk");
            for &broker in &partition.replicas[1..] {
                let copy = stored(cluster, broker, topic, index)?;
                ensure!(
                    copy == first,
                    "{topic}-{index} differs on broker {broker}: {} bytes for {}, {partition:?}",
                    copy.len(),
                    first.len()
                );
            }
        }
    }
    Ok(())
}
