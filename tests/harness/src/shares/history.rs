//! What the consumers of one share-partition were given and have answered, and the checks of it.
//! Pure: the simulator and tests of real clients share it.
//!
//! A reply can be slow, and its records can meanwhile go to another consumer and be accepted there.
//! So a delivery is held only to the confirmations from before it was asked for.

use std::collections::BTreeMap;
use std::ops::Range;

/// The place of an event among all of the share-partition's.
pub type Moment = usize;

/// With their codes in the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accept = 1,
    Release = 2,
    Reject = 3,
    Renew = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub offset: i64,
    pub count: i16,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    /// A record came again after its acceptance or rejection was confirmed.
    Revived(String),
    /// A record came twice with one count, or with one above the limit.
    Miscounted(String),
    /// The group has passed a record that was neither accepted, rejected nor at its limit.
    Skipped(String),
}

impl Verdict {
    fn is_final(self) -> bool {
        matches!(self, Self::Accept | Self::Reject)
    }
}

#[derive(Debug, Default)]
struct Story {
    /// Of each delivery.
    counts: Vec<i16>,
    /// When the latest delivery was asked for.
    last_asked: Moment,
    /// Final verdicts that were sent and not refused.
    standing_verdicts: usize,
    /// When the first of them was confirmed.
    confirmed: Option<Moment>,
}

/// Events must be noted in the order in which they were reported.
pub struct ShareHistory {
    delivery_limit: i16,
    now: Moment,
    stories: BTreeMap<i64, Story>,
    /// When each fetch failed that may have acquired records.
    lost_replies: Vec<Moment>,
}

impl ShareHistory {
    pub fn new(delivery_limit: i16) -> Self {
        Self { delivery_limit, now: 0, stories: BTreeMap::new(), lost_replies: Vec::new() }
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    /// The fetch that brought it was sent no earlier than `asked`.
    pub fn note_delivery(&mut self, delivery: Delivery, asked: Moment) -> Result<(), Breach> {
        let (limit, story) =
            (self.delivery_limit, self.stories.entry(delivery.offset).or_default());
        let what = || format!("{delivery:?}, asked for at {asked}, with limit {limit}: {story:?}");
        if story.confirmed.is_some_and(|confirmed| confirmed <= asked) {
            return Err(Breach::Revived(what()));
        }
        if story.counts.contains(&delivery.count) || !(1..=limit).contains(&delivery.count) {
            return Err(Breach::Miscounted(what()));
        }
        story.counts.push(delivery.count);
        story.last_asked = story.last_asked.max(asked);
        Ok(())
    }

    /// Before it is sent.
    pub fn note_verdict(&mut self, offset: i64, verdict: Verdict) {
        self.story(offset).standing_verdicts += usize::from(verdict.is_final());
    }

    pub fn note_confirmation(&mut self, offset: i64, verdict: Verdict) {
        self.now += 1;
        let (now, story) = (self.now, self.story(offset));
        story.confirmed = story.confirmed.or(verdict.is_final().then_some(now));
    }

    /// Only for a verdict that has certainly had no effect.
    pub fn note_refusal(&mut self, offset: i64, verdict: Verdict) {
        self.story(offset).standing_verdicts -= usize::from(verdict.is_final());
    }

    /// Each may have used up a delivery of any record.
    pub fn note_lost_reply(&mut self) {
        self.now += 1;
        self.lost_replies.push(self.now);
    }

    fn story(&mut self, offset: i64) -> &mut Story {
        self.stories.get_mut(&offset).expect("only what was delivered is answered")
    }

    /// Of each delivery of a record, in order.
    pub fn counts(&self, offset: i64) -> &[i16] {
        self.stories.get(&offset).map_or(&[], |story| &story.counts)
    }

    /// Whether a final verdict on a record was sent, and not refused.
    pub fn is_settled(&self, offset: i64) -> bool {
        self.stories.get(&offset).is_some_and(|story| story.standing_verdicts > 0)
    }

    pub fn is_confirmed(&self, offset: i64) -> bool {
        self.stories.get(&offset).is_some_and(|story| story.confirmed.is_some())
    }

    /// For records that the group has left behind, and that were written no earlier than `written`.
    pub fn check_passed(&self, offsets: Range<i64>, written: Moment) -> Result<(), Breach> {
        offsets.filter(|&offset| !self.is_settled(offset)).try_for_each(|offset| {
            let story = self.stories.get(&offset);
            let since = story.map_or(written, |story| story.last_asked);
            let unseen = self.lost_replies.iter().filter(|&&lost| lost > since).count();
            let seen = self.counts(offset).iter().max().map_or(0, |&count| count as usize);
            match seen + unseen >= self.delivery_limit as usize {
                true => Ok(()),
                false => Err(Breach::Skipped(format!("offset {offset}: {story:?}"))),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Accept, Reject, Release};
    use super::*;

    const FIRST: Delivery = Delivery { offset: 0, count: 1 };

    fn answered(verdict: Verdict) -> ShareHistory {
        let mut history = ShareHistory::new(3);
        history.note_delivery(FIRST, 0).unwrap();
        history.note_verdict(0, verdict);
        history
    }

    #[test]
    fn a_settled_record_may_come_only_in_a_reply_that_was_on_its_way() {
        for verdict in [Accept, Reject] {
            let mut history = answered(verdict);
            let before = history.now();
            history.note_confirmation(0, verdict);
            let late = |count| Delivery { count, ..FIRST };
            assert_eq!(history.note_delivery(late(2), before), Ok(()));
            let outcome = history.note_delivery(late(3), history.now());
            assert!(matches!(outcome, Err(Breach::Revived(_))));
        }
    }

    #[test]
    fn no_count_comes_twice_or_exceeds_the_limit() {
        for (count, is_sound) in [(1, false), (2, true), (3, true), (4, false)] {
            let mut history = answered(Release);
            history.note_confirmation(0, Release);
            let outcome = history.note_delivery(Delivery { count, ..FIRST }, history.now());
            assert_eq!(matches!(outcome, Err(Breach::Miscounted(_))), !is_sound, "{count}");
        }
    }

    #[test]
    fn a_record_is_passed_only_with_a_verdict_or_at_its_limit() {
        let mut history = answered(Accept);
        assert_eq!(history.check_passed(0..1, 0), Ok(()));
        assert!(matches!(history.check_passed(0..2, 0), Err(Breach::Skipped(_))));
        history.note_refusal(0, Accept);
        history.note_lost_reply();
        assert!(matches!(history.check_passed(0..1, 0), Err(Breach::Skipped(_))));
        history.note_lost_reply();
        assert_eq!(history.check_passed(0..1, 0), Ok(()));
    }
}
