//! One shard's memory of what it has decided, so that the usual check is one look-up in a hash table.
//!
//! Connections of one principal and address share their decisions. All are forgotten when an ACL
//! changes, or when they fill their memory.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::{Denials, allowed_operations, may_write_some_topic};
use crate::config::AuthorizerConfig;
use crate::metadata::{Acls, Image, Topic};
use crate::protocol::{Operations, ResourceType};
use crate::runtime::HashMap;
use crate::security::Requester;
use crate::types::limits::{MAX_ACL_DECISION_BYTES_PER_SHARD, MAX_TOPIC_NAME_BYTES};

/// About what each takes in memory, texts aside.
const CLIENT_BYTES: usize = 640;
const DECISION_BYTES: usize = 64;

pub struct Authorizer {
    pub denials: Denials,
    /// The shard's count of updates when its ACLs were last looked at.
    followed: Cell<Option<u64>>,
    policy: RefCell<Rc<Policy>>,
    clients: RefCell<HashMap<Requester, Rc<Rights>>>,
}

struct Policy {
    config: Arc<AuthorizerConfig>,
    acls: Acls,
    /// Rises with each change of the ACLs.
    generation: u64,
    remembered_bytes: Cell<usize>,
}

/// Those of one client, under the ACLs of one moment.
pub struct Rights {
    pub requester: Requester,
    policy: Rc<Policy>,
    /// By the type of resource, then by its name.
    decisions: RefCell<[HashMap<Box<str>, Operations>; ResourceType::EACH.len()]>,
    /// By the id, which never passes to another name and is quicker to compare.
    topics: RefCell<HashMap<u128, Operations>>,
    may_write_some_topic: OnceCell<bool>,
}

impl Authorizer {
    pub fn new(config: Arc<AuthorizerConfig>) -> Self {
        let (denials, followed, clients, acls, remembered_bytes) = Default::default();
        let policy = Policy { config, acls, generation: 0, remembered_bytes };
        Self { denials, followed, policy: Rc::new(policy).into(), clients }
    }

    /// `image` is called only if `update_count` has changed, since all shards share its count of
    /// references.
    pub fn rights(
        &self,
        requester: &Requester,
        update_count: u64,
        image: impl FnOnce() -> Arc<Image>,
    ) -> Rc<Rights> {
        let (mut policy, mut clients) = (self.policy.borrow_mut(), self.clients.borrow_mut());
        if self.followed.replace(Some(update_count)) != Some(update_count)
            && let image = image()
            && !image.acls().is_clone_of(&policy.acls)
        {
            *policy = Rc::new(Policy {
                config: policy.config.clone(),
                acls: image.acls().clone(),
                generation: policy.generation + 1,
                remembered_bytes: Cell::new(0),
            });
            clients.clear();
        } else if policy.is_full() {
            policy.remembered_bytes.set(0);
            clients.clear();
        }
        if let Some(rights) = clients.get(requester) {
            return rights.clone();
        }
        policy.remember(CLIENT_BYTES + requester.principal.as_str().len());
        let (decisions, topics, may_write_some_topic) = Default::default();
        let (requester, policy) = (requester.clone(), policy.clone());
        let rights = Rc::new(Rights { requester, policy, decisions, topics, may_write_some_topic });
        clients.insert(rights.requester.clone(), rights.clone());
        rights
    }
}

impl Policy {
    fn is_full(&self) -> bool {
        self.remembered_bytes.get() >= MAX_ACL_DECISION_BYTES_PER_SHARD
    }

    fn remember(&self, bytes: usize) {
        self.remembered_bytes.update(|remembered| remembered + bytes);
    }
}

impl Rights {
    /// Differs from that of rights which were decided from other ACLs.
    pub fn generation(&self) -> u64 {
        self.policy.generation
    }

    /// For a resource that the client is likely to name again.
    pub fn on(&self, resource_type: ResourceType, name: &str) -> Operations {
        let place = resource_type as usize - ResourceType::EACH[0] as usize;
        let decisions = &mut self.decisions.borrow_mut()[place];
        if let Some(&operations) = decisions.get(name) {
            return operations;
        }
        let operations = self.decide(resource_type, name);
        if name.len() <= MAX_TOPIC_NAME_BYTES && !self.policy.is_full() {
            self.policy.remember(DECISION_BYTES + name.len());
            decisions.insert(name.into(), operations);
        }
        operations
    }

    #[inline]
    pub fn on_topic(&self, topic: &Topic) -> Operations {
        let known = self.topics.borrow().get(&topic.id.0.as_u128()).copied();
        known.unwrap_or_else(|| self.learn_topic(topic))
    }

    #[cold]
    fn learn_topic(&self, topic: &Topic) -> Operations {
        let operations = self.decide(ResourceType::Topic, &topic.name);
        if !self.policy.is_full() {
            self.policy.remember(DECISION_BYTES);
            self.topics.borrow_mut().insert(topic.id.0.as_u128(), operations);
        }
        operations
    }

    /// For the items of a listing, which would push out what is worth remembering.
    pub fn decide(&self, resource_type: ResourceType, name: &str) -> Operations {
        let Policy { config, acls, .. } = &*self.policy;
        allowed_operations(config, acls, &self.requester, resource_type, name)
    }

    pub fn may_write_some_topic(&self) -> bool {
        let Policy { config, acls, .. } = &*self.policy;
        *self
            .may_write_some_topic
            .get_or_init(|| may_write_some_topic(config, acls, &self.requester))
    }
}
