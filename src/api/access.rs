//! How a handler asks whether its client may do something.
//!
//! It may ask only for the rights that its API's row of the table states. Any other is denied.

use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::ShardState;
use crate::metadata;
use crate::protocol::AclOperation::{self, Describe, Write};
use crate::protocol::ResourceType::{self, Cluster, Topic};
use crate::protocol::{Api, CLUSTER_NAME, Needs, Operations, TopicKey};
use crate::security::Requester;
use crate::security::acl::{Denials, Rights};
use crate::shard::{LocalRoute, Shard};

/// What a reply holds in place of authorized operations that were not asked for.
const NOT_ASKED: i32 = i32::MIN;

/// Holds the ACLs of the moment when it was made. Without an authorizer it allows everything.
pub struct Access<'a>(Option<Enforced<'a>>);

struct Enforced<'a> {
    api: ApiKey,
    needs: Needs,
    rights: Rc<Rights>,
    denials: &'a Denials,
}

impl<'a> Access<'a> {
    pub fn new(shard: &'a Shard, requester: &Requester, api: ApiKey) -> Self {
        Self(shard.attachment::<ShardState>().authorizer.as_ref().map(|authorizer| Enforced {
            api,
            needs: Api::find(api as i16).map_or(Needs::Nothing, |api| api.needs),
            rights: authorizer.rights(requester, shard.update_count(), || shard.image()),
            denials: &authorizer.denials,
        }))
    }

    #[inline]
    pub fn is_enforced(&self) -> bool {
        self.0.is_some()
    }

    /// Rises whenever the ACLs of this shard change.
    pub fn generation(&self) -> u64 {
        self.0.as_ref().map_or(0, |enforced| enforced.rights.generation())
    }

    /// For what the client has named. A denial is logged.
    #[inline]
    pub fn check(
        &self,
        operation: AclOperation,
        on: ResourceType,
        name: &str,
    ) -> Result<(), ResponseError> {
        self.0.as_ref().map_or(Ok(()), |enforced| enforced.check(operation, on, name))
    }

    pub fn check_cluster(&self, operation: AclOperation) -> Result<(), ResponseError> {
        self.check(operation, Cluster, CLUSTER_NAME)
    }

    /// The topic, if the client may do this to it. One that may not is not told whether a name exists.
    #[inline]
    pub fn route(
        &self,
        shard: &Shard,
        operation: AclOperation,
        topic: &TopicKey,
    ) -> Result<LocalRoute, ResponseError> {
        let route = shard.route(topic);
        match (&self.0, topic, &route) {
            (Some(it), _, Ok(route)) if !it.allows_on_topic(operation, &route.topic) => {
                return Err(it.deny(operation, Topic, &route.topic.name));
            }
            (Some(it), TopicKey::Name(name), Err(_)) => it.check(operation, Topic, name)?,
            _ => {}
        }
        route
    }

    /// For what a listing leaves out, and for a right that is one of several that will do. Nothing is
    /// logged.
    pub fn allows(&self, operation: AclOperation, on: ResourceType, name: &str) -> bool {
        self.0.as_ref().is_none_or(|enforced| {
            enforced.states(operation, on) && enforced.rights.decide(on, name).contains(operation)
        })
    }

    pub fn allows_on_cluster(&self, operation: AclOperation) -> bool {
        self.allows(operation, Cluster, CLUSTER_NAME)
    }

    pub fn allows_writing_some_topic(&self) -> bool {
        self.0.as_ref().is_none_or(|it| it.states(Write, Topic) && it.rights.may_write_some_topic())
    }

    /// All that the client may do to a resource, as the bit set that replies carry.
    pub fn operations(&self, asked: bool, on: ResourceType, name: &str) -> i32 {
        if !asked {
            return NOT_ASKED;
        }
        let allowed = self.0.as_ref().map_or(Operations::ALL, |it| it.rights.decide(on, name));
        (allowed.0 & on.operations().0).into()
    }

    /// Only a client that may describe the cluster is told.
    pub fn cluster_operations(&self, asked: bool) -> i32 {
        let is_hidden = asked && !self.allows_on_cluster(Describe);
        if is_hidden { 0 } else { self.operations(asked, Cluster, CLUSTER_NAME) }
    }
}

impl Enforced<'_> {
    #[inline]
    fn states(&self, operation: AclOperation, on: ResourceType) -> bool {
        let is_stated = self.needs.includes(operation, on);
        debug_assert!(is_stated, "the row of {:?} lacks {operation:?} on {on:?}", self.api);
        is_stated
    }

    #[inline]
    fn allows_on_topic(&self, operation: AclOperation, topic: &metadata::Topic) -> bool {
        self.states(operation, Topic) && self.rights.on_topic(topic).contains(operation)
    }

    fn check(
        &self,
        operation: AclOperation,
        on: ResourceType,
        name: &str,
    ) -> Result<(), ResponseError> {
        if self.states(operation, on) && self.rights.on(on, name).contains(operation) {
            return Ok(());
        }
        Err(self.deny(operation, on, name))
    }

    #[cold]
    fn deny(&self, operation: AclOperation, on: ResourceType, name: &str) -> ResponseError {
        let what = format_args!("{:?} needs {operation:?} on the {on:?}", self.api);
        self.denials.log(&self.rights.requester, what, name);
        on.denial()
    }
}
