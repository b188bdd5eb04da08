//! Pure: what a leader knows of its followers in one epoch, and which of them belong in the ISR.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::metadata::Partition;
use crate::types::{BrokerEpoch, NodeId, Offset, PartitionEpoch};

/// How often [`Leadership::review`] is due.
pub const REVIEW_INTERVAL: Duration = Duration::from_millis(200);

pub struct Leadership {
    /// The log's end when the epoch began. An earlier leader may have committed all before it.
    pub start_offset: Offset,
    followers: Vec<Follower>,
    /// Sent to the controller until the partition's epoch moves on, for only then is its fate known.
    proposal: Option<(PartitionEpoch, Vec<Member>)>,
}

/// A member of a proposed ISR. One that is to join comes with the run of its broker that was seen to
/// have caught up, since a later run may have lost its disk.
pub type Member = (NodeId, Option<BrokerEpoch>);

struct Follower {
    node: NodeId,
    in_isr: bool,
    /// It has kept pace from outside the ISR, and the high watermark waits for it for one interval.
    /// Under steady load it would otherwise always be a little behind.
    joining: bool,
    /// From its last fetch: the run of its broker, and how far its copy is durable.
    fetched: Option<(BrokerEpoch, Offset)>,
    /// From its last fetch: where its copy starts.
    start: Offset,
    /// Where the leader's log ended at some time, which the follower has yet to be seen to reach.
    target: Option<(Offset, Instant)>,
    /// The offset from which it was last sent batches from disk, and how many times in a row.
    sent: (Offset, u32),
}

/// The facts on which a review rests.
pub struct Review<'a> {
    pub now: Instant,
    pub max_lag: Duration,
    /// Whether this run of a broker may join an ISR.
    pub is_eligible: &'a dyn Fn(NodeId, BrokerEpoch) -> bool,
}

impl Leadership {
    pub fn new(start_offset: Offset) -> Self {
        Self { start_offset, followers: Vec::new(), proposal: None }
    }

    pub fn follow_metadata(&mut self, partition: &Partition) {
        self.proposal.take_if(|(epoch, _)| *epoch != partition.partition_epoch);
        self.followers.retain(|follower| partition.replicas.contains(&follower.node));
        for &node in partition.replicas.iter().filter(|&&node| node != partition.leader) {
            let in_isr = partition.isr.contains(&node);
            match self.followers.iter_mut().find(|follower| follower.node == node) {
                Some(follower) if follower.in_isr != in_isr => {
                    (follower.in_isr, follower.joining, follower.target) = (in_isr, false, None);
                }
                Some(_) => {}
                None => self.followers.push(Follower {
                    node,
                    in_isr,
                    joining: false,
                    fetched: None,
                    start: Offset::NONE,
                    target: None,
                    sent: (Offset::NONE, 0),
                }),
            }
        }
    }

    /// False if the node is no follower, or a later run of it has fetched.
    #[inline]
    pub fn note_fetch(&mut self, node: NodeId, epoch: BrokerEpoch, flushed: Offset) -> bool {
        let follower = self.followers.iter_mut().find(|follower| follower.node == node);
        let follower =
            follower.filter(|follower| follower.fetched.is_none_or(|(known, _)| known <= epoch));
        follower.map(|follower| follower.fetched = Some((epoch, flushed))).is_some()
    }

    /// Whether that is news.
    #[inline]
    pub fn note_start(&mut self, node: NodeId, start: Offset) -> bool {
        let follower = self.followers.iter_mut().find(|follower| follower.node == node);
        follower.is_some_and(|follower| std::mem::replace(&mut follower.start, start) != start)
    }

    pub fn earliest_start(&self, counts: impl Fn(NodeId) -> bool) -> Option<Offset> {
        self.followers.iter().filter(|follower| counts(follower.node)).map(|it| it.start).min()
    }

    pub fn offset_on_every_follower(&self) -> Offset {
        self.followers.iter().map(Follower::flushed).min().unwrap_or(Offset(i64::MAX))
    }

    /// How many times in a row the follower has now been sent the batches from `offset`.
    pub fn count_send(&mut self, node: NodeId, offset: Offset) -> u32 {
        let follower = self.followers.iter_mut().find(|follower| follower.node == node);
        follower.map_or(0, |Follower { sent: (last, times), .. }| {
            *times =
                if std::mem::replace(last, offset) == offset { times.wrapping_add(1) } else { 1 };
            *times
        })
    }

    pub fn fetched(&self, node: NodeId) -> Option<(BrokerEpoch, Offset)> {
        self.followers.iter().find(|follower| follower.node == node)?.fetched
    }

    /// How far the followers that count have flushed.
    #[inline]
    pub fn replicated_offset(&self) -> Offset {
        let proposed = self.proposal.as_ref().map_or(&[][..], |(_, isr)| isr);
        let counting = self.followers.iter().filter(|follower| {
            follower.in_isr
                || follower.joining
                || proposed.iter().any(|&(node, _)| node == follower.node)
        });
        counting.map(Follower::flushed).min().unwrap_or(Offset(i64::MAX))
    }

    pub fn proposal(&self) -> Option<&[Member]> {
        self.proposal.as_ref().map(|(_, isr)| &isr[..])
    }

    /// Proposes another ISR, if one is called for and none is pending.
    pub fn review(
        &mut self,
        review: &Review,
        partition: &Partition,
        Range { start, end }: Range<Offset>,
        high_watermark: Offset,
    ) {
        let needed = high_watermark.max(self.start_offset);
        let mut isr = None;
        for follower in &mut self.followers {
            let (target, since) = *follower.target.get_or_insert((end, review.now));
            let (reached, waited) = (follower.flushed() >= target, review.now - since);
            if reached {
                follower.target = Some((end, review.now));
            }
            let belongs = if follower.in_isr {
                reached || waited <= review.max_lag
            } else {
                let eligible = !partition.offline.contains(&follower.node)
                    && follower
                        .fetched
                        .is_some_and(|(epoch, _)| (review.is_eligible)(follower.node, epoch));
                follower.joining = eligible && reached && waited <= 3 * REVIEW_INTERVAL;
                // One that still serves deleted records would bring them back if it were elected.
                eligible
                    && follower.start >= start
                    && follower.flushed() >= needed
                    && (reached || follower.flushed() >= end)
            };
            if belongs != follower.in_isr && self.proposal.is_none() {
                let isr: &mut Vec<Member> = isr.get_or_insert_with(|| {
                    partition.isr.iter().map(|&node| (node, None)).collect()
                });
                isr.retain(|&(node, _)| node != follower.node);
                isr.extend(
                    belongs.then_some((follower.node, follower.fetched.map(|(run, _)| run))),
                );
            }
        }
        if let Some(isr) = isr {
            self.proposal = Some((partition.partition_epoch, isr));
        }
    }
}

impl Follower {
    fn flushed(&self) -> Offset {
        self.fetched.map_or(Offset::NONE, |(_, offset)| offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_LAG: Duration = Duration::from_secs(30);
    const RUN: BrokerEpoch = BrokerEpoch(7);

    struct Case {
        leadership: Leadership,
        partition: Partition,
        start: Offset,
        now: Instant,
    }

    impl Case {
        /// Node 1 leads nodes 2 and 3.
        fn new(isr: &[i32]) -> Self {
            let mut partition = Partition::new([1, 2, 3].map(NodeId).to_vec());
            partition.isr = isr.iter().copied().map(NodeId).collect();
            let mut leadership = Leadership::new(Offset(0));
            leadership.follow_metadata(&partition);
            Self { leadership, partition, start: Offset(0), now: Instant::now() }
        }

        fn fetch(&mut self, node: i32, offset: i64) {
            assert!(self.leadership.note_fetch(NodeId(node), RUN, Offset(offset)));
            self.leadership.note_start(NodeId(node), Offset(0));
        }

        fn review(&mut self, after: Duration, end: i64, high_watermark: i64) -> Option<Vec<i32>> {
            self.now += after;
            let review =
                Review { now: self.now, max_lag: MAX_LAG, is_eligible: &|_, run| run == RUN };
            self.leadership.review(
                &review,
                &self.partition,
                self.start..Offset(end),
                Offset(high_watermark),
            );
            self.leadership.proposal().map(|isr| isr.iter().map(|(node, _)| node.0).collect())
        }
    }

    #[test]
    fn a_quiet_spell_is_no_lag() {
        let mut case = Case::new(&[1, 2, 3]);
        case.fetch(2, 5);
        case.fetch(3, 5);
        assert_eq!(case.review(REVIEW_INTERVAL, 5, 5), None);
        assert_eq!(case.review(10 * MAX_LAG, 6, 5), None);
        case.fetch(2, 6);
        assert_eq!(case.review(MAX_LAG, 6, 5), None);
        assert_eq!(case.review(REVIEW_INTERVAL, 6, 5), Some(vec![1, 2]));
        assert_eq!(case.leadership.replicated_offset(), Offset(5), "it counts until the commit");
    }

    #[test]
    fn a_follower_that_keeps_pace_joins_under_steady_load() {
        let mut case = Case::new(&[1, 2]);
        case.fetch(2, 100);
        case.fetch(3, 90);
        assert_eq!(case.review(REVIEW_INTERVAL, 110, 100), None);
        case.fetch(2, 200);
        case.fetch(3, 190);
        assert_eq!(case.review(REVIEW_INTERVAL, 210, 200), None);
        case.fetch(2, 300);
        case.fetch(3, 290);
        assert_eq!(case.leadership.replicated_offset(), Offset(290));
        assert_eq!(case.review(REVIEW_INTERVAL, 310, 290), Some(vec![1, 2, 3]));
    }

    #[test]
    fn a_proposed_follower_counts_until_the_partition_epoch_moves() {
        let mut case = Case::new(&[1, 2]);
        case.fetch(2, 10);
        case.fetch(3, 10);
        assert_eq!(case.review(REVIEW_INTERVAL, 10, 10), Some(vec![1, 2, 3]));
        case.fetch(2, 20);
        case.review(MAX_LAG, 20, 10);
        case.review(MAX_LAG, 20, 10);
        assert_eq!(case.leadership.replicated_offset(), Offset(10));
        case.partition.partition_epoch.0 += 1;
        case.leadership.follow_metadata(&case.partition);
        assert_eq!(case.leadership.replicated_offset(), Offset(20));
    }

    #[test]
    fn a_proposal_vouches_only_for_the_run_that_caught_up() {
        let mut case = Case::new(&[1, 2]);
        case.fetch(3, 10);
        case.review(REVIEW_INTERVAL, 10, 10);
        assert!(case.leadership.note_fetch(NodeId(3), BrokerEpoch(8), Offset(0)));
        assert_eq!(case.leadership.proposal().unwrap().last(), Some(&(NodeId(3), Some(RUN))));
    }

    #[test]
    fn a_follower_joins_only_once_it_has_deleted_what_the_leader_has() {
        let mut case = Case::new(&[1, 2]);
        case.start = Offset(4);
        case.fetch(2, 10);
        case.fetch(3, 10);
        assert_eq!(case.review(REVIEW_INTERVAL, 10, 10), None);
        case.leadership.note_start(NodeId(3), Offset(4));
        assert_eq!(case.review(REVIEW_INTERVAL, 10, 10), Some(vec![1, 2, 3]));
    }

    #[test]
    fn an_earlier_run_of_a_follower_is_ignored() {
        let mut case = Case::new(&[1, 2]);
        case.fetch(2, 3);
        assert!(!case.leadership.note_fetch(NodeId(2), BrokerEpoch(6), Offset(9)));
        assert!(!case.leadership.note_fetch(NodeId(4), RUN, Offset(9)));
        assert_eq!(case.leadership.replicated_offset(), Offset(3));
    }
}
