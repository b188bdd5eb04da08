//! `kafka-reassign-partitions` moves replicas between brokers and between log directories.

use anyhow::Result;
use harness::Cluster;
use harness::Role::{Broker, Combined};
use harness::commands::{assert_says, tool};

use crate::load::{LARGE, Load, SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, started, topics};

const FOUR_BROKERS: &[harness::Role] = &[Combined, Combined, Combined, Broker];

/// Runs the tool on a plan for a topic's first partitions, each given as the rest of its JSON.
fn reassign(cluster: &Cluster, topic: &str, plan: &[String], arguments: &str) -> Result<String> {
    let entry = |(index, rest)| format!(r#"{{"topic":"{topic}","partition":{index},{rest}}}"#);
    let entries: Vec<_> = plan.iter().enumerate().map(entry).collect();
    let file = cluster.directory().join("plan.json");
    std::fs::write(&file, format!(r#"{{"version":1,"partitions":[{}]}}"#, entries.join(",")))?;
    let file = file.display();
    tool(
        cluster,
        &format!("kafka-reassign-partitions @ --reassignment-json-file {file} {arguments}"),
    )
}

fn to_brokers(replicas: &[i32]) -> String {
    format!(r#""replicas":{replicas:?}"#)
}

fn await_no_folder(
    cluster: &mut Cluster,
    broker: i32,
    topic: &str,
    partition: usize,
) -> Result<()> {
    cluster.wait_for("a former replica's folder to go", |cluster| {
        Ok(topics::folders(cluster, broker, topic, partition).is_empty().then_some(()))
    })
}

#[test]
fn a_throttled_move_is_listed_cancelled_and_then_let_through() -> Result<()> {
    let mut cluster = started(FOUR_BROKERS)?;
    topics::create(&mut cluster, "archive", &[&[1, 2, 3]])?;
    topics::fill(&mut cluster, "archive", 0, 10)?;
    let load = Load::start(&mut cluster)?;

    // At this rate the move would take hours.
    let plan = [to_brokers(&[4, 2, 3])];
    reassign(&cluster, "archive", &plan, "--execute --throttle 1000")?;
    assert_says(
        tool(&cluster, "kafka-reassign-partitions @ --list")?,
        &["archive-0: replicas: 4,2,3,1. adding: 4. removing: 1."],
    );
    let cancelled = reassign(&cluster, "archive", &plan, "--cancel --preserve-throttles")?;
    assert_says(cancelled, &["Successfully cancelled partition reassignment for: archive-0"]);
    cluster.await_partitions("archive", |it| it.replicas.len() == 3 && it.isr == [1, 2, 3])?;
    await_no_folder(&mut cluster, 4, "archive", 0)?;

    reassign(&cluster, "archive", &plan, "--execute --throttle 1000")?;
    reassign(&cluster, "archive", &plan, "--execute --additional --throttle 5000000")?;
    cluster.await_partitions("archive", |partition| partition.replicas == [4, 2, 3])?;
    assert_says(
        reassign(&cluster, "archive", &plan, "--verify")?,
        &["archive-0 is completed", "Clearing broker-level throttles"],
    );
    await_no_folder(&mut cluster, 1, "archive", 0)?;
    load.finish(&mut cluster)?;
    let [moved, stayed] = [4, 2].map(|broker| topics::stored(&cluster, broker, "archive", 0));
    assert!(moved? == stayed?, "the new replica differs");
    Ok(())
}

#[test]
fn partitions_under_load_move_and_change_their_replication_factor() -> Result<()> {
    let mut cluster = started(FOUR_BROKERS)?;
    let first: [&[i32]; 4] = [&[1, 2, 3], &[2, 3, 1], &[3], &[1, 2]];
    let second: [&[i32]; 4] = [&[4, 3, 2], &[1, 3], &[3, 4, 1], &[4, 3]];
    let mut load = Load::start_with(&mut cluster, &[&[4, 3, 2][..]; 4], &[SMALL, LARGE])?;
    for replicas in [first, second] {
        reassign(&cluster, TOPIC, &replicas.map(to_brokers), "--execute")?;
        cluster.wait_for("the moves to end", |cluster| {
            let partitions = cluster.any_client()?.partitions(TOPIC)?.unwrap_or_default();
            Ok(partitions.iter().map(|it| &it.replicas[..]).eq(replicas).then_some(()))
        })?;
        load.await_progress(&mut cluster)?;
    }
    for (broker, partition) in [(1, 0), (2, 1), (1, 3), (2, 3)] {
        await_no_folder(&mut cluster, broker, TOPIC, partition)?;
    }
    load.finish(&mut cluster)
}

#[test]
fn replicas_under_load_move_between_log_directories() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    let directories = ["first", "second"].map(|name| cluster.directory().join(name));
    cluster.set_on(
        1,
        "log.dirs",
        format!("{},{}", directories[0].display(), directories[1].display()),
    );
    cluster.start_all()?;
    // Broker 1 leads one partition and follows the other.
    let replicas: [&[i32]; 2] = [&[1, 2, 3], &[2, 1, 3]];
    let mut load = Load::start_with(&mut cluster, &replicas, &[SMALL, LARGE])?;

    for directory in [&directories[0], &directories[1], &directories[0]] {
        let plan = replicas.map(|ids| {
            let place =
                |&id: &i32| if id == 1 { directory.display().to_string() } else { "any".into() };
            format!(r#"{},"log_dirs":{:?}"#, to_brokers(ids), Vec::from_iter(ids.iter().map(place)))
        });
        reassign(&cluster, TOPIC, &plan, "--execute --replica-alter-log-dirs-throttle 5000000")?;
        cluster.wait_for("the replicas to arrive", |cluster| {
            let has_arrived = |index| {
                topics::folders(cluster, 1, TOPIC, index)
                    == [directory.join(format!("{TOPIC}-{index}"))]
            };
            Ok((0..2).all(has_arrived).then_some(()))
        })?;
        load.await_progress(&mut cluster)?;
    }

    let line = format!("kafka-log-dirs @ --describe --broker-list 1 --topic-list {TOPIC}");
    let report = tool(&cluster, &line)?;
    assert_eq!(report.matches(r#""isFuture":false"#).count(), 2, "{report}");
    assert_eq!(report.matches(r#""partitions":[]"#).count(), 1, "{report}");
    cluster.kill(&[1])?;
    cluster.start(&[1])?;
    load.finish(&mut cluster)
}
