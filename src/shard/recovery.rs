//! Replaying every journal into the shards that now own its partitions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;

use super::{PerShard, Route, Shard, Update};
use crate::metadata::Image;
use crate::runtime;
use crate::storage::Log;
use crate::storage::recovery::{Entry, FoundFolder, SavedLog, StoredStream, Survey, find_folders};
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
        for run in &survey.runs {
            let replays = run.iter().cloned().enumerate().map(|(place, stream)| {
                let (plan, reader) = (plan.clone(), ShardId((store + place) % shard.count()));
                shard.call(reader, move |shard| replay(shard, store, stream, plan))
            });
            try_join_all(replays).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(directories).await?;
    try_join_all((0..surveys.len()).map(|store| check_folders(shard, store, &plan))).await?;
    Ok(())
}

async fn replay(
    shard: Rc<Shard>,
    store: usize,
    stream: StoredStream,
    plan: Arc<Plan>,
) -> Result<()> {
    let (saved, mut journal) = stream.open().await?;
    plan.deliver(&shard, store, saved, SavedLog::partition, |log, _, saved| {
        log.restore(saved);
        Ok(())
    })
    .await?;
    while let Some(entries) = journal.read_file().await? {
        let now_ms = runtime::wall_clock_ms();
        plan.deliver(&shard, store, entries, Entry::partition, move |log, route, entry| {
            Ok(log.replay(&entry, route.config.index_interval_bytes, now_ms)?)
        })
        .await?;
    }
    Ok(())
}

impl Plan {
    fn owner(&self, id: PartitionId) -> Option<ShardId> {
        Some(self.routes.get(&id.topic)?.locate(id.index).ok()?.1)
    }

    /// Applies each item to its partition's log, in order, on the shard that owns it.
    async fn deliver<T: Send + 'static>(
        self: &Arc<Self>,
        from: &Rc<Shard>,
        store: usize,
        items: Vec<T>,
        partition_of: fn(&T) -> PartitionId,
        apply: impl Fn(&Log, &Route, T) -> Result<()> + Clone + Send + 'static,
    ) -> Result<()> {
        let (mut sorted, count) = (PerShard::default(), items.len());
        for item in items {
            let id = partition_of(&item);
            match self.owner(id) {
                Some(owner) => sorted.push(owner, item, count),
                None if self.image.was_deleted(id.topic) => {}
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
            vec![items.into_iter().try_for_each(|item| {
                let id = partition_of(&item);
                let route = &plan.routes[&id.topic];
                apply(&*shard.recovered_log(store, id, &route.topic.name)?, route, item)
            })]
        });
        results.await.into_iter().collect()
    }
}

impl Shard {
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

async fn check_folders(shard: &Rc<Shard>, store: usize, plan: &Plan) -> Result<()> {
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
                by_owner[owner.0].insert(id, folder);
            }
            _ => folder.set_aside(false).await?,
        }
    }
    let checks = by_owner.into_iter().enumerate().map(|(owner, folders)| {
        shard.call(ShardId(owner), async move |shard: Rc<Shard>| {
            shard.stores[store].check_folders(folders).await
        })
    });
    try_join_all(checks).await?;
    Ok(())
}
