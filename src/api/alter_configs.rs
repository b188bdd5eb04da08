//! AlterConfigs: replaces all dynamic settings of each resource.

use kafka_protocol::messages::alter_configs_request::AlterableConfig;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::Context;
use super::config_resources::{Change, alter, check_distinct, required};
use super::error_fields::code_and_message;
use crate::config::Alteration;
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: AlterConfigsRequest,
    _version: i16,
) -> AlterConfigsResponse {
    let changes = request.resources.iter().map(|resource| Change {
        resource_type: resource.resource_type,
        name: &resource.resource_name,
        alteration: replacement(&resource.configs),
    });
    let outcomes = alter(context, changes.collect(), request.validate_only).await;
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (error_code, error_message) = code_and_message(outcome.err());
        AlterConfigsResourceResponse::default()
            .with_error_code(error_code)
            .with_error_message(error_message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    AlterConfigsResponse::default().with_responses(responses.collect())
}

fn replacement(configs: &[AlterableConfig]) -> Result<Alteration, ApiError> {
    check_distinct(configs.iter().map(|config| &*config.name))?;
    let settings = configs.iter().map(|config| {
        Ok((config.name.to_string(), required(&config.name, config.value.as_ref())?))
    });
    settings.collect::<Result<_, _>>().map(Alteration::Replace)
}
