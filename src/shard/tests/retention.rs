use harness::requests;
use kafka_protocol::ResponseError;

use super::clients::batch;
use super::site::{DIRECTORIES, PARTITIONS, Site, below, eventually, on_sites, sleep_ms};
use crate::runtime::simulated::Link;

const EARLIEST: i64 = -2;
/// Has a follower answer too.
const DEBUGGING_REPLICA: i32 = -2;
const SEGMENT_BYTES: usize = 50_000;

impl Site {
    pub async fn start_on(&self, node: usize, topic: &str, partition: usize) -> i64 {
        let request = requests::list_offsets(topic, [(partition as i32, EARLIEST)])
            .with_replica_id(DEBUGGING_REPLICA.into());
        eventually("a start offset", async || {
            let found = self.call(node, 7, &request).await?.topics.pop()?.partitions.pop()?;
            (found.error_code == 0).then_some(found.offset)
        })
        .await
    }

    async fn await_start(&self, node: usize, partition: usize, start: i64) {
        eventually("the start to advance", async || {
            (self.start_on(node, "orders", partition).await == start).then_some(())
        })
        .await;
    }

    async fn ask_to_delete(&self, node: usize, offset: i64, timeout_ms: i32) -> Option<i16> {
        let request = requests::delete_records("orders", [(0, offset)]).with_timeout_ms(timeout_ms);
        Some(self.call(node, 2, &request).await?.topics[0].partitions[0].error_code)
    }

    /// In partition 0.
    async fn delete_before(&self, offset: i64) {
        eventually("the deletion", async || {
            (self.ask_to_delete(self.leader(0).await?, offset, 1000).await? == 0).then_some(())
        })
        .await;
    }

    fn stored_bytes(&self, node: usize, partition: usize) -> usize {
        let files = self.files(node, partition, "log");
        files.iter().map(|path| self.peek(node, path).unwrap().len()).sum()
    }

    async fn await_stored_below(&self, node: usize, partition: usize, bytes: usize) {
        eventually("files to be deleted", async || {
            (self.stored_bytes(node, partition) < bytes).then_some(())
        })
        .await;
    }

    fn restart_all_with(&self, settings: &[(&str, &str)]) {
        settings.iter().for_each(|(name, value)| self.set(name, value));
        (0..self.machines.len()).for_each(|node| self.restart(node));
    }

    fn assert_nothing_was_damaged(&self) {
        assert!(!self.log().contains("is damaged"));
    }
}

#[test]
fn a_quiet_topic_empties_and_still_knows_its_end_and_its_producer() {
    on_sites(1, async |site| {
        site.fill().await;
        site.restart_all_with(&[
            ("log.retention.ms", "1000"),
            ("log.retention.check.interval.ms", "100"),
        ]);
        site.crash_a_few_times(0).await;
        for partition in 0..PARTITIONS {
            site.await_start(0, partition, 60).await;
            site.await_stored_below(0, partition, 1).await;
        }
        site.restart_all_with(&[("log.retention.ms", "-1")]);
        assert_eq!(site.start_on(0, "orders", 0).await, 60);
        let behind = site.call(0, 12, &requests::fetch("orders", [(0, 59)])).await.unwrap();
        let error_code = behind.responses[0].partitions[0].error_code;
        assert_eq!(error_code, ResponseError::OffsetOutOfRange.code());

        // The last batch is sent again, and has to get its old offset.
        site.acknowledged[0].set(59);
        site.fill().await;
        site.crash_a_few_times(0).await;
        site.verify_from(60, 0..PARTITIONS).await;
        site.assert_nothing_was_damaged();
    });
}

#[test]
fn a_limit_on_size_deletes_enough_and_no_more_through_crashes() {
    const LIMIT_BYTES: usize = 70_000;
    on_sites(3, async |site| {
        site.restart_all_with(&[
            ("log.retention.bytes", &LIMIT_BYTES.to_string()),
            ("log.retention.check.interval.ms", "100"),
            ("hotspool.scrub.rest.ms", "300"),
        ]);
        site.fill().await;
        site.under_load(100, site.crash_a_few_times(below(3))).await;
        site.fill().await;
        site.await_in_sync().await;
        for partition in 0..PARTITIONS {
            let mut start = 0;
            for node in 0..3 {
                site.await_stored_below(node, partition, LIMIT_BYTES + SEGMENT_BYTES).await;
            }
            sleep_ms(300).await;
            for node in 0..3 {
                start = start.max(site.start_on(node, "orders", partition).await);
            }
            let kept = start..site.acknowledged[partition].get();
            let kept_bytes: usize = kept.map(|it| batch(partition, it).encode().len()).sum();
            assert!(kept_bytes >= LIMIT_BYTES, "only {kept_bytes} bytes follow {start}");
            site.verify_from(start, [partition]).await;
        }
        site.assert_nothing_was_damaged();
    });
}

#[test]
fn a_deletion_survives_a_power_cut_of_every_replica() {
    on_sites(3, async |site| {
        let mut start = 0;
        for _ in 0..3 {
            site.append(0, 30).await;
            site.await_in_sync().await;
            start += 1 + below((site.acknowledged[0].get() - start) as usize) as i64;
            site.delete_before(start).await;
            site.restart_all_with(&[]);
            for node in 0..3 {
                assert_eq!(site.start_on(node, "orders", 0).await, start, "on node {node}");
            }
            site.verify_from(start, [0]).await;
        }
        site.assert_nothing_was_damaged();
    });
}

#[test]
fn a_deletion_waits_for_a_follower_that_cannot_reach_its_leader() {
    on_sites(3, async |site| {
        site.restart_all_with(&[("broker.session.timeout.ms", "30000")]);
        site.append(0, 10).await;
        site.await_in_sync().await;
        let leader = eventually("a leader", async || site.leader(0).await).await;
        let follower = (leader + 1) % 3;
        site.machines[leader].set_link(site.machines[follower], Link::Cut);
        let timed_out = ResponseError::RequestTimedOut.code();
        assert_eq!(site.ask_to_delete(leader, 5, 2000).await, Some(timed_out));
        assert_eq!(site.start_on(leader, "orders", 0).await, 5);
        assert_eq!(site.start_on(follower, "orders", 0).await, 0);

        site.machines[leader].set_link(site.machines[follower], Link::Open);
        site.delete_before(5).await;
        assert_eq!(site.start_on(follower, "orders", 0).await, 5);
    });
}

#[test]
fn a_follower_that_fell_behind_the_start_begins_again_there() {
    on_sites(3, async |site| {
        site.append(0, 30).await;
        let away = below(3);
        site.crash(away);
        site.append(0, 30).await;
        let start = [31, 45, 60][below(3)];
        site.delete_before(start).await;
        site.start(away);
        site.crash_a_few_times(away).await;
        site.append(0, 5).await;
        site.await_in_sync().await;
        assert_eq!(site.start_on(away, "orders", 0).await, start);

        while site.leader(0).await != Some(away) {
            let other = (away + 1 + below(2)) % 3;
            site.stop(other).await;
            if below(2) == 0 {
                let last = 3 - away - other;
                site.stop(last).await;
                site.start(last);
            }
            site.start(other);
            site.await_in_sync().await;
        }
        site.verify_from(start, [0]).await;
        site.assert_nothing_was_damaged();
    });
}

#[test]
fn retention_and_deletions_free_a_full_disk() {
    on_sites(1, async |site| {
        site.fill().await;
        let disk = site.machines[0];
        // The journals alone would keep a disk this small from ever having it.
        site.headroom_bytes.set(0);
        site.restart_all_with(&[("log.retention.bytes", "1")]);
        site.await_in_sync().await;
        site.append(0, 1).await;
        // The last run's journals must be gone, or their room would end the shortage.
        sleep_ms(2000).await;
        disk.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
        assert_eq!(site.start_on(0, "orders", 1).await, 0, "the next check is minutes away");
        site.delete_before(3).await;

        site.fill().await;
        assert!(site.log().contains("Producers are refused until there is room"));
        assert!(site.start_on(0, "orders", 1).await > 0);
        disk.with_disk(|disk| disk.set_capacity_bytes(None));
        site.restart_all_with(&[("log.retention.bytes", "-1")]);
        for partition in 0..PARTITIONS {
            site.verify_from(site.start_on(0, "orders", partition).await, [partition]).await;
        }
        site.assert_nothing_was_damaged();
    });
}

#[test]
fn a_slow_move_keeps_up_with_deletions_and_leaves_none_of_their_files() {
    on_sites(1, async |site| {
        site.append(0, 200).await;
        site.restart_all_with(&[("replica.alter.log.dirs.io.max.bytes.per.second", "40000")]);
        site.await_in_sync().await;
        let other = DIRECTORIES.into_iter().find(|it| *it != site.homes(0, 0)[0]).unwrap();
        assert_eq!(site.ask_to_move(0, "orders", 0, other).await, None);
        let mut start = 0;
        while site.homes(0, 0) != [other] {
            assert!(start < 200, "each deletion has the move begin again");
            site.append(0, 5).await;
            start += 5;
            site.delete_before(start).await;
            sleep_ms(1000).await;
        }
        assert!(start > 40, "no segment went during the move");
        site.await_stored_below(0, 0, 200 * 2900 + SEGMENT_BYTES).await;
        site.restart(0);
        assert_eq!(site.start_on(0, "orders", 0).await, start);
        site.verify_from(start, [0]).await;
        site.assert_nothing_was_damaged();
    });
}
