//! Transactions whose coordinator and partitions are on different brokers, which crash.

use harness::requests::{self, text};
use harness::{Batch, Record, Transactor};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, FindCoordinatorRequest};
use kafka_protocol::protocol::Request;

use super::site::{PARTITIONS, Site, below, eventually, on_sites, sleep_ms};
use crate::runtime;

const ID: &str = "payments";
const EVERY_PARTITION: [i32; PARTITIONS] = [0, 1, 2, 3];

/// Whether it is a success. An error on which a client would give up fails the test.
fn accepted(error_code: i16) -> bool {
    let error = ResponseError::try_from_code(error_code);
    error.inspect(|error| assert!(error.is_retriable(), "{error:?}")).is_none()
}

impl Site {
    async fn coordinator(&self) -> Option<usize> {
        let request = FindCoordinatorRequest::default().with_key_type(1).with_key(text(ID));
        self.call(below(self.machines.len()), 3, &request).await?.node_id.0.try_into().ok()
    }

    async fn ask_coordinator<R: Request>(
        &self,
        version: i16,
        request: &R,
        error_code: fn(&R::Response) -> i16,
    ) -> R::Response {
        eventually("the coordinator's answer", async || {
            let reply = self.call(self.coordinator().await?, version, request).await?;
            accepted(error_code(&reply)).then_some(reply)
        })
        .await
    }

    async fn start_producer(&self) -> Transactor {
        let newcomer = Transactor::named(ID);
        let reply = self.ask_coordinator(5, &newcomer.init(), |it| it.error_code).await;
        newcomer.at(reply.producer_id.0, reply.producer_epoch)
    }

    /// Writes one record to every partition, under KIP-890 unless it has a sequence to go on from.
    async fn write_everywhere(&self, producer: &Transactor, sequence: Option<i32>, value: &str) {
        if sequence.is_some() {
            let request = producer.add(&[("orders", &EVERY_PARTITION)]);
            self.ask_coordinator(3, &request, |reply| {
                reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
            })
            .await;
        }
        let record = Record::new(value.to_owned()).at(runtime::wall_clock_ms());
        let batch = producer.claim(Batch::new([record]), sequence.unwrap_or(0)).encode();
        for partition in EVERY_PARTITION {
            let request = requests::produce("orders", [(partition, batch.clone())])
                .with_transactional_id(Some(producer.id.clone()));
            eventually("an acknowledgement", async || {
                let leader = self.leader(partition as usize).await?;
                let reply = self.call(leader, sequence.map_or(12, |_| 11), &request).await?;
                accepted(reply.responses[0].partition_responses[0].error_code).then_some(())
            })
            .await;
        }
    }

    /// Each record's value, and whether the marker after it commits, once there is none open.
    async fn outcomes(&self, partition: i32) -> Vec<(String, bool)> {
        let request = requests::fetch("orders", [(partition, 0)]);
        let records = eventually("the last marker", async || {
            let mut reply = self.call(self.leader(partition as usize).await?, 12, &request).await?;
            let read = reply.responses.pop()?.partitions.pop()?;
            let batches = Batch::parse_all(&read.records?).unwrap();
            (batches.last()?.next_offset() == read.last_stable_offset).then_some(batches)
        });
        let batches = records.await;
        let is_marker = |batch: &Batch| batch.flags & Batch::CONTROL != 0;
        let pairs = batches.windows(2).filter(|pair| !is_marker(&pair[0])).map(|pair| {
            assert!(is_marker(&pair[1]), "two transactions have run into one");
            let (value, key) = (&pair[0].records[0].value, &pair[1].records[0].key);
            let value = String::from_utf8(value.as_ref().unwrap().to_vec()).unwrap();
            (value, key.as_ref().unwrap().ends_with(&[1]))
        });
        pairs.collect()
    }

    async fn await_state(&self, wanted: &str) {
        let request = Transactor::named(ID).describe();
        eventually(wanted, async || {
            let reply = self.call(self.coordinator().await?, 0, &request).await?;
            (reply.transaction_states[0].transaction_state.as_str() == wanted).then_some(())
        })
        .await;
    }
}

#[test]
fn a_decision_reaches_every_partition_whoever_crashes_after_it() {
    on_sites(3, async |site| {
        let (mut producer, mut decided) = (site.start_producer().await, Vec::new());
        let is_older_protocol = below(2) == 0;
        for number in 0..6 {
            let (value, commit) = (format!("transfer {number}"), below(3) > 0);
            site.write_everywhere(&producer, is_older_protocol.then_some(number), &value).await;
            let coordinator = eventually("a coordinator", async || site.coordinator().await).await;
            let victim = if below(2) == 0 { coordinator } else { below(3) };
            let (version, request) = (if is_older_protocol { 4 } else { 5 }, producer.end(commit));
            // It strikes before the decision, among the markers, or after them.
            let striking = async {
                sleep_ms(below(12)).await;
                site.restart(victim);
            };
            let ending = site.ask_coordinator(version, &request, |it| it.error_code);
            let (reply, ()) = futures::join!(ending, striking);
            if !is_older_protocol {
                producer = producer.at(reply.producer_id.0, reply.producer_epoch);
            }
            decided.push((value, commit));
            site.await_in_sync().await;
        }
        site.await_state(if decided[5].1 { "CompleteCommit" } else { "CompleteAbort" }).await;
        for partition in EVERY_PARTITION {
            assert_eq!(site.outcomes(partition).await, decided, "in partition {partition}");
        }
    });
}

#[test]
fn a_successor_aborts_what_a_power_cut_left_open() {
    on_sites(1, async |site| {
        let zombie = site.start_producer().await;
        site.write_everywhere(&zombie, None, "left open").await;
        site.restart(0);
        site.await_state("Ongoing").await;
        assert_eq!(site.start_producer().await.producer_id, zombie.producer_id);
        for partition in EVERY_PARTITION {
            assert_eq!(site.outcomes(partition).await, [("left open".into(), false)]);
        }
        let late = site.call(0, 5, &zombie.end(true)).await.unwrap();
        assert_eq!(late.error_code, ResponseError::ProducerFenced.code());
    });
}

#[test]
fn a_deleted_topic_holds_up_no_transaction_and_a_deleted_state_is_forgotten() {
    on_sites(2, async |site| {
        let producer = site.start_producer().await;
        site.write_everywhere(&producer, None, "soon deleted").await;
        let delete = async |topic| {
            let reply = site.call(0, 5, &requests::delete_topics([topic])).await.unwrap();
            assert_eq!(reply.responses[0].error_code, 0);
        };
        delete("orders").await;
        site.ask_coordinator(5, &producer.end(true), |it| it.error_code).await;
        site.await_state("CompleteCommit").await;

        delete("__transaction_state").await;
        eventually("a coordinator that knows nothing", async || {
            let reply = site.call(site.coordinator().await?, 0, &producer.describe()).await?;
            let not_found = ResponseError::TransactionalIdNotFound.code();
            (reply.transaction_states[0].error_code == not_found).then_some(())
        })
        .await;
        assert_ne!(site.start_producer().await.producer_id, producer.producer_id);
    });
}

#[test]
fn a_decision_that_the_followers_lack_is_told_to_nobody() {
    on_sites(2, async |site| {
        let producer = site.start_producer().await;
        site.write_everywhere(&producer, None, "undecided").await;
        let coordinator = eventually("a coordinator", async || site.coordinator().await).await;
        // The quorum goes with it, so it stays in the ISR.
        site.crash(1 - coordinator);
        let unavailable = ResponseError::CoordinatorNotAvailable.code();
        let ended = site.call(coordinator, 5, &producer.end(true)).await.unwrap();
        assert_eq!(ended.error_code, unavailable);
        let described = site.call(coordinator, 0, &producer.describe()).await.unwrap();
        assert_eq!(described.transaction_states[0].error_code, unavailable);
        let topic = TopicRequest::default().with_name(requests::topic_name("orders"));
        let topics = vec![topic.with_partition_indexes(EVERY_PARTITION.into())];
        let request = DescribeProducersRequest::default().with_topics(topics);
        let partitions =
            site.call(coordinator, 0, &request).await.unwrap().topics.remove(0).partitions;
        for partition in partitions {
            assert_eq!(partition.active_producers[0].current_txn_start_offset, 0);
        }

        site.start(1 - coordinator);
        site.ask_coordinator(5, &producer.end(true), |it| it.error_code).await;
        assert_eq!(site.outcomes(0).await, [("undecided".into(), true)]);
    });
}

#[test]
fn a_transaction_ends_while_every_disk_refuses_producers() {
    on_sites(3, async |site| {
        let producer = site.start_producer().await;
        site.write_everywhere(&producer, None, "open").await;
        for machine in &site.machines {
            // An eighth is kept from producers, and half of that from followers.
            machine.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes() * 9 / 8)));
        }
        sleep_ms(1500).await;
        let request = requests::produce("orders", [(0, Batch::of(["late"]).encode())]);
        let reply = site.call(site.leader(0).await.unwrap(), 9, &request).await.unwrap();
        let error_code = reply.responses[0].partition_responses[0].error_code;
        assert_eq!(error_code, ResponseError::KafkaStorageError.code());
        let is_known = || site.log().contains("is low on disk space").then_some(());
        eventually("the controller to hear of it", async || is_known()).await;

        site.ask_coordinator(5, &producer.end(true), |reply| reply.error_code).await;
        for partition in EVERY_PARTITION {
            assert_eq!(site.outcomes(partition).await, [("open".to_owned(), true)]);
        }
        site.await_in_sync().await;
    });
}
