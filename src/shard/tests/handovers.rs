//! Busy partitions change shards under load.

use std::time::Duration;

use futures::future::join;
use harness::Batch;
use harness::requests::{fetch, list_offsets, produce};
use kafka_protocol::messages::DescribeLogDirsRequest;

use super::clients::batch;
use super::site::{DIRECTORIES, PARTITIONS, PORT, Site, below, on_many_sites, on_sites, sleep_ms};
use crate::network::Client;
use crate::runtime::{self, first};

/// Over so short an interval the loads differ by chance, so partitions never come to rest.
async fn make_restless(site: &Site) {
    site.set("hotspool.balancing.shard.interval.ms", 60);
    site.set("hotspool.balancing.shard.busy.bytes.per.second", 0);
    site.set("hotspool.shards", 2);
    (0..site.machines.len()).for_each(|node| site.restart(node));
    site.await_in_sync().await;
}

fn handovers(site: &Site) -> usize {
    site.log().matches("has moved from shard").count()
}

async fn await_handover(site: &Site) {
    let (before, deadline) = (handovers(site), runtime::now() + Duration::from_secs(60));
    while handovers(site) == before {
        assert!(runtime::now() < deadline, "no partition changes shards");
        sleep_ms(8).await;
    }
}

/// Two partitions are busy, so that journals fill and checkpoints come at any time. Which two changes.
async fn under_skewed_load(site: &Site, story: impl Future<Output = ()>) {
    let producing = async {
        loop {
            let one = below(PARTITIONS);
            let other = (one + 1 + below(PARTITIONS - 1)) % PARTITIONS;
            join(site.append(one, 40), site.append(other, 40)).await;
        }
    };
    first(story, producing).await;
}

async fn hand_over_through_crashes(site: &Site) {
    make_restless(site).await;
    site.set("hotspool.scrub.rest.ms", 300);
    let crashing = async {
        for _ in 0..if site.machines.len() == 1 { 3 } else { 1 } {
            let node = below(site.machines.len());
            if below(3) == 0 {
                site.ask_to_move(node, "orders", below(PARTITIONS), DIRECTORIES[below(2)]).await;
            }
            await_handover(site).await;
            // The checkpoints that end a round come after 120 ms.
            sleep_ms(40 + below(110)).await;
            match below(5) {
                0 => site.stop(node).await,
                _ => site.crash(node),
            }
            site.start(node);
            if below(3) == 0 {
                // Again, before the new run has its checkpoints.
                sleep_ms(below(100)).await;
                site.restart(node);
            }
        }
    };
    under_skewed_load(site, crashing).await;
    site.await_in_sync().await;
    site.verify(0..PARTITIONS).await;
    assert!(!site.log().contains("offline"));
}

#[test]
fn an_only_copy_changes_shards_through_crashes() {
    on_sites(1, hand_over_through_crashes);
}

#[test]
fn leaders_and_followers_change_shards_through_crashes() {
    on_sites(3, hand_over_through_crashes);
}

#[test]
fn without_flushes_a_power_cut_after_a_handover_leaves_no_hole() {
    on_many_sites(2, 1, async |site| {
        site.set("hotspool.fsync", false);
        make_restless(site).await;
        under_skewed_load(site, async {
            await_handover(site).await;
            sleep_ms(below(30)).await;
        })
        .await;
        site.restart(0);
        site.await_in_sync().await;
        assert!(!site.log().contains("offline") && !site.log().contains("damaged"));
        // The latest records may be gone, and those before them must all be there.
        for (partition, acknowledged) in (0..).zip(&site.acknowledged) {
            let reply = site.call(0, 7, &list_offsets("orders", [(partition, -1)])).await.unwrap();
            let latest = &reply.topics[0].partitions[0];
            assert_eq!(latest.error_code, 0);
            acknowledged.update(|count| count.min(latest.offset));
        }
        site.verify(0..PARTITIONS).await;
    });
}

/// Nothing here is ever sent again, so a single refusal would show.
#[test]
fn batches_in_flight_are_neither_refused_nor_reordered_even_with_acks_0() {
    on_sites(1, async |site| {
        make_restless(site).await;
        // So that a partition takes a while to drain.
        site.machines[0].set_disk_slowness(10);
        let host = site.machines[0].address().to_string();
        let mut client = Client::connect(&Default::default(), &host, PORT).await.unwrap();
        let mut sent = [0; PARTITIONS];
        let sending = async {
            loop {
                // The busy partitions change every few intervals.
                let busy = [below(PARTITIONS), below(PARTITIONS)];
                for turn in 0..100 {
                    let partition = busy[turn % 2];
                    let batch = Batch::new(batch(partition, sent[partition]).records).encode();
                    let request = produce("orders", [(partition as i32, batch)]);
                    client.send(9, &request.with_acks(0)).await.unwrap();
                    sent[partition] += 1;
                    sleep_ms(below(5)).await;
                }
            }
        };
        let stopping = async {
            for _ in 0..2 {
                await_handover(site).await;
            }
        };
        first(stopping, sending).await;
        site.machines[0].set_disk_slowness(1);
        site.acknowledged.iter().zip(sent).for_each(|(count, sent)| count.set(sent));
        site.verify(0..PARTITIONS).await;
    });
}

#[test]
fn a_fetch_that_waits_at_the_old_shard_is_woken_by_the_new() {
    on_sites(1, async |site| {
        make_restless(site).await;
        let following = async {
            loop {
                let partition = below(PARTITIONS);
                let request =
                    fetch("orders", [(partition as i32, site.acknowledged[partition].get())]);
                let request = request.with_min_bytes(1).with_max_wait_ms(i32::MAX);
                let asked_at = runtime::now();
                let reply = site.call(0, 12, &request).await.unwrap();
                assert_eq!(reply.responses[0].partitions[0].error_code, 0);
                assert!(runtime::now() - asked_at < Duration::from_secs(1));
            }
        };
        let moving = async {
            for _ in 0..2 {
                await_handover(site).await;
            }
            sleep_ms(1100).await;
        };
        site.under_load(100, first(moving, following)).await;
    });
}

#[test]
fn a_partition_that_changes_shards_is_in_its_directory_once() {
    on_sites(1, async |site| {
        make_restless(site).await;
        let describing = async {
            let request = DescribeLogDirsRequest::default().with_topics(None);
            loop {
                let results = site.call(0, 4, &request).await.unwrap().results;
                let partitions =
                    results.iter().flat_map(|it| &it.topics).flat_map(|it| &it.partitions);
                let mut listed = Vec::from_iter(partitions.map(|it| it.partition_index as usize));
                listed.sort_unstable();
                assert_eq!(listed, Vec::from_iter(0..PARTITIONS));
            }
        };
        let moving = async {
            for _ in 0..3 {
                await_handover(site).await;
            }
        };
        under_skewed_load(site, first(moving, describing)).await;
    });
}
