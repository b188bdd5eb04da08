//! `/metrics`: the shards' readings, summed and written in Prometheus's format.

mod cluster;
mod groups;
mod machine;
mod serving;
mod sheet;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::future::join3;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::sheet::Sheet;
use super::node::Node;
use crate::metadata::Image;
use crate::metrics::{ReplicaReading, ShardReading};
use crate::quorum::Description;
use crate::runtime;
use crate::survey::Survey;
use crate::types::limits::MAX_SCRAPES_IN_MEMORY;
use crate::types::{NodeId, Offset, PartitionId, ShardId, TopicId};

pub struct Scraper {
    started_ms: i64,
    last: Option<Arc<Scrape>>,
    room: Arc<Semaphore>,
}

struct Scrape {
    node: NodeId,
    started_ms: i64,
    is_ready: bool,
    image: Arc<Image>,
    quorum: Option<Description>,
    shards: Vec<ShardReading>,
    stuck_shards: Vec<ShardId>,
    /// The last stable offsets that a transaction holds back, each with when it was first seen there.
    held_back: BTreeMap<PartitionId, (Offset, Instant)>,
}

/// Keeps its place until the last reader is done with it.
struct Text {
    text: String,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Scraper {
    pub fn new() -> Self {
        let room = Arc::new(Semaphore::new(MAX_SCRAPES_IN_MEMORY));
        Self { started_ms: runtime::wall_clock_ms(), last: None, room }
    }

    pub async fn scrape(&mut self, node: &Node) -> Option<Bytes> {
        let _place = self.room.clone().try_acquire_owned().ok()?;
        let (image, quorum, readings) =
            join3(node.image(), node.quorum(), node.readings(Survey::new(false))).await;
        let shards = readings.into_iter().enumerate();
        let shards: Vec<_> = shards.map(|(id, it)| it.unwrap_or_else(|| self.stale(id))).collect();
        let scrape = Arc::new(Scrape {
            node: node.config.node_id,
            started_ms: self.started_ms,
            is_ready: node.check_ready(&image).is_ok(),
            image,
            quorum,
            stuck_shards: node.stuck_shards(),
            held_back: self.held_back(&shards),
            shards,
        });
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self.last.insert(scrape).clone()));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        Some(Bytes::from_owner(Text { text, _place }))
    }

    /// For a shard that does not answer. Without its counters, every sum would seem to restart.
    fn stale(&self, shard: usize) -> ShardReading {
        let last = self.last.as_ref().map(|last| last.shards[shard].clone()).unwrap_or_default();
        let lacks_groups = last.lacks_groups || !last.groups.is_empty();
        ShardReading { groups: Vec::new(), lacks_groups, ..last }
    }

    fn held_back(&self, shards: &[ShardReading]) -> BTreeMap<PartitionId, (Offset, Instant)> {
        let replicas = shards.iter().flat_map(|shard| &shard.replicas);
        let held = replicas.filter(|it| it.leads && it.last_stable_offset < it.high_watermark);
        let held = held.map(|&ReplicaReading { id, last_stable_offset, .. }| {
            let known = self.last.as_ref().and_then(|last| last.held_back.get(&id).copied());
            let known = known.filter(|&(offset, _)| offset == last_stable_offset);
            (id, known.unwrap_or_else(|| (last_stable_offset, Instant::now())))
        });
        held.collect()
    }
}

impl Scrape {
    fn replicas(&self) -> impl Iterator<Item = &ReplicaReading> {
        self.shards.iter().flat_map(|shard| &shard.replicas)
    }

    /// `None` if it has just been created or deleted.
    fn topic_name(&self, id: TopicId) -> Option<&str> {
        Some(&self.image.topic_by_id(id)?.name)
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scrape").finish_non_exhaustive()
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut sheet = Sheet::new(encoder);
        for part in [cluster::write, serving::write, machine::write, groups::write] {
            part(self, &mut sheet)?;
        }
        let lacks_groups = self.shards.iter().any(|shard| shard.lacks_groups);
        let help = "1 if some topics or groups have been left out of this scrape.";
        sheet.gauge("hotspool_metrics_incomplete", help, sheet.is_cut_short() || lacks_groups)
    }
}
