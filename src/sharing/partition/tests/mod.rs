mod model;

use std::time::Duration;

use super::*;
use crate::config::OffsetReset;
use crate::protocol::share_fetch::Acquired;
use crate::storage::StretchBounds;
use crate::types::limits::MAX_SHARE_WINDOW_RECORDS;

const MEMBER: Holder = Holder(1);

fn config(delivery_limit: i16) -> DeliveryConfig {
    DeliveryConfig {
        delivery_limit,
        max_locks: 100,
        lock_duration: Duration::from_secs(30),
        allows_renewal: true,
        read_committed: true,
        offset_reset: OffsetReset::Earliest,
        dead_letters: None,
    }
}

fn blank(config: &DeliveryConfig) -> SharePartition {
    let stored = ShareState { state_epoch: 0, start_offset: Offset::NONE, batches: Vec::new() };
    SharePartition::new(&stored, Offset(0), config)
}

/// From a log of one batch.
fn take(partition: &mut SharePartition, records: i64, config: &DeliveryConfig) -> Vec<Acquired> {
    let appetite = Appetite { records: 500, range_records: 500, ..Appetite::default() };
    let Some(wanted) = partition.wanted(appetite, Offset(records), config) else { return vec![] };
    let found = StretchBounds { offsets: Offset(0)..Offset(records), ..StretchBounds::default() };
    partition.acquire((MEMBER, appetite), (&wanted, &found), Instant::now(), config)
}

fn say(partition: &mut SharePartition, said: &[Acknowledgement], config: &DeliveryConfig) {
    partition.acknowledge(MEMBER, said, Instant::now(), config).unwrap();
}

#[test]
fn a_record_that_kills_its_consumers_takes_no_other_with_it() {
    for (limit, poison) in (3..=10).flat_map(|limit| [0, 17, 63].map(|at| (limit, Offset(at)))) {
        let config = config(limit);
        let (mut partition, mut accepted, mut deaths) = (blank(&config), 0, 0);
        while let taken @ [_, ..] = &take(&mut partition, 64, &config)[..] {
            if taken.iter().any(|it| it.offsets.contains(&poison)) {
                partition.release_all_of(MEMBER, &config);
                deaths += 1;
                continue;
            }
            for Acquired { offsets, .. } in taken {
                accepted += offsets.end - offsets.start;
                let all = Acknowledgement { offsets: offsets.clone(), verdict: Verdict::Accept };
                say(&mut partition, &[all], &config);
            }
        }
        assert_eq!((accepted, deaths, partition.start), (63, limit, Offset(64)), "{poison}");
    }
}

#[test]
fn a_huge_batch_is_delivered_in_parts_and_costs_one_pass_however_it_is_answered() {
    let (config, records) = (config(5), 3 * MAX_SHARE_WINDOW_RECORDS);
    let mut partition = blank(&config);
    let first_part = Offset(0)..Offset(MAX_SHARE_WINDOW_RECORDS);
    assert_eq!(take(&mut partition, records, &config)[0].offsets, first_part);
    let by_turns = (0..MAX_SHARE_WINDOW_RECORDS).map(|at| Acknowledgement {
        offsets: Offset(at)..Offset(at + 1),
        verdict: [Verdict::Release, Verdict::Accept][at as usize % 2],
    });
    say(&mut partition, &Vec::from_iter(by_turns), &config);
    let change = partition.take_change().unwrap();
    assert_eq!(change.batches.len() as i64, MAX_SHARE_WINDOW_RECORDS);
    assert_eq!(take(&mut partition, records, &config).len() as i64, MAX_SHARE_WINDOW_RECORDS / 2);
}

#[test]
fn records_that_are_accepted_behind_a_held_one_stay_one_span() {
    let config = config(5);
    let mut partition = blank(&config);
    for end in 1..=50 {
        let offsets = take(&mut partition, end, &config).remove(0).offsets;
        if end > 1 {
            say(&mut partition, &[Acknowledgement { offsets, verdict: Verdict::Accept }], &config);
        }
    }
    assert_eq!((partition.spans.len(), partition.end()), (2, Offset(50)));
}

#[test]
fn while_memory_is_short_a_window_may_only_be_joined_or_split_a_little() {
    let config = config(5);
    let mut partition = blank(&config);
    take(&mut partition, 100, &config);
    let accept = |partition: &mut SharePartition, offsets: &mut dyn Iterator<Item = i64>| {
        let each = offsets.map(|at| Offset(at)..Offset(at + 1));
        let each = each.map(|offsets| Acknowledgement { offsets, verdict: Verdict::Accept });
        partition.acknowledge_sparingly(MEMBER, &Vec::from_iter(each), Instant::now(), &config)
    };
    assert!(accept(&mut partition, &mut (1..100).step_by(2)).is_err());
    assert_eq!(partition.spans.len(), 1);
    accept(&mut partition, &mut (1..14).step_by(2)).unwrap();
    assert!(!partition.is_splintered_and_in_use());

    let apart = Acknowledgement { offsets: Offset(50)..Offset(51), verdict: Verdict::Accept };
    say(&mut partition, &[apart], &config);
    assert!(partition.is_splintered_and_in_use());
    assert!(accept(&mut partition, &mut (60..61)).is_err());
    accept(&mut partition, &mut (51..61)).unwrap();
    partition.release_all_of(MEMBER, &config);
    assert!(!partition.is_splintered_and_in_use());
}
