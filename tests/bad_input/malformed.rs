//! Frames, batches and names that are not what they should be.

use super::*;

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
