use harness::requests::text;
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use crate::suite::Session;

crate::scenarios![topics, brokers, other_resources];

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const ORDERS: Resource = (TOPIC, "orders");
pub const THIS_BROKER: Resource = (BROKER, "1");
pub const EVERY_BROKER: Resource = (BROKER, "");

/// Resources that this broker does not have.
pub const BAD_RESOURCES: [Resource; 5] =
    [(TOPIC, "missing"), (TOPIC, ".."), (TOPIC, ""), (BROKER, "2"), (BROKER, "one")];

/// With synonyms. No keys means every setting.
pub fn describe(resources: &[Resource], keys: &[&str]) -> DescribeConfigsRequest {
    let keys = (!keys.is_empty()).then(|| keys.iter().copied().map(text).collect());
    let resources = resources.iter().map(|(kind, name)| {
        DescribeConfigsResource::default()
            .with_resource_type(*kind)
            .with_resource_name(text(name))
            .with_configuration_keys(keys.clone())
    });
    DescribeConfigsRequest::default()
        .with_resources(resources.collect())
        .with_include_synonyms(true)
}

fn topics(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000"), ("cleanup.policy", "delete")]);
    let mut request = describe(&[ORDERS], &[]);
    session.ask_at_each("with synonyms", &request);
    session.ask_at_each("without synonyms", &request.clone().with_include_synonyms(false));
    session.ask_from(3, "with documentation", &request.clone().with_include_documentation(true));
    session.ask(
        "some keys",
        &describe(&[ORDERS], &["segment.ms", "no.such.setting", "flush.ms", "segment.ms"]),
    );
    session.ask("one topic twice", &describe(&[ORDERS, ORDERS], &["segment.ms"]));
    request.resources[0].configuration_keys = Some(vec![]);
    session.ask("an empty list of keys", &request);
}

fn brokers(session: &mut Session) {
    session.ask("every setting", &describe(&[THIS_BROKER], &[]));
    let keys = [
        "node.id",
        "broker.rack",
        "log.retention.ms",
        "log.dirs",
        "message.max.bytes",
        "ssl.key.password",
    ];
    session.ask_at_each("some keys", &describe(&[THIS_BROKER, EVERY_BROKER], &keys));
}

fn other_resources(session: &mut Session) {
    session.ask_at_each("bad resources", &describe(&BAD_RESOURCES, &[]));
    session.create("orders", 1, &[]);
    for (label, resource) in [
        ("an unknown type", (99, "orders")),
        ("another broker's loggers", (8, "2")),
        ("a client metrics subscription", (16, "all")),
        ("a group", (32, "readers")),
    ] {
        session.ask(label, &describe(&[ORDERS, resource], &["segment.ms"]));
    }
    session.ask("no resources", &describe(&[], &[]));
}
