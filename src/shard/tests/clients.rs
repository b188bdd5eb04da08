//! A producer, a consumer and an administrator. Each record follows from its offset.

use futures::future::join_all;
use harness::Batch;
use harness::requests::{self, text, topic_name};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, DescribeLogDirsRequest, MetadataRequest,
};
use kafka_protocol::protocol::Request;

use super::site::{PARTITIONS, PORT, Site, below, eventually, sleep_ms};
use crate::network::Client;
use crate::runtime;

pub fn batch(partition: usize, offset: i64) -> Batch {
    let size = [50, 700, 3000, 10_000, 200][offset as usize % 5];
    let value = format!("{partition} {offset} {}", "x".repeat(size));
    Batch::new([harness::Record::new(value).at(1_000_000 + offset)]).producer(7, 0, offset as i32)
}

impl Site {
    pub async fn call<R: Request>(
        &self,
        node: usize,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        self.call_on(node, PORT, version, request).await
    }

    pub async fn call_on<R: Request>(
        &self,
        node: usize,
        port: u16,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        let mut client =
            Client::connect(&Default::default(), &self.machines[node].address().to_string(), port)
                .await
                .ok()?;
        client.send(version, request).await.ok()?;
        client.reply_begins(Default::default()).await.ok()?;
        client.receive::<R>(version).await.ok()
    }

    pub async fn create(&self, name: &str, partitions: usize) {
        let settings = [("internal.segment.bytes", "50000"), ("index.interval.bytes", "500")];
        self.create_with(name, partitions, &settings).await;
    }

    pub async fn create_with(&self, name: &str, partitions: usize, settings: &[(&str, &str)]) {
        let topic = requests::creatable(name, partitions as i32, settings);
        let request =
            requests::create_topics([topic.with_replication_factor(self.machines.len() as i16)]);
        eventually("the topic", async || {
            (self.call(0, 7, &request).await?.topics[0].error_code == 0).then_some(())
        })
        .await;
    }

    pub async fn create_topic(&self) {
        self.create("orders", PARTITIONS).await;
        self.await_in_sync().await;
    }

    async fn partitions(&self, node: usize) -> Option<Vec<MetadataResponsePartition>> {
        let topics =
            self.call(node, 12, &MetadataRequest::default().with_topics(None)).await?.topics;
        Some(topics.into_iter().find(|topic| topic.name == Some(topic_name("orders")))?.partitions)
    }

    pub async fn leader(&self, partition: usize) -> Option<usize> {
        let partitions = self.partitions(below(self.machines.len())).await?;
        partitions[partition].leader_id.0.try_into().ok()
    }

    /// Waits until the node sees exactly these of its replicas offline, and the rest in sync.
    pub async fn await_offline(&self, node: usize, offline: &[usize]) {
        eventually(&format!("exactly {offline:?} to be offline on {node}"), async || {
            let (id, partitions) = ((node as i32).into(), self.partitions(node).await?);
            let mut states = partitions
                .iter()
                .map(|it| (it.offline_replicas.contains(&id), !it.isr_nodes.contains(&id)));
            (0..PARTITIONS)
                .map(|index| offline.contains(&index))
                .all(|it| states.next() == Some((it, it)))
                .then_some(())
        })
        .await;
    }

    pub async fn await_in_sync(&self) {
        for node in 0..self.machines.len() {
            self.await_offline(node, &[]).await;
        }
    }

    pub async fn append(&self, partition: usize, records: usize) {
        let acknowledged = &self.acknowledged[partition];
        for _ in 0..records {
            let encoded = batch(partition, acknowledged.get()).encode();
            let request = requests::produce("orders", [(partition as i32, encoded)]);
            let offset = eventually("an acknowledgement", async || {
                let response = self.call(self.leader(partition).await?, 9, &request).await?;
                let answer = &response.responses[0].partition_responses[0];
                assert_ne!(answer.error_code, ResponseError::OutOfOrderSequenceNumber.code());
                (answer.error_code == 0).then_some(answer.base_offset)
            });
            assert_eq!(offset.await, acknowledged.get(), "in partition {partition}");
            acknowledged.update(|count| count + 1);
        }
    }

    /// Enough for some closed segments in every partition.
    pub async fn fill(&self) {
        join_all((0..PARTITIONS).map(|partition| self.append(partition, 60))).await;
    }

    pub async fn under_load<T>(&self, pause_ms: usize, story: impl Future<Output = T>) -> T {
        let producers = (0..PARTITIONS).map(async |partition| {
            loop {
                self.append(partition, 1).await;
                sleep_ms(below(pause_ms)).await;
            }
        });
        runtime::first(story, async { join_all(producers).await.remove(0) }).await
    }

    /// Reads every record that has been acknowledged.
    pub async fn verify(&self, partitions: impl IntoIterator<Item = usize>) {
        self.verify_from(0, partitions).await;
    }

    pub async fn verify_from(&self, start: i64, partitions: impl IntoIterator<Item = usize>) {
        for partition in partitions {
            let mut offset = start;
            while offset < self.acknowledged[partition].get() {
                let request = requests::fetch("orders", [(partition as i32, offset)]);
                let records = eventually("a record that was acknowledged", async || {
                    let mut response =
                        self.call(self.leader(partition).await?, 12, &request).await?;
                    response.responses.pop()?.partitions.pop()?.records.filter(|it| !it.is_empty())
                });
                for read in Batch::parse_all(&records.await).unwrap() {
                    assert_eq!(
                        (read.base_offset, read.records),
                        (offset, batch(partition, offset).records)
                    );
                    offset += 1;
                }
            }
        }
    }

    pub async fn log_dirs(&self, node: usize) -> Vec<DescribeLogDirsResult> {
        let request = DescribeLogDirsRequest::default().with_topics(None);
        eventually("the log directories", async || self.call(node, 4, &request).await).await.results
    }

    /// The directory of each current replica, and of each future one, of the partition.
    pub async fn places(&self, node: usize, topic: &str, partition: usize) -> [Vec<String>; 2] {
        let mut places = [Vec::new(), Vec::new()];
        for directory in self.log_dirs(node).await {
            let topics = directory.topics.iter().filter(|it| it.name.as_str() == topic);
            for replica in topics
                .flat_map(|it| &it.partitions)
                .filter(|it| it.partition_index == partition as i32)
            {
                places[usize::from(replica.is_future_key)].push(directory.log_dir.to_string());
            }
        }
        places
    }

    pub async fn ask_to_move(
        &self,
        node: usize,
        topic: &str,
        partition: usize,
        directory: &str,
    ) -> Option<ResponseError> {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![partition as i32]);
        let directory =
            AlterReplicaLogDir::default().with_path(text(directory)).with_topics(vec![topic]);
        let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]);
        let response =
            eventually("an answer", async || self.call(node, 1 + below(2) as i16, &request).await)
                .await;
        ResponseError::try_from_code(response.results[0].partitions[0].error_code)
    }

    pub async fn await_arrival(&self, node: usize, partition: usize, directory: &str) {
        eventually("the replica to be in one directory", async || {
            let [current, future] = self.places(node, "orders", partition).await;
            (current == [directory]
                && future.is_empty()
                && self.homes(node, partition) == [directory])
            .then_some(())
        })
        .await;
    }
}
