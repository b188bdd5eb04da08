//! The partitions that a shard owns.

use std::cmp::Ordering;
use std::rc::Rc;
use std::sync::Arc;

use futures::{StreamExt, stream};
use kafka_protocol::ResponseError;

use super::{LocalRoute, Shard, Update};
use crate::storage::Log;
use crate::types::{LeaderEpoch, PartitionId};

const REMOVALS_AT_ONCE: usize = 16;

pub(super) struct OwnedTopic {
    route: LocalRoute,
    /// By partition.
    logs: Vec<Option<Rc<Log>>>,
}

/// A partition that this shard leads.
pub struct Leader {
    pub log: Rc<Log>,
    pub epoch: LeaderEpoch,
    pub route: LocalRoute,
}

impl Leader {
    /// Compares the epoch that a client believes in, if it gave one, with the true one.
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), ResponseError> {
        match claimed.cmp(&self.epoch) {
            _ if claimed == LeaderEpoch::NONE => Ok(()),
            Ordering::Equal => Ok(()),
            Ordering::Less => Err(ResponseError::FencedLeaderEpoch),
            Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
        }
    }
}

impl Shard {
    #[inline]
    pub fn leader(&self, id: PartitionId) -> Result<Leader, ResponseError> {
        let owned = self.owned.borrow();
        let index = id.index as usize;
        let found =
            owned.get(&id.topic).and_then(|topic| Some((topic, topic.logs.get(index)?.as_ref()?)));
        let (topic, log) = found.ok_or(ResponseError::UnknownTopicOrPartition)?;
        log.check_readable()?;
        let epoch = topic.route.topic.partitions[index].leader_epoch;
        Ok(Leader { log: log.clone(), epoch, route: topic.route.clone() })
    }

    /// The first step of an update: drops the logs of deleted topics, and opens those of new ones.
    pub(super) async fn adopt(&self, update: &Update) {
        let deleted = update.deleted.iter().filter_map(|id| self.owned.borrow_mut().remove(id));
        let logs: Vec<_> = deleted.flat_map(|topic| topic.logs).flatten().collect();
        stream::iter(logs).for_each_concurrent(REMOVALS_AT_ONCE, Log::remove).await;

        let mut owned = self.owned.borrow_mut();
        for route in &update.routes {
            let mut logs =
                owned.remove(&route.topic.id).map(|topic| topic.logs).unwrap_or_default();
            for (index, &owner) in route.owners.iter().enumerate().skip(logs.len()) {
                let id = PartitionId { topic: route.topic.id, index: index as i32 };
                logs.push((owner == self.id).then(|| self.open_log(id, &route.topic.name)));
            }
            owned.insert(route.topic.id, OwnedTopic { route: Rc::new(Arc::clone(route)), logs });
        }
    }

    /// The log that recovery found, or a new one in the directory that has the fewest.
    fn open_log(&self, id: PartitionId, topic_name: &str) -> Rc<Log> {
        self.stores.iter().find_map(|store| store.log(id)).unwrap_or_else(|| {
            // Each shard starts with another directory, so that small topics spread too.
            let stores = self.stores.iter().cycle().skip(self.id.0).take(self.stores.len());
            let store = stores.min_by_key(|store| (store.has_failed(), store.log_count()));
            store.expect("there is a log directory").add_log(id, topic_name)
        })
    }
}
