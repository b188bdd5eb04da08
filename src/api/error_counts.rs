//! Counting the error codes in replies.

use kafka_protocol::messages::*;

use super::ShardState;
use crate::protocol::OldestListOffsetsResponse;
use crate::shard::Shard;

#[inline]
pub fn note(shard: &Shard, api: ApiKey, code: i16) {
    if code != 0 {
        shard.attachment::<ShardState>().connections.meter.note_error(api, code);
    }
}

pub trait ErrorCodes {
    /// Zeroes too.
    fn each_error_code(&self, visit: impl Fn(i16));
}

/// Each reply comes with the paths to its codes. All steps but the last are lists.
macro_rules! error_codes {
    ($($response:ident: $($($step:ident).+),+;)*) => {$(
        impl ErrorCodes for $response {
            fn each_error_code(&self, visit: impl Fn(i16)) {
                $(error_codes!(@follow visit self $($step)+);)+
            }
        }
    )*};
    (@follow $visit:ident $value:ident $code:ident) => { $visit($value.$code) };
    (@follow $visit:ident $value:ident $list:ident $($rest:ident)+) => {
        for item in &$value.$list {
            error_codes!(@follow $visit item $($rest)+);
        }
    };
}

error_codes! {
    AddOffsetsToTxnResponse: error_code;
    AddPartitionsToTxnResponse:
        error_code,
        results_by_transaction.topic_results.results_by_partition.partition_error_code,
        results_by_topic_v3_and_below.results_by_partition.partition_error_code;
    AddRaftVoterResponse: error_code;
    AlterClientQuotasResponse: entries.error_code;
    AlterConfigsResponse: responses.error_code;
    AlterPartitionReassignmentsResponse: error_code, responses.partitions.error_code;
    AlterReplicaLogDirsResponse: results.partitions.error_code;
    AlterShareGroupOffsetsResponse: error_code, responses.partitions.error_code;
    AlterUserScramCredentialsResponse: results.error_code;
    ApiVersionsResponse: error_code;
    ConsumerGroupDescribeResponse: groups.error_code;
    ConsumerGroupHeartbeatResponse: error_code;
    CreateAclsResponse: results.error_code;
    CreateDelegationTokenResponse: error_code;
    CreatePartitionsResponse: results.error_code;
    CreateTopicsResponse: topics.error_code, topics.topic_config_error_code;
    DeleteAclsResponse: filter_results.error_code, filter_results.matching_acls.error_code;
    DeleteGroupsResponse: results.error_code;
    DeleteRecordsResponse: topics.partitions.error_code;
    DeleteShareGroupOffsetsResponse: error_code, responses.error_code;
    DeleteShareGroupStateResponse: results.partitions.error_code;
    DeleteTopicsResponse: responses.error_code;
    DescribeAclsResponse: error_code;
    DescribeClientQuotasResponse: error_code;
    DescribeClusterResponse: error_code;
    DescribeConfigsResponse: results.error_code;
    DescribeDelegationTokenResponse: error_code;
    DescribeGroupsResponse: groups.error_code;
    DescribeLogDirsResponse: error_code, results.error_code;
    DescribeProducersResponse: topics.partitions.error_code;
    DescribeQuorumResponse: error_code, topics.partitions.error_code;
    DescribeShareGroupOffsetsResponse: groups.error_code, groups.topics.partitions.error_code;
    DescribeTopicPartitionsResponse: topics.error_code, topics.partitions.error_code;
    DescribeTransactionsResponse: transaction_states.error_code;
    DescribeUserScramCredentialsResponse: error_code, results.error_code;
    ElectLeadersResponse: error_code, replica_election_results.partition_result.error_code;
    EndTxnResponse: error_code;
    ExpireDelegationTokenResponse: error_code;
    FindCoordinatorResponse: error_code, coordinators.error_code;
    HeartbeatResponse: error_code;
    IncrementalAlterConfigsResponse: responses.error_code;
    InitProducerIdResponse: error_code;
    InitializeShareGroupStateResponse: results.partitions.error_code;
    JoinGroupResponse: error_code;
    LeaveGroupResponse: error_code, members.error_code;
    ListConfigResourcesResponse: error_code;
    ListGroupsResponse: error_code;
    ListOffsetsResponse: topics.partitions.error_code;
    ListPartitionReassignmentsResponse: error_code;
    ListTransactionsResponse: error_code;
    MetadataResponse: topics.error_code, topics.partitions.error_code, error_code;
    OffsetCommitResponse: topics.partitions.error_code;
    OffsetDeleteResponse: error_code, topics.partitions.error_code;
    OffsetFetchResponse:
        topics.partitions.error_code,
        error_code,
        groups.topics.partitions.error_code,
        groups.error_code;
    OffsetForLeaderEpochResponse: topics.partitions.error_code;
    ReadShareGroupStateResponse: results.partitions.error_code;
    ReadShareGroupStateSummaryResponse: results.partitions.error_code;
    RemoveRaftVoterResponse: error_code;
    RenewDelegationTokenResponse: error_code;
    SaslAuthenticateResponse: error_code;
    SaslHandshakeResponse: error_code;
    ShareAcknowledgeResponse: error_code, responses.partitions.error_code;
    ShareGroupDescribeResponse: groups.error_code;
    ShareGroupHeartbeatResponse: error_code;
    StreamsGroupDescribeResponse: groups.error_code;
    StreamsGroupHeartbeatResponse: error_code;
    StreamsGroupTopologyDescriptionUpdateResponse: error_code;
    SyncGroupResponse: error_code;
    TxnOffsetCommitResponse: topics.partitions.error_code;
    UnregisterBrokerResponse: error_code;
    UnregisterControllerResponse: error_code;
    WriteShareGroupStateResponse: results.partitions.error_code;
    UpdateFeaturesResponse: error_code;
    WriteTxnMarkersResponse: markers.topics.partitions.error_code;
}

impl ErrorCodes for OldestListOffsetsResponse {
    fn each_error_code(&self, visit: impl Fn(i16)) {
        self.0.each_error_code(visit);
    }
}
