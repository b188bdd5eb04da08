use harness::Batch;
use harness::requests::{creatable, create_topics, text};
use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};

use super::describe_configs::{
    BAD_RESOURCES, EVERY_BROKER, ORDERS, Resource, THIS_BROKER, describe,
};
use crate::suite::Session;

crate::scenarios![operations, values_of_every_topic_setting, layers, broker_settings, refusals];

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

pub fn alter(
    resources: &[Resource],
    changes: &[(i8, &str, Option<&str>)],
) -> IncrementalAlterConfigsRequest {
    let changes = changes.iter().map(|(operation, name, value)| {
        AlterableConfig::default()
            .with_config_operation(*operation)
            .with_name(text(name))
            .with_value(value.map(text))
    });
    let resources = resources.iter().map(|(kind, name)| {
        AlterConfigsResource::default()
            .with_resource_type(*kind)
            .with_resource_name(text(name))
            .with_configs(changes.clone().collect())
    });
    IncrementalAlterConfigsRequest::default().with_resources(resources.collect())
}

fn operations(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000")]);
    let policy = "cleanup.policy";
    for version in session.versions::<IncrementalAlterConfigsRequest>() {
        let request = alter(&[ORDERS], &[(SET, "segment.ms", Some("5"))]);
        session.ask_at(version, "validate only", &request.with_validate_only(true));
        for change in [
            (APPEND, policy, Some("compact")),
            (APPEND, policy, Some("compact,delete")),
            (SUBTRACT, policy, Some("delete,other")),
            (SUBTRACT, policy, Some("compact")),
            (SET, policy, Some("compact")),
            (DELETE, policy, None),
            (DELETE, policy, Some("unused")),
            (SUBTRACT, policy, Some("compact")),
            (DELETE, "no.such.setting", None),
        ] {
            session.ask_at(version, &format!("{change:?}"), &alter(&[ORDERS], &[change]));
            session
                .ask(&format!("after {change:?}"), &describe(&[ORDERS], &[policy, "segment.ms"]));
        }
    }
}

/// Tries the same values on every setting that a topic has.
fn values_of_every_topic_setting(session: &mut Session) {
    session.create("orders", 1, &[]);
    let settings =
        session.side().call(4, &describe(&[ORDERS], &[])).unwrap().results.remove(0).configs;
    let mut names: Vec<_> = settings.iter().map(|setting| setting.name.as_str()).collect();
    names.sort();
    let values = [
        "",
        " ",
        "-2",
        "-1",
        "0",
        "1",
        "+1",
        " 7 ",
        "0.5",
        "1e3",
        "0x10",
        "23",
        "1048575",
        "1048576",
        "2147483648",
        "9223372036854775807",
        "9223372036854775808",
        "true",
        "FALSE",
        "*",
        "0:1,1:1",
        "delete,delete",
        "Compact",
        "gzip",
        "GZIP",
        "LogAppendTime",
        "logappendtime",
    ];
    for value in values {
        let topics = names.iter().map(|name| creatable(name, 1, &[(name, value)]));
        // Version 4 leaves each topic's other settings out of the reply.
        session.ask_at(
            4,
            &format!("value {value:?}"),
            &create_topics(topics).with_validate_only(true),
        );
    }
}

/// A topic's own setting, then this broker's, then every broker's, then the default.
fn layers(session: &mut Session) {
    session.create("orders", 1, &[]);
    let layers = [
        (EVERY_BROKER, "message.max.bytes", "500"),
        (THIS_BROKER, "message.max.bytes", "2000"),
        (ORDERS, "max.message.bytes", "600"),
    ];
    for operation in [SET, DELETE] {
        for (resource, name, value) in layers {
            let label = format!("operation {operation} on {resource:?}");
            session.ask(&label, &alter(&[resource], &[(operation, name, Some(value))]));
            let keys = ["message.max.bytes", "max.message.bytes"];
            session.ask(&label, &describe(&[ORDERS, THIS_BROKER, EVERY_BROKER], &keys));
            session.append(&label, "orders", 0, &Batch::of([vec![0; 1000]]));
        }
    }
}

fn broker_settings(session: &mut Session) {
    let brokers = [THIS_BROKER, EVERY_BROKER];
    for (name, value) in [
        ("log.retention.ms", "-1"),
        ("log.retention.hours", "1"),
        ("log.segment.bytes", "5"),
        ("log.segment.bytes", "many"),
        ("num.io.threads", "9"),
        ("node.id", "2"),
        ("auto.create.topics.enable", "false"),
        ("no.such.setting", "1"),
    ] {
        let label = format!("{name}={value}");
        session.ask(&label, &alter(&brokers, &[(SET, name, Some(value))]));
        session.ask(&label, &describe(&brokers, &[name]));
        session.ask(&format!("delete {name}"), &alter(&brokers, &[(DELETE, name, None)]));
    }
}

fn refusals(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000")]);
    let good = (SET, "segment.ms", Some("1000"));
    session.ask_at_each("bad resources", &alter(&BAD_RESOURCES, &[good]));
    session.ask("unknown types", &alter(&[(0, "orders"), (99, "orders")], &[good]));
    session.ask("one resource twice", &alter(&[ORDERS, ORDERS], &[good]));
    for bad in [
        good,
        (SET, "no.such.setting", Some("1")),
        (SET, "flush.ms", Some("soon")),
        (SET, "flush.ms", None),
        (APPEND, "flush.ms", Some("1")),
        (APPEND, "cleanup.policy", Some("other")),
        (SUBTRACT, "no.such.setting", Some("1")),
        (9, "flush.ms", Some("1")),
    ] {
        session.ask(&format!("with {bad:?}"), &alter(&[ORDERS], &[good, bad]));
    }
    let lags =
        [(SET, "min.compaction.lag.ms", Some("9")), (SET, "max.compaction.lag.ms", Some("5"))];
    session.ask("settings that contradict each other", &alter(&[ORDERS], &lags));
    session.ask("no changes", &alter(&[ORDERS], &[]));
    session.ask("no resources", &alter(&[], &[]));
    session.ask("nothing has changed", &describe(&[ORDERS], &["segment.ms"]));
}
