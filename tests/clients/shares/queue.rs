//! Java share consumers on one broker, and the steps that their stories are made of.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use harness::groups::Host;
use harness::shares::{FROM_THE_START, Progress, Workers};
use harness::{Batch, Client};

const DEFAULT_DELIVERY_LIMIT: i16 = 5;

/// One queue at a time: a topic of one partition, and a share group of the same name. A Java consumer
/// may fetch ahead while it holds records, so no story has two of them waiting for one record.
pub struct Queue {
    pub workers: Workers,
    pub client: Client,
    pub name: &'static str,
    host: Host,
    present: Vec<String>,
}

impl Queue {
    pub fn new(address: SocketAddr) -> Result<Self> {
        let mut workers = Workers::new(address, DEFAULT_DELIVERY_LIMIT)?;
        let (host, client) = (workers.start()?, Client::connect(address)?);
        Ok(Self { workers, client, name: "", host, present: Vec::new() })
    }

    /// Unless its settings say otherwise, the group begins at the first record.
    pub fn open(&mut self, name: &'static str, settings: &[(&str, &str)]) -> Result<()> {
        self.name = name;
        self.client.create_topic(name, 1, &[("retention.ms", "-1")])?;
        self.client.set_group(name, &[FROM_THE_START])?;
        self.client.set_group(name, settings)
    }

    /// In one batch.
    pub fn send(&mut self, values: &str) -> Result<()> {
        self.client.produce(self.name, 0, &Batch::of(values.split(' ').map(String::from))).map(drop)
    }

    /// Each setting has a space before it.
    pub fn join(&mut self, settings: &str) -> Result<String> {
        let words = format!("{} fetch.max.wait.ms=50{settings}", self.name);
        self.present.push(self.workers.join(self.host, self.name, &words)?);
        Ok(self.present[self.present.len() - 1].clone())
    }

    /// What its next poll with records returns, as `VALUE:COUNT VALUE:COUNT`.
    pub fn take(&mut self, worker: &str) -> Result<String> {
        self.workers.ask(worker, "take").map(|_| self.workers.news(worker))
    }

    /// Fails unless the verdicts are confirmed.
    pub fn answer(&mut self, worker: &str, verdicts: &str) -> Result<()> {
        let error = self.workers.ask(worker, &format!("answer {verdicts}"))?;
        ensure!(error.is_empty(), "{verdicts} got {error}");
        Ok(())
    }

    /// A new record comes by itself only if nothing before it is left to be delivered.
    pub fn assert_drained(&mut self, worker: &str) -> Result<()> {
        self.send("last")?;
        assert_eq!(self.take(worker)?, "last:1");
        self.answer(worker, "accept")
    }

    pub fn await_progress(&mut self, is_reached: impl Fn(Progress) -> bool) -> Result<()> {
        let mut last = None;
        let outcome = self.workers.wait_for("the group's progress", |_| {
            last = self.client.share_progress(self.name)?.into_values().next();
            Ok(last.is_some_and(&is_reached).then_some(()))
        });
        outcome.with_context(|| format!("last seen: {last:?}"))
    }

    pub fn leave(&mut self, worker: &str) -> Result<()> {
        self.present.retain(|name| name != worker);
        self.workers.ask(worker, "leave").map(drop)
    }

    pub fn leave_all(&mut self) -> Result<()> {
        self.present.clone().iter().try_for_each(|worker| self.leave(worker))
    }
}
