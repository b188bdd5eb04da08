//! One run: rounds that each start the broker and end it, and a last one without faults.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::{Either, ready, select};
use futures::{FutureExt, StreamExt};

use super::connection::Connection;
use super::consumer::Consumer;
use super::coverage::{Coverage, State, ends_with};
use super::history::{Invariant, Violation, require};
use super::plan::{Plan, Rules, between, one_in, pick, up_to_ms};
use super::producer::{self, Style};
use super::stage::{Stage, Trouble};
use super::{admin, folders};
use crate::runtime::simulated::{self, Machine, Process};
use crate::runtime::{self, sleep, spawn};
use crate::server;

/// Far more than a healthy broker needs for anything.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub trace_hash: u64,
    pub states: BTreeSet<State>,
}

pub fn run(seed: u64, rules: Rules) -> Result<Outcome, Violation> {
    simulated::run(seed, async move || {
        let (violations, mut reported) = mpsc::unbounded();
        let (history, trouble, batches_left, settling, unfinished) = Default::default();
        let (plan, broker) = (Plan::draw(rules), Machine::add());
        tracing::info!("{plan:?}");
        let stage = Stage {
            plan,
            broker,
            history,
            trouble,
            batches_left,
            settling,
            unfinished,
            violations,
        };
        match select(pin!(Run::new(stage).play()), reported.next()).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((violation, _)) => Err(violation.expect("the stage holds a sender")),
        }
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

/// One process of the broker.
struct Broker {
    process: Process<()>,
    stop: Option<oneshot::Sender<()>>,
    exited: Rc<Cell<bool>>,
    trouble: Rc<Cell<Trouble>>,
    writes: mpsc::UnboundedReceiver<PathBuf>,
}

impl Broker {
    /// Waits for a random moment. Few of those fall inside a write, so half are aimed at one.
    async fn await_moment(&mut self, within_ms: usize) {
        if one_in(2) {
            return sleep(up_to_ms(within_ms)).await;
        }
        while self.writes.next().now_or_never().is_some() {}
        let ending = pick(&[".journal", ".journal", ".log", "index", ".raft", ".tmp"]);
        let writes = self.writes.by_ref().filter(|path| ready(ends_with(path, ending)));
        let mut writes = writes.skip(between(0..=pick(&[1, 8, 30])));
        runtime::timeout(Duration::from_millis(within_ms as u64), writes.next()).await;
        sleep(up_to_ms(1) / 3).await;
    }
}

impl Run {
    fn new(stage: Stage) -> Self {
        let stage = Rc::new(stage);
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
        self.settle().await?;
        self.stop(&mut broker, true).await?;
        self.stage.history.borrow().review()?;
        let states = self.stage.broker.with_disk(|disk| self.coverage.conclude(disk));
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
            self.settle().await?;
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
            Crash::PowerCut => self.stage.broker.cut_power(),
            Crash::Kill => broker.process.kill(),
        }
        self.stage.broker.with_disk(|disk| disk.set_failure_rate(0.0));
        if one_in(2) {
            self.mend_disk();
        }
        Ok(())
    }

    fn start(&mut self) -> Broker {
        let stage = self.stage.clone();
        let shards = between(1..=3);
        tracing::info!("a start with {shards} shards");
        let trouble =
            Rc::new(Cell::new(if self.disk_is_full { Trouble::Full } else { Trouble::None }));
        stage.trouble.replace(trouble.clone());
        stage.settling.set(false);
        stage.batches_left.set(between(1..=if stage.plan.chatty { 500 } else { 100 }));
        let writes =
            stage.broker.with_disk(|disk| self.coverage.watch(disk, stage.plan.log_dirs[0]));

        let excuse = if self.has_served { Trouble::Failing } else { Trouble::Full };
        let (stop, stopped) = oneshot::channel();
        let exited = Rc::new(Cell::new(false));
        let (own_trouble, own_exited) = (trouble.clone(), exited.clone());
        let process = stage.broker.start(async move || {
            let options =
                server::Options { storage: Some(stage.plan.tuning), on_listening: |_, _| () };
            let result = server::run(stage.plan.config(shards), options, stopped.map(drop)).await;
            tracing::info!("the broker exits with {result:?}");
            own_exited.set(true);
            if let Err(error) = result
                && own_trouble.get() < excuse
            {
                stage.violate(Invariant::NoFalseAlarm, format!("the broker exited: {error:#}"));
            }
        });
        Broker { process, stop: Some(stop), exited, trouble, writes }
    }

    /// Also returns if the broker has exited instead.
    async fn await_service(&mut self, broker: &Broker) -> Result<(), Violation> {
        let asking = Connection::keep_using(&self.stage, async |connection| {
            admin::list(connection).await.map(drop)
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

    fn trouble_disk(&mut self, broker: &Broker) {
        let trouble = pick(&[Trouble::Full, Trouble::Failing]);
        broker.trouble.update(|earlier| earlier.max(trouble));
        self.disk_is_full |= trouble == Trouble::Full;
        let room_bytes = between(0..=pick(&[0, 20_000, 200_000])) as u64;
        let failure_rate = pick(&[0.02, 0.2, 1.0]);
        tracing::info!("the disk is {trouble:?}");
        self.stage.broker.with_disk(|disk| match trouble {
            Trouble::Full => disk.set_capacity_bytes(Some(disk.used_bytes() + room_bytes)),
            _ => disk.set_failure_rate(failure_rate),
        });
    }

    fn mend_disk(&mut self) {
        tracing::info!("the disk has room");
        self.disk_is_full = false;
        self.stage.broker.with_disk(|disk| disk.set_capacity_bytes(None));
    }

    async fn settle(&self) -> Result<(), Violation> {
        tracing::info!("the clients settle");
        self.stage.settling.set(true);
        eventually("producing and changing topics", || self.stage.unfinished.get() == 0).await?;
        eventually("consuming", || self.consumers.iter().all(|each| each.has_caught_up())).await
    }

    async fn stop(&self, broker: &mut Broker, after_serving: bool) -> Result<(), Violation> {
        tracing::info!("a clean stop");
        require!(
            NoFalseAlarm,
            !broker.exited.get() || broker.trouble.get() > Trouble::None,
            "the broker exited unasked"
        );
        broker.stop = None;
        let exit = runtime::timeout(PATIENCE, broker.process.exit()).await;
        require!(Converges, exit.is_some(), "the broker does not stop");
        if after_serving && broker.trouble.get() == Trouble::None {
            self.stage
                .broker
                .with_disk(|disk| folders::check(&self.stage, disk, &self.coverage))?;
        }
        Ok(())
    }
}

async fn eventually(what: &str, done: impl Fn() -> bool) -> Result<(), Violation> {
    let start = runtime::now();
    while !done() {
        let waited = runtime::now() - start;
        require!(Converges, waited < PATIENCE, "{what} does not end");
        sleep(Duration::from_millis(2) + waited / 8).await;
    }
    Ok(())
}
