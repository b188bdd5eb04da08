//! The share sessions of a broker. Each ends with the connection that opened it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};

use kafka_protocol::ResponseError::{self, *};

use super::line::Member;
use super::partition::Holder;
use super::queues;
use super::session::{NO_SLOT, Session};
use super::tour::Caller;
use crate::protocol::TopicKey;
use crate::runtime::Signal;
use crate::shard::{PerShard, Shard};
use crate::types::PartitionId;

/// About what a session costs, its group's id aside, and each of its partitions.
const SESSION_BYTES: usize = 640;
const SLOT_BYTES: usize = 160;

pub struct ShareSessions {
    max_count: usize,
    max_slots: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By group and member.
    open: BTreeMap<(Arc<str>, Arc<str>), Arc<Session>>,
    slots: usize,
    last_holder: u64,
}

impl ShareSessions {
    pub fn new(max_count: usize, max_memory_bytes: usize) -> Self {
        Self { max_count, max_slots: max_memory_bytes / SLOT_BYTES, table: Mutex::default() }
    }

    fn of(shard: &Shard) -> &Self {
        shard.attachment::<Arc<Self>>()
    }

    /// It is never locked while a session is.
    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("nothing panics under this lock")
    }
}

impl Table {
    /// Returns the partitions that the session had.
    fn remove(&mut self, session: &Session) -> Option<impl Iterator<Item = PartitionId> + use<>> {
        if session.member.is_closed.swap(true, SeqCst) {
            return None;
        }
        // Ends a fetch that waits.
        session.member.watcher.notify(NO_SLOT);
        self.open.remove(&(session.member.group.clone(), session.member_id.clone()));
        let mut state = session.state();
        self.slots -= std::mem::take(&mut state.counted);
        Some(state.take_partitions())
    }
}

/// Those that one connection has opened. Dropping it closes them.
pub struct OpenedSessions {
    shard: Rc<Shard>,
    opened: RefCell<Vec<Arc<Session>>>,
    has_hung_up: Arc<AtomicBool>,
    hang_up: Signal,
}

impl OpenedSessions {
    pub fn new(shard: Rc<Shard>) -> Self {
        let (opened, has_hung_up, hang_up) = Default::default();
        Self { shard, opened, has_hung_up, hang_up }
    }

    /// The connection's requests acquire nothing from here on. Their acknowledgements still count.
    pub fn note_hang_up(&self) {
        self.has_hung_up.store(true, SeqCst);
        self.hang_up.raise();
    }

    /// Resolves once, for the fetch that is in hand.
    pub async fn hang_up(&self) {
        self.hang_up.wait().await;
    }

    pub fn caller(&self, session: &Session) -> Caller {
        Caller { member: session.member.clone(), has_hung_up: self.has_hung_up.clone() }
    }

    /// A member that opens its session anew keeps its locks.
    pub fn open(&self, group: &str, member_id: &str) -> Result<Arc<Session>, ResponseError> {
        let (sessions, key) = (ShareSessions::of(&self.shard), (group.into(), member_id.into()));
        let table = &mut *sessions.table();
        let former = table.open.get(&key).cloned();
        former.as_ref().map(|former| table.remove(former));
        if table.open.len() >= sessions.max_count {
            return Err(ShareSessionLimitReached);
        }
        table.last_holder += 1;
        let holder = former.map_or(Holder(table.last_holder), |former| former.member.holder);
        let (watcher, is_waiting, is_closed) = Default::default();
        let member = Member { group: key.0.clone(), holder, watcher, is_waiting, is_closed };
        let session = Arc::new(Session::new(&self.shard, member, key.1.clone()));
        table.open.insert(key, session.clone());
        let mut opened = self.opened.borrow_mut();
        opened.retain(|session| !session.is_closed());
        opened.push(session.clone());
        Ok(session)
    }

    pub fn find(&self, group: &str, member_id: &str) -> Result<Arc<Session>, ResponseError> {
        let is_it = |session: &&Arc<Session>| {
            *session.member.group == *group
                && *session.member_id == *member_id
                && !session.is_closed()
        };
        let own = self.opened.borrow().last().filter(is_it).cloned();
        let any = || {
            let key = (group.into(), member_id.into());
            ShareSessions::of(&self.shard).table().open.get(&key).cloned()
        };
        own.or_else(any).ok_or(ShareSessionNotFound)
    }

    pub fn resume(
        &self,
        group: &str,
        member_id: &str,
        epoch: i32,
    ) -> Result<Arc<Session>, ResponseError> {
        let session = self.find(group, member_id)?;
        session.state().advance(epoch)?;
        Ok(session)
    }

    /// A session for whose partitions there is no room is closed.
    pub fn update(
        &self,
        session: &Session,
        added: impl Iterator<Item = PartitionId>,
        forgotten: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        let own_slots = (SESSION_BYTES + session.member.group.len()) / SLOT_BYTES;
        let mut state = session.state();
        added.for_each(|partition| state.add(partition));
        forgotten.for_each(|partition| state.forget(partition));
        if state.counted == own_slots + state.partition_count() {
            return Ok(());
        }
        drop(state);
        let sessions = ShareSessions::of(&self.shard);
        let (mut table, mut state) = (sessions.table(), session.state());
        if session.is_closed() {
            return Err(ShareSessionNotFound);
        }
        let slots = own_slots + state.partition_count();
        table.slots = table.slots - std::mem::replace(&mut state.counted, slots) + slots;
        if table.slots <= sessions.max_slots {
            return Ok(());
        }
        drop((table, state));
        self.close(session);
        Err(ShareSessionLimitReached)
    }

    /// Releases what the member holds of the session's partitions.
    pub fn close(&self, session: &Session) {
        let Some(partitions) = ShareSessions::of(&self.shard).table().remove(session) else {
            return;
        };
        let mut sorted = PerShard::default();
        let located = partitions.map(|it| self.shard.locate(&TopicKey::Id(it.topic), it.index));
        located.flatten().for_each(|(partition, owner)| sorted.push(owner, partition, 0));
        let member = session.member.clone();
        // Each shard does its part when the message arrives, and nobody waits for that.
        drop(sorted.send(&self.shard, move |shard, partitions| {
            let queues = partitions.into_iter().map(|it| queues::find(&shard, &member.group, it));
            queues.flatten().flatten().for_each(|queue| queue.release_all_of(&member));
            std::future::ready(Vec::<()>::new())
        }));
    }
}

impl Drop for OpenedSessions {
    fn drop(&mut self) {
        self.opened.take().iter().for_each(|session| self.close(session));
    }
}
