use std::path::PathBuf;
use std::time::Duration;

use super::*;
use crate::types::NodeId;

const COMBINED_NODE: &str = "\
# One process in both roles.
process.roles=broker,controller
node.id=7
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
log.dirs=/srv/données,/srv/b
offsets.topic.replication.factor=1
log.retention.hours=168
telemetry.max.bytes=100
";

fn listener(name: &str, bound: (&str, u16), advertised: (Option<&str>, u16)) -> Listener {
    Listener {
        protocol: Default::default(),
        name: name.into(),
        host: bound.0.into(),
        port: bound.1,
        advertised_host: advertised.0.map(Into::into),
        advertised_port: advertised.1,
    }
}

#[test]
fn no_settings_mean_loopback_and_a_local_directory() {
    let (config, warnings) = start("").unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(config.node_id, NodeId(1));
    let address = "127.0.0.1";
    assert_eq!(config.listeners, [listener("PLAINTEXT", (address, 9092), (Some(address), 9092))]);
    assert_eq!(config.log_dirs, [PathBuf::from("./data")]);
    assert_eq!(config.metadata_log_dir, config.log_dirs[0]);
    assert!(config.fsync);
    assert_eq!(config.default_replication_factor, None);
    assert_eq!(config.socket_send_buffer_bytes, None);
    assert_eq!(config.connections_max_idle, Some(Duration::from_secs(600)));
}

#[test]
fn a_kafka_node_s_file_starts_and_is_told_what_is_ignored() {
    let (config, warnings) = start(COMBINED_NODE).unwrap();
    assert_eq!(config.node_id, NodeId(7));
    assert_eq!(config.listeners, [listener("PLAINTEXT", ("", 9092), (Some("localhost"), 9092))]);
    assert_eq!(config.log_dirs, ["/srv/données", "/srv/b"].map(PathBuf::from));
    assert_eq!(config.socket_send_buffer_bytes, Some(102_400));
    let [meaningless, pending] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(meaningless.ends_with(r#"nothing here: "num.io.threads", "num.network.threads""#));
    assert!(pending.contains("no effect yet") && pending.contains("telemetry.max.bytes"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let described = |file: &[u8]| describe_broker(&start(file).unwrap().0);
    let utf_16 = format!("\u{feff}{COMBINED_NODE}");
    let variants = [
        COMBINED_NODE.replace('\n', "\r\n").into_bytes(),
        COMBINED_NODE.replace('\n', " \t\n  ").replace('=', " = ").into_bytes(),
        COMBINED_NODE.replace("broker,controller", "Broker, \\\r\n  CONTROLLER").into_bytes(),
        format!("\u{feff}node.id=7\n{COMBINED_NODE}").into_bytes(),
        utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9 in Latin-1\n", COMBINED_NODE.as_bytes()].concat(),
        format!("# from C:\\kafka\\\n{COMBINED_NODE}").into_bytes(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert!(described(variant) == described(COMBINED_NODE.as_bytes()), "variant {index}");
    }
    assert!(start(b"log.dirs=/caf\xe9").unwrap_err().to_string().contains("not UTF-8"));
    assert!(start("\nlog.dirs=C:\\users").unwrap_err().to_string().contains("line_number = 2"));
}

#[test]
fn a_file_cut_anywhere_is_read_or_refused() {
    let text = "\u{feff}a=é€\\u00e9\\\r\n b\n";
    let utf_16: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for file in [text.as_bytes(), &utf_16] {
        let outcomes: Vec<_> = (0..=file.len()).map(|end| parse_properties(&file[..end])).collect();
        assert!(outcomes.iter().any(Result::is_err));
        assert_eq!(outcomes[file.len()], Ok(vec![("a".into(), "é€éb".into())]));
    }
}

#[test]
fn letter_case_of_values_is_forgiven_and_the_last_value_wins() {
    let config = broker(
        "hotspool.fsync=FALSE\ncompression.type=lz4\ncompression.type=ZSTD\n\
         log.message.timestamp.type=logappendtime\nlisteners=plaintext://[::1]:0",
    );
    let topic = TopicConfig::resolve(&config, &Settings::new());
    assert!(!config.fsync);
    assert_eq!(topic.compression, CompressionType::Zstd);
    assert_eq!(topic.timestamp_type, TimestampType::LogAppendTime);
    assert_eq!(config.listeners, [listener("PLAINTEXT", ("::1", 0), (Some("::1"), 0))]);
}

#[test]
fn each_listener_is_advertised_by_its_own_entry_or_address() {
    let config = broker(
        "listeners=IN://0.0.0.0:1,OUT://10.0.0.1:2\nadvertised.listeners=out://example.com:3\n\
         listener.security.protocol.map=in:plaintext, OUT:PLAINTEXT",
    );
    let inside = listener("IN", ("0.0.0.0", 1), (None, 1));
    let outside = listener("OUT", ("10.0.0.1", 2), (Some("example.com"), 3));
    assert_eq!(config.listeners, [inside, outside]);
}

#[test]
fn older_names_and_negative_values_keep_their_meanings() {
    let config = broker(
        "broker.id=4\nlog.dir=/a\nconnections.max.idle.ms=-1\ncontroller.quorum.voters=4@h:1",
    );
    assert_eq!(config.node_id, NodeId(4));
    assert_eq!(config.log_dirs, [PathBuf::from("/a")]);
    assert_eq!(config.connections_max_idle, None);
}

#[test]
fn an_unknown_setting_gets_the_nearest_name() {
    for (slip, nearest) in [
        ("num.partition", "num.partitions"),
        ("LOG_DIRS", "log.dirs"),
        ("hotspool.shard", "hotspool.shards"),
        ("max.message.bytes", "message.max.bytes"),
    ] {
        let (_, warnings) = start(format!("{slip}=1")).unwrap();
        assert!(warnings[0].contains(slip) && warnings[0].ends_with(nearest), "{warnings:?}");
    }
}

#[test]
fn what_is_unsafe_to_ignore_or_makes_no_sense_stops_the_start() {
    for (file, cause) in [
        ("listeners=SSL://:1,C://:2\ncontroller.listener.names=C", "lacks the controller listener"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "is not PLAINTEXT, SSL"),
        ("listeners=OTHER://:1", "listener.security.protocol.map"),
        ("listeners=C://:1\ncontroller.listener.names=C", "no listener for clients"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://:70000", "NAME://host:port"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "twice"),
        ("advertised.listeners=OTHER://a:1", "which listeners does not"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:1", "can reach"),
        ("authorizer.class.name=a.B", "StandardAuthorizer"),
        ("create.topic.policy.class.name=a.B", "Java classes"),
        ("listener.name.plaintext.principal.builder.class=a.B", "Java classes"),
        ("security.inter.broker.protocol=ssl", "no listener for clients"),
        ("remote.log.storage.system.enable=TRUE", "tiered storage"),
        ("max.connections.per.ip=0", "can be 0 only if"),
        ("max.connections.per.ip.overrides=a:5,b", "expected host:count"),
        ("process.roles=broker", "name the controllers"),
        ("process.roles=", "names no role"),
        ("process.roles=controller", "is no broker"),
        ("process.roles=broker\ncontroller.quorum.voters=1@a:1", "lacks controller"),
        ("controller.quorum.voters=1@a:1,2@b:1", "needs a listener"),
        ("controller.quorum.voters=2@a:1", "needs a listener"),
        ("controller.quorum.bootstrap.servers=a:1", "needs a listener"),
        ("controller.quorum.voters=a:1", "expected id@host:port"),
        ("controller.quorum.voters=1@a:1,1@b:1", "twice"),
        ("controller.quorum.bootstrap.servers=a:1,A:1", "twice"),
        ("controller.quorum.bootstrap.servers=a", "expected host:port"),
        ("ssl.engine.factory.class=com.example.Engine", "Java classes"),
        ("inter.broker.listener.name=OTHER", "no listener for clients"),
        ("replica.selector.class=a.B", "Java classes"),
        ("zookeeper.connect=a:2181", "no ZooKeeper"),
        ("hotspool.fsync=false\nlog.flush.interval.messages=1", "asks for flushes"),
        ("node.id=1\nbroker.id=2", "set only one"),
        ("log.dirs= ", "no directory"),
        ("hotspool.shards=0", "1 to 1024"),
        ("hotspool.memory.bytes=2G", "whole number"),
        ("hotspool.fsync=no", "true or false"),
        ("num.io.threads=0", "at least 1"),
    ] {
        let message = start(file).unwrap_err().to_string();
        assert!(message.contains(cause), "{file}: {message}");
    }
}

#[test]
fn a_refused_setting_may_be_spelled_out_at_its_default() {
    let file = "authorizer.class.name=\nsecurity.inter.broker.protocol=plaintext\n\
                remote.log.storage.system.enable=false\ncreate.topic.policy.class.name=";
    assert_eq!(start(file).unwrap().1, [""; 0]);
}

#[test]
fn secrets_reach_no_warning_description_or_debug_output() {
    let file = "ssl.key.password=hunter2\nlistener.name.a.plain.sasl.jaas.config=hunter2\n\
                my.plugin.token=hunter2\nssl.keystore.key=-----BEGIN\nMIIhunter2+AB/c";
    let (config, warnings) = start(file).unwrap();
    let dynamic = settings("listener.name.a.ssl.key.password=hunter2\nother.token=hunter2");
    let config = config.with_dynamic(&dynamic, &dynamic);
    let refusal = alter(Scope::Cluster, &Settings::new(), &Alteration::Replace(dynamic.clone()));
    let shown =
        (warnings, describe_broker(&config), describe_cluster(&dynamic), refusal.unwrap_err());
    let shown = format!("{shown:?} {config:?}");
    assert!(shown.contains("my.plugin.token") && !shown.contains("hunter2"));
}

#[test]
fn roles_and_controllers_are_read_from_either_setting() {
    let address = |node: Option<i32>, host: &str, port| ControllerAddress {
        node: node.map(NodeId),
        host: host.into(),
        port,
    };
    let controller = broker(
        "process.roles=controller\nlisteners=c://:7\ncontroller.listener.names=C\n\
         controller.quorum.voters=1@a:7, 2 @[::1]:8\ncontroller.quorum.bootstrap.servers=b:9",
    );
    assert!(controller.listeners.is_empty() && !controller.quorum.is_broker);
    assert_eq!(controller.quorum.listener, Some(listener("C", ("", 7), (None, 7))));
    assert_eq!(
        controller.quorum.controllers,
        [address(Some(1), "a", 7), address(Some(2), "::1", 8)]
    );
    let only_broker = broker("process.roles=broker\ncontroller.quorum.bootstrap.servers=b:9");
    assert_eq!(only_broker.quorum.controllers, [address(None, "b", 9)]);
    assert_eq!(broker("").quorum.listener, None);
}

#[test]
fn two_of_three_replicas_must_be_in_sync_unless_a_minimum_is_set() {
    let minimums = |file, topic| {
        let topic = TopicConfig::resolve(&broker(file), &settings(topic));
        [1, 2, 3, 5].map(|replicas| topic.min_in_sync(replicas))
    };
    assert_eq!(minimums("", ""), [1, 1, 2, 2]);
    assert_eq!(minimums("min.insync.replicas=1", ""), [1, 1, 1, 1]);
    assert_eq!(minimums("", "min.insync.replicas=3"), [1, 2, 3, 3]);
}

#[test]
fn defaults_that_no_consumer_group_could_use_stop_the_start() {
    for file in [
        "group.consumer.assignors=",
        "group.consumer.assignors=uniform,com.example.Fair",
        "group.consumer.session.timeout.ms=6000",
        "group.consumer.heartbeat.interval.ms=15001",
        "group.consumer.min.assignment.interval.ms=2000",
    ] {
        assert!(start(file).unwrap_err().to_string().starts_with("group.consumer."), "{file}");
    }
    let by_class =
        "group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor";
    assert_eq!(broker(by_class).consumer_groups.assignors, [Assignor::Range]);
}
