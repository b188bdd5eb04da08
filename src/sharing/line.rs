//! The members that wait for a queue's records, in the order in which they came.
//!
//! Only as many are woken as there are records for, and those records are kept for them for a moment.
//! So a record costs one wake-up, and a busy member cannot take everything before the others stir.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::partition::Holder;
use crate::storage::Watcher;

/// How long records are kept for a member that was woken and has not come.
const PATIENCE: Duration = Duration::from_millis(20);

/// What the shards see of a session.
pub struct Member {
    pub group: Arc<str>,
    pub holder: Holder,
    /// Its tokens are the places of the session's partitions.
    pub watcher: Arc<Watcher>,
    /// Whether it has a fetch that would come at once, and that no queue counts on yet.
    pub is_waiting: AtomicBool,
    pub is_closed: AtomicBool,
}

pub struct Ticket {
    pub member: Arc<Member>,
    pub token: u32,
    pub records: i64,
}

struct Promise {
    holder: Holder,
    records: i64,
    until: Instant,
}

#[derive(Default)]
pub struct Line {
    tickets: VecDeque<Ticket>,
    /// Oldest first.
    promises: Vec<Promise>,
    /// Those that wait for more records than there are. All are woken when there are more.
    onlookers: VecDeque<Ticket>,
    last_available: i64,
}

/// A session has one ticket in a list. One that has taken its place shares only its holder with it.
fn enter(tickets: &mut VecDeque<Ticket>, new: Ticket) {
    tickets.retain(|old| {
        let is_replaced = Arc::ptr_eq(&old.member, &new.member);
        // The session has moved the partition to another slot, and either may be the present one.
        if is_replaced && old.token != new.token {
            old.wake();
        }
        !is_replaced && old.is_valid()
    });
    tickets.push_back(new);
}

impl Ticket {
    fn is_valid(&self) -> bool {
        !self.member.is_closed.load(SeqCst)
    }

    fn wake(&self) {
        self.member.watcher.notify(self.token);
    }
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        (self.tickets.capacity() + self.onlookers.capacity()) * size_of::<Ticket>()
    }

    pub fn join(&mut self, ticket: Ticket) {
        enter(&mut self.tickets, ticket);
    }

    pub fn look_on(&mut self, ticket: Ticket) {
        enter(&mut self.onlookers, ticket);
    }

    pub fn is_deserted(&self) -> bool {
        !self.tickets.iter().chain(&self.onlookers).any(Ticket::is_valid)
    }

    /// Returns whether records were being kept for the member.
    pub fn redeem(&mut self, holder: Holder) -> bool {
        self.promises.extract_if(.., |promise| promise.holder == holder).count() > 0
    }

    /// Wakes members for `available` records. Returns whether any are left for whoever comes.
    pub fn call(&mut self, available: i64, now: Instant) -> bool {
        if std::mem::replace(&mut self.last_available, available) < available {
            self.onlookers.drain(..).for_each(|ticket| ticket.wake());
        }
        self.promises.retain(|promise| promise.until > now);
        let mut free = available - self.promises.iter().map(|it| it.records).sum::<i64>();
        while let Some(ticket) = self.tickets.pop_front_if(|_| free > 0) {
            let Ticket { ref member, records, .. } = ticket;
            if ticket.is_valid() && member.is_waiting.swap(false, SeqCst) {
                let until = now + PATIENCE;
                self.promises.push(Promise { holder: member.holder, records, until });
                free -= records;
            }
            ticket.wake();
        }
        free > 0
    }

    /// When those still in line may get what was kept for another.
    pub fn next_lapse(&self) -> Option<Instant> {
        self.promises.first().map(|promise| promise.until).filter(|_| !self.is_empty())
    }

    pub fn dismiss(&mut self) {
        self.tickets.drain(..).chain(self.onlookers.drain(..)).for_each(|ticket| ticket.wake());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each waits for ten records.
    fn line_of(count: u64) -> (Line, Vec<Arc<Member>>) {
        let members = Vec::from_iter((0..count).map(|number| {
            let (group, watcher, is_closed) = Default::default();
            let (holder, is_waiting) = (Holder(number), AtomicBool::new(true));
            Arc::new(Member { group, holder, watcher, is_waiting, is_closed })
        }));
        let mut line = Line::default();
        members
            .iter()
            .for_each(|it| line.join(Ticket { member: it.clone(), token: 0, records: 10 }));
        (line, members)
    }

    fn woken(members: &[Arc<Member>]) -> Vec<u64> {
        let woken = members.iter().filter(|member| !member.watcher.take_changes().is_empty());
        woken.map(|member| member.holder.0).collect()
    }

    #[test]
    fn only_as_many_are_woken_as_there_are_records_for_and_the_oldest_first() {
        let ((mut line, members), now) = (line_of(5), Instant::now());
        assert!(!line.call(11, now) && !line.call(20, now));
        assert_eq!(woken(&members), [0, 1]);
        assert!(line.redeem(Holder(0)) && !line.redeem(Holder(2)));
        assert!(line.call(41, now));
        assert_eq!(woken(&members), [2, 3, 4]);
    }

    #[test]
    fn nothing_is_kept_for_a_member_that_is_not_waiting_and_not_for_long_for_one_that_stays_away() {
        let ((mut line, members), now) = (line_of(3), Instant::now());
        members[0].is_waiting.store(false, SeqCst);
        line.call(1, now);
        assert_eq!(woken(&members), [0, 1]);
        line.call(1, line.next_lapse().unwrap());
        assert_eq!(woken(&members), [2]);
    }

    #[test]
    fn a_closed_session_takes_neither_the_place_nor_the_records_of_its_successor() {
        let (mut line, members) = line_of(1);
        let (group, watcher) = Default::default();
        let [is_waiting, is_closed] = [true; 2].map(AtomicBool::new);
        let former = Member { group, holder: Holder(0), watcher, is_waiting, is_closed };
        line.join(Ticket { member: Arc::new(former), token: 0, records: 10 });
        assert!(line.call(11, Instant::now()));
        assert_eq!(woken(&members), [0]);
    }
}
