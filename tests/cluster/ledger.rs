//! The check that a partition holds what its clients were told, each record once and in order.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use harness::Receipt;

/// `log` has a value for each offset. Every send has been acknowledged, so `acknowledged` must
/// account for all of it, and `delivered` too.
pub fn audit(log: &[String], acknowledged: &[&Receipt], delivered: &[&Receipt]) -> Result<()> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for (offset, value) in log.iter().enumerate() {
        let payer = value.split(' ').next().unwrap_or_default();
        let next = counts.entry(payer).or_default();
        let due = format!("{payer} {next}");
        ensure!(*value == due, "lost or doubled: {value:?} is at {offset}, where {due:?} was due");
        *next += 1;
    }
    for receipt in acknowledged.iter().chain(delivered) {
        let is_there = match receipt.offset {
            Some(offset) => {
                log.get(offset) == Some(&format!("{} {}", receipt.payer, receipt.number))
            }
            None => counts.get(&*receipt.payer) > Some(&receipt.number),
        };
        ensure!(is_there, "lost or moved: {receipt:?}");
    }
    let (stored, sent) = (log.len(), acknowledged.len());
    ensure!(stored == sent, "miscounted: {stored} records are stored, and {sent} were sent");
    let offsets = delivered.iter().map(|receipt| receipt.offset);
    ensure!(offsets.eq((0..stored).map(Some)), "misdelivered: not every offset once, in order");
    Ok(())
}

#[test]
fn an_audit_notices_loss_doubles_and_reordering() {
    let now = std::time::SystemTime::now();
    let [first, second] = [0, 1].map(|number| Receipt {
        partition: 0,
        offset: Some(number),
        payer: "ann".into(),
        number,
        sent: now,
        received: now,
    });
    let verdict = |log: &[&str], delivered: &[&Receipt]| {
        let log: Vec<_> = log.iter().map(ToString::to_string).collect();
        let outcome = audit(&log, &[&first, &second], delivered);
        outcome.map_or_else(|error| error.to_string(), |()| "kept".into())
    };
    let both = [&first, &second];
    assert_eq!(verdict(&["ann 0", "ann 1"], &both), "kept");
    assert!(verdict(&["ann 0"], &both).starts_with("lost or moved"));
    assert!(verdict(&["ann 0", "bob 0", "ann 1"], &both).starts_with("lost or moved"));
    assert!(verdict(&["ann 0", "ann 1", "ann 1"], &both).starts_with("lost or doubled"));
    assert!(verdict(&["ann 1", "ann 0"], &both).starts_with("lost or doubled"));
    assert!(verdict(&["ann 0", "ann 1", "ann 2"], &both).starts_with("miscounted"));
    assert!(verdict(&["ann 0", "ann 1"], &[&first, &first]).starts_with("misdelivered"));
}
