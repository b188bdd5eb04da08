//! Pure: a machine's deadlines, each under a key.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Debug)]
pub struct Timers<Key> {
    deadlines: BTreeMap<Key, Duration>,
    soonest_first: BTreeSet<(Duration, Key)>,
}

impl<Key> Default for Timers<Key> {
    fn default() -> Self {
        Self { deadlines: BTreeMap::new(), soonest_first: BTreeSet::new() }
    }
}

impl<Key: Ord + Clone> Timers<Key> {
    /// Replaces any deadline that the key has.
    pub fn set(&mut self, key: Key, deadline: Duration) {
        let mut entry = (deadline, key);
        if let Some(earlier) = self.deadlines.insert(entry.1.clone(), deadline) {
            entry.0 = earlier;
            self.soonest_first.remove(&entry);
        }
        self.soonest_first.insert((deadline, entry.1));
    }

    pub fn cancel(&mut self, key: &Key) {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.soonest_first.remove(&(deadline, key));
        }
    }

    pub fn is_set(&self, key: &Key) -> bool {
        self.deadlines.contains_key(key)
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.soonest_first.first().map(|(deadline, _)| *deadline)
    }

    /// Removes the key with the earliest deadline, if that has come.
    pub fn take_due(&mut self, now: Duration) -> Option<Key> {
        self.next_deadline().filter(|&deadline| deadline <= now)?;
        let (_, key) = self.soonest_first.pop_first()?;
        self.deadlines.remove(&key);
        Some(key)
    }
}
