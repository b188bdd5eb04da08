//! The scenarios: a file for each API, and more for the largest.

mod acls;
mod add_to_txn;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod api_versions;
mod broker_loggers;
mod client_quotas;
mod cluster;
mod compaction;
mod connections;
mod consumer_group_heartbeat;
mod consumer_groups;
mod create_partitions;
mod create_topics;
mod dead_letters;
mod delegation_tokens;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod elect_leaders;
mod end_txn;
mod expiry_of_offsets;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod generated;
mod group_administration;
mod group_settings;
mod heartbeat;
mod idempotence;
mod incremental_alter_configs;
mod indirect_access;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod migration;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod produce_malformed;
mod produce_transactional;
mod raft_voters;
mod read_committed;
mod retention;
mod rights;
mod sasl;
mod scram_credentials;
mod share_acknowledge;
mod share_fetch;
mod share_group_offsets;
mod share_groups;
mod share_sessions;
mod static_members;
mod streams_group_heartbeat;
mod streams_groups;
mod streams_topologies;
mod sync_group;
mod throttling;
mod tools;
mod transaction_epochs;
mod txn_offset_commit;
mod unregister_broker;
mod update_features;
mod wire;
mod write_txn_markers;

use crate::suite::Scenario;

pub fn scenarios() -> impl Iterator<Item = &'static Scenario> {
    let files: [&[Scenario]; _] = [
        &acls::SCENARIOS,
        &acls::disabled::SCENARIOS,
        &add_to_txn::SCENARIOS,
        &alter_configs::SCENARIOS,
        &alter_partition_reassignments::SCENARIOS,
        &alter_replica_log_dirs::SCENARIOS,
        &api_versions::SCENARIOS,
        &broker_loggers::SCENARIOS,
        &client_quotas::SCENARIOS,
        &cluster::SCENARIOS,
        &compaction::SCENARIOS,
        &connections::SCENARIOS,
        &consumer_group_heartbeat::SCENARIOS,
        &consumer_groups::SCENARIOS,
        &create_partitions::SCENARIOS,
        &create_topics::SCENARIOS,
        &dead_letters::SCENARIOS,
        &delegation_tokens::SCENARIOS,
        &delete_records::SCENARIOS,
        &delete_topics::SCENARIOS,
        &describe_cluster::SCENARIOS,
        &describe_configs::SCENARIOS,
        &describe_log_dirs::SCENARIOS,
        &describe_producers::SCENARIOS,
        &describe_quorum::SCENARIOS,
        &describe_topic_partitions::SCENARIOS,
        &elect_leaders::SCENARIOS,
        &end_txn::SCENARIOS,
        &expiry_of_offsets::SCENARIOS,
        &fetch::SCENARIOS,
        &fetch_sessions::SCENARIOS,
        &find_coordinator::SCENARIOS,
        &generated::SCENARIOS,
        &group_administration::SCENARIOS,
        &group_settings::SCENARIOS,
        &heartbeat::SCENARIOS,
        &idempotence::SCENARIOS,
        &incremental_alter_configs::SCENARIOS,
        &indirect_access::SCENARIOS,
        &init_producer_id::SCENARIOS,
        &join_group::SCENARIOS,
        &leave_group::SCENARIOS,
        &list_config_resources::SCENARIOS,
        &list_offsets::SCENARIOS,
        &list_partition_reassignments::SCENARIOS,
        &list_transactions::SCENARIOS,
        &metadata::SCENARIOS,
        &migration::SCENARIOS,
        &offset_commit::SCENARIOS,
        &offset_delete::SCENARIOS,
        &offset_fetch::SCENARIOS,
        &offset_for_leader_epoch::SCENARIOS,
        &produce::SCENARIOS,
        &produce_malformed::SCENARIOS,
        &produce_transactional::SCENARIOS,
        &raft_voters::SCENARIOS,
        &read_committed::SCENARIOS,
        &retention::SCENARIOS,
        &scram_credentials::SCENARIOS,
        &rights::SCENARIOS,
        &sasl::SCENARIOS,
        &share_group_offsets::SCENARIOS,
        &share_groups::SCENARIOS,
        &share_acknowledge::SCENARIOS,
        &share_fetch::SCENARIOS,
        &share_sessions::SCENARIOS,
        &static_members::SCENARIOS,
        &streams_group_heartbeat::SCENARIOS,
        &streams_groups::SCENARIOS,
        &streams_topologies::SCENARIOS,
        &sync_group::SCENARIOS,
        &throttling::SCENARIOS,
        &tools::SCENARIOS,
        &transaction_epochs::SCENARIOS,
        &txn_offset_commit::SCENARIOS,
        &unregister_broker::SCENARIOS,
        &update_features::SCENARIOS,
        &wire::SCENARIOS,
        &write_txn_markers::SCENARIOS,
    ];
    files.into_iter().flatten()
}
