//! Which heartbeat has a group's missing internal topics created.
//!
//! They are created with the rights of the heartbeat's client, so only if that client has itself sent
//! the group's topology. Each principal pauses between its attempts, and holds up no other.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};

use super::layout::Obstacle;
use super::topology::InternalTopic;
use super::{Step, StreamsHeartbeat};
use crate::coordinator::group::{Groups, Id, Turn, on_wire};
use crate::types::limits::MAX_INTERNAL_TOPIC_PAUSE_MS;

const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// By principal, since the group's topics last changed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Attempts(BTreeMap<Option<Id>, Attempt>);

#[derive(Debug, Default, PartialEq, Eq)]
struct Attempt {
    /// When it began, or failed.
    at: Duration,
    pause: Duration,
    failure: Option<String>,
}

pub enum Creation {
    /// This heartbeat's task.
    Due(Vec<CreatableTopic>),
    /// With the reason for the member's log, if there is one.
    NotNow(Option<String>),
}

impl Attempts {
    pub fn weight_bytes(&self) -> usize {
        const PER_ATTEMPT: usize = 4096;
        self.0.len() * PER_ATTEMPT
    }
}

impl Groups {
    /// The outcome of a reply's missing topics. The members are told it until the next attempt.
    pub fn note_failed_creation(
        &mut self,
        turn: &mut Turn,
        group_id: &str,
        principal: Option<Id>,
        failure: String,
    ) {
        let now = turn.now;
        Step::new(self, turn, group_id).amend(|own| {
            if let Some(attempt) = own.unrecorded.attempts.0.get_mut(&principal) {
                (attempt.at, attempt.failure) = (now, Some(failure));
            }
        });
    }
}

impl Step<'_, '_> {
    pub(super) fn plan_creation(&mut self, id: &Id, heartbeat: &StreamsHeartbeat) -> Creation {
        let (group, principal, now) = (self.group(), &heartbeat.principal, self.turn.now);
        let Some(Obstacle::MissingInternalTopics(topics)) = &group.own.unrecorded.layout.obstacle
        else {
            return Creation::NotNow(None);
        };
        // No member has another topology in the same epoch.
        let profile = &group.members[id].profile;
        let has_sent_it = profile.topology_epoch == group.own.topology.as_ref().map(|it| it.epoch)
            && (profile.topology_sender.as_ref().zip(principal.as_ref()))
                .is_none_or(|(sender, principal)| sender == principal);
        if !has_sent_it {
            let reason = "They are created only for a client that has sent the group's topology.";
            return Creation::NotNow(Some(reason.into()));
        }
        if let Some(last) = group.own.unrecorded.attempts.0.get(principal)
            && now < last.at + last.pause
        {
            return Creation::NotNow(last.failure.clone());
        }
        let topics = topics.iter().map(creatable).collect();
        self.amend(|own| {
            let attempts = &mut own.unrecorded.attempts.0;
            let longest = Duration::from_millis(MAX_INTERNAL_TOPIC_PAUSE_MS);
            // Those of principals that have left.
            attempts.retain(|other, it| other == principal || now < it.at + 2 * longest);
            let attempt = attempts.entry(principal.clone()).or_default();
            (attempt.at, attempt.pause) = (now, (attempt.pause * 2).clamp(FIRST_PAUSE, longest));
        });
        Creation::Due(topics)
    }
}

fn creatable(topic: &InternalTopic) -> CreatableTopic {
    let settings = topic.settings.iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(on_wire(name)).with_value(Some(on_wire(value)))
    });
    CreatableTopic::default()
        .with_name(on_wire(&topic.name).into())
        .with_num_partitions(topic.partitions)
        .with_replication_factor(topic.replication_factor)
        .with_configs(settings.collect())
}
