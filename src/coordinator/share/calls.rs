//! Reaching a share-partition's coordinator from any shard: through a mailbox if it is this broker.
//!
//! Each call is one attempt, and returns when its outcome is committed.

use std::collections::BTreeSet;
use std::rc::Rc;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::Request;

use super::resets::announce;
use super::{
    Delete, Initialize, Overlap, Read, SharePartitionKey, ShareState, ShareStates, Summarize,
    Summary, Wire, Write,
};
use crate::coordinator::peers::{self, Question};
use crate::coordinator::{InternalTopic, run, run_each};
use crate::shard::Shard;
use crate::types::{LeaderEpoch, Offset};

/// How many of a request's operations are under way together.
pub(super) const SERVED_AT_ONCE: usize = 2048;

/// About what a partition's entry and one of its batches take in a request.
pub(super) const ENTRY_BYTES: usize = 64;
const BATCH_BYTES: usize = 20;

/// After such an error the operation may have had its effect, and may be repeated.
pub fn is_retriable(error: ResponseError) -> bool {
    matches!(error, NotCoordinator | CoordinatorNotAvailable | CoordinatorLoadInProgress)
}

/// GROUP_ID_NOT_FOUND if the share-partition has no state. `end_of` says where a former leader's
/// epoch ends in the caller's log. What the state says of later offsets was about other records.
pub async fn read(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
    leader_epoch: LeaderEpoch,
    end_of: impl FnOnce(LeaderEpoch) -> Option<Offset>,
) -> Result<ShareState, ResponseError> {
    let former = summarize(shard, key.clone()).await?;
    let overlap =
        end_of(former.leader_epoch).map(|end| Overlap { epoch: former.leader_epoch, end });
    let state = call(shard, key.clone(), Read(leader_epoch, overlap)).await?;
    if state.state_epoch == former.state_epoch && state.start_offset < former.start_offset {
        let (text, from, to) = (key.text(), former.start_offset, state.start_offset);
        tracing::warn!(
            "The share-partition {text:?} goes back from {from} to {to}, where its log was cut"
        );
    }
    Ok(state)
}

pub async fn write(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
    leader_epoch: LeaderEpoch,
    change: ShareState,
) -> Result<(), ResponseError> {
    call(shard, key, Write(leader_epoch, change)).await
}

pub async fn summarize(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
) -> Result<Summary, ResponseError> {
    call(shard, key, Summarize).await
}

/// No leader has a former state in memory afterwards, not even one that an earlier attempt reset.
pub async fn initialize(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
    order: Initialize,
) -> Result<(), ResponseError> {
    call(shard, key.clone(), order).await?;
    announce(shard, key).await
}

/// No leader has the state in memory afterwards.
pub async fn delete(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
    order: Delete,
) -> Result<(), ResponseError> {
    call(shard, key.clone(), order).await?;
    announce(shard, key).await
}

async fn call<O: Wire>(
    shard: &Rc<Shard>,
    key: SharePartitionKey,
    operation: O,
) -> Result<O::Outcome, ResponseError> {
    let coordinator = InternalTopic::ShareState.leader(shard, key.text())?;
    if coordinator != shard.with_view(|_, config| config.node_id) {
        let answer = Box::pin(peers::ask(shard, coordinator, Call(key, operation))).await;
        return answer.unwrap_or(Err(CoordinatorNotAvailable));
    }
    let home = key.clone();
    run(shard, home.text(), move |states, turn| operation.apply(key, states, turn)).await?
}

/// Answers another broker's request. With a `refusal`, every partition gets that.
pub async fn serve<O: Wire>(
    shard: &Rc<Shard>,
    request: O::Request,
    refusal: Option<ResponseError>,
) -> <O::Request as Request>::Response {
    let (mut asked, mut outcomes) = (O::calls(&request).peekable(), Vec::new());
    let mut answered = BTreeSet::new();
    while asked.peek().is_some() {
        let (mut admissions, mut calls) = (Vec::new(), Vec::new());
        for (partition, call) in asked.by_ref().take(SERVED_AT_ONCE) {
            let admitted = refusal.map_or(call.ok_or(InvalidRequest), Err).and_then(|call| {
                if O::HAS_LARGE_OUTCOME && !answered.insert(call.0.clone()) {
                    return Err(CoordinatorNotAvailable);
                }
                calls.push(call);
                Ok(())
            });
            admissions.push((partition, admitted));
        }
        let results = run_each::<ShareStates, (SharePartitionKey, O), _, _>(
            shard,
            calls,
            |(key, _)| key.text(),
            |states, turn, (key, operation)| operation.apply(key, states, turn),
        );
        let mut results = results.await.into_iter();
        outcomes.extend(admissions.into_iter().map(|(partition, admitted)| {
            (partition, admitted.and_then(|()| results.next().expect("each call has a result")?))
        }));
    }
    O::response(outcomes.into_iter())
}

/// An operation for a coordinator on another broker.
pub(super) struct Call<O>(SharePartitionKey, O);

impl<O: Wire> Question for Call<O> {
    type Request = O::Request;
    type Answer = Result<O::Outcome, ResponseError>;

    const VERSION: i16 = O::VERSION;

    fn size_bytes(&self) -> usize {
        ENTRY_BYTES + self.0.group().len() + self.1.batch_count() * BATCH_BYTES
    }

    fn request(questions: Vec<Self>) -> O::Request {
        O::request(questions.into_iter().map(|Self(key, operation)| (key, operation)))
    }

    fn answers(response: <O::Request as Request>::Response) -> Vec<Self::Answer> {
        O::outcomes(response)
    }
}
