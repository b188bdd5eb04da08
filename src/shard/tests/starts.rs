//! The metadata moves on while a broker starts.

use std::path::PathBuf;

use harness::requests::delete_topics;

use super::site::{DIRECTORIES, PARTITIONS, Site, eventually, on_sites};
use crate::runtime::fs;

/// Recovery sets them aside one by one, which makes it last.
const STRAY_FOLDERS: usize = 300;

fn folders_set_aside(site: &Site) -> usize {
    site.log().matches("holds nothing that this broker acknowledged").count()
}

#[test]
fn a_topic_deleted_during_recovery_leaves_its_successor_whole_at_a_clean_stop() {
    on_sites(3, async |site| {
        for partition in 0..PARTITIONS {
            site.append(partition, 9).await;
        }
        site.crash(2);
        // By then the other two have a controller.
        for partition in 0..PARTITIONS {
            site.append(partition, 1).await;
        }
        let mut littering = site.machines[2].start(async || {
            for index in 0..STRAY_FOLDERS {
                let path = PathBuf::from(format!("{}/litter-{index}", DIRECTORIES[0]));
                fs::create_dir(&path).await.unwrap();
            }
        });
        littering.exit().await.unwrap();

        site.start(2);
        eventually("recovery", async || (folders_set_aside(site) > 0).then_some(())).await;
        let deleted = site.call(0, 5, &delete_topics(["orders"])).await.unwrap();
        assert_eq!(deleted.responses[0].error_code, 0);
        assert!(folders_set_aside(site) < STRAY_FOLDERS, "recovery ended before the deletion");

        site.acknowledged.iter().for_each(|count| count.set(0));
        site.create_topic().await;
        for partition in 0..PARTITIONS {
            site.append(partition, 2).await;
        }
        site.await_in_sync().await;
        for node in [2, 1, 0] {
            site.stop(node).await;
        }
        for partition in 0..PARTITIONS {
            let segments = [1, 2].map(|node| {
                Vec::from_iter(
                    site.files(node, partition, "log").iter().map(|it| site.peek(node, it)),
                )
            });
            assert_eq!(site.homes(2, partition).len(), 1, "partition {partition}");
            assert!(segments[0] == segments[1], "the copies of partition {partition} differ");
        }
        (0..3).for_each(|node| site.start(node));
        site.await_in_sync().await;
        site.verify(0..PARTITIONS).await;
        assert!(!site.log().contains("This replica is offline"));
    });
}
