//! Pure: changes to the dynamic settings of topics, groups, brokers and the cluster.

use kafka_protocol::ResponseError;

use super::revision::revise_all;
use super::{Draft, Outcomes, brokers, retirement};
use crate::config::{self, Alteration, ConfigError, Scope};
use crate::metadata::Record;
use crate::protocol::ApiError;
use crate::types::NodeId;

/// Whose settings are meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Topic(String),
    Broker(NodeId),
    /// The defaults of all brokers.
    Cluster,
    Group(String),
}

pub fn alter_settings(
    draft: &mut Draft,
    changes: Vec<(Resource, Alteration)>,
    validate_only: bool,
) -> Outcomes<Resource, ()> {
    let mut outcomes = Outcomes::new();
    let (before, mut changed) = (draft.image().clone(), false);
    for (resource, alteration) in changes {
        let outcome = alter(draft, &resource, &alteration);
        changed |= outcome == Ok(true) && !matches!(resource, Resource::Group(_));
        outcomes.push((resource, outcome.map(drop)));
    }
    // A lower minimum lets high watermarks move, so the same entry must end what relied on their
    // standing still. Unclean elections may have been allowed, too.
    if changed {
        revise_all(draft, |_, _| ());
        retirement::restore_leaders(draft, &before);
    }
    if validate_only {
        draft.discard();
    }
    outcomes
}

/// Whether anything changed.
fn alter(
    draft: &mut Draft,
    resource: &Resource,
    alteration: &Alteration,
) -> Result<bool, ApiError> {
    let image = draft.image();
    let altered = |scope, current| {
        let settings = config::alter(scope, current, alteration).map_err(refusal)?;
        Ok::<_, ApiError>((settings != *current).then_some(settings))
    };
    let record = match resource {
        Resource::Topic(name) => {
            let topic = image.topic(name).ok_or_else(|| {
                let message = format!("The topic '{name:.300}' does not exist.");
                ApiError::new(ResponseError::UnknownTopicOrPartition, message)
            })?;
            altered(Scope::Topic, &topic.settings)?
                .map(|settings| Record::TopicSettings { topic: topic.id, settings })
        }
        &Resource::Broker(id) => {
            if image.broker(id).is_none() {
                return Err(brokers::not_registered(id));
            }
            altered(Scope::Broker, image.broker_settings(id))?
                .map(|settings| Record::BrokerSettings { broker: Some(id), settings })
        }
        Resource::Cluster => {
            let settings = altered(Scope::Cluster, image.cluster_settings())?;
            settings.iter().try_for_each(|settings| retirement::check_lists(image, settings))?;
            settings.map(|settings| Record::BrokerSettings { broker: None, settings })
        }
        Resource::Group(id) => altered(Scope::Group, image.group_settings(id))?
            .map(|settings| Record::GroupSettings { group: id.clone(), settings }),
    };
    let changed = record.is_some();
    record.into_iter().for_each(|record| draft.add(record));
    Ok(changed)
}

pub fn refusal(error: ConfigError) -> ApiError {
    match error {
        ConfigError::InvalidConfig(message) => ApiError::new(ResponseError::InvalidConfig, message),
        ConfigError::InvalidRequest(message) => {
            ApiError::new(ResponseError::InvalidRequest, message)
        }
    }
}
