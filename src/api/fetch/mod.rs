//! Fetch.
//!
//! A fetch runs on the shard that holds its session, and reads only the partitions that the request
//! or a log's watch has marked as changed. One without a session gets one for its own duration.

mod counting;
mod read;
mod session;
mod sessions;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::poll_fn;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchRequest};

pub use self::counting::count_sent;
pub use self::sessions::Sessions;

use self::read::{Outcome, read_changed};
use self::session::Session;
use super::access::Access;
use super::hints::Hints;
use super::{Context, DEBUGGING_REPLICA, ShardState};
use crate::network::{Permit, Reply};
use crate::protocol::fetch::{FIRST_WITH_HINTS, FIRST_WITH_READ_REPLICA, FetchResponse};
use crate::protocol::{BadRequest, Request};
use crate::quota::FetchAllowance;
use crate::runtime;
use crate::security::Requester;
use crate::shard::Shard;
use crate::storage::{Piece, Watcher};
use crate::types::limits::MAX_FETCH_WAIT_MS;
use crate::types::{BrokerEpoch, NodeId, ShardId};

/// While a fetch has some bytes but too few, it looks again no more often than this.
pub const GATHERING_PAUSE: Duration = Duration::from_millis(2);

/// About what a partition takes in a reply, beside its records.
pub const PARTITION_HEADER_BYTES: usize = 40;

const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_REPLICA_STATE: i16 = 15;

type Response = FetchResponse<smallvec::SmallVec<[Piece; 1]>>;

/// What a request asks of all its partitions.
#[derive(Clone)]
struct Terms {
    max_bytes: usize,
    min_bytes: usize,
    max_wait: Duration,
    read_committed: bool,
    reader: Reader,
}

#[derive(Clone)]
enum Reader {
    Follower(NodeId, BrokerEpoch),
    Consumer {
        /// Whether it can be served by a follower.
        reads_any_replica: bool,
        /// Set if it is to be sent to a replica in its rack.
        rack: Option<Arc<str>>,
    },
}

pub async fn handle(
    context: &Context,
    mut request: Request,
    permit: Permit,
) -> Result<Reply, BadRequest> {
    let Context { shard, listener, .. } = context;
    let mut fetch: FetchRequest = request.decode()?;
    let (version, is_follower) = (request.version, fetch.replica_state.replica_id.0 >= 0);
    context.put_under_quotas(&request, is_follower);
    (request.body, request.client_id) = Default::default();
    let allowance = context.quotas.fetch_allowance();
    match allowance {
        FetchAllowance::Unlimited => {}
        FetchAllowance::Bytes(bytes) => fetch.max_bytes = fetch.max_bytes.min(bytes),
        FetchAllowance::Withheld => sessions::open_none(&mut fetch),
    }
    let is_withheld = matches!(allowance, FetchAllowance::Withheld);
    let ShardState { connections, sessions, .. } = shard.attachment();
    let is_for_follower = is_follower && context.is_between_brokers();
    if !is_for_follower {
        let room_bytes = connections.replies.fetch_room_bytes().clamp(1, i32::MAX as usize);
        fetch.max_bytes = fetch.max_bytes.min(room_bytes as i32);
    }
    // It counts either there or as a request, which must not be held for long.
    let lodging = sessions.lodge(&fetch);
    if lodging.is_none() && !is_for_follower {
        fetch.max_wait_ms = 0;
    }
    let mut home = match fetch.session_id {
        1.. => ShardId(fetch.session_id as usize % shard.count()),
        _ => shard.id,
    };
    // Only a session that is counted may keep a fetch waiting where its connection cannot end it.
    if home != shard.id && !sessions::resumes(&fetch) {
        let (id, principal) =
            (std::mem::take(&mut fetch.session_id), context.session.principal.clone());
        shard
            .call(home, async move |shard: Rc<Shard>| {
                shard.attachment::<ShardState>().sessions.close_for(&principal, id)
            })
            .await;
        home = shard.id;
    }
    let (requester, is_between_brokers) = (context.requester.clone(), context.is_between_brokers());
    let answering = shard.call(home, move |shard| {
        begin(shard, fetch, version, requester, is_between_brokers, is_withheld)
    });
    let _permit = lodging.is_none().then_some(permit);

    let mut response = answering.await;
    counting::count(shard, &response, is_follower);
    let mut hints = Hints::new(shard, *listener);
    for partition in response.partitions.iter_mut().filter(|_| version >= FIRST_WITH_HINTS) {
        partition.current_leader =
            partition.error.and_then(|error| hints.after(error, &partition.topic, partition.index));
    }
    // Brokers know each other's addresses.
    let endpoints = if is_follower { &[][..] } else { &hints.endpoints };
    context.quotas.charge_fetched(|| {
        response.partitions.iter().map(|it| PARTITION_HEADER_BYTES + it.records_bytes).sum()
    });
    request.throttle_time_ms = context.quotas.throttle_ms();
    let mut reply = Reply { pieces: Vec::new(), is_for_follower };
    response.encode(&request, endpoints, |part| reply.push(part))?;
    Ok(reply)
}

/// Applies the request to its session at once, and returns the wait for the reply.
fn begin(
    shard: Rc<Shard>,
    fetch: FetchRequest,
    version: i16,
    requester: Requester,
    is_between_brokers: bool,
    is_withheld: bool,
) -> impl Future<Output = Response> {
    let replica = if version >= FIRST_WITH_REPLICA_STATE {
        fetch.replica_state.replica_id
    } else {
        fetch.replica_id
    };
    let sessions = &shard.attachment::<ShardState>().sessions;
    let max_bytes = (fetch.max_bytes.max(0) as usize).min(sessions.max_reply_bytes);
    let terms = Terms {
        max_bytes,
        min_bytes: (fetch.min_bytes.max(0) as usize).min(max_bytes),
        max_wait: Duration::from_millis((fetch.max_wait_ms.max(0) as u64).min(MAX_FETCH_WAIT_MS)),
        read_committed: fetch.isolation_level == 1,
        reader: match replica.0 {
            0.. => {
                let (node, run) =
                    (NodeId(replica.0), BrokerEpoch(fetch.replica_state.replica_epoch));
                // Whoever passes for a follower can have records acknowledged that no follower holds.
                let epoch = shard.with_view(|image, _| image.broker(node).map(|it| it.epoch));
                let is_broker = is_between_brokers && epoch == Some(run);
                Reader::Follower(if is_broker { node } else { NodeId::NONE }, run)
            }
            id => Reader::Consumer {
                reads_any_replica: version >= FIRST_WITH_READ_REPLICA || id == DEBUGGING_REPLICA,
                rack: (!fetch.rack_id.is_empty() && reads_by_rack(&shard))
                    .then(|| fetch.rack_id.as_str().into()),
            },
        },
    };
    let session = match fetch.isolation_level {
        0 | 1 => sessions.enter(&requester.principal, &fetch, version >= FIRST_WITH_TOPIC_IDS),
        _ => Err(ResponseError::UnknownServerError),
    };
    let session = session.map(|session| (session.borrow().turn(), session.clone()));
    async move {
        let gathered = async {
            let (turn, session) = session?;
            if is_withheld {
                return Ok(session.borrow_mut().respond(Vec::new()));
            }
            gather(&shard, &requester, &session, turn, &terms).await
        };
        gathered.await.unwrap_or_else(|error| FetchResponse {
            error: Some(error),
            session_id: 0,
            partitions: Vec::new(),
        })
    }
}

fn reads_by_rack(shard: &Shard) -> bool {
    shard.with_view(|_, config| config.rack_aware_reads)
}

async fn gather(
    shard: &Rc<Shard>,
    requester: &Requester,
    session: &RefCell<Session>,
    (turn, watcher): (u64, Arc<Watcher>),
    terms: &Terms,
) -> Result<Response, ResponseError> {
    // Consumers that read from a follower see only as far as it has been told.
    let wants_watermarks = matches!(terms.reader, Reader::Follower(..)) && reads_by_rack(shard);
    let deadline = runtime::now() + terms.max_wait;
    let mut may_wait = !terms.max_wait.is_zero() && !session.borrow().is_empty();

    loop {
        // Anew at each read, so that a right which was revoked during the wait yields no records.
        let access = Access::new(shard, requester, ApiKey::Fetch);
        let changed = session.borrow_mut().changed(turn, access.generation())?;
        let outcomes = read_changed(shard, access, changed, terms, &watcher).await;
        let has_news = session.borrow_mut().note_read(turn, &outcomes)?;

        let available =
            outcomes.iter().map(Outcome::available_bytes).fold(0, usize::saturating_add);
        if may_wait && !(has_news && wants_watermarks) && available < terms.min_bytes {
            let more = async {
                if available > 0 {
                    runtime::sleep(GATHERING_PAUSE).await;
                }
                let is_replaced = |_: &mut std::task::Context| {
                    session.borrow().check_turn(turn).map_or(Poll::Ready(()), |()| Poll::Pending)
                };
                runtime::first(poll_fn(is_replaced), watcher.changed()).await;
            };
            // After the deadline it reads once more, so that it holds no records while it waits.
            drop(outcomes);
            may_wait =
                runtime::timeout_at(deadline, more).await.is_some() && runtime::now() < deadline;
            continue;
        }
        return Ok(session.borrow_mut().respond(outcomes));
    }
}
