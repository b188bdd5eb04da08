//! The log directories as a whole: which one gets a new replica, and what the loss of one means.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::{pending, select_all, try_join_all};

use super::{Shard, Update};
use crate::runtime;
use crate::storage::{Home, Log, Store};
use crate::types::{PartitionId, ShardId};

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const ROOM_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Ten minutes by default.
const DELAYS_AFTER_LOW_ROOM: u32 = 20;

/// What a broker tells the controller of its replicas when it starts.
#[derive(Default)]
pub struct Losses {
    /// They are damaged, or may be in a directory that has failed.
    pub offline: Vec<PartitionId>,
    /// They may have been in a directory that has been abandoned, and begin again empty.
    pub lost: Vec<PartitionId>,
}

impl Shard {
    pub(super) fn new_log(&self, id: PartitionId, topic_name: &str) -> Rc<Log> {
        let preferred = self.placements.take_preferred(topic_name, id.index);
        let preferred = preferred.filter(|&place| !self.stores[place].has_failed());
        let place = match self.placements.home(id) {
            Home::In(place) => place,
            Home::Unknown => preferred.unwrap_or_else(|| self.emptiest_place()),
            Home::Missing | Home::Abandoned => self.failed_place(),
        };
        if !self.stores[place].has_failed() {
            self.placements.note_first_home(id, place);
        }
        if let Some(preferred) = preferred.filter(|&preferred| preferred != place) {
            self.ask_to_move(id, preferred);
        }
        self.stores[place].add_log(id, topic_name)
    }

    fn emptiest_place(&self) -> usize {
        // Each shard starts with another directory, so that small topics spread too.
        let places = (0..self.stores.len()).cycle().skip(self.id.0).take(self.stores.len());
        let load =
            |&place: &usize| (self.stores[place].has_failed(), self.stores[place].log_count());
        places.min_by_key(load).expect("there is a log directory")
    }

    /// A log in it is offline, so it can stand in for one that cannot be read.
    fn failed_place(&self) -> usize {
        self.stores
            .iter()
            .position(Store::has_failed)
            .expect("a missing directory has a failed store")
    }

    fn is_unavailable(&self, home: Home) -> bool {
        match home {
            Home::In(place) => self.stores[place].has_failed(),
            Home::Missing => true,
            Home::Unknown | Home::Abandoned => false,
        }
    }

    /// Follows recovery. `abandons` says whether a directory is being abandoned in this start.
    pub async fn count_losses(self: &Rc<Self>, first: &Update, abandons: bool) -> Losses {
        let placed = self.placements.homes().into_iter().map(|(id, _)| id.topic);
        let deleted: Vec<_> =
            placed.filter(|&topic| first.image.topic_by_id(topic).is_none()).collect();
        self.placements.forget_topics(&deleted);
        let (routes, node) = (Arc::new(first.routes.clone()), first.config.node_id);
        let by_shard = self.call_all(async move |shard: Rc<Shard>| {
            let mut losses = Losses::default();
            for route in routes.iter() {
                for (index, partition) in route.topic.partitions.iter().enumerate() {
                    if route.owners[index] == shard.id && partition.replicas.contains(&node) {
                        let id = PartitionId { topic: route.topic.id, index: index as i32 };
                        shard.account_for(id, &route.topic.name, abandons, &mut losses);
                    }
                }
            }
            losses
        });
        let (offline, lost): (Vec<_>, Vec<_>) =
            by_shard.await.into_iter().map(|it| (it.offline, it.lost)).unzip();
        Losses { offline: offline.concat(), lost: lost.concat() }
    }

    fn account_for(&self, id: PartitionId, topic_name: &str, abandons: bool, losses: &mut Losses) {
        let mut stores = self.stores.iter().enumerate();
        if let Some((place, log)) = stores.find_map(|(place, store)| Some((place, store.log(id)?)))
        {
            if !log.directory_has_failed() {
                self.placements.note_first_home(id, place);
            }
            return losses.offline.extend(log.check_readable().is_err().then_some(id));
        }
        // A crash can come before a replica's first home has been saved, so it may be anywhere.
        let home = self.placements.home(id);
        let may_be_anywhere = home == Home::Unknown;
        let has_failed = |place| self.placements.is_ours(place) && self.stores[place].has_failed();
        let any_is_unavailable =
            self.placements.lacks_directory() || (0..self.stores.len()).any(has_failed);
        if home == Home::Abandoned || (may_be_anywhere && abandons) {
            losses.lost.push(id);
        } else if self.is_unavailable(home) || (may_be_anywhere && any_is_unavailable) {
            self.stores[self.failed_place()].add_log(id, topic_name);
            losses.offline.push(id);
        }
    }

    /// Only once the controller knows that they are lost, since their empty logs then count.
    pub async fn rehome_lost_replicas(&self) -> Result<()> {
        self.rehome(|_, home| home == Home::Abandoned).await
    }

    async fn rehome(&self, is_homeless: impl Fn(PartitionId, Home) -> bool) -> Result<()> {
        let homeless =
            self.placements.homes().into_iter().filter(|&(id, home)| is_homeless(id, home));
        let working = (0..self.stores.len()).filter(|&place| !self.stores[place].has_failed());
        let homes: Vec<_> = homeless.map(|(id, _)| id).zip(working.cycle()).collect();
        if !homes.is_empty() {
            self.placements.save(&homes).await?;
        }
        Ok(())
    }

    /// On every shard.
    pub(super) async fn take_directory_offline(self: &Rc<Self>, place: usize) {
        self.call_all(async move |shard: Rc<Shard>| shard.stores[place].go_offline()).await;
    }

    pub(super) async fn fail_directory(self: &Rc<Self>, place: usize) {
        self.take_directory_offline(place).await;
        let ids = self.placements.suspects(place);
        if !ids.is_empty() && !self.stores.iter().all(Store::has_failed) {
            tracing::error!(
                "the log directory {:?} has failed. Repair it and restart the broker, or give it up \
                 with hotspool.abandoned.log.dirs={ids}",
                self.stores[place].directory()
            );
        }
    }

    /// Runs on one shard, and returns when the broker cannot go on.
    pub async fn watch_directories<T>(self: &Rc<Self>) -> Result<T> {
        let working = (0..self.stores.len()).filter(|&place| !self.stores[place].has_failed());
        let watches = working.map(async |place| {
            let failures = (0..self.count()).map(|id| {
                Box::pin(self.call(ShardId(id), async move |shard: Rc<Shard>| {
                    shard.stores[place].failure().await
                }))
            });
            select_all(failures).await;
            self.fail_directory(place).await;
            let directory = self.stores[place].directory();
            ensure!(!self.stores.iter().all(Store::has_failed), "every log directory has failed");
            ensure!(
                directory != self.config().metadata_log_dir,
                "{directory:?}, which holds the metadata, has failed"
            );
            Ok(())
        });
        let watching = async {
            try_join_all(watches).await?;
            pending().await
        };
        runtime::first(watching, self.keep_placements()).await
    }

    /// Runs on one shard. A move that is called off frees the room that it took, and would be begun
    /// again at once if the good news were not held back.
    pub(super) async fn report_room(&self) {
        let mut low_at = None;
        loop {
            runtime::sleep(ROOM_REPORT_INTERVAL).await;
            let (config, now) = (self.config(), runtime::now());
            low_at = self.stores.iter().any(Store::is_low_on_room).then_some(now).or(low_at);
            let is_low =
                low_at.is_some_and(|at| now - at <= DELAYS_AFTER_LOW_ROOM * config.balancing.delay);
            if self.image().broker(config.node_id).is_some_and(|it| it.is_low_on_room != is_low) {
                // The next round tries again.
                let _ = self.controller.report_room(is_low).await;
            }
        }
    }

    async fn keep_placements<T>(&self) -> Result<T> {
        if self.stores.len() == 1 {
            return pending().await;
        }
        let mut reviewed = (Arc::default(), 0);
        while !self.placements.is_in_doubt() {
            // For want of room, both are tried again.
            let _ = self.placements.save(&[]).await;
            let (image, node) = (self.image(), self.config().node_id);
            let failed = self.stores.iter().filter(|store| store.has_failed()).count();
            if failed > 0 && !(Arc::ptr_eq(&image, &reviewed.0) && failed == reviewed.1) {
                // A replica that has been reassigned away must not return to a failed directory.
                let has_left =
                    |id| image.partition(id).is_some_and(|it| !it.replicas.contains(&node));
                if self.rehome(|id, home| self.is_unavailable(home) && has_left(id)).await.is_ok() {
                    reviewed = (image, failed);
                }
            }
            runtime::sleep(SAVE_INTERVAL).await;
        }
        bail!("the directory that holds the metadata has failed")
    }
}
