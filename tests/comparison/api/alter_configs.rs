use harness::requests::text;
use kafka_protocol::messages::AlterConfigsRequest;
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};

use super::describe_configs::{
    BAD_RESOURCES, EVERY_BROKER, ORDERS, Resource, THIS_BROKER, describe,
};
use crate::suite::Session;

crate::scenarios![replaces_a_topics_settings, replaces_a_brokers_settings, refusals];

pub fn replace(resources: &[Resource], settings: &[(&str, Option<&str>)]) -> AlterConfigsRequest {
    let settings = settings.iter().map(|(name, value)| {
        AlterableConfig::default().with_name(text(name)).with_value(value.map(text))
    });
    let resources = resources.iter().map(|(kind, name)| {
        AlterConfigsResource::default()
            .with_resource_type(*kind)
            .with_resource_name(text(name))
            .with_configs(settings.clone().collect())
    });
    AlterConfigsRequest::default().with_resources(resources.collect())
}

fn replaces_a_topics_settings(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000")]);
    let settings = describe(&[ORDERS], &["segment.ms", "max.message.bytes"]);
    for version in session.versions::<AlterConfigsRequest>() {
        let request = replace(&[ORDERS], &[("max.message.bytes", Some("500"))]);
        for (label, request) in [
            ("validate only", request.clone().with_validate_only(true)),
            ("another setting", request),
            ("no settings", replace(&[ORDERS], &[])),
        ] {
            session.ask_at(version, label, &request);
            session.ask(label, &settings);
        }
    }
}

fn replaces_a_brokers_settings(session: &mut Session) {
    let brokers = [THIS_BROKER, EVERY_BROKER];
    for settings in
        [&[("message.max.bytes", Some("500"))][..], &[("log.roll.ms", Some("60000"))], &[]]
    {
        session.ask(&format!("{settings:?}"), &replace(&[THIS_BROKER], settings));
        let shared = [settings, &[("min.insync.replicas", Some("1"))]].concat();
        session.ask(&format!("{shared:?}"), &replace(&[EVERY_BROKER], &shared));
        session.ask("afterwards", &describe(&brokers, &["message.max.bytes", "log.roll.ms"]));
    }
    session.ask("without min.insync.replicas", &replace(&[EVERY_BROKER], &[]));
    session.ask("a read-only setting", &replace(&brokers, &[("node.id", Some("2"))]));
}

fn refusals(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000")]);
    let good = ("segment.ms", Some("1000"));
    session.ask_at_each("bad resources", &replace(&BAD_RESOURCES, &[good]));
    for bad in
        [good, ("no.such.setting", Some("1")), ("flush.ms", Some("soon")), ("flush.ms", None)]
    {
        session.ask(&format!("with {bad:?}"), &replace(&[ORDERS], &[good, bad]));
    }
    session.ask("no resources", &replace(&[], &[]));
    session.ask("nothing has changed", &describe(&[ORDERS], &["segment.ms"]));
}
