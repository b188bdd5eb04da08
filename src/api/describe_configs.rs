//! DescribeConfigs: the settings of topics, of groups, of this broker, its loggers and the cluster.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::config_resources::{BROKER_LOGGER, RESOURCE_TYPES, authorize, invalid, resource};
use super::error_fields::denial;
use super::{Context, broker_loggers};
use crate::config::{self, Described, Kind, Source, Synonym};
use crate::controller::{self, Resource};
use crate::protocol::AclOperation::DescribeConfigs;
use crate::protocol::ApiError;
use crate::runtime;
use crate::types::NodeId;

/// With a broker's id, it names what keeps that broker from being drained or emptied.
const OBSTACLE_PREFIX: &str = "hotspool.balancing.obstacle.";

/// Found once for a request, since that takes a look at every partition.
type Obstacles = OnceCell<BTreeMap<NodeId, String>>;

pub async fn handle(
    context: &Context,
    request: DescribeConfigsRequest,
    _version: i16,
) -> DescribeConfigsResponse {
    let types_are_known =
        request.resources.iter().all(|wanted| RESOURCE_TYPES.contains(&wanted.resource_type));
    let room_bytes = context.shard.attachment::<super::ShardState>().memory.working_bytes();
    let mut described_bytes = 0;
    let (mut results, obstacles) = (Vec::new(), Obstacles::new());
    for wanted in &request.resources {
        let outcome = if !types_are_known {
            // As in Kafka, one unknown type spoils the whole request.
            Err(invalid("The request holds an unknown resource type."))
        } else if described_bytes > room_bytes {
            Err(invalid("The reply is too large. Describe fewer resources at a time."))
        } else {
            describe(context, wanted, &obstacles)
        };
        let result = DescribeConfigsResult::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name.clone());
        results.push(match outcome {
            Ok(settings) => {
                // Settings that are filtered out count too, so that time is bounded as well.
                described_bytes += settings.iter().map(weight_bytes).sum::<usize>();
                result.with_configs(entries(&request, wanted, settings))
            }
            Err(error) => result
                .with_error_code(error.code.code())
                .with_error_message(Some(error.message.unwrap_or_default().into())),
        });
        runtime::yield_now().await;
    }
    DescribeConfigsResponse::default().with_results(results)
}

fn describe(
    context: &Context,
    wanted: &DescribeConfigsResource,
    obstacles: &Obstacles,
) -> Result<Vec<Described>, ApiError> {
    authorize(context, DescribeConfigs, wanted.resource_type, &wanted.resource_name)
        .map_err(denial)?;
    let (broker, image) = (context.shard.config(), context.shard.image());
    if wanted.resource_type == BROKER_LOGGER {
        return broker_loggers::describe(broker.node_id, &wanted.resource_name);
    }
    Ok(match resource(broker.node_id, wanted.resource_type, &wanted.resource_name)? {
        Resource::Topic(name) => {
            let topic = image.topic(&name).ok_or(ResponseError::UnknownTopicOrPartition)?;
            config::describe_topic(&broker, &topic.settings)
        }
        Resource::Group(id) => config::describe_group(&broker, image.group_settings(&id)),
        Resource::Broker(_) => config::describe_broker(&broker),
        Resource::Cluster => {
            let mut settings = config::describe_cluster(image.cluster_settings());
            // They are no settings, so only a client that asks for one by name is given any.
            let mut names = wanted.configuration_keys.iter().flatten();
            if names.any(|name| name.starts_with(OBSTACLE_PREFIX)) {
                let obstacles = obstacles.get_or_init(|| controller::obstacles(&image));
                settings.extend(obstacles.iter().map(describe_obstacle));
            }
            settings
        }
    })
}

fn describe_obstacle((broker, obstacle): (&NodeId, &String)) -> Described {
    Described {
        name: format!("{OBSTACLE_PREFIX}{broker}"),
        value: Some(obstacle.clone()),
        source: Source::Default,
        read_only: true,
        sensitive: false,
        kind: Kind::String,
        synonyms: Vec::new(),
    }
}

/// About what a setting takes in memory on its way into the reply.
fn weight_bytes(setting: &Described) -> usize {
    let text_bytes =
        |name: &str, value: &Option<String>| name.len() + value.as_ref().map_or(0, String::len);
    let synonyms = setting.synonyms.iter().map(|synonym| text_bytes(&synonym.name, &synonym.value));
    size_of::<DescribeConfigsResourceResult>()
        + text_bytes(&setting.name, &setting.value)
        + synonyms.map(|bytes| size_of::<DescribeConfigsSynonym>() + bytes).sum::<usize>()
}

fn entries(
    request: &DescribeConfigsRequest,
    wanted: &DescribeConfigsResource,
    settings: Vec<Described>,
) -> Vec<DescribeConfigsResourceResult> {
    let names: BTreeSet<&str> =
        wanted.configuration_keys.iter().flatten().map(|name| &**name).collect();
    let entry = |setting: Described| {
        let documentation = match setting.source {
            Source::Logger => Some(String::new()),
            _ => request.include_documentation.then(|| setting.documentation()).flatten(),
        };
        let synonyms = if request.include_synonyms { setting.synonyms } else { Vec::new() };
        DescribeConfigsResourceResult::default()
            .with_name(setting.name.into())
            .with_value(setting.value.map(StrBytes::from))
            .with_read_only(setting.read_only)
            .with_config_source(setting.source as i8)
            .with_is_sensitive(setting.sensitive)
            .with_synonyms(synonyms.into_iter().map(synonym).collect())
            .with_config_type(setting.kind as i8)
            .with_documentation(documentation.map(StrBytes::from))
    };
    let is_wanted = |setting: &Described| names.is_empty() || names.contains(&*setting.name);
    settings.into_iter().filter(is_wanted).map(entry).collect()
}

fn synonym(synonym: Synonym) -> DescribeConfigsSynonym {
    DescribeConfigsSynonym::default()
        .with_name(synonym.name.into())
        .with_value(synonym.value.map(StrBytes::from))
        .with_source(synonym.source as i8)
}
