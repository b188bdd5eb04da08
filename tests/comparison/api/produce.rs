use harness::{Batch, Codec, Record};
use kafka_protocol::messages::{MetadataRequest, ProduceRequest};

use crate::suite::{Session, noise};

crate::scenarios![
    every_version_and_codec,
    versions_advertised_but_refused,
    several_topics_and_partitions,
    acks,
    topic_compression,
    timestamps,
    timestamp_limits,
    size_limits,
    compacted_topic,
    too_few_replicas,
    transactional_id,
];

fn three_records() -> Batch {
    Batch::new([
        Record::new("first").key("key").header("trace", Some("7".into())).header("flag", None),
        Record::new("").at(Record::TIMESTAMP + 9),
        Record { value: None, ..Record::new("").key("gone").at(Record::TIMESTAMP - 9) },
    ])
}

fn every_version_and_codec(session: &mut Session) {
    session.create("orders", 1, &[]);
    for codec in Codec::ALL {
        let request = session.produce("orders", [(0, three_records().codec(codec).encode())]);
        session.ask_at_each(&format!("{codec:?}"), &request);
    }
    session.read_back("orders", 0);
}

fn versions_advertised_but_refused(session: &mut Session) {
    for version in 0..3 {
        // A null client id, acks=1, a timeout and no topics.
        let payload = [0, 0, 0, version, 0, 0, 0, 1, 255, 255, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0];
        session.ask_raw::<ProduceRequest>(version.into(), "an empty request", &payload);
    }
}

fn several_topics_and_partitions(session: &mut Session) {
    session.create("orders", 4, &[]);
    session.create("refunds", 2, &[]);
    let batch = three_records().encode();
    let to =
        |partitions: &[i32]| Vec::from_iter(partitions.iter().map(|index| (*index, batch.clone())));
    let mut request = session.produce("orders", to(&[3, 0, 4, -1, 1]));
    for topic in ["missing", "refunds"] {
        request.topic_data.extend(session.produce(topic, to(&[1, 0])).topic_data);
    }
    session.ask_at_each("known and unknown", &request);
    session.ask_at(12, "an illegal name", &session.produce("..", to(&[0])));
    session.ask_at(
        12,
        "an internal topic that is not there",
        &session.produce("__consumer_offsets", to(&[0])),
    );
    session.ask_at_each("no partitions", &session.produce("orders", []));
    session.ask_at_each("no topics", &request.with_topic_data(vec![]));
    session.create("repeated", 1, &[]);
    session.ask("one partition twice", &session.produce("repeated", to(&[0, 0])));
    let mut request = session.produce("orders", to(&[2]));
    request.topic_data.extend(session.produce("orders", to(&[3])).topic_data);
    session.ask("one topic twice", &request);
    request.topic_data.truncate(1);
    request.topic_data[0].topic_id = uuid::Uuid::nil();
    session.ask("the zero id", &request);
    (0..4).for_each(|partition| session.read_back("orders", partition));
}

fn acks(session: &mut Session) {
    session.create("orders", 1, &[]);
    let request = session.produce("orders", [(0, three_records().encode())]);
    for acks in [1, -1, 2, -2] {
        session.ask_at_each(&format!("acks={acks}"), &request.clone().with_acks(acks));
    }
    let compressed = session.produce("orders", [(0, three_records().codec(Codec::Zstd).encode())]);
    session.ask_at_each("acks=2 with zstd", &compressed.with_acks(2));
    session.ask(
        "acks=2 to no topic",
        &session.produce("missing", [(0, three_records().encode())]).with_acks(2),
    );
    for version in session.versions::<ProduceRequest>() {
        session.send_unanswered(version, &request.clone().with_acks(0));
        session.ask_at(version, "after acks=0", &request);
    }
    session.read_back("orders", 0);

    let miscounted = Batch { record_count: 7, ..three_records() };
    for (label, topic, batch) in
        [("no topic", "missing", three_records()), ("a bad batch", "orders", miscounted)]
    {
        session.send_unanswered(12, &session.produce(topic, [(0, batch.encode())]).with_acks(0));
        session.receive::<MetadataRequest>(12, &format!("after acks=0 with {label}"));
    }
}

fn topic_compression(session: &mut Session) {
    let large = Batch::of((0..300).map(|seed| noise(seed, 100).repeat(7)));
    for stored in ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"] {
        session.create(stored, 1, &[("compression.type", stored)]);
        for codec in Codec::ALL {
            for mut batch in [three_records(), large.clone()] {
                // So that a batch which the broker rewrote cannot equal another that was sent.
                batch.records[0].key = Some(format!("{codec:?} into {stored}").into());
                session.append(&format!("{codec:?} into {stored}"), stored, 0, &batch.codec(codec));
            }
        }
        let idempotent = three_records().codec(Codec::Gzip).producer(1_000_000, 3, 0);
        session.append("idempotent", stored, 0, &idempotent);
        session.read_back(stored, 0);
    }
    session.ask_at(
        3,
        "an old client, a zstd topic",
        &session.produce("zstd", [(0, three_records().encode())]),
    );
}

fn timestamps(session: &mut Session) {
    for (topic, timestamp_type, compression) in [
        ("created", "CreateTime", "producer"),
        ("appended", "LogAppendTime", "producer"),
        ("created-lz4", "CreateTime", "lz4"),
        ("appended-lz4", "LogAppendTime", "lz4"),
    ] {
        let settings =
            [("message.timestamp.type", timestamp_type), ("compression.type", compression)];
        session.create(topic, 1, &settings);
        for codec in [Codec::None, Codec::Gzip] {
            let batch = three_records().codec(codec);
            let at = |time| Batch::new([Record::new("value").at(time)]).codec(codec);
            for (label, batch) in [
                ("as it should be", batch.clone()),
                ("no max timestamp", Batch { max_timestamp: -1, ..batch.clone() }),
                (
                    "a max timestamp too high",
                    Batch { max_timestamp: Record::TIMESTAMP + 99, ..batch.clone() },
                ),
                ("a base timestamp of no record", Batch { base_timestamp: 5, ..batch.clone() }),
                ("no timestamps", at(-1)),
                ("the year 2200", at(7_258_118_400_000)),
                ("marked LogAppendTime", Batch { flags: Batch::LOG_APPEND_TIME, ..batch }),
            ] {
                session.append(&format!("{topic}, {codec:?}, {label}"), topic, 0, &batch);
            }
        }
        session.read_back(topic, 0);
        session.append(
            &format!("{topic}, before 1970"),
            topic,
            0,
            &Batch::new([Record::new("value").at(-5000)]),
        );
    }
    session.ask_at_each(
        "the append time",
        &session.produce("appended", [(0, three_records().encode())]),
    );
}

fn timestamp_limits(session: &mut Session) {
    let thirty_years = "946080000000";
    let limits = [
        ("message.timestamp.before.max.ms", thirty_years),
        ("message.timestamp.after.max.ms", "0"),
    ];
    session.create("strict", 1, &limits);
    for codec in [Codec::None, Codec::Lz4] {
        let times = [Record::TIMESTAMP, 0, -1, 7_258_118_400_000, Record::TIMESTAMP];
        let batch = Batch::new(times.map(|time| Record::new("value").at(time))).codec(codec);
        let request = session.produce("strict", [(0, batch.encode())]);
        session.ask_at_each(&format!("{codec:?}, too old and too new"), &request);
        session.append("within the limits", "strict", 0, &three_records().codec(codec));
    }
}

fn size_limits(session: &mut Session) {
    let of_size = |size: usize| {
        let mut batches = (size - 80..).map(|value_bytes| Batch::of([noise(1, value_bytes)]));
        batches.find(|batch| batch.encode().len() == size).unwrap()
    };
    session.create("default", 1, &[]);
    session.append("the default limit", "default", 0, &of_size(1_048_588));
    session.append("a byte over it", "default", 0, &of_size(1_048_589));
    session.read_back("default", 0);

    session.create("small", 1, &[("max.message.bytes", "1000")]);
    session.append("the limit", "small", 0, &of_size(1000));
    session.ask_at_each("a byte over it", &session.produce("small", [(0, of_size(1001).encode())]));
    let shrinking = Batch::of([vec![0; 50_000]]).codec(Codec::Gzip);
    session.append("over it before compression", "small", 0, &shrinking);

    session.create(
        "plain",
        1,
        &[("max.message.bytes", "1000"), ("compression.type", "uncompressed")],
    );
    session.append("over it once decompressed", "plain", 0, &shrinking);
    session.create("packed", 1, &[("max.message.bytes", "1000"), ("compression.type", "gzip")]);
    session.append("under it once compressed", "packed", 0, &shrinking.codec(Codec::None));

    session.create("narrow", 1, &[("max.message.bytes", "5000000"), ("segment.bytes", "1048576")]);
    session.append("as large as a segment", "narrow", 0, &of_size(1_048_576));
    session.append("larger than a segment", "narrow", 0, &of_size(1_048_577));
}

fn compacted_topic(session: &mut Session) {
    for (topic, policy) in [("compacted", "compact"), ("both", "compact,delete")] {
        session.create(topic, 1, &[("cleanup.policy", policy)]);
        for codec in [Codec::None, Codec::Zstd] {
            let keyless =
                Batch::new([Record::new("a").key("k"), Record::new("b"), Record::new("c")]);
            let request = session.produce(topic, [(0, keyless.codec(codec).encode())]);
            session.ask_from(7, &format!("{codec:?}, keyless"), &request);
            let empty_key = Batch::new([Record::new("a").key("")]).codec(codec);
            session.append("an empty key", topic, 0, &empty_key);
            let late = Record::new("b").key("k").at(7_258_118_400_000);
            session.append(
                "keyless, then too new",
                topic,
                0,
                &Batch::new([Record::new("a"), late]).codec(codec),
            );
        }
    }
}

fn too_few_replicas(session: &mut Session) {
    session.create("careful", 1, &[("min.insync.replicas", "2")]);
    let request = session.produce("careful", [(0, three_records().encode())]);
    session.ask("acks=all", &request);
    session.ask("acks=1", &request.with_acks(1));
    session.read_back("careful", 0);
}

fn transactional_id(session: &mut Session) {
    session.create("orders", 1, &[]);
    let request = session.produce("orders", [(0, three_records().encode())]);
    let id = harness::requests::text("payments");
    session.ask_at_each("with a plain batch", &request.with_transactional_id(Some(id.into())));
    let batch = Batch { flags: Batch::TRANSACTIONAL, ..three_records().producer(1_000_000, 0, 0) };
    session.ask_at_each(
        "a transactional batch without one",
        &session.produce("orders", [(0, batch.encode())]),
    );
}
