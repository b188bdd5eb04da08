//! ListConfigResources: names the resources that have settings.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Context;
use super::config_resources::{BROKER, BROKER_LOGGER, GROUP, RESOURCE_TYPES, TOPIC};
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: ListConfigResourcesRequest,
    version: i16,
) -> ListConfigResourcesResponse {
    let response = ListConfigResourcesResponse::default();
    let types = &request.resource_types;
    if !types.iter().all(|wanted| RESOURCE_TYPES.contains(wanted)) {
        return response.with_error_code(ResponseError::UnsupportedVersion.code());
    }
    // Version 0 lists only client-metrics subscriptions, and there are none.
    let wants = |resource_type| version > 0 && (types.is_empty() || types.contains(&resource_type));
    let entry = |resource_type, name: String| {
        ConfigResource::default().with_resource_type(resource_type).with_resource_name(name.into())
    };
    let image = context.shard.image();
    let mut resources = Vec::new();
    for of_broker in [BROKER, BROKER_LOGGER].into_iter().filter(|&it| wants(it)) {
        resources.extend(image.brokers().map(|broker| entry(of_broker, broker.id.to_string())));
    }
    if wants(GROUP) {
        resources.extend(image.groups_with_settings().map(|id| entry(GROUP, id.clone())));
    }
    if wants(TOPIC) {
        resources.extend(image.topics().map(|topic| entry(TOPIC, topic.name.to_string())));
    }
    response.with_config_resources(resources)
}

pub fn refuse(
    _: ListConfigResourcesRequest,
    error: ApiError,
    _version: i16,
) -> ListConfigResourcesResponse {
    ListConfigResourcesResponse::default().with_error_code(error.code.code())
}
