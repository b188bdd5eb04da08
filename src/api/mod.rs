//! A file for each request.

mod access;
mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_share_group_offsets;
mod alter_user_scram_credentials;
mod api_versions;
mod broker_loggers;
mod certificates;
mod cluster_view;
mod config_resources;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod context;
mod controller_listener;
mod create_partitions;
mod create_topics;
mod delegation_tokens;
mod delete_groups;
mod delete_records;
mod delete_share_group_offsets;
mod delete_topics;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_share_group_offsets;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod error_counts;
mod error_fields;
mod fetch;
mod find_coordinator;
mod group_ids;
mod heartbeat;
mod hints;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_checks;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod on_leaders;
mod produce;
mod quota_entities;
mod raft_voters;
mod sasl;
mod share_acknowledge;
mod share_fetch;
mod share_group_describe;
mod share_group_heartbeat;
mod share_group_state;
mod share_requests;
mod streams_group_describe;
mod streams_group_heartbeat;
mod streams_group_topology_description_update;
mod sync_group;
mod throttling;
mod txn_offset_commit;
mod unregister_broker;
mod update_features;
mod write_txn_markers;

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

pub use self::api_versions::versions_before_login;
pub use self::context::Context;
pub use self::controller_listener::{ControllerContext, controller_versions_before_login};
pub use self::fetch::Sessions;
use crate::coordinator::share;
use crate::metadata::Image;
use crate::network::{Closing, Connections, LaterReply, Permit, Reply, Service};
use crate::protocol::{BadRequest, Request};
use crate::quota;
use crate::security::acl::Authorizer;
use crate::types::ShardMemory;

/// The replica id with which tools read any replica, not only the leader.
const DEBUGGING_REPLICA: i32 = -2;

/// What serving clients adds to a shard, as its attachment.
pub struct ShardState {
    pub connections: Rc<Connections>,
    pub sessions: Sessions,
    pub authorizer: Option<Authorizer>,
    pub memory: ShardMemory,
}

impl Service for Context {
    fn quotas(&self) -> &quota::Client {
        &self.quotas
    }

    fn is_spared(&self) -> bool {
        self.shard.config().spares_listener(self.listener)
    }

    fn image(&self) -> Arc<Image> {
        self.shard.image()
    }

    fn note_hang_up(&self) {
        self.share_sessions.note_hang_up();
    }

    async fn produce(&self, request: Request) -> Result<LaterReply, Closing> {
        produce::start(self, request).await
    }

    async fn answer(&self, mut request: Request, permit: Permit) -> Result<Reply, Closing> {
        if request.api == ApiKey::Fetch {
            return Ok(Box::pin(fetch::handle(self, request, permit)).await?);
        }
        if request.api == ApiKey::ShareFetch {
            return Ok(Box::pin(share_fetch::handle(self, request, permit)).await?);
        }
        self.take_in_hand(&mut request, permit);
        let frame = self.dispatch(&mut request).await;
        self.release_request();
        Ok(frame?.into())
    }
}

impl Context {
    async fn dispatch(&self, request: &mut Request) -> Result<Bytes, Closing> {
        match request.api {
            ApiKey::ApiVersions if !request.version_is_served() => {
                Ok(request.encode(&api_versions::unsupported_version())?)
            }
            ApiKey::ApiVersions => self.run(request, api_versions::handle).await,
            ApiKey::SaslHandshake => self.run(request, sasl::handshake).await,
            ApiKey::SaslAuthenticate => self.run(request, sasl::authenticate).await,
            ApiKey::Metadata => self.run(request, metadata::handle).await,
            ApiKey::CreateTopics => self.run(request, create_topics::handle).await,
            ApiKey::DeleteTopics => self.run(request, delete_topics::handle).await,
            ApiKey::DeleteRecords => self.run(request, delete_records::handle).await,
            ApiKey::CreatePartitions => self.run(request, create_partitions::handle).await,
            ApiKey::DescribeTopicPartitions => {
                self.run(request, describe_topic_partitions::handle).await
            }
            ApiKey::DescribeCluster => self.run(request, describe_cluster::handle).await,
            ApiKey::ElectLeaders => {
                self.run_or_refuse(request, elect_leaders::handle, elect_leaders::refuse).await
            }
            ApiKey::AlterPartitionReassignments => {
                self.run_or_refuse(
                    request,
                    alter_partition_reassignments::handle,
                    alter_partition_reassignments::refuse,
                )
                .await
            }
            ApiKey::ListPartitionReassignments => {
                self.run_or_refuse(
                    request,
                    list_partition_reassignments::handle,
                    list_partition_reassignments::refuse,
                )
                .await
            }
            ApiKey::UnregisterBroker => {
                self.run_or_refuse(request, unregister_broker::handle, unregister_broker::refuse)
                    .await
            }
            ApiKey::UpdateFeatures => {
                self.run_or_refuse(request, update_features::handle, update_features::refuse).await
            }
            ApiKey::DescribeQuorum => {
                self.run_or_refuse(request, describe_quorum::handle, describe_quorum::refuse).await
            }
            ApiKey::AddRaftVoter => {
                self.run_or_refuse(request, raft_voters::add, raft_voters::refuse_addition).await
            }
            ApiKey::RemoveRaftVoter => {
                self.run_or_refuse(request, raft_voters::remove, raft_voters::refuse_removal).await
            }
            ApiKey::UnregisterController => {
                self.run_or_refuse(
                    request,
                    raft_voters::unregister,
                    raft_voters::refuse_unregistration,
                )
                .await
            }
            ApiKey::FindCoordinator => self.run(request, find_coordinator::handle).await,
            ApiKey::JoinGroup => self.run(request, join_group::handle).await,
            ApiKey::SyncGroup => self.run(request, sync_group::handle).await,
            ApiKey::Heartbeat => self.run(request, heartbeat::handle).await,
            ApiKey::LeaveGroup => self.run(request, leave_group::handle).await,
            ApiKey::OffsetCommit => self.run(request, offset_commit::handle).await,
            ApiKey::TxnOffsetCommit => self.run(request, txn_offset_commit::handle).await,
            ApiKey::OffsetFetch => self.run(request, offset_fetch::handle).await,
            ApiKey::OffsetDelete => self.run(request, offset_delete::handle).await,
            ApiKey::DescribeGroups => self.run(request, describe_groups::handle).await,
            ApiKey::ConsumerGroupHeartbeat => {
                self.run(request, consumer_group_heartbeat::handle).await
            }
            ApiKey::ConsumerGroupDescribe => {
                self.run(request, consumer_group_describe::handle).await
            }
            ApiKey::ShareAcknowledge => self.run(request, share_acknowledge::handle).await,
            ApiKey::StreamsGroupHeartbeat => {
                self.run(request, streams_group_heartbeat::handle).await
            }
            ApiKey::StreamsGroupDescribe => self.run(request, streams_group_describe::handle).await,
            ApiKey::StreamsGroupTopologyDescriptionUpdate => {
                self.run(request, streams_group_topology_description_update::handle).await
            }
            ApiKey::ListGroups => self.run(request, list_groups::handle).await,
            ApiKey::DeleteGroups => self.run(request, delete_groups::handle).await,
            ApiKey::InitProducerId => self.run(request, init_producer_id::handle).await,
            ApiKey::AddPartitionsToTxn => self.run(request, add_partitions_to_txn::handle).await,
            ApiKey::AddOffsetsToTxn => self.run(request, add_offsets_to_txn::handle).await,
            ApiKey::EndTxn => self.run(request, end_txn::handle).await,
            ApiKey::ListTransactions => self.run(request, list_transactions::handle).await,
            ApiKey::DescribeTransactions => self.run(request, describe_transactions::handle).await,
            ApiKey::ListOffsets if request.version == 0 => {
                self.run(request, list_offsets::handle_oldest).await
            }
            ApiKey::ListOffsets => self.run(request, list_offsets::handle).await,
            ApiKey::OffsetForLeaderEpoch => {
                self.run(request, offset_for_leader_epoch::handle).await
            }
            ApiKey::WriteTxnMarkers => self.run(request, write_txn_markers::handle).await,
            ApiKey::ShareGroupHeartbeat => self.run(request, share_group_heartbeat::handle).await,
            ApiKey::ShareGroupDescribe => self.run(request, share_group_describe::handle).await,
            ApiKey::DescribeShareGroupOffsets => {
                self.run(request, describe_share_group_offsets::handle).await
            }
            ApiKey::AlterShareGroupOffsets => {
                self.run(request, alter_share_group_offsets::handle).await
            }
            ApiKey::DeleteShareGroupOffsets => {
                self.run(request, delete_share_group_offsets::handle).await
            }
            ApiKey::InitializeShareGroupState => {
                self.run(request, share_group_state::handle::<share::Initialize>).await
            }
            ApiKey::ReadShareGroupState => {
                self.run(request, share_group_state::handle::<share::Read>).await
            }
            ApiKey::WriteShareGroupState => {
                self.run(request, share_group_state::handle::<share::Write>).await
            }
            ApiKey::DeleteShareGroupState => {
                self.run(request, share_group_state::handle::<share::Delete>).await
            }
            ApiKey::ReadShareGroupStateSummary => {
                self.run(request, share_group_state::summarize).await
            }
            ApiKey::AlterConfigs => self.run(request, alter_configs::handle).await,
            ApiKey::DescribeConfigs => self.run(request, describe_configs::handle).await,
            ApiKey::IncrementalAlterConfigs => {
                self.run(request, incremental_alter_configs::handle).await
            }
            ApiKey::ListConfigResources => {
                self.run_or_refuse(
                    request,
                    list_config_resources::handle,
                    list_config_resources::refuse,
                )
                .await
            }
            ApiKey::AlterReplicaLogDirs => {
                self.run_or_refuse(
                    request,
                    alter_replica_log_dirs::handle,
                    alter_replica_log_dirs::refuse,
                )
                .await
            }
            ApiKey::DescribeLogDirs => {
                self.run_or_refuse(request, describe_log_dirs::handle, describe_log_dirs::refuse)
                    .await
            }
            ApiKey::DescribeProducers => self.run(request, describe_producers::handle).await,
            ApiKey::DescribeAcls => {
                self.run_or_refuse(request, acls::describe, acls::refuse_description).await
            }
            ApiKey::CreateAcls => {
                self.run_or_refuse(request, acls::create, acls::refuse_creation).await
            }
            ApiKey::DeleteAcls => {
                self.run_or_refuse(request, acls::delete, acls::refuse_deletion).await
            }
            ApiKey::DescribeClientQuotas => {
                self.run_or_refuse(
                    request,
                    describe_client_quotas::handle,
                    describe_client_quotas::refuse,
                )
                .await
            }
            ApiKey::AlterClientQuotas => {
                self.run_or_refuse(
                    request,
                    alter_client_quotas::handle,
                    alter_client_quotas::refuse,
                )
                .await
            }
            ApiKey::DescribeUserScramCredentials => {
                self.run_or_refuse(
                    request,
                    describe_user_scram_credentials::handle,
                    describe_user_scram_credentials::refuse,
                )
                .await
            }
            ApiKey::AlterUserScramCredentials => {
                self.run_or_refuse(
                    request,
                    alter_user_scram_credentials::handle,
                    alter_user_scram_credentials::refuse,
                )
                .await
            }
            ApiKey::CreateDelegationToken => self.run(request, delegation_tokens::create).await,
            ApiKey::RenewDelegationToken => self.run(request, delegation_tokens::renew).await,
            ApiKey::ExpireDelegationToken => self.run(request, delegation_tokens::expire).await,
            ApiKey::DescribeDelegationToken => self.run(request, delegation_tokens::describe).await,
            api => Err(BadRequest::UnknownApi { key: api as i16 }.into()),
        }
    }
}
