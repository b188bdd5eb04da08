//! What a connection asks of whoever answers its requests.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::LocalBoxFuture;

use super::{Closing, Permit, Reply};
use crate::metadata::Image;
use crate::protocol::Request;
use crate::quota;
use crate::types::limits::PARTITIONS_PER_PRODUCE_IN_FLIGHT;

/// A Produce whose batches have their places in order.
pub struct LaterReply {
    /// Resolves to nothing under `acks=0`.
    pub frame: LocalBoxFuture<'static, Result<Option<Bytes>, Closing>>,
    pub partitions: usize,
    /// The memory that it holds beyond the size of its request.
    pub added_bytes: usize,
}

impl LaterReply {
    /// How many requests in flight it counts as, by the size of its reply.
    pub(super) fn weight(&self) -> usize {
        1 + self.partitions / PARTITIONS_PER_PRODUCE_IN_FLIGHT
    }
}

pub trait Service: 'static {
    fn quotas(&self) -> &quota::Client;
    /// Whether the connection stays when there are more than `max.connections`.
    fn is_spared(&self) -> bool;
    /// Returns as soon as the request's batches have their places in order.
    fn produce(&self, request: Request) -> impl Future<Output = Result<LaterReply, Closing>>;
    /// The permit may be dropped early by a request that goes on to wait without its frame.
    fn answer(
        &self,
        request: Request,
        permit: Permit,
    ) -> impl Future<Output = Result<Reply, Closing>>;
    /// Is told during a ShareFetch that nobody will read its reply.
    fn note_hang_up(&self) {}
    /// What a client that logs in again is checked against.
    fn image(&self) -> Arc<Image>;
}
