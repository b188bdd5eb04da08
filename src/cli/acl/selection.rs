//! The options that say which ACLs are meant.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use clap::Args;

use super::{Acl, spell};
use crate::protocol::AclOperation::{self, All, Create, Describe, Read, Write};
use crate::protocol::{CLUSTER_NAME, PatternType, Permission, ResourceType};

const WILDCARD: &str = "*";

/// Each option with a value may be repeated.
#[derive(Args)]
pub struct Selection {
    /// Such as User:alice, or User:* for everyone. A bare name is a user's.
    #[arg(short, long, value_parser = parse_principal)]
    principal: Vec<String>,
    /// A topic's name, or * for all.
    #[arg(short, long, value_name = "NAME")]
    topic: Vec<String>,
    /// A group's name, or * for all.
    #[arg(short, long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, or * for all.
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The cluster itself.
    #[arg(long)]
    cluster: bool,
    /// A delegation token's id.
    #[arg(long, value_name = "ID")]
    delegation_token: Vec<String>,
    /// The owner of delegation tokens.
    #[arg(long, value_name = "PRINCIPAL", value_parser = parse_principal)]
    token_owner: Vec<String>,
    /// The names are prefixes.
    #[arg(long)]
    prefixed: bool,
    /// Such as read, write, create, delete, alter, describe, describe-configs or all.
    #[arg(short, long, value_delimiter = ',', value_parser = parse_operation)]
    operation: Vec<AclOperation>,
    /// Write, describe and create on the topics; write and describe on the transactional ids.
    #[arg(long, requires = "topic")]
    producer: bool,
    /// Read and describe on the topics; read on the groups.
    #[arg(long, requires = "topic")]
    consumer: bool,
    /// The client's IP address [default: any]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_host)]
    host: Vec<String>,
    /// ACLs that deny, rather than allow.
    #[arg(long)]
    deny: bool,
}

fn parse_principal(text: &str) -> Result<String, &'static str> {
    match text.split_once(':') {
        None if !text.is_empty() => Ok(format!("User:{text}")),
        // Brokers heed the case, so it would match nobody.
        Some((kind, name)) if kind.eq_ignore_ascii_case("user") => Ok(format!("User:{name}")),
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() => Ok(text.into()),
        _ => Err("write it as in User:alice"),
    }
}

/// Also in Kafka's spellings, such as DescribeConfigs and DESCRIBE_CONFIGS.
fn parse_operation(text: &str) -> Result<AclOperation, String> {
    let bare = text.trim().replace(['-', '_'], "");
    let all = AclOperation::EACH.iter().copied();
    all.clone()
        .find(|operation| format!("{operation:?}").eq_ignore_ascii_case(&bare))
        .ok_or_else(|| format!("write one of {}", all.map(spell).collect::<Vec<_>>().join(", ")))
}

/// Brokers compare it with the address as Java writes that.
fn parse_host(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        Ok(IpAddr::V6(address)) => Ok(address.segments().map(|it| format!("{it:x}")).join(":")),
        Err(_) if text != WILDCARD && !text.contains('/') => {
            Err("write an IP address: brokers look up no names")
        }
        _ => Ok(text.into()),
    }
}

fn admits(wanted: &[String], found: &String) -> bool {
    wanted.is_empty() || wanted.contains(found)
}

impl Selection {
    fn resources(&self) -> impl Iterator<Item = (ResourceType, &str, PatternType)> {
        let pattern = if self.prefixed { PatternType::Prefixed } else { PatternType::Literal };
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::DelegationToken, &self.delegation_token),
            (ResourceType::User, &self.token_owner),
        ];
        let named = named
            .into_iter()
            .flat_map(move |(kind, names)| names.iter().map(move |name| (kind, &**name, pattern)));
        named.chain(self.cluster.then_some((
            ResourceType::Cluster,
            CLUSTER_NAME,
            PatternType::Literal,
        )))
    }

    fn names_operations(&self) -> bool {
        self.producer || self.consumer || !self.operation.is_empty()
    }

    fn operations_on(&self, kind: ResourceType) -> Vec<AclOperation> {
        let (to_produce, to_consume): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let implied = [(self.producer, to_produce), (self.consumer, to_consume)];
        let implied = implied.into_iter().filter(|it| it.0).flat_map(|it| it.1);
        implied.chain(&self.operation).copied().collect()
    }

    fn permission(&self) -> i8 {
        (if self.deny { Permission::Deny } else { Permission::Allow }) as i8
    }

    pub(super) fn additions(&self) -> Result<Vec<Acl>> {
        ensure!(!self.principal.is_empty(), "name a --principal");
        ensure!(self.resources().next().is_some(), "name a resource, such as a --topic");
        ensure!(self.names_operations(), "name an --operation, or use --producer or --consumer");
        let hosts = if self.host.is_empty() { &vec![WILDCARD.into()] } else { &self.host };
        let mut acls = BTreeSet::new();
        for (kind, name, pattern) in self.resources() {
            let operations = self.operations_on(kind);
            ensure!(!operations.is_empty(), "name an --operation for the {}", spell(kind));
            for operation in operations {
                ensure!(
                    operation == All || kind.operations().contains(operation),
                    "{} means nothing on a {}",
                    spell(operation),
                    spell(kind)
                );
                for principal in &self.principal {
                    acls.extend(hosts.iter().map(|host| Acl {
                        resource_type: kind as i8,
                        name: name.into(),
                        pattern_type: pattern as i8,
                        principal: principal.clone(),
                        host: host.clone(),
                        operation: operation as i8,
                        permission: self.permission(),
                    }));
                }
            }
        }
        Ok(acls.into_iter().collect())
    }

    /// Whether it leaves out most ACLs, whatever they are.
    pub(super) fn is_narrow(&self) -> bool {
        !self.principal.is_empty() || self.resources().next().is_some()
    }

    /// `is_for` says whether the ACL is for a name of its resource type, given in this pattern.
    fn matches(&self, acl: &Acl, is_for: impl Fn(&str, PatternType) -> bool) -> bool {
        let has_operation = || {
            let kind = ResourceType::from_code(acl.resource_type);
            kind.is_some_and(|kind| {
                self.operations_on(kind).iter().any(|&it| it as i8 == acl.operation)
            })
        };
        let has_resource = match self.resources().next() {
            None => !self.prefixed || acl.pattern_type == PatternType::Prefixed as i8,
            Some(_) => self.resources().any(|(kind, name, pattern)| {
                kind as i8 == acl.resource_type && is_for(name, pattern)
            }),
        };
        has_resource
            && admits(&self.principal, &acl.principal)
            && admits(&self.host, &acl.host)
            && (!self.names_operations() || has_operation())
    }

    pub(super) fn lists(&self, acl: &Acl) -> bool {
        let covers = |name: &str, pattern| match acl.pattern_type == PatternType::Prefixed as i8 {
            true => name.starts_with(&acl.name),
            false => acl.name == WILDCARD || (acl.name == name && pattern == PatternType::Literal),
        };
        self.matches(acl, covers) && (!self.deny || acl.permission == self.permission())
    }

    /// Removing a denial grants something, so it takes `--deny`.
    pub(super) fn removes(&self, acl: &Acl) -> bool {
        self.matches(acl, |name, pattern| acl.name == name && acl.pattern_type == pattern as i8)
            && acl.permission == self.permission()
    }
}
