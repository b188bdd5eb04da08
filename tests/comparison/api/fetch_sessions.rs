//! Incremental fetches.

use harness::requests::{delete_topics, topic_name};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ForgottenTopic;

use super::fetch::{FOREVER_MS, ask_with_deadline, fill, thousand_bytes};
use crate::suite::Session;

crate::scenarios![
    every_version,
    bad_ids_and_epochs,
    partitions_with_errors,
    takes_turns,
    waits,
    deleted_topic
];

/// A client's side of a fetch session on the topic `orders`.
struct Consumer {
    version: i16,
    id: i32,
    epoch: i32,
}

impl Consumer {
    fn open(session: &mut Session, version: i16, request: FetchRequest) -> Self {
        let id = session.ask_at(version, "open", &request.with_session_epoch(0)).session_id;
        Self { version, id, epoch: 0 }
    }

    fn next(&mut self, session: &Session, changed: &[(i32, i64)]) -> FetchRequest {
        self.epoch += 1;
        let mut request = session.fetch("orders", changed.iter().copied());
        request.topics.retain(|topic| !topic.partitions.is_empty());
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    fn ask(&mut self, session: &mut Session, label: &str, changed: &[(i32, i64)]) {
        let request = self.next(session, changed);
        session.ask_at(self.version, label, &request);
    }

    fn forget(&mut self, session: &mut Session, label: &str, partitions: &[i32]) {
        let forgotten = ForgottenTopic::default()
            .with_topic(topic_name("orders"))
            .with_topic_id(session.topic_id("orders"))
            .with_partitions(partitions.into());
        let request = self.next(session, &[]).with_forgotten_topics_data(vec![forgotten]);
        session.ask_at(self.version, label, &request);
    }
}

fn every_version(session: &mut Session) {
    fill(session, "orders", 3);
    for (version, end) in
        session.versions::<FetchRequest>().filter(|version| *version >= 7).zip((9..).step_by(3))
    {
        let mut consumer =
            Consumer::open(session, version, session.fetch("orders", [(0, end), (1, 6)]));
        consumer.ask(session, "not moved on", &[]);
        consumer.ask(session, "moved on", &[(1, 9)]);
        session.append_aside("orders", 0, &thousand_bytes(7));
        consumer.ask(session, "new records", &[]);
        consumer.ask(session, "a partition is added", &[(0, end + 3), (2, 9)]);
        consumer.ask(session, "moved back", &[(2, 6)]);
        consumer.forget(session, "forgotten", &[2, 5]);
        let close = session.fetch("orders", [(1, 9)]).with_session_id(consumer.id);
        session.ask_at(version, "close", &close);
        consumer.ask(session, "closed", &[]);
    }
}

fn bad_ids_and_epochs(session: &mut Session) {
    fill(session, "orders", 1);
    let full = session.fetch("orders", [(0, 9)]);
    for (id, epoch) in [(12345, 1), (0, 1), (12345, -1), (12345, 0), (12345, -2)] {
        session.ask(
            &format!("id {id}, epoch {epoch}"),
            &full.clone().with_session_id(id).with_session_epoch(epoch),
        );
    }
    let mut consumer = Consumer::open(session, 17, full.clone());
    let first = consumer.next(session, &[]);
    session.ask("an epoch ahead", &first.clone().with_session_epoch(2));
    session.ask("the right epoch", &first);
    session.ask("the same epoch again", &first);
    session.reconnect();
    consumer.ask(session, "from another connection", &[]);
    Consumer::open(session, 17, full.clone().with_session_id(consumer.id));
    consumer.ask(session, "replaced", &[]);

    for (opened_at, continued_at) in [(12, 13), (13, 12)] {
        let mut consumer = Consumer::open(session, opened_at, full.clone());
        consumer.version = continued_at;
        consumer.ask(session, "between names and ids", &[]);
    }
    let mut consumer = Consumer::open(session, 17, full);
    consumer.forget(session, "the last partition is forgotten", &[0]);
    consumer.ask(session, "emptied", &[(0, 9)]);
    Consumer::open(session, 17, FetchRequest::default()).ask(session, "opened empty", &[]);
}

fn partitions_with_errors(session: &mut Session) {
    fill(session, "orders", 2);
    for version in [12, 17] {
        let mut request = session.fetch("orders", [(0, 9), (1, 50), (2, 0)]);
        request.topics.extend(session.fetch("missing", [(0, 0)]).topics);
        let mut consumer = Consumer::open(session, version, request);
        consumer.ask(session, "errors are repeated", &[]);
        consumer.ask(session, "one is mended", &[(1, 9)]);
        consumer.ask(session, "and is then left out", &[]);
    }
}

fn takes_turns(session: &mut Session) {
    fill(session, "orders", 3);
    let request = session.fetch("orders", [(0, 0), (1, 0), (2, 0)]);
    let mut consumer = Consumer::open(session, 17, request.with_max_bytes(1000));
    for turn in 0..7 {
        let request = consumer.next(session, &[]).with_max_bytes(1000);
        session.ask(&format!("turn {turn}"), &request);
    }
    let mut consumer = Consumer::open(session, 17, session.fetch("orders", [(0, 6), (1, 9)]));
    session.append_aside("orders", 1, &thousand_bytes(7));
    let request = consumer.next(session, &[]).with_max_bytes(1000);
    session.ask("a watermark moves where there is no room for records", &request);
}

fn waits(session: &mut Session) {
    fill(session, "orders", 4);
    let mut consumer =
        Consumer::open(session, 17, session.fetch("orders", (0..4).map(|index| (index, 9))));
    let request = consumer.next(session, &[]).with_min_bytes(1);
    ask_with_deadline(session, "nothing listed, nothing comes", request);
    let mut moved = vec![];
    for partition in 0..4 {
        let request = consumer.next(session, &moved).with_min_bytes(1).with_max_wait_ms(FOREVER_MS);
        session.send(17, &request);
        session.append_aside("orders", partition, &thousand_bytes(7));
        session.receive::<FetchRequest>(17, &format!("woken by partition {partition}"));
        moved = vec![(partition, 12)];
    }
}

fn deleted_topic(session: &mut Session) {
    fill(session, "orders", 1);
    let mut consumers =
        [12, 17].map(|version| Consumer::open(session, version, session.fetch("orders", [(0, 9)])));
    session.ask_at(5, "delete", &delete_topics(["orders"]));
    consumers.iter_mut().for_each(|consumer| consumer.ask(session, "deleted", &[]));
    fill(session, "orders", 1);
    consumers.iter_mut().for_each(|consumer| consumer.ask(session, "created again", &[]));
}
