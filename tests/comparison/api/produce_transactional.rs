//! Produce requests in transactions, under both protocols.

use harness::{Batch, Transactor};
use kafka_protocol::messages::ProduceRequest;

use super::describe_producers;
use crate::suite::Session;

crate::scenarios![
    verification,
    an_epoch_for_each_transaction,
    strangers,
    in_order,
    after_a_refused_start,
    internal_topics
];

impl Session {
    fn request_of(&self, producer: &Transactor, batches: &[(i32, Batch)]) -> ProduceRequest {
        let batches = batches.iter().map(|(partition, batch)| (*partition, batch.encode()));
        self.produce("orders", batches).with_transactional_id(Some(producer.id.clone()))
    }

    /// Compares the reply to producing one batch to `orders`.
    pub fn write(
        &mut self,
        label: &str,
        version: i16,
        by: &Transactor,
        partition: i32,
        batch: Batch,
    ) {
        self.ask_at(version, label, &self.request_of(by, &[(partition, batch)]));
    }
}

fn batch(producer: &Transactor, sequence: i32) -> Batch {
    producer.claim(Batch::of(["value"]), sequence)
}

fn begin(session: &mut Session, partitions: i32) {
    session.start_transaction_coordinator();
    session.create("orders", partitions, &[("segment.ms", &i64::MAX.to_string())]);
}

fn after_a_refused_start(session: &mut Session) {
    begin(session, 1);
    let producer = session.transactor("hasty");
    session.write("before the partition is added", 10, &producer, 0, batch(&producer, 0));
    session.ask_at(3, "adding it", &producer.add(&[("orders", &[0])]));
    session.write("going on after a refusal", 10, &producer, 0, batch(&producer, 1));
}

fn verification(session: &mut Session) {
    begin(session, 2);
    for version in 3..=11 {
        let producer = session.transactor(&format!("verified {version}"));
        let write = |session: &mut Session, label, sequence| {
            session.write(label, version, &producer, 0, batch(&producer, sequence));
        };
        write(session, "before any partition is added", 0);
        session.ask_at(3, "adding", &producer.add(&[("orders", &[0])]));
        let both = [0, 1].map(|partition| (partition, batch(&producer, 0)));
        session.ask_at(version, "added and not", &session.request_of(&producer, &both));
        write(session, "a retry", 0);
        write(session, "the next", 1);
        write(session, "a gap", 3);
        let outside = Batch { flags: 0, ..batch(&producer, 2) };
        session.write("outside the open transaction", version, &producer, 0, outside);
        session.end(4, "the first", &producer, version % 2 == 0);
        write(session, "after its end", 2);
        session.ask_at(3, "adding again", &producer.add(&[("orders", &[0])]));
        write(session, "sequences go on", 2);
        write(session, "a retry from the last transaction", 1);
        session.end(4, "the second", &producer, true);
    }
    session.read_back("orders", 0);
}

fn an_epoch_for_each_transaction(session: &mut Session) {
    begin(session, 2);
    for version in 12..=13 {
        let first = session.transactor(&format!("adding {version}"));
        session.write("not from sequence 0", version, &first, 0, batch(&first, 1));
        session.write("the first", version, &first, 0, batch(&first, 0));
        session.write("the next", version, &first, 0, batch(&first, 1));
        session.describe("the partition has been added", &first);
        let second = session.end(5, "the first", &first, true);
        session.write("a late batch", version, &first, 0, batch(&first, 2));
        session.write("a late batch, elsewhere", version, &first, 1, batch(&first, 0));
        session.write("sequences do not go on", version, &second, 0, batch(&second, 2));
        session.write("the next transaction", version, &second, 0, batch(&second, 0));
        session.ask("one is open", &describe_producers::request(&[("orders", &[0, 1])]));
        session.end(5, "the second", &second, false);
    }
    session.read_back("orders", 0);
}

fn strangers(session: &mut Session) {
    begin(session, 2);
    let (producer, other) = (session.transactor("known"), session.transactor("another"));
    let unknown = Transactor::named("unknown").at(producer.producer_id, 0);
    for version in [10, 11, 12] {
        for (label, by) in [
            ("an unknown transactional id", unknown.clone()),
            ("another's producer id", producer.at(other.producer_id, 0)),
            ("a later epoch", producer.at(producer.producer_id, 9)),
        ] {
            session.write(label, version, &by, 0, batch(&by, 0));
        }
        let two = [(0, batch(&producer, 0)), (1, batch(&other, 0))];
        session.ask_at(version, "two producers", &session.request_of(&producer, &two));
    }
    session.read_back("orders", 0);
}

fn in_order(session: &mut Session) {
    begin(session, 1);
    let producer = session.transactor("pipelined");
    for sequence in 0..5 {
        session.send(12, &session.request_of(&producer, &[(0, batch(&producer, sequence))]));
    }
    session.send(12, &session.produce("orders", [(0, Batch::of(["outside"]).encode())]));
    for place in 0..6 {
        session.receive::<ProduceRequest>(12, &format!("request {place}"));
    }
    session.end(5, "all five", &producer, true);
    session.read_back("orders", 0);
}

fn internal_topics(session: &mut Session) {
    session.start_transaction_coordinator();
    let batch = Batch::new([harness::Record::new("value").key("key")]).encode();
    session.ask_at_each("from a client", &session.produce("__transaction_state", [(0, batch)]));
}
