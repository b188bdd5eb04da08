use std::collections::BTreeSet;

use fastrand::Rng;
use uuid::Uuid;

use super::Partitions;
use super::assignor::{Class, Subscriber, assign};
use crate::config::Assignor;
use crate::types::{PartitionId, TopicId};

fn topic(number: usize) -> TopicId {
    TopicId(Uuid::from_u128(number as u128 + 1))
}

/// Each member's subscription, and what it has.
type Members = Vec<(Class, Partitions)>;

fn reassigned(assignor: Assignor, members: &Members) -> Members {
    let classes = BTreeSet::from_iter(members.iter().map(|(class, _)| class.clone()));
    let classes = Vec::from_iter(classes);
    let subscribers = members.iter().map(|(class, partitions)| Subscriber {
        class: classes.binary_search(class).unwrap(),
        instance_id: None,
        partitions,
    });
    let assigned = assign(assignor, &classes, &Vec::from_iter(subscribers));
    members.iter().map(|(class, _)| class.clone()).zip(assigned).collect()
}

fn moves(before: &Members, after: &Members) -> usize {
    let pairs = before.iter().zip(after);
    pairs.map(|((_, had), (_, has))| had.iter().filter(|id| !has.contains(id)).count()).sum()
}

fn assert_each_has_one_subscribed_owner(members: &Members) {
    let wanted = members.iter().flat_map(|(class, _)| class);
    let wanted = wanted
        .flat_map(|(&topic, &count)| (0..count).map(move |index| PartitionId { topic, index }));
    let mut owned = Vec::from_iter(members.iter().flat_map(|(_, has)| has.iter()));
    owned.sort();
    assert_eq!(owned, Vec::from_iter(BTreeSet::from_iter(wanted)));
    assert!(members.iter().all(|(class, has)| has.iter().all(|id| class.contains_key(&id.topic))));
}

/// No member reaches, by any chain of hand-overs, one with two partitions fewer.
fn assert_even(members: &Members) {
    for start in 0..members.len() {
        let (mut reached, mut waiting) = (BTreeSet::from([start]), vec![start]);
        while let Some(giver) = waiting.pop() {
            assert!(members[giver].1.len() + 1 >= members[start].1.len(), "{members:?}");
            let takes = |&taker: &usize| {
                members[giver].1.iter().any(|id| members[taker].0.contains_key(&id.topic))
            };
            waiting.extend((0..members.len()).filter(takes).filter(|&next| reached.insert(next)));
        }
    }
}

/// Calls `check` with the members before and after each assignment, as they come and go.
fn through_churn(assignor: Assignor, alike: bool, check: impl Fn(&Members, &Members)) {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let sizes =
            Class::from_iter((0..random.usize(1..7)).map(|n| (topic(n), random.i32(1..14))));
        let mut members = Members::new();
        for _ in 0..10 {
            members.retain(|_| random.u8(..6) > 0);
            for _ in 0..random.usize(..4) {
                let class = sizes.clone().into_iter().filter(|_| alike || random.u8(..5) < 2);
                members.push((class.collect(), Partitions::default()));
            }
            if !alike && let Some((class, _)) = random.choice(&mut members) {
                class.pop_first();
            }
            let after = reassigned(assignor, &members);
            assert_each_has_one_subscribed_owner(&after);
            assert_eq!(reassigned(assignor, &after), after, "seed {seed}");
            check(&members, &after);
            members = after;
        }
    }
}

#[test]
fn uniform_is_as_even_as_unequal_subscriptions_allow() {
    through_churn(Assignor::Uniform, false, |_, after| assert_even(after));
}

#[test]
fn uniform_moves_the_fewest_partitions_among_equal_subscriptions() {
    through_churn(Assignor::Uniform, true, |before, after| {
        assert_even(after);
        let total: usize = after.iter().map(|(_, has)| has.len()).sum();
        let mut loads = Vec::from_iter(before.iter().map(|(_, had)| had.len()));
        loads.sort_by(|left, right| right.cmp(left));
        let quota = |rank| total / loads.len() + usize::from(rank < total % loads.len());
        let excess = loads.iter().enumerate().map(|(rank, load)| load.saturating_sub(quota(rank)));
        assert_eq!(moves(before, after), excess.sum::<usize>());
    });
}

#[test]
fn a_newcomer_with_another_subscription_takes_only_its_share() {
    let class = |topics: &[usize]| Class::from_iter(topics.iter().map(|&n| (topic(n), 6)));
    let members = [&[0, 1][..], &[0, 1, 2]].map(|topics| (class(topics), Partitions::default()));
    let mut before = reassigned(Assignor::Uniform, &members.into());
    before.push((class(&[0, 2]), Partitions::default()));
    let after = reassigned(Assignor::Uniform, &before);
    assert_eq!(Vec::from_iter(after.iter().map(|(_, has)| has.len())), [6, 6, 6]);
    assert_eq!(moves(&before, &after), 6);
}

#[test]
fn a_large_group_with_unequal_subscriptions_evens_out_from_one_owner() {
    let mut random = Rng::with_seed(1);
    let all = Class::from_iter((0..500).map(|number| (topic(number), 10)));
    let mut members = reassigned(Assignor::Uniform, &vec![(all.clone(), Partitions::default())]);
    for _ in 1..500 {
        let class = all.clone().into_iter().filter(|_| random.u8(..10) == 0).collect();
        members.push((class, Partitions::default()));
    }
    let after = reassigned(Assignor::Uniform, &members);
    assert!(after.iter().all(|(_, has)| has.len() == 10));
}

#[test]
fn range_gives_each_subscriber_one_run_of_each_topic() {
    through_churn(Assignor::Range, false, |_, after| {
        for topic in (0..7).map(topic) {
            let subscribers = after.iter().filter(|(class, _)| class.contains_key(&topic));
            let runs = Vec::from_iter(subscribers.map(|(_, has)| {
                Vec::from_iter(has.iter().filter(|id| id.topic == topic).map(|id| id.index))
            }));
            assert!(runs.concat().is_sorted());
            assert!(runs.is_sorted_by(|earlier, later| earlier.len() >= later.len()));
            assert!(runs.iter().all(|run| run.len() + 1 >= runs[0].len()));
        }
    });
}

#[test]
fn range_puts_static_members_first_by_instance_id() {
    let members = [None, Some("b"), Some("a")].map(|instance_id| Subscriber {
        class: 0,
        instance_id,
        partitions: Partitions::NONE,
    });
    let assigned = assign(Assignor::Range, &[Class::from([(topic(0), 4)])], &members);
    let indexes = assigned.iter().map(|has| Vec::from_iter(has.iter().map(|id| id.index)));
    assert_eq!(Vec::from_iter(indexes), [vec![3], vec![2], vec![0, 1]]);
}
