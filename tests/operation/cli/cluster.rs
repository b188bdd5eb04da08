//! The commands on a cluster whose brokers fail and leave. These tests need root.

use std::io::Write;
use std::process::Stdio;

use anyhow::Result;
use harness::Role::{Broker, Controller};
use harness::requests::placed;
use harness::{Cluster, PartitionView};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, TopicName};
use serde_json::Value;

use super::{BINARY, Cli, columns, ends_with, numbered_lines};

fn three_brokers() -> Result<(Cluster, Cli)> {
    let mut cluster = Cluster::new(BINARY, &[Broker, Broker, Broker, Controller])?;
    cluster.start_all()?;
    let cli = Cli::at(cluster.bootstrap());
    Ok((cluster, cli))
}

fn status(cli: &Cli, code: i32) -> Result<Value> {
    let output = cli.run("cluster status --json", "")?;
    ends_with(&output, code, &[])?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[test]
fn records_pass_once_and_in_order_while_leaders_die() -> Result<()> {
    const LINES: usize = 150_000;
    let (mut cluster, cli) = three_brokers()?;
    cluster.any_client()?.create(placed(
        "ledger",
        &[&[1, 2, 3]],
        &[("min.insync.replicas", "2")],
    ))?;
    cluster.await_in_sync("ledger")?;
    let spawn = |words: &str| {
        cli.command(words)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    let consumer = spawn(&format!("consume ledger --from beginning --count {LINES}"))?;
    let consumer = std::thread::spawn(|| consumer.wait_with_output());
    let mut producer = spawn("produce ledger")?;
    let mut input = producer.stdin.take().unwrap();
    let mut write = |third| {
        input.write_all(numbered_lines(third * LINES / 3..(third + 1) * LINES / 3).as_bytes())
    };

    write(0)?;
    cluster.kill(&[1])?;
    let views = cluster.await_partitions("ledger", |it| it.leader.is_some_and(|id| id != 1))?;
    let degraded = status(&cli, 3)?;
    assert_eq!(columns(&degraded["brokers"], "broker up"), ["1 false", "2 true", "3 true"]);
    assert_eq!(degraded["under_replicated"], 1);
    cluster.start(&[1])?;
    cluster.await_in_sync("ledger")?;
    write(1)?;
    cluster.kill(&[views[0].leader.unwrap()])?;
    write(2)?;
    drop(input);
    ends_with(&producer.wait_with_output()?, 0, &[])?;
    let lines = numbered_lines(0..LINES);
    let followed = consumer.join().unwrap()?;
    ends_with(&followed, 0, &[])?;
    assert!(followed.stdout == lines.as_bytes());
    assert!(cli.text("consume ledger -e")? == lines);

    cluster.kill(&[1])?;
    cluster.await_partitions("ledger", |it| it.leader.is_some() && it.isr.len() == 1)?;
    cli.refuses(
        "produce ledger --timeout 1",
        "lonely\n",
        &["gave up", "min.insync.replicas", "1 more"],
    )?;
    // The brokers still say what they know.
    cluster.kill(&[4])?;
    let headless = status(&cli, 3)?;
    assert_eq!(headless["under_replicated"], 1);
    assert_eq!(columns(&headless["controllers"], "role"), [""; 0]);
    Ok(())
}

#[test]
fn a_dead_standby_controller_is_unhealthy() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, &[Broker, Controller, Controller, Controller])?;
    cluster.start_all()?;
    let cli = Cli::at(cluster.bootstrap());
    let await_status = |cluster: &mut Cluster, code: i32, up: usize| {
        cluster.wait_for("the status", |_| {
            let output = cli.run("cluster status --json", "")?;
            let status: Value = serde_json::from_slice(&output.stdout)?;
            let rows = columns(&status["controllers"], "controller role up");
            let is_awaited = output.status.code() == Some(code)
                && rows.iter().filter(|row| row.ends_with("true")).count() == up;
            Ok(is_awaited.then_some(rows))
        })
    };
    let rows = await_status(&mut cluster, 0, 3)?;
    let standby = rows.iter().find_map(|row| row.strip_suffix(" standby true")).unwrap();
    cluster.kill(&[standby.parse()?])?;
    assert!(await_status(&mut cluster, 3, 2)?.contains(&format!("{standby} standby false")));
    Ok(())
}

#[test]
fn a_replica_that_is_being_added_is_not_missed_and_unknown_lag_is_not_zero() -> Result<()> {
    let (mut cluster, cli) = three_brokers()?;
    cluster.any_client()?.create(placed("moved", &[&[1]], &[]))?;
    cluster.any_client()?.create(placed("lonely", &[&[3]], &[]))?;
    cluster.await_in_sync("lonely")?;
    cli.text("group reset readers --topic lonely --to 0 --execute")?;
    assert_eq!(cli.json("group describe readers")?["lag"], 0);
    cluster.stop(&[3])?;
    cluster.await_partitions("lonely", |it| it.leader.is_none())?;
    assert_eq!(cli.json("group describe readers")?["lag"], Value::Null);

    let partition = ReassignablePartition::default().with_replicas(Some(vec![1.into(), 3.into()]));
    let topic = ReassignableTopic::default()
        .with_name(TopicName("moved".into()))
        .with_partitions(vec![partition]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    cluster.client(1)?.call(0, &request)?;
    cluster.await_partitions("moved", |it| it.replicas.len() == 2)?;
    let listed = columns(&cli.json("topic list")?, "topic under_replicated");
    assert!(listed.contains(&"moved 0".into()), "{listed:?}");
    assert!(columns(&status(&cli, 3)?["moves"], "topic adding").contains(&"moved [3]".into()));
    Ok(())
}

#[test]
fn a_broker_is_drained_restored_and_decommissioned() -> Result<()> {
    let (mut cluster, cli) = three_brokers()?;
    cli.text("topic create pairs -p 6 -r 2")?;
    cli.text("topic create triples -r 3")?;
    let lines = String::from_iter((0..600).map(|number| format!("{number}:{number}\n")));
    cli.feed("produce pairs -s :", &lines)?;
    cluster.await_in_sync("pairs")?;
    let states = |code| anyhow::Ok(columns(&status(&cli, code)?["brokers"], "state"));
    let await_state = |cluster: &mut Cluster, wanted: &str| {
        cluster.wait_for("the state", |_| Ok((states(0)?[2] == wanted).then_some(())))
    };
    let first_view =
        |cluster: &Cluster| anyhow::Ok(cluster.client(1)?.partitions("pairs")?.unwrap());

    cli.refuses("cluster drain 9", "", &["broker 9"])?;
    assert!(first_view(&cluster)?.iter().any(|it| it.leader == Some(3)));
    cli.text("cluster drain 3")?;
    assert!(first_view(&cluster)?.iter().all(|it| it.leader != Some(3)));
    await_state(&mut cluster, "drained")?;
    cli.text("cluster restore 3")?;
    await_state(&mut cluster, "active")?;

    cli.refuses("cluster decommission 3 --timeout 1", "", &["still decommissioning", "triples"])?;
    cli.text("topic delete triples --yes")?;
    assert_eq!(cli.json("cluster decommission 3")?["state"], "decommissioned");
    assert!(first_view(&cluster)?.iter().all(|it: &PartitionView| !it.replicas.contains(&3)));
    cli.refuses("cluster unregister 3", "", &["Stop it first"])?;
    cluster.stop(&[3])?;
    cluster.await_brokers(&[1, 2])?;
    assert_eq!(cli.json("cluster decommission 3")?["state"], "unconfirmed");
    cli.refuses("cluster unregister 3", "", &["0 replicas", "--yes"])?;
    cli.text("cluster unregister 3 --yes")?;
    cluster.wait_for("broker 3 to be forgotten", |_| {
        Ok(cli.run("cluster status", "")?.status.success().then_some(()))
    })?;
    assert_eq!(states(0)?, ["active", "active"]);
    assert_eq!(cli.text("consume pairs -e")?.lines().count(), 600);
    Ok(())
}
