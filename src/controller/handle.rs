//! How any shard reaches the controller.

use std::ops::Range;
use std::sync::Arc;

use futures::channel::{mpsc, oneshot};
use futures::lock::Mutex;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, TopicName};

use super::create_partitions::create_partitions;
use super::create_topics::create_topics;
use super::delete_topics::delete_topics;
use super::settings::alter_settings;
use super::{Draft, NameAndId, Outcomes, Resource, brokers, producer_ids};
use crate::config::Alteration;
use crate::metadata::{Broker, Endpoint, Topic};
use crate::protocol::ApiError;
use crate::types::{NodeId, ProducerId};

type Operation = Box<dyn FnOnce(&mut Draft) -> Reply + Send>;

/// Is told whether the operation's records were committed.
type Reply = Box<dyn FnOnce(Result<(), ApiError>)>;

/// A method returns when its change is durable and visible on every shard.
#[derive(Clone)]
pub struct Handle {
    /// Each operation has a request waiting for it, so the admission of requests bounds the queue.
    operations: mpsc::UnboundedSender<Operation>,
    unused_producer_ids: Arc<Mutex<Range<i64>>>,
}

pub struct Inbox(pub(super) mpsc::UnboundedReceiver<Operation>);

pub fn channel() -> (Handle, Inbox) {
    let (operations, inbox) = mpsc::unbounded();
    (Handle { operations, unused_producer_ids: Arc::default() }, Inbox(inbox))
}

impl Handle {
    pub async fn register_broker(
        &self,
        id: NodeId,
        rack: Option<String>,
        endpoints: Vec<Endpoint>,
    ) -> Result<(), ApiError> {
        self.run(move |draft| brokers::register(draft, Broker { id, rack, endpoints })).await?.1
    }

    pub async fn create_topics(
        &self,
        request: CreateTopicsRequest,
    ) -> Outcomes<TopicName, Arc<Topic>> {
        let names = request.topics.iter().map(|topic| topic.name.clone()).collect();
        self.run_for_each(names, move |draft| create_topics(draft, &request)).await
    }

    pub async fn create_partitions(
        &self,
        request: CreatePartitionsRequest,
    ) -> Outcomes<TopicName, ()> {
        let names = request.topics.iter().map(|topic| topic.name.clone()).collect();
        self.run_for_each(names, move |draft| create_partitions(draft, &request)).await
    }

    pub async fn delete_topics(&self, topics: Vec<NameAndId>) -> Outcomes<NameAndId, ()> {
        self.run_for_each(topics.clone(), move |draft| delete_topics(draft, &topics)).await
    }

    /// The outcomes are in the order of the changes.
    pub async fn alter_settings(
        &self,
        changes: Vec<(Resource, Alteration)>,
        validate_only: bool,
    ) -> Outcomes<Resource, ()> {
        let resources = changes.iter().map(|(resource, _)| resource.clone()).collect();
        self.run_for_each(resources, move |draft| Ok(alter_settings(draft, changes, validate_only)))
            .await
    }

    /// An id that no producer has had, or will have after a crash.
    pub async fn allocate_producer_id(&self) -> Result<ProducerId, ApiError> {
        let mut unused = self.unused_producer_ids.lock().await;
        loop {
            if let Some(id) = unused.next() {
                return Ok(ProducerId(id));
            }
            let (block, committed) = self.run(producer_ids::reserve_block).await?;
            committed?;
            *unused = block;
        }
    }

    /// A refusal of the whole request is the outcome of each of `keys`.
    async fn run_for_each<Key: Send + 'static, T: Send + 'static>(
        &self,
        keys: Vec<Key>,
        operation: impl FnOnce(&mut Draft) -> Result<Outcomes<Key, T>, ApiError> + Send + 'static,
    ) -> Outcomes<Key, T> {
        match self.run(operation).await {
            Ok((Ok(outcomes), committed)) => outcomes
                .into_iter()
                .map(|(key, outcome)| (key, outcome.and_then(|it| committed.clone().map(|()| it))))
                .collect(),
            Ok((Err(error), _)) | Err(error) => {
                keys.into_iter().map(|key| (key, Err(error.clone()))).collect()
            }
        }
    }

    /// What the operation returned, and whether its records were committed.
    async fn run<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Draft) -> T + Send + 'static,
    ) -> Result<(T, Result<(), ApiError>), ApiError> {
        let (sender, receiver) = oneshot::channel();
        let operation: Operation = Box::new(move |draft| {
            let decided = operation(draft);
            // A change stands even if whoever asked for it has gone.
            Box::new(move |committed| drop(sender.send((decided, committed))))
        });
        // A failed send drops the sender, which the receiver reports.
        drop(self.operations.unbounded_send(operation));
        receiver.await.map_err(|_| {
            // Unlike NOT_CONTROLLER, this code does not claim that nothing was changed.
            ApiError::new(ResponseError::RequestTimedOut, "The broker is stopping.")
        })
    }
}
