//! What retention leaves, by size and by age.

use harness::requests::list_offsets;
use harness::{Batch, Record, now_ms, wait_for};

use crate::suite::{Scenario, Session};

const PROMPT_CHECKS: &[(&str, &str)] =
    &[("log.retention.check.interval.ms", "100"), ("log.initial.task.delay.ms", "0")];

pub static SCENARIOS: [Scenario; 1] =
    [Scenario::apart(module_path!(), "limits", PROMPT_CHECKS, limits)];

#[test]
fn same_limits() {
    SCENARIOS[0].check();
}

const HOUR_MS: i64 = 3_600_000;

/// Each record is a segment of a little over 1,000 bytes.
fn fill(session: &mut Session, topic: &str, times_ms: [i64; 4]) {
    session.create(topic, 1, &[("segment.ms", "1")]);
    for time_ms in times_ms {
        session.append_aside(topic, 0, &Batch::new([Record::new(vec![7; 1000]).at(time_ms)]));
    }
}

fn limit(session: &mut Session, topic: &str, (name, value): (&str, i64), start: i64) {
    let label = format!("{name}={value}");
    session.side().set_topic(topic, &[(name, &value.to_string())]).unwrap();
    wait_for(&label, || {
        let reply = session.side().call(7, &list_offsets(topic, [(0, -2)]))?;
        Ok((reply.topics[0].partitions[0].offset >= start).then_some(()))
    })
    .unwrap();
    for time in [-2, -1] {
        session.ask(&format!("{label}, at {time}"), &list_offsets(topic, [(0, time)]));
    }
    for offset in [start - 1, 4] {
        session.ask(&format!("{label}, from {offset}"), &session.fetch(topic, [(0, offset)]));
    }
}

fn limits(session: &mut Session) {
    let topic = "by-size";
    fill(session, topic, [0, 1, 2, 3].map(|hours| Record::TIMESTAMP + hours * HOUR_MS));
    limit(session, topic, ("retention.bytes", 2500), 1);
    limit(session, topic, ("retention.bytes", 1), 3);

    let topic = "by-age";
    fill(session, topic, [7, 5, 3, 1].map(|hours| now_ms() - hours * HOUR_MS));
    limit(session, topic, ("retention.ms", 4 * HOUR_MS), 2);
    limit(session, topic, ("retention.ms", 1), 4);
    session.side().set_topic(topic, &[("retention.ms", "-1")]).unwrap();
    session.settle();
    session.append("after all has gone", topic, 0, &Batch::of(["next"]));
}
