//! Telling a partition's replicas that a share-partition has been reset or deleted.
//!
//! A leader with nothing to deliver writes nothing, so the state epoch alone would never tell it.

use std::rc::Rc;
use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::ResponseError;

use super::calls::SERVED_AT_ONCE;
use super::{ResetNotice, SharePartitionKey};
use crate::coordinator::peers;
use crate::runtime;
use crate::shard::Shard;

/// An attachment of the shard. It drops whatever the shard holds, or is reading, of the state.
pub struct ResetListener(pub fn(&Rc<Shard>, &SharePartitionKey));

/// A replica that is fenced does not lead, and reads the state anew if it comes to.
pub(super) async fn announce(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
) -> Result<(), ResponseError> {
    let (image, own) = (shard.image(), shard.config().node_id);
    let replicas = image.partition(key.partition).into_iter().flat_map(|it| it.replicas.iter());
    let live = replicas.copied().filter(|&node| image.broker(node).is_some_and(|it| !it.fenced));
    let notices = live.map(async |node| {
        if node == own {
            tell_shards(shard, Arc::new([key.clone()])).await;
            return true;
        }
        peers::ask(shard, node, ResetNotice::about(key.clone())).await == Some(true)
    });
    let all_have_heard = !join_all(notices).await.contains(&false);
    all_have_heard.then_some(()).ok_or(ResponseError::CoordinatorNotAvailable)
}

pub async fn hear_resets(shard: &Rc<Shard>, keys: impl Iterator<Item = SharePartitionKey>) {
    let mut keys = keys.peekable();
    while keys.peek().is_some() {
        tell_shards(shard, keys.by_ref().take(SERVED_AT_ONCE).collect()).await;
        runtime::yield_now().await;
    }
}

async fn tell_shards(shard: &Rc<Shard>, keys: Arc<[SharePartitionKey]>) {
    let telling = shard.call_all(async move |shard: Rc<Shard>| {
        let ResetListener(listener) = shard.attachment();
        keys.iter().for_each(|key| listener(&shard, key));
    });
    telling.await;
}
