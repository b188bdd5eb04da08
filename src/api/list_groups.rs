//! ListGroups: those that this broker coordinates.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::coordinator::group::Groups;
use crate::coordinator::run_everywhere;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::Group;

pub async fn handle(
    context: &Context,
    request: ListGroupsRequest,
    _version: i16,
) -> ListGroupsResponse {
    let [states, types] = [request.states_filter, request.types_filter].map(Filter::new);
    let listing = run_everywhere(&context.shard, move |groups: &mut Groups, _| {
        groups.list_groups(|state, group_type| states.admits(state) && types.admits(group_type))
    });
    match listing.await {
        Ok(groups) => {
            let access = context.access();
            let sees_all = access.allows_on_cluster(Describe);
            let visible = (groups.into_iter().flatten())
                .filter(|group| sees_all || access.allows(Describe, Group, &group.group_id));
            ListGroupsResponse::default().with_groups(visible.collect())
        }
        Err(error) => ListGroupsResponse::default().with_error_code(error.code()),
    }
}

/// An empty one admits everything.
#[derive(Clone)]
struct Filter(Arc<BTreeSet<String>>);

impl Filter {
    fn new(names: Vec<StrBytes>) -> Self {
        // Kafka's own name in a filter for the state NotReady.
        let plain = |name: &StrBytes| name.trim().to_lowercase().replace("not_ready", "notready");
        Self(Arc::new(names.iter().map(plain).collect()))
    }

    fn admits(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(&name.to_lowercase())
    }
}
