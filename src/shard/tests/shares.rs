//! Share groups whose members die, whose logs are cut, and whose states get lost.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures::future::join_all;
use harness::classic::ClassicMember;
use harness::requests::{self, text, topic_name};
use harness::shares::{Answer, FROM_THE_START, ShareMember, Verdict};
use harness::{Batch, Record};
use kafka_protocol::ResponseError::UnknownServerError;
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::site::{PORT, Site, eventually, on_sites, sleep_ms};
use crate::network::Client;
use crate::runtime;

const GROUP: &str = "workers";
const STATES: &str = "__share_group_state";
const VERSION: i16 = ShareMember::VERSION;
const LONG_WAIT_MS: i32 = 300_000;

/// A partition's index, some of its offsets, and their delivery count.
type Taken = (i32, RangeInclusive<i64>, i16);

struct Worker {
    member: ShareMember,
    client: Client,
}

impl Worker {
    async fn send(&mut self, request: &ShareFetchRequest) {
        self.client.send(VERSION, request).await.unwrap();
    }

    async fn reply(&mut self) -> ShareFetchResponse {
        self.client.reply_begins(Duration::ZERO).await.unwrap();
        self.client.receive::<ShareFetchRequest>(VERSION).await.unwrap()
    }

    async fn receive(&mut self) -> Vec<Taken> {
        let partitions = self.reply().await.responses.into_iter().flat_map(|it| it.partitions);
        Vec::from_iter(partitions.flat_map(|partition| {
            assert_eq!(partition.acknowledge_error_code, 0);
            partition.acquired_records.into_iter().map(move |it| {
                (partition.partition_index, it.first_offset..=it.last_offset, it.delivery_count)
            })
        }))
    }

    async fn fetch(&mut self, answers: &[Answer]) -> Vec<Taken> {
        let request = self.member.fetch(answers);
        self.send(&request).await;
        self.receive().await
    }

    async fn take(&mut self) -> Vec<Taken> {
        eventually("records", async || Some(self.fetch(&[]).await).filter(|it| !it.is_empty()))
            .await
    }

    async fn park(&mut self, min_bytes: i32) {
        let request = self.member.fetch(&[]).with_max_wait_ms(LONG_WAIT_MS);
        self.send(&request.with_min_bytes(min_bytes)).await;
        sleep_ms(2_000).await;
    }
}

impl Site {
    /// With internal topics of one partition.
    async fn restart_for_sharing(&self, settings: &[(&str, &str)]) {
        self.set("offsets.topic.num.partitions", 1);
        self.set("share.coordinator.state.topic.num.partitions", 1);
        settings.iter().for_each(|(name, value)| self.set(name, value));
        for node in 0..self.machines.len() {
            self.stop(node).await;
            self.start(node);
            self.await_in_sync().await;
        }
    }

    async fn topic(
        &self,
        node: usize,
        name: &str,
    ) -> Option<metadata_response::MetadataResponseTopic> {
        let all = self.call(node, 12, &MetadataRequest::default().with_topics(None)).await?;
        all.topics.into_iter().find(|topic| topic.name == Some(topic_name(name)))
    }

    async fn topic_id(&self, node: usize, name: &str) -> Uuid {
        eventually("the topic", async || self.topic(node, name).await).await.topic_id
    }

    async fn place(&self, name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) {
        let request = requests::create_topics([requests::placed(name, replicas, settings)]);
        assert_eq!(self.call(0, 7, &request).await.unwrap().topics[0].error_code, 0);
    }

    async fn write(&self, node: usize, topic: &str, index: i32, records: usize) {
        let request = requests::produce(topic, [(index, Batch::of(vec!["job"; records]).encode())]);
        eventually("an acknowledgement", async || {
            let reply = self.call(node, 9, &request).await?;
            (reply.responses[0].partition_responses[0].error_code == 0).then_some(())
        })
        .await;
    }

    async fn group_coordinator(&self, node: usize) -> usize {
        let request = FindCoordinatorRequest::default().with_key(text(GROUP));
        let find = async || self.call(node, 3, &request).await?.node_id.0.try_into().ok();
        eventually("the coordinator", find).await
    }

    /// Gives the group states for the topic.
    async fn found(&self, topic: &str, settings: &[(&str, &str)]) {
        let settings = requests::set_group(GROUP, &[settings, &[FROM_THE_START]].concat());
        assert_eq!(self.call(0, 1, &settings).await.unwrap().responses[0].error_code, 0);
        let mut member = ShareMember::new(GROUP, 0, topic, self.topic_id(0, topic).await);
        eventually("an assignment", async || {
            member
                .follow(self.call(self.group_coordinator(0).await, 1, &member.heartbeat()).await?);
            member.assigned.first().copied()
        })
        .await;
    }

    async fn worker(&self, node: usize, (group, number): (&str, usize), topic: &str) -> Worker {
        let topic_id = self.topic_id(node, topic).await;
        let count = self.topic(node, topic).await.unwrap().partitions.len();
        let mut member = ShareMember::new(group, number, topic, topic_id);
        member.assigned = (0..count as i32).collect();
        let host = self.machines[node].address().to_string();
        Worker { member, client: Client::connect(&Default::default(), &host, PORT).await.unwrap() }
    }
}

#[test]
fn the_fetches_of_dead_consumers_use_up_no_deliveries() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[]).await;
        site.found("orders", &[]).await;
        for number in 1..=5 {
            site.worker(0, (GROUP, number), "orders").await.park(1).await;
        }
        sleep_ms(100).await;
        site.write(0, "orders", 0, 3).await;
        sleep_ms(1_000).await;
        let mut worker = site.worker(0, (GROUP, 6), "orders").await;
        assert_eq!(worker.take().await, [(0, 0..=2, 1)]);

        // What it says as it dies still counts, and what it would have got does not.
        site.write(0, "orders", 0, 2).await;
        let last_words = worker.member.fetch(&[(0, 0..=1, Verdict::Accept)]);
        worker.send(&last_words).await;
        drop(worker);
        sleep_ms(1_000).await;
        let mut worker = site.worker(0, (GROUP, 7), "orders").await;
        assert_eq!(worker.take().await, [(0, 2..=2, 2), (0, 3..=4, 1)]);
    });
}

#[test]
fn the_records_of_a_closed_session_wake_those_who_wait_for_any_or_for_enough() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[]).await;
        site.found("orders", &[]).await;
        site.write(0, "orders", 0, 30).await;
        let mut holder = site.worker(0, (GROUP, 1), "orders").await;
        assert_eq!(holder.take().await, [(0, 0..=29, 1)]);
        site.write(0, "orders", 0, 1).await;
        let mut patient = site.worker(0, (GROUP, 2), "orders").await;
        patient.park(200).await;
        drop(holder);
        assert_eq!(patient.receive().await, [(0, 0..=29, 2), (0, 30..=30, 1)]);

        let mut eager = site.worker(0, (GROUP, 3), "orders").await;
        eager.park(1).await;
        patient.park(1).await;
        drop(patient);
        assert_eq!(eager.receive().await, [(0, 0..=29, 3), (0, 30..=30, 2)]);
    });
}

#[test]
fn records_that_keep_failing_have_a_reply_to_themselves_and_still_get_their_turn() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[]).await;
        site.found("orders", &[]).await;
        for index in 0..3 {
            site.write(0, "orders", index, 4).await;
        }
        let mut worker = site.worker(0, (GROUP, 1), "orders").await;
        let (mut answers, mut accepted, mut deaths) = (Vec::new(), 0, 0);
        for _ in 0..40 {
            // The last partition is never without new records.
            site.write(0, "orders", 3, 1).await;
            let taken = worker.fetch(&answers).await;
            assert!(taken.len() == 1 || taken.iter().all(|it| it.2 <= 3), "{taken:?}");
            let kills = taken.iter().any(|(index, offsets, _)| *index == 1 && offsets.contains(&2));
            let verdict = if kills { Verdict::Release } else { Verdict::Accept };
            deaths += usize::from(kills);
            let done = taken.iter().filter(|it| !kills && it.0 < 3);
            accepted += done.map(|it| it.1.clone().count()).sum::<usize>();
            answers =
                taken.into_iter().map(|(index, offsets, _)| (index, offsets, verdict)).collect();
        }
        assert_eq!((accepted, deaths), (11, 5));
    });
}

#[test]
fn one_fetch_crosses_a_gap_of_any_length() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[("log.cleaner.backoff.ms", "100")]).await;
        let eager = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1000")];
        site.create_with("table", 1, &eager).await;
        site.found("table", &[]).await;
        for records in [20_000, 1] {
            let batch = Batch::new((0..records).map(|_| Record::new("").key("key")));
            site.call(0, 9, &requests::produce("table", [(0, batch.encode())])).await.unwrap();
        }
        sleep_ms(10_000).await;
        let mut worker = site.worker(0, (GROUP, 1), "table").await;
        let request = worker.member.fetch(&[]).with_max_records(1).with_max_wait_ms(0);
        worker.send(&request).await;
        assert_eq!(worker.receive().await, [(0, 20_000..=20_000, 1)]);
    });
}

#[test]
fn a_group_posts_no_letter_about_its_own_letters() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[]).await;
        site.create_with("dlq.own", 1, &[("errors.deadletterqueue.group.enable", "true")]).await;
        site.found("dlq.own", &[("errors.deadletterqueue.topic.name", "dlq.own")]).await;
        site.write(0, "dlq.own", 0, 1).await;
        let mut worker = site.worker(0, (GROUP, 1), "dlq.own").await;
        assert_eq!(worker.take().await, [(0, 0..=0, 1)]);
        assert_eq!(worker.fetch(&[(0, 0..=0, Verdict::Reject)]).await, []);
        sleep_ms(3_000).await;
        assert_eq!(worker.fetch(&[]).await, []);
    });
}

#[test]
fn a_flood_of_share_partitions_keeps_no_other_group_out_and_makes_way_when_it_ends() {
    on_sites(1, async |site| {
        site.restart_for_sharing(&[
            ("hotspool.shards", "1"),
            ("hotspool.memory.bytes", "67108864"),
        ])
        .await;
        site.create("wide", 32).await;
        site.group_coordinator(0).await;
        // There is no share coordinator yet, so they all stay in memory while they try to load.
        let flood = join_all((0..80).map(async |number| {
            let mut worker = site.worker(0, (&format!("flood {number}"), 1), "wide").await;
            let request = worker.member.fetch(&[]);
            worker.send(&request).await;
            let partitions = worker.reply().await.responses.remove(0).partitions;
            (
                worker,
                partitions.iter().filter(|it| it.error_code == UnknownServerError.code()).count(),
            )
        }))
        .await;
        let refused: usize = flood.iter().map(|(_, refused)| refused).sum();
        assert!((800..900).contains(&(80 * 32 - refused)), "{refused}");
        let commit = ClassicMember::of("readers").commit("orders", [(0, 1)]);
        assert_eq!(site.call(0, 8, &commit).await.unwrap().topics[0].partitions[0].error_code, 0);

        drop(flood);
        sleep_ms(15_000).await;
        let mut worker = site.worker(0, ("later", 1), "wide").await;
        let request = worker.member.fetch(&[]);
        worker.send(&request).await;
        assert!(worker.reply().await.responses[0].partitions.iter().all(|it| it.error_code == 0));
    });
}

#[test]
fn records_that_take_the_offsets_of_lost_ones_are_delivered() {
    on_sites(3, async |site| {
        site.restart_for_sharing(&[]).await;
        site.place("jobs", &[&[0, 1]], &[("unclean.leader.election.enable", "true")]).await;
        site.found("jobs", &[]).await;
        site.write(0, "jobs", 0, 2).await;
        site.stop(1).await;
        site.write(0, "jobs", 0, 8).await;
        let mut worker = site.worker(0, (GROUP, 1), "jobs").await;
        assert_eq!(worker.take().await, [(0, 0..=9, 1)]);
        worker.fetch(&[(0, 0..=5, Verdict::Accept), (0, 8..=9, Verdict::Accept)]).await;

        site.stop(0).await;
        site.start(1);
        // The log is longer than before by the time that the group comes back.
        site.write(1, "jobs", 0, 12).await;
        let mut worker = site.worker(1, (GROUP, 1), "jobs").await;
        assert_eq!(worker.take().await, [(0, 2..=13, 1)]);
    });
}

#[test]
fn a_state_that_was_lost_behind_the_groups_back_is_made_again() {
    on_sites(3, async |site| {
        site.restart_for_sharing(&[("offsets.topic.replication.factor", "1")]).await;
        let coordinator = site.group_coordinator(0).await;
        let leader = (coordinator + 1) % 3;
        site.place("jobs", &[&[leader as i32]], &[]).await;
        site.found("jobs", &[]).await;
        site.write(leader, "jobs", 0, 2).await;

        site.stop(coordinator).await;
        let deletion = requests::delete_topics([STATES]);
        eventually("the states to go", async || {
            site.call(leader, 5, &deletion).await?;
            site.topic(leader, STATES).await.is_none().then_some(())
        })
        .await;
        let key = text(&format!("other:{}:0", crate::types::TopicId(runtime::random_uuid())));
        let making =
            FindCoordinatorRequest::default().with_key_type(2).with_coordinator_keys(vec![key]);
        eventually("their topic", async || {
            site.call(leader, 6, &making).await?;
            site.topic(leader, STATES).await
        })
        .await;
        site.start(coordinator);
        let mut worker = site.worker(leader, (GROUP, 1), "jobs").await;
        assert_eq!(worker.take().await, [(0, 0..=1, 1)]);
        assert!(site.log().contains("has lost a state"));
    });
}
