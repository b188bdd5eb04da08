//! A StreamsGroupHeartbeat request, after the checks that need no group.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError::{
    InvalidRequest, StreamsInvalidTopology, StreamsInvalidTopologyEpoch,
};
use kafka_protocol::messages::StreamsGroupHeartbeatRequest;
use kafka_protocol::messages::streams_group_heartbeat_request as sent;
use kafka_protocol::protocol::StrBytes;

use super::profile::Profile;
use super::task::{ROLES, Task, Tasks};
use super::topology::{Topology, pairs};
use crate::coordinator::group::managed::{
    AWAY_EPOCH, JOINING_EPOCH, LEAVING_EPOCH, UNCHANGED_TIMEOUT, is_blank,
};
use crate::coordinator::group::{Client, Id};
use crate::protocol::ApiError;
use crate::types::limits::{MAX_GROUP_TEXT_BYTES, MAX_REPORTED_TASKS, MAX_STREAMS_ID_BYTES};

/// `None` means "as before".
pub struct StreamsHeartbeat {
    pub(super) request: StreamsGroupHeartbeatRequest,
    pub(super) version: i16,
    /// Only a joining member has one.
    pub(super) topology: Option<Arc<Topology>>,
    pub(super) owned: Option<Tasks>,
    /// `None` if there is no access control.
    pub(super) principal: Option<Id>,
    client: Client,
    tags: Option<Arc<BTreeMap<Id, Id>>>,
}

impl StreamsHeartbeat {
    pub fn new(
        mut request: StreamsGroupHeartbeatRequest,
        version: i16,
        client: Client,
    ) -> Result<Self, ApiError> {
        check(&request).map_err(|why| ApiError::new(InvalidRequest, why))?;
        let topology = request.topology.take().map(|sent| checked(&sent)).transpose()?;
        let lists = [&request.active_tasks, &request.standby_tasks, &request.warmup_tasks];
        let tasks = ROLES.into_iter().zip(lists).flat_map(|(role, list)| {
            list.iter().flatten().flat_map(move |run| {
                let id = Id::from(run.subtopology_id.as_str());
                run.partitions.iter().map(move |&partition| Task::new(role, &id, partition))
            })
        });
        let owned = request.active_tasks.is_some().then(|| tasks.collect());
        let tags = request.client_tags.take().map(|tags| Arc::new(pairs(&tags).collect()));
        Ok(Self { request, version, topology, owned, principal: None, client, tags })
    }

    pub fn sent_by(self, principal: Option<Id>) -> Self {
        Self { principal, ..self }
    }

    pub(super) fn is_joining(&self) -> bool {
        self.request.member_epoch == JOINING_EPOCH
    }

    pub(super) fn revise(&self, old: &Profile) -> Profile {
        let Self { request, client, .. } = self;
        let text = |new: &Option<StrBytes>| new.as_deref().map(Id::from);
        let endpoint = request.user_endpoint.as_ref().map(|it| (it.host.as_str().into(), it.port));
        Profile {
            instance_id: text(&request.instance_id).or_else(|| old.instance_id.clone()),
            rack_id: text(&request.rack_id).or_else(|| old.rack_id.clone()),
            client_id: client.id.clone(),
            client_host: client.host.clone(),
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                UNCHANGED_TIMEOUT => old.rebalance_timeout_ms,
                timeout_ms => timeout_ms,
            },
            topology_epoch: self.topology.as_ref().map(|it| it.epoch).or(old.topology_epoch),
            topology_sender: match self.topology {
                Some(_) => self.principal.clone(),
                None => old.topology_sender.clone(),
            },
            process_id: text(&request.process_id).unwrap_or_else(|| old.process_id.clone()),
            endpoint: endpoint.or_else(|| old.endpoint.clone().filter(|_| !self.is_joining())),
            tags: self.tags.as_ref().unwrap_or(&old.tags).clone(),
        }
    }
}

fn checked(topology: &sent::Topology) -> Result<Arc<Topology>, ApiError> {
    if topology.epoch < 0 {
        return Err(ApiError::new(
            StreamsInvalidTopologyEpoch,
            "The topology's epoch is negative.",
        ));
    }
    Topology::checked(topology)
        .map(Arc::new)
        .map_err(|why| ApiError::new(StreamsInvalidTopology, why))
}

fn check(request: &StreamsGroupHeartbeatRequest) -> Result<(), &'static str> {
    let require = |holds: bool, complaint| if holds { Ok(()) } else { Err(complaint) };
    let parts = || request.topology.iter().flat_map(|topology| &topology.subtopologies);
    require(
        parts().all(|part| part.source_topic_regex.is_empty()),
        "The streams protocol takes no regular expressions for source topics.",
    )?;
    let ids = || {
        let optional = request.instance_id.iter().chain(&request.rack_id);
        [&request.group_id.0, &request.member_id].into_iter().chain(optional)
    };
    require(!ids().any(|id| is_blank(id)), "An id or the rack is empty.")?;
    let topics = parts()
        .flat_map(|it| it.state_changelog_topics.iter().chain(&it.repartition_source_topics));
    let pairs = topics.flat_map(|it| &it.topic_configs).chain(request.client_tags.iter().flatten());
    let mut texts = (ids().chain(request.user_endpoint.iter().map(|endpoint| &endpoint.host)))
        .chain(pairs.flat_map(|pair| [&pair.key, &pair.value]));
    let lists = [&request.active_tasks, &request.standby_tasks, &request.warmup_tasks];
    let mut short_ids = (lists.into_iter().flatten().flatten().map(|run| &run.subtopology_id))
        .chain(&request.process_id);
    require(
        texts.all(|text| text.len() <= MAX_GROUP_TEXT_BYTES)
            && short_ids.all(|id| id.len() <= MAX_STREAMS_ID_BYTES),
        "An id, a tag, a host or a topic's setting is too long.",
    )?;
    let counts = lists.into_iter().flatten().flatten().map(|run| run.partitions.len());
    require(counts.sum::<usize>() <= MAX_REPORTED_TASKS, "A member reports too many tasks.")?;
    require(
        lists.iter().all(|list| list.is_some() == request.active_tasks.is_some()),
        "A member sends all three lists of tasks, or none.",
    )?;
    require(
        request.topology.is_some() == (request.member_epoch == JOINING_EPOCH),
        "A member sends its topology when it joins, and only then.",
    )?;
    match request.member_epoch {
        JOINING_EPOCH => require(
            request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
                && lists.iter().all(|list| list.as_ref().is_some_and(Vec::is_empty)),
            "A member joins with a rebalance timeout, and with empty lists of tasks.",
        ),
        AWAY_EPOCH => {
            require(request.instance_id.is_some(), "Only a static member can leave for a while.")
        }
        epoch => require(epoch >= LEAVING_EPOCH, "The member epoch is below -2."),
    }
}
