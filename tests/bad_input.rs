//! Bad input gets Kafka's error, or a closed connection and one log line, and harms no other client.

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

#[test]
fn another_protocol_on_the_port_is_named() {
    let mut scene = Scene::new();
    for start in ["GET / HTTP/1.1", "POST /metrics HTTP/1.1", "HEAD / HTTP/1.0", "PRI * HTTP/2.0"] {
        scene.assert_bytes_close("HTTP", format!("{start}\r\nHost: localhost\r\n\r\n").as_bytes());
    }
    let client_hello = [&[0x16, 3, 1, 0, 200, 1, 0, 0, 196, 3, 3][..], &[7; 194]].concat();
    scene.assert_bytes_close("TLS", &client_hello);
    scene.assert_bytes_close("socket.request.max.bytes", b"SSH-2.0-OpenSSH_9.2\r\n");
}

#[test]
fn an_impossible_size_closes_the_connection_before_the_frame_is_read() {
    let mut scene = Scene::new();
    for size in [MAX_FRAME_BYTES + 1, i32::MAX] {
        scene.assert_bytes_close("socket.request.max.bytes", &size.to_be_bytes());
    }
    for size in [0, 3, -1, i32::MIN] {
        scene.assert_bytes_close("too short", &size.to_be_bytes());
    }
    let api_versions =
        [&(1_i32 << 20).to_be_bytes()[..], &ApiVersionsRequest::KEY.to_be_bytes()].concat();
    scene.assert_bytes_close("for that API", &api_versions);
}

#[test]
fn a_cut_frame_is_not_applied() {
    let mut scene = Scene::new();
    for value_bytes in [10, 500_000] {
        let batch = Batch::of([vec![1; value_bytes]]).encode();
        let whole = frame(&payload(12, &requests::produce("target", [(0, batch)])));
        for kept in [2, 4, 9, whole.len() - 1] {
            scene.assert_closes("in the middle of a request", |offender| {
                offender.send_raw(&whole[..kept]).unwrap();
                offender.stream().shutdown(Shutdown::Write).unwrap();
            });
        }
        scene.assert_bytes_close("malformed", &frame(&whole[4..whole.len() - 20]));
    }
    assert_eq!(scene.bystander.consume("target", 0, 0).unwrap(), []);
}

#[test]
fn an_api_or_version_that_is_not_served_closes_the_connection() {
    let mut scene = Scene::new();
    for (key, version) in [(i16::MAX, 0_i16), (-1, 0), (4, 0), (0, 2), (1, 3), (3, 99), (3, -1)] {
        let header = [&key.to_be_bytes()[..], &version.to_be_bytes(), &[0; 20]].concat();
        scene.assert_bytes_close("not served", &frame(&header));
    }
}

#[test]
fn a_count_or_length_that_lies_closes_the_connection_and_takes_no_memory() {
    let mut scene = Scene::new();
    let before = scene.broker.peak_memory_bytes().unwrap();
    let (huge, huge_varint) = (i32::MAX.to_be_bytes(), [0xff, 0xff, 0xff, 0xff, 0x07]);
    let no_partitions = requests::produce("target", []);
    for lie in [
        ending_with(payload(1, &MetadataRequest::default()), 4, &huge),
        ending_with(payload(1, &MetadataRequest::default()), 4, &[0, 0, 0, 1, 0x7f, 0xff]),
        ending_with(payload(12, &MetadataRequest::default()), 4, &huge_varint),
        ending_with(payload(12, &MetadataRequest::default()), 4, &[0xff; 12]),
        ending_with(payload(12, &MetadataRequest::default()), 1, &huge_varint),
        ending_with(
            payload(12, &MetadataRequest::default()),
            1,
            &[&[1, 9][..], &huge_varint].concat(),
        ),
        ending_with(payload(3, &ProduceRequest::default()), 4, &huge),
        ending_with(payload(3, &no_partitions), 4, &huge),
        ending_with(payload(3, &requests::produce("target", [(0, Bytes::new())])), 4, &huge),
        ending_with(payload(12, &no_partitions), 3, &huge_varint),
        ending_with(payload(4, &FetchRequest::default()), 4, &huge),
        ending_with(payload(4, &requests::fetch("target", [])), 4, &huge),
        ending_with(payload(1, &requests::list_offsets("target", [])), 4, &huge),
        ending_with(payload(2, &create_topics([])), 9, &huge),
        ending_with(payload(0, &ApiVersionsRequest::default()), 9, &[0x7f, 0xff]),
    ] {
        scene.assert_bytes_close("request", &lie);
    }
    assert!(scene.broker.peak_memory_bytes().unwrap() < before + (64 << 20));
}

#[test]
fn a_damaged_batch_is_refused() {
    let mut scene = Scene::new();
    for codec in Codec::ALL {
        let mut batch = Batch::of(["value"]).codec(codec).encode().to_vec();
        *batch.last_mut().unwrap() ^= 1;
        scene.assert_refuses(ResponseError::CorruptMessage, Some(batch.into()));
    }
    let miscounted =
        Batch { record_count: i32::MAX, last_offset_delta: i32::MAX - 1, ..Batch::of(["value"]) };
    scene.assert_refuses(ResponseError::InvalidRecord, Some(miscounted.encode()));
    scene.assert_refuses(ResponseError::InvalidRecord, None);
}

#[test]
fn a_batch_that_expands_without_end_is_refused_in_bounded_memory() {
    let mut scene = Scene::new();
    // The start of one record whose value is 2 GB long, then as many zeros as are cheap to make.
    let mut start = Vec::new();
    [2_000_000_011, 0, 0, 0, -1, 2_000_000_000]
        .iter()
        .for_each(|field| put_varint(&mut start, *field));
    for codec in [Codec::Zstd, Codec::Gzip, Codec::Lz4] {
        let body = match codec {
            Codec::Zstd => {
                [codec.compress(&start), codec.compress(&[0; 1 << 20]).repeat(1900)].concat()
            }
            _ => codec.compress(&[start.clone(), vec![0; 200 << 20]].concat()),
        };
        let batch = Batch::of([""]).codec(codec).encode_with_body(&body);
        assert!(batch.len() < 1 << 20, "{codec:?} must pass max.message.bytes");
        scene.assert_refuses(ResponseError::MessageTooLarge, Some(batch));
    }
    let claims_two_gigabytes = [0xff, 0xff, 0xff, 0xff, 0x07, 0, 0];
    let batch = Batch::of([""]).codec(Codec::BareSnappy).encode_with_body(&claims_two_gigabytes);
    scene.assert_refuses(ResponseError::UnknownServerError, Some(batch));
    assert!(scene.broker.peak_memory_bytes().unwrap() < 512 << 20);
}

#[test]
fn a_topic_name_cannot_be_a_path() {
    let mut scene = Scene::new();
    let outside = scene.directory.path().join("outside").display().to_string();
    for name in ["..", ".", "", "../outside", &outside, "a/b", "a\0b", "a\nb", &"n".repeat(250)] {
        let (client, invalid) = (&mut scene.bystander, ResponseError::InvalidTopicException);
        let error = client.create_topic(name, 1, &[]).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&invalid), "{name:?}");
        assert_eq!(
            client.call(12, &metadata_of(name)).unwrap().topics[0].error_code,
            invalid.code()
        );
        let error = client.produce(name, 0, &Batch::of(["value"])).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&ResponseError::UnknownTopicOrPartition));
    }
    assert_eq!(std::fs::read_dir(scene.directory.path()).unwrap().count(), 1);
    scene.assert_bystander_is_served();
}

#[test]
fn a_clients_text_cannot_forge_a_log_line() {
    let mut scene = Scene::new();
    let forged = "x\nERROR forged\n";
    // With acks=0, an error can only be told by closing the connection.
    let request = requests::produce(forged, [(0, Batch::of(["value"]).encode())]).with_acks(0);
    scene.assert_closes("acks=0", |offender| offender.send_unanswered(12, &request).unwrap());
    let client_id = [&[0, forged.len() as u8], forged.as_bytes()].concat();
    scene.assert_bytes_close(
        "malformed",
        &frame(&[&[0, 3, 0, 1, 0, 0, 0, 1][..], &client_id].concat()),
    );
}

#[test]
fn requests_before_a_bad_one_are_applied_and_those_after_it_are_not() {
    let mut scene = Scene::new();
    let good =
        frame(&payload(12, &requests::produce("target", [(0, Batch::of(["value"]).encode())])));
    scene.assert_closes("malformed", |offender| {
        let bad = ending_with(payload(1, &MetadataRequest::default()), 4, &[]);
        offender.send_raw(&[&good[..], &bad, &good].concat()).unwrap();
        assert!(offender.receive_raw().unwrap().is_some());
    });
    assert_eq!(scene.bystander.consume("target", 0, 0).unwrap().len(), 1);
}

#[test]
fn clients_that_announce_large_frames_and_stall_hold_up_nobody() {
    let mut scene = Scene::new();
    let start = payload(12, &ProduceRequest::default());
    let mut stalled = Vec::new();
    // Together far more than the broker's memory, with small ones to fill any gap.
    for size in [15_i32 << 20, 10 << 20, 1 << 20, 100 << 10] {
        for _ in 0..30 {
            let mut offender = scene.broker.client().unwrap();
            offender.send_raw(&[&size.to_be_bytes()[..], &start].concat()).unwrap();
            stalled.push(offender);
        }
        scene.assert_bystander_is_served();
    }
}

#[test]
fn clients_that_never_read_their_replies_hold_up_nobody() {
    let mut scene = Scene::new();
    scene.bystander.produce("target", 0, &Batch::of([vec![7; 1_000_000]])).unwrap();
    let fetch = frame(&payload(12, &requests::fetch("target", [(0, 0)])));
    let topic =
        DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text("target"));
    let topics = vec![topic.with_configuration_keys(None); 100];
    let describe = frame(&payload(4, &DescribeConfigsRequest::default().with_resources(topics)));
    let mut deaf = Vec::new();
    for request in [&fetch, &describe].repeat(4) {
        let offender = scene.broker.client().unwrap();
        offender.set_timeout(Duration::from_millis(200)).unwrap();
        // The write ends early once the broker stops reading, as it should.
        let _ = offender.stream().write(&request.repeat(2000));
        deaf.push(offender);
    }
    // More than the tail cache holds, while the unsent replies still refer to it.
    (0..1500).for_each(|_| scene.assert_bystander_is_served());
    assert!(scene.broker.peak_memory_bytes().unwrap() < 512 << 20);
}

#[test]
fn consumers_stalled_at_different_places_cannot_pin_the_whole_log() {
    let mut scene = Scene::new();
    let mut stalled = Vec::new();
    for round in 0..16 {
        for _ in 0..40 {
            scene.bystander.produce("target", 0, &Batch::of([vec![7; 1_000_000]])).unwrap();
        }
        let mut fetch = requests::fetch("target", [(0, 40 * round)]).with_max_bytes(i32::MAX);
        fetch.topics[0].partitions[0].partition_max_bytes = i32::MAX;
        let mut offender = scene.broker.client().unwrap();
        offender.send(12, &fetch).unwrap();
        stalled.push(offender);
        scene.assert_bystander_is_served();
    }
    assert!(scene.broker.peak_memory_bytes().unwrap() < 384 << 20);
}

#[test]
fn a_producer_that_never_reads_takes_no_memory_for_its_next_request() {
    let mut scene = Scene::new();
    let unknown = (1..=50_000).map(|partition| (partition, Bytes::new()));
    let produce = frame(&payload(9, &requests::produce("target", unknown)));
    let large = frame(&[payload(12, &MetadataRequest::default()), vec![0; 15 << 20]].concat());
    let offender = scene.broker.client().unwrap();
    offender.set_timeout(Duration::from_secs(1)).unwrap();
    // The write ends early once the broker stops reading, as it should.
    let _ = offender.stream().write(&[produce.repeat(6), large].concat());

    let names = (0..10_000).map(|number| Some(topic_name(&format!("unknown-{number}"))));
    let topics = names.map(|name| MetadataRequestTopic::default().with_name(name)).collect();
    let request =
        MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
    assert_eq!(scene.bystander.call(12, &request).unwrap().topics.len(), 10_000);
    scene.assert_bystander_is_served();
}

#[test]
fn a_flood_of_producer_ids_locks_no_one_out_of_other_partitions() {
    let mut scene = Scene::new();
    let mut offender = scene.broker.client().unwrap();
    let is_refused = |round: i64| {
        let ids = round * 10_000..(round + 1) * 10_000;
        let batches = ids.map(|id| (0, Batch::of(["x"]).producer(1_000_000 + id, 0, 0).encode()));
        let reply = offender.call(9, &requests::produce("target", batches)).unwrap();
        let last = reply.responses[0].partition_responses.last().unwrap();
        last.error_code == ResponseError::ThrottlingQuotaExceeded.code()
    };
    assert!((0..30).any(is_refused), "the producers of a shard are limited");
    scene.bystander.create_topic("other", 1, &[]).unwrap();
    let id = scene.bystander.producer_id().unwrap();
    assert_eq!(
        scene.bystander.produce("other", 0, &Batch::of(["y"]).producer(id, 0, 0)).unwrap(),
        0
    );
}

#[test]
fn what_no_record_of_a_group_can_hold_is_refused() {
    let mut scene = Scene::new();
    let (client, long) = (&mut scene.bystander, "x".repeat(40_000));
    let (member, of_long_group) = (ClassicMember::of("readers"), ClassicMember::of(&long));
    client.await_group("readers", |_| true).unwrap();
    for (member, error) in [
        (of_long_group.clone(), ResponseError::InvalidGroupId),
        (member.clone().instance(&long), ResponseError::InvalidRequest),
        (ClassicMember { protocols: vec!["range"; 101], ..member }, ResponseError::InvalidRequest),
    ] {
        assert_eq!(client.call(9, &member.join()).unwrap().error_code, error.code());
    }
    let reply = client.call(9, &of_long_group.commit("target", [(0, 1)])).unwrap();
    assert_eq!(reply.topics[0].partitions[0].error_code, ResponseError::InvalidGroupId.code());
    let reply = client.call(5, &describe_groups(&["readers"; 1000])).unwrap();
    assert_eq!(reply.groups.len(), 1, "repeats would multiply the reply");
}

#[test]
fn joins_that_wait_keep_no_other_request_out() {
    let mut scene = Scene::new();
    scene.bystander.await_group("readers", |_| true).unwrap();
    ClassicMember::of("readers").lead(&mut scene.bystander, b"all").unwrap();
    // Together they exceed the shard's memory for requests.
    let bulky = ClassicMember { metadata: vec![0; 1 << 20].into(), ..ClassicMember::of("readers") };
    let mut waiting = [(); 6].map(|()| scene.broker.client().unwrap());
    waiting.iter_mut().for_each(|client| client.send(3, &bulky.join()).unwrap());
    scene.bystander.await_group("readers", |group| group.members.len() == 7).unwrap();
    scene.assert_bystander_is_served();
}

/// Each request at its oldest and its newest version.
fn oldest_and_newest<R: Request>(request: R) -> [Vec<u8>; 2] {
    [R::VERSIONS.min, R::VERSIONS.max].map(|version| payload(version, &request))
}

#[test]
fn no_single_damaged_byte_stops_the_broker() {
    let mut scene = Scene::new();
    let topic_id = scene.bystander.call(12, &metadata_of("target")).unwrap().topics[0].topic_id;
    let mut produce = requests::produce("target", [(0, Batch::of(["value"]).encode())]);
    let mut fetch = requests::fetch("target", [(0, 0)]);
    (produce.topic_data[0].topic_id, fetch.topics[0].topic_id) = (topic_id, topic_id);
    scene.bystander.await_group("readers", |_| true).unwrap();
    let member = ClassicMember::of("readers").lead(&mut scene.bystander, b"all").unwrap();
    let mut commit = member.commit("target", [(0, 1)]);
    commit.topics[0].topic_id = topic_id;
    let payloads = [
        oldest_and_newest(commit),
        oldest_and_newest(member.heartbeat()),
        oldest_and_newest(member.sync(&[(&member, b"all")])),
        oldest_and_newest(member.with_id("unknown").join()),
        oldest_and_newest(describe_groups(&["readers"])),
        oldest_and_newest(produce),
        oldest_and_newest(fetch.with_session_epoch(0)),
        oldest_and_newest(requests::list_offsets("target", [(0, 5)])),
        oldest_and_newest(metadata_of("target")),
        oldest_and_newest(create_topics([creatable("new", 1, &[("segment.ms", "5")])])),
        oldest_and_newest(ApiVersionsRequest::default()),
        oldest_and_newest(FindCoordinatorRequest::default()),
        oldest_and_newest(DescribeLogDirsRequest::default()),
        oldest_and_newest(DescribeTopicPartitionsRequest::default()),
    ];
    let mut offender = scene.broker.client().unwrap();
    for payload in payloads.as_flattened() {
        // The API key stays, so that no request turns into one that deletes.
        for (position, byte) in
            (2..payload.len()).flat_map(|at| [0, 0x7f, 0x80, 0xff].map(|byte| (at, byte)))
        {
            let mut damaged = payload.clone();
            damaged[position] = byte;
            offender.send_raw(&frame(&damaged)).unwrap();
            if offender.receive_raw().unwrap().is_none() {
                offender = scene.broker.client().unwrap();
            }
        }
        scene.assert_bystander_is_served();
    }
    scene.broker.stop().unwrap();
}
