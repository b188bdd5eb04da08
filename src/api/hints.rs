//! Which leaders a reply points its client to.

use kafka_protocol::ResponseError;

use crate::protocol::{CurrentLeader, LeaderEndpoint, TopicKey};
use crate::shard::Shard;

pub struct Hints<'a> {
    shard: &'a Shard,
    listener: usize,
    pub endpoints: Vec<LeaderEndpoint>,
}

impl<'a> Hints<'a> {
    pub fn new(shard: &'a Shard, listener: usize) -> Self {
        Self { shard, listener, endpoints: Vec::new() }
    }

    /// The partition's leader, if the error says that the client should look for it.
    pub fn after(
        &mut self,
        error: ResponseError,
        topic: &TopicKey,
        index: i32,
    ) -> Option<CurrentLeader> {
        if !matches!(error, ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch) {
            return None;
        }
        let (route, image) = (self.shard.route(topic).ok()?, self.shard.image());
        let partition = route.topic.partition(index)?;
        let broker = image.broker(partition.leader)?;
        let endpoint = broker.endpoint(&self.shard.config().listeners[self.listener].name)?;
        if self.endpoints.iter().all(|known| known.id != broker.id) {
            let (host, rack) = (endpoint.host.clone(), broker.rack.clone());
            self.endpoints.push(LeaderEndpoint { id: broker.id, host, port: endpoint.port, rack });
        }
        Some(CurrentLeader { id: partition.leader, epoch: partition.leader_epoch })
    }
}
