//! The fetch sessions that one shard holds. A session's id says which shard that is.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;

use super::session::{SLOT_BYTES, Session};
use crate::config::BrokerConfig;
use crate::runtime::{self, HashMap};
use crate::security::Principal;
use crate::types::ShardId;
use crate::types::limits::FETCH_SESSION_EVICTABLE_AFTER_MS;

const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// Clients that were refused a session ask again with each fetch.
const EVICTION_PAUSE: Duration = Duration::from_secs(1);

/// A few partitions, which are part of what any connection may cost.
const UNCOUNTED_FETCH_BYTES: usize = 2 << 10;

pub struct Sessions {
    shard: ShardId,
    shards: usize,
    max_count: usize,
    /// For the sessions, and half as much again for the fetches that wait without one.
    max_memory_bytes: usize,
    pub max_reply_bytes: usize,
    open: RefCell<HashMap<i32, Open>>,
    memory_bytes: Cell<usize>,
    /// What the fetches that have no session take while they wait.
    lodged_bytes: Cell<usize>,

    next_eviction: Cell<Instant>,
}

struct Open {
    /// To any other, the session does not exist.
    owner: Principal,
    session: Rc<RefCell<Session>>,
    next_epoch: i32,
    last_used: Instant,
}

pub(super) struct Lodging<'a>(&'a Cell<usize>, usize);

impl Drop for Lodging<'_> {
    fn drop(&mut self) {
        self.0.update(|lodged| lodged - self.1);
    }
}

/// Whether the request goes on with its session, rather than closing it.
pub fn resumes(fetch: &FetchRequest) -> bool {
    !matches!(fetch.session_epoch, OPENING_EPOCH | CLOSING_EPOCH)
}

/// Clients take an empty reply to mean that no session was opened.
pub fn open_none(fetch: &mut FetchRequest) {
    if fetch.session_epoch == OPENING_EPOCH {
        fetch.session_epoch = CLOSING_EPOCH;
    }
}

impl Sessions {
    pub fn new(
        shard: ShardId,
        shards: usize,
        config: &BrokerConfig,
        max_memory_bytes: usize,
    ) -> Self {
        Self {
            shard,
            shards,
            max_count: config.fetch_session_slots.div_ceil(shards),
            max_memory_bytes: max_memory_bytes / 2,

            max_reply_bytes: config.fetch_max_bytes,
            open: RefCell::default(),
            memory_bytes: Cell::new(0),
            lodged_bytes: Cell::new(0),

            next_eviction: Cell::new(runtime::now()),
        }
    }

    /// The session that serves a request, with the request applied to it.
    pub(super) fn enter(
        &self,
        principal: &Principal,
        fetch: &FetchRequest,
        uses_topic_ids: bool,
    ) -> Result<Rc<RefCell<Session>>, ResponseError> {
        if resumes(fetch) {
            return self.resume(principal, fetch, uses_topic_ids);
        }
        self.close_for(principal, fetch.session_id);
        let mut session = Session::default();
        session.uses_topic_ids = uses_topic_ids;
        session.apply(fetch);
        if fetch.session_epoch == CLOSING_EPOCH || !self.make_room(1, session.memory_bytes) {
            return Ok(Rc::new(RefCell::new(session)));
        }
        let id = self.unused_id();
        session.id = id;
        self.memory_bytes.update(|bytes| bytes + session.memory_bytes);
        let session = Rc::new(RefCell::new(session));
        self.open.borrow_mut().insert(
            id,
            Open {
                owner: principal.clone(),
                session: session.clone(),
                next_epoch: 1,
                last_used: runtime::now(),
            },
        );
        Ok(session)
    }

    /// `None` if there is no memory for a fetch to wait in.
    pub(super) fn lodge(&self, fetch: &FetchRequest) -> Option<Lodging<'_>> {
        let topics = fetch.topics.iter().filter(|_| !resumes(fetch));
        let bytes = topics.map(|it| it.partitions.len() * (SLOT_BYTES + it.topic.len())).sum();
        let bytes = if bytes <= UNCOUNTED_FETCH_BYTES { 0 } else { bytes };
        (self.lodged_bytes.get() + bytes <= self.max_memory_bytes / 2).then(|| {
            self.lodged_bytes.update(|lodged| lodged + bytes);
            Lodging(&self.lodged_bytes, bytes)
        })
    }

    fn resume(
        &self,
        principal: &Principal,
        fetch: &FetchRequest,
        uses_topic_ids: bool,
    ) -> Result<Rc<RefCell<Session>>, ResponseError> {
        let mut all = self.open.borrow_mut();
        let open = all.get_mut(&fetch.session_id).filter(|open| open.owner == *principal);
        let open = open.ok_or(ResponseError::FetchSessionIdNotFound)?;
        if open.next_epoch != fetch.session_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        let shared = open.session.clone();
        let mut session = shared.borrow_mut();
        if session.uses_topic_ids != uses_topic_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        (open.next_epoch, open.last_used) = (open.next_epoch % i32::MAX + 1, runtime::now());
        let bytes_before = session.memory_bytes;
        session.apply(fetch);
        self.memory_bytes.update(|bytes| bytes + session.memory_bytes - bytes_before);
        let (emptied, grown) = (session.is_empty(), session.memory_bytes > bytes_before);
        drop((all, session));

        if emptied {
            self.close(fetch.session_id);
        } else if grown && !self.make_room(0, 0) {
            self.close(fetch.session_id);
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        Ok(shared)
    }

    pub(super) fn close_for(&self, principal: &Principal, id: i32) {
        if self.open.borrow().get(&id).is_some_and(|open| open.owner == *principal) {
            self.close(id);
        }
    }

    fn close(&self, id: i32) {
        if let Some(open) = self.open.borrow_mut().remove(&id) {
            let mut session = open.session.borrow_mut();
            session.id = 0;
            session.end_turn();
            self.memory_bytes.update(|bytes| bytes - session.memory_bytes);
        }
    }

    fn make_room(&self, sessions: usize, bytes: usize) -> bool {
        let has_room = || {
            self.open.borrow().len() + sessions <= self.max_count
                && self.memory_bytes.get() + bytes <= self.max_memory_bytes
        };
        let now = runtime::now();
        if !has_room() && now >= self.next_eviction.get() {
            self.next_eviction.set(now + EVICTION_PAUSE);
            let lifetime = Duration::from_millis(FETCH_SESSION_EVICTABLE_AFTER_MS);
            let idle: Vec<_> = self
                .open
                .borrow()
                .iter()
                .filter(|(_, open)| open.last_used + lifetime < now)
                .map(|(&id, _)| id)
                .collect();
            idle.into_iter().for_each(|id| self.close(id));
        }
        has_room()
    }

    fn unused_id(&self) -> i32 {
        let rounds = i32::MAX as u64 / self.shards as u64 - 1;
        let draw =
            || ((1 + runtime::random_u64() % rounds) as usize * self.shards + self.shard.0) as i32;
        std::iter::repeat_with(draw)
            .find(|id| !self.open.borrow().contains_key(id))
            .expect("it never ends")
    }
}
