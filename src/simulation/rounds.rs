//! One run: rounds that each start the broker and end it, and a last one without faults.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;

use futures::FutureExt;
use futures::future::{Either, select};

use super::connection::Connection;
use super::consumer::Consumer;
use super::coverage::{Coverage, State};
use super::history::{Invariant, Violation};
use super::node::Node;
use super::plan::{Plan, Rules, between, one_in, pick, up_to_ms};
use super::producer::{self, Style};
use super::stage::{Stage, Trouble, eventually};
use super::{admin, folders};
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{sleep, spawn};
use crate::server::inspection::expect_no_fault;

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub trace_hash: u64,
    pub states: BTreeSet<State>,
}

pub fn run(seed: u64, rules: Rules) -> Result<Outcome, Violation> {
    simulated::run(seed, async move || {
        let (plan, brokers) = (Plan::draw(rules), vec![Machine::add()]);
        Stage::host(plan, brokers, async |stage| Run::new(stage).play().await).await
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Crash {
    PowerCut,
    Kill,
}

struct Run {
    stage: Rc<Stage>,
    consumers: Vec<Rc<Consumer>>,
    coverage: Coverage,
    /// A broker that has served once must start on a full disk too.
    has_served: bool,
    disk_is_full: bool,
}

impl Run {
    fn new(stage: Rc<Stage>) -> Self {
        spawn(admin::run(stage.clone()));
        for style in [Style::Idempotent, Style::Idempotent, Style::Plain, Style::Unanswered] {
            if !one_in(4) || style == Style::Idempotent {
                spawn(producer::run(stage.clone(), style));
            }
        }
        let consumers = [false, true, one_in(2)].into_iter().take(between(0..=3));
        let consumers: Vec<_> =
            consumers.map(|jumps_back| Rc::new(Consumer::new(stage.clone(), jumps_back))).collect();
        consumers.iter().for_each(|consumer| spawn(consumer.clone().run()));
        let (coverage, has_served, disk_is_full) = Default::default();
        Self { stage, consumers, coverage, has_served, disk_is_full }
    }

    async fn play(mut self) -> Result<Outcome, Violation> {
        for _ in 0..self.stage.plan.rounds {
            self.play_round().await?;
        }
        self.mend_disk();
        let mut broker = self.start();
        // Without new batches, the last stop has to mend whatever the crash before it left.
        if one_in(3) {
            self.stage.batches_left.set(0);
        }
        self.await_service(&broker).await?;
        sleep(up_to_ms(30)).await;
        // A new consumer reads everything from the start.
        self.consumers.push(Rc::new(Consumer::new(self.stage.clone(), false)));
        spawn(self.consumers[self.consumers.len() - 1].clone().run());
        self.stage.settle(&self.consumers).await?;
        self.stop(&mut broker, true).await?;
        self.stage.history.borrow().review()?;
        let states = self.stage.brokers[0].with_disk(|disk| self.coverage.conclude(disk));
        Ok(Outcome { trace_hash: simulated::trace_hash(), states })
    }

    async fn play_round(&mut self) -> Result<(), Violation> {
        let mut broker = self.start();
        let early = one_in(4);
        if !early {
            self.await_service(&broker).await?;
        }
        let span_ms = if self.stage.plan.chatty { 300 } else { pick(&[5, 30, 60, 150]) };
        if one_in(3) {
            broker.await_moment(span_ms).await;
            self.trouble_disk(&broker);
        }
        broker.await_moment(span_ms).await;
        if !early && one_in(8) {
            // Long enough for whatever runs on a timer.
            sleep(up_to_ms(2500)).await;
        }
        if !early && !broker.exited.get() && broker.trouble.get() < Trouble::Failing && one_in(4) {
            self.mend_disk();
            self.stage.settle(&self.consumers).await?;
        }

        let crashes = [Crash::Kill, Crash::PowerCut];
        let crash = if self.stage.plan.rules.power_cuts { pick(&crashes) } else { Crash::Kill };
        if one_in(6) {
            self.stop(&mut broker, !early).await?;
        } else if one_in(5) {
            tracing::info!("a stop begins");
            broker.stop = None;
            broker.await_moment(pick(&[15, 50])).await;
        }
        tracing::info!("{crash:?}");
        match crash {
            Crash::PowerCut => self.stage.brokers[0].cut_power(),
            Crash::Kill => broker.process.kill(),
        }
        self.stage.brokers[0].with_disk(|disk| disk.set_failure_rate(0.0));
        if one_in(2) {
            self.mend_disk();
        }
        // After a kill, its flushes would do the next start's work.
        if crash == Crash::PowerCut && self.has_served && one_in(3) {
            let directories = self.stage.plan.log_dirs;
            let mut check =
                self.stage.brokers[0].start(async move || expect_no_fault(directories).await);
            if let Some(Err(error)) = check.exit().await {
                self.stage.violate(Invariant::NoFalseAlarm, format!("{error:#}"));
            }
        }
        Ok(())
    }

    fn start(&mut self) -> Node {
        let stage = self.stage.clone();
        let shards = between(1 + usize::from(stage.plan.shard_interval_ms > 0)..=3);
        tracing::info!("a start with {shards} shards");
        let trouble =
            Rc::new(Cell::new(if self.disk_is_full { Trouble::Full } else { Trouble::None }));
        stage.trouble.replace(trouble.clone());
        stage.settling.set(false);
        stage.batches_left.set(between(1..=if stage.plan.chatty { 500 } else { 100 }));
        let writes =
            stage.brokers[0].with_disk(|disk| self.coverage.watch(disk, stage.plan.log_dirs[0]));

        let excuse = if self.has_served { Trouble::Failing } else { Trouble::Full };
        let config = stage.plan.config(shards, Vec::new());
        Node::start(stage.clone(), stage.brokers[0], config, trouble, excuse, writes)
    }

    /// Also returns if the broker has exited instead.
    async fn await_service(&mut self, broker: &Node) -> Result<(), Violation> {
        let asking = Connection::keep_using(&self.stage, async |connection| {
            admin::list(&self.stage, connection).await.map(drop)
        });
        let served = Cell::new(false);
        let asking = asking.map(|()| served.set(true));
        let waiting = eventually("the start", || served.get() || broker.exited.get());
        if let Either::Right((waited, _)) = select(pin!(asking), pin!(waiting)).await {
            waited?;
        }
        self.has_served |= served.get();
        Ok(())
    }

    fn trouble_disk(&mut self, broker: &Node) {
        let trouble = pick(&[Trouble::Full, Trouble::Failing]);
        broker.trouble.update(|earlier| earlier.max(trouble));
        self.disk_is_full |= trouble == Trouble::Full;
        let room_bytes = between(0..=pick(&[0, 20_000, 200_000])) as u64;
        let failure_rate = pick(&[0.02, 0.2, 1.0]);
        tracing::info!("the disk is {trouble:?}");
        self.stage.brokers[0].with_disk(|disk| match trouble {
            Trouble::Full => disk.set_capacity_bytes(Some(disk.used_bytes() + room_bytes)),
            _ => disk.set_failure_rate(failure_rate),
        });
    }

    fn mend_disk(&mut self) {
        tracing::info!("the disk has room");
        self.disk_is_full = false;
        self.stage.brokers[0].with_disk(|disk| disk.set_capacity_bytes(None));
    }

    async fn stop(&self, broker: &mut Node, after_serving: bool) -> Result<(), Violation> {
        broker.stop().await?;
        if after_serving && broker.trouble.get() == Trouble::None {
            let partitions = self.stage.history.borrow().live_partitions();
            self.stage.brokers[0]
                .with_disk(|disk| folders::check(&self.stage, disk, &partitions, &self.coverage))?;
        }
        Ok(())
    }
}
