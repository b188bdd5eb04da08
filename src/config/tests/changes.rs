use super::*;
use crate::types::limits::{MAX_SETTING_BYTES, MAX_SETTINGS_PER_RESOURCE};

fn operate(
    scope: Scope,
    current: &str,
    name: &str,
    operation: Operation,
) -> Result<Settings, ConfigError> {
    alter(scope, &settings(current), &Alteration::Incremental(vec![(name.into(), operation)]))
}

fn replace(scope: Scope, wanted: Settings) -> Result<Settings, ConfigError> {
    alter(scope, &settings("min.insync.replicas=2"), &Alteration::Replace(wanted))
}

#[test]
fn the_strongest_source_gives_a_topic_its_value() {
    let segment_ms =
        |broker: &BrokerConfig, own| TopicConfig::resolve(broker, &settings(own)).segment_ms;
    let (cluster, this_broker) = (settings("log.roll.ms=30"), settings("log.roll.ms=20"));
    let from_file = broker("log.roll.hours=2");
    let dynamic = from_file.with_dynamic(&cluster, &this_broker);
    assert_eq!(segment_ms(&from_file, ""), 7_200_000);
    assert_eq!(segment_ms(&from_file.with_dynamic(&cluster, &Settings::new()), ""), 30);
    assert_eq!(segment_ms(&dynamic, ""), 20);
    assert_eq!(segment_ms(&dynamic, "segment.ms=10"), 10);
    assert_eq!(
        segment_ms(&dynamic.with_dynamic(&Settings::new(), &Settings::new()), ""),
        7_200_000
    );
}

#[test]
fn a_dynamic_setting_reaches_the_broker_s_own_fields() {
    let cluster = settings("producer.id.expiration.ms=5");
    assert_eq!(broker("").with_dynamic(&cluster, &Settings::new()).producer_id_expiration_ms, 5);
}

#[test]
fn replacing_drops_other_settings_and_operations_keep_them() {
    let wanted = settings("segment.ms=1");
    assert_eq!(replace(Scope::Topic, wanted.clone()), Ok(wanted.clone()));
    let both = "segment.ms=1\nflush.ms=2";
    let set = operate(Scope::Topic, "segment.ms=1", "flush.ms", Operation::Set("2".into()));
    assert_eq!(set, Ok(settings(both)));
    assert_eq!(operate(Scope::Topic, both, "flush.ms", Operation::Delete), Ok(wanted));
    assert_eq!(operate(Scope::Topic, both, "unknown", Operation::Delete), Ok(settings(both)));
}

#[test]
fn lists_grow_and_shrink_from_their_default() {
    let name = "cleanup.policy";
    let policy = |current, operation| {
        operate(Scope::Topic, current, name, operation).map(|new| new[name].clone())
    };
    let append = |elements: &str| Operation::Append(elements.into());
    let subtract = |elements: &str| Operation::Subtract(elements.into());
    assert_eq!(policy("", append("compact")).unwrap(), "delete,compact");
    assert_eq!(
        policy("cleanup.policy=compact", append("delete, compact")).unwrap(),
        "compact,delete"
    );
    assert_eq!(policy("cleanup.policy=compact, delete", subtract("delete,x")).unwrap(), "compact");
    assert_eq!(policy("", subtract("delete")).unwrap(), "");
    assert!(policy("", append("")).is_err());
    let not_a_list = operate(Scope::Cluster, "", "log.roll.ms", append("1"));
    assert!(matches!(not_a_list, Err(ConfigError::InvalidConfig(_))));
}

#[test]
fn topic_settings_are_held_to_kafka_s_rules() {
    for good in [
        "compression.gzip.level=-1",
        "retention.bytes=-5",
        "preallocate=TRUE",
        "cleanup.policy=",
        "leader.replication.throttled.replicas=*",
        "leader.replication.throttled.replicas=1:2, 3:4",
    ] {
        assert_eq!(check_topic_settings(&settings(good)), Ok(()));
    }
    for bad in [
        "log.roll.ms=1",
        "segment.ms=",
        "segment.bytes=1048575",
        "segment.bytes=3000000000",
        "compression.type=GZIP",
        "compression.gzip.level=0",
        "cleanup.policy=compact,",
        "min.cleanable.dirty.ratio=1.1",
        "remote.storage.enable=true",
        "leader.replication.throttled.replicas=1:2,*",
        "min.compaction.lag.ms=10\nmax.compaction.lag.ms=5",
    ] {
        let refusal = check_topic_settings(&settings(bad));
        assert!(matches!(refusal, Err(ConfigError::InvalidConfig(_))), "{bad}");
    }
}

#[test]
fn a_broker_setting_changes_only_where_it_may() {
    for (line, for_cluster, for_broker) in [
        ("log.roll.ms=1", true, true),
        ("plug.in=1", true, true),
        ("ssl.protocol=TLSv1.2", false, true),
        ("listener.name.a.ssl.key.password=x", false, true),
        ("ssl.key.password=x", false, false),
        ("log.roll.ms=0", false, false),
        ("log.roll.hours=1", false, false),
        ("hotspool.fsync=false", false, false),
        ("listeners=SSL://:1", false, false),
        ("principal.builder.class=a.B", false, false),
    ] {
        for (scope, allowed) in [(Scope::Cluster, for_cluster), (Scope::Broker, for_broker)] {
            match replace(scope, settings(line)) {
                Ok(_) => assert!(allowed, "{line}"),
                Err(error) => {
                    assert!(!allowed && matches!(error, ConfigError::InvalidRequest(_)), "{line}");
                }
            }
        }
    }
}

#[test]
fn settings_are_bounded_in_size_and_number() {
    let long = |bytes| Settings::from([("plug.in".into(), "x".repeat(bytes))]);
    let many = |count| (0..count).map(|index| (format!("p.{index}"), String::new())).collect();
    assert!(replace(Scope::Cluster, long(MAX_SETTING_BYTES)).is_ok());
    assert!(replace(Scope::Cluster, long(MAX_SETTING_BYTES + 1)).is_err());
    assert!(replace(Scope::Cluster, many(MAX_SETTINGS_PER_RESOURCE)).is_ok());
    assert!(replace(Scope::Cluster, many(MAX_SETTINGS_PER_RESOURCE + 1)).is_err());
    let refusal = replace(Scope::Topic, Settings::from([("\n€".repeat(8000), String::new())]));
    let message = refusal.unwrap_err().to_string();
    assert!(message.len() < 500 && !message.contains('\n'));
}

#[test]
fn a_group_s_timing_stays_within_the_broker_s_bounds() {
    let lenient = broker("group.consumer.min.session.timeout.ms=1000");
    let short = settings("consumer.session.timeout.ms=6000");
    assert_eq!(check_group_bounds(&lenient, &short), Ok(()));
    assert!(check_group_bounds(&broker(""), &short).is_err());
    assert_eq!(GroupTiming::resolve(&lenient, &short).session_timeout_ms, 6_000);
    assert_eq!(GroupTiming::resolve(&broker(""), &short).session_timeout_ms, 45_000);
    let between_heartbeats = settings("consumer.session.timeout.ms=5000");
    assert!(check_group_bounds(&lenient, &between_heartbeats).is_err());
}
