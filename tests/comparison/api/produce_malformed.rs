//! Produce requests whose batches break the format's rules.

use bytes::Bytes;
use harness::{Batch, Codec, Record, put_varint, reseal};

use crate::suite::Session;

crate::scenarios![
    record_sets,
    headers,
    records,
    compressed_bodies,
    one_bad_partition_among_good_ones
];

fn good() -> Batch {
    Batch::of(["one", "two", "three"])
}

/// Sends each case to a partition of its own, and compares what was kept of it.
fn try_each(session: &mut Session, topic: &str, cases: Vec<(&str, Bytes)>) {
    session.create(topic, cases.len() as i32, &[]);
    for (partition, (label, records)) in (0..).zip(cases) {
        let label = format!("{topic}: {label}");
        session.ask(&label, &session.produce(topic, [(partition, records)]));
        session.append(&format!("{label}, then a good batch"), topic, partition, &good());
    }
}

fn patched(position: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = good().encode().to_vec();
    batch[position..position + bytes.len()].copy_from_slice(bytes);
    batch
}

fn resealed(mut batch: Vec<u8>) -> Bytes {
    reseal(&mut batch);
    batch.into()
}

fn record_sets(session: &mut Session) {
    let whole = good().encode();
    let with_length = |length: i32| Bytes::from(patched(8, &length.to_be_bytes()));
    let cases = vec![
        ("empty", Bytes::new()),
        ("five bytes", whole.slice(..5)),
        ("a cut header", whole.slice(..40)),
        ("a cut record", whole.slice(..whole.len() - 1)),
        ("two batches", whole.repeat(2).into()),
        ("a batch and five bytes", [&whole[..], &whole[..5]].concat().into()),
        ("a batch and a cut one", [&whole[..], &whole[..70]].concat().into()),
        ("a batch and zeros", [&whole[..], &[0; 30]].concat().into()),
        ("a negative length", with_length(-1)),
        ("a length of nothing", with_length(0)),
        ("a length within the header", with_length(20)),
        ("the greatest length", with_length(i32::MAX)),
        ("a bad CRC", patched(17, &[0; 4]).into()),
        ("a changed value", patched(68, b"?").into()),
    ];
    try_each(session, "sets", cases);
    session.ask_at_each("a bad CRC", &session.produce("sets", [(0, patched(17, &[0; 4]).into())]));
    session.read_back("sets", 5);
}

fn headers(session: &mut Session) {
    for (topic, codec) in [("plain", Codec::None), ("gzip", Codec::Gzip)] {
        let good = || good().codec(codec);
        let cases = [
            ("a leader epoch", Batch { leader_epoch: 42, ..good() }),
            ("an unused attribute", Batch { flags: 1 << 9, ..good() }),
            ("a delete horizon", Batch { flags: Batch::DELETE_HORIZON, ..good() }),
            ("a sequence and no producer", good().producer(-1, -1, 5)),
            ("a base offset", Batch { base_offset: 42, ..good() }),
            ("a negative base offset", Batch { base_offset: -1, ..good() }),
            ("magic 0", Batch { magic: 0, ..good() }),
            ("magic 1", Batch { magic: 1, ..good() }),
            ("magic 3", Batch { magic: 3, ..good() }),
            ("a negative magic", Batch { magic: -1, ..good() }),
            ("a control batch", Batch { flags: Batch::CONTROL, ..good() }),
            ("no records", Batch::new([]).codec(codec)),
            ("a count of none", Batch { record_count: 0, ..good() }),
            ("a negative count", Batch { record_count: -1, ..good() }),
            ("a count above the offsets", Batch { record_count: 4, ..good() }),
            ("offsets above the count", Batch { last_offset_delta: 3, ..good() }),
            ("both above the records", Batch { record_count: 4, last_offset_delta: 3, ..good() }),
            ("both below the records", Batch { record_count: 2, last_offset_delta: 1, ..good() }),
            (
                "the greatest count",
                Batch { record_count: i32::MAX, last_offset_delta: i32::MAX - 1, ..good() },
            ),
            ("a producer and no sequence", good().producer(1_000_000, 0, -1)),
            ("a producer and no epoch", good().producer(1_000_000, -1, 0)),
            ("a producer below -1", good().producer(-2, 0, 0)),
        ];
        try_each(session, topic, cases.map(|(label, batch)| (label, batch.encode())).into());
        (0..4).for_each(|partition| session.read_back(topic, partition));
    }
    try_each(
        session,
        "codecs",
        vec![("codec 5", resealed(patched(22, &[5]))), ("codec 7", resealed(patched(22, &[7])))],
    );
}

fn records(session: &mut Session) {
    // Attributes, timestamp delta and offset delta come first; then key, value and header count.
    let record = |size: i64, fields: &[i64]| {
        let mut bytes = Vec::new();
        [size, 0, 0, 0].iter().chain(fields).for_each(|field| put_varint(&mut bytes, *field));
        bytes
    };
    let with_deltas = |deltas: [i32; 3]| {
        let records = deltas.map(|offset_delta| Record { offset_delta, ..Record::new("value") });
        Batch { records: records.into(), ..good() }
    };
    for (topic, codec) in [("plain", Codec::None), ("lz4", Codec::Lz4)] {
        let holding =
            |body: Vec<u8>| Batch::of([""]).codec(codec).encode_with_body(&codec.compress(&body));
        let cases = vec![
            ("a gap in the offsets", with_deltas([0, 2, 3]).codec(codec).encode()),
            ("offsets that repeat", with_deltas([0, 0, 0]).codec(codec).encode()),
            (
                "record attributes",
                Batch::new([Record { attributes: 1, ..Record::new("") }]).codec(codec).encode(),
            ),
            (
                "a header key that is not UTF-8",
                Batch::new([Record::new("").header(vec![0xff], None)]).codec(codec).encode(),
            ),
            ("as it should be", holding(record(6, &[-1, -1, 0]))),
            ("a key length below -1", holding(record(6, &[-2, -1, 0]))),
            ("a size too small", holding(record(5, &[-1, -1, 0]))),
            ("a size too large", holding(record(7, &[-1, -1, 0]))),
            ("a negative size", holding(record(-1, &[-1, -1, 0]))),
            ("a byte after the fields", holding(record(7, &[-1, -1, 0, 0]))),
            ("a byte after the record", holding(record(6, &[-1, -1, 0, 0]))),
            ("a key past the end", holding(record(6, &[50, -1, 0]))),
            ("a value past the end", holding(record(6, &[-1, 50, 0]))),
            ("a negative header count", holding(record(6, &[-1, -1, -1]))),
            ("headers past the end", holding(record(6, &[-1, -1, 50]))),
            ("a null header key", holding(record(8, &[-1, -1, 1, -1, -1]))),
            ("a varint without end", holding(vec![0xff; 20])),
            ("no body", holding(vec![])),
        ];
        try_each(session, topic, cases);
    }
}

fn compressed_bodies(session: &mut Session) {
    for codec in &Codec::ALL[1..] {
        let batch = good().codec(*codec);
        let body = codec.compress(&batch.plain_body());
        let cases = vec![
            ("not compressed", batch.encode_with_body(&batch.plain_body())),
            ("empty", batch.encode_with_body(&[])),
            ("cut in half", batch.encode_with_body(&body[..body.len() / 2])),
        ];
        try_each(session, &format!("{codec:?}"), cases);
    }
}

fn one_bad_partition_among_good_ones(session: &mut Session) {
    session.create("orders", 3, &[]);
    let around = |bad: Vec<u8>| [(0, good().encode()), (1, bad.into()), (2, good().encode())];
    session.ask("a bad CRC", &session.produce("orders", around(patched(17, &[0; 4]))));
    session.ask("two batches", &session.produce("orders", around(good().encode().repeat(2))));
    (0..3).for_each(|partition| session.read_back("orders", partition));
    session
        .ask("good batches beside magic 3", &session.produce("orders", around(patched(16, &[3]))));
}
