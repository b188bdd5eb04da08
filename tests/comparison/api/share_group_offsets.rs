//! Describing, resetting and deleting the offsets of share groups, and the records that hold them.

use std::collections::BTreeMap;

use harness::{Batch, now_ms};

use crate::suite::{INTERNAL_PARTITIONS, Queue, Session};

crate::scenarios![resets, lag, deletions, stored_records];

const WORKERS: Queue = Queue("workers");

fn prepare(session: &mut Session) {
    session.start_share_coordinators();
    session.create("jobs", 2, &[]);
    session.create("chores", 1, &[]);
    session.append_aside("jobs", 0, &Batch::of(["a", "b", "c", "d", "e"]));
}

fn describe(session: &mut Session, label: &str) {
    session.ask_at_each(label, &WORKERS.offsets(None));
    session.ask_at_each(label, &WORKERS.offsets(Some(&[("jobs", &[0, 1]), ("chores", &[0])])));
}

fn resets(session: &mut Session) {
    prepare(session);
    describe(session, "no such group");
    session.ask("it makes the group", &WORKERS.reset(&[("jobs", &[(0, 2)])]));
    session.ask("made by a reset", &WORKERS.describe());
    describe(session, "one partition");
    session
        .ask("what does not exist", &WORKERS.offsets(Some(&[("missing", &[0]), ("jobs", &[7])])));
    session.ask("no topics", &WORKERS.offsets(Some(&[])));
    session.ask("no id", &Queue("").offsets(None));

    let mut member = WORKERS.joining("first", &["jobs"]);
    session.ask("both partitions", &WORKERS.reset(&[("jobs", &[(0, 4), (1, 0)])]));
    session.share_beat("it has its states", &mut member);
    session.ask("it has members", &WORKERS.reset(&[("jobs", &[(0, 0)])]));
    describe(session, "it has members");
    session.ask("leaving", &member.with_member_epoch(-1));

    let mixed = WORKERS.reset(&[("missing", &[(0, 1)]), ("jobs", &[(0, 1), (7, 1)])]);
    session.ask("back, beside what does not exist", &mixed);
    describe(session, "back");
    session.ask("to no offset", &WORKERS.reset(&[("jobs", &[(0, -1)])]));
    describe(session, "no offset");
    session.ask("no topics", &WORKERS.reset(&[]));
    session.ask("no id", &Queue("").reset(&[("jobs", &[(0, 0)])]));
}

fn lag(session: &mut Session) {
    prepare(session);
    session.share((WORKERS.0, "chores"), &[], |session, [mut taker, ..]| {
        session.fill("chores", 0, &[4, 4]);
        session.take_with("one batch", &mut taker, "", |it| it.with_max_records(1));
        for answers in ["1=2", "2=1", "3=3", "0=1"] {
            session.answer("one more", &mut taker, answers);
            session.ask(&format!("after {answers}"), &WORKERS.offsets(None));
        }
        session.take("the rest", &mut taker, "");
        session.answer("the rest", &mut taker, "1=1 4-7=1");
        session.ask("after all", &WORKERS.offsets(None));
    });
}

fn deletions(session: &mut Session) {
    prepare(session);
    session.ask("no such group", &WORKERS.forget(&["jobs"]));
    session.ask("no id", &Queue("").forget(&["jobs"]));
    session
        .ask("both topics", &WORKERS.reset(&[("jobs", &[(0, 2), (1, 0)]), ("chores", &[(0, 0)])]));
    let mut member = WORKERS.joining("first", &["jobs"]);
    session.share_beat("it has its states", &mut member);
    session.ask("it has members", &WORKERS.forget(&["chores"]));
    session.ask("leaving", &member.with_member_epoch(-1));
    session.ask("no topics", &WORKERS.forget(&[]));
    session.ask("one topic", &WORKERS.forget(&["jobs", "missing"]));
    describe(session, "one is left");
    session.ask("again", &WORKERS.forget(&["jobs"]));

    let mut member = WORKERS.joining("first", &["jobs"]);
    session.share_beat_for_states(&mut member, 3);
    describe(session, "begun anew");
    session.ask("leaving", &member.with_member_epoch(-1));
    session.ask("with its states", &WORKERS.delete());
    describe(session, "deleted");
}

fn stored_records(session: &mut Session) {
    prepare(session);
    session.share_beat_for_states(&mut WORKERS.joining("first", &["chores"]), 1);
    let topic_id = session.topic_id("chores");
    for topic in ["__share_group_state", "__consumer_offsets"] {
        let mut latest = BTreeMap::new();
        for partition in 0..INTERNAL_PARTITIONS {
            let batches = session.side().consume(topic, partition, 0).unwrap();
            for record in batches.into_iter().flat_map(|batch| batch.records) {
                let (key, value) = (record.key.unwrap(), record.value.unwrap());
                // The hash of the group's topics is each broker's own.
                let value = if key.starts_with(&[0, 11]) { &value[..6] } else { &value };
                let [key, value] = [&key[..], value].map(|it| masked(it, topic_id.as_bytes()));
                latest.insert(key, value);
            }
        }
        session.observe(topic, Vec::from_iter(latest));
    }
}

/// In hexadecimal, without the topic's id or anything that reads as a time.
fn masked(mut bytes: &[u8], topic_id: &[u8]) -> String {
    let now_ms = now_ms();
    let mut shown = String::new();
    while let Some(byte) = bytes.first() {
        let (text, length) = match bytes.first_chunk().map(|&it| i64::from_be_bytes(it)) {
            _ if bytes.starts_with(topic_id) => (" topic ".into(), topic_id.len()),
            Some(number) if number.abs_diff(now_ms) < 3_600_000 => (" time ".into(), 8),
            _ => (format!("{byte:02x}"), 1),
        };
        shown += &text;
        bytes = &bytes[length..];
    }
    shown
}
