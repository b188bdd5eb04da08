//! Each metric against what one client has done.

use std::fs::{self, File};

use anyhow::Result;
use harness::classic::ClassicMember;
use harness::requests::{delete_records, delete_topics, list_offsets, produce};
use harness::{Client, ScratchDirectory, Transactor, output_of};

use super::http::{Endpoint, Metrics};
use super::{batch_at, broker_in, now_ms, prometheus_program};

const HOUR_MS: i64 = 3_600_000;

fn commit(client: &mut Client, group: &str, topic: &str, offset: i64) -> Result<()> {
    client.await_group(group, |_| true)?;
    let reply = client.call(8, &ClassicMember::of(group).commit(topic, [(0, offset)]))?;
    assert_eq!(reply.topics[0].partitions[0].error_code, 0);
    Ok(())
}

fn series(metric: &str, group: &str, topic: &str) -> String {
    format!(r#"hotspool_group_{metric}{{group="{group}",topic="{topic}"}}"#)
}

/// The scrape was taken between `since_ms` and now.
fn assert_age(metrics: &Metrics, series: &str, timestamp_ms: i64, since_ms: i64) {
    let seen_at_ms = timestamp_ms + (metrics[series] * 1e3).round() as i64;
    assert!((since_ms..=now_ms()).contains(&seen_at_ms), "{series} is {}", metrics[series]);
}

#[test]
fn requests_bytes_and_errors_are_counted_exactly() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = broker_in(&data).start()?;
    let (endpoint, mut client) = (Endpoint::in_log(|| broker.stderr())?, broker.client()?);
    client.create_topic("orders", 2, &[])?;
    client.create_topic("brief", 1, &[])?;
    let batch = batch_at(now_ms(), 100).producer(client.producer_id()?, 0, 0);
    let bytes = batch.encode().len() as f64;
    // The last is a retry, which is not appended.
    for (topic, partition) in [("orders", 0), ("orders", 1), ("brief", 0), ("brief", 0)] {
        client.produce(topic, partition, &batch)?;
    }
    client.consume("orders", 1, 0)?;
    client.call(12, &produce("orders", [(7, batch.encode()), (8, batch.encode())]))?;
    client.call(7, &list_offsets("missing", [(0, -1)]))?;
    assert!(client.consume("orders", 1, 999).is_err());
    client.call(5, &delete_topics(["brief"]))?;
    broker.client()?.send_raw(b"GET / HTTP/1.1\r\n\r\n")?;

    let directory = format!(r#"{{directory="{}"}}"#, data.path().display());
    let metrics = endpoint.await_metrics(&[
        (r#"hotspool_request_duration_seconds_count{api="Produce"}"#, 5.0),
        (r#"hotspool_request_errors_total{api="Produce",error="UnknownTopicOrPartition"}"#, 2.0),
        (r#"hotspool_request_errors_total{api="Fetch",error="OffsetOutOfRange"}"#, 1.0),
        (
            r#"hotspool_request_errors_total{api="ListOffsets",error="UnknownTopicOrPartition"}"#,
            1.0,
        ),
        ("hotspool_produced_records_total", 300.0),
        ("hotspool_produced_bytes_total", 3.0 * bytes),
        (r#"hotspool_topic_produced_bytes_total{topic="orders"}"#, 2.0 * bytes),
        (r#"hotspool_topic_consumed_bytes_total{topic="orders"}"#, bytes),
        (r#"hotspool_topic_size_bytes{topic="orders"}"#, 2.0 * bytes),
        (&format!("hotspool_disk_log_bytes{directory}"), 2.0 * bytes),
        ("hotspool_uncached_bytes_total", 0.0),
        ("hotspool_leaders", 2.0),
        ("hotspool_connections", 1.0),
        ("hotspool_connection_errors_total", 1.0),
    ])?;
    assert!(!metrics.keys().any(|series| series.contains("brief")));
    assert!(metrics[r#"hotspool_request_bytes_total{api="Produce"}"#] > 6.0 * bytes);
    assert!(metrics[r#"hotspool_response_bytes_total{api="Fetch"}"#] > bytes);
    for positive in [
        r#"hotspool_request_duration_seconds_sum{api="Produce"}"#,
        r#"hotspool_shard_cpu_seconds_total{shard="1"}"#,
        r#"hotspool_cache_used_bytes{shard="0"}"#,
        &format!("hotspool_disk_write_duration_seconds_sum{directory}"),
        &format!("hotspool_disk_available_bytes{directory}"),
        "process_resident_memory_bytes",
    ] {
        assert!(metrics[positive] > 0.0, "{positive}");
    }

    broker.restart()?;
    broker.client()?.consume("orders", 0, 0)?;
    let endpoint = Endpoint::in_log(|| broker.stderr())?;
    let metrics = endpoint.await_metrics(&[("hotspool_consumed_bytes_total", bytes)])?;
    assert!(metrics["hotspool_uncached_bytes_total"] > bytes / 2.0);
    Ok(())
}

#[test]
fn each_topic_of_a_request_is_counted_though_its_last_batch_is_a_retry() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(&data).start()?;
    let (endpoint, mut client) = (Endpoint::in_log(|| broker.stderr())?, broker.client()?);
    client.create_topic("orders", 8, &[])?;
    client.create_topic("refunds", 8, &[])?;
    let batch = batch_at(now_ms(), 100).producer(client.producer_id()?, 0, 0);
    for partition in 4..8 {
        client.produce("orders", partition, &batch)?;
    }
    let batches = |count| (0..count).map(|partition| (partition, batch.encode()));
    let mut request = produce("orders", batches(8));
    request.topic_data.extend(produce("refunds", batches(3)).topic_data);
    client.call(12, &request)?;

    let bytes = batch.encode().len() as f64;
    let expected = [
        (r#"hotspool_topic_produced_bytes_total{topic="orders"}"#, 8.0 * bytes),
        (r#"hotspool_topic_produced_bytes_total{topic="refunds"}"#, 3.0 * bytes),
        ("hotspool_produced_records_total", 1100.0),
    ];
    endpoint.await_metrics(&expected).map(drop)
}

#[test]
fn lag_is_measured_in_records_time_and_retention() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = broker_in(&data).start()?;
    let (mut client, began_ms) = (broker.client()?, now_ms());
    let bytes = batch_at(0, 100).encode().len();
    let (ten_hours, four_batches) = ((10 * HOUR_MS).to_string(), (4 * bytes).to_string());
    let small_segments = ("internal.segment.bytes", &*(2 * bytes).to_string());
    client.create_topic("timed", 1, &[("retention.ms", &ten_hours), small_segments])?;
    client.create_topic("sized", 1, &[("retention.bytes", &four_batches), small_segments])?;
    for hours in [9, 5, 2] {
        client.produce("timed", 0, &batch_at(began_ms - hours * HOUR_MS, 100))?;
        client.produce("sized", 0, &batch_at(began_ms, 100))?;
    }
    let long = "long".repeat(5000);
    for (group, offset) in [
        ("behind", 150),
        ("done", 300),
        ("overtaken", 20),
        ("ahead", 999),
        ("a \"b\" \\ c\nd", 299),
        (&format!("{long}1"), 0),
        (&format!("{long}2"), 0),
    ] {
        commit(&mut client, group, "timed", offset)?;
    }
    commit(&mut client, "behind", "sized", 100)?;
    client.call(2, &delete_records("timed", [(0, 100)]))?;

    // From the tail cache, and then from the files.
    for _ in 0..2 {
        let endpoint = Endpoint::in_log(|| broker.stderr())?;
        let metrics = endpoint.await_metrics(&[
            (&series("lag_records", "behind", "timed"), 150.0),
            (&series("lag_retention_ratio", "behind", "sized"), 0.5),
            (&series("lag_records", "done", "timed"), 0.0),
            (&series("lag_seconds", "done", "timed"), 0.0),
            (&series("lag_records", "ahead", "timed"), 0.0),
            (&series("lag_records", "overtaken", "timed"), 280.0),
            (&series("lost_records", "overtaken", "timed"), 80.0),
            (&series("lag_records", r#"a \"b\" \\ c\nd"#, "timed"), 1.0),
            (r#"hotspool_groups{state="Empty"}"#, 7.0),
        ])?;
        for (group, hours) in [("behind", 5), ("overtaken", 5), (r#"a \"b\" \\ c\nd"#, 2)] {
            let age = series("lag_seconds", group, "timed");
            assert_age(&metrics, &age, began_ms - hours * HOUR_MS, began_ms);
        }
        assert!((0.5..0.6).contains(&metrics[&series("lag_retention_ratio", "behind", "timed")]));
        assert!(metrics.keys().all(|series| series.len() < 400));

        let scrape = ScratchDirectory::new()?;
        let file = scrape.path().join("metrics");
        fs::write(&file, endpoint.get("/metrics")?.body)?;
        output_of(
            prometheus_program("promtool").args(["check", "metrics"]).stdin(File::open(file)?),
        )?;
        broker.restart()?;
    }
    Ok(())
}

#[test]
fn an_open_transaction_ages_and_its_marker_does_not() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(&data).start()?;
    let (endpoint, mut client) = (Endpoint::in_log(|| broker.stderr())?, broker.client()?);
    client.create_topic("orders", 1, &[])?;
    let (teller, began_ms) = (Transactor::start(&mut client, "teller")?, now_ms());
    client.call(3, &teller.add(&[("orders", &[0])]))?;
    // A record's own time says nothing of its transaction's.
    let batch = teller.claim(batch_at(began_ms - HOUR_MS, 10), 0).encode();
    client
        .call(9, &produce("orders", [(0, batch)]).with_transactional_id(Some(teller.id.clone())))?;
    commit(&mut client, "reader", "orders", 10)?;

    let held_back = r#"hotspool_topic_held_back_seconds{topic="orders"}"#;
    let metrics = harness::wait_for("a transaction to age", || {
        Ok(Some(endpoint.metrics()?).filter(|it| it.get(held_back).is_some_and(|&age| age >= 1.0)))
    })?;
    let passed_seconds = (now_ms() - began_ms) as f64 / 1e3;
    assert_eq!(metrics["hotspool_open_transactions"], 1.0);
    for age in [held_back, "hotspool_open_transaction_age_seconds"] {
        assert!((0.9..=passed_seconds).contains(&metrics[age]), "{age} is {}", metrics[age]);
    }

    assert_eq!(client.call(3, &teller.end(true))?.error_code, 0);
    let metrics = endpoint.await_metrics(&[
        ("hotspool_open_transactions", 0.0),
        ("hotspool_open_transaction_age_seconds", 0.0),
        (&series("lag_records", "reader", "orders"), 1.0),
        (&series("lag_seconds", "reader", "orders"), 0.0),
    ])?;
    assert!(!metrics.contains_key(held_back));
    Ok(())
}
