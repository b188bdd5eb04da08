//! Real consumers in groups, many to a process.
//!
//! Each library has a program that takes the brokers as its argument, and obeys these lines:
//!
//! ```text
//! join NAME TOPIC,TOPIC|^PATTERN SETTING=VALUE...     settings have the Java client's names
//! leave NAME
//! ```
//!
//! A member reads from the earliest offset, and commits what it has read. Its name is its client id.
//! It reports with one write for each line, and all programs append to one file, so the order of
//! the lines is the order in time:
//!
//! ```text
//! NAME assigned|released|committed TOPIC PARTITION
//! NAME committing TOPIC PARTITION OFFSET
//! NAME read TOPIC PARTITION OFFSET VALUE
//! NAME left
//! NAME failed WORDS...
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};

use super::{Event, GroupHistory, Partition};
use crate::programs::{go, java, node, python};
use crate::{ScratchDirectory, wait_for};

const REPORTS: &str = "reports";
const LOG: &str = "log";
const LINES_SHOWN: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupLibrary {
    Java,
    ConfluentKafka,
    KafkaPython,
    KafkaJs,
    FranzGo,
    Sarama,
}

impl GroupLibrary {
    fn command(self) -> Result<Command> {
        let (mut command, library) = match self {
            Self::Java => return java("Members"),
            Self::KafkaJs => return Ok(node("members.js")),
            Self::ConfluentKafka => (python("members.py"), "confluent-kafka"),
            Self::KafkaPython => (python("members.py"), "kafka-python"),
            Self::FranzGo => (go("members"), "franz-go"),
            Self::Sarama => (go("members"), "sarama"),
        };
        command.arg(library);
        Ok(command)
    }
}

/// A process that hosts members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(usize);

#[derive(Debug)]
pub struct Member {
    pub group: String,
    host: Host,
    pub has_ended: bool,
    pub failure: Option<String>,
    /// The partition, offset and value of each record.
    pub read: Vec<(Partition, i64, String)>,
    /// Assigned, and not yet read from.
    unread: BTreeSet<Partition>,
}

/// The processes are killed on drop, and end by themselves when their input closes.
pub struct Members {
    bootstrap: String,
    hosts: BTreeMap<Host, Child>,
    hosts_started: usize,
    members: BTreeMap<String, Member>,
    histories: BTreeMap<String, GroupHistory>,
    reports: BufReader<File>,
    unfinished_line: String,
    directory: ScratchDirectory,
}

impl Members {
    pub fn new(bootstrap: impl ToString) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let reports = BufReader::new(File::create_new(directory.path().join(REPORTS))?);
        let (bootstrap, hosts_started) = (bootstrap.to_string(), 0);
        let (hosts, members, histories, unfinished_line) = Default::default();
        Ok(Self {
            bootstrap,
            hosts,
            hosts_started,
            members,
            histories,
            reports,
            unfinished_line,
            directory,
        })
    }

    pub fn start(&mut self, library: GroupLibrary) -> Result<Host> {
        let open = |name| File::options().create(true).append(true).open(self.path(name));
        let mut command = library.command()?;
        command.arg(&self.bootstrap).stdin(Stdio::piped());
        command.stdout(open(REPORTS)?).stderr(open(LOG)?);
        self.hosts_started += 1;
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        self.hosts.insert(Host(self.hosts_started), child);
        Ok(Host(self.hosts_started))
    }

    /// `words` are the subscription and any settings. Returns the new member's name at once.
    pub fn join(&mut self, host: Host, group: &str, words: &str) -> Result<String> {
        let name = format!("member-{:03}", self.members.len());
        let (has_ended, failure, read, unread) = Default::default();
        let member = Member { group: group.into(), host, has_ended, failure, read, unread };
        self.members.insert(name.clone(), member);
        self.histories.entry(group.into()).or_default();
        self.tell(host, &format!("join {name} {words} group.id={group}")).map(|()| name)
    }

    /// Returns at once.
    pub fn ask_to_leave(&mut self, name: &str) -> Result<()> {
        self.tell(self.members[name].host, &format!("leave {name}"))
    }

    pub fn leave(&mut self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.ask_to_leave(name))?;
        self.wait_for("members to leave", |all| {
            Ok(names.iter().all(|name| all.member(name).has_ended).then_some(()))
        })
    }

    /// `kill -9`.
    pub fn kill(&mut self, host: Host) -> Result<()> {
        let mut child = self.hosts.remove(&host).context("it has been killed before")?;
        child.kill()?;
        child.wait()?;
        self.catch_up()?;
        let hosted = self.members.iter().filter(|(_, member)| member.host == host);
        let hosted: Vec<_> = hosted.map(|(name, _)| name.clone()).collect();
        hosted.iter().try_for_each(|name| self.end(name))
    }

    fn tell(&mut self, host: Host, line: &str) -> Result<()> {
        let input = self.hosts.get_mut(&host).and_then(|child| child.stdin.as_mut());
        Ok(input.context("the process is gone")?.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn member(&self, name: &str) -> &Member {
        &self.members[name]
    }

    /// All that have ever joined a group, by name.
    pub fn of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = (&'a String, &'a Member)> {
        self.members.iter().filter(move |(_, member)| member.group == group)
    }

    /// The names of those that have not ended, sorted.
    pub fn living(&self, group: &str) -> Vec<String> {
        self.of(group).filter(|(_, it)| !it.has_ended).map(|(name, _)| name.clone()).collect()
    }

    pub fn history(&self, group: &str) -> &GroupHistory {
        &self.histories[group]
    }

    pub fn held_by(&self, name: &str) -> BTreeSet<Partition> {
        self.history(&self.members[name].group).held_by(name)
    }

    /// Adds what an outsider finds to the group's history. Returns whether it got an answer.
    pub fn audit(
        &mut self,
        group: &str,
        partitions: &[Partition],
        look_up: impl FnOnce() -> Result<Option<BTreeMap<Partition, i64>>>,
    ) -> Result<bool> {
        self.catch_up()?;
        let begun = self.history(group).now();
        let Some(offsets) = look_up()? else { return Ok(false) };
        self.catch_up()?;
        let history = self.histories.get_mut(group).expect("it was there before");
        for partition in partitions {
            history.note_look_up(partition, begun, offsets.get(partition).copied().unwrap_or(0));
        }
        Ok(true)
    }

    /// As [`wait_for`], with all that has been reported. Fails at once if a member or a process
    /// does, unless that is what the probe is waiting for.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let outcome = wait_for(what, || {
            self.catch_up()?;
            let found = probe(self)?;
            self.check_running().map(|()| found)
        });
        outcome.map_err(|error| anyhow!("{error:#}\n{}", self.last_words()))
    }

    /// Waits until a member has failed, and returns its words.
    pub fn await_failure(&mut self, name: &str) -> Result<String> {
        self.wait_for("a member to fail", |all| {
            Ok(all.members.get_mut(name).and_then(|member| member.failure.take()))
        })
    }

    /// Fails if a partition has had two owners, or an acknowledged commit was lost.
    pub fn check(&mut self) -> Result<()> {
        self.wait_for("the last reports", |all| {
            for (group, history) in &all.histories {
                history.check().map_err(|breach| anyhow!("in {group}: {breach:?}"))?;
            }
            Ok(Some(()))
        })
    }

    fn check_running(&mut self) -> Result<()> {
        for child in self.hosts.values_mut() {
            if let Some(status) = child.try_wait()? {
                bail!("a client ended by itself with {status}");
            }
        }
        let failure = self.members.iter().find_map(|(name, it)| Some((name, it.failure.as_ref()?)));
        failure.map_or(Ok(()), |(name, words)| bail!("{name} failed: {words}"))
    }

    fn catch_up(&mut self) -> Result<()> {
        while self.reports.read_line(&mut self.unfinished_line)? > 0 {
            if self.unfinished_line.ends_with('\n') {
                let line = std::mem::take(&mut self.unfinished_line);
                self.take_in(line.trim_end()).with_context(|| format!("a client says: {line}"))?;
            }
        }
        Ok(())
    }

    fn take_in(&mut self, line: &str) -> Result<()> {
        let words: Vec<_> = line.split(' ').collect();
        let name = words[0];
        let member = self.members.get_mut(name).context("there is no such member")?;
        let (verb, partition, rest) = match words[1..] {
            ["left"] => return self.end(name),
            ["failed", ..] => {
                member.failure = Some(words[2..].join(" "));
                return self.end(name);
            }
            [verb, topic, index, ref rest @ ..] => (verb, (topic.into(), index.parse()?), rest),
            _ => bail!("words are missing"),
        };
        let event = match (verb, rest) {
            ("assigned", []) => {
                member.unread.insert(partition.clone());
                Event::Assigned
            }
            ("read", [offset, value @ ..]) => {
                member.read.push((partition.clone(), offset.parse()?, value.join(" ")));
                if !member.unread.remove(&partition) {
                    return Ok(());
                }
                Event::Resumed(offset.parse()?)
            }
            ("committing", [offset]) => Event::Committing(offset.parse()?),
            ("committed", []) => Event::Committed,
            ("released", []) => Event::Released,
            _ => bail!("it is no report"),
        };
        self.note(name, &partition, event)
    }

    fn end(&mut self, name: &str) -> Result<()> {
        self.members.entry(name.into()).and_modify(|member| member.has_ended = true);
        self.held_by(name).iter().try_for_each(|held| self.note(name, held, Event::Released))
    }

    fn note(&mut self, name: &str, partition: &Partition, event: Event) -> Result<()> {
        let history = self.histories.get_mut(&self.members[name].group).expect("joining made it");
        history.note(name, partition, event)
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.directory.path().join(name)
    }

    fn last_words(&self) -> String {
        let tail = |name| {
            let text = std::fs::read_to_string(self.path(name)).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
        };
        format!("The last reports:\n{}\nThe clients' log:\n{}", tail(REPORTS), tail(LOG))
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        for child in self.hosts.values_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("{}", self.last_words());
        }
    }
}
