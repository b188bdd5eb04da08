//! The five requests in which brokers reach each other's share coordinators.

use kafka_protocol::messages::{
    ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse,
};
use kafka_protocol::protocol::Request;

use super::Context;
use crate::coordinator::group::hear_of_lost_states;
use crate::coordinator::share::{self, LossNotice, ResetNotice, Summarize, Wire};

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
    if ResetNotice::is_in(&request) && context.check_is_broker().is_ok() {
        share::hear_resets(&context.shard, ResetNotice::keys_in(&request)).await;
        return ResetNotice::receipt(&request);
    }
    if LossNotice::is_in(&request) && context.check_is_broker().is_ok() {
        hear_of_lost_states(&context.shard, LossNotice::keys_in(&request)).await;
        return LossNotice::receipt(&request);
    }
    handle::<Summarize>(context, request, version).await
}
