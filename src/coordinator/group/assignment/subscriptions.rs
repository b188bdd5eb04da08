//! The topics that one member wants, and those that its group wants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Matches, Tally};
use crate::coordinator::group::Id;
use crate::metadata::{Image, Topic};
use crate::types::limits::MAX_MATCHES_PER_GROUP;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    pub names: Arc<BTreeSet<Id>>,
    /// Empty for none.
    pub pattern: Id,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Subscriptions {
    /// Counts each member that names a topic, and each pattern that matches it.
    topics: Tally<Id>,
    pub patterns: Tally<Id>,
    matches: BTreeMap<Id, Matches>,
    /// Counts the members of each subscription that has a pattern.
    with_patterns: Tally<Subscription>,
    /// Counts the different subscriptions that have each pattern.
    variants: Tally<Id>,
    /// The topics that their patterns match, summed over them. An assignment visits each.
    match_total: usize,
}

impl Subscriptions {
    /// Returns whether the group's topics or patterns have changed.
    pub fn replace(&mut self, old: &Subscription, new: &Subscription) -> bool {
        if !new.pattern.is_empty() && self.with_patterns.replace([], [new.clone()]) {
            self.variants.replace([], [new.pattern.clone()]);
            self.match_total += self.match_count(&new.pattern);
        }
        if self.with_patterns.replace([old.clone()], []) {
            self.variants.replace([old.pattern.clone()], []);
            self.match_total -= self.match_count(&old.pattern);
        }
        let pattern = |of: &Subscription| Some(of.pattern.clone()).filter(|text| !text.is_empty());
        self.topics.replace(old.names.iter().cloned(), new.names.iter().cloned())
            | self.patterns.replace(pattern(old), pattern(new))
    }

    pub fn set_matches(&mut self, pattern: Id, matches: Option<Matches>) {
        let count = matches.as_ref().map_or(0, |new| new.topics.len());
        self.match_total = self.match_total_with(&pattern, count);
        let old = self.matches.remove(&pattern).unwrap_or_default();
        self.topics.replace(old.topics, matches.iter().flat_map(|new| &new.topics).cloned());
        self.matches.extend(matches.map(|matches| (pattern, matches)));
    }

    pub fn matches(&self, pattern: &str) -> Option<&Matches> {
        self.matches.get(pattern)
    }

    fn match_count(&self, pattern: &str) -> usize {
        self.matches(pattern).map_or(0, |matches| matches.topics.len())
    }

    fn match_total_with(&self, pattern: &str, match_count: usize) -> usize {
        let variants = self.variants.count(pattern);
        self.match_total - variants * self.match_count(pattern) + variants * match_count
    }

    pub fn has_room_for_matches(&self, pattern: &str, matches: &Matches) -> bool {
        self.match_total_with(pattern, matches.topics.len()) <= MAX_MATCHES_PER_GROUP
    }

    /// Whether a member may have `new`, instead of `old` if it has one.
    pub fn has_room_for(&self, old: Option<&Subscription>, new: &Subscription) -> bool {
        let last = old.filter(|&old| self.with_patterns.count(old) == 1);
        let freed = last.map_or(0, |old| self.match_count(&old.pattern));
        self.with_patterns.count(new) > 0
            || self.match_total - freed + self.match_count(&new.pattern) <= MAX_MATCHES_PER_GROUP
    }

    pub fn matched_patterns(&self) -> impl Iterator<Item = &Id> {
        self.matches.keys()
    }

    /// Whether any member wants the topic.
    pub fn include(&self, topic: &str) -> bool {
        self.topics.count(topic) > 0
    }

    pub fn wants(&self, member: &Subscription, topic: &str) -> bool {
        member.names.contains(topic)
            || self.matches(&member.pattern).is_some_and(|matches| matches.topics.contains(topic))
    }

    /// A topic that is both named and matched comes twice.
    pub fn topics_of<'a>(&'a self, member: &'a Subscription) -> impl Iterator<Item = &'a Id> {
        let matched = self.matches(&member.pattern).into_iter().flat_map(|found| &found.topics);
        member.names.iter().chain(matched)
    }

    /// The wanted topics that exist.
    pub fn existing<'a>(&self, image: &'a Image) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.topics.iter().filter_map(|(name, _)| image.topic(name))
    }

    /// Changes when a wanted topic is created, grown or deleted.
    pub fn metadata_hash(&self, image: &Image) -> i64 {
        metadata_hash(self.existing(image))
    }
}

pub fn metadata_hash<'a>(topics: impl Iterator<Item = &'a Arc<Topic>>) -> i64 {
    let terms = topics.map(|it| (it.id.digest() | 1).wrapping_mul(it.partitions.len() as i64));
    terms.fold(0, i64::wrapping_add)
}
