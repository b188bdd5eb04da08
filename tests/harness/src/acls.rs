//! ACLs, written as `allow("alice", READ, topic("orders"))`.

use anyhow::{Result, ensure};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use crate::requests::{check, text};
use crate::{Client, wait_for};

pub const AUTHORIZER: (&str, &str) =
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");

pub const ANY: i8 = 1;

pub const ALL: i8 = 2;
pub const READ: i8 = 3;
pub const WRITE: i8 = 4;
pub const CREATE: i8 = 5;
pub const DELETE: i8 = 6;
pub const ALTER: i8 = 7;
pub const DESCRIBE: i8 = 8;
pub const CLUSTER_ACTION: i8 = 9;
pub const DESCRIBE_CONFIGS: i8 = 10;
pub const ALTER_CONFIGS: i8 = 11;
pub const IDEMPOTENT_WRITE: i8 = 12;
pub const CREATE_TOKENS: i8 = 13;
pub const DESCRIBE_TOKENS: i8 = 14;

pub const MATCH: i8 = 2;
pub const LITERAL: i8 = 3;
pub const PREFIXED: i8 = 4;

pub const DENY: i8 = 2;
pub const ALLOW: i8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource<'a> {
    pub resource_type: i8,
    pub pattern_type: i8,
    pub name: &'a str,
}

pub const CLUSTER: Resource = Resource::literal(4, "kafka-cluster");

pub const fn topic(name: &str) -> Resource<'_> {
    Resource::literal(2, name)
}

pub const fn group(name: &str) -> Resource<'_> {
    Resource::literal(3, name)
}

pub const fn transactional_id(name: &str) -> Resource<'_> {
    Resource::literal(5, name)
}

pub const fn delegation_token(id: &str) -> Resource<'_> {
    Resource::literal(6, id)
}

pub const fn user(principal: &str) -> Resource<'_> {
    Resource::literal(7, principal)
}

impl<'a> Resource<'a> {
    const fn literal(resource_type: i8, name: &'a str) -> Self {
        Self { resource_type, pattern_type: LITERAL, name }
    }

    pub const fn prefixed(self) -> Self {
        Self { pattern_type: PREFIXED, ..self }
    }
}

/// From any host.
pub fn allow(user: &str, operation: i8, resource: Resource) -> AclCreation {
    AclCreation::default()
        .with_resource_type(resource.resource_type)
        .with_resource_pattern_type(resource.pattern_type)
        .with_resource_name(text(resource.name))
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_operation(operation)
        .with_permission_type(ALLOW)
}

pub fn deny(user: &str, operation: i8, resource: Resource) -> AclCreation {
    allow(user, operation, resource).with_permission_type(DENY)
}

pub fn create_acls(acls: impl IntoIterator<Item = AclCreation>) -> CreateAclsRequest {
    CreateAclsRequest::default().with_creations(Vec::from_iter(acls))
}

pub fn delete_acls(filters: impl IntoIterator<Item = DeleteAclsFilter>) -> DeleteAclsRequest {
    DeleteAclsRequest::default().with_filters(Vec::from_iter(filters))
}

pub fn describe_acls(filter: DeleteAclsFilter) -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(filter.resource_type_filter)
        .with_resource_name_filter(filter.resource_name_filter)
        .with_pattern_type_filter(filter.pattern_type_filter)
        .with_principal_filter(filter.principal_filter)
        .with_host_filter(filter.host_filter)
        .with_operation(filter.operation)
        .with_permission_type(filter.permission_type)
}

pub fn every_acl() -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

pub fn exactly(acl: &AclCreation) -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(acl.resource_type)
        .with_resource_name_filter(Some(acl.resource_name.clone()))
        .with_pattern_type_filter(acl.resource_pattern_type)
        .with_principal_filter(Some(acl.principal.clone()))
        .with_host_filter(Some(acl.host.clone()))
        .with_operation(acl.operation)
        .with_permission_type(acl.permission_type)
}

/// Both changes return once this broker enforces them, which in Kafka is after the reply.
impl Client {
    pub fn add_acls(&mut self, acls: impl IntoIterator<Item = AclCreation>) -> Result<()> {
        let request = create_acls(acls);
        let reply = self.call(3, &request)?;
        reply.results.iter().try_for_each(|result| check(result.error_code))?;
        let mut last = request.creations.last().into_iter();
        last.try_for_each(|acl| self.await_acls(exactly(acl), |count| count == 1))
    }

    pub fn remove_acls(&mut self, filter: DeleteAclsFilter) -> Result<()> {
        check(self.call(3, &delete_acls([filter.clone()]))?.filter_results[0].error_code)?;
        self.await_acls(filter, |count| count == 0)
    }

    /// Waits for a number of ACLs that match the filter.
    pub fn await_acls(
        &mut self,
        filter: DeleteAclsFilter,
        is_reached: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let request = describe_acls(filter);
        wait_for("a change of ACLs", || {
            let reply = self.call(3, &request)?;
            ensure!(reply.error_code == 0, "{reply:?}");
            Ok(is_reached(reply.resources.iter().map(|it| it.acls.len()).sum()).then_some(()))
        })
    }
}
