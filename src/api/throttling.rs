//! Putting each request under its client's quotas, and telling the client when to pause.

use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;

use super::Context;
use super::access::Access;
use super::error_counts::ErrorCodes;
use crate::controller::{Handle, Mutator};
use crate::metadata::QuotaKind;
use crate::protocol::AclOperation::ClusterAction;
use crate::protocol::{OldestListOffsetsResponse, Request};
use crate::quota::Identity;

/// A reply that tells of a pause, if it has a field for that.
pub trait Throttled: Encodable + ErrorCodes {
    fn set_throttle_time(&mut self, _milliseconds: i32) {}
}

macro_rules! throttled {
    ($($response:ident)*) => {$(
        impl Throttled for $response {
            fn set_throttle_time(&mut self, milliseconds: i32) {
                self.throttle_time_ms = milliseconds;
            }
        }
    )*};
}

throttled! {
    AddOffsetsToTxnResponse AddPartitionsToTxnResponse AddRaftVoterResponse
    AlterClientQuotasResponse AlterConfigsResponse AlterPartitionReassignmentsResponse
    AlterReplicaLogDirsResponse AlterUserScramCredentialsResponse ApiVersionsResponse
    ConsumerGroupDescribeResponse ConsumerGroupHeartbeatResponse CreateAclsResponse
    CreateDelegationTokenResponse CreatePartitionsResponse CreateTopicsResponse DeleteAclsResponse
    DeleteGroupsResponse DeleteRecordsResponse DeleteTopicsResponse DescribeAclsResponse
    DescribeClientQuotasResponse DescribeClusterResponse DescribeConfigsResponse
    DescribeDelegationTokenResponse DescribeGroupsResponse DescribeLogDirsResponse
    DescribeProducersResponse DescribeTopicPartitionsResponse DescribeTransactionsResponse
    DescribeUserScramCredentialsResponse ElectLeadersResponse EndTxnResponse
    ExpireDelegationTokenResponse FindCoordinatorResponse HeartbeatResponse
    IncrementalAlterConfigsResponse InitProducerIdResponse JoinGroupResponse LeaveGroupResponse
    ListConfigResourcesResponse ListGroupsResponse ListOffsetsResponse
    ListPartitionReassignmentsResponse ListTransactionsResponse MetadataResponse
    OffsetCommitResponse OffsetDeleteResponse OffsetFetchResponse OffsetForLeaderEpochResponse
    RemoveRaftVoterResponse RenewDelegationTokenResponse SyncGroupResponse TxnOffsetCommitResponse
    ShareAcknowledgeResponse
    StreamsGroupDescribeResponse StreamsGroupHeartbeatResponse
    StreamsGroupTopologyDescriptionUpdateResponse
    UnregisterBrokerResponse UnregisterControllerResponse UpdateFeaturesResponse
}

throttled! {
    AlterShareGroupOffsetsResponse DeleteShareGroupOffsetsResponse DescribeShareGroupOffsetsResponse
    ShareGroupDescribeResponse ShareGroupHeartbeatResponse
}

impl Throttled for DescribeQuorumResponse {}
impl Throttled for SaslAuthenticateResponse {}
impl Throttled for SaslHandshakeResponse {}
impl Throttled for WriteTxnMarkersResponse {}
impl Throttled for InitializeShareGroupStateResponse {}
impl Throttled for ReadShareGroupStateResponse {}
impl Throttled for WriteShareGroupStateResponse {}
impl Throttled for DeleteShareGroupStateResponse {}
impl Throttled for ReadShareGroupStateSummaryResponse {}
impl Throttled for OldestListOffsetsResponse {}

impl Context {
    /// From here on, the connection's work is charged to the client that the request names.
    /// `is_for_brokers` exempts it, if a broker did send it.
    #[inline]
    pub(super) fn put_under_quotas(&self, request: &Request, is_for_brokers: bool) {
        self.shard.with_view(|image, config| {
            if !image.quotas().limits_requests() || (is_for_brokers && self.is_broker(request.api))
            {
                return self.quotas.exempt();
            }
            let client_id = request.client_id.as_deref().unwrap_or_default();
            let identity = Identity { user: self.session.principal.name(), client_id };
            let version = self.shard.update_count();
            self.quotas.identify(identity, image.quotas(), version, config.quotas.windows);
        });
    }

    fn is_broker(&self, api: ApiKey) -> bool {
        self.is_between_brokers()
            && Access::new(&self.shard, &self.requester, api).allows_on_cluster(ClusterAction)
    }

    /// `work` has the controller create or delete partitions. Returns the pause that this calls for.
    pub(super) async fn charge_mutations<T>(
        &self,
        can_be_refused: bool,
        work: impl AsyncFnOnce(&Handle) -> T,
    ) -> (T, Duration) {
        let controller = self.shard.controller();
        if !self.shard.image().quotas().has_any(QuotaKind::Mutations) {
            return (work(controller).await, Duration::ZERO);
        }
        let (user, client_id) =
            (self.session.principal.name().into(), self.client().id.to_string());
        controller.metered(Mutator { user, client_id, can_be_refused }, work).await
    }

    /// The same, for a request that pauses its connection.
    pub(super) async fn mutate<T>(
        &self,
        can_be_refused: bool,
        work: impl AsyncFnOnce(&Handle) -> T,
    ) -> T {
        let (output, pause) = self.charge_mutations(can_be_refused, work).await;
        self.quotas.owe(pause);
        output
    }
}
