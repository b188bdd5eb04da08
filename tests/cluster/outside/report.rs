//! The outcomes on both products, side by side.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::brokers::Target;
use super::suites::{Outcome, Suite};

/// On Kafka and on Hotspool. A test has none where it has not run.
type Pair = [Option<Outcome>; 2];

/// By suite and number of brokers, and then by test.
#[derive(Default)]
pub struct Report(BTreeMap<(Suite, usize), BTreeMap<String, Pair>>);

impl Report {
    pub fn add(&mut self, target: Target, suite: Suite, outcomes: BTreeMap<String, Outcome>) {
        for (test, outcome) in outcomes {
            let tests = self.0.entry((suite, target.broker_count)).or_default();
            tests.entry(test).or_default()[target.product as usize] = Some(outcome);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lost(&self) -> Vec<String> {
        self.lines(is_lost)
    }

    fn lines(&self, is_wanted: fn(Pair) -> bool) -> Vec<String> {
        let word = |outcome| match outcome {
            None => "not run".into(),
            Some(Outcome::Failed) => "failed".into(),
            Some(Outcome::Skipped) => "skipped".into(),
            Some(Outcome::Passed { skipped_parts: 0 }) => "passed".into(),
            Some(Outcome::Passed { skipped_parts }) => format!("passed, {skipped_parts} skipped"),
        };
        let mut lines = Vec::new();
        for ((suite, brokers), tests) in &self.0 {
            for (test, pair) in tests.iter().filter(|(_, pair)| is_wanted(**pair)) {
                let [kafka, hotspool]: [String; 2] = pair.map(word);
                lines.push(format!("| {suite} | {brokers} | `{test}` | {kafka} | {hotspool} |"));
            }
        }
        lines
    }
}

fn is_lost(pair: Pair) -> bool {
    use Outcome::*;
    match pair {
        [Some(Passed { skipped_parts: theirs }), Some(Passed { skipped_parts })] => {
            skipped_parts > theirs
        }
        [Some(Passed { .. }), _] | [Some(Skipped), Some(Failed) | None] => true,
        _ => false,
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let columns = "passed | failed | skipped";
        writeln!(out, "| Suite | Brokers | Kafka: {columns} | Hotspool: {columns} | Lost |")?;
        writeln!(out, "|---|---|---|---|---|---|---|---|---|")?;
        for ((suite, brokers), tests) in &self.0 {
            let [kafka, hotspool] = [0, 1].map(|product| {
                let outcomes = Vec::from_iter(tests.values().filter_map(|pair| pair[product]));
                let [failed, skipped] = [Outcome::Failed, Outcome::Skipped]
                    .map(|kind| outcomes.iter().filter(|&&outcome| outcome == kind).count());
                format!("{} | {failed} | {skipped}", outcomes.len() - failed - skipped)
            });
            let lost = tests.values().filter(|pair| is_lost(**pair)).count();
            writeln!(out, "| {suite} | {brokers} | {kafka} | {hotspool} | {lost} |")?;
        }
        writeln!(out, "\n| Suite | Brokers | Test | Kafka | Hotspool |\n|---|---|---|---|---|")?;
        let is_notable = |pair| pair != [Some(Outcome::Passed { skipped_parts: 0 }); 2];
        self.lines(is_notable).iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

#[test]
fn a_test_is_lost_if_it_did_better_on_kafka() {
    use Outcome::*;
    let best_first =
        [Passed { skipped_parts: 0 }, Passed { skipped_parts: 1 }, Skipped, Failed].map(Some);
    for (their_place, kafka) in best_first.into_iter().enumerate() {
        for (our_place, hotspool) in best_first.into_iter().enumerate() {
            assert_eq!(is_lost([kafka, hotspool]), our_place > their_place);
        }
        assert_eq!(is_lost([kafka, None]), kafka != Some(Failed));
    }
}
