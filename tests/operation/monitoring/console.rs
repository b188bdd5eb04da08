//! The console in headless Chromium, and a scrape, on a cluster of 10,000 topics. The screenshots
//! are left in `target/tmp/console`.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use harness::classic::ClassicMember;
use harness::programs::node;
use harness::requests::{create_topics, placed};
use harness::{output_of, wait_for};
use hotspool::types::limits::MAX_SERIES_PER_METRIC;

use super::scene::{NODES, Scene};
use super::{batch_at, now_ms};

const GROUP: &str = r#"<img src=x onerror="alert(1)">/é&#?%+"#;
const CLIENT: &str = "</td><script>alert(2)</script>";
const TOPICS: usize = 10_000;
const BEHIND: &str = r#"hotspool_group_lag_records{group="archiver",topic="orders"}"#;

#[test]
fn the_console_and_a_scrape_cope_with_markup_and_ten_thousand_topics() -> Result<()> {
    let mut scene = Scene::start()?;
    let names: Vec<_> = (0..TOPICS).map(|number| format!("tenant-{number:05}")).collect();
    let topics = names.iter().zip(NODES.iter().cycle()).map(|(it, &at)| placed(it, &[&[at]], &[]));
    let created = scene.cluster.any_client()?.call(7, &create_topics(topics))?;
    assert!(created.topics.iter().all(|topic| topic.error_code == 0));
    scene.cluster.await_in_sync(&names[TOPICS - 1])?;
    let archiver = ClassicMember::of("archiver");
    for names in names.chunks(TOPICS / 4) {
        let topics = names.iter().flat_map(|name| archiver.commit(name, [(0, 0)]).topics);
        let commit = archiver.commit("", []).with_topics(topics.collect());
        let reply = scene.coordinator("archiver")?.call(8, &commit)?;
        assert!(reply.topics.iter().all(|topic| topic.partitions[0].error_code == 0));
    }
    scene.cluster.client(3)?.produce("orders", 2, &batch_at(now_ms(), 1))?;
    scene.commit(&archiver, "orders", [0; 3])?;

    let scrape = wait_for("the lag of every topic", || {
        let scrapes = NODES.iter().map(|&node| scene.endpoint(node).metrics());
        let mut scrapes = scrapes.collect::<Result<Vec<_>>>()?.into_iter();
        // A scrape is also incomplete if a shard is late, and then has no groups.
        Ok(scrapes.find(|it| it["hotspool_metrics_incomplete"] == 1.0 && it.contains_key(BEHIND)))
    })?;
    let lags = scrape.keys().filter(|it| it.starts_with("hotspool_group_partition_lag_records"));
    assert_eq!(lags.count(), MAX_SERIES_PER_METRIC);
    // What is left out is what lags least.
    assert_eq!(scrape[BEHIND], 1.0);

    let member =
        ClassicMember::of(GROUP).lead(&mut scene.coordinator(GROUP)?.named(CLIENT), b"")?;
    scene.commit(&member, "payments", [0; 3])?;
    let mut browser = node("console.js");
    browser.arg(format!("http://{}/", scene.endpoint(1).0)).args([GROUP, CLIENT]);
    browser.arg(concat!(env!("CARGO_TARGET_TMPDIR"), "/console"));
    let (browsing, has_ended) = mpsc::channel();
    std::thread::scope(|scope| {
        let browser = scope.spawn(move || {
            let _browsing = browsing;
            output_of(&mut browser)
        });
        keep_busy(&mut scene, &has_ended)?;
        browser.join().expect("it does not panic").map(drop)
    })
}

/// Writes in waves, and reads one of the two topics.
fn keep_busy(scene: &mut Scene, until: &Receiver<()>) -> Result<()> {
    let mut clients = NODES.map(|node| scene.cluster.client(node).unwrap());
    let billing = ClassicMember::of("billing").lead(&mut scene.coordinator("billing")?, b"")?;
    let mut round = 0.0_f64;
    while until.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
        round += 1.0;
        let batch = batch_at(now_ms(), (60.0 + 30.0 * (round / 6.0).sin()) as usize);
        let mut offsets = [0; 3];
        for (partition, client) in (0..).zip(&mut clients) {
            client.produce("payments", partition, &batch)?;
            offsets[partition as usize] = client.produce("orders", partition, &batch)?;
            client.consume("orders", partition, offsets[partition as usize])?;
        }
        scene.commit(&billing, "orders", offsets)?;
    }
    Ok(())
}
