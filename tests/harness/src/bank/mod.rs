//! A read-process-write pipeline that moves money between accounts, and its audit.
//!
//! A teller writes `NUMBER/PAYER/PAYEE/AMOUNT/TRANSACTION` to `transfers`. The processors of the
//! group `bank` write a debit and a credit for each, as `NUMBER/ACCOUNT/AMOUNT/TRANSACTION`, to the
//! accounts' partitions of `entries`. All of them abort a fifth of their transactions, and a
//! processor then goes back to its group's committed offsets.

pub mod nodes;
pub mod program;
mod reports;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::program::{Program, common_settings, frugal};
use crate::{Cluster, Library, programs};

pub const GROUP: &str = "bank";
pub const TOPICS: [&str; 2] = ["transfers", "entries"];
/// For the classic protocol. Under the consumer protocol the brokers set these.
pub const SHORT_SESSION: &[&str] =
    &["consumer.session.timeout.ms=3000", "consumer.heartbeat.interval.ms=300"];

/// Where a processor stops in its next transaction, with its writes acknowledged, until it is told
/// `go`. It then goes on to commit.
#[derive(Clone, Copy, Debug)]
pub enum Stall {
    /// After the debits.
    BeforeCrediting,
    /// After the credits and the offsets.
    BeforeEnding,
}

pub struct Bank {
    library: Library,
    bootstrap: String,
    common_settings: Vec<String>,
    teller: Program,
    auditor: Program,
    /// All that were ever started, in that order.
    processors: Vec<Program>,
    /// The one at work under each `transactional.id`.
    working: BTreeMap<String, usize>,
}

impl Bank {
    /// With no processors yet.
    pub fn open(cluster: &mut Cluster, library: Library) -> Result<Self> {
        Self::open_paced(cluster, library, Duration::from_millis(100))
    }

    /// The teller pauses so long between its transactions.
    pub fn open_paced(cluster: &mut Cluster, library: Library, pause: Duration) -> Result<Self> {
        nodes::create_topics(cluster, &TOPICS)?;
        let bootstrap = cluster.bootstrap();
        let common_settings = common_settings(cluster);
        let mut teller = programs::python("bank.py");
        teller.args(["order", &bootstrap, "teller", "teller", &pause.as_secs_f64().to_string()]);
        Ok(Self {
            library,
            teller: Program::start("teller", teller.args(&common_settings))?,
            auditor: Program::auditor(cluster, &TOPICS)?,
            bootstrap,
            common_settings,
            processors: Vec::new(),
            working: BTreeMap::new(),
        })
    }

    fn command(&self, verb: &str) -> Result<Command> {
        let mut command = match self.library {
            Library::Java => frugal(programs::java("Bank")?),
            Library::Librdkafka => programs::python("bank.py"),
        };
        command.args([verb, &self.bootstrap]).args(&self.common_settings);
        Ok(command)
    }

    /// Starts a processor, which takes the place of any other with this `transactional.id`. Returns
    /// its number.
    pub fn hire(&mut self, id: &str, settings: &[&str]) -> Result<usize> {
        let number = self.processors.len();
        let name = format!("processor-{number}");
        let mut command = self.command("process")?;
        self.processors.push(Program::start(&name, command.args([&name, id]).args(settings))?);
        self.working.insert(id.into(), number);
        Ok(number)
    }

    pub fn processor(&mut self, number: usize) -> &mut Program {
        &mut self.processors[number]
    }

    pub fn working_as(&mut self, id: &str) -> &mut Program {
        &mut self.processors[self.working[id]]
    }

    /// Returns once the processor has stalled.
    pub fn stall(&mut self, cluster: &mut Cluster, id: &str, stall: Stall) -> Result<()> {
        self.catch_up()?;
        let before = self.working_as(id).said("stalled").count();
        self.working_as(id).tell(match stall {
            Stall::BeforeCrediting => "stall crediting",
            Stall::BeforeEnding => "stall ending",
        })?;
        cluster.wait_for("a processor to stall", |_| {
            self.catch_up()?;
            Ok((self.working_as(id).said("stalled").count() > before).then_some(()))
        })
    }

    /// Fails if a program that should be at work has ended.
    fn catch_up(&mut self) -> Result<()> {
        self.teller.catch_up()?;
        self.auditor.catch_up()?;
        self.working.values().try_for_each(|&number| self.processors[number].catch_up().map(drop))
    }

    /// Waits until the teller and every processor have committed a transaction that is yet to begin.
    pub fn await_progress(&mut self, cluster: &mut Cluster) -> Result<()> {
        let mut commits = || -> Result<Vec<usize>> {
            self.catch_up()?;
            let working = self.working.values().map(|&number| &self.processors[number]);
            Ok(working.chain([&self.teller]).map(|program| ended(program, "commit")).collect())
        };
        let before = commits()?;
        cluster.wait_for("new commits of every producer", |_| {
            Ok(commits()?.iter().zip(&before).all(|(now, before)| *now > before + 1).then_some(()))
        })
    }

    /// Lets the processors catch up, and ends every program. Fails unless each committed transfer is
    /// booked exactly once, nothing else is, and the checkers find no fault in what clients saw.
    pub fn close(mut self, cluster: &mut Cluster) -> Result<()> {
        cluster.wait_for("an abort by the teller, and one by a processor", |_| {
            self.catch_up()?;
            Ok((ended(&self.teller, "abort") > 0 && self.processed("abort") > 0).then_some(()))
        })?;
        self.teller.finish()?;
        nodes::await_stable(cluster, "transfers")?;
        let settled = self.await_bookings(cluster);
        for &number in self.working.values() {
            self.processors[number].finish()?;
        }
        TOPICS.iter().try_for_each(|topic| nodes::await_stable(cluster, topic))?;
        self.auditor.finish()?;
        let mut late_auditor = Program::start("late-auditor", self.command("audit")?.args(TOPICS))?;
        late_auditor.finish()?;

        let programs = self.processors.iter().chain([&self.teller, &self.auditor, &late_auditor]);
        let findings = reports::history(programs)?.check();
        ensure!(findings.is_empty(), "{findings:#?}");
        settled?;
        let (due, booked) = (self.entries_due(), entries(&late_auditor));
        if let Some(entry) =
            due.keys().chain(booked.keys()).find(|it| due.get(*it) != booked.get(*it))
        {
            bail!("{entry} is due {:?} times and booked {:?}", due.get(entry), booked.get(entry));
        }
        let (commits, aborts) = (self.processed("commit"), self.processed("abort"));
        eprintln!(
            "{} transfers were booked, in {commits} commits and {aborts} aborts",
            due.len() / 2
        );
        Ok(())
    }

    fn processed(&self, outcome: &str) -> usize {
        self.processors.iter().map(|processor| ended(processor, outcome)).sum()
    }

    fn await_bookings(&mut self, cluster: &mut Cluster) -> Result<()> {
        let due = self.entries_due();
        cluster.wait_for("every transfer to be booked", |_| {
            for &number in self.working.values() {
                self.processors[number].catch_up()?;
            }
            let booked = entries(self.auditor.catch_up()?);
            Ok(due.keys().all(|entry| booked.contains_key(entry)).then_some(()))
        })
    }

    /// A debit and a credit for each transfer that the teller has committed.
    fn entries_due(&self) -> BTreeMap<String, usize> {
        let outcomes: BTreeMap<_, _> =
            self.teller.said("ended").filter_map(|rest| rest.split_once(' ')).collect();
        let mut due = BTreeMap::new();
        for sent in self.teller.said("sent") {
            if let [number, payer, payee, amount, transaction, ..] =
                sent.split(['/', ' ']).collect::<Vec<_>>()[..]
                && outcomes[transaction] == "commit"
            {
                due.insert(format!("{number}/{payer}/-{amount}"), 1);
                due.insert(format!("{number}/{payee}/{amount}"), 1);
            }
        }
        due
    }
}

pub fn ended(program: &Program, outcome: &str) -> usize {
    program.said("ended").filter(|rest| rest.ends_with(outcome)).count()
}

/// How often the auditor has read each entry, whatever transaction wrote it.
fn entries(auditor: &Program) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for read in auditor.said("read").filter(|rest| rest.starts_with("entries-")) {
        let value = read.rsplit(' ').next().and_then(|value| value.rsplit_once('/'));
        *counts.entry(value.map_or(read, |(entry, _)| entry).into()).or_default() += 1;
    }
    counts
}
