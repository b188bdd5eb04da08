//! Fetch.
//!
//! A fetch runs on the shard that holds its session, and reads only the partitions that the request
//! or a log's watch has marked as changed. One without a session gets one for its own duration.

mod read;
mod session;
mod sessions;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;

pub use self::sessions::Sessions;

use self::read::{Outcome, read_changed};
use self::session::Session;
use crate::network::{Permit, Reply};
use crate::protocol::fetch::{FetchResponse, Part};
use crate::protocol::{BadRequest, Request};
use crate::runtime;
use crate::shard::Shard;
use crate::storage::Piece;
use crate::types::ShardId;

/// While a fetch has some bytes but too few, it looks again no more often than this.
const GATHERING_PAUSE: Duration = Duration::from_millis(2);

const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_REPLICA_STATE: i16 = 15;

type Response = FetchResponse<smallvec::SmallVec<[Piece; 1]>>;

/// What a request asks of all its partitions.
#[derive(Clone, Copy)]
struct Terms {
    max_bytes: usize,
    min_bytes: usize,
    max_wait: Duration,
    read_committed: bool,
    from_replica: bool,
}

pub async fn handle(
    shard: &Rc<Shard>,
    mut request: Request,
    permit: Permit,
) -> Result<Reply, BadRequest> {
    let fetch: FetchRequest = request.decode()?;
    (request.body, request.client_id) = Default::default();
    let home = match fetch.session_id {
        1.. => ShardId(fetch.session_id as usize % shard.count()),
        _ => shard.id,
    };
    let version = request.version;
    let answering = shard.call(home, move |shard| begin(shard, fetch, version));
    drop(permit);

    let mut reply = Reply::default();
    answering.await.encode(&request, |part| {
        reply.0.push(match part {
            Part::Encoded(bytes) => Piece::Memory(bytes),
            Part::Records(piece) => piece,
        });
    })?;
    Ok(reply)
}

/// Applies the request to its session at once, and returns the wait for the reply.
fn begin(shard: Rc<Shard>, fetch: FetchRequest, version: i16) -> impl Future<Output = Response> {
    let replica = if version >= FIRST_WITH_REPLICA_STATE {
        fetch.replica_state.replica_id
    } else {
        fetch.replica_id
    };
    let sessions = &shard.attachment::<super::ShardState>().sessions;
    let max_bytes = (fetch.max_bytes.max(0) as usize).min(sessions.max_reply_bytes);
    let terms = Terms {
        max_bytes,
        min_bytes: (fetch.min_bytes.max(0) as usize).min(max_bytes),
        max_wait: Duration::from_millis(fetch.max_wait_ms.max(0) as u64),
        read_committed: fetch.isolation_level == 1,
        from_replica: replica.0 >= 0,
    };
    let session = match fetch.isolation_level {
        0 | 1 => sessions.enter(&fetch, version >= FIRST_WITH_TOPIC_IDS),
        _ => Err(ResponseError::UnknownServerError),
    };
    async move {
        let gathered = async { gather(&shard, &*session?, terms).await };
        gathered.await.unwrap_or_else(|error| FetchResponse {
            error: Some(error),
            session_id: 0,
            partitions: Vec::new(),
        })
    }
}

async fn gather(
    shard: &Rc<Shard>,
    session: &RefCell<Session>,
    terms: Terms,
) -> Result<Response, ResponseError> {
    let (turn, watcher) = session.borrow().turn();
    let deadline = runtime::now() + terms.max_wait;
    let mut may_wait = !terms.max_wait.is_zero() && !session.borrow().is_empty();
    loop {
        let changed = session.borrow_mut().changed(turn)?;
        let outcomes = read_changed(shard, changed, terms, &watcher).await;
        session.borrow_mut().note_read(turn, &outcomes)?;

        let available =
            outcomes.iter().map(Outcome::available_bytes).fold(0, usize::saturating_add);
        if may_wait && available < terms.min_bytes {
            let more = async {
                if available > 0 {
                    runtime::sleep(GATHERING_PAUSE).await;
                }
                watcher.changed().await;
            };
            // After the deadline it reads once more, so that it holds no records while it waits.
            drop(outcomes);
            may_wait =
                runtime::timeout_at(deadline, more).await.is_some() && runtime::now() < deadline;
            continue;
        }
        return Ok(session.borrow_mut().respond(outcomes, terms.read_committed));
    }
}
