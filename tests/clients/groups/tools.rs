//! Kafka's tools for consumers, groups and offsets print what they print against Kafka.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use harness::groups::GroupLibrary::ConfluentKafka;
use harness::{Kafka, ScratchDirectory, Tools};

use super::libraries::{BROKERS_UNIFORM, RANGE};
use super::scene::{Application, BRISK, Scene, brisk_broker};
use crate::transcript::Transcript;

/// Every partition of `billing-0` has six records.
const WHILE_MEMBERS_RUN: &str = "
kafka-groups --list => billing Classic consumer
kafka-groups --list --group-type consumer => shipping Consumer consumer
kafka-groups --list --protocol consumer => stalled Classic consumer
kafka-consumer-groups --list => shipping
kafka-consumer-groups --list --state --type => shipping Consumer Stable
kafka-consumer-groups --list --state empty => stalled Empty
kafka-consumer-groups --describe --group billing => billing billing-0 3 6 6 0 MEMBER /127.0.0.1
kafka-consumer-groups --describe --group billing --verbose => LEADER-EPOCH
kafka-consumer-groups --describe --group billing --members --verbose => billing-0:2,3
kafka-consumer-groups --describe --group billing --state --verbose => range Stable
kafka-consumer-groups --describe --group shipping => shipping billing-0 3 6 6 0 MEMBER /127.0.0.1
kafka-consumer-groups --describe --group shipping --members --verbose => billing-0:0,1,2,3
kafka-consumer-groups --describe --group shipping --state --verbose => uniform Stable
kafka-consumer-groups --describe --group stalled => stalled billing-0 3 3 6 3 - - -
kafka-consumer-groups --describe --all-groups --state => Empty 0
kafka-consumer-groups --describe --group unknown => GroupIdNotFoundException
kafka-consumer-groups --reset-offsets --group billing --all-topics --to-earliest --execute => inactive
kafka-consumer-groups --delete --group billing --group shipping --group unknown => GroupNotEmptyException
kafka-consumer-groups --delete-offsets --group billing --topic billing-0 => actively subscribed
kafka-consumer-groups --delete-offsets --group shipping --topic billing-0:1 => actively subscribed
";
const AFTERWARDS: &str = "
kafka-consumer-groups --reset-offsets --group billing --topic billing-0 --to-earliest --dry-run => billing-0 3 0
kafka-consumer-groups --reset-offsets --group billing --topic billing-0:0,1 --shift-by -2 --execute => billing-0 1 4
kafka-consumer-groups --reset-offsets --group billing --topic billing-0:2 --to-datetime 2023-11-14T22:13:21.500Z --execute => billing-0 2 2
kafka-consumer-groups --describe --group billing => billing billing-0 2 2 6 4
kafka-consumer-groups --reset-offsets --group stalled --all-topics --to-latest --execute => billing-0 0 6
kafka-consumer-groups --reset-offsets --group fresh --topic billing-0:0 --to-offset 5 --execute => billing-0 0 5
kafka-groups --list => fresh Classic
kafka-consumer-groups --delete-offsets --group billing --topic billing-0:0,3 => Successful
kafka-consumer-groups --describe --group billing => billing billing-0 1 4 6 2
kafka-consumer-groups --delete --group billing --group stalled => successful
kafka-consumer-groups --list => fresh
kafka-console-consumer --topic single --from-beginning --max-messages 2 --group console => single/0/1
kafka-console-consumer --topic single --max-messages 2 --group console --command-property group.protocol=consumer => single/0/2 single/0/3
kafka-consumer-groups --describe --group console => console single 0 4 6 2
kafka-console-consumer --include sin.* --from-beginning --max-messages 6 --formatter-property print.offset=true --formatter-property print.timestamp=true => CreateTime:1700000005000 Offset:5
kafka-console-consumer --topic single --partition 0 --offset 5 --max-messages 1 => single/0/5
kafka-get-offsets --exclude-internal-topics => billing-0:3:6 single:0:6
kafka-get-offsets --topic-partitions billing-0:1-3 --time 1700000002500 => billing-0:2:3
kafka-get-offsets --topic single --time max-timestamp => single:0:5
kafka-delete-records --offset-json-file FILE => single-0 low_watermark: 4
kafka-get-offsets --exclude-internal-topics --time earliest => billing-0:0:6
kafka-console-consumer --topic single --from-beginning --max-messages 1 => single/0/4
kafka-consumer-groups --reset-offsets --group console --all-topics --to-earliest --dry-run => single 0 4
";
const DELETIONS: &str = r#"{"version": 1, "partitions": [
    {"topic": "single", "partition": 0, "offset": 4},
    {"topic": "billing-0", "partition": 0, "offset": -1},
    {"topic": "billing-0", "partition": 1, "offset": 7}
]}"#;

fn transcript(tools: &mut Tools, address: SocketAddr) -> Result<Transcript> {
    let directory = ScratchDirectory::new()?;
    let file = directory.path().join("deletions.json");
    std::fs::write(&file, DELETIONS)?;
    let mut scene = Scene::new(address)?;
    let member_ids = set_up(&mut scene)?;

    let mut transcript = Transcript::default();
    transcript.add(tools, address, &member_ids, WHILE_MEMBERS_RUN)?;
    scene.leave_all("billing")?;
    let afterwards = AFTERWARDS.replace("FILE", &file.to_string_lossy());
    transcript.add(tools, address, &member_ids, &afterwards)?;
    super::streams_tool::add(&mut transcript, tools, address)?;
    Ok(transcript)
}

/// Returns the ids of the members that stay.
fn set_up(scene: &mut Scene) -> Result<Vec<String>> {
    let host = scene.members.start(ConfluentKafka)?;
    let billing = scene.application(host, "billing", RANGE, &[4])?;
    let shipping =
        Application { group: "shipping".into(), style: BROKERS_UNIFORM, ..billing.clone() };
    let stalled = Application { group: "stalled".into(), ..billing.clone() };
    scene.join(&stalled, 1)?;
    scene.deliver(&stalled)?;
    scene.leave_all(&stalled.group)?;

    scene.join(&billing, 2)?;
    scene.join_with(&shipping, " group.instance.id=first")?;
    let views = [scene.await_shares(&billing, &[2, 2])?, scene.await_shares(&shipping, &[4])?];
    scene.produce(&billing.partitions)?;
    for application in [billing, shipping] {
        scene.members.wait_for("the last commits", |members| {
            let history = members.history(&application.group);
            Ok(application
                .partitions
                .iter()
                .all(|it| history.committed(it, 0) == Some(6))
                .then_some(()))
        })?;
    }
    let single = scene.create_topic("single", 1)?;
    scene.produce(&[single.clone(), single].concat())?;
    Ok(views.into_iter().flat_map(|view| view.member_ids).collect())
}

#[test]
fn six_tools_print_what_they_print_against_kafka() -> Result<()> {
    let settings = [
        ("node.id", "1"),
        ("offsets.topic.num.partitions", "2"),
        ("offsets.topic.replication.factor", "1"),
    ];
    let mut tools = Tools::start()?;
    let data = ScratchDirectory::new()?;
    let kafka = Kafka::builder(data.path());
    let kafka = BRISK.iter().chain(&settings).fold(kafka, |it, (name, value)| it.set(name, value));
    let kafka = kafka.start()?;
    let wanted = transcript(&mut tools, kafka.address()).context("against Kafka")?;
    drop(kafka);

    let broker = brisk_broker(&settings)?;
    transcript(&mut tools, broker.process.address())?.assert_same_as(&wanted);
    Ok(())
}
