//! DescribeAcls, CreateAcls and DeleteAcls, and what the ACLs then decide.

use harness::acls::*;
use harness::classic::describe_groups;
use harness::requests::{init_producer_id, text, topic_name};
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

use crate::suite::Session;

crate::scenarios!(secured: creating, filters, operations_and_patterns, hosts, idempotent_producers);

pub mod disabled {
    use super::*;

    crate::scenarios!(without_an_authorizer);

    fn without_an_authorizer(session: &mut Session) {
        session.ask_at_each("disabled", &describe_acls(every_acl()));
        session.ask_at_each("disabled", &create_acls([allow("alice", READ, topic("orders"))]));
        session.ask_at_each("disabled", &delete_acls([every_acl(), every_acl()]));
    }
}

fn creating(session: &mut Session) {
    let sound = allow("alice", READ, topic("orders"));
    session.ask_at_each("twice", &create_acls([sound.clone(), sound.clone()]));
    session.ask("none", &create_acls([]));
    let odd = [
        allow("alice", ALTER, Resource { name: "another", ..CLUSTER }),
        allow("alice", READ, topic("")),
        sound.clone().with_principal(text("alice")),
        sound.clone().with_principal(text(":")),
        sound.clone().with_principal(text("Group:staff")),
        allow("alice", CLUSTER_ACTION, topic("no topic has this name")),
        allow("alice", ALTER, CLUSTER.prefixed()),
        allow("alice", CREATE_TOKENS, user("User:bob")),
    ];
    session.ask("odd ones", &create_acls(odd));
    let hosts = "|localhost|10.0.0.0/8|10.0.0.1/32|0.0.0.0/0|010.0.0.0/08|10.0.0.0/33|10.0.0/8|\
                 256.0.0.0/8|10.0.0.0/024|10.0.0.0/|10.0.0.0/+8|/8|2001:db8::/32|::/0|::1/128|::1/129|\
                 ::ffff:10.0.0.0/104|2001:zz::/32";
    for host in hosts.split('|') {
        session.ask(&format!("host {host}"), &create_acls([sound.clone().with_host(text(host))]));
    }
    session.side().add_acls([allow("last", READ, topic("orders"))]).unwrap();
    session.ask_at_each("all", &describe_acls(every_acl()));
    session.ask("an unknown operation", &create_acls([sound.clone().with_operation(99)]));
    session.ask("any operation", &create_acls([sound.clone().with_operation(ANY)]));
    session.ask("an operation of zero", &create_acls([sound.with_operation(0)]));
}

fn filters(session: &mut Session) {
    let acls = [
        allow("alice", READ, topic("orders")),
        allow("alice", ALL, topic("orders").prefixed()),
        allow("bob", WRITE, topic("or").prefixed()),
        allow("bob", WRITE, topic("orders-eu").prefixed()),
        allow("*", DESCRIBE, topic("*")),
        allow("bob", READ, topic("*").prefixed()),
        deny("bob", READ, group("orders")).with_host(text("10.0.0.1")),
        allow("alice", ALTER, CLUSTER),
    ];
    session.side().add_acls(acls).unwrap();
    let named = |name| every_acl().with_resource_name_filter(Some(text(name)));
    let mut filters = vec![
        every_acl().with_resource_type_filter(3),
        every_acl().with_principal_filter(Some(text("User:bob"))),
        every_acl().with_principal_filter(Some(text("User:*"))),
        every_acl().with_host_filter(Some(text("*"))),
        every_acl().with_operation(ALL),
        every_acl().with_operation(READ).with_permission_type(DENY),
        named("orders").with_principal_filter(Some(text("User:alice"))),
        named(""),
        every_acl().with_operation(99),
        every_acl().with_pattern_type_filter(99),
    ];
    for pattern_type in [ANY, MATCH, LITERAL, PREFIXED] {
        let some = [every_acl(), named("orders"), named("*"), named("orders-eu-1")];
        filters.extend(some.map(|filter| filter.with_pattern_type_filter(pattern_type)));
    }
    for (number, filter) in filters.iter().enumerate() {
        session.ask(&format!("filter {number}"), &describe_acls(filter.clone()));
    }
    let overlapping = [named("orders"), named("orders").with_pattern_type_filter(MATCH)];
    let unknown = every_acl().with_operation(99);
    session.ask("overlapping", &delete_acls(overlapping.into_iter().chain([unknown])));
    session.ask("no filters", &delete_acls([]));
    session.ask_at_each("the rest", &delete_acls([every_acl()]));
}

/// Replaces all ACLs, and compares what Alice may do to each of some topics and groups.
fn decide(session: &mut Session, label: &str, acls: Vec<AclCreation>, names: &[String]) {
    session.side().remove_acls(every_acl()).unwrap();
    session.side().add_acls(acls).unwrap();
    let topics =
        names.iter().map(|it| MetadataRequestTopic::default().with_name(Some(topic_name(it))));
    let request = MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(false)
        .with_include_topic_authorized_operations(true);
    session.ask(label, &request);
}

fn operations_and_patterns(session: &mut Session) {
    session.start_group_coordinator();
    session.log_in_as("alice");
    let (mut acls, mut names) = (Vec::new(), Vec::new());
    for allowed in ALL..=ALTER_CONFIGS {
        for denied in ALL..=IDEMPOTENT_WRITE {
            let name = format!("allowed-{allowed}-denied-{denied}");
            for resource in [topic(&name), group(&name)] {
                acls.extend([allow("alice", allowed, resource), deny("alice", denied, resource)]);
            }
            names.push(name);
        }
    }
    decide(session, "each pair of operations", acls, &names);
    let groups = describe_groups(&Vec::from_iter(names.iter().map(String::as_str)));
    session.ask_at(5, "each pair of operations", &groups.with_include_authorized_operations(true));

    let acls = vec![
        allow("*", DESCRIBE, topic("*")),
        allow("alice", READ, topic("a").prefixed()),
        allow("alice", WRITE, topic("ab").prefixed()),
        deny("*", READ, topic("abc").prefixed()),
        allow("alice", ALL, topic("abcd")),
        deny("alice", ALL, topic("abb")),
        allow("bob", ALL, topic("aa").prefixed()),
        allow("Alice", ALL, topic("b")),
        allow("alice", ALTER, topic("*").prefixed()),
        allow("alice", DELETE, topic("a*")),
        allow("alice", CREATE, group("a")),
        allow("alice", CREATE, topic("b")).with_principal(text("Group:*")),
    ];
    let names = ["a", "aa", "ab", "abb", "abbc", "abc", "abcd", "abcde", "abd", "b"];
    decide(session, "patterns", acls, &names.map(String::from));
}

fn hosts(session: &mut Session) {
    session.log_in_as("alice");
    let hosts = "127.0.0.1 127.0.0.2 localhost 127.0.0.01 127.0.0.0/8 127.0.0.1/32 127.0.0.0/32 \
                 127.0.0.0/31 127.0.0.2/31 127.9.9.9/8 0.0.0.0/0 128.0.0.0/1 ::/0 ::1 \
                 ::ffff:127.0.0.1 127.000.0.0/08";
    let (mut acls, mut names) = (Vec::new(), Vec::new());
    for (number, host) in hosts.split(' ').enumerate() {
        let [allowed, denied] = ["allowed", "denied"].map(|verb| format!("{verb}-{number}"));
        acls.push(allow("alice", READ, topic(&allowed)).with_host(text(host)));
        acls.push(allow("alice", READ, topic(&denied)));
        acls.push(deny("alice", ALL, topic(&denied)).with_host(text(host)));
        names.extend([allowed, denied]);
    }
    decide(session, "hosts", acls, &names);
}

/// One needs the right to write to some topic.
fn idempotent_producers(session: &mut Session) {
    session.side().producer_id().unwrap();
    session.log_in_as("alice");
    let patterns = [topic("ab"), topic("ab").prefixed(), topic("a").prefixed(), topic("*")];
    for allowed in patterns {
        for denied in patterns {
            session.side().remove_acls(every_acl()).unwrap();
            session
                .side()
                .add_acls([allow("*", ALL, allowed), deny("alice", WRITE, denied)])
                .unwrap();
            session.ask(&format!("{allowed:?} but not {denied:?}"), &init_producer_id());
        }
    }
}
