//! A file for each request.

mod describe_log_dirs;
mod describe_producers;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod on_leaders;
mod produce;

use std::rc::Rc;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable};

pub use self::fetch::Sessions;
use crate::network::{Closing, Connections, LaterReply, Permit, Reply, Service};
use crate::protocol::{BadRequest, Request};
use crate::shard::Shard;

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
}

impl Service for Context {
    async fn produce(&self, request: Request) -> Result<LaterReply, Closing> {
        produce::start(&self.shard, request).await
    }

    async fn answer(&self, request: Request, permit: Permit) -> Result<Reply, Closing> {
        if request.api == ApiKey::Fetch {
            return Ok(fetch::handle(&self.shard, request, permit).await?);
        }
        let request = &request;
        let frame = match request.api {
            ApiKey::ListOffsets => self.run(request, list_offsets::handle).await,
            ApiKey::OffsetForLeaderEpoch => {
                self.run(request, offset_for_leader_epoch::handle).await
            }
            ApiKey::DescribeLogDirs => self.run(request, describe_log_dirs::handle).await,
            ApiKey::DescribeProducers => self.run(request, describe_producers::handle).await,
            api => Err(BadRequest::UnknownApi { key: api as i16 }),
        };
        Ok(frame?.into())
    }
}

impl Context {
    async fn run<Body: Decodable, Response: Encodable>(
        &self,
        request: &Request,
        handle: impl AsyncFnOnce(&Self, Body, i16) -> Response,
    ) -> Result<bytes::Bytes, BadRequest> {
        request.encode(&Box::pin(handle(self, request.decode()?, request.version)).await)
    }
}
