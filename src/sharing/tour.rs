//! A request's way through the shards that own its partitions.
//!
//! Each shard hands what is left of the request to the next, and only then waits for its own commits.
//! So the limits of the request hold exactly, and the waits overlap.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, ready};
use kafka_protocol::ResponseError::{self, *};
use smallvec::SmallVec;

use super::line::Member;
use super::partition::{Acknowledgement, Appetite, Holder};
use super::queue::Queue;
use super::queues;
use super::session::Wanted;
use crate::config::DeliveryConfig;
use crate::protocol::ApiError;
use crate::protocol::share_fetch::Acquired;
use crate::runtime;
use crate::shard::Shard;
use crate::storage::Records;
use crate::types::limits::SHARE_COMMIT_TIMEOUT_MS;
use crate::types::{PartitionId, ShardId};

/// How many partitions are visited before the shard's other work gets a turn.
const STOPS_AT_ONCE: usize = 256;

/// A member on one connection.
#[derive(Clone)]
pub struct Caller {
    pub member: Arc<Member>,
    pub(super) has_hung_up: Arc<AtomicBool>,
}

/// What a request asks of all its partitions, less what it has got.
pub struct Errand {
    pub caller: Caller,
    pub appetite: Appetite,
    pub max_bytes: usize,
    /// It asks how much there is, and takes nothing.
    pub only_measures: bool,
}

pub struct Stop {
    pub partition: PartitionId,
    pub owner: ShardId,
    pub acknowledgements: Vec<Acknowledgement>,
    /// Set if it is to be fetched from.
    pub wanted: Option<Wanted>,
}

pub struct Report {
    pub partition: PartitionId,
    pub acknowledge_error: Option<ApiError>,
    pub fetched: Option<(Wanted, Fetched)>,
}

pub enum Fetched {
    Delivery {
        records: Records,
        acquired: Vec<Acquired>,
    },
    /// The member's watcher will hear when there is something.
    InLine,
    Measured {
        bytes: usize,
    },
    /// What it has next cannot join the records of other partitions, and is to begin a reply.
    CrowdedOut,
    /// Another try may yield more.
    Unfinished,
    Failed(ResponseError),
}

impl Caller {
    /// Then a delivery would count against records that nobody sees.
    pub fn is_gone(&self) -> bool {
        self.member.is_closed.load(SeqCst) || self.has_hung_up.load(SeqCst)
    }
}

impl Errand {
    pub fn new(caller: Caller, appetite: Appetite, max_bytes: usize) -> Self {
        Self { caller, appetite, max_bytes, only_measures: false }
    }

    fn is_spent(&self) -> bool {
        self.appetite.records <= 0 || self.max_bytes == 0 || self.caller.is_gone()
    }

    pub(super) fn take_in(
        &mut self,
        records: &Records,
        acquired: &[Acquired],
        config: &DeliveryConfig,
    ) {
        self.appetite = self.appetite.after(acquired, config);
        self.max_bytes = self.max_bytes.saturating_sub(records.bytes);
    }
}

/// Shards are visited in the order of their first stops. A stop that was only to be fetched from gets
/// no report if the errand is spent before.
pub fn tour(
    shard: &Rc<Shard>,
    errand: Errand,
    mut stops: Vec<Stop>,
) -> impl Future<Output = Vec<Report>> + use<> {
    if errand.is_spent() {
        stops.retain(|stop| !stop.acknowledgements.is_empty());
    }
    match stops.first().map(|stop| stop.owner) {
        Some(owner) => Either::Left(shard.call(owner, move |shard| visit(shard, errand, stops))),
        None => Either::Right(ready(Vec::new())),
    }
}

fn visit(
    shard: Rc<Shard>,
    mut errand: Errand,
    mut stops: Vec<Stop>,
) -> LocalBoxFuture<'static, Vec<Report>> {
    async move {
        let (now, caller) = (runtime::now(), errand.caller.clone());
        let is_spent = errand.is_spent();
        // All are opened first, so that new queues load side by side.
        let own = stops.extract_if(.., |stop| stop.owner == shard.id).map(|stop| {
            let (group, partition) = (&caller.member.group, stop.partition);
            let queue = match stop.wanted.filter(|_| !is_spent) {
                Some(_) => queues::open(&shard, group, partition),
                None => queues::find(&shard, group, partition)
                    .and_then(|queue| queue.ok_or(UnknownTopicOrPartition)),
            };
            (stop, queue)
        });
        let own = SmallVec::<[_; 2]>::from_iter(own);
        let (mut reports, mut commits) = (Vec::with_capacity(own.len()), SmallVec::<[_; 2]>::new());
        for (turn, (stop, queue)) in own.into_iter().enumerate() {
            let report = call_at(&shard, &mut errand, &stop, &queue, now).await;
            let has_acknowledged =
                !stop.acknowledgements.is_empty() && report.acknowledge_error.is_none();
            if let Ok(queue) = queue {
                queue.tend(now);
                if has_acknowledged || matches!(report.fetched, Some((_, Fetched::Delivery { .. })))
                {
                    let version = queue.partition.borrow().version();
                    commits.push((turn, queue, version, has_acknowledged));
                }
            }
            reports.push(report);
            if (turn + 1) % STOPS_AT_ONCE == 0 {
                runtime::yield_now().await;
            }
        }

        let onward = tour(&shard, errand, stops);
        let deadline = now + Duration::from_millis(SHARE_COMMIT_TIMEOUT_MS);
        for &(place, ref queue, version, has_acknowledged) in &commits {
            let outcome = runtime::timeout_at(deadline, queue.committed(version)).await;
            let failure = outcome.unwrap_or(Err(CoordinatorNotAvailable)).err();
            // The acknowledgements may yet be committed.
            if let Some(error) = failure.filter(|_| has_acknowledged) {
                reports[place].acknowledge_error = Some(for_clients(error).into());
            }
            if failure.is_some() {
                reports[place].take_back(queue, caller.member.holder, failure);
            }
        }
        reports.extend(onward.await);
        if caller.is_gone() {
            for (place, queue, ..) in commits {
                reports[place].take_back(&queue, caller.member.holder, None);
            }
        }
        reports
    }
    .boxed_local()
}

async fn call_at(
    shard: &Shard,
    errand: &mut Errand,
    stop: &Stop,
    queue: &Result<Rc<Queue>, ResponseError>,
    now: Instant,
) -> Report {
    let queue = queue.as_ref().map_err(|&error| error);
    let mut report = Report { partition: stop.partition, acknowledge_error: None, fetched: None };
    if !stop.acknowledgements.is_empty() {
        let queue = queue.map_err(|error| for_clients(error).into());
        let holder = errand.caller.member.holder;
        report.acknowledge_error =
            queue.and_then(|queue| queue.acknowledge(holder, &stop.acknowledgements, now)).err();
    }
    if let Some(wanted) = stop.wanted.filter(|_| !errand.is_spent()) {
        let was_loading = queue.is_ok_and(|queue| queue.is_loading());
        let fetched = match async { queue?.fetch(errand, wanted.token, now).await }.await {
            Ok(fetched) => fetched,
            Err(FencedStateEpoch) => Fetched::Unfinished,
            Err(NotLeaderOrFollower) if shard.next_owner(stop.partition).await.is_some() => {
                Fetched::Unfinished
            }
            Err(error) => Fetched::Failed(for_clients(error)),
        };
        // As from Kafka, records that had to wait for their load wait for no other.
        if was_loading && matches!(fetched, Fetched::Delivery { .. }) {
            errand.appetite.records = 0;
        }
        report.fetched = Some((wanted, fetched));
    }
    report
}

impl Report {
    /// For a delivery that was not committed in time, or that nobody waits for any more.
    fn take_back(&mut self, queue: &Queue, holder: Holder, failure: Option<ResponseError>) {
        if let Some((_, fetched)) = &mut self.fetched
            && let Fetched::Delivery { acquired, .. } = fetched
        {
            queue.partition.borrow_mut().take_back(holder, acquired);
            queue.tend(runtime::now());
            *fetched = match failure {
                None | Some(CoordinatorNotAvailable | FencedStateEpoch | NotLeaderOrFollower) => {
                    Fetched::Unfinished
                }
                Some(error) => Fetched::Failed(for_clients(error)),
            };
        }
    }
}

/// Java's consumer throws on a code that it does not expect.
fn for_clients(error: ResponseError) -> ResponseError {
    match error {
        FencedLeaderEpoch | FencedStateEpoch => NotLeaderOrFollower,
        NotLeaderOrFollower
        | UnknownTopicOrPartition
        | KafkaStorageError
        | CoordinatorNotAvailable => error,
        _ => UnknownServerError,
    }
}
