//! UpdateFeatures: confirms the levels that are in force. Each feature runs only at its highest, so
//! any other is refused.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::Context;
use super::api_versions::FEATURES;
use super::error_fields::code_and_message;
use crate::protocol::ApiError;

/// An upgrade, a safe downgrade and an unsafe one.
const UPGRADE_TYPES: [i8; 3] = [1, 2, 3];

pub async fn handle(
    _: &Context,
    request: UpdateFeaturesRequest,
    version: i16,
) -> UpdateFeaturesResponse {
    // As in Kafka, the last mention of a feature counts, and one refusal is that of all.
    let updates = BTreeMap::from_iter(request.feature_updates.iter().map(|it| (&it.feature, it)));
    if let Err(error) = updates.values().try_for_each(|update| check(update)) {
        return refuse(request, error, version);
    }
    let results = request.feature_updates.iter().map(|update| {
        let result = UpdatableFeatureResult::default().with_feature(update.feature.clone());
        result.with_error_message(Some("This level is in force.".into()))
    });
    UpdateFeaturesResponse::default().with_error_message(None).with_results(results.collect())
}

pub fn refuse(_: UpdateFeaturesRequest, error: ApiError, _: i16) -> UpdateFeaturesResponse {
    let (code, message) = code_and_message(Some(error));
    UpdateFeaturesResponse::default().with_error_code(code).with_error_message(message)
}

fn check(update: &FeatureUpdateKey) -> Result<(), ApiError> {
    let (name, level) = (update.feature.as_str(), update.max_version_level);
    let highest = FEATURES.iter().find(|it| it.0 == name).map(|(_, levels)| *levels.end());
    let reason = match highest {
        _ if !UPGRADE_TYPES.contains(&update.upgrade_type) => {
            format!("there is no upgrade type {}", update.upgrade_type)
        }
        Some(highest) if level == highest => return Ok(()),
        None => "there is no such feature".into(),
        Some(highest) if level > highest => format!("its highest level is {highest}"),
        Some(highest) => {
            format!("Hotspool runs it only at level {highest}, and cannot lower or disable it")
        }
    };
    let message = format!("{name:.200} cannot be set to level {level}: {reason}.");
    Err(ApiError::new(ResponseError::InvalidUpdateVersion, message))
}
