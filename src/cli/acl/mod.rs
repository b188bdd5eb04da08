//! `hotspool acl`.

mod selection;

use std::collections::BTreeSet;
use std::fmt::Debug;

use anyhow::{Result, ensure};
use clap::Subcommand;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use serde_json::json;

use self::selection::Selection;
use super::client::{Cluster, check, text};
use super::output::{Consent, Format, Table, count};
use crate::protocol::{AclOperation, PatternType, Permission, ResourceType};

/// In a filter, for each of its numbers.
const ANY: i8 = 1;

/// Far fewer than the 10,000 that Kafka takes in a request.
const ACLS_PER_REQUEST: usize = 1000;

#[derive(Subcommand)]
pub enum AclCommand {
    /// Lists the ACLs. Those for a resource include the wildcard and the prefixes that cover it.
    List(Selection),
    /// Allows or denies operations.
    Add(Selection),
    /// Removes the ACLs that match. With the options of an `add`, it undoes that.
    Remove {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        consent: Consent,
    },
}

/// Its numbers are as on the wire, so that a newer broker's can be listed and removed too.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Acl {
    resource_type: i8,
    name: String,
    pattern_type: i8,
    principal: String,
    host: String,
    operation: i8,
    permission: i8,
}

impl AclCommand {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        match self {
            Self::List(selection) => {
                let mut acls = all_acls(cluster).await?;
                acls.retain(|acl| selection.lists(acl));
                format.list(table(&acls))
            }
            Self::Add(selection) => {
                let acls = selection.additions()?;
                for some in acls.chunks(ACLS_PER_REQUEST) {
                    create(cluster, some).await?;
                }
                conclude("Added", &acls, format)
            }
            Self::Remove { selection, consent } => {
                ensure!(
                    selection.is_narrow(),
                    "name a --principal or a resource, such as a --topic"
                );
                let mut acls = all_acls(cluster).await?;
                acls.retain(|acl| selection.removes(acl));
                ensure!(
                    !acls.is_empty(),
                    "no ACL matches. See `hotspool acl list`, and repeat any --deny or --prefixed"
                );
                consent
                    .obtain_for(&format!("remove {}", count(acls.len(), "ACL")), &table(&acls))?;
                for some in acls.chunks(ACLS_PER_REQUEST) {
                    delete(cluster, some).await?;
                }
                conclude("Removed", &acls, format)
            }
        }
    }
}

fn conclude(verb: &str, acls: &[Acl], format: Format) -> Result<()> {
    let sentence = format!("{verb} {}.", count(acls.len(), "ACL"));
    format.report(&sentence, json!({}), vec![("acls", table(acls))])
}

/// As the options spell it: `ClusterAction` is `cluster-action`.
fn spell(variant: impl Debug) -> String {
    let name = format!("{variant:?}");
    let letters = name.char_indices().flat_map(|(place, letter)| {
        let dash = (place > 0 && letter.is_ascii_uppercase()).then_some('-');
        dash.into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}

fn table(acls: &[Acl]) -> Table {
    fn name_of<T: Debug>(code: i8, from_code: fn(i8) -> Option<T>) -> String {
        from_code(code).map_or_else(|| code.to_string(), spell)
    }
    let mut table = Table::new(&[
        "resource",
        "name",
        "pattern",
        "principal",
        "host",
        "permission",
        "operation",
    ]);
    for acl in acls {
        table.add(json!([
            name_of(acl.resource_type, ResourceType::from_code),
            acl.name,
            name_of(acl.pattern_type, PatternType::from_code),
            acl.principal,
            acl.host,
            name_of(acl.permission, Permission::from_code),
            name_of(acl.operation, AclOperation::from_code),
        ]));
    }
    table
}

async fn all_acls(cluster: &Cluster) -> Result<Vec<Acl>> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    cluster
        .ask(&request, |response| {
            check(response.error_code, &response.error_message)?;
            let acls = response.resources.iter().flat_map(|resource| {
                resource.acls.iter().map(|acl| Acl {
                    resource_type: resource.resource_type,
                    name: resource.resource_name.to_string(),
                    pattern_type: resource.pattern_type,
                    principal: acl.principal.to_string(),
                    host: acl.host.to_string(),
                    operation: acl.operation,
                    permission: acl.permission_type,
                })
            });
            Ok(acls.collect::<BTreeSet<_>>().into_iter().collect())
        })
        .await
}

async fn create(cluster: &Cluster, acls: &[Acl]) -> Result<()> {
    let creations = acls.iter().map(|acl| {
        AclCreation::default()
            .with_resource_type(acl.resource_type)
            .with_resource_name(text(&acl.name))
            .with_resource_pattern_type(acl.pattern_type)
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation)
            .with_permission_type(acl.permission)
    });
    let request = CreateAclsRequest::default().with_creations(creations.collect());
    cluster
        .ask(&request, |response| {
            Ok(response
                .results
                .iter()
                .try_for_each(|it| check(it.error_code, &it.error_message))?)
        })
        .await
}

/// Each filter matches one ACL, so nothing goes that the user has not been shown.
async fn delete(cluster: &Cluster, acls: &[Acl]) -> Result<()> {
    let filters = acls.iter().map(|acl| {
        DeleteAclsFilter::default()
            .with_resource_type_filter(acl.resource_type)
            .with_resource_name_filter(Some(text(&acl.name)))
            .with_pattern_type_filter(acl.pattern_type)
            .with_principal_filter(Some(text(&acl.principal)))
            .with_host_filter(Some(text(&acl.host)))
            .with_operation(acl.operation)
            .with_permission_type(acl.permission)
    });
    let request = DeleteAclsRequest::default().with_filters(filters.collect());
    cluster
        .ask(&request, |response| {
            for result in &response.filter_results {
                check(result.error_code, &result.error_message)?;
                let matches = &result.matching_acls;
                matches.iter().try_for_each(|it| check(it.error_code, &it.error_message))?;
            }
            Ok(())
        })
        .await
}
