//! The end of a transactional id's epochs, and of its life.

use anyhow::Result;
use harness::{Client, Transactor};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::InitProducerIdRequest;

use crate::broker::Broker;

const ID: &str = "payments";
const ONE_PARTITION: (&str, &str) = ("transaction.state.log.num.partitions", "1");

#[test]
fn the_java_client_goes_on_under_a_new_producer_id_when_its_epochs_run_out() -> Result<()> {
    const RECORDS: usize = 20_000;
    // With five more starts, they leave the client the last epoch but one.
    const STARTERS: usize = 120;
    const ROUNDS: usize = 273;
    let broker = Broker::start(&[ONE_PARTITION])?;
    broker.create_topic("orders", 1, &[])?;
    let mut client = broker.process.client()?;
    for _ in 0..4 {
        Transactor::start(&mut client, ID)?;
    }
    let first = Transactor::start(&mut client, ID)?;
    let mut starters: Vec<Client> =
        (0..STARTERS).map(|_| broker.process.client()).collect::<Result<_>>()?;
    let request = Transactor::named(ID).init();
    for _ in 0..ROUNDS {
        starters.iter_mut().try_for_each(|starter| starter.send(1, &request))?;
        for starter in &mut starters {
            assert_eq!(starter.receive::<InitProducerIdRequest>(1)?.error_code, 0);
        }
    }

    broker.tool(&format!(
        "kafka-producer-perf-test @ --topic orders --num-records {RECORDS} --record-size 10 \
         --throughput -1 --transactional-id {ID} --transaction-duration-ms 1"
    ))?;
    first.await_state(&mut client, |it| &*it.transaction_state == "CompleteCommit")?;
    let committed = broker.consume("-t orders -X isolation.level=read_committed")?;
    assert_eq!(committed.lines().count(), RECORDS);
    let batches = client.consume("orders", 0, 0)?;
    let mut producers =
        Vec::from_iter(batches.iter().map(|it| (it.producer_id, it.producer_epoch)));
    producers.dedup();
    let (old, new) = (first.producer_id, producers[3].0);
    assert_eq!(producers[..4], [(old, 32_765), (old, 32_766), (old, 32_767), (new, 0)]);
    assert_ne!(new, old);
    Ok(())
}

#[test]
fn an_idle_id_expires_and_kafka_s_tool_reads_its_records() -> Result<()> {
    let mut broker = Broker::start(&[ONE_PARTITION])?;
    broker.create_topic("orders", 1, &[])?;
    let arguments = format!("-t orders -X transactional.id={ID}");
    let (producer, mut client) = (Transactor::named(ID), broker.process.client()?);
    broker.produce(&arguments, "before\n")?;
    producer.await_state(&mut client, |it| &*it.transaction_state == "CompleteCommit")?;

    broker.restart_with(&[
        ONE_PARTITION,
        ("transactional.id.expiration.ms", "1"),
        ("transaction.remove.expired.transaction.cleanup.interval.ms", "1"),
    ])?;
    let not_found = ResponseError::TransactionalIdNotFound.code();
    producer.await_state(&mut broker.process.client()?, |it| it.error_code == not_found)?;
    broker.restart_with(&[ONE_PARTITION])?;
    broker.produce(&arguments, "after\n")?;
    let batches = broker.process.client()?.consume("orders", 0, 0)?;
    let last = batches.iter().rfind(|batch| batch.flags & harness::Batch::CONTROL == 0).unwrap();
    assert_ne!(last.producer_id, batches[0].producer_id);

    broker.process.stop()?;
    let segment = broker.files("__transaction_state-0", "log")?.remove(0);
    let mut tool = harness::kafka_tool("kafka-dump-log")?;
    let dump =
        harness::output_of(tool.args(["--transaction-log-decoder", "--files"]).arg(segment))?;
    let records: Vec<_> = dump.lines().filter(|line| line.contains(ID)).collect();
    for (record, wanted) in records[1..5].iter().zip([
        r#""transactionStatus":"Ongoing","transactionPartitions":[{"topic":"orders","partitionIds":[0]}]"#,
        r#""transactionStatus":"PrepareCommit","#,
        r#""transactionStatus":"CompleteCommit","#,
        "<DELETE>",
    ]) {
        assert!(record.contains(wanted), "{wanted} is not in {record}");
    }
    Ok(())
}
