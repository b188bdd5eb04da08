//! `/health` and `/ready` through a start, a stuck shard and a stop.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use harness::{Layout, Process, Role, ScratchDirectory, output_of};

use super::http::Endpoint;
use super::{batch_at, broker_in, now_ms};

#[test]
fn a_node_is_healthy_but_not_ready_while_it_starts_and_stops() -> Result<()> {
    let layout = Layout::on_loopback(&[Role::Controller, Role::Broker]);
    let data = [ScratchDirectory::new()?, ScratchDirectory::new()?];
    let launch = |id: i32| {
        // The handover waits this long for a controller.
        let builder = broker_in(&data[id as usize - 1]).set("broker.session.timeout.ms", 600_000);
        let settings = layout.settings(id).into_iter();
        settings.fold(builder, |it, (name, value)| it.set(&name, value)).launch(layout.address(id))
    };
    let broker = launch(2)?;
    let endpoint = Endpoint::in_log(|| broker.stderr())?;
    endpoint.await_reply("/ready", 503, "starting: waiting for the metadata quorum")?;
    assert_eq!(endpoint.get("/health")?.status, 200);
    endpoint.await_metrics(&[("hotspool_ready", 0.0), ("hotspool_controller_id", -1.0)])?;

    let mut controller = launch(1)?;
    endpoint.await_reply("/ready", 200, "ready")?;
    Endpoint::in_log(|| controller.stderr())?.await_metrics(&[
        ("hotspool_ready", 1.0),
        ("hotspool_controller_active", 1.0),
        (r#"hotspool_cluster_brokers{state="active"}"#, 1.0),
    ])?;

    controller.kill()?;
    output_of(Command::new("sh").args(["-c", &format!("kill -TERM {}", broker.pid())]))?;
    endpoint.await_reply("/ready", 503, "stopping")?;
    assert_eq!(endpoint.get("/health")?.status, 200);
    Ok(())
}

/// Keeps a thread still until the result is dropped.
fn hold(process: u32, thread_name: &str) -> Result<Process> {
    let mut threads = fs::read_dir(format!("/proc/{process}/task"))?.flatten();
    let name = |thread: &fs::DirEntry| fs::read_to_string(thread.path().join("comm"));
    let thread = threads.find(|it| name(it).is_ok_and(|name| name.trim() == thread_name));
    let mut strace = Command::new("strace");
    strace.args(["-e", "inject=io_uring_enter:delay_exit=600s", "-p"]);
    Process::spawn(&[], strace.arg(thread.context("no such thread")?.file_name()))
}

#[test]
fn a_stuck_controller_makes_the_node_unhealthy() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(&data).start()?;
    let endpoint = Endpoint::in_log(|| broker.stderr())?;
    let holding = hold(broker.pid(), "controller")?;
    endpoint.await_reply("/health", 503, "the controller's thread is stuck")?;
    drop(holding);
    endpoint.await_reply("/health", 200, "healthy")?;
    Ok(())
}

#[test]
fn a_stuck_shard_is_named_and_its_counters_keep_their_values() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(&data).start()?;
    let (endpoint, mut client) = (Endpoint::in_log(|| broker.stderr())?, broker.client()?);
    client.create_topic("orders", 2, &[])?;
    for partition in 0..2 {
        client.produce("orders", partition, &batch_at(now_ms(), 5))?;
    }
    let produced = ("hotspool_produced_records_total", 10.0);
    endpoint.await_metrics(&[produced, (r#"hotspool_shard_replicas{shard="1"}"#, 1.0)])?;

    let holding = hold(broker.pid(), "shard-1")?;
    endpoint.await_reply("/health", 503, "shard 1 is stuck")?;
    endpoint.await_reply("/ready", 503, "shard 1 is stuck")?;
    endpoint.await_metrics(&[
        (r#"hotspool_shard_stuck{shard="0"}"#, 0.0),
        (r#"hotspool_shard_stuck{shard="1"}"#, 1.0),
        produced,
    ])?;

    drop(holding);
    endpoint.await_reply("/health", 200, "healthy")?;
    let metrics = endpoint.await_metrics(&[("hotspool_ready", 1.0), produced])?;
    assert!(metrics[r#"hotspool_shard_stalled_seconds_total{shard="1"}"#] > 4.0);
    Ok(())
}
