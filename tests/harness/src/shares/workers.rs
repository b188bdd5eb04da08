//! Share consumers of the Java client, many to a process. Each group reads one partition.
//!
//! `Workers.java` obeys these lines. A worker's name is its client id, and it takes its orders in turn:
//!
//! ```text
//! NAME join TOPIC SETTING=VALUE...
//! NAME take                   polls until it holds records
//! NAME answer VERDICT...      one for each record that it holds, and commitSync
//! NAME work                   until its next order, releases `poison` and accepts all else
//! NAME leave
//! ```
//!
//! It reports:
//!
//! ```text
//! NAME polling                first, and whenever it begins to poll after it had records
//! NAME got OFFSET COUNT VALUE
//! NAME answering OFFSET VERDICT
//! NAME confirmed|unconfirmed OFFSET
//! NAME done [ERROR]           after take, answer and leave
//! NAME failed WORDS...
//! ```

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Context, Result, anyhow, bail};

use super::{Delivery, Moment, ShareHistory, Verdict};
use crate::hosts::{Host, Hosts};
use crate::programs::java;
use crate::wait_for;

struct Worker {
    group: String,
    host: Host,
    /// When it began to poll for its last records, and for its next. The client may be a fetch
    /// ahead, so only the first is sure to come before the fetch that brings them.
    began_polling: [Moment; 2],
    /// All that it was given, with the values.
    got: Vec<(Delivery, String)>,
    /// Those of them that `take` has returned.
    taken: usize,
    /// For each offset, the verdicts that await their outcome.
    awaited: BTreeMap<i64, VecDeque<Verdict>>,
    /// The client returns these from its next poll again, with no word from the broker.
    renewed: BTreeSet<i64>,
    /// The words after `done`.
    outcome: Option<String>,
}

pub struct Workers {
    hosts: Hosts,
    workers: BTreeMap<String, Worker>,
    histories: BTreeMap<String, ShareHistory>,
    delivery_limit: i16,
}

impl Workers {
    /// No group may have a higher limit.
    pub fn new(bootstrap: impl ToString, delivery_limit: i16) -> Result<Self> {
        let (workers, histories) = Default::default();
        Ok(Self { hosts: Hosts::new(bootstrap.to_string())?, workers, histories, delivery_limit })
    }

    pub fn start(&mut self) -> Result<Host> {
        self.hosts.start(java("Workers")?)
    }

    /// `kill -9`.
    pub fn kill(&mut self, host: Host) -> Result<()> {
        self.hosts.kill(host)
    }

    /// `words` are the topic and any settings. Returns the name of a worker that awaits its orders.
    pub fn join(&mut self, host: Host, group: &str, words: &str) -> Result<String> {
        let name = format!("worker-{:03}", self.workers.len());
        let history = self.histories.entry(group.into());
        let began_polling = [history.or_insert(ShareHistory::new(self.delivery_limit)).now(); 2];
        let (got, taken, awaited, renewed, outcome) = Default::default();
        let worker = Worker {
            group: group.into(),
            host,
            began_polling,
            got,
            taken,
            awaited,
            renewed,
            outcome,
        };
        self.workers.insert(name.clone(), worker);
        self.order(&name, &format!("join {words} group.id={group}")).map(|()| name)
    }

    /// Returns at once.
    pub fn order(&mut self, name: &str, words: &str) -> Result<()> {
        self.hosts.tell(self.workers[name].host, &format!("{name} {words}"))
    }

    /// Waits until an order has been carried out. Returns the name of the client's exception, or
    /// nothing.
    pub fn ask(&mut self, name: &str, words: &str) -> Result<String> {
        self.order(name, words)?;
        self.wait_for(&format!("{name} to {words}"), |all| Ok(all.outcome(name)))
    }

    /// That of an order which has been carried out since the last call.
    pub fn outcome(&mut self, name: &str) -> Option<String> {
        self.workers.get_mut(name)?.outcome.take()
    }

    /// What a worker has got since the last call, as `VALUE:COUNT VALUE:COUNT`.
    pub fn news(&mut self, name: &str) -> String {
        let worker = self.workers.get_mut(name).expect("it has joined");
        let new = &worker.got[std::mem::replace(&mut worker.taken, worker.got.len())..];
        Vec::from_iter(new.iter().map(|(it, value)| format!("{value}:{}", it.count))).join(" ")
    }

    pub fn got(&self, name: &str) -> &[(Delivery, String)] {
        &self.workers[name].got
    }

    pub fn history(&self, group: &str) -> &ShareHistory {
        &self.histories[group]
    }

    /// As [`wait_for`], with all that has been reported. Fails at once if a worker or a process
    /// does, or if a delivery breaches its group's history.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let outcome = wait_for(what, || {
            while let Some(line) = self.hosts.next_report()? {
                self.take_in(&line).with_context(|| format!("a client says: {line}"))?;
            }
            self.hosts.check_running().and_then(|()| probe(self))
        });
        outcome.map_err(|error| anyhow!("{error:#}\n{}", self.hosts.last_words()))
    }

    fn take_in(&mut self, line: &str) -> Result<()> {
        let words: Vec<_> = line.split(' ').collect();
        let worker = self.workers.get_mut(words[0]).context("there is no such worker")?;
        let history = self.histories.get_mut(&worker.group).expect("joining made it");
        match words[1..] {
            ["polling"] => worker.began_polling = [worker.began_polling[1], history.now()],
            ["got", offset, count, ref value @ ..] => {
                let delivery = Delivery { offset: offset.parse()?, count: count.parse()? };
                worker.got.push((delivery, value.join(" ")));
                if !worker.renewed.remove(&delivery.offset) {
                    let noted = history.note_delivery(delivery, worker.began_polling[0]);
                    noted.map_err(|breach| anyhow!("{breach:?}"))?;
                }
            }
            ["answering", offset, "renew"] => drop(worker.renewed.insert(offset.parse()?)),
            ["answering", offset, verdict] => {
                let (offset, verdict) = (offset.parse()?, parse_verdict(verdict)?);
                history.note_verdict(offset, verdict);
                worker.awaited.entry(offset).or_default().push_back(verdict);
            }
            // The client sends a verdict again after some errors, so none proves a refusal.
            [outcome @ ("confirmed" | "unconfirmed"), offset] => {
                let offset = offset.parse()?;
                let awaited = worker.awaited.entry(offset).or_default().pop_front();
                if let Some(verdict) = awaited.filter(|_| outcome == "confirmed") {
                    history.note_confirmation(offset, verdict);
                }
            }
            ["done", ref error @ ..] => worker.outcome = Some(error.join(" ")),
            _ => bail!("that is a failure"),
        }
        Ok(())
    }
}

fn parse_verdict(word: &str) -> Result<Verdict> {
    Ok(match word {
        "accept" => Verdict::Accept,
        "release" => Verdict::Release,
        "reject" => Verdict::Reject,
        _ => bail!("there is no such verdict"),
    })
}
