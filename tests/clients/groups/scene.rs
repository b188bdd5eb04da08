//! Real members on one broker, and the steps that the stories of groups are made of.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use anyhow::{Context, Result};
use harness::groups::{GroupView, Host, Members, Partition};
use harness::{Batch, Client, Record};

use crate::broker::Broker;

/// Rebalances that take no longer than they must. Sessions stay long, for a crowded machine.
pub const BRISK: [(&str, &str); 6] = [
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "1000"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.heartbeat.interval.ms", "250"),
    ("group.consumer.min.heartbeat.interval.ms", "250"),
    ("group.consumer.min.session.timeout.ms", "1000"),
];
const RECORDS_PER_DELIVERY: i64 = 3;

pub fn brisk_broker(settings: &[(&str, &str)]) -> Result<Broker> {
    Broker::start(&[&BRISK, settings].concat())
}

/// A protocol and an assignor.
pub type Style = (&'static str, &'static str);

/// What members of one kind join, and how.
#[derive(Clone)]
pub struct Application {
    pub host: Host,
    pub group: String,
    pub style: Style,
    pub subscription: String,
    /// Those that the subscription covers.
    pub partitions: Vec<Partition>,
}

pub struct Scene {
    pub members: Members,
    pub client: Client,
    ends: BTreeMap<Partition, i64>,
}

impl Scene {
    pub fn new(address: SocketAddr) -> Result<Self> {
        let (members, client) = (Members::new(address)?, Client::connect(address)?);
        Ok(Self { members, client, ends: BTreeMap::new() })
    }

    /// Creates a topic for each of the sizes. They are named after the group, and count from 0.
    pub fn application(
        &mut self,
        host: Host,
        group: &str,
        style: Style,
        sizes: &[i32],
    ) -> Result<Application> {
        let topics = Vec::from_iter((0..sizes.len()).map(|number| format!("{group}-{number}")));
        let mut partitions = Vec::new();
        for (topic, &size) in topics.iter().zip(sizes) {
            partitions.extend(self.create_topic(topic, size)?);
        }
        let (group, subscription) = (group.into(), topics.join(","));
        Ok(Application { host, group, style, subscription, partitions })
    }

    pub fn create_topic(&mut self, topic: &str, size: i32) -> Result<Vec<Partition>> {
        self.client.create_topic(topic, size, &[("retention.ms", "-1")])?;
        Ok((0..size).map(|index| (topic.into(), index)).collect())
    }

    /// Returns the names of the new members at once.
    pub fn join(&mut self, application: &Application, count: usize) -> Result<Vec<String>> {
        (0..count).map(|_| self.join_with(application, "")).collect()
    }

    /// Each setting has a space before it.
    pub fn join_with(&mut self, application: &Application, settings: &str) -> Result<String> {
        let Application { host, group, style: (protocol, assignor), subscription, .. } =
            application;
        let words =
            format!("{subscription} group.protocol={protocol} assignor={assignor}{settings}");
        self.members.join(*host, group, &words)
    }

    /// Waits until the group is stable, and its members own so many partitions, the fewest first.
    pub fn await_shares(
        &mut self,
        application: &Application,
        wanted: &[usize],
    ) -> Result<GroupView> {
        let Application { group, partitions, .. } = application;
        let mut last = None;
        let outcome = self.members.wait_for(&format!("{group} to have {wanted:?}"), |members| {
            let living = members.living(group);
            let mut shares = Vec::from_iter(living.iter().map(|name| members.held_by(name).len()));
            shares.sort();
            let history = members.history(group);
            let is_shared =
                shares == wanted && partitions.iter().all(|it| history.has_one_holder(it));
            let view = self.client.group(group)?;
            last = Some((shares, view.clone()));
            let is_stable =
                |it: &GroupView| it.state == "Stable" && it.member_ids.len() == living.len();
            Ok(view.filter(|view| is_shared && is_stable(view)))
        });
        outcome.with_context(|| format!("last seen: {last:?}"))
    }

    /// A second apart, by their timestamps.
    pub fn produce(&mut self, partitions: &[Partition]) -> Result<()> {
        for partition in partitions {
            let end = self.ends.entry(partition.clone()).or_default();
            let records = (*end..*end + RECORDS_PER_DELIVERY).map(|offset| {
                Record::new(value(partition, offset)).at(Record::TIMESTAMP + offset * 1000)
            });
            self.client.produce(&partition.0, partition.1, &Batch::new(records))?;
            *end += RECORDS_PER_DELIVERY;
        }
        Ok(())
    }

    /// Sends more records, and waits until they are consumed.
    pub fn deliver(&mut self, application: &Application) -> Result<()> {
        self.produce(&application.partitions)?;
        self.await_consumed(application)
    }

    /// Waits until all is committed. Fails unless the group has read every record once, and has
    /// never had two owners of a partition or lost a commit.
    pub fn await_consumed(
        &mut self,
        Application { group, partitions, .. }: &Application,
    ) -> Result<()> {
        let ends = BTreeMap::from_iter(partitions.iter().map(|it| (it.clone(), self.ends[it])));
        self.members.wait_for(&format!("{group} to commit {ends:?}"), |members| {
            let history = members.history(group);
            Ok(ends.iter().all(|(it, &end)| history.committed(it, 0) == Some(end)).then_some(()))
        })?;
        assert_eq!(self.client.offsets(group)?.as_ref(), Some(&ends), "in {group}");

        let mut read = Vec::from_iter(self.members.of(group).flat_map(|(_, it)| it.read.clone()));
        read.sort();
        let sent = ends.iter().flat_map(|(partition, &end)| {
            (0..end).map(|offset| (partition.clone(), offset, value(partition, offset)))
        });
        assert_eq!(read, Vec::from_iter(sent), "in {group}");
        self.members.check()
    }

    /// What each member owns, and how often it has been given a partition.
    pub fn holdings(&self, group: &str, names: &[String]) -> Vec<(BTreeSet<Partition>, usize)> {
        let history = self.members.history(group);
        names.iter().map(|name| (history.held_by(name), history.tenures_of(name))).collect()
    }

    pub fn leave_all(&mut self, group: &str) -> Result<()> {
        self.members.leave(&self.members.living(group))
    }
}

fn value((topic, index): &Partition, offset: i64) -> String {
    format!("{topic}/{index}/{offset}")
}
