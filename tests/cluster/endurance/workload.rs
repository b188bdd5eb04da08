//! All the clients of the run, and their topics.

use std::time::Duration;

use anyhow::{Context, Result};
use harness::bank::nodes::{self, Bound};
use harness::bank::{self, Bank, SHORT_SESSION};
use harness::groups::{GroupLibrary, Host};
use harness::{Cluster, Library, Orders};

use super::NODES;
use super::numbered::Numbered;
use super::table::{self, Table};
use crate::groups::{Groups, IMPATIENT_LIBRDKAFKA};
use crate::load::{self, LARGE, ON_THREE_BROKERS, SMALL};
use crate::topics;

const BY_AGE: &str = "by-age";
const BY_SIZE: &str = "by-size";
/// Their checkers need every record, so these grow.
pub const KEPT_WHOLE: [&str; 3] = [load::TOPIC, bank::TOPICS[0], bank::TOPICS[1]];
const TURNING_OVER: [&str; 5] =
    [BY_AGE, BY_SIZE, table::TOPIC, "__consumer_offsets", "__transaction_state"];

/// So that producers find new leaders while the old one is silent.
const QUICK_TO_MOVE: [&str; 2] =
    ["reconnect.backoff.max.ms=500", "topic.metadata.refresh.interval.ms=1000"];

pub struct Workload {
    pub followed: Numbered,
    large: Numbered,
    for_groups: Numbered,
    table: Table,
    bank: Bank,
    groups: Groups,
    host: Host,
    member_settings: String,
}

impl Workload {
    pub fn start(cluster: &mut Cluster) -> Result<Self> {
        let tls = cluster.librdkafka_settings();
        let settings = &Vec::from_iter(tls.iter().map(String::as_str).chain(QUICK_TO_MOVE));
        let four = &ON_THREE_BROKERS[..nodes::PARTITIONS];
        topics::create_with(cluster, BY_AGE, ON_THREE_BROKERS, &[("retention.ms", "45000")])?;
        let by_size = [("retention.bytes", "1048576"), ("segment.bytes", "1048576")];
        topics::create_with(cluster, BY_SIZE, four, &by_size)?;
        topics::create(cluster, load::TOPIC, ON_THREE_BROKERS)?;
        let mut bank = Bank::open_paced(cluster, Library::Librdkafka, Duration::from_millis(400))?;
        for topic in KEPT_WHOLE {
            cluster.any_client()?.set_topic(topic, &[("segment.ms", "600000")])?;
        }
        bank.hire("north", SHORT_SESSION)?;
        bank.hire("south", SHORT_SESSION)?;

        let small = Orders { records_per_second: 100, settings, ..SMALL };
        let few = Orders { records_per_second: 6, value_bytes: 16, ..small };
        let six = ON_THREE_BROKERS.len();
        let mut groups = Groups::new(cluster)?;
        let host = groups.members.start(GroupLibrary::ConfluentKafka)?;
        let member_settings = format!("{IMPATIENT_LIBRDKAFKA} {}", tls.join(" "));
        (0..2).try_for_each(|_| groups.join(host, &member_settings))?;
        let mut workload = Self {
            followed: Numbered::send(cluster, BY_AGE, six, small)?.followed(cluster, settings)?,
            large: Numbered::send(cluster, BY_SIZE, four.len(), Orders { settings, ..LARGE })?,
            for_groups: Numbered::send(cluster, load::TOPIC, six, few)?,
            table: Table::start(cluster, &[settings, &["linger.ms=100"][..]].concat())?,
            bank,
            groups,
            host,
            member_settings,
        };
        workload.await_progress(cluster).map(|()| workload)
    }

    /// One joins each group, and the eldest begins to leave it. Returns the latter.
    pub fn replace_members(&mut self) -> Result<[String; 3]> {
        let eldest = self.groups.eldest();
        self.groups.join(self.host, &self.member_settings)?;
        eldest.iter().try_for_each(|name| self.groups.members.ask_to_leave(name))?;
        Ok(eldest)
    }

    /// Fails if a client is stuck, or a checker that need not wait for the end finds a fault.
    pub fn await_recovery(&mut self, cluster: &mut Cluster, leaving: &[String]) -> Result<()> {
        cluster.await_brokers(&NODES)?;
        for topic in KEPT_WHOLE.into_iter().chain(TURNING_OVER) {
            cluster.await_in_sync(topic)?;
        }
        self.await_progress(cluster)?;
        self.groups.await_departure(leaving)?;
        self.groups.audit(cluster)?;
        self.table.audit(cluster).map(drop)
    }

    fn await_progress(&mut self, cluster: &mut Cluster) -> Result<()> {
        Numbered::await_progress(
            [&mut self.followed, &mut self.large, &mut self.for_groups],
            cluster,
        )?;
        self.groups.await_commits()?;
        self.bank.await_progress(cluster)
    }

    /// Ends every client, and checks all that they have seen.
    pub fn finish(self, cluster: &mut Cluster) -> Result<()> {
        cluster.wait_for("retention to take records of every partition", |cluster| {
            let starts = nodes::offsets(cluster, BY_SIZE, Bound::LogStart)?;
            Ok(starts.filter(|starts| starts.iter().all(|&start| start > 0)))
        })?;
        self.table.finish(cluster)?;
        self.followed.finish(cluster)?;
        self.large.finish(cluster)?;
        let records = self.for_groups.finish(cluster)?;
        self.groups.finish(cluster, records)?;
        self.bank.close(cluster).context("the bank")
    }
}
