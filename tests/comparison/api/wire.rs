//! What holds for every API: headers, tagged fields and the order of replies.

use bytes::Bytes;
use harness::requests::{list_offsets, text};
use harness::{Batch, encode_request, wait_for};
use kafka_protocol::messages::{
    FetchRequest, ListOffsetsRequest, MetadataRequest, ProduceRequest, RequestHeader,
};
use kafka_protocol::protocol::Encodable;

use crate::suite::Session;

crate::scenarios![headers, malformed_requests, replies_in_order, applied_after_hanging_up];

const METADATA: i16 = 3;

fn headers(session: &mut Session) {
    let long_id = "c".repeat(i16::MAX as usize);
    for (version, header_version) in [(8, 1), (12, 2)] {
        for (label, correlation_id, client_id) in [
            ("a null client id", 0, None),
            ("an empty client id", -1, Some("")),
            ("an odd client id", i32::MIN, Some("é\n\0")),
            ("the longest client id", i32::MAX, Some(long_id.as_str())),
        ] {
            let mut payload = Vec::new();
            let header = RequestHeader::default()
                .with_request_api_key(METADATA)
                .with_request_api_version(version)
                .with_correlation_id(correlation_id)
                .with_client_id(client_id.map(text))
                .with_unknown_tagged_field(9, Bytes::from("header"));
            header.encode(&mut payload, header_version).unwrap();
            let body =
                MetadataRequest::default().with_unknown_tagged_field(300, Bytes::from("body"));
            body.encode(&mut payload, version).unwrap();
            session.ask_raw::<MetadataRequest>(version, label, &payload);
        }
    }
}

fn malformed_requests(session: &mut Session) {
    let good = encode_request(1, 7, &MetadataRequest::default()).unwrap();
    let (header, _) = good.split_at(good.len() - 4);
    let client_id = |id: &[u8]| [&good[..8], id, &[0; 4]].concat();
    for (label, payload) in [
        ("bytes after the body", [&good[..], b"more"].concat()),
        ("no body", header.to_vec()),
        ("a cut header", good[..6].to_vec()),
        ("an unknown API", [&[0x7f, 0], &good[2..]].concat()),
        ("a version too new", [&good[..2], &[0, 99], &good[4..]].concat()),
        ("a count that lies", [header, &[0x7f, 0xff, 0xff, 0xff]].concat()),
        ("a string past the end", [header, &[0, 0, 0, 1, 0, 9, b'a']].concat()),
        ("a null where none may be", [header, &[0, 0, 0, 1, 0xff, 0xff]].concat()),
        ("a client id that is not UTF-8", client_id(&[0, 1, 0xff])),
    ] {
        session.ask_raw::<MetadataRequest>(1, label, &payload);
    }
}

/// Each request sees the effects of those before it, and of none after it.
fn replies_in_order(session: &mut Session) {
    session.create("orders", 2, &[]);
    let batch = Batch::of(["value"]).encode();
    let produce = session.produce("orders", [(0, batch.clone()), (1, batch)]);
    let rounds = 0..4;
    for round in rounds.clone() {
        session.send(12, &produce);
        session.send(7, &list_offsets("orders", [(0, -1), (1, -1)]));
        session.send_unanswered(12, &produce.clone().with_acks(0));
        session.send(12, &session.fetch("orders", [(0, round * 2), (1, round * 2)]));
        session.send(12, &MetadataRequest::default());
    }
    for _ in rounds {
        session.receive::<ProduceRequest>(12, "pipelined");
        session.receive::<ListOffsetsRequest>(7, "behind a produce");
        session.receive::<FetchRequest>(12, "behind a produce with acks=0");
        session.receive::<MetadataRequest>(12, "behind a fetch");
    }
}

fn applied_after_hanging_up(session: &mut Session) {
    session.create("orders", 1, &[]);
    let produce = session.produce("orders", [(0, Batch::of(["value"]).encode())]).with_acks(0);
    (0..20).for_each(|_| session.send_unanswered(12, &produce));
    session.reconnect();
    wait_for("all 20 batches", || {
        Ok((session.side().consume("orders", 0, 0)?.len() == 20).then_some(()))
    })
    .unwrap();
    session.read_back("orders", 0);
}
