//! Through member churn and coordinator failover, no partition has two owners and no acknowledged
//! commit is lost.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use harness::groups::GroupLibrary::{ConfluentKafka, Java};
use harness::groups::{Host, Members, Partition};
use harness::requests::{text, topic_name};
use harness::{Client, Cluster, Orders, Payments, Role};
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;

use crate::faults::{Fault, IMPATIENT_NODES};
use crate::load::{ON_THREE_BROKERS, SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, topics};

const ROUNDS_VARIABLE: &str = "HOTSPOOL_GROUP_ROUNDS";
const DEFAULT_ROUNDS: usize = 4;
const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// One partition of offsets, so that each fault strikes the coordinator of every group.
const SETTINGS: [(&str, u32); 8] = [
    ("offsets.topic.num.partitions", 1),
    ("group.initial.rebalance.delay.ms", 0),
    ("group.min.session.timeout.ms", 3000),
    ("group.consumer.assignment.interval.ms", 0),
    ("group.consumer.heartbeat.interval.ms", 500),
    ("group.consumer.min.heartbeat.interval.ms", 500),
    ("group.consumer.session.timeout.ms", 4000),
    ("group.consumer.min.session.timeout.ms", 4000),
];

const EAGER: &str = "group.protocol=classic assignor=range session.timeout.ms=4000";
const CONSUMER: &str = "group.protocol=consumer assignor=uniform";
/// The kinds of member in each group.
const GROUPS: [(&str, &[&str]); 3] =
    [("classic", &[EAGER]), ("consumer", &[CONSUMER]), ("mixed", &[EAGER, CONSUMER])];
/// So that clients soon give up a silent broker.
const IMPATIENT_JAVA: &str = "request.timeout.ms=2000 \
    socket.connection.setup.timeout.ms=1000 socket.connection.setup.timeout.max.ms=1000";
pub const IMPATIENT_LIBRDKAFKA: &str = "socket.timeout.ms=2000 socket.connection.setup.timeout.ms=1000 \
    reconnect.backoff.max.ms=500 topic.metadata.refresh.interval.ms=1000";

/// A group of each kind, which all read [`TOPIC`].
pub struct Groups {
    pub members: Members,
    partitions: Vec<Partition>,
    joins: usize,
}

struct Trial {
    cluster: Cluster,
    groups: Groups,
    java: Host,
    /// It is killed in every round.
    python: Host,
}

#[test]
fn members_churn_while_their_coordinator_fails_over() -> Result<()> {
    let rounds =
        std::env::var(ROUNDS_VARIABLE).map_or(Ok(DEFAULT_ROUNDS), |count| count.parse())?;
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    IMPATIENT_NODES.into_iter().chain(SETTINGS).for_each(|(name, value)| cluster.set(name, value));
    cluster.start_all()?;
    topics::create(&mut cluster, TOPIC, ON_THREE_BROKERS)?;
    let orders = Orders { records_per_second: 12, value_bytes: 16, ..SMALL };
    let producer = Payments::send(&cluster.bootstrap(), TOPIC, ON_THREE_BROKERS.len(), orders)?;

    let mut groups = Groups::new(&cluster)?;
    let (java, python) = (groups.members.start(Java)?, groups.members.start(ConfluentKafka)?);
    let mut trial = Trial { cluster, groups, java, python };
    trial.join()?;
    trial.groups.await_commits()?;
    for (number, fault) in (1..=rounds).zip(Fault::ALL.into_iter().cycle()) {
        let name = format!("round {number}: {fault:?}");
        eprintln!("Beginning {name}");
        trial.round(fault).context(name)?;
    }
    trial.groups.finish(&trial.cluster, producer.finish()?.len())
}

#[test]
fn a_member_that_lost_a_reply_gets_its_assignment_on_its_next_connection() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, &[Role::Combined])?;
    cluster.set("offsets.topic.num.partitions", 1);
    cluster.set("group.consumer.assignment.interval.ms", 0);
    cluster.start_all()?;
    topics::create(&mut cluster, TOPIC, &[&[1], &[1]])?;
    cluster.wait_for("a coordinator", |cluster| offsets(cluster, "g"))?;
    let beat = |member: &str, epoch| {
        let request = ConsumerGroupHeartbeatRequest::default().with_group_id(text("g").into());
        request.with_member_id(text(member)).with_member_epoch(epoch)
    };
    let join = |member| {
        let request = beat(member, 0).with_subscribed_topic_names(Some(vec![topic_name(TOPIC)]));
        request.with_rebalance_timeout_ms(600_000).with_topic_partitions(Some(Vec::new()))
    };
    let mut first = cluster.client(1)?;
    let epoch = first.call(1, &join("m"))?.member_epoch;
    let assigned = |client: &mut Client| -> Result<Option<usize>> {
        let reply = client.call(1, &beat("m", epoch))?;
        assert_eq!(reply.error_code, 0);
        Ok(reply.assignment.map(|it| it.topic_partitions[0].partitions.len()))
    };
    cluster.client(1)?.call(1, &join("n"))?;
    assert_eq!(assigned(&mut first)?, Some(1), "this is the reply that is lost");
    let mut second = cluster.client(1)?;
    assert_eq!([assigned(&mut second)?, assigned(&mut second)?], [Some(1), None]);
    Ok(())
}

impl Trial {
    fn join(&mut self) -> Result<()> {
        self.groups.join(self.java, IMPATIENT_JAVA)?;
        self.groups.join(self.python, IMPATIENT_LIBRDKAFKA)
    }

    /// The fault strikes while members join, leave and commit.
    fn round(&mut self, fault: Fault) -> Result<()> {
        let offsets = self.cluster.await_in_sync(OFFSETS_TOPIC)?;
        let coordinator = offsets[0].leader.expect("it is in sync");
        let eldest = self.groups.eldest();
        self.groups.members.kill(self.python)?;
        self.python = self.groups.members.start(ConfluentKafka)?;
        self.join()?;
        eldest.iter().try_for_each(|name| self.groups.members.ask_to_leave(name))?;

        fault.inflict(&mut self.cluster, coordinator)?;
        self.groups.audit(&self.cluster)?;
        // A client that asks only the broker which is cut off never learns of the new leaders.
        if !matches!(fault, Fault::CutOffFromNodes) {
            self.groups.await_commits()?;
        }
        fault.mend(&mut self.cluster, coordinator)?;
        self.groups.await_commits()?;
        self.groups.await_departure(&eldest)
    }
}

impl Groups {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let partitions = (0..ON_THREE_BROKERS.len() as i32).map(|it| (TOPIC.into(), it)).collect();
        let members = Members::new(cluster.bootstrap())?.allowing_evictions();
        Ok(Self { members, partitions, joins: 0 })
    }

    /// One more member for each group.
    pub fn join(&mut self, host: Host, settings: &str) -> Result<()> {
        self.joins += 1;
        GROUPS.into_iter().try_for_each(|(group, kinds)| {
            let kind = kinds[self.joins / 2 % kinds.len()];
            self.members.join(host, group, &format!("{TOPIC} {kind} {settings}")).map(drop)
        })
    }

    /// Of each group.
    pub fn eldest(&self) -> [String; 3] {
        GROUPS.map(|(group, _)| self.members.living(group).remove(0))
    }

    pub fn await_departure(&mut self, names: &[String]) -> Result<()> {
        self.members.wait_for("the eldest to leave", |members| {
            Ok(names.iter().all(|name| members.member(name).has_ended).then_some(()))
        })
    }

    /// Asks as soon as there is a coordinator, before new commits can cover up a lost one.
    pub fn audit(&mut self, cluster: &Cluster) -> Result<()> {
        for (group, _) in GROUPS {
            let partitions = &self.partitions;
            self.members.wait_for("a healthy coordinator", |members| {
                Ok(members.audit(group, partitions, || offsets(cluster, group))?.then_some(()))
            })?;
        }
        self.members.check()
    }

    /// Waits until every group has had a new commit of every partition acknowledged.
    pub fn await_commits(&mut self) -> Result<()> {
        let starts = GROUPS.map(|(group, _)| (group, self.members.history(group).now()));
        starts.into_iter().try_for_each(|(group, start)| {
            self.members.wait_for(&format!("commits in {group}"), |members| {
                let has_commit = |it| members.history(group).committed(it, start).is_some();
                Ok(self.partitions.iter().all(has_commit).then_some(()))
            })
        })
    }

    /// Every group must come to the end, having read every record.
    pub fn finish(mut self, cluster: &Cluster, records: usize) -> Result<()> {
        for (group, _) in GROUPS {
            self.members.wait_for(&format!("{group} to commit {records} records"), |_| {
                let committed = offsets(cluster, group)?.unwrap_or_default();
                Ok((committed.values().sum::<i64>() == records as i64).then_some(()))
            })?;
        }
        self.audit(cluster)?;
        for (group, _) in GROUPS {
            let read = self.members.of(group).flat_map(|(_, member)| &member.read);
            let read = BTreeSet::from_iter(read).len();
            ensure!(read == records, "{group} has read {read} of {records} records");
        }
        Ok(())
    }
}

fn offsets(cluster: &Cluster, group: &str) -> Result<Option<BTreeMap<Partition, i64>>> {
    match cluster.any_client()?.coordinator(group)? {
        Some(id) if cluster.healthy_brokers().contains(&id) => cluster.client(id)?.offsets(group),
        _ => Ok(None),
    }
}
