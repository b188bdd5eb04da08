//! Reading a shard's counters and state, for the metrics and the console. A reading is taken in
//! small pieces, between which the shard goes on with its work.

mod inquiry;
mod shares;
mod standings;

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;

pub use self::inquiry::{answer, ask_for_readings, is_inquiry};
pub use self::shares::share_standings;
use crate::coordinator;
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::Transactions;
use crate::metrics::{DiskReading, ReplicaReading, ShardReading};
use crate::network::Meter;
use crate::replication::Replica;
use crate::runtime::{self, fs};
use crate::shard::Shard;
use crate::storage::Store;
use crate::types::limits::MAX_SURVEYED_GROUP_ENTRIES;

/// How long a shard may take over its reading. It is above the waits inside one.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// How long a reading waits for a disk, another shard or another broker.
const INNER_PATIENCE: Duration = Duration::from_secs(2);

const REPLICAS_AT_ONCE: usize = 256;

/// What the shards of one broker are asked together.
#[derive(Clone)]
pub struct Survey {
    lists_members: bool,
    /// For groups, members and offsets. It is shared, since one shard may have nearly all of them.
    room: Arc<AtomicUsize>,
}

pub fn attachments(meter: Rc<Meter>) -> impl Iterator<Item = Box<dyn Any>> {
    inquiry::attachments().into_iter().chain([Box::new(meter) as Box<dyn Any>])
}

impl Survey {
    pub fn new(lists_members: bool) -> Self {
        Self { lists_members, room: Arc::new(MAX_SURVEYED_GROUP_ENTRIES.into()) }
    }

    pub async fn read(self, shard: Rc<Shard>) -> ShardReading {
        let (traffic, topics) = shard.traffic();
        let store = shard.stores.first();
        let mut reading = ShardReading {
            taken_ms: runtime::wall_clock_ms(),
            load: runtime::load(),
            requests: shard.attachment::<Rc<Meter>>().read(),
            traffic,
            topics,
            cache_used_bytes: store.map_or(0, Store::cache_used_bytes) as u64,
            cache_capacity_bytes: store.map_or(0, |store| store.tuning().cache_bytes) as u64,
            disks: shard.stores.iter().map(Store::reading).collect(),
            ..ShardReading::default()
        };
        for replicas in shard.replicas().chunks(REPLICAS_AT_ONCE) {
            let read = replicas.iter().map(|it| read_replica(&shard, it, &mut reading.disks));
            reading.replicas.extend(read);
            runtime::yield_now().await;
        }
        coordinator::browse(&shard, |machine: &Transactions, after| {
            machine.read_some(after, reading.taken_ms, &mut reading.transactions)
        })
        .await;
        self.read_groups(&shard, &mut reading).await;
        let spaces = read_spaces(&shard, &mut reading.disks);
        futures::future::join(spaces, standings::fill_in(&shard, &mut reading.groups)).await;
        reading
    }

    async fn read_groups(&self, shard: &Rc<Shard>, reading: &mut ShardReading) {
        let image = shard.image();
        coordinator::browse(shard, |machine: &Groups, after| {
            if reading.lacks_groups {
                return None;
            }
            let known = reading.groups.len();
            let last = machine.read_some(after, &image, self.lists_members, &mut reading.groups);
            let new = reading.groups[known..].iter();
            let entries = new.map(|group| 1 + group.members.len() + group.offsets.len()).sum();
            let take = |room: usize| room.checked_sub(entries);
            if self.room.try_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
                reading.groups.truncate(known);
                reading.lacks_groups = true;
            }
            last
        })
        .await;
    }
}

fn read_replica(shard: &Shard, replica: &Replica, disks: &mut [DiskReading]) -> ReplicaReading {
    let (log, partition, leads) = (&replica.log, replica.partition(), replica.leads());
    let (size_bytes, wanted) = (log.size_bytes(), partition.replication_factor());
    if let Some(place) = shard.stores.iter().position(|store| log.is_in(store)) {
        disks[place].log_bytes += size_bytes;
    }
    ReplicaReading {
        id: log.id(),
        leads,
        is_offline: log.check_readable().is_err() || replica.is_marked_offline(),
        is_under_replicated: leads && partition.isr.len() < wanted,
        is_under_minimum: leads && partition.isr.len() < replica.config().min_in_sync(wanted),
        start_offset: log.start_offset(),
        last_stable_offset: log.last_stable_offset(),
        high_watermark: log.high_watermark(),
        size_bytes,
    }
}

async fn read_spaces(shard: &Shard, disks: &mut [DiskReading]) {
    let stores = shard.stores.iter().filter(|_| shard.id.0 == 0);
    // A look at a disk that hangs would hold a thread for good.
    let stores = stores.zip(disks).filter(|(_, disk)| {
        !disk.has_failed && u128::from(disk.pending_write_micros) < INNER_PATIENCE.as_micros()
    });
    join_all(stores.map(async |(store, disk)| {
        let space = runtime::timeout(INNER_PATIENCE, fs::space(store.directory())).await;
        disk.space = space.and_then(Result::ok).map(|it| (it.total_bytes, it.available_bytes));
    }))
    .await;
}
