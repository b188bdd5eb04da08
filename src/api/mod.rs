//! A file for each request.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod api_versions;
mod authorized_operations;
mod certificates;
mod cluster_view;
mod config_resources;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod controller_listener;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod elect_leaders;
mod end_txn;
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
mod raft_voters;
mod sync_group;
mod txn_offset_commit;
mod unregister_broker;
mod write_txn_markers;

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable};

pub use self::controller_listener::ControllerContext;
pub use self::fetch::Sessions;
use crate::coordinator::group::Client;
use crate::network::{Closing, Connections, LaterReply, Permit, Reply, Service, Stream};
use crate::protocol::{BadRequest, Request};
use crate::shard::Shard;

/// The replica id with which tools read any replica, not only the leader.
const DEBUGGING_REPLICA: i32 = -2;

/// What serving clients adds to a shard, as its attachment.
pub struct ShardState {
    pub connections: Rc<Connections>,
    pub sessions: Sessions,
}

/// Where a request arrived.
pub struct Context {
    pub shard: Rc<Shard>,
    /// Its place in the settings' listeners.
    pub listener: usize,
    /// The peer's address as Kafka's tools show it: after a slash.
    client_host: Arc<str>,
}

impl Service for Context {
    async fn produce(&self, request: Request) -> Result<LaterReply, Closing> {
        produce::start(self, request).await
    }

    async fn answer(&self, request: Request, permit: Permit) -> Result<Reply, Closing> {
        if request.api == ApiKey::Fetch {
            return Ok(Box::pin(fetch::handle(self, request, permit)).await?);
        }
        if request.api == ApiKey::JoinGroup {
            return self.run_parked(request, permit, join_group::handle).await;
        }
        if request.api == ApiKey::SyncGroup {
            return self.run_parked(request, permit, sync_group::handle).await;
        }
        let request = &request;
        let frame = match request.api {
            ApiKey::ApiVersions if !request.version_is_served() => {
                request.encode(&api_versions::unsupported_version())
            }
            ApiKey::ApiVersions => self.run(request, api_versions::handle).await,
            ApiKey::Metadata => self.run(request, metadata::handle).await,
            ApiKey::CreateTopics => self.run(request, create_topics::handle).await,
            ApiKey::DeleteTopics => self.run(request, delete_topics::handle).await,
            ApiKey::DeleteRecords => self.run(request, delete_records::handle).await,
            ApiKey::CreatePartitions => self.run(request, create_partitions::handle).await,
            ApiKey::DescribeTopicPartitions => {
                self.run(request, describe_topic_partitions::handle).await
            }
            ApiKey::DescribeCluster => self.run(request, describe_cluster::handle).await,
            ApiKey::ElectLeaders => self.run(request, elect_leaders::handle).await,
            ApiKey::AlterPartitionReassignments => {
                self.run(request, alter_partition_reassignments::handle).await
            }
            ApiKey::ListPartitionReassignments => {
                self.run(request, list_partition_reassignments::handle).await
            }
            ApiKey::UnregisterBroker => self.run(request, unregister_broker::handle).await,
            ApiKey::DescribeQuorum => self.run(request, describe_quorum::handle).await,
            ApiKey::AddRaftVoter => self.run(request, raft_voters::add).await,
            ApiKey::RemoveRaftVoter => self.run(request, raft_voters::remove).await,
            ApiKey::UnregisterController => self.run(request, raft_voters::unregister).await,
            ApiKey::FindCoordinator => self.run(request, find_coordinator::handle).await,
            ApiKey::Heartbeat => self.run(request, heartbeat::handle).await,
            ApiKey::LeaveGroup => self.run(request, leave_group::handle).await,
            ApiKey::OffsetCommit => self.run(request, offset_commit::handle).await,
            ApiKey::TxnOffsetCommit => self.run(request, txn_offset_commit::handle).await,
            ApiKey::OffsetFetch => self.run(request, offset_fetch::handle).await,
            ApiKey::OffsetDelete => self.run(request, offset_delete::handle).await,
            ApiKey::DescribeGroups => self.run(request, describe_groups::handle).await,
            ApiKey::ConsumerGroupHeartbeat => {
                let client = self.client(request);
                self.run(request, async |context, body, version| {
                    consumer_group_heartbeat::handle(context, body, version, client).await
                })
                .await
            }
            ApiKey::ConsumerGroupDescribe => {
                self.run(request, consumer_group_describe::handle).await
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
            ApiKey::AlterConfigs => self.run(request, alter_configs::handle).await,
            ApiKey::DescribeConfigs => self.run(request, describe_configs::handle).await,
            ApiKey::IncrementalAlterConfigs => {
                self.run(request, incremental_alter_configs::handle).await
            }
            ApiKey::ListConfigResources => self.run(request, list_config_resources::handle).await,
            ApiKey::AlterReplicaLogDirs => self.run(request, alter_replica_log_dirs::handle).await,
            ApiKey::DescribeLogDirs => self.run(request, describe_log_dirs::handle).await,
            ApiKey::DescribeProducers => self.run(request, describe_producers::handle).await,
            api => Err(BadRequest::UnknownApi { key: api as i16 }),
        };
        Ok(frame?.into())
    }
}

impl Context {
    pub fn new(shard: Rc<Shard>, listener: usize, socket: &Stream) -> Self {
        let host = socket.peer_address().map(|peer| format!("/{}", peer.ip().to_canonical()));
        Self { shard, listener, client_host: host.unwrap_or_default().into() }
    }

    fn client(&self, request: &Request) -> Client {
        let id = request.client_id.as_deref().unwrap_or_default().into();
        Client { id, host: self.client_host.clone() }
    }

    /// For a request that waits for other clients' requests, which the memory that it was admitted
    /// with must not keep out. The group copies and counts what it keeps.
    async fn run_parked<Body: Decodable, Response: Encodable>(
        &self,
        mut request: Request,
        permit: Permit,
        handle: impl AsyncFnOnce(&Self, Body, i16, Client) -> Response,
    ) -> Result<Reply, Closing> {
        let (body, client) = (request.decode()?, self.client(&request));
        (request.body, request.client_id) = Default::default();
        drop(permit);
        Ok(request.encode(&Box::pin(handle(self, body, request.version, client)).await)?.into())
    }

    async fn run<Body: Decodable, Response: Encodable>(
        &self,
        request: &Request,
        handle: impl AsyncFnOnce(&Self, Body, i16) -> Response,
    ) -> Result<bytes::Bytes, BadRequest> {
        // Boxed with its body, so that no request pays for the size of the largest.
        Box::pin(async { request.encode(&handle(self, request.decode()?, request.version).await) })
            .await
    }
}
