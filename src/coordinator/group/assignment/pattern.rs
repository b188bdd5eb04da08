//! Subscriptions by regular expression, which must match a topic's whole name.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::config::AuthorizerConfig;
use crate::coordinator::group::Id;
use crate::coordinator::{MATCHING_WORK_AT_ONCE, Pattern};
use crate::metadata::Image;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::Topic;
use crate::security::Requester;
use crate::security::acl::allowed_operations;

/// What consulting the ACLs counts as, in the unit of [`MATCHING_WORK_AT_ONCE`].
const DECISION_WORK: usize = MATCHING_WORK_AT_ONCE / 4096;

/// Changes whenever a pattern may have come to match other topics.
pub fn matching_digest(image: &Image) -> i64 {
    image.topics_digest() ^ image.acls().digest()
}

/// The topics that a pattern was found to match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matches {
    pub topics: BTreeSet<Id>,
    /// The [`matching_digest`] of the image in which they were sought.
    pub topics_digest: i64,
    pub timestamp_ms: i64,
}

/// A search through all topics, a piece at a time.
pub struct Scan {
    pub text: Id,
    /// One that does not compile, as one of another release might not, matches nothing.
    pattern: Option<Pattern>,
    image: Arc<Image>,
    /// Under access control, only the topics that this client may describe match.
    viewer: Option<(Arc<AuthorizerConfig>, Requester)>,
    next_name: Id,
    found: BTreeSet<Id>,
}

impl Scan {
    pub fn new(text: Id, image: Arc<Image>) -> Self {
        let (next_name, found) = Default::default();
        Self { pattern: Pattern::new(&text).ok(), text, image, viewer: None, next_name, found }
    }

    pub fn seen_by(self, viewer: Option<(Arc<AuthorizerConfig>, Requester)>) -> Self {
        Self { viewer, ..self }
    }

    fn is_visible(&self, topic: &str, work: &mut usize) -> bool {
        self.viewer.as_ref().is_none_or(|(config, requester)| {
            *work += DECISION_WORK;
            allowed_operations(config, self.image.acls(), requester, Topic, topic)
                .contains(Describe)
        })
    }

    /// Gives the matches once it has seen every topic.
    pub fn advance(&mut self, wall_clock_ms: i64) -> Option<Matches> {
        let mut work = 0;
        for topic in self.image.topics_from(&self.next_name.clone()) {
            let Some(pattern) = &self.pattern else { break };
            if work >= MATCHING_WORK_AT_ONCE {
                self.next_name = topic.name.clone();
                return None;
            }
            if pattern.matches(&topic.name, &mut work) && self.is_visible(&topic.name, &mut work) {
                self.found.insert(topic.name.clone());
            }
        }
        let (topics, topics_digest) =
            (std::mem::take(&mut self.found), matching_digest(&self.image));
        Some(Matches { topics, topics_digest, timestamp_ms: wall_clock_ms })
    }
}
