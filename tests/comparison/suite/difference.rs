//! Where two replies differ.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ApiKey;

use super::reply::Value;
use super::session::Step;

/// Kafka fills these lists from hash tables or as members join, so their order means nothing. Their
/// items are paired by [`IDENTIFYING_FIELDS`]. Every other list must be in the same order.
const UNORDERED_LISTS: &[(ApiKey, &[&str])] = &[
    (
        ApiKey::AddPartitionsToTxn,
        &[
            "results_by_transaction",
            "topic_results",
            "results_by_topic_v3_and_below",
            "results_by_partition",
        ],
    ),
    (ApiKey::AlterClientQuotas, &["entries", "entity"]),
    (ApiKey::AlterConfigs, &["responses"]),
    (ApiKey::AlterShareGroupOffsets, &["responses", "partitions"]),
    (ApiKey::AlterUserScramCredentials, &["results"]),
    (ApiKey::ApiVersions, &["api_keys", "supported_features", "finalized_features"]),
    (
        ApiKey::ConsumerGroupDescribe,
        &["groups", "members", "subscribed_topic_names", "topic_partitions", "partitions"],
    ),
    (ApiKey::ConsumerGroupHeartbeat, &["topic_partitions", "partitions"]),
    (ApiKey::CreatePartitions, &["results"]),
    (ApiKey::CreateTopics, &["topics", "configs"]),
    (ApiKey::DeleteAcls, &["matching_acls"]),
    (ApiKey::DeleteGroups, &["results"]),
    (ApiKey::DeleteRecords, &["topics", "partitions"]),
    (ApiKey::DeleteShareGroupOffsets, &["responses"]),
    (ApiKey::DeleteTopics, &["responses"]),
    (ApiKey::DescribeClientQuotas, &["entries", "entity", "values"]),
    (ApiKey::DescribeAcls, &["resources", "acls"]),
    (ApiKey::DescribeCluster, &["brokers"]),
    (ApiKey::DescribeConfigs, &["results", "configs"]),
    (ApiKey::DescribeDelegationToken, &["tokens"]),
    (ApiKey::DescribeGroups, &["groups", "members"]),
    (ApiKey::DescribeLogDirs, &["results", "topics", "partitions"]),
    (ApiKey::DescribeShareGroupOffsets, &["topics", "partitions"]),
    (ApiKey::DescribeTopicPartitions, &["isr_nodes"]),
    (ApiKey::DescribeProducers, &["active_producers"]),
    (ApiKey::DescribeTransactions, &["topics", "partitions"]),
    (ApiKey::DescribeUserScramCredentials, &["results", "credential_infos"]),
    (ApiKey::IncrementalAlterConfigs, &["responses"]),
    (ApiKey::JoinGroup, &["members"]),
    (ApiKey::ListConfigResources, &["config_resources"]),
    (ApiKey::ListGroups, &["groups"]),
    (ApiKey::ListOffsets, &["topics", "partitions"]),
    (ApiKey::ListTransactions, &["transaction_states"]),
    (ApiKey::Metadata, &["brokers", "topics", "partitions", "isr_nodes"]),
    (ApiKey::OffsetCommit, &["topics", "partitions"]),
    (ApiKey::OffsetDelete, &["topics", "partitions"]),
    (ApiKey::OffsetFetch, &["topics", "partitions"]),
    (ApiKey::Produce, &["responses", "partition_responses"]),
    (
        ApiKey::ShareGroupDescribe,
        &["groups", "members", "topic_partitions", "subscribed_topic_names"],
    ),
    (ApiKey::ShareGroupHeartbeat, &["topic_partitions"]),
    (ApiKey::StreamsGroupDescribe, &["groups", "members", "client_tags", "topic_configs"]),
    (
        ApiKey::StreamsGroupHeartbeat,
        &["partitions_by_user_endpoint", "active_partitions", "standby_partitions"],
    ),
    (ApiKey::ShareAcknowledge, &["responses", "partitions"]),
    (ApiKey::ShareFetch, &["responses", "partitions"]),
    (ApiKey::TxnOffsetCommit, &["topics", "partitions"]),
    (ApiKey::UpdateFeatures, &["results"]),
    (ApiKey::WriteTxnMarkers, &["markers", "topics", "partitions"]),
];

const IDENTIFYING_FIELDS: &[&str] = &[
    "api_key",
    "node_id",
    "broker_id",
    "log_dir",
    "resource_type",
    "resource_name",
    "pattern_type",
    "name",
    "transactional_id",
    "topic",
    "topic_id",
    "topic_name",
    "index",
    "partition_index",
    "producer_id",
    "group_id",
    "member_id",
    "token_id",
    "user",
    "mechanism",
    "entity",
    "entity_type",
    "entity_name",
    "key",
    "feature",
];

/// A line for each, such as
/// `Metadata v9 (label) .topics[orders].error_code: Kafka 3, Hotspool 0`.
pub fn differences(kafka: &Step, hotspool: &Step) -> Vec<String> {
    let mut walk = Walk { step: kafka, found: vec![] };
    walk.compare("", Some(&kafka.reply), Some(&hotspool.reply));
    walk.found
}

struct Walk<'a> {
    step: &'a Step,
    found: Vec<String>,
}

impl Walk<'_> {
    fn compare(&mut self, path: &str, kafka: Option<&Value>, hotspool: Option<&Value>) {
        match (kafka, hotspool) {
            _ if kafka == hotspool => {}
            (Some(Value::Fields(kafka)), Some(Value::Fields(hotspool))) => {
                let (kafka, hotspool) = (kafka.iter().cloned(), hotspool.iter().cloned());
                self.compare_by_key(kafka.collect(), hotspool.collect(), |name| {
                    format!("{path}.{name}")
                });
            }
            (Some(Value::List(kafka)), Some(Value::List(hotspool))) => {
                let (kafka, hotspool) = (self.keyed(path, kafka), self.keyed(path, hotspool));
                self.compare_by_key(kafka, hotspool, |key| format!("{path}[{key}]"));
            }
            _ => {
                let [kafka, hotspool] =
                    [kafka, hotspool].map(|side| side.map_or("absent".into(), Value::to_string));
                let step = self.step.heading();
                self.found
                    .push(format!("{step} {path}: Kafka {kafka:.400}, Hotspool {hotspool:.400}"));
            }
        }
    }

    fn compare_by_key(
        &mut self,
        kafka: BTreeMap<String, Value>,
        hotspool: BTreeMap<String, Value>,
        path_of: impl Fn(&str) -> String,
    ) {
        for key in kafka.keys().chain(hotspool.keys().filter(|key| !kafka.contains_key(*key))) {
            self.compare(&path_of(key), kafka.get(key), hotspool.get(key));
        }
    }

    fn keyed(&self, path: &str, items: &[Value]) -> BTreeMap<String, Value> {
        let list = path.rsplit('.').next().unwrap_or_default();
        let unordered = UNORDERED_LISTS
            .iter()
            .any(|(api, lists)| *api == self.step.api && lists.contains(&list));
        let mut keyed = BTreeMap::new();
        for (position, item) in items.iter().enumerate() {
            let mut key = if unordered { identity(item) } else { position.to_string() };
            while keyed.contains_key(&key) {
                key.push_str(" again");
            }
            keyed.insert(key, item.clone());
        }
        keyed
    }
}

fn identity(item: &Value) -> String {
    let parts: Vec<_> = match item {
        Value::Leaf(text) => return text.clone(),
        // An ACL is all that it says.
        _ if item.field("permission_type").is_some() => return item.to_string(),
        _ if item.field("active_partitions").is_some() => {
            Vec::from_iter(item.field("user_endpoint").map(Value::to_string))
        }
        Value::List(items) => BTreeSet::from_iter(items.iter().map(identity)).into_iter().collect(),
        _ => IDENTIFYING_FIELDS.iter().filter_map(|name| item.field(name)).map(identity).collect(),
    };
    parts.join(" ").replace('"', "")
}

#[test]
fn every_changed_missing_extra_or_misplaced_item_is_found() {
    let paths = |api, kafka: &[(&str, i32)], hotspool: &[(&str, i32)]| {
        let [kafka, hotspool] = [kafka, hotspool].map(|topics| {
            let topics =
                topics.iter().map(|(name, count)| harness::requests::creatable(name, *count, &[]));
            let reply = Value::of(&harness::requests::create_topics(topics));
            Step { api, version: 0, label: String::new(), reply }
        });
        let path = |line: &String| line.split([')', ':']).nth(1).unwrap().trim().to_owned();
        Vec::from_iter(differences(&kafka, &hotspool).iter().map(path))
    };
    let (a, b, unordered) = (("a", 1), ("b", 1), ApiKey::Metadata);
    assert_eq!(paths(unordered, &[a, b], &[b, a]), [""; 0]);
    assert_eq!(paths(unordered, &[a, b], &[b, ("a", 2)]), [".topics[a].num_partitions"]);
    assert_eq!(paths(unordered, &[a, b], &[a, a]), [".topics[b]", ".topics[a again]"]);
    assert_eq!(paths(ApiKey::Fetch, &[a, b], &[b, a]), [".topics[0].name", ".topics[1].name"]);
}
