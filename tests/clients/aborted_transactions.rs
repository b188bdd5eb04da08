//! The index of aborted transactions, as kcat and kafka-dump-log see it.

use anyhow::Result;
use harness::requests::{LAST_VERSION_WITH_NAMES, produce};
use harness::{Batch, Transactor};

use crate::broker::Broker;

/// Their aborts fill more than a block of the index.
const TRANSACTIONS: i64 = 200;

#[test]
fn aborts_survive_a_kill_in_kafka_s_format() -> Result<()> {
    let mut broker = Broker::start(&[("transaction.state.log.num.partitions", "1")])?;
    let never = i64::MAX.to_string();
    broker.create_topic("orders", 1, &[("segment.ms", &never), ("retention.ms", "-1")])?;
    let mut client = broker.process.client()?;
    let mut producer = Transactor::start(&mut client, "payments")?;
    let commits = |number: &i64| number % 4 == 0;
    for number in 0..TRANSACTIONS {
        let batch = producer.claim(Batch::of([number.to_string()]), 0).encode();
        let request =
            produce("orders", [(0, batch)]).with_transactional_id(Some(producer.id.clone()));
        let reply = client.call(LAST_VERSION_WITH_NAMES, &request)?;
        assert_eq!(reply.responses[0].partition_responses[0].base_offset, 2 * number, "{reply:?}");
        let reply = client.call(5, &producer.end(commits(&number)))?;
        producer = producer.at(reply.producer_id.0, reply.producer_epoch);
    }
    producer.await_state(&mut client, |it| &*it.transaction_state == "CompleteAbort")?;
    broker.process.kill()?;
    broker.process.restart()?;

    let committed = (0..TRANSACTIONS).filter(commits).map(|number| format!("{number}\n"));
    let read = broker.consume("-t orders -X isolation.level=read_committed")?;
    assert_eq!(read, String::from_iter(committed));

    broker.process.stop()?;
    let [index, segment] = ["txnindex", "log"].map(|extension| broker.files("orders-0", extension));
    let files = format!("{},{}", index?[0].display(), segment?[0].display());
    let dump = broker.tool(&format!("kafka-dump-log --deep-iteration --files {files}"))?;
    let aborted = (0..TRANSACTIONS).filter(|number| !commits(number)).map(|number| {
        let (id, first) = (producer.producer_id, 2 * number);
        let (last, stable) = (first + 1, first + 2);
        format!(
            "producerId: {id} firstOffset: {first} lastOffset: {last} lastStableOffset: {stable}"
        )
    });
    let entries = dump.lines().filter_map(|line| line.strip_prefix("version: 0 "));
    assert_eq!(Vec::from_iter(entries), Vec::from_iter(aborted));
    let markers =
        ["ABORT", "COMMIT"].map(|end| dump.matches(&format!("endTxnMarker: {end}")).count());
    // The coordinator writes the last marker again if it was killed before noting it as written.
    assert!(matches!(markers, [150 | 151, 50]), "{markers:?}");
    Ok(())
}
