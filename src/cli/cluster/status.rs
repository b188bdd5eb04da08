//! `hotspool cluster status`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeClusterResponse, DescribeQuorumRequest,
};
use serde_json::json;

use super::retirement::stages;
use crate::cli::Unsound;
use crate::cli::client::{
    Cluster, Moves, Topic, check, if_allowed, is_transient, sole, topic_name,
};
use crate::cli::output::{Format, Table, count, remark};
use crate::cli::topic::{ailing_partitions, ids};

const FIRST_VERSION_WITH_FENCED_BROKERS: i16 = 2;

/// Kafka's default `controller.quorum.fetch.timeout.ms`.
const VOTER_DOWN_AFTER_MS: i64 = 2000;

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub leaders: usize,
    pub replicas: usize,
}

pub fn loads(topics: &[Topic]) -> BTreeMap<BrokerId, Load> {
    let mut loads: BTreeMap<_, Load> = BTreeMap::new();
    for partition in topics.iter().flat_map(|topic| &topic.partitions) {
        for &broker in &partition.replica_nodes {
            let load = loads.entry(broker).or_default();
            load.replicas += 1;
            load.leaders += usize::from(partition.leader_id == broker);
        }
    }
    loads
}

pub async fn describe_cluster(cluster: &Cluster) -> Result<DescribeClusterResponse> {
    let version = cluster.version::<DescribeClusterRequest>();
    let request = DescribeClusterRequest::default()
        .with_include_fenced_brokers(version >= Some(FIRST_VERSION_WITH_FENCED_BROKERS));
    cluster
        .ask(&request, |mut response| {
            check(response.error_code, &response.error_message)?;
            response.brokers.sort_by_key(|broker| broker.broker_id);
            Ok(response)
        })
        .await
}

pub async fn show(cluster: &Cluster, format: Format) -> Result<()> {
    let described = describe_cluster(cluster).await?;
    let topics = cluster.topics(None).await?;
    let (loads, stages) = (loads(&topics), if_allowed("drained brokers", stages(cluster).await)?);
    let mut brokers =
        Table::new(&["broker", "address", "rack", "up", "state", "leaders", "replicas"]);
    for broker in &described.brokers {
        let id = broker.broker_id;
        let Load { leaders, replicas } = loads.get(&id).copied().unwrap_or_default();
        let state = stages.as_ref().map(|stages| match stages.get(&id.0) {
            Some(stage) => stage.describe(stage.remaining(Load { leaders, replicas }) == 0),
            None => "active",
        });
        let (address, rack) = (format!("{}:{}", broker.host, broker.port), broker.rack.as_deref());
        brokers.add(json!([id.0, address, rack, !broker.is_fenced, state, leaders, replicas]));
    }

    let mut controllers = Table::new(&["controller", "role", "up", "lag"]);
    let (mut controllers_down, mut moves) = (0, Moves::new());
    let asking = async {
        controllers_down = add_controllers(cluster, &mut controllers).await?;
        moves = cluster.moves().await?;
        Ok(())
    };
    // The rest is most wanted when there is no controller to answer, so this is asked only once.
    let has_controller = match asking.await {
        Err(error) if is_transient(&error) => {
            remark(format!("hotspool: cannot reach the active controller: {error:#}"));
            false
        }
        outcome => if_allowed("controllers and moves", outcome).map(|_| true)?,
    };

    let mut moving = Table::new(&["topic", "partition", "adding", "removing"]);
    for ((topic, index), moved) in &moves {
        moving.add(json!([
            topic,
            index,
            ids(&moved.adding_replicas),
            ids(&moved.removing_replicas)
        ]));
    }

    let partitions: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
    let (under_replicated, offline) = (topics.iter().map(|it| ailing_partitions(it, &moves)))
        .fold((0, 0), |sums, counts| (sums.0 + counts.0, sums.1 + counts.1));
    let down = described.brokers.iter().filter(|broker| broker.is_fenced).count();
    let is_healthy = has_controller && down + controllers_down + under_replicated + offline == 0;
    let sentence = format!(
        "Cluster {}: {}, {down} down; {} down; {} with {}, {under_replicated} under-replicated, {offline} offline",
        described.cluster_id,
        count(brokers.len(), "broker"),
        count(controllers_down, "controller"),
        count(topics.len(), "topic"),
        count(partitions, "partition"),
    );
    let facts = json!({
        "cluster": *described.cluster_id, "healthy": is_healthy, "topics": topics.len(),
        "partitions": partitions, "under_replicated": under_replicated, "offline": offline,
    });
    let tables = vec![("brokers", brokers), ("controllers", controllers), ("moves", moving)];
    format.report(&sentence, facts, tables)?;
    let advice = "the cluster is not healthy. Start what is down; `hotspool topic list --all` \
                  shows which topics suffer";
    ensure!(is_healthy, Unsound(advice.into()));
    Ok(())
}

/// Returns how many of them are down.
async fn add_controllers(cluster: &Cluster, table: &mut Table) -> Result<usize> {
    // A Kafka that runs on ZooKeeper has no quorum.
    if cluster.version::<DescribeQuorumRequest>().is_none() {
        return Ok(0);
    }
    let log = TopicData::default()
        .with_topic_name(topic_name("__cluster_metadata"))
        .with_partitions(vec![PartitionData::default()]);
    let response = cluster.call(&DescribeQuorumRequest::default().with_topics(vec![log])).await?;
    check(response.error_code, &response.error_message)?;
    let mut quorum = sole(sole(response.topics)?.partitions)?;
    check(quorum.error_code, &quorum.error_message)?;
    quorum.current_voters.sort_by_key(|voter| voter.replica_id);
    // The active one gives its own time for itself, so this machine's clock plays no part.
    let now_ms = quorum.current_voters.iter().map(|voter| voter.last_fetch_timestamp).max();
    let mut down = 0;
    for voter in &quorum.current_voters {
        let is_up = Some(voter.last_fetch_timestamp.saturating_add(VOTER_DOWN_AFTER_MS)) >= now_ms;
        down += usize::from(!is_up);
        let role = if voter.replica_id == quorum.leader_id { "active" } else { "standby" };
        let reached = Some(voter.log_end_offset).filter(|&offset| offset >= 0);
        let lag = reached.map(|offset| (quorum.high_watermark - offset).max(0));
        table.add(json!([voter.replica_id.0, role, is_up, lag]));
    }
    Ok(down)
}
