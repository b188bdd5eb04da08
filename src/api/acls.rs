//! DescribeAcls, CreateAcls and DeleteAcls.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::config_resources::invalid;
use super::error_fields::code_and_message;
use crate::metadata::Acl;
use crate::protocol::{
    AclOperation, ApiError, CLUSTER_NAME, PatternType, Permission, ResourceType,
};
use crate::runtime;
use crate::security::acl::{Filter, NameMatch, is_valid_host};
use crate::types::limits::MAX_ACL_TEXT_BYTES;

/// In any field of a filter.
const ANY: i8 = 1;
/// As a filter's type of pattern.
const MATCH: i8 = 2;

/// Described in one go, before the shard's other work gets a turn.
const RESOURCES_AT_ONCE: usize = 4096;

fn check_enabled(context: &Context) -> Result<(), ApiError> {
    let message = "This node has no access control: authorizer.class.name is not set.";
    let enabled = context.access().is_enforced();
    enabled.then_some(()).ok_or_else(|| ApiError::new(ResponseError::SecurityDisabled, message))
}

pub async fn describe(
    context: &Context,
    request: DescribeAclsRequest,
    version: i16,
) -> DescribeAclsResponse {
    if let Err(error) = check_enabled(context) {
        return refuse_description(request, error, version);
    }
    let wanted = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    // No ACL has a code that is not known.
    let Ok(filter) = filter(&wanted) else { return DescribeAclsResponse::default() };
    let (image, mut resources) = (context.shard.image(), Vec::new());
    let selected = filter.select(image.acls(), &mut 0);
    for acls in selected.chunk_by(|one, next| one.pattern() == next.pattern()) {
        let entries = acls.iter().map(|acl| {
            AclDescription::default()
                .with_principal(acl.principal.clone().into())
                .with_host(acl.host.clone().into())
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        let resource = DescribeAclsResource::default()
            .with_resource_type(acls[0].resource_type as i8)
            .with_resource_name(acls[0].name.clone().into())
            .with_pattern_type(acls[0].pattern_type as i8);
        resources.push(resource.with_acls(entries.collect()));
        if resources.len().is_multiple_of(RESOURCES_AT_ONCE) {
            runtime::yield_now().await;
        }
    }
    DescribeAclsResponse::default().with_resources(resources)
}

pub fn refuse_description(_: DescribeAclsRequest, error: ApiError, _: i16) -> DescribeAclsResponse {
    let (code, message) = code_and_message(Some(error));
    DescribeAclsResponse::default().with_error_code(code).with_error_message(message)
}

pub async fn create(
    context: &Context,
    request: CreateAclsRequest,
    version: i16,
) -> CreateAclsResponse {
    if let Err(error) = check_enabled(context) {
        return refuse_creation(request, error, version);
    }
    let mut sound = Vec::new();
    let checked = request.creations.iter().map(|wanted| acl(wanted).map(|acl| sound.push(acl)));
    let checked: Vec<_> = checked.collect();
    let created = context.shard.controller().create_acls(sound).await;
    let results = checked.into_iter().map(|it| creation_result(it.and(created.clone()).err()));
    CreateAclsResponse::default().with_results(results.collect())
}

pub fn refuse_creation(request: CreateAclsRequest, error: ApiError, _: i16) -> CreateAclsResponse {
    let results = vec![creation_result(Some(error)); request.creations.len()];
    CreateAclsResponse::default().with_results(results)
}

fn creation_result(error: Option<ApiError>) -> AclCreationResult {
    let Some(error) = error else { return AclCreationResult::default() };
    let (code, message) = code_and_message(Some(error));
    AclCreationResult::default().with_error_code(code).with_error_message(message)
}

fn acl(wanted: &AclCreation) -> Result<Acl, ApiError> {
    let AclCreation { resource_name: name, principal, host, .. } = wanted;
    let require =
        |holds: bool, complaint: &str| holds.then_some(()).ok_or_else(|| invalid(complaint));
    let unknown = |what| invalid(format!("An ACL cannot have this {what}."));
    let resource_type = ResourceType::from_code(wanted.resource_type);
    require(
        resource_type != Some(ResourceType::Cluster) || name.as_str() == CLUSTER_NAME,
        "The cluster's name in an ACL is always kafka-cluster.",
    )?;
    require(!name.is_empty(), "The name of the resource is empty.")?;
    require(
        [name, principal, host].iter().all(|text| text.len() <= MAX_ACL_TEXT_BYTES),
        "The name, the principal or the host is too long.",
    )?;
    require(principal.contains(':'), "A principal is a type and a name, such as User:alice.")?;
    require(is_valid_host(host), "A host is *, an address, or a range such as 10.0.0.0/8.")?;
    Ok(Acl {
        resource_type: resource_type.ok_or_else(|| unknown("type of resource"))?,
        pattern_type: PatternType::from_code(wanted.resource_pattern_type)
            .ok_or_else(|| unknown("type of pattern"))?,
        name: name.to_string(),
        principal: principal.to_string(),
        host: host.to_string(),
        operation: AclOperation::from_code(wanted.operation).ok_or_else(|| unknown("operation"))?,
        permission: Permission::from_code(wanted.permission_type)
            .ok_or_else(|| unknown("type of permission"))?,
    })
}

pub async fn delete(
    context: &Context,
    request: DeleteAclsRequest,
    version: i16,
) -> DeleteAclsResponse {
    if let Err(error) = check_enabled(context) {
        return refuse_deletion(request, error, version);
    }
    let mut sound = Vec::new();
    let checked = request.filters.iter().map(|wanted| filter(wanted).map(|it| sound.push(it)));
    let checked: Vec<_> = checked.collect();
    let mut matches = match context.shard.controller().delete_acls(sound).await {
        Ok(matches) => matches.into_iter(),
        Err(error) => return refuse_deletion(request, error, version),
    };
    let results = checked.into_iter().map(|checked| match checked {
        Ok(()) => {
            let deleted = matches.next().into_iter().flatten().map(deleted);
            DeleteAclsFilterResult::default()
                .with_error_message(None)
                .with_matching_acls(deleted.collect())
        }
        Err(error) => failed_filter(error),
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

pub fn refuse_deletion(request: DeleteAclsRequest, error: ApiError, _: i16) -> DeleteAclsResponse {
    let results = vec![failed_filter(error); request.filters.len()];
    DeleteAclsResponse::default().with_filter_results(results)
}

fn failed_filter(error: ApiError) -> DeleteAclsFilterResult {
    let (code, message) = code_and_message(Some(error));
    DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message)
}

fn deleted(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type as i8)
        .with_resource_name(acl.name.into())
        .with_pattern_type(acl.pattern_type as i8)
        .with_principal(acl.principal.into())
        .with_host(acl.host.into())
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}

fn filter(wanted: &DeleteAclsFilter) -> Result<Filter, ApiError> {
    fn unless_any<T>(code: i8, known: fn(i8) -> Option<T>) -> Result<Option<T>, ApiError> {
        let value = (code != ANY).then(|| known(code));
        value.map(|it| it.ok_or_else(|| invalid("The filter holds an unknown code."))).transpose()
    }
    let text = |text: &Option<StrBytes>| text.as_ref().map(StrBytes::to_string);
    Ok(Filter {
        resource_type: unless_any(wanted.resource_type_filter, ResourceType::from_code)?,
        name_match: match wanted.pattern_type_filter {
            MATCH => NameMatch::Covering,
            code => NameMatch::Same { pattern_type: unless_any(code, PatternType::from_code)? },
        },
        name: text(&wanted.resource_name_filter),
        principal: text(&wanted.principal_filter),
        host: text(&wanted.host_filter),
        operation: unless_any(wanted.operation, AclOperation::from_code)?,
        permission: unless_any(wanted.permission_type, Permission::from_code)?,
    })
}
