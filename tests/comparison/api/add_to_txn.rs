//! AddPartitionsToTxn and AddOffsetsToTxn.

use harness::Transactor;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddPartitionsToTxnRequest};

use crate::suite::Session;

crate::scenarios![by_clients, by_brokers, offsets];

const FIRST_VERSION_FOR_BROKERS: i16 = 4;

/// Each is refused.
pub fn impostors(producer: &Transactor) -> [(&'static str, Transactor); 5] {
    let Transactor { producer_id, epoch, .. } = *producer;
    [
        ("an older epoch", producer.at(producer_id, epoch - 1)),
        ("a newer epoch", producer.at(producer_id, epoch + 1)),
        ("another producer id", producer.at(producer_id + 1, epoch)),
        ("an unknown id", Transactor::named("nobody").at(producer_id, epoch)),
        ("an empty id", Transactor::named("").at(producer_id, epoch)),
    ]
}

fn by_clients(session: &mut Session) {
    session.create("orders", 3, &[]);
    session.create("refunds", 1, &[]);
    let early = Transactor::named("payments").at(0, 0);
    session.ask_at(3, "no coordinator", &early.add(&[("orders", &[0])]));
    session.start_transaction_coordinator();
    for version in 0..FIRST_VERSION_FOR_BROKERS {
        let producer = session.transactor("payments");
        for (label, impostor) in impostors(&producer) {
            session.ask_at(version, label, &impostor.add(&[("orders", &[0])]));
        }
        let unknown: [(_, &[_]); _] = [("orders", &[0, 3, -1]), ("missing", &[0])];
        session.ask_at(version, "unknown partitions", &producer.add(&unknown));
        session.describe("nothing has begun", &producer);
        session.ask_at(version, "no partitions", &producer.add(&[("orders", &[])]));
        session.describe("begun without partitions", &producer);
        session.ask_at(version, "the first", &producer.add(&[("orders", &[2])]));
        session.ask_at(version, "the same again", &producer.add(&[("orders", &[2, 2])]));
        session.ask_at(version, "more", &producer.add(&[("refunds", &[0]), ("orders", &[2, 0])]));
        session.describe("with three partitions", &producer);
        session.end(4, "the end", &producer, true);
    }
}

fn by_brokers(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 3, &[]);
    for version in FIRST_VERSION_FOR_BROKERS..=5 {
        let [one, other] = ["payments", "refunds"].map(|id| session.transactor(id));
        let mut ask = |label: &str, only_verifies, parts: &[(&Transactor, &[i32])]| {
            let additions = parts.iter().map(|(producer, partitions)| {
                producer.addition(&[("orders", partitions)]).with_verify_only(only_verifies)
            });
            let request =
                AddPartitionsToTxnRequest::default().with_transactions(additions.collect());
            session.ask_at(version, label, &request);
        };
        ask("verifying before the beginning", true, &[(&one, &[0])]);
        ask("adding for two", false, &[(&one, &[0, 1]), (&other, &[2])]);
        ask("verifying for two", true, &[(&one, &[0, 2]), (&other, &[2])]);
        ask("one names an unknown partition", false, &[(&one, &[2, 3]), (&other, &[0])]);
        for (label, impostor) in impostors(&one) {
            ask(&format!("verifying for {label}"), true, &[(&impostor, &[0])]);
            ask(&format!("adding for {label}"), false, &[(&impostor, &[0])]);
        }
        for producer in [one, other] {
            session.describe("what was added", &producer);
            session.end(4, "the end", &producer, false);
            let late = producer.addition(&[("orders", &[0])]).with_verify_only(true);
            let request = AddPartitionsToTxnRequest::default().with_transactions(vec![late]);
            session.ask_at(version, "verifying after the end", &request);
        }
    }
}

fn offsets(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create_internal("__consumer_offsets");
    for version in session.versions::<AddOffsetsToTxnRequest>() {
        let producer = session.transactor("payments");
        for (label, impostor) in impostors(&producer) {
            session.ask_at(version, label, &impostor.add_offsets("readers"));
        }
        for group in ["readers", "readers", "", "Z\u{e4}hler \u{1f4b6}"] {
            session.ask_at(version, &format!("the group {group:?}"), &producer.add_offsets(group));
            session.describe("its partition", &producer);
        }
        session.end(4, "the end", &producer, true);
    }
}
