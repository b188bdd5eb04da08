//! Taking a broker out of service, and back. Two settings of the cluster list such brokers, and the
//! controller does the work.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kafka_protocol::messages::{BrokerId, DescribeLogDirsRequest, UnregisterBrokerRequest};
use serde_json::json;

use super::status::{Load, describe_cluster, loads};
use crate::cli::client::{Cluster, Edit, Resource, check};
use crate::cli::output::{Consent, Format, count, printable, progress_in_items, remark};
use crate::runtime;

const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Stage {
    Drained,
    Decommissioned,
}

impl Stage {
    /// The second implies the first.
    const ALL: [Self; 2] = [Self::Drained, Self::Decommissioned];

    fn setting(self) -> &'static str {
        match self {
            Self::Drained => "hotspool.drained.brokers",
            Self::Decommissioned => "hotspool.decommissioned.brokers",
        }
    }

    pub fn describe(self, is_reached: bool) -> &'static str {
        match (self, is_reached) {
            (Self::Drained, false) => "draining",
            (Self::Drained, true) => "drained",
            (Self::Decommissioned, false) => "decommissioning",
            (Self::Decommissioned, true) => "decommissioned",
        }
    }

    pub fn remaining(self, load: Load) -> usize {
        match self {
            Self::Drained => load.leaders,
            Self::Decommissioned => load.replicas,
        }
    }
}

/// Of the brokers that are bound for one.
pub async fn stages(cluster: &Cluster) -> Result<BTreeMap<i32, Stage>> {
    let settings = cluster.settings(Resource::Cluster, None).await?;
    let listed = Stage::ALL.into_iter().flat_map(|stage| {
        let list = settings.iter().find(|setting| &*setting.name == stage.setting());
        let ids = list.and_then(|list| list.value.as_deref()).unwrap_or_default().split(',');
        ids.filter_map(move |id| Some((id.trim().parse().ok()?, stage)))
    });
    Ok(listed.collect())
}

/// Kafka would store the setting, and do nothing.
async fn check_is_hotspool(cluster: &Cluster) -> Result<()> {
    let broker = *cluster.brokers().first().context("no broker is in service")?;
    let known = cluster.settings(Resource::Broker(broker), Some(Stage::Drained.setting())).await?;
    ensure!(
        known.iter().any(|setting| !setting.is_sensitive),
        "these brokers do not move partitions by themselves. With Apache Kafka, use \
         kafka-reassign-partitions"
    );
    Ok(())
}

#[derive(Args)]
pub struct Retirement {
    broker: i32,
    /// Returns at once. The cluster goes on, as it does after Ctrl-C.
    #[arg(long)]
    no_wait: bool,
}

impl Retirement {
    pub async fn run(self, cluster: &Cluster, stage: Stage, format: Format) -> Result<()> {
        let (broker, id) = (self.broker, self.broker.to_string());
        check_is_hotspool(cluster).await?;
        let edits = [(stage.setting(), Edit::Append(&id))];
        cluster.alter_settings(Resource::Cluster, &edits).await.context(format!("broker {id}"))?;
        if !self.no_wait && !await_stage(cluster, BrokerId(broker), stage).await? {
            let sentence = format!(
                "Broker {id} has no replicas of the topics that this user may describe. It is down, \
                 so it cannot confirm that it has no others. Before you unregister it, see that a \
                 user who may describe every topic gets this answer too."
            );
            return format.conclude(&sentence, json!({ "broker": broker, "state": "unconfirmed" }));
        }
        let next = match (stage, self.no_wait) {
            (_, true) => "`hotspool cluster status` shows how far it is".into(),
            (Stage::Drained, _) => format!("`hotspool cluster restore {id}` lets it lead again"),
            (Stage::Decommissioned, _) => {
                format!("Stop it, and run `hotspool cluster unregister {id}`")
            }
        };
        let state = stage.describe(!self.no_wait);
        let facts = json!({ "broker": broker, "state": state });
        format.conclude(&format!("Broker {id} is {state}. {next}."), facts)
    }
}

/// A move may take any time, so it gives up only on an obstacle that lasts. Returns whether the
/// outcome is confirmed.
async fn await_stage(cluster: &Cluster, broker: BrokerId, stage: Stage) -> Result<bool> {
    let began = runtime::now();
    let Some(mut left) = remaining(cluster, broker, stage).await? else { return Ok(false) };
    let (total, mut last_obstacle, mut unhindered_at) = (left, None, began);
    let progress = progress_in_items("Partitions", total as u64);
    while left > 0 {
        runtime::sleep(((runtime::now() - began) / 4).clamp(FIRST_POLL, LONGEST_POLL)).await;
        let Some(now_left) = remaining(cluster, broker, stage).await? else { return Ok(false) };
        let before = std::mem::replace(&mut left, now_left);
        progress.set_position(total.saturating_sub(left) as u64);
        let name = format!("hotspool.balancing.obstacle.{}", broker.0);
        let found = cluster.settings(Resource::Cluster, Some(&name)).await?.pop();
        let obstacle = found.and_then(|entry| entry.value).filter(|_| left >= before);
        let Some(obstacle) = obstacle else {
            unhindered_at = runtime::now();
            continue;
        };
        let reason = printable(obstacle.trim_end_matches('.'));
        ensure!(
            runtime::now() - unhindered_at < cluster.timeout,
            "broker {0} is still {1}, with {2} left: {reason}. The cluster goes on trying until \
             `hotspool cluster restore {0}`",
            broker.0,
            stage.describe(false),
            count(left, "partition"),
        );
        if last_obstacle.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            progress.suspend(|| remark(format!("Waiting: {reason}.")));
        }
    }
    Ok(true)
}

/// `None` if the user sees no replica on a broker that is down.
async fn remaining(cluster: &Cluster, broker: BrokerId, stage: Stage) -> Result<Option<usize>> {
    let load = loads(&cluster.topics(None).await?).get(&broker).copied().unwrap_or_default();
    if load.replicas > 0 || matches!(stage, Stage::Drained) {
        return Ok(Some(stage.remaining(load)));
    }
    // Metadata leaves out the topics that the user may not see, and a broker's own list does not.
    let listing = cluster.retrying(async || {
        cluster.topics(Some(&[])).await?;
        if !cluster.brokers().contains(&broker) {
            return Ok(None);
        }
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let response = cluster.call_broker(broker, &request).await?;
        check(response.error_code, &None)?;
        let topics = response.results.iter().flat_map(|directory| &directory.topics);
        Ok(Some(topics.map(|topic| topic.partitions.len()).sum()))
    });
    listing.await.context("cannot confirm that the broker is empty")
}

pub async fn restore(cluster: &Cluster, broker: i32, format: Format) -> Result<()> {
    check_is_hotspool(cluster).await?;
    is_up(cluster, broker).await?;
    let id = broker.to_string();
    let edits = Stage::ALL.map(|stage| (stage.setting(), Edit::Subtract(&id)));
    cluster.alter_settings(Resource::Cluster, &edits).await?;
    let facts = json!({ "broker": broker, "state": "active" });
    format.conclude(&format!("Broker {id} is active, and will get its share of the work."), facts)
}

async fn is_up(cluster: &Cluster, broker: i32) -> Result<bool> {
    let brokers = describe_cluster(cluster).await?.brokers;
    let found = brokers.iter().find(|registered| registered.broker_id.0 == broker);
    found.map(|broker| !broker.is_fenced).with_context(|| {
        format!("there is no broker {broker}. `hotspool cluster status` shows the brokers")
    })
}

pub async fn unregister(
    cluster: &Cluster,
    broker: i32,
    consent: Consent,
    format: Format,
) -> Result<()> {
    ensure!(!is_up(cluster, broker).await?, "broker {broker} is running. Stop it first");
    let load = loads(&cluster.topics(None).await?).get(&BrokerId(broker)).copied();
    consent.obtain(&format!(
        "forget broker {broker} and give up {} on it, and any of topics that this user may not \
         describe. `hotspool cluster decommission {broker}` rebuilds replicas on others",
        count(load.unwrap_or_default().replicas, "replica")
    ))?;
    let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(broker));
    cluster.ask(&request, |reply| Ok(check(reply.error_code, &reply.error_message)?)).await?;
    let facts = json!({ "broker": broker, "state": "unregistered" });
    format.conclude(&format!("Unregistered broker {broker}."), facts)
}
