//! What the members of one group have done, and the checks that no partition had two owners and
//! that no acknowledged commit was lost. Pure: the simulator and tests of real clients share it.
//!
//! A member that is cut off goes on believing that it owns its partitions, and no broker can help
//! that. So a tenure counts only as far as the coordinator has vouched for it: from the assignment
//! to the sending of the last commit that was acknowledged. Heartbeats prove nothing, since a
//! coordinator that has been deposed may still answer them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

/// A topic's name and an index.
pub type Partition = (String, i32);

/// What a member reports of one partition. It has one commit of it under way at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// After it has been told.
    Assigned,
    /// Since that and its last commit, it has looked up the offset: 0 if there was none.
    Resumed(i64),
    /// Before it sends the commit.
    Committing(i64),
    /// The last commit has been acknowledged.
    Committed,
    /// Before it tells the coordinator, if it ever does.
    Released,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    TwoOwners(String),
    CommitLost(String),
}

/// The place of an event among all of the group's.
type Moment = usize;

#[derive(Debug)]
struct Tenure {
    member: String,
    assigned: Moment,
    vouched_until: Option<Moment>,
}

#[derive(Debug)]
struct Commit {
    member: String,
    offset: i64,
    sent: Moment,
    acknowledged: Option<Moment>,
}

#[derive(Debug)]
struct LookUp {
    /// An outsider has none.
    tenure: Option<usize>,
    begun: Moment,
    ended: Moment,
    offset: i64,
}

#[derive(Default)]
struct Story {
    tenures: Vec<Tenure>,
    commits: Vec<Commit>,
    look_ups: Vec<LookUp>,
    /// The tenure of each member that believes that it owns the partition.
    holders: BTreeMap<String, usize>,
    /// Each member's commit under way, and the tenure in which it was sent.
    awaited: BTreeMap<String, (usize, usize)>,
}

/// Events must be noted in the order in which they were reported.
#[derive(Default)]
pub struct GroupHistory {
    now: Moment,
    stories: BTreeMap<Partition, Story>,
}

impl GroupHistory {
    /// Fails if the member contradicts itself, which is no fault of the broker.
    pub fn note(&mut self, member: &str, partition: &Partition, event: Event) -> Result<()> {
        self.now += 1;
        let story = self.stories.entry(partition.clone()).or_default();
        story.note(member, event, self.now).with_context(|| format!("{member}: {event:?}"))
    }

    /// For [`Self::note_look_up`], before the request is sent.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// An outsider has found this offset, at a coordinator that had not been deposed.
    pub fn note_look_up(&mut self, partition: &Partition, begun: Moment, offset: i64) {
        let look_up = LookUp { tenure: None, begun, ended: self.now, offset };
        self.stories.entry(partition.clone()).or_default().look_ups.push(look_up);
    }

    /// What a member believes that it owns.
    pub fn held_by(&self, member: &str) -> BTreeSet<Partition> {
        let held = self.stories.iter().filter(|(_, story)| story.holders.contains_key(member));
        held.map(|(partition, _)| partition.clone()).collect()
    }

    /// How often a member has been given a partition.
    pub fn tenures_of(&self, member: &str) -> usize {
        let tenures = self.stories.values().flat_map(|story| &story.tenures);
        tenures.filter(|tenure| tenure.member == member).count()
    }

    /// The offset of the last acknowledged commit among those that were sent after `since`.
    pub fn committed(&self, partition: &Partition, since: Moment) -> Option<i64> {
        let commits = self.stories.get(partition)?.commits.iter().rev();
        let mut recent = commits.take_while(|commit| commit.sent > since);
        recent.find(|commit| commit.acknowledged.is_some()).map(|commit| commit.offset)
    }

    /// Whether exactly one member believes that it owns the partition.
    pub fn has_one_holder(&self, partition: &Partition) -> bool {
        self.stories.get(partition).is_some_and(|story| story.holders.len() == 1)
    }

    pub fn check(&self) -> Result<(), Breach> {
        self.stories.iter().try_for_each(|(partition, story)| story.check_owners(partition))?;
        self.stories.iter().try_for_each(|(partition, story)| story.check_commits(partition))
    }
}

impl Story {
    fn note(&mut self, member: &str, event: Event, now: Moment) -> Result<()> {
        let held = self.holders.get(member).copied().context("it does not hold the partition");
        match event {
            Event::Assigned => {
                ensure!(held.is_err(), "it holds the partition already");
                self.holders.insert(member.into(), self.tenures.len());
                let member = member.into();
                self.tenures.push(Tenure { member, assigned: now, vouched_until: None });
            }
            Event::Resumed(offset) => {
                self.look_ups.push(LookUp { tenure: Some(held?), begun: now, ended: now, offset });
            }
            Event::Committing(offset) => {
                self.awaited.insert(member.into(), (self.commits.len(), held?));
                let member = member.into();
                self.commits.push(Commit { member, offset, sent: now, acknowledged: None });
            }
            Event::Committed => {
                let (commit, tenure) = self.awaited.remove(member).context("it sent none")?;
                self.commits[commit].acknowledged = Some(now);
                self.tenures[tenure].vouched_until = Some(self.commits[commit].sent);
            }
            Event::Released => {
                held?;
                self.holders.remove(member);
            }
        }
        Ok(())
    }

    fn check_owners(&self, partition: &Partition) -> Result<(), Breach> {
        let vouched: Vec<_> = self.tenures.iter().filter(|it| it.vouched_until.is_some()).collect();
        let mut pairs = vouched.windows(2);
        match pairs.find(|pair| pair[0].vouched_until > Some(pair[1].assigned)) {
            Some(pair) => Err(Breach::TwoOwners(format!("{partition:?} was owned by {pair:?}"))),
            None => Ok(()),
        }
    }

    fn check_commits(&self, partition: &Partition) -> Result<(), Breach> {
        for look_up in &self.look_ups {
            // A member that was no owner by then may have asked a deposed coordinator.
            let was_owner = |it: usize| self.tenures[it].vouched_until > Some(look_up.ended);
            let counts = look_up.tenure.is_none_or(was_owner);
            let sent = &self.commits[..self.commits.partition_point(|it| it.sent <= look_up.ended)];
            let is_due =
                |commit: &Commit| commit.acknowledged.is_some_and(|at| at <= look_up.begun);
            let due = sent.iter().rposition(is_due);
            let (earlier, later) = sent.split_at(due.unwrap_or(0));
            let due = due.map(|index| &sent[index]);
            // A commit that went unanswered may arrive after its member's later ones.
            let stragglers = earlier.iter().filter(|commit| {
                commit.acknowledged.is_none() && due.is_some_and(|due| due.member == commit.member)
            });
            let mut possible = later.iter().chain(stragglers).map(|commit| commit.offset);
            let is_untouched = due.is_none() && look_up.offset == 0;
            if counts && !is_untouched && !possible.any(|offset| offset == look_up.offset) {
                return Err(Breach::CommitLost(format!(
                    "{partition:?}: {look_up:?} after {due:?}"
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Event::{Assigned, Committed, Committing, Released, Resumed};
    use super::*;

    const ORDERS: Partition = (String::new(), 0);

    fn history(turns: &[(&str, &[Event])]) -> GroupHistory {
        let mut history = GroupHistory::default();
        for (member, events) in turns {
            events.iter().for_each(|&event| history.note(member, &ORDERS, event).unwrap());
        }
        history
    }

    fn owner_until(offset: i64) -> [Event; 4] {
        [Assigned, Resumed(0), Committing(offset), Committed]
    }

    #[test]
    fn two_members_may_believe_but_only_one_may_be_vouched_for() {
        let heir = [Assigned, Resumed(5), Committing(6), Committed];
        let after =
            |events| history(&[("a", &owner_until(5)), ("b", &heir), ("a", events)]).check();
        assert_eq!(after(&[Committing(7), Released]), Ok(()));
        assert!(matches!(after(&[Committing(7), Committed]), Err(Breach::TwoOwners(_))));
    }

    #[test]
    fn a_late_acknowledgement_or_assignment_is_no_second_owner() {
        let late = history(&[
            ("a", &[Assigned, Committing(5)]),
            ("b", &[Assigned, Resumed(5)]),
            ("a", &[Committed]),
            ("c", &[Assigned, Resumed(0)]),
            ("b", &[Committing(6), Committed]),
        ]);
        assert_eq!(late.check(), Ok(()));
    }

    #[test]
    fn an_heir_finds_the_last_acknowledged_commit_or_an_unanswered_one() {
        let commits = [Committing(3), Committing(4), Committed, Committing(5), Committed];
        for (found, is_sound) in
            [(0, false), (2, false), (3, true), (4, false), (5, true), (6, true)]
        {
            let heir = [Assigned, Resumed(found), Committing(9), Committed];
            let first = ("a", &owner_until(2)[..]);
            let outcome =
                history(&[first, ("a", &commits), ("a", &[Committing(6)]), ("b", &heir)]).check();
            assert_eq!(matches!(outcome, Err(Breach::CommitLost(_))), !is_sound, "{found}");
        }
    }

    #[test]
    fn an_outsider_may_miss_only_what_was_acknowledged_after_it_asked() {
        let mut history = history(&[("a", &owner_until(5))]);
        history.note_look_up(&ORDERS, history.now() - 1, 0);
        assert_eq!(history.check(), Ok(()));
        history.note_look_up(&ORDERS, history.now(), 0);
        assert!(matches!(history.check(), Err(Breach::CommitLost(_))));
    }
}
