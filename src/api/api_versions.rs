//! ApiVersions: the versions and features that this broker has.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::metadata::Image;
use crate::protocol::{APIS, Api, BadRequest, Request};
use crate::types::NodeId;

/// Kafka 4.4's names and ranges of levels. The highest is always the one in force.
pub const FEATURES: [(&str, RangeInclusive<i16>); 7] = [
    // Tools tell a broker's release by this one.
    ("metadata.version", 7..=33),
    // Level 1 means that voters can be added and removed.
    ("kraft.version", 0..=1),
    // Level 1 is the consumer protocol.
    ("group.version", 0..=1),
    ("streams.version", 0..=1),
    ("eligible.leader.replicas.version", 0..=1),
    // Level 1 is share groups, and level 2 their dead-letter queues.
    ("share.version", 0..=2),
    // At level 2 clients may use KIP-890's protocol.
    ("transaction.version", 0..=2),
];

/// Older clients fail on a range that begins at 0.
const FIRST_VERSION_WITH_LEVEL_ZERO: i16 = 4;

pub async fn handle(
    context: &Context,
    request: ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    answer(&request, version, &context.shard.image(), context.shard.config().node_id)
}

pub fn versions_before_login(
    request: &Request,
    image: &Image,
    node: NodeId,
) -> Result<ApiVersionsResponse, BadRequest> {
    if !request.version_is_served() {
        return Ok(unsupported_version());
    }
    Ok(answer(&request.decode()?, request.version, image, node))
}

fn answer(
    request: &ApiVersionsRequest,
    version: i16,
    image: &Image,
    node: NodeId,
) -> ApiVersionsResponse {
    if let Err(error) = check(request, version, image, node) {
        return ApiVersionsResponse::default().with_error_code(error.code());
    }
    let readable = FEATURES
        .iter()
        .filter(|(_, levels)| *levels.start() > 0 || version >= FIRST_VERSION_WITH_LEVEL_ZERO);
    let supported = readable.map(|(name, levels)| {
        SupportedFeatureKey::default()
            .with_name(StrBytes::from_static_str(name))
            .with_min_version(*levels.start())
            .with_max_version(*levels.end())
    });
    let finalized = FEATURES.iter().map(|(name, levels)| {
        FinalizedFeatureKey::default()
            .with_name(StrBytes::from_static_str(name))
            .with_min_version_level(*levels.end())
            .with_max_version_level(*levels.end())
    });
    ApiVersionsResponse::default()
        .with_api_keys(APIS.iter().map(advertised).collect())
        .with_supported_features(supported.collect())
        .with_finalized_features(finalized.collect())
        .with_finalized_features_epoch(0)
}

/// The reply to a version that is not served, from which the client picks one that is.
pub fn unsupported_version() -> ApiVersionsResponse {
    let own_range = APIS.iter().filter(|api| api.key == ApiKey::ApiVersions).map(advertised);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own_range.collect())
}

fn advertised(api: &Api) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(*api.advertised.start())
        .with_max_version(*api.advertised.end())
}

fn check(
    request: &ApiVersionsRequest,
    version: i16,
    image: &Image,
    node: NodeId,
) -> Result<(), ResponseError> {
    let software = [&request.client_software_name, &request.client_software_version];
    if version >= 3 && !software.iter().all(|text| is_software_label(text)) {
        return Err(ResponseError::InvalidRequest);
    }
    // A client may say whom it meant to reach, in case the address has passed to another (KIP-1242).
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ResponseError::InvalidRequest),
        (Some(cluster_id), node_id) => {
            let reached = cluster_id == image.cluster_id() && node_id == node.0;
            reached.then_some(()).ok_or(ResponseError::RebootstrapRequired)
        }
    }
}

/// Letters and digits, with dashes and periods allowed inside.
fn is_software_label(text: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|character| alphanumeric(character) || matches!(character, '-' | '.'))
}
