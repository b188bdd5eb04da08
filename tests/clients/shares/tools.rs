//! Kafka's tools for share groups print what they print against Kafka.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use harness::classic::ClassicMember;
use harness::shares::ShareMember;
use harness::shares::Verdict::{Accept, Reject, Release};
use harness::{Batch, Client, Kafka, Record, ScratchDirectory, Tools};

use crate::broker::Broker;
use crate::transcript::Transcript;

/// Of the six records of `jobs`, the third and the last are still to be accepted.
const WHILE_A_MEMBER_RUNS: &str = "
kafka-configs --alter --group audit --add-config share.auto.offset.reset=earliest,share.delivery.count.limit=2 => Completed
kafka-groups --list => jobs Share share
kafka-groups --list --share => jobs Share share
kafka-groups --list --group-type classic => billing Classic
kafka-groups --list --protocol share => jobs Share share
kafka-consumer-groups --list => billing
kafka-consumer-groups --describe --group jobs => GroupIdNotFoundException
kafka-share-groups --list => jobs
kafka-share-groups --list --state => jobs Stable
kafka-share-groups --list --state empty => GROUP STATE
kafka-share-groups --describe --group jobs => jobs jobs 0 2 2
kafka-share-groups --describe --group jobs --verbose => LEADER-EPOCH
kafka-share-groups --describe --group jobs --members => MEMBER /127.0.0.1 harness 1 jobs:0
kafka-share-groups --describe --group jobs --state => Stable 1
kafka-share-groups --describe --all-groups => jobs jobs 0 2 2
kafka-share-groups --describe --group billing => GroupIdNotFoundException
kafka-share-groups --describe --group unknown => GroupIdNotFoundException
kafka-share-groups --reset-offsets --group jobs --topic jobs --to-earliest --execute => not empty
kafka-share-groups --delete --group jobs => EMPTY
";
const AFTERWARDS: &str = "
kafka-share-groups --describe --group jobs --state => Empty 0
kafka-console-share-consumer --topic jobs --group jobs --timeout-ms 60000 --max-messages 2 --formatter-property print.delivery=true --formatter-property print.offset=true => Offset:5 Delivery:3 f
kafka-share-groups --reset-offsets --group jobs --topic jobs --to-earliest --dry-run => jobs jobs 0 0
kafka-share-groups --reset-offsets --group jobs --all-topics --to-latest --execute => jobs jobs 0 6
kafka-share-groups --describe --group jobs => jobs jobs 0 6 0
kafka-share-groups --reset-offsets --group jobs --topic jobs --to-datetime 2023-11-14T22:13:23.500Z --execute => jobs jobs 0 4
kafka-share-groups --describe --group jobs => jobs jobs 0 4 2
kafka-console-share-consumer --topic jobs --group jobs --timeout-ms 60000 --max-messages 2 --release => e f
kafka-console-share-consumer --topic jobs --group jobs --timeout-ms 60000 --max-messages 2 --reject => e f
kafka-share-groups --reset-offsets --group fresh --topic jobs --to-earliest --execute => fresh jobs 0 0
kafka-share-groups --describe --group fresh => fresh jobs 0 0 6
kafka-share-groups --delete-offsets --group fresh --topic jobs => jobs Successful
kafka-share-groups --describe --group fresh => fresh
kafka-share-groups --delete --group jobs => successful
kafka-share-groups --delete --group billing => billing
kafka-groups --list => fresh Share
kafka-console-share-consumer --topic jobs --group jobs --timeout-ms 60000 --max-messages 6 => a b c d e f
kafka-configs --describe --group audit => share.delivery.count.limit=2
kafka-console-share-consumer --topic jobs --group audit --timeout-ms 60000 --max-messages 6 => a b c d e f
";

fn transcript(tools: &mut Tools, address: SocketAddr) -> Result<Transcript> {
    let mut connection = Client::connect(address)?;
    let client = &mut connection;
    client.create_topic("jobs", 1, &[("retention.ms", "-1")])?;
    let values =
        ["a", "b", "c", "d", "e", "f"].into_iter().zip((Record::TIMESTAMP..).step_by(1000));
    client.produce("jobs", 0, &Batch::new(values.map(|(value, at)| Record::new(value).at(at))))?;
    let mut member = ShareMember::joined(client, "jobs", "jobs")?;
    member.settle(client, &[Accept, Accept, Release, Reject, Accept, Release])?;
    // Kafka stores a new start offset only with the next change.
    member.settle(client, &[Release, Release])?;
    client.call(9, &ClassicMember::of("billing").commit("jobs", [(0, 1)]))?;

    let mut transcript = Transcript::default();
    transcript.add(tools, address, &[member.id()], WHILE_A_MEMBER_RUNS)?;
    member.leave(client)?;
    // While a group has a session, Kafka's leader goes on from where it was before a reset.
    drop(connection);
    transcript.add(tools, address, &[member.id()], AFTERWARDS).map(|()| transcript)
}

#[test]
fn the_tools_print_what_they_print_against_kafka() -> Result<()> {
    let (mut tools, data, settings) =
        (Tools::start()?, ScratchDirectory::new()?, super::settings());
    let kafka = Kafka::builder(data.path());
    let kafka = settings.iter().fold(kafka, |it, (name, value)| it.set(name, value)).start()?;
    let wanted = transcript(&mut tools, kafka.address()).context("against Kafka")?;
    drop(kafka);

    let broker = Broker::start(&settings)?;
    transcript(&mut tools, broker.process.address())?.assert_same_as(&wanted);
    Ok(())
}
