//! A small file system is filled by real clients, which then go on reading, in groups too.

use anyhow::Result;
use harness::{Hotspool, Process, Tools, Volume, output_of, wait_for};

use crate::broker_in;

const VOLUME_BYTES: u64 = 256 << 20;
const FILLING: usize = 900_000;

fn kcat(broker: &Hotspool, arguments: &str) -> Result<String> {
    let address = broker.address().to_string();
    output_of(harness::programs::kcat(address).args(arguments.split(' ')))
}

/// What the group has not yet committed, read by a new member.
fn consume(broker: &Hotspool, group: &str) -> Result<String> {
    let settings = "-X auto.offset.reset=earliest -X fetch.wait.max.ms=10";
    kcat(broker, &format!("-q -e {settings} -G {group} orders"))
}

#[test]
fn groups_and_tools_work_on_a_full_disk_and_a_waiting_producer_gets_through() -> Result<()> {
    let volume = Volume::new("ext4", VOLUME_BYTES)?;
    let mut broker = broker_in(&volume.path().join("data"))
        .set("hotspool.shards", 2)
        .set("hotspool.memory.bytes", 256 << 20)
        .set("group.initial.rebalance.delay.ms", 0)
        .start()?;
    let scratch = harness::ScratchDirectory::new()?;
    let file = |name: &str, value: &str| {
        let path = scratch.path().join(name);
        std::fs::write(&path, value).map(|()| path.display().to_string())
    };
    let (first, second) = (file("first", "first")?, file("second", "second")?);
    let filling = vec![file("filling", &"x".repeat(FILLING))?; VOLUME_BYTES as usize / FILLING];
    let refusal = |broker: &Hotspool, topic: &str, files: &str| {
        let outcome = kcat(broker, &format!("-P -t {topic} -X retries=0 {files}"));
        outcome.err().filter(|error| format!("{error:#}").contains("Disk error"))
    };
    let fill = |broker: &Hotspool, topic: &str| {
        broker.client()?.create_topic(topic, 4, &[("segment.bytes", "8388608")])?;
        assert!(refusal(broker, topic, &filling.join(" ")).is_some(), "{}", broker.stderr());
        wait_for("every shard to refuse", || Ok(refusal(broker, "sink", &first)))
    };
    kcat(&broker, &format!("-P -t orders {first}"))?;
    fill(&broker, "bulk")?;

    // Not even `__consumer_offsets` exists yet.
    assert_eq!([consume(&broker, "a")?, consume(&broker, "a")?], ["first\n", ""]);
    broker.kill()?;
    broker.restart()?;
    assert_eq!([consume(&broker, "a")?, consume(&broker, "b")?], ["", "first\n"]);
    let (mut tools, address) = (Tools::start()?, broker.address());
    let consumer =
        "kafka-console-consumer --topic orders --from-beginning --max-messages 1 --group c";
    let read =
        tools.run(address, &format!("{consumer} --command-property group.protocol=consumer"))?;
    assert!(read.contains("first"), "{read}");
    let groups = tools.run(address, "kafka-consumer-groups --describe --group c")?;
    assert!(groups.contains("orders"), "{groups}");

    // The start has freed the last run's journals.
    fill(&broker, "more")?;
    let mut waiting = harness::programs::kcat(address);
    waiting.args(["-d", "msg", "-P", "-t", "orders", &second]);
    let mut waiting = Process::spawn(&[], &waiting)?;
    waiting.wait_until("a refusal", |kcat| kcat.stderr().contains("Disk error").then_some(()))?;
    tools.run(address, "kafka-configs --alter --topic bulk --add-config retention.bytes=1")?;
    assert!(wait_for("the producer to get through", || waiting.exit_status())?.success());
    assert_eq!(consume(&broker, "a")?, "second\n");

    fill(&broker, "last")?;
    let deleted = tools.run(address, "kafka-topics --delete --topic last")?;
    assert!(deleted.ends_with("exit 0"), "{deleted}");
    kcat(&broker, &format!("-P -t orders {first}"))?;
    assert_eq!(consume(&broker, "a")?, "first\n");
    Ok(())
}
