//! Writing transaction markers to this broker's partitions, on the shards that own them.

use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{PerShard, Shard};
use crate::protocol::TopicKey;
use crate::record::Marker;
use crate::replication::{Acks, Commit};
use crate::runtime;
use crate::types::PartitionId;
use crate::types::limits::MARKER_TIMEOUT_MS;

pub struct MarkerWrite {
    pub topic: TopicKey,
    pub index: i32,
    pub marker: Marker,
    pub transaction_version: i8,
}

/// With the place of its marker among all.
type Written = (usize, Result<(), ResponseError>);

impl Shard {
    /// Queues the markers at once, and returns the wait for their commits. The results are in the
    /// order of the markers.
    pub fn write_markers(
        self: &Rc<Self>,
        writes: Vec<MarkerWrite>,
    ) -> impl Future<Output = Vec<Result<(), ResponseError>>> + use<> {
        let (mut sorted, mut results) = (PerShard::default(), vec![Ok(()); writes.len()]);
        for (place, write) in writes.into_iter().enumerate() {
            match self.locate(&write.topic, write.index) {
                Ok((partition, owner)) => {
                    let marker = (place, partition, write.marker, write.transaction_version);
                    sorted.push(owner, marker, results.len());
                }
                Err(error) => results[place] = Err(error),
            }
        }
        let written = sorted.send(self, |shard, markers| append(&shard, markers));
        async move {
            written.await.into_iter().for_each(|(place, result)| results[place] = result);
            results
        }
    }
}

fn append(
    shard: &Shard,
    markers: Vec<(usize, PartitionId, Marker, i8)>,
) -> impl Future<Output = Vec<Written>> + use<> {
    let (now_ms, mut deadline) = (runtime::wall_clock_ms(), None);
    let commits = markers.into_iter().map(|(place, partition, marker, transaction_version)| {
        let commit = shard.replica(partition).and_then(|replica| {
            let appended = replica.append_marker(marker, transaction_version, now_ms)?;
            if replica.has_other_replicas() {
                let timeout = Duration::from_millis(MARKER_TIMEOUT_MS);
                deadline.get_or_insert_with(|| runtime::now() + timeout);
            }
            Ok(Commit::new(replica, appended))
        });
        (place, commit)
    });
    let commits: Vec<_> = commits.collect();
    async move {
        let mut results = Vec::with_capacity(commits.len());
        for (place, commit) in commits.into_iter().rev() {
            results.push((place, async { commit?.wait(Acks::All, deadline).await }.await));
        }
        results
    }
}
