//! Active tasks. Each member has a quota, and keeps what it had up to that.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::{Processes, Slot};

/// The member that gets each task.
pub fn assign(slots: &[Slot], processes: &Processes) -> Vec<usize> {
    let mut owners = Vec::from_iter(slots.iter().map(|slot| slot.owner));
    let mut counts = vec![0; processes.of_member.len()];
    owners.iter().flatten().for_each(|&member| counts[member] += 1);
    let ranking = ranking(&counts, slots.len() / counts.len(), processes);
    let mut quotas = vec![slots.len() / counts.len(); counts.len()];
    ranking[..slots.len() % counts.len()].iter().for_each(|&member| quotas[member] += 1);

    // By partition, so that a member gives up some of each subtopology.
    let mut highest_first = Vec::from_iter(0..slots.len());
    highest_first.sort_by_key(|&place| Reverse(slots[place].partition));

    // What has to move goes first to a process that has its state.
    let mut may_have_room = processes.members.clone();
    for &place in &highest_first {
        let (slot, owner) = (&slots[place], &mut owners[place]);
        if owner.is_some_and(|owner| counts[owner] <= quotas[owner]) {
            continue;
        }
        let has_room = |member: &usize| counts[*member] < quotas[*member];
        let taker = slot.warm.iter().copied().find(has_room).or_else(|| {
            slot.warm.iter().find_map(|&member| {
                let siblings = &mut may_have_room[processes.of_member[member]];
                while siblings.pop_if(|sibling| !has_room(sibling)).is_some() {}
                siblings.last().copied()
            })
        });
        if let Some(taker) = taker {
            owner.replace(taker).into_iter().for_each(|giver| counts[giver] -= 1);
            counts[taker] += 1;
        }
    }

    for place in highest_first {
        if let Some(giver) = owners[place].take_if(|owner| counts[*owner] > quotas[*owner]) {
            counts[giver] -= 1;
        }
    }

    // Dealt in turn, which spreads each subtopology.
    let mut takers = VecDeque::from(ranking);
    takers.retain(|&member| counts[member] < quotas[member]);
    let mut deal = || {
        let taker = takers.pop_front().expect("the quotas add up to the number of tasks");
        counts[taker] += 1;
        takers.extend((counts[taker] < quotas[taker]).then_some(taker));
        taker
    };
    owners.into_iter().map(|owner| owner.unwrap_or_else(&mut deal)).collect()
}

/// The order in which members get one task more than `base`. Processes take turns in proportion to
/// their members, and among equals one that already has more goes first.
fn ranking(counts: &[usize], base: usize, processes: &Processes) -> Vec<usize> {
    let mut turns = Vec::new();
    for mut members in processes.members.iter().cloned() {
        members.sort_by_key(|&member| counts[member] <= base);
        let size = members.len();
        turns.extend(members.into_iter().enumerate().map(|(turn, member)| (turn, size, member)));
    }
    turns.sort_by(|&(turn, size, member), &(other_turn, other_size, other)| {
        (turn * other_size, counts[member] <= base).cmp(&(other_turn * size, counts[other] <= base))
    });
    turns.into_iter().map(|(_, _, member)| member).collect()
}
