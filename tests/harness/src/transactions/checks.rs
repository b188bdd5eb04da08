//! A check for each [`Anomaly`]. Each returns its first evidence.

use std::collections::{BTreeMap, BTreeSet};

use super::digest::{Digest, Pass, Transaction, Value};
use super::{Anomaly, Finding, Outcome};

pub fn run(digest: &Digest) -> Vec<Finding> {
    let owed = Owed::of(digest);
    let missed = owed.missed();
    let (lost, undelivered): (BTreeMap<_, _>, BTreeMap<_, _>) =
        missed.into_iter().partition(|(name, _)| {
            let value = &digest.values[name];
            value.transaction.is_some() && !value.is_read
        });
    let describe = |missed: &BTreeMap<&str, &Pass>| {
        let (name, Pass { consumer, partition, .. }) = missed.first_key_value()?;
        let Value { offsets, transaction, .. } = &digest.values[name];
        Some(format!(
            "{consumer} passed over {name:?} of {transaction:?}, at {offsets:?} in {partition}"
        ))
    };
    let findings = [
        (Anomaly::Duplicate, duplicate(digest)),
        (Anomaly::InconsistentOffset, inconsistent_offset(digest)),
        (Anomaly::Phantom, phantom(digest)),
        (Anomaly::Rewind, rewind(digest)),
        (Anomaly::AbortedRead, aborted_read(digest)),
        (Anomaly::LostWrite, describe(&lost)),
        (Anomaly::Undelivered, describe(&undelivered)),
        (Anomaly::StaleWatermark, owed.stale_watermark()),
        (Anomaly::LateEnd, late_end(digest, &lost)),
        (Anomaly::ProcessedTwice, processed_twice(digest)),
        (Anomaly::NeverProcessed, never_processed(digest)),
        (Anomaly::Unchecked, unchecked(digest)),
    ];
    let found =
        |(anomaly, evidence): (_, Option<_>)| Some(Finding { anomaly, evidence: evidence? });
    findings.into_iter().filter_map(found).collect()
}

fn duplicate(digest: &Digest) -> Option<String> {
    let (name, value) = digest.values.iter().find(|(_, value)| value.offsets.len() > 1)?;
    Some(format!("{name:?} is at {:?} in {:?}", value.offsets, value.partition))
}

fn inconsistent_offset(digest: &Digest) -> Option<String> {
    digest.logs.iter().find_map(|(partition, log)| {
        let (offset, values) = log.iter().find(|(_, values)| values.len() > 1)?;
        Some(format!("{partition} holds {values:?} at {offset}"))
    })
}

fn phantom(digest: &Digest) -> Option<String> {
    digest.passes.iter().find_map(|Pass { consumer, partition, reads, .. }| {
        let is_phantom = |name| digest.values[name].partition != Some(partition);
        let (offset, name) = reads.iter().find(|(_, name)| is_phantom(name))?;
        Some(format!("{consumer} read {name:?} at {offset} in {partition}"))
    })
}

fn rewind(digest: &Digest) -> Option<String> {
    digest.passes.iter().find_map(|Pass { consumer, partition, covered, reads, .. }| {
        let mut due = covered.start;
        let (offset, _) =
            reads.iter().find(|&&(offset, _)| offset < std::mem::replace(&mut due, offset + 1))?;
        Some(format!("{consumer} went back to {offset} in {partition}"))
    })
}

fn aborted_read(digest: &Digest) -> Option<String> {
    let mut uncommitted = digest.transactions.iter().filter(|(_, it)| !it.may_have_committed());
    uncommitted.find_map(|(transaction, Transaction { values, asked, told, .. })| {
        let name = values.iter().find(|&name| digest.values[name].is_read)?;
        let Value { partition, offsets, .. } = &digest.values[name];
        Some(format!(
            "{name:?} was read at {offsets:?} in {partition:?}, though {transaction} asked for \
             {asked:?} and was told {told:?}"
        ))
    })
}

/// The transaction is torn in time: in each partition its values begin with the fate of the one
/// before it, and go on with their own.
fn late_end(digest: &Digest, lost: &BTreeMap<&str, &Pass>) -> Option<String> {
    digest.transactions.iter().find_map(|(name, transaction)| {
        let previous = transaction.previous?;
        let own = if transaction.may_have_committed() { Outcome::Commit } else { Outcome::Abort };
        let earlier = *digest.transactions[previous].asked.iter().find(|&&asked| asked != own)?;
        let mut has_own_fate = BTreeSet::new();
        let mut first_wrong = None;
        for value in &transaction.values {
            let Value { partition, is_read, is_acknowledged, .. } = digest.values[value];
            if (own == Outcome::Abort && is_read) || lost.contains_key(value) {
                first_wrong.get_or_insert(value);
                if has_own_fate.contains(&partition) {
                    return None;
                }
            } else if is_read || (own == Outcome::Abort && is_acknowledged) {
                has_own_fate.insert(partition);
            }
        }
        let value = first_wrong.filter(|_| !has_own_fate.is_empty())?;
        Some(format!("{value:?} of {name} met the {earlier:?} that {previous} asked for"))
    })
}

fn processed_twice(digest: &Digest) -> Option<String> {
    let mut processors = BTreeMap::new();
    let mut committed = digest.transactions.iter().filter(|(_, it)| it.has_committed());
    committed.find_map(|(name, transaction)| {
        transaction.inputs.iter().find_map(|input| {
            let other = processors.insert(input, name)?;
            Some(format!("{other} and {name} have both processed {input:?}"))
        })
    })
}

fn never_processed(digest: &Digest) -> Option<String> {
    let (mut surely, mut perhaps) = (BTreeSet::<&&str>::new(), BTreeSet::<&&str>::new());
    for transaction in digest.transactions.values() {
        if transaction.has_committed() {
            surely.extend(&transaction.inputs);
        }
        // One without outputs leaves no trace of its outcome.
        if transaction.has_committed()
            || (transaction.may_have_committed() && transaction.values.is_empty())
        {
            perhaps.extend(&transaction.inputs);
        }
    }
    digest.logs.iter().find_map(|(partition, log)| {
        let mut earlier = log.values().flatten().rev().skip_while(|name| !surely.contains(name));
        let skipped = earlier.find(|&name| {
            let value = &digest.values[name];
            !perhaps.contains(name) && value.key.is_none() && digest.is_committed(value)
        })?;
        Some(format!("{skipped:?} in {partition} was skipped"))
    })
}

fn unchecked(digest: &Digest) -> Option<String> {
    let whole = digest.passes.iter().filter(|pass| pass.is_whole());
    let read: BTreeSet<_> = whole.map(|pass| pass.partition).collect();
    digest.logs.keys().find(|&partition| !read.contains(partition)).map(|it| it.to_string())
}

/// The values that every consumer must be given.
struct Owed<'a> {
    digest: &'a Digest<'a>,
    /// For each partition, in order.
    placed: BTreeMap<&'a str, Vec<(i64, &'a str)>>,
    /// Nobody has read them, and their producer was told no offset.
    unplaced: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Owed<'a> {
    fn of(digest: &'a Digest<'a>) -> Self {
        let mut owed = Self { digest, placed: BTreeMap::new(), unplaced: BTreeMap::new() };
        for (&partition, log) in &digest.logs {
            let placed = owed.placed.entry(partition).or_default();
            // Compaction may have left only a key's last value.
            let mut later_keys = BTreeSet::new();
            for (&offset, names) in log.iter().rev() {
                for &name in names {
                    let value = &digest.values[name];
                    if digest.is_committed(value)
                        && value.key.is_none_or(|it| later_keys.insert(it))
                    {
                        placed.push((offset, name));
                    }
                }
            }
            placed.reverse();
        }
        for (&name, value) in &digest.values {
            if let Value { partition: Some(partition), key: None, offsets, .. } = value
                && offsets.is_empty()
                && digest.is_committed(value)
            {
                owed.unplaced.entry(partition).or_default().push(name);
            }
        }
        owed
    }

    fn placed_in(&self, pass: &Pass) -> &[(i64, &'a str)] {
        self.placed.get(pass.partition).map_or(&[], Vec::as_slice)
    }

    /// Each value that a consumer has passed over, with one pass that did.
    fn missed(&self) -> BTreeMap<&'a str, &'a Pass<'a>> {
        let mut missed = BTreeMap::new();
        for pass in &self.digest.passes {
            let read: BTreeSet<_> = pass.reads.iter().map(|&(_, name)| name).collect();
            let placed = self.placed_in(pass);
            let place_of = |offset| placed.partition_point(|&(at, _)| at < offset);
            let covered = &placed[place_of(pass.covered.start)..place_of(pass.covered.end)];
            let unplaced = self.unplaced.get(pass.partition).filter(|_| pass.is_whole());
            let due = covered.iter().map(|(_, name)| name).chain(unplaced.into_iter().flatten());
            missed.extend(due.filter(|&name| !read.contains(name)).map(|&name| (name, pass)));
        }
        missed
    }

    fn stale_watermark(&self) -> Option<String> {
        self.digest.passes.iter().filter(|pass| pass.is_finished).find_map(|pass| {
            let Pass { consumer, partition, covered, .. } = pass;
            let (offset, name) =
                self.placed_in(pass).last().filter(|(at, _)| *at >= covered.end)?;
            let stuck = covered.end;
            Some(format!("{consumer} is stuck at {stuck} in {partition}; {name:?} is at {offset}"))
        })
    }
}
