//! Brokers are drained, decommissioned and restored, and crashes are aimed at the balancer's moves.

use std::time::Duration;

use harness::requests::set_cluster;
use kafka_protocol::messages::ListPartitionReassignmentsRequest;

use super::Cluster;
use super::faults::Fault;
use super::operator::{self, ask_in_passing};
use crate::config::{DECOMMISSIONED_BROKERS, DRAINED_BROKERS};
use crate::runtime::{self, sleep};
use crate::simulation::connection::{Break, Connection};
use crate::simulation::coverage::State;
use crate::simulation::history::{Violation, require};
use crate::simulation::plan::{between, one_in, pick, up_to_ms};
use crate::simulation::stage::{PATIENCE, Stage};

impl Cluster {
    /// At most one broker is on each list, and it stays there until the next takes its place.
    pub(super) async fn retire_broker(&mut self) {
        let list = pick(&[DRAINED_BROKERS, DECOMMISSIONED_BROKERS, DECOMMISSIONED_BROKERS]);
        let broker = between(0..=self.stage.brokers.len() - 1) as i32;
        let value = if one_in(5) { String::new() } else { broker.to_string() };
        tracing::info!("{list} is to be {value:?}");
        ask_in_passing(&self.stage, async move |_, connection| {
            connection.call(1, &set_cluster(&[(list, &value)])).await?;
            Ok(())
        });
        let looking = runtime::timeout(Duration::from_millis(600), find_move(&self.stage, broker));
        let Some(Ok(involved)) = looking.await else { return };
        self.coverage.note(State::CrashWhileEmptying, true);
        sleep(up_to_ms(pick(&[10, 400]))).await;
        // The last node is a voter, and may be the active controller.
        let victim = pick(&[pick(&involved) as usize, self.machines.len() - 1]);
        Box::pin(self.inflict(pick(&[Fault::Kill, Fault::PowerCut, Fault::Isolation]), victim))
            .await;
    }

    /// A broker that is still decommissioned must lose every replica for which there is another.
    pub(super) async fn await_emptying(&self) -> Result<(), Violation> {
        let (stage, start) = (&*self.stage, runtime::now());
        let broker = between(0..=stage.brokers.len() - 1) as i32;
        decommission(stage, &broker.to_string()).await;
        loop {
            let mut assignment = operator::await_health(stage).await?;
            assignment.retain(|_, it| it.contains(&broker) && it.len() < stage.brokers.len());
            if assignment.is_empty() {
                return Ok(());
            }
            require!(Converges, runtime::now() - start < PATIENCE, "{broker} keeps {assignment:?}");
            sleep(Duration::from_millis(300)).await;
        }
    }
}

/// Replaces both lists.
pub(super) async fn decommission(stage: &Stage, brokers: &str) {
    let listed = [(DECOMMISSIONED_BROKERS, brokers), (DRAINED_BROKERS, "")];
    Connection::keep_using(stage, async |connection| {
        let reply = connection.call(1, &set_cluster(&listed)).await?;
        if reply.responses[0].error_code == 0 { Ok(()) } else { Err(Break::Reconnect) }
    })
    .await;
}

/// The replicas of a partition that is leaving the broker.
async fn find_move(stage: &Stage, broker: i32) -> Result<Vec<i32>, Break> {
    let mut connection = Connection::open(stage, None).await?;
    loop {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let topics = connection.call(0, &request).await?.topics;
        let mut moves = topics.iter().flat_map(|topic| &topic.partitions);
        if let Some(found) = moves.find(|it| it.removing_replicas.contains(&broker.into())) {
            return Ok(found.replicas.iter().map(|id| id.0).collect());
        }
        sleep(Duration::from_millis(50)).await;
    }
}
