//! What one core owns: some partitions, some connections and a view of the metadata.

mod directories;
mod mailbox;
mod moves;
mod partitions;
mod planner;
pub mod recovery;
mod scrub;
#[cfg(test)]
mod tests;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use kafka_protocol::ResponseError;

pub use self::mailbox::{Inbox, Mailboxes, PerShard, mailboxes};

pub use self::planner::{Planner, Route, Update};

use self::partitions::OwnedTopic;
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Image;
use crate::protocol::TopicKey;
use crate::record::Validator;
use crate::replication::{Fetcher, Throttles};
use crate::runtime::HashMap;
use crate::storage::{Placements, Store};
use crate::types::{NodeId, PartitionId, ShardId, TopicId};

pub struct Shard {
    pub id: ShardId,
    /// One for each log directory, in the order of `log.dirs`.
    pub stores: Vec<Store>,
    pub placements: Arc<Placements>,
    moves: moves::Moves,
    pub validator: RefCell<Validator>,
    pub throttles: Arc<Throttles>,
    /// What the layers above keep for each shard.
    attachment: std::cell::OnceCell<Rc<dyn std::any::Any>>,
    mailboxes: Mailboxes,
    controller: controller::Handle,
    view: RefCell<View>,
    owned: RefCell<HashMap<TopicId, OwnedTopic>>,
    /// By the leader that they fetch from.
    fetchers: RefCell<BTreeMap<NodeId, Rc<Fetcher>>>,
    /// Dropping the sender ends the fetchers and the upkeep.
    replicating: (Shared<oneshot::Receiver<()>>, Cell<Option<oneshot::Sender<()>>>),
}

/// The `Rc` keeps requests from contending with other cores for the `Arc`'s count.
pub type LocalRoute = Rc<Arc<Route>>;

struct View {
    image: Arc<Image>,
    /// Ahead of `image` between the two steps of an update.
    newest_image: Arc<Image>,
    config: Arc<BrokerConfig>,
    routes: HashMap<TopicId, LocalRoute>,
    routes_by_name: HashMap<Arc<str>, LocalRoute>,
}

impl Shard {
    pub fn new(
        id: ShardId,
        stores: Vec<Store>,
        placements: Arc<Placements>,
        config: Arc<BrokerConfig>,
        mailboxes: Mailboxes,
        controller: controller::Handle,
        throttles: Arc<Throttles>,
    ) -> Self {
        let (image, newest_image, routes, routes_by_name) = Default::default();
        let view = RefCell::new(View { image, newest_image, config, routes, routes_by_name });
        let (validator, attachment, owned, fetchers) = Default::default();
        let (sender, receiver) = oneshot::channel();
        let replicating = (receiver.shared(), Cell::new(Some(sender)));
        Self {
            id,
            stores,
            placements,
            moves: moves::Moves::default(),
            validator,
            throttles,
            attachment,
            mailboxes,
            controller,
            view,
            owned,
            fetchers,
            replicating,
        }
    }

    pub fn image(&self) -> Arc<Image> {
        self.view.borrow().image.clone()
    }

    /// With the dynamic settings applied.
    pub fn config(&self) -> Arc<BrokerConfig> {
        self.view.borrow().config.clone()
    }

    pub fn controller(&self) -> &controller::Handle {
        &self.controller
    }

    pub fn attach<T: 'static>(&self, attachment: T) {
        assert!(self.attachment.set(Rc::new(attachment)).is_ok(), "a shard has one attachment");
    }

    pub fn attachment<T: 'static>(&self) -> &T {
        self.attachment
            .get()
            .and_then(|attachment| attachment.downcast_ref())
            .expect("it is attached at the start")
    }

    pub fn route(&self, topic: &TopicKey) -> Result<LocalRoute, ResponseError> {
        let view = self.view.borrow();
        match topic {
            TopicKey::Name(name) => {
                view.routes_by_name.get(name.as_str()).ok_or(ResponseError::UnknownTopicOrPartition)
            }
            TopicKey::Id(id) => view.routes.get(id).ok_or(ResponseError::UnknownTopicId),
        }
        .cloned()
    }

    /// The partition's id, and the shard that owns it.
    pub fn locate(
        &self,
        topic: &TopicKey,
        index: i32,
    ) -> Result<(PartitionId, ShardId), ResponseError> {
        self.route(topic)?.locate(index)
    }

    /// The second step of an update, once every shard has adopted its partitions.
    pub fn show(&self, update: &Update) {
        let view = &mut *self.view.borrow_mut();
        view.image = update.image.clone();
        for id in &update.deleted {
            if let Some(route) = view.routes.remove(id) {
                view.routes_by_name.remove(&route.topic.name);
            }
        }
        for route in &update.routes {
            let route = Rc::new(route.clone());
            view.routes_by_name.insert(route.topic.name.clone(), route.clone());
            view.routes.insert(route.topic.id, route);
        }
    }
}
