//! What one core owns: some partitions, some connections and a view of the metadata.

mod cleaner;
mod directories;
mod loads;
mod mailbox;
mod markers;
mod moves;
mod partitions;
mod planner;
pub mod recovery;
mod retention;
mod scrub;
mod spreading;
#[cfg(test)]
mod tests;
mod traffic;
mod transit;
mod upkeep;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use kafka_protocol::ResponseError;

pub use self::mailbox::{Inbox, Mailboxes, PerShard, mailboxes};
pub use self::markers::MarkerWrite;

pub use self::planner::{Planner, Route, Update};
pub use self::transit::OwnersAsOf;

use self::partitions::OwnedTopic;
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Image;
use crate::network::Transport;
use crate::protocol::TopicKey;
use crate::quota::Stopwatch;
use crate::record::Validator;
use crate::replication::{Fetcher, Throttles};
use crate::runtime::{Changes, HashMap};
use crate::storage::{Placements, Store};
use crate::types::{NodeId, PartitionId, ShardId, TopicId};

pub struct Shard {
    pub id: ShardId,
    /// One for each log directory, in the order of `log.dirs`.
    pub stores: Vec<Store>,
    pub placements: Arc<Placements>,
    moves: moves::Moves,
    traffic: RefCell<traffic::TopicTraffic>,
    transit: transit::Transit,
    round: spreading::Round,
    being_cleaned: Cell<Option<PartitionId>>,
    pub validator: RefCell<Validator>,
    pub throttles: Arc<Throttles>,
    pub stopwatch: Rc<Stopwatch>,
    /// What the layers above keep for each shard.
    attachments: OnceCell<Vec<Box<dyn Any>>>,
    /// How many updates it has shown.
    updates: (Cell<u64>, Changes),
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
        let (validator, attachments, updates, owned, fetchers) = Default::default();
        let (sender, receiver) = oneshot::channel();
        let replicating = (receiver.shared(), Cell::new(Some(sender)));
        Self {
            id,
            stores,
            placements,
            moves: moves::Moves::default(),
            traffic: RefCell::default(),
            transit: transit::Transit::default(),
            round: spreading::Round::default(),
            being_cleaned: Cell::new(None),
            validator,
            stopwatch: Rc::default(),
            throttles,
            attachments,
            updates,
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

    /// Unlike the two above, it writes to no count that other cores share.
    #[inline]
    pub fn with_view<T>(&self, read: impl FnOnce(&Image, &BrokerConfig) -> T) -> T {
        let view = self.view.borrow();
        read(&view.image, &view.config)
    }

    pub fn controller(&self) -> &controller::Handle {
        &self.controller
    }

    pub fn transport(&self) -> &Arc<Transport> {
        self.attachment()
    }

    /// Each is of a type of its own.
    pub fn attach(&self, attachments: Vec<Box<dyn Any>>) {
        assert!(self.attachments.set(attachments).is_ok(), "a shard gets its attachments once");
    }

    pub fn attachment<T: 'static>(&self) -> &T {
        self.attachments
            .get()
            .and_then(|attachments| attachments.iter().find_map(|it| it.downcast_ref()))
            .expect("it is attached at the start")
    }

    /// Rises whenever the image or the settings change.
    pub fn update_count(&self) -> u64 {
        self.updates.0.get()
    }

    /// Resolves at the first update after the call.
    pub fn next_update(&self) -> impl Future<Output = ()> {
        let seen = self.update_count();
        self.updates.1.until(move || (self.update_count() > seen).then_some(()))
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
        self.updates.0.update(|count| count + 1);
        self.updates.1.announce();
        for id in &update.deleted {
            self.traffic.borrow_mut().forget(*id);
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
