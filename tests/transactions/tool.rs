//! `kafka-transactions`, on a transaction that is open and on one that hangs.

use anyhow::{Context, Result};
use harness::bank::nodes::{self, Bound, Duty};
use harness::bank::{Bank, SHORT_SESSION, Stall};
use harness::commands::{assert_says, read, send, tool};
use harness::requests::produce;
use harness::{Batch, Cluster, Library, Transactor};

const ID: &str = "north";
const HANGING: &str = "hanging";

/// The lines below the heading, split at white space.
fn rows(cluster: &Cluster, arguments: &str) -> Result<Vec<Vec<String>>> {
    let output = tool(cluster, &format!("kafka-transactions @ {arguments}"))?;
    Ok(output
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().map(Into::into).collect())
        .collect())
}

#[test]
fn it_shows_an_open_transaction_and_finds_and_aborts_a_hanging_one() -> Result<()> {
    let mut cluster = crate::three()?;
    // Nothing else lets a transaction hang.
    cluster.set("transaction.partition.verification.enable", false);
    cluster.start_all()?;
    let mut bank = Bank::open(&mut cluster, Library::Librdkafka)?;
    bank.hire(ID, SHORT_SESSION)?;
    bank.stall(&mut cluster, ID, Stall::BeforeEnding)?;
    show(&mut cluster, &mut bank)?;
    find_and_abort(&mut cluster)?;

    tool(
        &cluster,
        &format!("kafka-transactions @ forceTerminateTransaction --transactionalId {ID}"),
    )?;
    nodes::await_stable(&mut cluster, "entries")?;
    bank.working_as(ID).kill()?;
    bank.hire(ID, SHORT_SESSION)?;
    bank.close(&mut cluster)
}

fn show(cluster: &mut Cluster, bank: &mut Bank) -> Result<()> {
    let coordinator = Duty::TransactionCoordinator(ID).node(cluster)?;
    let state = nodes::describe(cluster, ID)?.context("no coordinator knows it")?;
    let (producer, epoch) = (state.producer_id.0, state.producer_epoch);
    let listed = tool(cluster, "kafka-transactions @ list")?;
    assert_says(listed, &[&format!("{ID} {coordinator} {producer} Ongoing"), "teller"]);

    let last_sent = bank.working_as(ID).said("sent").last().context("it has sent nothing")?;
    let partition = last_sent.split(' ').nth(1).context("it names no partition")?;
    let described =
        tool(cluster, &format!("kafka-transactions @ describe --transactional-id {ID}"))?;
    let row = format!("{coordinator} {ID} {producer} {epoch} Ongoing 600000");
    assert_says(described, &[&row, partition, "__consumer_offsets-"]);

    let index: usize = partition.trim_start_matches("entries-").parse()?;
    let stable =
        cluster.wait_for("offsets", |it| nodes::offsets(it, "entries", Bound::LastStable))?;
    let producers =
        rows(cluster, &format!("describe-producers --topic entries --partition {index}"))?;
    let [row] = &producers[..] else { panic!("{producers:?}") };
    assert_eq!(row[..2], [producer.to_string(), epoch.to_string()]);
    assert_eq!(row.last(), Some(&stable[index].to_string()), "where the transaction starts");
    Ok(())
}

fn find_and_abort(cluster: &mut Cluster) -> Result<()> {
    nodes::create_topics(cluster, &[HANGING])?;
    send(cluster, "-t hanging -p 0", "before")?;
    let leader = Duty::Leader(HANGING, 0).node(cluster)?;
    let mut client = cluster.client(leader)?;
    let producer = client.producer_id()?;
    // A write that its coordinator has never heard of, in the last version of the older protocol.
    let stray = Transactor::named("stray").at(producer, 0);
    let request = produce(HANGING, [(0, stray.claim(Batch::of(["stray"]), 0).encode())]);
    let reply = client.call(11, &request.with_transactional_id(Some(stray.id)))?;
    assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
    send(cluster, "-t hanging -p 0", "after")?;
    assert_eq!(read(cluster, HANGING)?, ["before"]);

    // With no allowance of time, the open transaction is a suspect too, until its coordinator is asked.
    let find = |cluster: &Cluster, topic: &str| {
        rows(cluster, &format!("find-hanging --max-transaction-timeout 0 --topic {topic}"))
    };
    assert_eq!(find(cluster, "entries")?, Vec::<Vec<String>>::new());
    let found = find(cluster, HANGING)?;
    let [row] = &found[..] else { panic!("{found:?}") };
    assert_eq!(row[..6].join(" "), format!("hanging 0 {producer} 0 -1 1"));

    tool(cluster, "kafka-transactions @ abort --topic hanging --partition 0 --start-offset 1")?;
    assert_eq!(read(cluster, HANGING)?, ["before", "after"]);
    Ok(())
}
