//! DescribeConfigs: the settings of topics, of groups, of this broker, its loggers and the cluster.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::config_resources::{BROKER_LOGGER, RESOURCE_TYPES, authorize, invalid, resource};
use super::error_fields::denial;
use super::{Context, broker_loggers};
use crate::config::{self, Described, Kind, Settings, Source, Synonym};
use crate::controller::{self, Resource};
use crate::protocol::AclOperation::DescribeConfigs;
use crate::protocol::ApiError;
use crate::runtime;
use crate::types::NodeId;

/// With a broker's id, it names what keeps that broker from being drained or emptied.
const OBSTACLE_PREFIX: &str = "hotspool.balancing.obstacle.";

/// What is worked out once for all the resources of a request.
#[derive(Default)]
struct Shared {
    obstacles: OnceCell<BTreeMap<NodeId, String>>,
    topic_defaults: OnceCell<Vec<Entry>>,
}

/// The settings of a resource that a client has named, or all if it has named none.
struct Selection<'a> {
    names: BTreeSet<&'a str>,
    left_out: usize,
}

impl<'a> Selection<'a> {
    fn of(wanted: &'a DescribeConfigsResource) -> Self {
        let names = wanted.configuration_keys.iter().flatten().map(StrBytes::as_str).collect();
        Self { names, left_out: 0 }
    }

    fn keeps(&mut self, name: &str) -> bool {
        let is_kept = self.names.is_empty() || self.names.contains(name);
        self.left_out += usize::from(!is_kept);
        is_kept
    }

    fn among(&mut self, mut settings: Vec<Described>) -> Vec<Described> {
        settings.retain(|setting| self.keeps(&setting.name));
        settings.shrink_to_fit();
        settings
    }
}

pub async fn handle(
    context: &Context,
    request: DescribeConfigsRequest,
    _version: i16,
) -> DescribeConfigsResponse {
    let types_are_known =
        request.resources.iter().all(|wanted| RESOURCE_TYPES.contains(&wanted.resource_type));
    let room_bytes = context.shard.attachment::<super::ShardState>().memory.working_bytes();
    let mut described_bytes = 0;
    let (mut results, shared) = (Vec::new(), Shared::default());
    for wanted in &request.resources {
        let outcome = if !types_are_known {
            // As in Kafka, one unknown type spoils the whole request.
            Err(invalid("The request holds an unknown resource type."))
        } else if described_bytes > room_bytes {
            Err(invalid("The reply is too large. Describe fewer resources at a time."))
        } else {
            authorize(context, DescribeConfigs, wanted.resource_type, &wanted.resource_name)
                .map_err(denial)
                .and_then(|()| {
                    let mut selection = Selection::of(wanted);
                    let settings = describe(context, &request, wanted, &mut selection, &shared)?;
                    described_bytes += settings.iter().map(weight_bytes).sum::<usize>();
                    // Settings that are left out count too, so that time is bounded as well.
                    described_bytes += selection.left_out * size_of::<Entry>();
                    Ok(settings)
                })
        };
        let result = DescribeConfigsResult::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name.clone());
        results.push(match outcome {
            Ok(settings) => result.with_configs(settings),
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
    request: &DescribeConfigsRequest,
    wanted: &DescribeConfigsResource,
    selection: &mut Selection,
    shared: &Shared,
) -> Result<Vec<Entry>, ApiError> {
    let (broker, image) = (context.shard.config(), context.shard.image());
    if wanted.resource_type == BROKER_LOGGER {
        let loggers = broker_loggers::describe(broker.node_id, &wanted.resource_name)?;
        return Ok(entries(request, selection.among(loggers)));
    }
    let settings = match resource(broker.node_id, wanted.resource_type, &wanted.resource_name)? {
        Resource::Topic(name) => {
            let topic = image.topic(&name).ok_or(ResponseError::UnknownTopicOrPartition)?;
            let defaults = || entries(request, config::describe_topic(&broker, &Settings::new()));
            let defaults = shared.topic_defaults.get_or_init(defaults).iter();
            let inherited =
                defaults.filter(|entry| selection.keeps(&entry.name)).cloned().collect();
            let own = selection.among(config::describe_topic_overrides(&broker, &topic.settings));
            return Ok(overlay(inherited, entries(request, own)));
        }
        Resource::Group(id) => config::describe_group(&broker, image.group_settings(&id)),
        Resource::Broker(_) => config::describe_broker(&broker),
        Resource::Cluster => {
            let mut settings = config::describe_cluster(image.cluster_settings());
            // They are no settings, so only a client that asks for one by name is given any.
            if selection.names.iter().any(|name| name.starts_with(OBSTACLE_PREFIX)) {
                let obstacles = shared.obstacles.get_or_init(|| controller::obstacles(&image));
                settings.extend(obstacles.iter().map(describe_obstacle));
            }
            settings
        }
    };
    Ok(entries(request, selection.among(settings)))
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
fn weight_bytes(entry: &Entry) -> usize {
    let length = |text: &Option<StrBytes>| text.as_ref().map_or(0, |text| text.len());
    let synonyms =
        entry.synonyms.iter().map(|it| size_of_val(it) + it.name.len() + length(&it.value));
    size_of::<Entry>() + entry.name.len() + length(&entry.value) + synonyms.sum::<usize>()
}

fn entries(request: &DescribeConfigsRequest, settings: Vec<Described>) -> Vec<Entry> {
    let entry = |setting: Described| {
        let documentation = match setting.source {
            Source::Logger => Some(String::new()),
            _ => request.include_documentation.then(|| setting.documentation()).flatten(),
        };
        let synonyms = if request.include_synonyms { setting.synonyms } else { Vec::new() };
        Entry::default()
            .with_name(setting.name.into())
            .with_value(setting.value.map(StrBytes::from))
            .with_read_only(setting.read_only)
            .with_config_source(setting.source as i8)
            .with_is_sensitive(setting.sensitive)
            .with_synonyms(synonyms.into_iter().map(synonym).collect())
            .with_config_type(setting.kind as i8)
            .with_documentation(documentation.map(StrBytes::from))
    };
    settings.into_iter().map(entry).collect()
}

/// Both are in the order of their names.
fn overlay(mut all: Vec<Entry>, own: Vec<Entry>) -> Vec<Entry> {
    for entry in own {
        match all.binary_search_by(|other| other.name.cmp(&entry.name)) {
            Ok(place) => all[place] = entry,
            Err(place) => all.insert(place, entry),
        }
    }
    all
}

fn synonym(synonym: Synonym) -> DescribeConfigsSynonym {
    DescribeConfigsSynonym::default()
        .with_name(synonym.name.into())
        .with_value(synonym.value.map(StrBytes::from))
        .with_source(synonym.source as i8)
}
