//! Replaying every journal into the shards that now own its partitions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;

use super::{PerShard, Route, Shard, Update};
use crate::metadata::Image;
use crate::runtime;
use crate::storage::recovery::{Entry, FoundFolder, SavedLog, StoredStream, Survey, find_folders};
use crate::storage::{Home, Log, StorageError, Store};
use crate::types::{PartitionId, ShardId, TopicId};

/// What every shard needs to know during recovery.
struct Plan {
    image: Arc<Image>,
    routes: BTreeMap<TopicId, Arc<Route>>,
}

/// `surveys` are in the order of `log.dirs`, and `update` is the first.
pub async fn recover(shard: &Rc<Shard>, surveys: &[Survey], update: &Update) -> Result<()> {
    let routes = update.routes.iter().map(|route| (route.topic.id, route.clone())).collect();
    let plan = Arc::new(Plan { image: update.image.clone(), routes });
    let directories = surveys.iter().enumerate().map(async |(store, survey)| {
        if let Some(fault) = &survey.fault {
            return fail(shard, store, fault).await;
        }
        let replaying = async {
            for run in &survey.runs {
                replay_run(shard, store, run.clone(), &plan).await?;
            }
            Ok(())
        };
        confine(shard, store, replaying).await
    });
    join_all(directories).await.into_iter().collect::<Result<()>>()?;

    let checks =
        (0..surveys.len()).map(|store| confine(shard, store, check_folders(shard, store, &plan)));
    let leftovers = join_all(checks).await.into_iter().collect::<Result<Vec<_>>>()?;
    for (store, leftovers) in leftovers.into_iter().enumerate() {
        confine(shard, store, clear_away(shard, leftovers)).await?;
    }
    Ok(())
}

/// Runs a step unless its directory has failed. An error of the disk fails that directory alone.
async fn confine<T: Default>(
    shard: &Rc<Shard>,
    store: usize,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    if shard.stores[store].has_failed() {
        return Ok(T::default());
    }
    match step.await {
        Err(error) if error.downcast_ref().is_some_and(|it: &StorageError| !it.is_shortage()) => {
            fail(shard, store, &error.to_string()).await.map(|()| T::default())
        }
        result => result,
    }
}

async fn fail(shard: &Rc<Shard>, store: usize, fault: &str) -> Result<()> {
    shard.fail_directory(store).await;
    ensure!(
        !shard.stores.iter().all(Store::has_failed),
        "{fault}. No log directory is left. Restore it; or, if its partitions have replicas on \
         other brokers, empty every data directory of this node, and they are rebuilt"
    );
    tracing::error!("{fault}");
    Ok(())
}

/// A log that has changed shards goes on in another stream, in a later generation. So a stream is
/// read again for as long as some of its entries have come too early.
async fn replay_run(
    shard: &Rc<Shard>,
    store: usize,
    mut streams: Vec<StoredStream>,
    plan: &Arc<Plan>,
) -> Result<()> {
    let mut restores = true;
    while !streams.is_empty() {
        let replays = streams.iter().cloned().enumerate().map(|(place, stream)| {
            let (plan, reader) = (plan.clone(), ShardId((store + place) % shard.count()));
            shard.call(reader, move |shard| replay(shard, store, stream, plan, restores))
        });
        let are_done = join_all(replays).await.into_iter().collect::<Result<Vec<_>>>()?;
        let mut are_done = are_done.into_iter();
        streams.retain(|_| are_done.next() == Some(false));
        restores = false;
        shard
            .call_all(async move |shard: Rc<Shard>| {
                shard.stores[store].logs().iter().for_each(|log| log.enter_next_generation());
            })
            .await;
    }
    Ok(())
}

/// Returns whether no entry has come too early.
async fn replay(
    shard: Rc<Shard>,
    store: usize,
    stream: StoredStream,
    plan: Arc<Plan>,
    restores: bool,
) -> Result<bool> {
    let (mut saved, mut journal) = stream.open().await?;
    saved.retain(|_| restores);
    plan.deliver(&shard, store, saved, SavedLog::partition, |log, _, saved| {
        log.restore(saved);
        Ok(true)
    })
    .await?;
    let mut is_done = true;
    while let Some(entries) = journal.read_file().await? {
        let now_ms = runtime::wall_clock_ms();
        is_done &= plan
            .deliver(&shard, store, entries, Entry::partition, move |log, route, entry| {
                Ok(log.replay(&entry, route.config.index_interval_bytes, now_ms)?)
            })
            .await?;
    }
    Ok(is_done)
}

impl Plan {
    fn owner(&self, id: PartitionId) -> Option<ShardId> {
        Some(self.routes.get(&id.topic)?.locate(id.index).ok()?.1)
    }

    /// Applies each item to its partition's log, in order, on the shard that owns it. Returns
    /// whether `apply` has taken all.
    async fn deliver<T: Send + 'static>(
        self: &Arc<Self>,
        from: &Rc<Shard>,
        store: usize,
        items: Vec<T>,
        partition_of: fn(&T) -> PartitionId,
        apply: impl Fn(&Log, &Route, T) -> Result<bool> + Clone + Send + 'static,
    ) -> Result<bool> {
        let (mut sorted, count) = (PerShard::default(), items.len());
        for item in items {
            let id = partition_of(&item);
            match self.owner(id) {
                Some(_) if from.belongs_elsewhere(id, store) => {}
                Some(owner) => sorted.push(owner, item, count),
                None if self.image.was_deleted(id.topic) => {}
                // Its folder is set aside.
                None if self.image.may_have_forgotten_deletions() => {}
                None => bail!(
                    "{:?} holds partition {} of the topic {}, which the metadata log does not know. \
                     Restore the metadata log that goes with it",
                    from.stores[store].directory(),
                    id.index,
                    id.topic
                ),
            }
        }
        let plan = self.clone();
        let results = sorted.send(from, async move |shard: Rc<Shard>, items: Vec<T>| {
            vec![items.into_iter().try_fold(true, |took_all, item| {
                let id = partition_of(&item);
                let route = &plan.routes[&id.topic];
                let log = shard.recovered_log(store, id, &route.topic.name)?;
                anyhow::Ok(apply(&log, route, item)? && took_all)
            })]
        });
        results.await.into_iter().try_fold(true, |took_all, took| Ok(took? && took_all))
    }
}

impl Shard {
    /// Then all that this directory has of the partition is left over from a move.
    fn belongs_elsewhere(&self, id: PartitionId, store: usize) -> bool {
        ![Home::Unknown, Home::In(store)].contains(&self.placements.home(id))
    }

    fn recovered_log(&self, store: usize, id: PartitionId, topic_name: &str) -> Result<Rc<Log>> {
        if let Some(log) = self.stores[store].log(id) {
            return Ok(log);
        }
        ensure!(
            self.stores.iter().all(|store| store.log(id).is_none()),
            "partition {} of {topic_name:?} is in two log directories, one of them {:?}",
            id.index,
            self.stores[store].directory()
        );
        Ok(self.stores[store].add_log(id, topic_name))
    }
}

type Leftover = (PartitionId, ShardId, FoundFolder);

async fn check_folders(shard: &Rc<Shard>, store: usize, plan: &Plan) -> Result<Vec<Leftover>> {
    let mut leftovers = Vec::new();
    let mut by_owner: Vec<BTreeMap<PartitionId, FoundFolder>> =
        (0..shard.count()).map(|_| BTreeMap::new()).collect();
    for folder in find_folders(shard.stores[store].directory()).await? {
        let named = plan
            .image
            .topic(&folder.topic_name)
            .map(|topic| PartitionId { topic: topic.id, index: folder.index });
        let named = named.and_then(|id| Some((id, plan.owner(id)?)));
        match (folder.topic, named) {
            (Some(topic), _) if plan.image.was_deleted(topic) => folder.delete().await?,
            // A crash can come between making a folder and naming its topic in it.
            (topic, Some((id, owner))) if topic.is_none_or(|topic| topic == id.topic) => {
                if shard.belongs_elsewhere(id, store) {
                    leftovers.push((id, owner, folder));
                } else {
                    by_owner[owner.0].insert(id, folder);
                }
            }
            _ => folder.set_aside(false).await?,
        }
    }
    let checks = by_owner.into_iter().enumerate().map(|(owner, folders)| {
        shard.call(ShardId(owner), async move |shard: Rc<Shard>| {
            shard.stores[store].check_folders(folders).await
        })
    });
    join_all(checks).await.into_iter().collect::<Result<(), _>>()?;
    Ok(leftovers)
}

/// A leftover is deleted only if the copy that counts is there.
async fn clear_away(shard: &Rc<Shard>, leftovers: Vec<Leftover>) -> Result<()> {
    for (id, owner, folder) in leftovers {
        let is_spare = shard.call(owner, async move |shard: Rc<Shard>| {
            shard
                .stores
                .iter()
                .filter_map(|store| store.log(id))
                .any(|log| log.check_readable().is_ok())
        });
        if is_spare.await { folder.delete().await? } else { folder.set_aside(true).await? }
    }
    Ok(())
}
