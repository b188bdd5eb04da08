//! Kafka's tools for features, versions and client metrics print the same for both.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use harness::Tools;

use crate::suite::{Session, api_versions};

crate::scenarios![features, versions, client_metrics];

static TOOLS: LazyLock<Mutex<Tools>> = LazyLock::new(|| Mutex::new(Tools::start().unwrap()));

/// It must print `wanted`, so that the brokers cannot agree on a tool that never ran.
fn run(session: &mut Session, command: &str, wanted: &str) -> String {
    let address = session.side().stream().peer_addr().unwrap();
    let printed = TOOLS.lock().unwrap().run(address, command).unwrap();
    assert!(printed.contains(wanted), "$ {command}\n{printed}");
    session.ask("after a tool", &api_versions());
    printed.replace(&address.to_string(), "ADDRESS")
}

fn compare(session: &mut Session, command: &str, wanted: &str) {
    let printed = run(session, command, wanted);
    session.observe(command, printed);
}

fn features(session: &mut Session) {
    let described = run(session, "kafka-features describe", "Feature: metadata.version");
    // The epoch is an offset in Kafka's metadata.
    let words = described.lines().filter_map(|line| line.strip_prefix("Feature: ")).map(|line| {
        let mut words = line.split_whitespace().take_while(|word| *word != "Epoch:");
        (words.next().unwrap(), Vec::from_iter(words).join(" "))
    });
    session.observe("kafka-features describe", BTreeMap::from_iter(words));
    for (arguments, wanted) in [
        ("upgrade --feature group.version=1 --feature transaction.version=2", "was upgraded to 2"),
        ("upgrade --feature metadata.version=33 --dry-run", "can be upgraded to 33"),
    ] {
        compare(session, &format!("kafka-features {arguments}"), wanted);
    }
    // The reasons are in each broker's own words.
    for (arguments, wanted) in [
        ("upgrade --feature group.version=2", "Could not upgrade group.version to 2"),
        ("upgrade --feature transaction.version=1", "Could not upgrade transaction.version to 1"),
        ("downgrade --release-version 3.9", "Could not downgrade metadata.version"),
        ("disable --feature metadata.version", "Could not disable metadata.version"),
    ] {
        let printed = run(session, &format!("kafka-features {arguments}"), wanted);
        session.observe(arguments, printed.lines().last());
    }
    let printed = run(session, "kafka-features disable --feature group.version --dry-run", "group");
    session.observe("a possible downgrade", printed.lines().last());
}

fn versions(session: &mut Session) {
    let printed = run(session, "kafka-broker-api-versions", "Produce(0): 0 to 13 [usable: 13]");
    let lines = printed.lines().map(|line| line.trim().trim_end_matches(','));
    let apis = BTreeMap::from_iter(lines.filter_map(|line| line.split_once("): ")));
    session.observe("kafka-broker-api-versions", apis);
}

fn client_metrics(session: &mut Session) {
    compare(session, "kafka-client-metrics --list", "exit 0");
    compare(session, "kafka-client-metrics --describe", "exit 0");
}
