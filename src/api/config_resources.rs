//! What the requests about settings share: naming a resource, and checking a list of changes.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::error_fields::denial;
use super::{Context, broker_loggers, certificates};
use crate::config::{self, Alteration, BrokerConfig, DeliveryConfig, Scope, Settings};
use crate::controller::{Resource, check_topic_name, refusal};
use crate::metadata::Image;
use crate::protocol::{AclOperation, ApiError, ResourceType};
use crate::types::NodeId;

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

/// Every resource type that Kafka has.
pub const RESOURCE_TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

pub fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new(ResponseError::InvalidRequest, message)
}

/// The resource of this type and name in the metadata, if this broker can speak for it.
pub fn resource(this_broker: NodeId, resource_type: i8, name: &str) -> Result<Resource, ApiError> {
    match resource_type {
        TOPIC => check_topic_name(name).map(|()| Resource::Topic(name.to_owned())),
        BROKER if name.is_empty() => Ok(Resource::Cluster),
        BROKER if name.parse() == Ok(this_broker.0) => Ok(Resource::Broker(this_broker)),
        BROKER => Err(invalid(format!(
            "This is broker {this_broker}. Name it, or give no name for the cluster's defaults."
        ))),
        CLIENT_METRICS => Err(invalid("Hotspool does not collect client metrics.")),
        GROUP if name.is_empty() => Err(invalid("The defaults of groups are broker settings.")),
        GROUP => Ok(Resource::Group(name.to_owned())),
        _ => Err(invalid(format!("There is no resource type {resource_type}."))),
    }
}

/// All but the settings of topics and groups belong to the cluster.
pub fn authorize(
    context: &Context,
    operation: AclOperation,
    resource_type: i8,
    name: &str,
) -> Result<(), ResponseError> {
    match resource_type {
        TOPIC => context.access().check(operation, ResourceType::Topic, name),
        GROUP => context.access().check(operation, ResourceType::Group, name),
        _ => context.access().check_cluster(operation),
    }
}

/// One resource of an AlterConfigs or IncrementalAlterConfigs request.
pub struct Change<'a> {
    pub resource_type: i8,
    pub name: &'a str,
    pub alteration: Result<Alteration, ApiError>,
}

/// The outcome of each change, in order.
pub async fn alter(
    context: &Context,
    changes: Vec<Change<'_>>,
    validate_only: bool,
) -> Vec<Result<(), ApiError>> {
    let (broker, image) = (context.shard.config(), context.shard.image());
    let mut mentions = BTreeMap::new();
    for change in &changes {
        *mentions.entry((change.resource_type, change.name)).or_insert(0_usize) += 1;
    }
    let mut accepted = Vec::new();
    let admit = |Change { resource_type, name, alteration }| {
        if mentions[&(resource_type, name)] > 1 {
            return Err(invalid("The request names this resource more than once."));
        }
        let alteration = alteration?;
        authorize(context, AclOperation::AlterConfigs, resource_type, name).map_err(|code| {
            match resource_type {
                BROKER | BROKER_LOGGER => code.into(),
                _ => denial(code),
            }
        })?;
        if (resource_type, name) == (TOPIC, "") {
            return Err(invalid("The defaults of topics are broker settings."));
        }
        if resource_type == BROKER_LOGGER {
            return broker_loggers::alter(broker.node_id, name, &alteration, validate_only);
        }
        let resource = resource(broker.node_id, resource_type, name)?;
        // The bounds are a broker's settings, which the controller's file need not have.
        if resource_type == GROUP {
            let old = image.group_settings(name);
            let new = config::alter(Scope::Group, old, &alteration).map_err(refusal)?;
            config::check_group_bounds(&broker, &new).map_err(refusal)?;
            authorize_dead_letters(context, &broker, [old, &new])?;
        }
        check_connection_limits(&broker, &image, &resource, &alteration)?;
        accepted.push((resource, alteration));
        Ok(())
    };
    let types = Vec::from_iter(changes.iter().map(|change| change.resource_type));
    let mut outcomes: Vec<_> = changes.into_iter().map(admit).collect();
    // Loggers are this process's own, and have been changed by now.
    let stored = outcomes.iter_mut().zip(types).filter(|(_, of)| *of != BROKER_LOGGER);
    let mut stored = Vec::from_iter(stored.map(|(outcome, _)| outcome));
    let concerns_tls = certificates::vet(&context.shard, &mut accepted, &mut stored).await;
    if accepted.is_empty() {
        return outcomes;
    }
    let decisions = context.shard.controller().alter_settings(accepted, validate_only).await;
    let admitted = stored.into_iter().filter(|outcome| outcome.is_ok());
    for (outcome, (_, decision)) in admitted.zip(decisions) {
        *outcome = decision;
    }
    // Also when the settings stay as they were: naming a store again has it read again.
    if concerns_tls && !validate_only {
        context.shard.transport().keyring.refresh(|| context.shard.config()).await;
    }
    outcomes
}

/// The brokers post letters on behalf of whoever has asked for them.
fn authorize_dead_letters(
    context: &Context,
    broker: &BrokerConfig,
    old_and_new: [&Settings; 2],
) -> Result<(), ApiError> {
    let [old, new] = old_and_new.map(|it| DeliveryConfig::resolve(broker, it).dead_letters);
    let Some(letters) = new.filter(|new| Some(new) != old.as_ref()) else { return Ok(()) };
    let permitted =
        context.access().check(AclOperation::Write, ResourceType::Topic, &letters.topic);
    permitted.map_err(|code| ApiError::new(code, "This needs Write on the dead-letter topic."))
}

/// They depend on this broker's file too. Whatever else is wrong, the controller finds.
fn check_connection_limits(
    broker: &BrokerConfig,
    image: &Image,
    resource: &Resource,
    alteration: &Alteration,
) -> Result<(), ApiError> {
    let (shared, own) = (image.cluster_settings(), image.broker_settings(broker.node_id));
    let altered = match resource {
        Resource::Cluster => config::alter(Scope::Cluster, shared, alteration)
            .map(|shared| broker.with_dynamic(&shared, own)),
        Resource::Broker(_) => config::alter(Scope::Broker, own, alteration)
            .map(|own| broker.with_dynamic(shared, &own)),
        _ => return Ok(()),
    };
    altered.map_or(Ok(()), |altered| config::check_connection_limits(&altered).map_err(refusal))
}

pub fn check_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), ApiError> {
    let mut seen = BTreeSet::new();
    if names.all(|name| seen.insert(name)) {
        return Ok(());
    }
    Err(invalid("The request names a setting of this resource more than once."))
}

/// A value that may not be null. It is copied, so that it does not pin its request.
pub fn required(name: &str, value: Option<&StrBytes>) -> Result<String, ApiError> {
    value
        .map(StrBytes::to_string)
        .ok_or_else(|| invalid(format!("The value of {name:.200} is null.")))
}
