//! What one core owns: some partitions, some connections and a view of the metadata.

mod mailbox;
mod partitions;
mod planner;
pub mod recovery;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

pub use self::mailbox::{Inbox, Mailboxes, PerShard, mailboxes};
pub use self::partitions::Leader;
pub use self::planner::{Planner, Route, Update};

use self::partitions::OwnedTopic;
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::Image;
use crate::protocol::TopicKey;
use crate::record::Validator;
use crate::runtime::HashMap;
use crate::storage::Store;
use crate::types::{PartitionId, ShardId, TopicId};

pub struct Shard {
    pub id: ShardId,
    /// One for each log directory, in the order of `log.dirs`.
    pub stores: Vec<Store>,
    pub validator: RefCell<Validator>,
    /// What the layers above keep for each shard.
    attachment: std::cell::OnceCell<Rc<dyn std::any::Any>>,
    mailboxes: Mailboxes,
    controller: controller::Handle,
    view: RefCell<View>,
    owned: RefCell<HashMap<TopicId, OwnedTopic>>,
}

/// The `Rc` keeps requests from contending with other cores for the `Arc`'s count.
pub type LocalRoute = Rc<Arc<Route>>;

struct View {
    image: Arc<Image>,
    config: Arc<BrokerConfig>,
    routes: HashMap<TopicId, LocalRoute>,
    routes_by_name: HashMap<Arc<str>, LocalRoute>,
}

impl Shard {
    pub fn new(
        id: ShardId,
        stores: Vec<Store>,
        config: Arc<BrokerConfig>,
        mailboxes: Mailboxes,
        controller: controller::Handle,
    ) -> Self {
        let (image, routes, routes_by_name) = Default::default();
        let view = RefCell::new(View { image, config, routes, routes_by_name });
        let (validator, attachment, owned) = Default::default();
        Self { id, stores, validator, attachment, mailboxes, controller, view, owned }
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
        (view.image, view.config) = (update.image.clone(), update.config.clone());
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
