use futures::future::join_all;
use harness::Batch;
use harness::requests::{delete_topics, produce, topic_name};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::DeleteTopicsRequest;

use super::site::{DIRECTORIES, PARTITIONS, Site, below, eventually, on_sites, sleep_ms};

fn other(directory: &str) -> &'static str {
    DIRECTORIES[usize::from(directory == DIRECTORIES[0])]
}

async fn assert_nothing_is_left_over(site: &Site, node: usize) {
    eventually("the leftovers to be deleted", async || {
        let mut names = DIRECTORIES.iter().flat_map(|directory| site.list(node, directory));
        let endings = ["-future", "-delete", "-stray"];
        names
            .all(|path| !endings.iter().any(|it| path.to_str().unwrap().ends_with(it)))
            .then_some(())
    })
    .await;
}

async fn move_through_crashes(site: &Site) {
    site.fill().await;
    site.set("hotspool.scrub.rest.ms", 300);
    let node = below(site.machines.len());
    let moving = async {
        for _ in 0..4 {
            let wanted = [(); PARTITIONS].map(|()| DIRECTORIES[below(2)]);
            for (partition, directory) in wanted.iter().enumerate() {
                assert_eq!(site.ask_to_move(node, "orders", partition, directory).await, None);
            }
            for _ in 0..below(3) {
                // Half of the crashes aim at the moment at which both directories have a folder.
                let aims = below(2) == 0;
                for _ in 0..if aims { 500 } else { below(300) } {
                    if aims && (0..PARTITIONS).any(|index| site.homes(node, index).len() == 2) {
                        break;
                    }
                    sleep_ms(1).await;
                }
                sleep_ms(below(30)).await;
                site.restart(node);
                site.log_dirs(node).await;
            }
            for (partition, directory) in wanted.iter().enumerate() {
                site.await_arrival(node, partition, directory).await;
            }
        }
    };
    site.under_load(60, moving).await;
    assert_nothing_is_left_over(site, node).await;
    site.restart(node);
    site.await_in_sync().await;
    sleep_ms(2000).await;
    site.verify(0..PARTITIONS).await;
    assert!(!site.log().contains("offline"));
}

#[test]
fn an_only_copy_moves_under_load_through_crashes() {
    on_sites(1, move_through_crashes);
}

#[test]
fn leaders_and_followers_move_under_load_through_crashes() {
    on_sites(3, move_through_crashes);
}

#[test]
fn a_throttled_move_shows_as_a_future_replica_and_can_be_cancelled() {
    on_sites(1, async |site| {
        site.fill().await;
        site.set("replica.alter.log.dirs.io.max.bytes.per.second", 10_000);
        site.restart(0);
        let home = site.homes(0, 0)[0];
        for cancels in [true, false] {
            site.ask_to_move(0, "orders", 0, other(home)).await;
            sleep_ms(8000).await;
            assert_eq!(site.places(0, "orders", 0).await, [[home], [other(home)]]);
            if cancels {
                site.ask_to_move(0, "orders", 0, home).await;
            }
            site.await_arrival(0, 0, if cancels { home } else { other(home) }).await;
            assert_nothing_is_left_over(site, 0).await;
        }
        site.verify([0]).await;
    });
}

#[test]
fn a_directory_that_fails_during_a_move_loses_nothing() {
    on_sites(1, async |site| {
        site.fill().await;
        let home = site.homes(0, 0)[0];
        site.ask_to_move(0, "orders", 0, other(home)).await;
        sleep_ms(below(150)).await;
        site.break_directory(0, Some(DIRECTORIES[below(2)]));
        for _ in 0..2 {
            crate::runtime::first(site.append(0, 5), sleep_ms(3000)).await;
            site.restart(0);
            site.log_dirs(0).await;
            site.break_directory(0, None);
        }
        site.await_in_sync().await;
        site.verify(0..PARTITIONS).await;
    });
}

#[test]
fn a_replica_that_is_not_there_yet_is_made_in_the_directory_that_was_asked_for() {
    on_sites(1, async |site| {
        for partition in 0..3 {
            let refusal = site.ask_to_move(0, "later", partition, "/b").await;
            assert_eq!(refusal, Some(ResponseError::UnknownTopicOrPartition));
        }
        assert_eq!(
            site.ask_to_move(0, "orders", 0, "/c").await,
            Some(ResponseError::LogDirNotFound)
        );
        site.create("later", 3).await;
        for partition in 0..3 {
            assert_eq!(site.places(0, "later", partition).await[0], ["/b"]);
        }
    });
}

#[test]
fn a_topic_that_is_deleted_during_a_move_leaves_nothing_to_its_successor() {
    on_sites(1, async |site| {
        for _ in 0..4 {
            site.fill().await;
            for partition in 0..PARTITIONS {
                site.ask_to_move(0, "orders", partition, other(site.homes(0, partition)[0])).await;
            }
            sleep_ms(below(200)).await;
            let deletion =
                DeleteTopicsRequest::default().with_topic_names(vec![topic_name("orders")]);
            let deleted = site.call(0, 5, &deletion.with_timeout_ms(10_000)).await.unwrap();
            assert_eq!(deleted.responses[0].error_code, 0);
            site.acknowledged.iter().for_each(|count| count.set(0));
            site.create_topic().await;
        }
        site.fill().await;
        assert_nothing_is_left_over(site, 0).await;
        assert!((0..PARTITIONS).all(|partition| site.homes(0, partition).len() == 1));
        site.restart(0);
        site.verify(0..PARTITIONS).await;
    });
}

#[test]
fn a_topic_of_many_partitions_is_deleted_while_they_switch_directories() {
    const MANY: usize = 100;
    on_sites(1, async |site| {
        for _ in 0..4 {
            site.create("wide", MANY).await;
            let batches = (0..MANY).map(|index| (index as i32, Batch::of(["x"]).encode()));
            site.call(0, 9, &produce("wide", batches)).await.unwrap();
            join_all((0..MANY).map(|index| site.ask_to_move(0, "wide", index, "/b"))).await;
            let is_arriving = || {
                let has_both = |index| {
                    DIRECTORIES
                        .iter()
                        .all(|it| !site.list(0, format!("{it}/wide-{index}")).is_empty())
                };
                (0..MANY).any(has_both)
            };
            while !is_arriving() {
                sleep_ms(1).await;
            }
            sleep_ms(below(30)).await;
            let deleted = site.call(0, 5, &delete_topics(["wide"])).await.unwrap();
            assert_eq!(deleted.responses[0].error_code, 0);
            assert_nothing_is_left_over(site, 0).await;
        }
    });
}
