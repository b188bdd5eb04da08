//! IncrementalAlterConfigs: sets, deletes, appends to or subtracts from single settings.

use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::Context;
use super::config_resources::{Change, alter, check_distinct, invalid, required};
use super::error_fields::code_and_message;
use crate::config::{Alteration, Operation};
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: IncrementalAlterConfigsRequest,
    _version: i16,
) -> IncrementalAlterConfigsResponse {
    let changes = request.resources.iter().map(|resource| Change {
        resource_type: resource.resource_type,
        name: &resource.resource_name,
        alteration: operations(&resource.configs),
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
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

fn operations(configs: &[AlterableConfig]) -> Result<Alteration, ApiError> {
    check_distinct(configs.iter().map(|config| &*config.name))?;
    configs.iter().map(operation).collect::<Result<_, _>>().map(Alteration::Incremental)
}

fn operation(config: &AlterableConfig) -> Result<(String, Operation), ApiError> {
    let value = || required(&config.name, config.value.as_ref());
    let operation = match config.config_operation {
        0 => Operation::Set(value()?),
        1 => Operation::Delete,
        2 => Operation::Append(value()?),
        3 => Operation::Subtract(value()?),
        unknown => return Err(invalid(format!("There is no operation {unknown}."))),
    };
    Ok((config.name.to_string(), operation))
}
