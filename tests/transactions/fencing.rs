//! A processor that stops in mid-transaction can neither finish it later nor hold up the others.

use anyhow::Result;
use harness::bank::nodes;
use harness::bank::{Bank, SHORT_SESSION, Stall, ended};
use harness::{Cluster, Library};
use nix::sys::signal::Signal;

const ID: &str = "north";

#[test]
fn java_is_fenced_by_a_successor_and_by_its_timeout() -> Result<()> {
    run(Library::Java, "InvalidTxnStateException", "ProducerFencedException")
}

#[test]
fn confluent_kafka_is_fenced_by_a_successor_and_by_its_timeout() -> Result<()> {
    run(Library::Librdkafka, "_FENCED", "_FENCED")
}

/// The errors are those that the library ends with on Kafka.
fn run(library: Library, when_timed_out: &str, when_replaced: &str) -> Result<()> {
    let mut cluster = crate::started()?;
    let mut bank = Bank::open(&mut cluster, library)?;
    let mut zombie = time_out(&mut cluster, &mut bank)?;
    expect_fenced(&mut bank, zombie, when_timed_out)?;

    zombie = bank.hire(ID, SHORT_SESSION)?;
    for stall in [Stall::BeforeCrediting, Stall::BeforeEnding] {
        bank.stall(&mut cluster, ID, stall)?;
        bank.processor(zombie).signal(Signal::SIGSTOP)?;
        let successor = bank.hire(ID, SHORT_SESSION)?;
        bank.await_progress(&mut cluster)?;
        bank.processor(zombie).signal(Signal::SIGCONT)?;
        expect_fenced(&mut bank, zombie, when_replaced)?;
        zombie = successor;
    }
    bank.await_progress(&mut cluster)?;
    bank.close(&mut cluster)
}

/// Returns a processor whose transaction the coordinator has aborted, with no successor to ask it to.
fn time_out(cluster: &mut Cluster, bank: &mut Bank) -> Result<usize> {
    // Long enough for a cold process to reach the end of its first transaction.
    let settings = [SHORT_SESSION, &["producer.transaction.timeout.ms=15000"]].concat();
    let number = bank.hire(ID, &settings)?;
    bank.stall(cluster, ID, Stall::BeforeEnding)?;
    nodes::await_stable(cluster, "entries")?;
    cluster.wait_for("the transaction to be aborted", |cluster| {
        let state = nodes::describe(cluster, ID)?;
        Ok(state.filter(|state| state.transaction_state.as_str() == "CompleteAbort").map(drop))
    })?;
    Ok(number)
}

fn expect_fenced(bank: &mut Bank, number: usize, error: &str) -> Result<()> {
    let zombie = bank.processor(number);
    let commits = ended(zombie, "commit");
    zombie.tell("go")?;
    zombie.await_exit()?;
    assert_eq!(ended(zombie, "commit"), commits);
    let last_words: Vec<_> = zombie.said("fatal").collect();
    assert!(last_words.concat().contains(error), "{} ended with {last_words:?}", zombie.name);
    Ok(())
}
