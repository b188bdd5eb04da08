//! Counts how many members have each of some things.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

#[derive(Debug, PartialEq, Eq)]
pub struct Tally<Key>(BTreeMap<Key, usize>);

impl<Key> Default for Tally<Key> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Key: Ord> Tally<Key> {
    /// Counts `new` instead of `old`. Returns whether a key came or went.
    pub fn replace(
        &mut self,
        old: impl IntoIterator<Item = Key>,
        new: impl IntoIterator<Item = Key>,
    ) -> bool {
        let before = self.0.len();
        new.into_iter().for_each(|key| *self.0.entry(key).or_default() += 1);
        let most = self.0.len();
        for key in old {
            if let Entry::Occupied(mut count) = self.0.entry(key) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        before != most || most != self.0.len()
    }

    pub fn count<Sought: Ord + ?Sized>(&self, key: &Sought) -> usize
    where
        Key: Borrow<Sought>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// The keys in order, with their counts.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, usize)> {
        self.0.iter().map(|(key, &count)| (key, count))
    }
}
