//! The topics that one member wants, and those that its group wants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Matches, Tally};
use crate::coordinator::group::Id;
use crate::metadata::{Image, Topic};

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
}

impl Subscriptions {
    /// Returns whether the group's topics or patterns have changed.
    pub fn replace(&mut self, old: &Subscription, new: &Subscription) -> bool {
        let pattern = |of: &Subscription| Some(of.pattern.clone()).filter(|text| !text.is_empty());
        self.topics.replace(old.names.iter().cloned(), new.names.iter().cloned())
            | self.patterns.replace(pattern(old), pattern(new))
    }

    pub fn set_matches(&mut self, pattern: Id, matches: Option<Matches>) {
        let old = self.matches.remove(&pattern).unwrap_or_default();
        self.topics.replace(old.topics, matches.iter().flat_map(|new| &new.topics).cloned());
        self.matches.extend(matches.map(|matches| (pattern, matches)));
    }

    pub fn matches(&self, pattern: &str) -> Option<&Matches> {
        self.matches.get(pattern)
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
        let topics = self.existing(image);
        let terms = topics.map(|it| (it.id.digest() | 1).wrapping_mul(it.partitions.len() as i64));
        terms.fold(0, i64::wrapping_add)
    }
}
