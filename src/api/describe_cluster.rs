//! DescribeCluster: the cluster's id and its brokers.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::Context;
use super::cluster_view::ClusterView;

const BROKER_ENDPOINTS: i8 = 1;
pub const CONTROLLER_ENDPOINTS: i8 = 2;

pub async fn handle(
    context: &Context,
    request: DescribeClusterRequest,
    _version: i16,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINTS {
        return wrong_endpoints(&request, "A broker's listener describes only brokers.");
    }
    let view = ClusterView::of(context);
    let brokers =
        view.brokers().filter(|it| !it.fenced || request.include_fenced_brokers).map(|broker| {
            DescribeClusterBroker::default()
                .with_broker_id(broker.id)
                .with_host(broker.host)
                .with_port(broker.port)
                .with_rack(broker.rack)
                .with_is_fenced(broker.fenced)
        });
    let operations =
        context.access().cluster_operations(request.include_cluster_authorized_operations);
    DescribeClusterResponse::default()
        .with_cluster_authorized_operations(operations)
        .with_cluster_id(view.image.cluster_id().to_owned().into())
        .with_controller_id(view.controller_id())
        .with_brokers(brokers.collect())
}

pub fn wrong_endpoints(
    request: &DescribeClusterRequest,
    message: &'static str,
) -> DescribeClusterResponse {
    let error = match request.endpoint_type {
        BROKER_ENDPOINTS | CONTROLLER_ENDPOINTS => ResponseError::MismatchedEndpointType,
        _ => ResponseError::UnsupportedEndpointType,
    };
    DescribeClusterResponse::default()
        .with_error_code(error.code())
        .with_error_message(Some(message.into()))
}
