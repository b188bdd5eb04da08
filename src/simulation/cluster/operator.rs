//! Keeps the clients' metadata fresh, moves partitions, and asks for elections.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use harness::requests::topic_name;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, BrokerId, ElectLeadersRequest,
    IncrementalAlterConfigsRequest,
};

use crate::runtime::{self, sleep, spawn};
use crate::simulation::admin::PERMANENT_TOPIC;
use crate::simulation::connection::{Break, Connection};
use crate::simulation::history::{Violation, require};
use crate::simulation::plan::{between, one_in, pick, up_to_ms};
use crate::simulation::stage::{PATIENCE, Stage};
use crate::types::{NodeId, PartitionId, TopicId};

pub type Assignment = BTreeMap<PartitionId, BTreeSet<i32>>;

/// Each broker is asked on its own, so a silent one holds up no news from the others.
pub fn watch_metadata(stage: &Rc<Stage>) {
    for broker in 0..stage.brokers.len() {
        let stage = stage.clone();
        spawn(async move {
            Connection::keep_trying(&stage, async || {
                let mut connection = Connection::open(&stage, Some(NodeId(broker as i32))).await?;
                loop {
                    connection.metadata(&stage).await?;
                    sleep(up_to_ms(300 * stage.brokers.len())).await;
                }
            })
            .await;
        });
    }
}

/// A request is sent once, and may be refused or lost.
pub fn ask_in_passing(
    stage: &Rc<Stage>,
    ask: impl AsyncFnOnce(&Stage, &mut Connection) -> Result<(), Break> + 'static,
) {
    let stage = stage.clone();
    spawn(async move {
        if let Ok(mut connection) = Connection::open(&stage, None).await
            && let Err(Break::Violation(violation)) = ask(&stage, &mut connection).await
        {
            stage.report(Err(violation));
        }
    });
}

pub async fn elect_preferred(_: &Stage, connection: &mut Connection) -> Result<(), Break> {
    connection.call(2, &ElectLeadersRequest::default().with_topic_partitions(None)).await?;
    Ok(())
}

/// Moves a partition, and at times cancels that soon after.
pub async fn reassign(stage: &Stage, connection: &mut Connection) -> Result<(), Break> {
    let (partition, name) = &stage.history.borrow().pick_partition();
    let count = stage.plan.shape().draw_replica_count();
    let mut others = Vec::from_iter((0..stage.brokers.len() as i32).map(BrokerId));
    let replicas = (0..count).map(|_| others.swap_remove(between(0..=others.len() - 1)));
    let mut replicas = Some(Vec::from_iter(replicas));
    for _ in 0..1 + usize::from(one_in(3)) {
        tracing::info!("{name}-{} is to move to {replicas:?}", partition.index);
        let wanted = ReassignablePartition::default()
            .with_partition_index(partition.index)
            .with_replicas(replicas.take());
        let topic =
            ReassignableTopic::default().with_name(topic_name(name)).with_partitions(vec![wanted]);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
        connection.call(0, &request).await?;
        sleep(up_to_ms(400)).await;
    }
    Ok(())
}

/// Moves a replica to a log directory, if the broker has it.
pub async fn move_replica(stage: &Stage, connection: &mut Connection) -> Result<(), Break> {
    let (partition, name) = &stage.history.borrow().pick_partition();
    let path = pick(stage.plan.log_dirs);
    tracing::info!("{name}-{} is to move to {path} on {}", partition.index, connection.broker);
    let topic = AlterReplicaLogDirTopic::default().with_name(topic_name(name));
    let directory = AlterReplicaLogDir::default()
        .with_path(path.into())
        .with_topics(vec![topic.with_partitions(vec![partition.index])]);
    connection.call(2, &AlterReplicaLogDirsRequest::default().with_dirs(vec![directory])).await?;
    Ok(())
}

pub async fn change_min_in_sync(_: &Stage, connection: &mut Connection) -> Result<(), Break> {
    const TOPIC: i8 = 2;
    let count = pick(&["1", "2", "3"]);
    tracing::info!("{PERMANENT_TOPIC} is to have min.insync.replicas={count}");
    let setting = AlterableConfig::default().with_name("min.insync.replicas".into());
    let topic = AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name(PERMANENT_TOPIC.into())
        .with_configs(vec![setting.with_value(Some(count.into()))]);
    connection
        .call(1, &IncrementalAlterConfigsRequest::default().with_resources(vec![topic]))
        .await?;
    Ok(())
}

/// Waits until every broker says the same: each partition has a leader and a full ISR.
pub async fn await_health(stage: &Stage) -> Result<Assignment, Violation> {
    let start = runtime::now();
    loop {
        let fault = match survey(stage).await {
            Ok(Ok(assignment)) => return Ok(assignment),
            Ok(Err(fault)) => fault,
            Err(Break::Reconnect) => "a broker does not answer".into(),
            Err(Break::Violation(violation)) => return Err(violation),
        };
        let waited = runtime::now() - start;
        require!(Converges, waited < PATIENCE, "{fault}");
        sleep(Duration::from_millis(100) + waited / 8).await;
    }
}

async fn survey(stage: &Stage) -> Result<Result<Assignment, String>, Break> {
    let mut views = BTreeSet::new();
    for broker in 0..stage.brokers.len() as i32 {
        let mut connection = Connection::open(stage, Some(NodeId(broker))).await?;
        let reply = connection.metadata(stage).await?;
        if reply.brokers.len() < stage.brokers.len() {
            return Ok(Err(format!("broker {broker} lists only {:?}", reply.brokers)));
        }
        let mut view = Assignment::new();
        for topic in reply.topics {
            for partition in topic.partitions {
                if partition.leader_id.0 < 0
                    || partition.isr_nodes.len() < partition.replica_nodes.len()
                {
                    return Ok(Err(format!("broker {broker}: {:?} has {partition:?}", topic.name)));
                }
                let (topic, index) = (TopicId(topic.topic_id), partition.partition_index);
                let replicas = partition.replica_nodes.iter().map(|node| node.0).collect();
                view.insert(PartitionId { topic, index }, replicas);
            }
        }
        views.insert(view);
    }
    let first = views.pop_first().filter(|_| views.is_empty());
    Ok(first.ok_or_else(|| "the brokers disagree about the replicas".into()))
}
