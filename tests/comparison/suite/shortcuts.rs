//! Steps and requests that the scenarios of several APIs share.

use bytes::Bytes;
use harness::Batch;
use harness::requests::{self, creatable, create_topics, text};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest};
use uuid::Uuid;

use super::Session;

pub const NO_SUCH_TOPIC_ID: Uuid = Uuid::from_u128(0xdead);

/// As the brokers' settings have it.
pub const INTERNAL_PARTITIONS: i32 = 3;

pub fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("comparison"))
        .with_client_software_version(text("1.0"))
}

/// Bytes that do not compress, the same in every run.
pub fn noise(seed: u64, size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Session {
    /// Not compared.
    pub fn create(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let reply =
            self.side.call(7, &create_topics([creatable(name, partitions, settings)])).unwrap();
        assert_eq!(reply.topics[0].error_code, 0, "{reply:?}");
        self.settle();
    }

    /// Has the broker create an internal topic. Its coordinators may still be loading afterwards.
    pub fn create_internal(&mut self, name: &str) {
        let topic = MetadataRequestTopic::default().with_name(Some(requests::topic_name(name)));
        self.side.call(12, &MetadataRequest::default().with_topics(Some(vec![topic]))).unwrap();
        self.side.await_leaders(name, INTERNAL_PARTITIONS).unwrap();
        self.settle();
    }

    /// The id that a topic has, or last had.
    pub fn topic_id(&self, name: &str) -> Uuid {
        self.topic_ids.get(name).copied().unwrap_or(NO_SUCH_TOPIC_ID)
    }

    /// Holds both the topic's name and its id, so that it suits every version.
    pub fn produce(
        &self,
        topic: &str,
        batches: impl IntoIterator<Item = (i32, Bytes)>,
    ) -> ProduceRequest {
        let mut request = requests::produce(topic, batches);
        request.topic_data[0].topic_id = self.topic_id(topic);
        request
    }

    /// Holds both the topic's name and its id, so that it suits every version.
    pub fn fetch(
        &self,
        topic: &str,
        offsets: impl IntoIterator<Item = (i32, i64)>,
    ) -> FetchRequest {
        let mut request = requests::fetch(topic, offsets);
        request.topics[0].topic_id = self.topic_id(topic);
        request
    }

    /// Compares the reply to producing one batch.
    pub fn append(&mut self, label: &str, topic: &str, partition: i32, batch: &Batch) {
        self.ask(label, &self.produce(topic, [(partition, batch.encode())]));
    }

    /// Produces on the side connection, so that a fetch can wait on the main one meanwhile.
    pub fn append_aside(&mut self, topic: &str, partition: i32, batch: &Batch) {
        self.mapping.learn_request(&self.produce(topic, [(partition, batch.encode())]));
        self.side.produce(topic, partition, batch).unwrap();
    }

    /// Writes more than Hotspool's memory holds, so that what came before is read from the disk.
    pub fn fill_memory(&mut self) {
        self.create("filler", 4, &[]);
        if !self.is_kafka {
            let batch = Batch::of([vec![0; 1_000_000]]).encode();
            let request =
                requests::produce("filler", (0..4).map(|partition| (partition, batch.clone())));
            for _ in 0..70 {
                let reply = self.side.call(12, &request).unwrap();
                assert!(
                    reply.responses[0]
                        .partition_responses
                        .iter()
                        .all(|appended| appended.error_code == 0)
                );
            }
        }
    }

    /// Compares the list of all topics and their partitions.
    pub fn list_topics(&mut self) {
        self.ask("all topics", &MetadataRequest::default().with_topics(None));
    }

    /// Compares all that a partition holds.
    pub fn read_back(&mut self, topic: &str, partition: i32) {
        let mut request = self.fetch(topic, [(partition, 0)]);
        request.topics[0].partitions[0].partition_max_bytes = i32::MAX;
        self.ask(&format!("what {topic}-{partition} holds"), &request);
    }
}
