//! Pure: the ACLs that DescribeAcls or DeleteAcls means.

use crate::metadata::{Acl, Acls, Pattern, structs, versioned};
use crate::protocol::{AclOperation, PatternType, Permission, ResourceType};

/// `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub resource_type: Option<ResourceType>,
    pub name_match: NameMatch,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<AclOperation>,
    pub permission: Option<Permission>,
}

versioned! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum NameMatch {
        /// The ACL has this very name.
        (0, 0) Same { pattern_type: Option<PatternType> }
        /// The ACL applies to the resource of this name.
        (1, 0) Covering
    }
}

structs! {
    Filter { resource_type, name_match, name, principal, host, operation, permission }
}

impl Filter {
    /// In the order of the index for each pattern. `visits` counts the ACLs that were looked at.
    pub fn select<'a>(&'a self, acls: &'a Acls, visits: &mut usize) -> Vec<&'a Acl> {
        let mut selected = Vec::new();
        let mut visit = |acl: &'a Acl| {
            *visits += 1;
            selected.extend(self.admits(acl).then_some(acl));
        };
        for &resource_type in ResourceType::EACH.iter().filter(|it| fits(&self.resource_type, it)) {
            let Some(name) = &self.name else {
                acls.of_type(resource_type).for_each(&mut visit);
                continue;
            };
            let patterns: Vec<_> = match self.name_match {
                NameMatch::Covering => acls.patterns_covering(resource_type, name).collect(),
                NameMatch::Same { .. } => (PatternType::EACH.iter())
                    .map(|&pattern_type| Pattern { resource_type, pattern_type, name })
                    .collect(),
            };
            for pattern in patterns {
                match &self.principal {
                    Some(principal) => acls.of_principal(pattern, principal).for_each(&mut visit),
                    None => acls.of_pattern(pattern).for_each(&mut visit),
                }
            }
        }
        selected
    }

    /// Of an ACL whose resource type and name fit.
    fn admits(&self, acl: &Acl) -> bool {
        let pattern_type = match self.name_match {
            NameMatch::Same { pattern_type } => pattern_type,
            NameMatch::Covering => None,
        };
        fits(&pattern_type, &acl.pattern_type)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
    }
}

fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == found)
}
