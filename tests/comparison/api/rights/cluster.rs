//! The requests of operators, and those that need no right.

use harness::acls::*;
use harness::requests::{text, topic_name};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::{ApiKey::*, *};

use super::{Case, ORDERS, case};
use crate::api::broker_loggers::{LOGGERS, set_root};
use crate::api::describe_configs::describe;
use crate::api::update_features::update;
use crate::suite::{Right, api_versions};

const ALTERING: &[Right] = &[(ALTER, CLUSTER)];
const DESCRIBING: &[Right] = &[(DESCRIBE, CLUSTER)];
const READERS: Resource = group("readers");

/// A topic, a group and the broker, each with one of its settings.
const CONFIGURED: [(i8, &str, &str); 3] = [
    (2, "orders", "retention.ms"),
    (32, "readers", "consumer.session.timeout.ms"),
    (4, "1", "log.retention.ms"),
];
const ALTERING_CONFIGS: &[Right] =
    &[(ALTER_CONFIGS, ORDERS), (ALTER_CONFIGS, READERS), (ALTER_CONFIGS, CLUSTER)];

pub const CASES: &[Case] = &[
    case(ApiVersions, &[], |session, label| drop(session.ask(label, &api_versions()))),
    case(DescribeCluster, DESCRIBING, |session, label| {
        let request = DescribeClusterRequest::default();
        session.ask_at_each(label, &request.with_include_cluster_authorized_operations(true));
    }),
    case(DescribeCluster, ALTERING, |session, label| {
        let request = DescribeClusterRequest::default().with_endpoint_type(2);
        let request = request.with_include_cluster_authorized_operations(true);
        session.at_the_controller(|session| session.ask_from(1, label, &request));
    }),
    case(
        DescribeConfigs,
        &[(DESCRIBE_CONFIGS, ORDERS), (DESCRIBE_CONFIGS, READERS), (DESCRIBE_CONFIGS, CLUSTER)],
        |session, label| {
            let resources = CONFIGURED.map(|(resource_type, name, setting)| {
                DescribeConfigsResource::default()
                    .with_resource_type(resource_type)
                    .with_resource_name(text(name))
                    .with_configuration_keys(Some(vec![text(setting)]))
            });
            let request = DescribeConfigsRequest::default().with_resources(resources.into());
            session.ask_at_each(label, &request);
        },
    ),
    case(AlterConfigs, ALTERING_CONFIGS, |session, label| {
        let resources = CONFIGURED.map(|(resource_type, name, _)| {
            let resource = alter_configs_request::AlterConfigsResource::default();
            resource.with_resource_type(resource_type).with_resource_name(text(name))
        });
        session.ask(label, &AlterConfigsRequest::default().with_resources(resources.into()));
    }),
    case(IncrementalAlterConfigs, ALTERING_CONFIGS, |session, label| {
        let resources = CONFIGURED.map(|(resource_type, name, _)| {
            let resource = incremental_alter_configs_request::AlterConfigsResource::default();
            resource.with_resource_type(resource_type).with_resource_name(text(name))
        });
        let request = IncrementalAlterConfigsRequest::default().with_resources(resources.into());
        session.ask(label, &request);
    }),
    case(IncrementalAlterConfigs, &[(ALTER_CONFIGS, CLUSTER)], |session, label| {
        session.ask(label, &set_root("WARN").with_validate_only(true));
    }),
    case(DescribeConfigs, &[(DESCRIBE_CONFIGS, CLUSTER)], |session, label| {
        session.ask(label, &describe(&[LOGGERS], &["no.such.logger"]));
    }),
    case(ListConfigResources, &[(DESCRIBE_CONFIGS, CLUSTER)], |session, label| {
        session.ask(label, &ListConfigResourcesRequest::default().with_resource_types(vec![2]));
    }),
    case(DescribeAcls, DESCRIBING, |session, label| {
        let request = describe_acls(exactly(&allow("nobody", READ, ORDERS)));
        session.ask_at_each(label, &request);
        session.at_the_controller(|session| drop(session.ask(label, &request)));
    }),
    case(CreateAcls, ALTERING, |session, label| {
        let request = create_acls([allow("nobody", READ, ORDERS)]);
        session.ask_at_each(label, &request);
        session.at_the_controller(|session| drop(session.ask(label, &request)));
    }),
    case(DeleteAcls, ALTERING, |session, label| {
        let request = delete_acls([exactly(&allow("nobody", READ, ORDERS))]);
        session.at_the_controller(|session| drop(session.ask(label, &request)));
        session.ask_at_each(label, &request);
    }),
    case(DescribeLogDirs, DESCRIBING, |session, label| {
        let request = DescribeLogDirsRequest::default().with_topics(Some(Vec::new()));
        session.ask_at_each(label, &request);
    }),
    case(AlterReplicaLogDirs, ALTERING, |session, label| {
        let named = AlterReplicaLogDirTopic::default().with_name(topic_name("orders"));
        let directory = AlterReplicaLogDir::default().with_path(text("/no/such/directory"));
        let directory = directory.with_topics(vec![named.with_partitions(vec![0])]);
        session
            .ask_at_each(label, &AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]));
    }),
    case(ElectLeaders, ALTERING, |session, label| {
        let named = elect_leaders_request::TopicPartitions::default();
        let named = named.with_topic(topic_name("orders")).with_partitions(vec![0]);
        let request = ElectLeadersRequest::default().with_topic_partitions(Some(vec![named]));
        session.ask_at_each(label, &request);
    }),
    case(AlterPartitionReassignments, ALTERING, |session, label| {
        let staying = ReassignablePartition::default().with_replicas(Some(vec![BrokerId(1)]));
        let named = ReassignableTopic::default().with_name(topic_name("orders"));
        let request = AlterPartitionReassignmentsRequest::default();
        session
            .ask_at_each(label, &request.with_topics(vec![named.with_partitions(vec![staying])]));
    }),
    case(ListPartitionReassignments, DESCRIBING, |session, label| {
        let named = ListPartitionReassignmentsTopics::default().with_name(topic_name("orders"));
        let named = Some(vec![named.with_partition_indexes(vec![0])]);
        session.ask(label, &ListPartitionReassignmentsRequest::default().with_topics(named));
    }),
    case(DescribeQuorum, DESCRIBING, |session, label| {
        let named = describe_quorum_request::TopicData::default();
        let named = named.with_topic_name(topic_name("__cluster_metadata"));
        let named = named.with_partitions(vec![Default::default()]);
        session.ask_at_each(label, &DescribeQuorumRequest::default().with_topics(vec![named]));
    }),
    case(UpdateFeatures, ALTERING, |session, label| {
        let request = update(&[("group.version", 1)], 1);
        session.ask_at_each(label, &request);
        session.at_the_controller(|session| session.ask_at_each(label, &request));
    }),
    case(UnregisterBroker, ALTERING, |session, label| {
        session.ask(label, &UnregisterBrokerRequest::default().with_broker_id(BrokerId(7)));
    }),
    case(UnregisterController, ALTERING, |session, label| {
        session.ask(label, &UnregisterControllerRequest::default().with_controller_id(1));
    }),
    case(AddRaftVoter, ALTERING, |session, label| {
        let request = AddRaftVoterRequest::default().with_cluster_id(Some(text("another")));
        session.ask_at_each(label, &request.with_timeout_ms(60_000));
    }),
    case(RemoveRaftVoter, ALTERING, |session, label| {
        session
            .ask(label, &RemoveRaftVoterRequest::default().with_cluster_id(Some(text("another"))));
    }),
];
