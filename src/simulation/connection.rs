//! A client's connection to a broker.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use harness::requests::create_topics;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::Request;

use super::admin;
use super::history::{Invariant, Violation};
use super::plan::{PORT, between, up_to_ms};
use super::stage::{Stage, Trouble};
use crate::runtime::{self, Socket, sleep};
use crate::types::{LeaderEpoch, NodeId, PartitionId, TopicId};

const SIZE_BYTES: usize = 4;

/// In a cluster, a client gives up a broker that is silent for this long.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1200);

/// Why a client gives up a connection.
pub enum Break {
    Reconnect,
    Violation(Violation),
}

impl From<io::Error> for Break {
    fn from(_: io::Error) -> Self {
        Self::Reconnect
    }
}

impl From<Violation> for Break {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

pub struct Connection {
    pub broker: NodeId,
    in_cluster: bool,
    socket: Socket,
    received: BytesMut,
    last_correlation_id: i32,
    trouble: Rc<Cell<Trouble>>,
}

impl Connection {
    /// Without a broker, to any.
    pub async fn open(stage: &Stage, broker: Option<NodeId>) -> io::Result<Self> {
        let broker = broker.unwrap_or_else(|| NodeId(between(0..=stage.brokers.len() - 1) as i32));
        let address = SocketAddr::new(stage.brokers[broker.0 as usize].address(), PORT);
        let in_cluster = stage.is_cluster();
        let socket = in_time(in_cluster, Socket::connect(address)).await?;
        let (trouble, received) = (stage.trouble.borrow().clone(), BytesMut::new());
        Ok(Self { broker, in_cluster, socket, received, last_correlation_id: 0, trouble })
    }

    /// Has a client use one connection after another, until it returns or sees a violation.
    pub async fn keep_using(
        stage: &Stage,
        mut client: impl AsyncFnMut(&mut Self) -> Result<(), Break>,
    ) {
        Self::keep_trying(stage, async || client(&mut Self::open(stage, None).await?).await).await;
    }

    pub async fn keep_trying(stage: &Stage, mut client: impl AsyncFnMut() -> Result<(), Break>) {
        loop {
            match client().await {
                Ok(()) => return,
                Err(Break::Reconnect) => {
                    sleep(up_to_ms(if stage.is_cluster() { 200 } else { 20 })).await
                }
                Err(Break::Violation(violation)) => return stage.report(Err(violation)),
            }
        }
    }

    /// Returns the request's correlation id.
    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<i32> {
        self.last_correlation_id += 1;
        let payload = harness::encode_request(version, self.last_correlation_id, request).unwrap();
        in_time(self.in_cluster, self.socket.send(vec![harness::frame(&payload).into()])).await?;
        Ok(self.last_correlation_id)
    }

    pub async fn receive<R: Request>(&mut self, version: i16, id: i32) -> io::Result<R::Response> {
        self.fill(SIZE_BYTES).await?;
        let size = self.received.get_u32() as usize;
        self.fill(size).await?;
        let payload = self.received.split_to(size).freeze();
        let (answered, response) = harness::decode_response::<R>(version, payload).unwrap();
        assert_eq!(answered, id, "replies come in the order of their requests");
        Ok(response)
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let id = self.send(version, request).await?;
        self.receive::<R>(version, id).await
    }

    /// Tells the history who leads.
    pub async fn metadata(&mut self, stage: &Stage) -> Result<MetadataResponse, Break> {
        let reply = self.call(12, &MetadataRequest::default().with_topics(None)).await?;
        let mut history = stage.history.borrow_mut();
        for topic in &reply.topics {
            for partition in topic.partitions.iter().filter(|partition| partition.leader_id.0 >= 0)
            {
                let id = PartitionId {
                    topic: TopicId(topic.topic_id),
                    index: partition.partition_index,
                };
                if let Some(name) = topic.name.as_ref().filter(|name| admin::is_guest(name)) {
                    history.guests.entry(id).or_insert_with(|| name.to_string());
                }
                history.note_leader(
                    id,
                    LeaderEpoch(partition.leader_epoch),
                    NodeId(partition.leader_id.0),
                )?;
            }
        }
        Ok(reply)
    }

    /// They may be there already. The history then has those that this broker knows as guests.
    pub async fn create_topics(
        &mut self,
        stage: &Stage,
        topics: impl IntoIterator<Item = CreatableTopic>,
    ) -> Result<(), Break> {
        for topic in self.call(7, &create_topics(topics)).await?.topics {
            match ResponseError::try_from_code(topic.error_code) {
                Some(ResponseError::TopicAlreadyExists) => {}
                Some(ResponseError::InvalidReplicationFactor) => return Err(Break::Reconnect),
                _ => self.check(topic.error_code, Trouble::Full, topic.name.as_str())?,
            }
        }
        self.metadata(stage).await.map(drop)
    }

    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.received.len() < bytes {
            self.received.reserve(bytes.max(1024) - self.received.len());
            let receiving = self.socket.receive(std::mem::take(&mut self.received));
            self.received = in_time(self.in_cluster, receiving).await?;
        }
        Ok(())
    }

    /// A storage error is excused if the disk has been at least as bad as `excuse`.
    pub fn check(&self, error_code: i16, excuse: Trouble, what: impl Display) -> Result<(), Break> {
        let invariant = match ResponseError::try_from_code(error_code) {
            None => return Ok(()),
            Some(ResponseError::KafkaStorageError) if self.trouble.get() >= excuse => {
                return Err(Break::Reconnect);
            }
            // The controller has stopped, and cannot say whether its last write counts.
            Some(ResponseError::RequestTimedOut | ResponseError::CoordinatorLoadInProgress)
                if self.trouble.get() == Trouble::Failing =>
            {
                return Err(Break::Reconnect);
            }
            Some(
                ResponseError::NotLeaderOrFollower
                | ResponseError::LeaderNotAvailable
                | ResponseError::FencedLeaderEpoch
                | ResponseError::UnknownLeaderEpoch
                | ResponseError::UnknownTopicId
                | ResponseError::UnknownTopicOrPartition
                | ResponseError::NotEnoughReplicas
                | ResponseError::NotEnoughReplicasAfterAppend
                | ResponseError::OffsetNotAvailable
                | ResponseError::RequestTimedOut
                | ResponseError::NotController
                | ResponseError::CoordinatorLoadInProgress,
            ) if self.in_cluster => {
                tracing::debug!("{what} got error {error_code} from broker {}", self.broker);
                return Err(Break::Reconnect);
            }
            Some(ResponseError::OffsetOutOfRange | ResponseError::OutOfOrderSequenceNumber) => {
                Invariant::NothingLost
            }
            Some(_) => Invariant::NoFalseAlarm,
        };
        let (error, trouble) = (ResponseError::try_from_code(error_code), self.trouble.get());
        Err(invariant
            .broken(format!("{what} got {error:?}; the disk's trouble: {trouble:?}"))
            .into())
    }
}

async fn in_time<T>(in_cluster: bool, call: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    match in_cluster {
        true => runtime::timeout(REQUEST_TIMEOUT, call).await.ok_or(io::ErrorKind::TimedOut)?,
        false => call.await,
    }
}
