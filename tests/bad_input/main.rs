//! Bad input gets Kafka's error, or a closed connection and one log line, and harms no other client.

mod floods;
mod malformed;

use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

use bytes::Bytes;
use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{self, creatable, create_topics, text, topic_name};
use harness::{
    Batch, Client, Codec, Hotspool, ScratchDirectory, encode_request, frame, put_varint, wait_for,
};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeConfigsRequest, DescribeLogDirsRequest,
    DescribeTopicPartitionsRequest, FetchRequest, FindCoordinatorRequest, MetadataRequest,
    ProduceRequest,
};
use kafka_protocol::protocol::Request;

/// The default of `socket.request.max.bytes`.
const MAX_FRAME_BYTES: i32 = 100 << 20;

/// A broker, and a client that behaves well and stays connected throughout.
struct Scene {
    broker: Hotspool,
    bystander: Client,
    served: i64,
    directory: ScratchDirectory,
}

impl Scene {
    fn new() -> Self {
        let directory = ScratchDirectory::new().unwrap();
        let builder =
            Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), directory.path().join("data"));
        // On one shard, the bystander shares everything with the offender.
        let broker = builder.set("hotspool.shards", 1).start().unwrap();
        // The start's last log line comes after the broker has begun to serve.
        wait_for("the quorum's report", || {
            Ok(broker.stderr().contains("whose voters are").then_some(()))
        })
        .unwrap();
        let mut bystander = broker.client().unwrap();
        for topic in ["bystander", "target"] {
            bystander.create_topic(topic, 1, &[]).unwrap();
        }
        let mut scene = Self { broker, bystander, served: 0, directory };
        scene.assert_bystander_is_served();
        scene
    }

    fn assert_bystander_is_served(&mut self) {
        let batch = Batch::of([vec![self.served as u8; 200_000]]);
        assert_eq!(self.bystander.produce("bystander", 0, &batch).unwrap(), self.served);
        let fetched = self.bystander.consume("bystander", 0, self.served).unwrap();
        assert!(fetched.len() == 1 && fetched[0].records == batch.records);
        self.served += 1;
    }

    /// Checks that the offence closes its connection unanswered, with one log line that names the
    /// client and holds `cause`.
    fn assert_closes(&mut self, cause: &str, offence: impl FnOnce(&mut Client)) {
        let log_start = self.broker.stderr().len();
        let mut offender = self.broker.client().unwrap();
        let address = offender.stream().local_addr().unwrap().to_string();
        offence(&mut offender);
        assert_eq!(offender.receive_raw().unwrap(), None, "{cause}");
        self.assert_bystander_is_served();
        let log = wait_for(&format!("a log line about {cause:?}"), || {
            let log = self.broker.stderr().split_off(log_start);
            Ok(log.ends_with('\n').then_some(log))
        })
        .unwrap();
        assert!(
            log.lines().count() == 1 && log.contains(&address) && log.contains(cause),
            "{cause}: {log}"
        );
    }

    fn assert_bytes_close(&mut self, cause: &str, bytes: &[u8]) {
        self.assert_closes(cause, |offender| offender.send_raw(bytes).unwrap());
    }

    /// Checks that the records are refused, that none is kept, and that the connection stays open.
    fn assert_refuses(&mut self, expected: ResponseError, records: Option<Bytes>) {
        let mut offender = self.broker.client().unwrap();
        let mut request = requests::produce("target", [(0, Bytes::new())]);
        request.topic_data[0].partition_data[0].records = records;
        let reply = offender.call(12, &request).unwrap();
        assert_eq!(
            reply.responses[0].partition_responses[0].error_code,
            expected.code(),
            "{reply:?}"
        );
        assert_eq!(offender.consume("target", 0, 0).unwrap(), []);
        self.assert_bystander_is_served();
    }
}

fn payload<R: Request>(version: i16, request: &R) -> Vec<u8> {
    encode_request(version, 1, request).unwrap()
}

/// A frame whose last `dropped` bytes give way to `ending`.
fn ending_with(mut payload: Vec<u8>, dropped: usize, ending: &[u8]) -> Vec<u8> {
    payload.truncate(payload.len() - dropped);
    frame(&[&payload, ending].concat())
}

fn metadata_of(name: &str) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    MetadataRequest::default().with_topics(Some(vec![topic]))
}
