//! The brokers are shared, so whatever Kafka would change is only validated.

use harness::requests::text;
use kafka_protocol::messages::UpdateFeaturesRequest;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;

use crate::suite::{Session, api_versions};

crate::scenarios![levels_in_force, refusals, downgrades];

const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;
const UNSAFE_DOWNGRADE: i8 = 3;

pub fn update(levels: &[(&str, i16)], upgrade_type: i8) -> UpdateFeaturesRequest {
    let updates = levels.iter().map(|&(feature, level)| {
        FeatureUpdateKey::default()
            .with_feature(text(feature))
            .with_max_version_level(level)
            .with_upgrade_type(upgrade_type)
    });
    UpdateFeaturesRequest::default().with_feature_updates(updates.collect())
}

fn levels_in_force(session: &mut Session) {
    let levels = [
        ("metadata.version", 33),
        ("group.version", 1),
        ("eligible.leader.replicas.version", 1),
        ("transaction.version", 2),
        ("share.version", 2),
        ("streams.version", 1),
    ];
    session.ask_at_each("none", &update(&[], UPGRADE));
    session.ask_at_each("all", &update(&levels, UPGRADE));
    session.ask_at_each("one twice", &update(&[("group.version", 9), levels[1]], UPGRADE));
    session.ask_from(1, "validated", &update(&levels, UPGRADE).with_validate_only(true));
    session.ask_from(1, "as a safe downgrade", &update(&levels, SAFE_DOWNGRADE));
    session.ask_from(1, "as an unsafe downgrade", &update(&levels, UNSAFE_DOWNGRADE));
    let mut allowing = update(&levels, UPGRADE);
    allowing.feature_updates.iter_mut().for_each(|it| it.allow_downgrade = true);
    session.ask_at(0, "a downgrade is allowed", &allowing);
    session.ask("afterwards", &api_versions());
}

fn refusals(session: &mut Session) {
    let levels = [
        ("metadata.version", 34),
        ("metadata.version", 32),
        ("metadata.version", 0),
        ("kraft.version", 2),
        ("group.version", 2),
        ("group.version", 0),
        ("group.version", -1),
        ("transaction.version", 1),
        ("no.such.version", 0),
        ("no.such.version", 1),
        ("no.such.version", -1),
        ("", 1),
    ];
    for level in levels {
        session.ask_at_each(&format!("{level:?}"), &update(&[level], UPGRADE));
    }
    let mixed = [("group.version", 1), ("transaction.version", 3)];
    session.ask_at_each("one of two", &update(&mixed, UPGRADE));
    for upgrade_type in [0, 4, -1] {
        session.ask_from(1, &format!("type {upgrade_type}"), &update(&mixed[..1], upgrade_type));
    }
    session.ask("afterwards", &api_versions());
}

fn downgrades(session: &mut Session) {
    for upgrade_type in [SAFE_DOWNGRADE, UNSAFE_DOWNGRADE] {
        let mut ask = |label, level| {
            session.ask(label, &update(&[level], upgrade_type).with_validate_only(true));
        };
        ask("a possible downgrade", ("transaction.version", 1));
        ask("a possible downgrade", ("group.version", 0));
        ask("losing metadata", ("metadata.version", 7));
        ask("below the range", ("metadata.version", 6));
    }
}
