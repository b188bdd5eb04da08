//! Nothing that was acknowledged or consumed is lost or doubled, however the broker is ended.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use harness::{Hotspool, ScratchDirectory, Volume, wait_for};

use crate::broker_in;
use crate::ledger::{Ledger, PARTITIONS, Promise, TOPIC};
use crate::load::{Producer, follow};

/// Far more than a round needs; it bounds the load if the crash never comes.
const REQUESTS_PER_ROUND: usize = 5000;

#[test]
fn fifty_rounds_of_kill_9() -> Result<()> {
    let directory = ScratchDirectory::new()?;
    Trial::start(directory.path(), 1)?.run(50, Hotspool::kill)
}

#[test]
fn kill_9_loses_nothing_even_without_flushes() -> Result<()> {
    let directory = ScratchDirectory::new()?;
    let mut trial = Trial::start(directory.path(), 2)?;
    trial.broker.restart_with(|same| same.set("hotspool.fsync", false))?;
    trial.run(10, Hotspool::kill)
}

#[test]
fn twenty_power_cuts_on_ext4() -> Result<()> {
    power_cuts("ext4", 3)
}

#[test]
fn twenty_power_cuts_on_xfs() -> Result<()> {
    power_cuts("xfs", 4)
}

fn power_cuts(file_system: &str, seed: u64) -> Result<()> {
    let volume = Volume::new(file_system, 4 << 30)?;
    Trial::start(&volume.path(), seed)?.run(20, |broker| {
        volume.cut_power()?;
        // Time for the broker to acknowledge, wrongly, what its dead disk has refused.
        thread::sleep(Duration::from_millis(30));
        broker.kill()?;
        volume.restore_power()
    })
}

struct Trial {
    broker: Hotspool,
    producers: Vec<Producer>,
    ledger: Ledger,
    random: fastrand::Rng,
}

impl Trial {
    fn start(data: &Path, seed: u64) -> Result<Self> {
        let broker = broker_in(data).set("hotspool.shards", 1).start()?;
        let mut client = broker.client()?;
        client.create_topic(TOPIC, PARTITIONS, &[("segment.bytes", "1048576")])?;
        let producers = [-1, -1, -1, 1].map(|acks| Ok(Producer::new(client.producer_id()?, acks)));
        let producers = producers.into_iter().collect::<Result<_>>()?;
        let random = fastrand::Rng::with_seed(seed);
        Ok(Self { broker, producers, ledger: Ledger::default(), random })
    }

    fn run(mut self, rounds: usize, crash: impl Fn(&mut Hotspool) -> Result<()>) -> Result<()> {
        let mut shards = 1;
        for round in 1..=rounds {
            let before = shards;
            shards = (shards + self.random.usize(0..2)) % 3 + 1;
            self.round(round, shards, &crash).with_context(|| {
                format!("round {round}, from {before} shards to {shards}\n{}", self.broker.stderr())
            })?;
        }

        // The last retries, and a look at everything after a clean stop.
        let (sender, promises) = channel();
        for producer in &mut self.producers {
            producer.run(self.broker.client()?, 0, &sender)?;
        }
        promises.try_iter().try_for_each(|promise| self.ledger.record(promise))?;
        self.broker.restart()?;
        self.ledger.forget_audits();
        self.ledger.audit(&mut self.broker.client()?)
    }

    fn round(
        &mut self,
        round: usize,
        next_shards: usize,
        crash: impl Fn(&mut Hotspool) -> Result<()>,
    ) -> Result<()> {
        // Only some rounds make a topic, because its flush could hide a missing one.
        let last_topic = round.is_multiple_of(5).then(|| format!("round-{round}"));
        self.load_until(|broker| {
            if let Some(name) = &last_topic {
                broker.client()?.create_topic(name, 1, &[])?;
            }
            crash(broker)
        })?;

        self.broker.restart_with(|same| same.set("hotspool.shards", next_shards))?;
        let mut client = self.broker.client()?;
        if let Some(name) = &last_topic {
            client.consume(name, 0, 0).context("lost: the newest topic")?;
        }
        if round.is_multiple_of(10) {
            self.ledger.forget_audits();
        }
        self.ledger.audit(&mut client)
    }

    fn load_until(&mut self, crash: impl FnOnce(&mut Hotspool) -> Result<()>) -> Result<()> {
        // Now and then a long round, in which the journal fills and is reused.
        let length = if self.random.u8(..8) == 0 { 3000..6000 } else { 100..900 };
        let wanted = self.random.usize(length);
        let (sender, promises) = channel();
        let mut made = Vec::new();
        let address = self.broker.address();
        let connect = || harness::Client::connect(address);
        thread::scope(|scope| {
            let sender = &sender;
            let offsets = self.ledger.audited_ends();
            let mut clients = vec![scope.spawn(move || follow(connect()?, offsets, sender))];
            for producer in &mut self.producers {
                clients.push(
                    scope.spawn(move || producer.run(connect()?, REQUESTS_PER_ROUND, sender)),
                );
            }
            let crashed = gather(&promises, wanted, &mut made, clients)
                .and_then(|()| crash(&mut self.broker));
            // Ends the clients, also if the crash did not come about.
            self.broker.kill().and(crashed)
        })?;
        made.into_iter().chain(promises.try_iter()).try_for_each(|made| self.ledger.record(made))
    }
}

/// Waits for so many promises, and fails if a client does before that.
fn gather(
    promises: &Receiver<Promise>,
    wanted: usize,
    made: &mut Vec<Promise>,
    mut clients: Vec<ScopedJoinHandle<Result<()>>>,
) -> Result<()> {
    wait_for("the load to be acknowledged", || {
        if let Some(ended) = clients.iter().position(ScopedJoinHandle::is_finished) {
            clients.swap_remove(ended).join().expect("a client panicked")?;
            bail!("a client ran out of work before the crash");
        }
        made.extend(promises.try_iter());
        Ok((made.len() >= wanted).then_some(()))
    })
}
