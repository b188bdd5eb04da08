//! Pure: what the ACLs allow a client.

use super::hosts;
use crate::config::AuthorizerConfig;
use crate::metadata::{Acl, Acls, Pattern, WILDCARD};
use crate::protocol::AclOperation::{self, *};
use crate::protocol::{Operations, PatternType, Permission, ResourceType};
use crate::security::Requester;

/// Stands for every principal, of any type.
const EVERYONE: &str = "User:*";

pub fn allowed_operations(
    config: &AuthorizerConfig,
    acls: &Acls,
    requester: &Requester,
    resource_type: ResourceType,
    name: &str,
) -> Operations {
    if config.super_users.contains(requester.principal.as_str()) {
        return Operations::ALL;
    }
    let mut patterns = acls.patterns_covering(resource_type, name).peekable();
    if patterns.peek().is_none() && config.allows_everyone_without_acls {
        return Operations::ALL;
    }
    let (mut allowed, mut denied) = (Operations::NONE, Operations::NONE);
    for acl in patterns.flat_map(|pattern| concerning(acls, pattern, requester)) {
        match acl.permission {
            Permission::Allow => allowed = allowed | named(acl.operation) | implied(acl.operation),
            Permission::Deny => denied = denied | named(acl.operation),
        }
    }
    allowed.without(denied)
}

/// What an idempotent producer needs. It reads all the ACLs of topics.
pub fn may_write_some_topic(config: &AuthorizerConfig, acls: &Acls, requester: &Requester) -> bool {
    let topic = ResourceType::Topic;
    // No ACL has an empty name, so this stands for the topics that only wildcards cover.
    if allowed_operations(config, acls, requester, topic, "").contains(Write) {
        return true;
    }
    let writing = |acl: &Acl, permission| {
        acl.permission == permission && named(acl.operation).contains(Write)
    };
    let is_theirs = |acl: &&Acl| {
        [requester.principal.as_str(), EVERYONE].contains(&&*acl.principal)
            && hosts::covers(&acl.host, requester.host)
    };
    let allowing = acls.of_type(topic).filter(|acl| writing(acl, Permission::Allow));
    allowing.filter(is_theirs).any(|allowing| {
        // Denying one name leaves the others that have it as their prefix.
        let covers_all = |pattern: &Pattern| {
            pattern.pattern_type == PatternType::Prefixed
                || allowing.pattern_type == PatternType::Literal
                || pattern.name == WILDCARD
        };
        let patterns = acls.patterns_covering(topic, &allowing.name).filter(covers_all);
        let mut theirs = patterns.flat_map(|pattern| concerning(acls, pattern, requester));
        !theirs.any(|acl| writing(acl, Permission::Deny))
    })
}

fn concerning<'a>(
    acls: &'a Acls,
    pattern: Pattern<'a>,
    requester: &'a Requester,
) -> impl Iterator<Item = &'a Acl> {
    let principals = [requester.principal.as_str(), EVERYONE].into_iter();
    let theirs = principals.flat_map(move |principal| acls.of_principal(pattern, principal));
    theirs.filter(|acl| hosts::covers(&acl.host, requester.host))
}

fn named(operation: AclOperation) -> Operations {
    if operation == All { Operations::ALL } else { Operations::of(&[operation]) }
}

/// Only an ACL that allows implies anything.
fn implied(operation: AclOperation) -> Operations {
    Operations::of(match operation {
        Read | Write | Delete | Alter => &[Describe],
        AlterConfigs => &[DescribeConfigs],
        _ => &[],
    })
}
