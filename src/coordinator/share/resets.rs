//! Telling a partition's replicas that a share-partition has been reset or deleted.
//!
//! A leader with nothing to deliver writes nothing, so the state epoch alone would never tell it.
//! The notice travels as a ReadShareGroupStateSummary with a tagged field.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse,
};

use super::calls::{ENTRY_BYTES, SERVED_AT_ONCE};
use super::{SharePartitionKey, Summarize, Summary, Wire};
use crate::coordinator::peers::{self, Question};
use crate::runtime;
use crate::shard::Shard;

const NOTICE_TAG: i32 = 10_000;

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
        peers::ask(shard, node, Notice(key.clone())).await == Some(true)
    });
    let all_have_heard = !join_all(notices).await.contains(&false);
    all_have_heard.then_some(()).ok_or(ResponseError::CoordinatorNotAvailable)
}

pub fn tells_of_resets(request: &ReadShareGroupStateSummaryRequest) -> bool {
    request.unknown_tagged_fields.contains_key(&NOTICE_TAG)
}

pub async fn hear_resets(
    shard: &Rc<Shard>,
    request: ReadShareGroupStateSummaryRequest,
) -> ReadShareGroupStateSummaryResponse {
    let mut keys = Summarize::calls(&request).filter_map(|(_, call)| Some(call?.0)).peekable();
    while keys.peek().is_some() {
        tell_shards(shard, keys.by_ref().take(SERVED_AT_ONCE).collect()).await;
        runtime::yield_now().await;
    }
    Summarize::response(Summarize::calls(&request).map(|(it, _)| (it, Ok(Summary::default()))))
}

async fn tell_shards(shard: &Rc<Shard>, keys: Arc<[SharePartitionKey]>) {
    let telling = shard.call_all(async move |shard: Rc<Shard>| {
        let ResetListener(listener) = shard.attachment();
        keys.iter().for_each(|key| listener(&shard, key));
    });
    telling.await;
}

pub(super) struct Notice(SharePartitionKey);

impl Question for Notice {
    type Request = ReadShareGroupStateSummaryRequest;
    /// Whether it was heard.
    type Answer = bool;

    const VERSION: i16 = <Summarize as Wire>::VERSION;

    fn size_bytes(&self) -> usize {
        ENTRY_BYTES + self.0.group().len()
    }

    fn request(questions: Vec<Self>) -> Self::Request {
        Summarize::request(questions.into_iter().map(|Self(key)| (key, Summarize)))
            .with_unknown_tagged_field(NOTICE_TAG, Bytes::new())
    }

    fn answers(response: ReadShareGroupStateSummaryResponse) -> Vec<bool> {
        Summarize::outcomes(response).iter().map(Result::is_ok).collect()
    }
}
