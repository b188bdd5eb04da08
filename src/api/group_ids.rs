//! Which ids a group may have, and which groups a client may ask about.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{GroupId, TopicName};

use super::Context;
use super::access::Access;
use crate::coordinator::group::Groups;
use crate::coordinator::{Turn, run_each};
use crate::protocol::AclOperation::{Describe, Read};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};
use crate::types::limits::{MAX_GROUP_TEXT_BYTES, MAX_SHARE_GROUP_ID_BYTES};

pub fn check(id: &str) -> Result<(), ResponseError> {
    if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { check_length(id) }
}

/// Old clients commit under the empty id, so that group can be read and deleted too.
pub fn check_length(id: &str) -> Result<(), ResponseError> {
    if id.len() > MAX_GROUP_TEXT_BYTES { Err(ResponseError::InvalidGroupId) } else { Ok(()) }
}

pub fn check_share(id: &str) -> Result<(), ApiError> {
    if (1..=MAX_SHARE_GROUP_ID_BYTES).contains(&id.len()) {
        return Ok(());
    }
    let message = format!("The id of a share group has 1 to {MAX_SHARE_GROUP_ID_BYTES} bytes.");
    Err(ApiError::new(ResponseError::InvalidGroupId, message))
}

/// For the requests of a group's members.
pub fn check_member(context: &Context, id: &str) -> Result<(), ResponseError> {
    context.access().check(Read, Group, id).and(check(id))
}

/// A group is shown only to a client that may describe all its topics.
pub fn check_topics<'a>(
    access: &Access,
    mut names: impl Iterator<Item = &'a TopicName>,
) -> Result<(), ApiError> {
    let message = "The group has a topic that the ACLs do not allow to be described.";
    let checked = names.try_for_each(|name| access.check(Describe, Topic, name));
    checked.map_err(|code| ApiError::new(code, message))
}

/// Describes each group that the client may describe, once. The others come first.
pub async fn describe_each<Described: Send + 'static>(
    context: &Context,
    is_served: bool,
    asked: Vec<GroupId>,
    describe: fn(&mut Groups, &mut Turn<Groups>, GroupId) -> Result<Described, ApiError>,
) -> Vec<(GroupId, Result<Described, ApiError>)> {
    let (access, mut ids, mut outcomes) = (context.access(), Vec::new(), Vec::new());
    // Each repeat would be answered with all of the group's members again.
    for id in BTreeSet::from_iter(asked) {
        let served = is_served.then_some(()).ok_or(ResponseError::UnsupportedVersion);
        match served.and_then(|()| access.check(Describe, Group, &id)).and(check(&id)) {
            Ok(()) => ids.push(id),
            Err(error) => outcomes.push((id, Err(error.into()))),
        }
    }
    let described = run_each(&context.shard, ids.clone(), |id| id, describe).await;
    let described = described.into_iter().map(|outcome| outcome.map_err(ApiError::from).flatten());
    outcomes.extend(ids.into_iter().zip(described));
    outcomes
}
