//! The expected values are those that Kafka 4.4 gives for the same settings.

use super::*;

fn find(all: Vec<Described>, name: &str) -> Described {
    all.into_iter().find(|described| described.name == name).unwrap()
}

fn chain(described: &Described) -> Vec<(&str, &str, Source)> {
    let synonyms = described.synonyms.iter();
    synonyms.map(|one| (&*one.name, one.value.as_deref().unwrap(), one.source)).collect()
}

#[test]
fn synonyms_run_from_the_strongest_source_to_the_default() {
    let config = broker("log.roll.hours=5")
        .with_dynamic(&settings("log.roll.ms=8"), &settings("log.roll.ms=07"));
    let own = find(describe_topic(&config, &settings("segment.ms=+05")), "segment.ms");
    let expected = [
        ("segment.ms", "5", Source::Topic),
        ("log.roll.ms", "07", Source::DynamicBroker),
        ("log.roll.ms", "8", Source::DynamicCluster),
        ("log.roll.hours", "5", Source::File),
        ("log.roll.hours", "168", Source::Default),
    ];
    assert_eq!(chain(&own), expected);
    assert_eq!((own.source, own.kind, own.read_only), (Source::Topic, Kind::Long, false));
    let inherited = find(describe_topic(&config, &Settings::new()), "segment.ms");
    assert_eq!((inherited.value.as_deref(), inherited.source), (Some("7"), Source::DynamicBroker));
    let hours = find(describe_broker(&config), "log.roll.hours");
    assert_eq!(chain(&hours), expected[3..]);
    assert!(hours.read_only);
}

#[test]
fn retention_in_larger_units_is_converted_but_not_shown_as_a_source() {
    for (file, value) in [
        ("log.retention.hours=100", "360000000"),
        ("log.retention.hours=1\nlog.retention.minutes=2", "120000"),
        ("log.retention.hours=-1", "-1"),
    ] {
        let retention = find(describe_topic(&broker(file), &Settings::new()), "retention.ms");
        assert_eq!(retention.value.as_deref(), Some(value));
        assert_eq!((retention.source, retention.synonyms), (Source::Default, vec![]));
    }
}

#[test]
fn values_are_printed_as_java_prints_them() {
    for (name, written, printed) in [
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("min.cleanable.dirty.ratio", "1e-4", "1.0E-4"),
        ("cleanup.policy", "compact , delete,compact", "compact,delete"),
        ("preallocate", " TRUE", "true"),
    ] {
        let own = Settings::from([(name.into(), written.into())]);
        assert_eq!(find(describe_topic(&broker(""), &own), name).value.as_deref(), Some(printed));
    }
}

#[test]
fn a_hidden_setting_shows_only_when_set() {
    let count = |own| describe_topic(&broker(""), &settings(own)).len();
    assert_eq!((count(""), count("internal.segment.bytes=100")), (37, 38));
}

#[test]
fn a_listener_s_setting_falls_back_on_the_broker_s() {
    let name = "listener.name.a.ssl.keystore.type";
    let described = find(describe_broker(&broker(&format!("{name}=PKCS12"))), name);
    let expected = [(name, "PKCS12", Source::File), ("ssl.keystore.type", "JKS", Source::Default)];
    assert_eq!(chain(&described), expected);
    assert!(described.read_only);
}

#[test]
fn documentation_says_when_a_setting_does_nothing() {
    let doc = |name| find(describe_broker(&broker("")), name).documentation().unwrap();
    assert_eq!(doc("log.retention.hours"), "The age at which segments are deleted.");
    assert!(doc("telemetry.max.bytes").ends_with(". It has no effect yet."));
}
