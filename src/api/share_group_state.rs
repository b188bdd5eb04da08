//! The five requests in which brokers reach each other's share coordinators.

use kafka_protocol::messages::{
    ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse,
};
use kafka_protocol::protocol::Request;

use super::Context;
use crate::coordinator::share::{self, Summarize, Wire};

pub async fn handle<Operation: Wire>(
    context: &Context,
    request: Operation::Request,
    _version: i16,
) -> <Operation::Request as Request>::Response {
    share::serve::<Operation>(&context.shard, request, context.check_is_broker().err()).await
}

pub async fn summarize(
    context: &Context,
    request: ReadShareGroupStateSummaryRequest,
    version: i16,
) -> ReadShareGroupStateSummaryResponse {
    if share::tells_of_resets(&request) && context.check_is_broker().is_ok() {
        return share::hear_resets(&context.shard, request).await;
    }
    handle::<Summarize>(context, request, version).await
}
