//! What share groups put in their dead-letter topics.

use harness::requests::set_group;
use harness::{Batch, Codec, Record, wait_for};

use super::describe_configs::describe;
use super::incremental_alter_configs::{DELETE, SET, alter};
use crate::suite::{Session, Taker};

crate::scenarios![letters_of_share_groups];

const TOPIC: &str = "errors.deadletterqueue.topic.name";
const COPY: (&str, &str) = ("errors.deadletterqueue.copy.record.enable", "true");
const ENABLED: (&str, &str) = ("errors.deadletterqueue.group.enable", "true");
const CREATION: &str = "errors.deadletterqueue.auto.create.topics.enable";
const PREFIX: &str = "errors.deadletterqueue.topic.name.prefix";
const EVERY_BROKER: (i8, &str) = (4, "");

fn letters_of_share_groups(session: &mut Session) {
    session.start_share_coordinators();
    session.create("orders", 3, &[]);
    session.create("dlq.bare", 2, &[ENABLED]);
    session.create("dlq.copies", 1, &[ENABLED, ("max.message.bytes", "700")]);
    let bare = [(TOPIC, "dlq.bare"), ("share.delivery.count.limit", "2")];
    session.share(("bare", "orders"), &bare, |session, [bare, ..]| {
        session.share(
            ("copying", "orders"),
            &[(TOPIC, "dlq.copies"), COPY],
            |session, [it, ..]| {
                causes(session, bare);
                copies(session, it);
            },
        );
    });

    let changes = [(SET, CREATION, Some("true")), (SET, PREFIX, Some("dead-"))];
    session.ask("creation, and another prefix", &alter(&[EVERY_BROKER], &changes));
    session.share(("creating", "orders"), &[(TOPIC, "dead-new")], |session, [mut taker, ..]| {
        session.fill("orders", 0, &[1]);
        session.take("one more", &mut taker, "");
        session.answer("to a topic that is missing", &mut taker, "6=3");
        await_letters(session, "dead-new", 0, 1);
        session.settle();
        session.ask(
            "it was created",
            &describe(&[(2, "dead-new")], &[ENABLED.0, "message.timestamp.type"]),
        );
    });
    let undoing = [CREATION, PREFIX].map(|name| (DELETE, name, None));
    session.ask("as it was", &alter(&[EVERY_BROKER], &undoing));
    for name in ["__consumer_offsets", "_one", "no prefix"] {
        session.ask(name, &set_group("g", &[(TOPIC, name)]).with_validate_only(true));
    }
}

/// Compares them without their times and their batches, and in the order of their origins.
fn await_letters(session: &mut Session, topic: &str, partition: i32, count: usize) {
    let letters = wait_for("the dead letters", || {
        let batches = session.side().consume(topic, partition, 0).unwrap_or_default();
        let records = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.records));
        Ok((records.len() >= count).then_some(records))
    });
    let text = |it: Record| format!("{:?} {:?} {:?}", it.headers, it.key, it.value);
    let mut letters = Vec::from_iter(letters.unwrap().into_iter().map(text));
    letters.sort();
    session.observe(&format!("the letters in {topic}-{partition}"), letters);
}

fn causes(session: &mut Session, mut taker: Taker) {
    let odd = [
        Record::new("with a header").header("own", Some("header".into())),
        Record { value: None, ..Record::new("").key("no value") },
        Record::new("").key(""),
    ];
    session.append_aside("orders", 0, &Batch::new(odd).codec(Codec::Gzip));
    session.fill("orders", 0, &[3]);
    (1..3).for_each(|partition| session.fill("orders", partition, &[1]));
    session.take("all", &mut taker, "");
    session.answer("one of each", &mut taker, "0-5=0,1,3,2,2,2 1/0=3 2/0=3");
    session.take("the released", &mut taker, "");
    session.answer("at the limit", &mut taker, "3-4=2,3");
    session.answer("leaving with one", taker.leaving(), "");
    await_letters(session, "dlq.bare", 0, 5);
    await_letters(session, "dlq.bare", 1, 1);
}

fn copies(session: &mut Session, mut taker: Taker) {
    session.take("all", &mut taker, "");
    session.answer("more than a batch holds", &mut taker, "0-5=3");
    await_letters(session, "dlq.copies", 0, 6);
    session.glance("they are not delivered again", &mut taker, "");
}
