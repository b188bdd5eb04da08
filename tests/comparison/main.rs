//! Sends the same requests to Hotspool and to a real Apache Kafka, and compares the decoded replies
//! field by field.
//!
//! A scenario is a function that talks to a [`suite::Session`]. It runs once against each broker
//! and asserts nothing itself: what Kafka answers is what is expected.

mod api;
mod intended;
mod suite;

use std::collections::BTreeSet;

use intended::{INTENDED, matches};
use kafka_protocol::messages::ApiKey;
use suite::Scenario;

/// The advertised API keys and versions that none of these scenarios compares.
fn missed_by(scenarios: impl Iterator<Item = &'static Scenario>) -> Vec<(i16, i16)> {
    let compared: BTreeSet<_> = scenarios.flat_map(|it| &it.outcome().compared).collect();
    let advertised = suite::advertised_by_hotspool().into_iter().flat_map(|api| {
        (api.min_version..=api.max_version).map(move |version| (api.api_key, version))
    });
    advertised.filter(|key_and_version| !compared.contains(key_and_version)).collect()
}

#[test]
fn every_advertised_version_is_compared() {
    let missed = missed_by(api::scenarios());
    assert!(missed.is_empty(), "no scenario compares these API keys and versions: {missed:?}");
}

#[test]
fn an_api_or_a_version_that_no_scenario_sends_is_missed() {
    // It describes no group, and sends its heartbeats in the newest version.
    let missed = missed_by(api::scenarios().filter(|scenario| scenario.name == "shutdown"));
    let versions = |api: ApiKey| {
        Vec::from_iter(missed.iter().filter(|(key, _)| *key == api as i16).map(|it| it.1))
    };
    assert_eq!(versions(ApiKey::StreamsGroupDescribe), [0, 1]);
    assert_eq!(versions(ApiKey::StreamsGroupHeartbeat), [0]);
}

#[test]
fn every_intended_difference_still_occurs() {
    let found: Vec<_> =
        api::scenarios().flat_map(|scenario| &scenario.outcome().differences).collect();
    let patterns = INTENDED.iter().flat_map(|entry| entry.patterns);
    let stale: Vec<_> =
        patterns.filter(|pattern| !found.iter().any(|line| matches(pattern, line))).collect();
    assert!(stale.is_empty(), "these no longer match anything: {stale:#?}");
}

#[test]
fn the_manual_gives_exactly_the_intended_differences() {
    let manual = include_str!("../../docs/compatibility.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Intended differences"));
    let items = section.unwrap().split("\n- ").skip(1);
    let listed: Vec<_> =
        items.map(|item| Vec::from_iter(item.split_whitespace()).join(" ")).collect();
    assert_eq!(listed, Vec::from_iter(INTENDED.iter().map(|entry| entry.reason)));
}
