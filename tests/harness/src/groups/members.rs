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
//! It reports:
//!
//! ```text
//! NAME assigned|released|committed TOPIC PARTITION
//! NAME committing TOPIC PARTITION OFFSET
//! NAME read TOPIC PARTITION OFFSET VALUE
//! NAME evicted                                        and it joins again with a new consumer
//! NAME left
//! NAME failed WORDS...
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};

use super::{Event, GroupHistory, Partition};
use crate::hosts::{Host, Hosts};
use crate::programs::{go, java, node, python};
use crate::wait_for;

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

pub struct Members {
    hosts: Hosts,
    members: BTreeMap<String, Member>,
    histories: BTreeMap<String, GroupHistory>,
    allows_evictions: bool,
}

impl Members {
    pub fn new(bootstrap: impl ToString) -> Result<Self> {
        let (members, histories, allows_evictions) = Default::default();
        Ok(Self { hosts: Hosts::new(bootstrap.to_string())?, members, histories, allows_evictions })
    }

    /// For tests whose faults can outlast a session. In others an eviction is a failure.
    pub fn allowing_evictions(self) -> Self {
        Self { allows_evictions: true, ..self }
    }

    pub fn start(&mut self, library: GroupLibrary) -> Result<Host> {
        self.hosts.start(library.command()?)
    }

    /// `words` are the subscription and any settings. Returns the new member's name at once.
    pub fn join(&mut self, host: Host, group: &str, words: &str) -> Result<String> {
        let name = format!("member-{:03}", self.members.len());
        let (has_ended, failure, read, unread) = Default::default();
        let member = Member { group: group.into(), host, has_ended, failure, read, unread };
        self.members.insert(name.clone(), member);
        self.histories.entry(group.into()).or_default();
        self.hosts.tell(host, &format!("join {name} {words} group.id={group}")).map(|()| name)
    }

    /// Returns at once.
    pub fn ask_to_leave(&mut self, name: &str) -> Result<()> {
        self.hosts.tell(self.members[name].host, &format!("leave {name}"))
    }

    pub fn leave(&mut self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.ask_to_leave(name))?;
        self.wait_for("members to leave", |all| {
            Ok(names.iter().all(|name| all.member(name).has_ended).then_some(()))
        })
    }

    /// `kill -9`.
    pub fn kill(&mut self, host: Host) -> Result<()> {
        self.hosts.kill(host)?;
        self.catch_up()?;
        let hosted = self.members.iter().filter(|(_, member)| member.host == host);
        let hosted: Vec<_> = hosted.map(|(name, _)| name.clone()).collect();
        hosted.iter().try_for_each(|name| self.end(name))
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
        outcome.map_err(|error| anyhow!("{error:#}\n{}", self.hosts.last_words()))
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
        self.hosts.check_running()?;
        let failure = self.members.iter().find_map(|(name, it)| Some((name, it.failure.as_ref()?)));
        failure.map_or(Ok(()), |(name, words)| bail!("{name} failed: {words}"))
    }

    fn catch_up(&mut self) -> Result<()> {
        while let Some(line) = self.hosts.next_report()? {
            self.take_in(&line).with_context(|| format!("a client says: {line}"))?;
        }
        Ok(())
    }

    fn take_in(&mut self, line: &str) -> Result<()> {
        let words: Vec<_> = line.split(' ').collect();
        let name = words[0];
        let member = self.members.get_mut(name).context("there is no such member")?;
        let (verb, partition, rest) = match words[1..] {
            ["left"] => return self.end(name),
            ["evicted"] if self.allows_evictions => return Ok(()),
            ["evicted"] => bail!("its session has ended"),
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
}
