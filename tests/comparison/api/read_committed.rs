//! Fetch and ListOffsets while transactions are open, and after they have ended.

use harness::requests::list_offsets;
use harness::{Batch, Record, Transactor};
use kafka_protocol::messages::FetchRequest;

use crate::suite::Session;

crate::scenarios![interleaved_transactions, ends_and_times, waiting_in_a_session];

fn committed(session: &Session, offset: i64) -> FetchRequest {
    session.fetch("orders", [(0, offset)]).with_isolation_level(1)
}

fn write(session: &mut Session, producer: &Transactor, sequence: i32, timestamp: i64) {
    let batch = Batch::new([Record::new("value").at(timestamp)]);
    session.write("in a transaction", 12, producer, 0, producer.claim(batch, sequence));
}

fn begin(session: &mut Session) {
    session.start_transaction_coordinator();
    // Markers are years later than the records, which would otherwise begin a segment.
    session.create("orders", 1, &[("segment.ms", &i64::MAX.to_string())]);
}

fn interleaved_transactions(session: &mut Session) {
    begin(session);
    let [long, mut short] = ["long", "short"].map(|id| session.transactor(&format!("{id} writer")));
    session.append("outside any", "orders", 0, &Batch::of(["value"]));
    write(session, &long, 0, 100);
    for commit in [false, true, false] {
        write(session, &short, 0, 100);
        short = session.end(5, "a short one", &short, commit);
    }
    write(session, &long, 1, 100);
    for offset in [0, 1, 2, 9, 10] {
        session.ask_at_each(&format!("held back, from {offset}"), &committed(session, offset));
    }
    session.ask_at_each("read_uncommitted", &session.fetch("orders", [(0, 0)]));

    session.end(5, "the long one", &long, false);
    session.ask_at_each("all decided", &committed(session, 0));
    for offset in 1..=10 {
        session.ask(&format!("all decided, from {offset}"), &committed(session, offset));
    }
    let mut one_batch = committed(session, 6);
    one_batch.topics[0].partitions[0].partition_max_bytes = 1;
    session.ask("one batch", &one_batch);
    session.ask("read_uncommitted", &session.fetch("orders", [(0, 0)]));
}

fn ends_and_times(session: &mut Session) {
    begin(session);
    let producer = session.transactor("timed writer");
    let outside = |timestamp| Batch::new([Record::new("value").at(timestamp)]);
    session.append("before it", "orders", 0, &outside(100));
    write(session, &producer, 0, 200);
    session.append("behind it", "orders", 0, &outside(300));
    for moment in ["open", "committed"] {
        for time in [-3, -2, -1, 100, 101, 201] {
            for isolation_level in [0, 1] {
                let request = list_offsets("orders", [(0, time)]);
                let label = format!("{moment}, time {time}, isolation {isolation_level}");
                session.ask_from(2, &label, &request.with_isolation_level(isolation_level));
            }
        }
        session.end(5, moment, &producer, true);
    }
}

fn waiting_in_a_session(session: &mut Session) {
    begin(session);
    let producer = session.transactor("awaited writer");
    write(session, &producer, 0, 100);
    let id = session.ask("opening", &committed(session, 0).with_session_epoch(0)).session_id;
    let next = |epoch, isolation_level| {
        let request = FetchRequest::default().with_session_id(id).with_session_epoch(epoch);
        request.with_isolation_level(isolation_level)
    };
    session.ask("nothing new", &next(1, 1).with_min_bytes(1).with_max_wait_ms(50));
    write(session, &producer, 1, 100);
    session.ask("a later high watermark", &next(2, 1));
    session.ask("read_uncommitted for once", &next(3, 0));
    session.ask("read_committed again", &next(4, 1));

    session.send(17, &next(5, 1).with_min_bytes(1).with_max_wait_ms(600_000));
    assert_eq!(session.side().call(5, &producer.end(false)).unwrap().error_code, 0);
    session.receive::<FetchRequest>(17, "woken by the marker");
}
