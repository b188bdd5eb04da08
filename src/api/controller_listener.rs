//! What tools that are given `--bootstrap-controller` may ask.

use std::sync::Arc;

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, BrokerId, DescribeClusterRequest,
    DescribeClusterResponse,
};

use super::describe_cluster::{CONTROLLER_ENDPOINTS, wrong_endpoints};
use super::error_fields::{code_and_message, denial};
use super::{Context, api_versions};
use crate::metadata::Image;
use crate::network::{Closing, LaterReply, Permit, Reply, Service};
use crate::protocol::AclOperation::Alter;
use crate::protocol::{BadRequest, Request};
use crate::quota;
use crate::raft::{Member, Seat};
use crate::types::NodeId;

/// None of them looks at the context's listener.
const SERVED: &[ApiKey] = &[
    ApiKey::SaslHandshake,
    ApiKey::SaslAuthenticate,
    ApiKey::ApiVersions,
    ApiKey::DescribeAcls,
    ApiKey::CreateAcls,
    ApiKey::DeleteAcls,
    ApiKey::DescribeConfigs,
    ApiKey::AlterConfigs,
    ApiKey::CreateDelegationToken,
    ApiKey::RenewDelegationToken,
    ApiKey::ExpireDelegationToken,
    ApiKey::DescribeDelegationToken,
    ApiKey::AlterClientQuotas,
    ApiKey::DescribeUserScramCredentials,
    ApiKey::AlterUserScramCredentials,
    ApiKey::ElectLeaders,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::AlterPartitionReassignments,
    ApiKey::ListPartitionReassignments,
    ApiKey::DescribeQuorum,
    ApiKey::UpdateFeatures,
    ApiKey::DescribeCluster,
    ApiKey::UnregisterBroker,
    ApiKey::AddRaftVoter,
    ApiKey::RemoveRaftVoter,
    ApiKey::UnregisterController,
];

pub struct ControllerContext(pub Context);

fn not_served(request: &Request) -> Closing {
    Closing::NotForController(request.api)
}

impl Service for ControllerContext {
    fn quotas(&self) -> &quota::Client {
        self.0.quotas()
    }

    fn is_spared(&self) -> bool {
        true
    }

    fn image(&self) -> Arc<Image> {
        self.0.image()
    }

    async fn produce(&self, request: Request) -> Result<LaterReply, Closing> {
        Err(not_served(&request))
    }

    async fn answer(&self, mut request: Request, permit: Permit) -> Result<Reply, Closing> {
        self.0.take_in_hand(&mut request, permit);
        let frame = match request.api {
            ApiKey::ApiVersions if request.version_is_served() => {
                self.0.run(&mut request, versions).await
            }
            ApiKey::DescribeCluster => self.0.run(&mut request, describe_controllers).await,
            api if SERVED.contains(&api) => self.0.dispatch(&mut request).await,
            _ => Err(not_served(&request)),
        };
        self.0.release_request();
        Ok(frame?.into())
    }
}

async fn versions(
    context: &Context,
    request: ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    narrowed(api_versions::handle(context, request, version).await)
}

pub fn controller_versions_before_login(
    request: &Request,
    image: &Image,
    node: NodeId,
) -> Result<ApiVersionsResponse, BadRequest> {
    api_versions::versions_before_login(request, image, node).map(narrowed)
}

fn narrowed(mut response: ApiVersionsResponse) -> ApiVersionsResponse {
    response.api_keys.retain(|api| SERVED.iter().any(|&key| key as i16 == api.api_key));
    response
}

async fn describe_controllers(
    context: &Context,
    request: DescribeClusterRequest,
    _version: i16,
) -> DescribeClusterResponse {
    if let Err(error) = context.access().check_cluster(Alter) {
        let (code, message) = code_and_message(Some(denial(error)));
        return DescribeClusterResponse::default()
            .with_error_code(code)
            .with_error_message(message);
    }
    if request.endpoint_type != CONTROLLER_ENDPOINTS {
        return wrong_endpoints(&request, "A controller's listener describes only controllers.");
    }
    let response = DescribeClusterResponse::default().with_endpoint_type(CONTROLLER_ENDPOINTS);
    let quorum = match context.shard.controller().describe_quorum().await {
        Ok(quorum) => quorum,
        Err(error) => {
            let (code, message) = code_and_message(Some(error));
            return response.with_error_code(code).with_error_message(message);
        }
    };
    let voters = quorum.members.into_iter().filter(|(member, _)| member.seat == Seat::Voter);
    let controllers = voters.filter_map(|(Member { identity, .. }, _)| {
        let (_, address) = identity.listener?;
        let controller = DescribeClusterBroker::default().with_broker_id(BrokerId(identity.node.0));
        Some(controller.with_host(address.host.into()).with_port(address.port.into()))
    });
    let operations =
        context.access().cluster_operations(request.include_cluster_authorized_operations);
    response
        .with_cluster_authorized_operations(operations)
        .with_cluster_id(quorum.cluster_id.into())
        .with_controller_id(BrokerId(quorum.leader.0))
        .with_brokers(controllers.collect())
}
