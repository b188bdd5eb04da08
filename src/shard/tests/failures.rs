use kafka_protocol::ResponseError;

use super::site::{PARTITIONS, Site, below, on_sites, sleep_ms};

/// The partitions in `/a`, and those in `/b`.
async fn fill(site: &Site, node: usize) -> (Vec<usize>, Vec<usize>) {
    site.fill().await;
    let (sound, doomed): (Vec<_>, Vec<_>) =
        (0..PARTITIONS).partition(|&index| site.homes(node, index) == ["/a"]);
    assert!(!sound.is_empty() && !doomed.is_empty());
    (sound, doomed)
}

fn abandon_as_advised(site: &Site) {
    let log = site.log();
    let (_, advice) = log.rsplit_once("hotspool.abandoned.log.dirs=").unwrap();
    site.set("hotspool.abandoned.log.dirs", advice.lines().next().unwrap());
}

#[test]
fn a_directory_that_fails_takes_only_its_replicas_offline_until_it_is_back() {
    on_sites(3, async |site| {
        let node = below(3);
        let (_, doomed) = fill(site, node).await;
        let outage = async {
            site.break_directory(node, Some("/b"));
            site.await_offline(node, &doomed).await;
            let errors: Vec<_> = site.log_dirs(node).await.iter().map(|it| it.error_code).collect();
            assert_eq!(errors, [0, ResponseError::KafkaStorageError.code()]);
            site.create("later", 3).await;
            sleep_ms(1000).await;
            site.crash_a_few_times(node).await;
            site.await_offline(node, &doomed).await;
            for partition in 0..3 {
                assert_eq!(site.places(node, "later", partition).await[0], ["/a"]);
            }
            site.break_directory(node, None);
            site.restart(node);
            site.await_in_sync().await;
        };
        site.under_load(200, outage).await;
        site.verify(0..PARTITIONS).await;
    });
}

#[test]
fn an_only_copy_waits_for_a_directory_that_is_missing_or_has_a_damaged_journal() {
    on_sites(1, async |site| {
        let (sound, doomed) = fill(site, 0).await;
        for is_missing in [true, false] {
            sleep_ms(500).await;
            site.crash(0);
            let journal = site.list(0, "/b/journal");
            let checkpoint =
                journal.iter().rfind(|path| path.extension().unwrap() == "checkpoint").unwrap();
            if is_missing {
                site.rename(0, "/b", "/away").await
            } else {
                site.flip(0, checkpoint, 25).await
            }
            site.start(0);
            site.crash_a_few_times(0).await;
            site.await_offline(0, &doomed).await;
            site.append(sound[0], 5).await;
            site.crash(0);
            if is_missing {
                site.rename(0, "/away", "/b").await
            } else {
                site.flip(0, checkpoint, 25).await
            }
            site.start(0);
            site.await_in_sync().await;
            site.verify(0..PARTITIONS).await;
        }
    });
}

#[test]
fn an_abandoned_directory_is_rebuilt_and_never_believed_again() {
    on_sites(3, async |site| {
        let (_, doomed) = fill(site, 0).await;
        let replacement = async {
            sleep_ms(500).await;
            site.crash(0);
            site.rename(0, "/b", "/old").await;
            site.start(0);
            site.await_offline(0, &doomed).await;
            abandon_as_advised(site);
            site.restart(0);
            site.crash_a_few_times(0).await;
            site.await_in_sync().await;
        };
        site.under_load(200, replacement).await;
        site.fill().await;

        site.set("hotspool.abandoned.log.dirs", "");
        site.set("log.dirs", "/old,/a,/b");
        site.restart(0);
        site.await_in_sync().await;
        assert_ne!(site.log_dirs(0).await[0].error_code, 0);
        // Each partition now has to be led by the rebuilt copy in its turn.
        for other in [1, 2] {
            site.restart(other);
            site.await_in_sync().await;
            site.verify(0..PARTITIONS).await;
        }
    });
}

#[test]
fn an_abandoned_only_copy_does_not_come_back_empty() {
    on_sites(1, async |site| {
        let (sound, doomed) = fill(site, 0).await;
        site.set("log.dirs", "/a");
        site.restart(0);
        let refusal = site.await_exit().await;
        site.set("hotspool.abandoned.log.dirs", refusal.rsplit_once('=').unwrap().1);
        site.restart(0);
        site.crash_a_few_times(0).await;
        site.verify(sound).await;
        for partition in doomed {
            assert_eq!(site.leader(partition).await, None);
        }
    });
}

#[test]
fn the_broker_exits_once_every_directory_has_failed() {
    on_sites(1, async |site| {
        let (sound, doomed) = fill(site, 0).await;
        for (directory, partition) in [("/b", doomed[0]), ("/a", sound[0])] {
            assert_eq!(site.exit.take(), None);
            site.break_directory(0, Some(directory));
            crate::runtime::first(site.append(partition, 1), sleep_ms(2000)).await;
        }
        assert_eq!(site.await_exit().await, "every log directory has failed");
    });
}
