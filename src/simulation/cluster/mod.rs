//! One run of a cluster: faults that overlap, and then a time without any in which all must heal.

mod decay;
mod faults;
mod operator;
mod retirement;
mod shape;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;

use self::faults::Fault;
pub use self::operator::Assignment;
pub use self::shape::Shape;
use super::consumer::Consumer;
use super::coverage::Coverage;
use super::groups::Group;
use super::history::{Violation, require};
use super::node::Node;
use super::plan::{Plan, Rules, between, one_in, pick, up_to_ms};
use super::producer::{self, Style};
use super::retention::Dwindling;
use super::rounds::Outcome;
use super::shares::Queue;
use super::stage::{Stage, Trouble, eventually};
use super::transactions::Ledger;
use super::{admin, folders};
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{sleep, spawn};

/// Enough for batches that nobody waits for to be copied, and for moved replicas to be deleted.
const LAST_CHORES: Duration = Duration::from_millis(1100);

pub fn run(seed: u64, rules: Rules) -> Result<Outcome, Violation> {
    simulated::run(seed, async move || {
        let shape = Shape::draw();
        let machines: Vec<_> = (0..shape.nodes).map(|_| Machine::add()).collect();
        let brokers = machines[..shape.brokers].to_vec();
        let shard_interval_ms = pick(&[0, 100]);
        let plan =
            Plan { cluster: Some(shape), chatty: false, shard_interval_ms, ..Plan::draw(rules) };
        Stage::host(plan, brokers, async |stage| {
            let nodes = machines.iter().map(|_| None).collect();
            Cluster { stage, machines, nodes, coverage: Coverage::default(), loser: None }
                .play()
                .await
        })
        .await
    })
}

struct Cluster {
    stage: Rc<Stage>,
    machines: Vec<Machine>,
    nodes: Vec<Option<Node>>,
    coverage: Coverage,
    /// The node whose disk may be replaced, or may flip bits.
    loser: Option<usize>,
}

impl Cluster {
    async fn play(mut self) -> Result<Outcome, Violation> {
        let stage = self.stage.clone();
        self.mend_all();
        spawn(admin::run(stage.clone()));
        eventually("the start", || !stage.history.borrow().topics.is_empty()).await?;
        operator::watch_metadata(&stage);
        for style in [
            Style::Idempotent,
            Style::Idempotent,
            Style::Idempotent,
            Style::Plain,
            Style::Unanswered,
        ] {
            if style == Style::Idempotent || one_in(2) {
                spawn(producer::run(stage.clone(), style));
            }
        }
        let dwindling = one_in(2).then(|| Dwindling::start(&stage, &self.coverage));
        let mut consumers = vec![self.add_consumer(false)];
        consumers.extend(one_in(2).then(|| self.add_consumer(true)));
        let ledger = Ledger::start(&stage, &self.coverage);

        let group = Group::start(&stage);
        let queue = one_in(3).then(|| Queue::start(&stage, &self.coverage));

        for _ in 0..between(2..=8) {
            ledger.stir();
            self.play_step().await;
        }

        tracing::info!("the faults end");
        self.mend_all();
        stage.batches_left.set(between(0..=20));
        // A node that found its disk full as it started may be about to exit.
        sleep(Duration::from_millis(300)).await;
        self.mend_all();
        if let Some(id) = self.loser {
            let is_repaired =
                || self.machines[id].with_disk(|disk| decay::is_repaired(&stage, disk));
            eventually("the repair of a flipped bit", is_repaired).await?;
        }
        operator::await_health(&stage).await?;
        if one_in(4) {
            self.await_emptying().await?;
        }
        // Or the others may be too few for a topic that has yet to be created.
        retirement::decommission(&stage, "").await;
        group.finish().await?;
        if let Some(queue) = queue {
            queue.finish().await?;
        }
        consumers.push(self.add_consumer(false));
        stage.settle(&consumers).await?;
        ledger.conclude(&operator::await_health(&stage).await?).await?;
        if let Some(dwindling) = dwindling {
            dwindling.finish().await?;
        }
        self.compare_replicas().await?;
        stage.history.borrow().review()?;
        let states = self.machines[0].with_disk(|disk| self.coverage.conclude(disk));
        Ok(Outcome { trace_hash: simulated::trace_hash(), states })
    }

    /// Batches are dear, so they come in bursts: round each fault, and when it has been noticed.
    async fn play_step(&mut self) {
        self.stage.batches_left.set(between(5..=30));
        sleep(up_to_ms(100)).await;
        self.inflict(Fault::draw(), self.choose_victim()).await;
        self.stage.batches_left.update(|left| left + between(0..=10));
        sleep(up_to_ms(pick(&[50, 1000, 3000]))).await;
        self.stage.batches_left.set(between(0..=15));
        sleep(up_to_ms(pick(&[50, 500]))).await;
        for id in 0..self.machines.len() {
            if one_in(2) {
                self.mend(id);
            }
        }
    }

    fn mend_all(&mut self) {
        (0..self.machines.len()).for_each(|id| self.mend(id));
    }

    fn add_consumer(&self, jumps_back: bool) -> Rc<Consumer> {
        let consumer = Rc::new(Consumer::new(self.stage.clone(), jumps_back));
        spawn(consumer.clone().run());
        consumer
    }

    fn start(&mut self, id: usize) {
        let (plan, machine, shards) = (&self.stage.plan, self.machines[id], between(1..=3));
        tracing::info!("node {id} starts at {} with {shards} shards", machine.address());
        let config = plan.config(shards, plan.shape().settings(id, &self.machines));
        let writes = machine.with_disk(|disk| self.coverage.watch(disk, plan.log_dirs[0]));
        let node =
            Node::start(self.stage.clone(), machine, config, Rc::default(), Trouble::Full, writes);
        self.nodes[id] = Some(node);
    }

    /// Stops every node. Each replica must then hold the whole log, and no other broker any of it.
    async fn compare_replicas(&mut self) -> Result<(), Violation> {
        let stage = &*self.stage;
        let mut assignment = operator::await_health(stage).await?;
        loop {
            sleep(LAST_CHORES).await;
            let latest = operator::await_health(stage).await?;
            if std::mem::replace(&mut assignment, latest) == assignment {
                break;
            }
        }
        try_join_all(self.nodes.iter_mut().flatten().map(Node::stop)).await?;
        assignment.retain(|partition, _| !stage.history.borrow().guests.contains_key(partition));
        // The second pass holds the first brokers to what the last ones have.
        for (id, machine) in stage.brokers.iter().enumerate().cycle().take(2 * stage.brokers.len())
        {
            let (own, foreign): (Vec<_>, Vec<_>) = assignment
                .keys()
                .partition(|partition| assignment[partition].contains(&(id as i32)));
            tracing::info!("checking the folders of node {id}");
            machine.with_disk(|disk| {
                for name in foreign.into_iter().map(|it| stage.history.borrow().name(it)) {
                    let mut folders =
                        stage.plan.log_dirs.iter().map(|at| Path::new(at).join(&name));
                    let is_gone = folders.all(|folder| disk.list(&folder).is_err());
                    require!(Converges, is_gone, "node {id} still has {name}");
                }
                folders::check(stage, disk, &own, &self.coverage)
            })?;
        }
        Ok(())
    }
}
