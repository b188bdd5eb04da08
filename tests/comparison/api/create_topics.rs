use harness::requests::{creatable, create_topics};
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};

use crate::suite::Session;

crate::scenarios![every_version, validate_only, names, counts, assignments, settings];

fn every_version(session: &mut Session) {
    for version in session.versions::<CreateTopicsRequest>() {
        let request = create_topics([
            creatable(&format!("defaults-v{version}"), -1, &[]),
            creatable(&format!("chosen-v{version}"), 3, &[("segment.ms", "60000")])
                .with_replication_factor(1),
        ]);
        session.ask_at(version, "new", &request);
        session.ask_at(version, "again", &request);
    }
    session.ask("no topics", &create_topics([]));
    session.list_topics();
}

fn validate_only(session: &mut Session) {
    session.create("orders", 1, &[]);
    let request = create_topics([
        creatable("orders", 1, &[]),
        creatable("new", 2, &[]),
        creatable("none", 0, &[]),
    ]);
    session.ask_at_each("validate only", &request.with_validate_only(true));
    session.list_topics();
}

fn names(session: &mut Session) {
    session.create("a.b", 1, &[]);
    let (longest, too_long) = ("n".repeat(249), "n".repeat(250));
    let names = [
        "", ".", "..", "...", "../up", "a b", "é", "a\0", "A-z_0.9", "A.B", "a_b", &longest,
        &too_long,
    ];
    session.ask("legal and illegal", &create_topics(names.map(|name| creatable(name, 1, &[]))));
    for (label, names) in [
        ("one name twice", &["twice", "once", "twice"][..]),
        ("reserved", &["__cluster_metadata", "__mine"]),
        ("of Hotspool's own folders", &["journal", "metadata"]),
    ] {
        session.ask(label, &create_topics(names.iter().map(|name| creatable(name, 1, &[]))));
    }
    session.list_topics();
}

fn counts(session: &mut Session) {
    let counts = [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 2), (1, i16::MAX), (0, 0)];
    let topics = counts.map(|(partitions, replicas)| {
        creatable(&format!("{partitions}x{replicas}"), partitions, &[])
            .with_replication_factor(replicas)
    });
    session.ask_at_each("out of range", &create_topics(topics));
    session.ask(
        "too many partitions",
        &create_topics([creatable("huge", i32::MAX, &[]), creatable("small", 1, &[])]),
    );
    session.list_topics();
}

fn assigned(name: &str, partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = partitions.iter().map(|(index, brokers)| {
        let brokers = brokers.iter().map(|broker| (*broker).into()).collect();
        CreatableReplicaAssignment::default().with_partition_index(*index).with_broker_ids(brokers)
    });
    creatable(name, -1, &[]).with_assignments(assignments.collect())
}

fn assignments(session: &mut Session) {
    let topics = [
        assigned("in-any-order", &[(1, &[1]), (0, &[1])]),
        assigned("a-gap", &[(0, &[1]), (2, &[1])]),
        assigned("not-from-zero", &[(1, &[1])]),
        assigned("negative", &[(-1, &[1])]),
        assigned("unknown-broker", &[(0, &[2])]),
        assigned("broker-twice", &[(0, &[1, 1])]),
        assigned("partition-twice", &[(0, &[1]), (0, &[1])]),
        assigned("no-brokers", &[(0, &[])]),
        assigned("with-a-count", &[(0, &[1])]).with_num_partitions(1),
        assigned("with-a-factor", &[(0, &[1])]).with_replication_factor(1),
    ];
    session.ask("assignments", &create_topics(topics));
    session.list_topics();
}

fn settings(session: &mut Session) {
    let mut null_value = creatable("null-value", 1, &[("segment.ms", "")]);
    null_value.configs[0].value = None;
    let topics = [
        creatable("unknown", 1, &[("no.such.setting", "1")]),
        creatable("of-a-broker", 1, &[("log.segment.bytes", "2000000")]),
        creatable("bad-value", 1, &[("segment.ms", "soon")]),
        creatable("bad-value-and-count", 0, &[("segment.ms", "soon")]),
        creatable("twice", 1, &[("segment.ms", "1000"), ("segment.ms", "2000")]),
        creatable(
            "untidy",
            1,
            &[
                ("segment.ms", " 1000 "),
                ("preallocate", "FALSE"),
                ("cleanup.policy", "compact , delete"),
            ],
        ),
        null_value,
    ];
    session.ask("settings", &create_topics(topics));
    session.list_topics();
}
