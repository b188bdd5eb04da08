//! What it costs a broker to take a large group from nothing to a settled assignment.
//!
//! Each member has a connection. Under either protocol the first member is given every partition,
//! and the others then arrive together. They send their requests in rounds, all at the same time. A
//! group has settled when every member has its share, and a round of heartbeats has changed nothing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes};
use harness::requests::{text, topic_name};
use harness::{Client, wait_for};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription,
    FindCoordinatorRequest, GroupId, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest,
    ListGroupsRequest, SyncGroupRequest, TopicName,
};
use kafka_protocol::protocol::{Encodable, Request, StrBytes};

use crate::broker::{Broker, Product};
use crate::lifecycle::Fact;
use crate::meter;
use crate::sample::median;
use crate::topic::Topic;

const MEMBERS: usize = 500;
const TOPICS: usize = 10;
const PARTITIONS_PER_TOPIC: usize = 500;
const PARTITIONS: usize = TOPICS * PARTITIONS_PER_TOPIC;

/// One group costs less than the kernel's counters resolve.
const GROUPS_PER_RUN: usize = 20;
const TIMEOUT_MS: i32 = 60_000;
/// A little more than the default of `group.consumer.assignment.interval.ms`.
const ASSIGNMENT_INTERVAL: Duration = Duration::from_millis(1_050);
const MOST_ROUNDS: usize = 10;

/// The wait costs no CPU, and would only make the row longer.
pub const SETTINGS: &[(&str, &str)] = &[("group.initial.rebalance.delay.ms", "0")];

/// Settles the groups, and returns the ids of each one's members.
type Protocol = fn(&mut Members, &[GroupId]) -> Result<Vec<Vec<StrBytes>>>;

struct Members {
    clients: Vec<Client>,
    topics: Vec<TopicName>,
}

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let options = broker.setup.options;
    let create = |_| Ok(topic_name(&Topic::create(broker, PARTITIONS_PER_TOPIC)?.name));
    let mut members = Members {
        topics: (0..TOPICS).map(create).collect::<Result<_>>()?,
        clients: (0..MEMBERS).map(|_| broker.client()).collect::<Result<_>>()?,
    };
    let mut client = broker.client()?;
    wait_for("the coordinators", || {
        let found = client.call(3, &FindCoordinatorRequest::default().with_key(text("any")))?;
        let listed = client.call(4, &ListGroupsRequest::default())?;
        Ok((found.error_code == 0 && listed.error_code == 0).then_some(()))
    })?;
    meter::wait_until_idle(&broker.pids())?;
    let protocols: [(&str, Protocol); 2] =
        [("consumer", Members::settle_consumers), ("classic", Members::settle_classic)];
    let mut facts = Vec::new();
    for (name, settle) in protocols {
        let mut run = || {
            let groups = (0..GROUPS_PER_RUN).map(|_| GroupId(unique_name()));
            let groups = Vec::from_iter(groups);
            let (ids, cost) = meter::measure(&broker.pids(), || settle(&mut members, &groups))?;
            groups
                .into_iter()
                .zip(ids)
                .try_for_each(|(group, ids)| empty(&mut client, group, ids))?;
            let milliseconds = cost.broker_seconds * 1e3 / GROUPS_PER_RUN as f64;
            eprintln!("{} settled a {name} group with {milliseconds:.1} ms", broker.setup.product);
            Ok(milliseconds)
        };
        let started = Instant::now();
        run()?;
        while broker.setup.product == Product::Kafka && started.elapsed() < options.jvm_warm_up / 3
        {
            run()?;
        }
        let runs = (0..options.runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
        let what = format!("{MEMBERS} members on {PARTITIONS} partitions, {name} protocol");
        facts.push((format!("CPU to settle {what} (ms)"), median(runs)));
    }
    Ok(facts)
}

fn unique_name() -> StrBytes {
    format!("{:022x}", fastrand::u64(..)).into()
}

/// Or its sessions would end during a later run.
fn empty(client: &mut Client, group: GroupId, ids: Vec<StrBytes>) -> Result<()> {
    let members = ids.into_iter().map(|id| MemberIdentity::default().with_member_id(id));
    let request = LeaveGroupRequest::default().with_group_id(group).with_members(members.collect());
    let reply = client.call(5, &request)?;
    ensure!(
        reply.error_code == 0 && reply.members.iter().all(|it| it.error_code == 0),
        "{reply:?}"
    );
    Ok(())
}

/// Version 0 of a classic subscription or assignment.
fn embedded(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    message.encode(&mut bytes, 0)?;
    Ok(bytes.into())
}

impl Members {
    /// Sends each request on the connection of its place, and then reads the replies.
    fn round<R: Request>(&mut self, version: i16, requests: &[R]) -> Result<Vec<R::Response>> {
        self.clients
            .iter_mut()
            .zip(requests)
            .try_for_each(|(it, request)| it.send(version, request))?;
        self.clients[..requests.len()].iter_mut().map(|it| it.receive::<R>(version)).collect()
    }

    fn settle_consumers(&mut self, groups: &[GroupId]) -> Result<Vec<Vec<StrBytes>>> {
        // All groups join first, so that they wait out their assignment intervals together.
        let mut joined = Vec::new();
        for group in groups {
            let join = ConsumerGroupHeartbeatRequest::default()
                .with_group_id(group.clone())
                .with_rebalance_timeout_ms(TIMEOUT_MS)
                .with_subscribed_topic_names(Some(self.topics.clone()))
                .with_topic_partitions(Some(Vec::new()));
            let mut next =
                Vec::from_iter((0..MEMBERS).map(|_| join.clone().with_member_id(unique_name())));
            let mut owned = vec![Vec::new(); MEMBERS];
            self.heartbeats(&mut next, &mut owned)?;
            joined.push((next, owned, Instant::now() + ASSIGNMENT_INTERVAL));
        }
        let settle = |(mut next, mut owned, ready): (Vec<_>, Vec<_>, Instant)| {
            std::thread::sleep(ready.saturating_duration_since(Instant::now()));
            let mut rounds = 0;
            while self.heartbeats(&mut next, &mut owned)? {
                rounds += 1;
                ensure!(rounds < MOST_ROUNDS, "a group does not settle");
            }
            let distinct = BTreeSet::from_iter(owned.iter().flatten());
            let is_even = owned.iter().all(|partitions| partitions.len() == PARTITIONS / MEMBERS);
            ensure!(distinct.len() == PARTITIONS && is_even, "a group has settled unevenly");
            Ok(next.into_iter().map(|request| request.member_id).collect())
        };
        joined.into_iter().map(settle).collect()
    }

    /// One round, after which `next` acknowledges what it brought. Returns whether it brought news.
    fn heartbeats(
        &mut self,
        next: &mut [ConsumerGroupHeartbeatRequest],
        owned: &mut [Vec<(uuid::Uuid, i32)>],
    ) -> Result<bool> {
        let mut has_news = false;
        for ((reply, request), owned) in self.round(1, next)?.into_iter().zip(next).zip(owned) {
            ensure!(reply.error_code == 0, "{reply:?}");
            has_news |= reply.assignment.is_some() || reply.member_epoch != request.member_epoch;
            (request.member_epoch, request.rebalance_timeout_ms) = (reply.member_epoch, -1);
            request.subscribed_topic_names = None;
            request.topic_partitions = reply.assignment.map(|assignment| {
                owned.clear();
                let topics = assignment.topic_partitions.into_iter().map(|topic| {
                    owned.extend(topic.partitions.iter().map(|&index| (topic.topic_id, index)));
                    TopicPartitions::default()
                        .with_topic_id(topic.topic_id)
                        .with_partitions(topic.partitions)
                });
                topics.collect()
            });
        }
        Ok(has_news)
    }

    fn settle_classic(&mut self, groups: &[GroupId]) -> Result<Vec<Vec<StrBytes>>> {
        let topics = self.topics.iter().map(|name| name.0.clone()).collect();
        let subscription = embedded(&ConsumerProtocolSubscription::default().with_topics(topics))?;
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(text("range"))
            .with_metadata(subscription);
        let settle = |group: &GroupId| {
            let join = JoinGroupRequest::default()
                .with_group_id(group.clone())
                .with_session_timeout_ms(TIMEOUT_MS)
                .with_rebalance_timeout_ms(TIMEOUT_MS)
                .with_protocol_type(text("consumer"))
                .with_protocols(vec![protocol.clone()]);
            let mut ids = Vec::new();
            // An id that has been handed out holds up the rebalance until its member has joined.
            for newcomers in [1, MEMBERS - 1] {
                let invitations = self.round(9, &vec![join.clone(); newcomers])?;
                ids.extend(invitations.into_iter().map(|reply| reply.member_id));
                self.rebalance(&join, &ids)?;
            }
            Ok(ids)
        };
        groups.iter().map(settle).collect()
    }

    /// The first member leads, and gives each member a run of every topic.
    fn rebalance(&mut self, join: &JoinGroupRequest, ids: &[StrBytes]) -> Result<()> {
        let joins = Vec::from_iter(ids.iter().map(|id| join.clone().with_member_id(id.clone())));
        let joined = self.round(9, &joins)?.swap_remove(0);
        ensure!(joined.members.len() == ids.len(), "{} members have joined", joined.members.len());
        let run = (PARTITIONS_PER_TOPIC / ids.len()) as i32;
        let assign = |(place, id): (i32, &StrBytes)| {
            let topics = self.topics.iter().map(|name| {
                let partitions = (place * run..(place + 1) * run).collect();
                TopicPartition::default().with_topic(name.clone()).with_partitions(partitions)
            });
            let assignment =
                ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
            let part = SyncGroupRequestAssignment::default().with_member_id(id.clone());
            Ok(part.with_assignment(embedded(&assignment)?))
        };
        let assignments = (0..).zip(ids).map(assign).collect::<Result<Vec<_>>>()?;
        let sync = SyncGroupRequest::default()
            .with_group_id(join.group_id.clone())
            .with_generation_id(joined.generation_id)
            .with_protocol_type(joined.protocol_type)
            .with_protocol_name(joined.protocol_name);
        let mut syncs =
            Vec::from_iter(ids.iter().map(|id| sync.clone().with_member_id(id.clone())));
        syncs[0].assignments = assignments.clone();
        for (reply, sent) in self.round(5, &syncs)?.iter().zip(assignments) {
            ensure!(reply.error_code == 0 && reply.assignment == sent.assignment, "{reply:?}");
        }
        let beat = HeartbeatRequest::default()
            .with_group_id(sync.group_id)
            .with_generation_id(sync.generation_id);
        let beats = Vec::from_iter(ids.iter().map(|id| beat.clone().with_member_id(id.clone())));
        ensure!(
            self.round(4, &beats)?.iter().all(|it| it.error_code == 0),
            "a heartbeat has failed"
        );
        Ok(())
    }
}
