//! ConsumerGroupHeartbeat, by which a member joins, stays, follows its assignment and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError::{self, GroupIdNotFound};
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;

use super::profile::Profile;
use super::topics::Matching;
use super::{Holding, Step};
use crate::config::ConsumerGroupConfig;
use crate::coordinator::Pattern;
use crate::coordinator::group::assignment::{Partitions, Subscription};
use crate::coordinator::group::managed::{
    AWAY_EPOCH, JOINING_EPOCH, LEAVING_EPOCH, UNCHANGED_TIMEOUT, full, is_blank,
};
use crate::coordinator::group::{Client, Groups, Id, Turn};
use crate::protocol::ApiError;
use crate::security::Requester;
use crate::types::limits::MAX_GROUP_TEXT_BYTES;
use crate::types::{TopicId, uuid_text};

/// From this version on, a member makes up its own id.
const FIRST_VERSION_WITH_OWN_IDS: i16 = 1;

/// A request that has passed the checks that need no group. `None` means "as before".
pub struct ConsumerHeartbeat {
    request: ConsumerGroupHeartbeatRequest,
    client: Client,
    /// `None` if there is no access control.
    requester: Option<Requester>,
    names: Option<Arc<BTreeSet<Id>>>,
    owned: Option<Partitions>,
    is_after_a_gap: bool,
}

impl ConsumerHeartbeat {
    pub fn new(
        mut request: ConsumerGroupHeartbeatRequest,
        version: i16,
        client: Client,
        config: &ConsumerGroupConfig,
    ) -> Result<Self, ApiError> {
        check(&request, version)
            .map_err(|why| ApiError::new(ResponseError::InvalidRequest, why))?;
        if request.server_assignor.as_ref().is_some_and(|name| config.assignor(name).is_none()) {
            let names = Vec::from_iter(config.assignors.iter().map(|assignor| assignor.name()));
            let message = format!("This broker's assignors are: {}.", names.join(", "));
            return Err(ApiError::new(ResponseError::UnsupportedAssignor, message));
        }
        if let Some(Err(error)) = request.subscribed_topic_regex.as_deref().map(Pattern::new) {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default();
            let message = format!("The regular expression is not accepted ({reason}).");
            return Err(ApiError::new(ResponseError::InvalidRegularExpression, message));
        }
        let names = request.subscribed_topic_names.take();
        let names =
            names.map(|names| Arc::new(names.iter().map(|name| name.as_str().into()).collect()));
        let owned = request.topic_partitions.take().map(|topics| {
            Partitions::from_topics(topics.iter().map(|it| (TopicId(it.topic_id), &*it.partitions)))
        });
        Ok(Self { request, client, requester: None, names, owned, is_after_a_gap: false })
    }

    pub fn sent_by(self, requester: Option<Requester>) -> Self {
        Self { requester, ..self }
    }

    /// Whether the member's last heartbeat may have taken effect without its reply arriving.
    /// librdkafka repeats such a one as it was, with no partitions that would show what it missed.
    pub fn after_a_gap(self, is_after_a_gap: bool) -> Self {
        Self { is_after_a_gap, ..self }
    }

    fn is_joining(&self) -> bool {
        self.request.member_epoch == JOINING_EPOCH
    }

    /// A member sends every field when it may have missed a reply.
    fn is_full(&self) -> bool {
        self.request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
            && (self.names.is_some() || self.request.subscribed_topic_regex.is_some())
            && self.owned.is_some()
    }

    fn revise(&self, old: &Profile) -> Profile {
        let Self { request, client, names, .. } = self;
        let text = |new: &Option<StrBytes>, old: &Option<Id>| {
            new.as_deref().map(Id::from).or_else(|| old.clone())
        };
        let pattern = request.subscribed_topic_regex.as_deref();
        Profile {
            instance_id: text(&request.instance_id, &old.instance_id),
            rack_id: text(&request.rack_id, &old.rack_id),
            client_id: client.id.clone(),
            client_host: client.host.clone(),
            subscription: Subscription {
                names: names.as_ref().unwrap_or(&old.subscription.names).clone(),
                pattern: pattern.map_or_else(|| old.subscription.pattern.clone(), Id::from),
            },
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                UNCHANGED_TIMEOUT => old.rebalance_timeout_ms,
                timeout_ms => timeout_ms,
            },
            assignor: text(&request.server_assignor, &old.assignor),
            classic: None,
        }
    }
}

fn check(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), &'static str> {
    let require = |holds: bool, complaint| if holds { Ok(()) } else { Err(complaint) };
    let ConsumerGroupHeartbeatRequest { member_id, member_epoch, instance_id, rack_id, .. } =
        request;
    let (names, pattern) = (&request.subscribed_topic_names, &request.subscribed_topic_regex);
    let needs_id = version >= FIRST_VERSION_WITH_OWN_IDS
        || *member_epoch > 0
        || *member_epoch == LEAVING_EPOCH;
    require(!needs_id || !is_blank(member_id), "The member id is empty.")?;
    require(!is_blank(&request.group_id), "The group id is empty.")?;
    require(
        !instance_id.iter().chain(rack_id).any(|text| is_blank(text)),
        "The instance id or the rack is empty.",
    )?;
    let mut texts = ([&request.group_id.0, member_id].into_iter())
        .chain(instance_id.iter().chain(rack_id).chain(pattern))
        .chain(names.iter().flatten().map(|name| &name.0));
    require(
        texts.all(|text| text.len() <= MAX_GROUP_TEXT_BYTES),
        "An id, a name or the pattern is too long.",
    )?;
    match *member_epoch {
        JOINING_EPOCH => {
            require(
                request.rebalance_timeout_ms != UNCHANGED_TIMEOUT,
                "A member joins with a rebalance timeout.",
            )?;
            require(
                request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
                "A member joins with an empty list of partitions.",
            )?;
            require(
                names.is_some() || pattern.is_some(),
                "A member joins with topics or a pattern.",
            )
        }
        AWAY_EPOCH => require(instance_id.is_some(), "Only a static member can leave for a while."),
        epoch => require(epoch >= LEAVING_EPOCH, "The member epoch is below -2."),
    }
}

impl Groups {
    pub fn consumer_heartbeat(
        &mut self,
        heartbeat: &ConsumerHeartbeat,
        turn: &mut Turn,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        let mut step = Step::new(self, turn, &heartbeat.request.group_id);
        if !step.exists() {
            if !heartbeat.is_joining() {
                return Err(ApiError::new(GroupIdNotFound, "There is no such consumer group."));
            }
            step.upgrade(heartbeat.request.instance_id.as_deref())?;
            step.check_vacancy()?;
        }
        match heartbeat.request.member_epoch {
            LEAVING_EPOCH | AWAY_EPOCH => step.leave(&heartbeat.request),
            _ => step.beat(heartbeat),
        }
    }
}

impl Step<'_, '_> {
    fn leave(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        let id = self.sender(&request.member_id, request.instance_id.as_deref())?.0.clone();
        match request.member_epoch {
            AWAY_EPOCH => self.suspend(&id)?,
            _ => self.remove_members(&[id])?,
        }
        Ok(ConsumerGroupHeartbeatResponse::default()
            .with_member_id(Some(request.member_id.clone()))
            .with_member_epoch(request.member_epoch))
    }

    pub fn new_member_id(&self) -> Id {
        uuid_text((self.turn.random_uuid)()).into()
    }

    fn beat(
        &mut self,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        let ConsumerHeartbeat { request, owned, .. } = heartbeat;
        let (id, predecessor) = if heartbeat.is_joining() {
            let own = Some(&*request.member_id).filter(|id| !id.is_empty());
            let id = own.map_or_else(|| self.new_member_id(), Id::from);
            let predecessor = self.predecessor(&id, request.instance_id.as_deref())?;
            (id, predecessor)
        } else {
            if !self.group().members.contains_key(request.member_id.as_str()) {
                self.check_size()?;
            }
            let (id, member) = self.sender(&request.member_id, request.instance_id.as_deref())?;
            member.holding.check_epoch(request.member_epoch, owned.as_ref())?;
            (id.clone(), None)
        };
        let profile = match self.group().members.get(predecessor.as_ref().unwrap_or(&id)) {
            Some(member) => heartbeat.revise(&member.profile),
            None => heartbeat.revise(&Profile::default()),
        };
        let is_new = predecessor.is_none() && !self.group().members.contains_key(&id);
        let has_names = !profile.subscription.names.is_empty();
        let resubscribed = self.subscribe(&id, profile, predecessor.as_ref())?;
        self.renew_session(&id);
        heartbeat.requester.iter().for_each(|requester| self.note_subscriber(&id, requester));
        // As from Kafka, the topics that a member names come before those of its new pattern.
        self.catch_up(if resubscribed && has_names { Matching::Later } else { Matching::Now })?;
        if is_new && self.is_target_due() {
            self.remove_members(std::slice::from_ref(&id))?;
            full("The coordinator has no room for the group's partitions.".into())?;
        }
        let reassigned = self.reconcile(&id, owned.as_ref(), resubscribed)?;
        let holding = &self.group().member(&id)?.1.holding;
        // The reply that had the assignment may have gone to a connection that it had given up.
        let has_missed_it =
            owned.as_ref().map_or(heartbeat.is_after_a_gap, |owned| *owned != holding.assignment());
        let id = if request.member_id.is_empty() {
            id.to_string().into()
        } else {
            request.member_id.clone()
        };
        Ok(ConsumerGroupHeartbeatResponse::default()
            .with_member_id(Some(id))
            .with_member_epoch(holding.epoch)
            .with_heartbeat_interval_ms(self.timing().heartbeat_interval_ms)
            .with_assignment(
                (reassigned || has_missed_it || heartbeat.is_full()).then(|| assignment(holding)),
            ))
    }
}

fn assignment(holding: &Holding) -> Assignment {
    let partitions = holding.assignment();
    let topics = partitions.by_topic().map(|(topic, indexes)| {
        TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
