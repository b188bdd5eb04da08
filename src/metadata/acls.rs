//! Access control lists, in one ordered set. Those of a resource lie together, and within them those
//! of a principal, so a look-up or a change costs a few searches however many there are.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use equivalent::{Comparable, Equivalent};
use foldhash::quality::FixedState;
use imbl::OrdSet;

use super::{DecodeError, Field, structs};
use crate::protocol::{AclOperation, PatternType, Permission, ResourceType};

/// As a literal name, every resource of its type. As a host, every host.
pub const WILDCARD: &str = "*";

/// About what an ACL takes in memory, its texts aside.
const ACL_BYTES: usize = 160;

/// The order of the fields is that of the index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: String,
    /// Such as `User:alice`.
    pub principal: String,
    pub host: String,
    pub operation: AclOperation,
    pub permission: Permission,
}

/// The resources that an ACL is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern<'a> {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls {
    all: OrdSet<Arc<Acl>>,
    weight_bytes: usize,
    digest: i64,
}

/// A place between two ACLs.
enum Gap<'a> {
    /// Before those of a pattern and a principal.
    Before(Pattern<'a>, &'a str),
    After(Pattern<'a>),
}

impl Equivalent<Arc<Acl>> for Gap<'_> {
    fn equivalent(&self, _: &Arc<Acl>) -> bool {
        false
    }
}

impl Comparable<Arc<Acl>> for Gap<'_> {
    fn compare(&self, acl: &Arc<Acl>) -> Ordering {
        match *self {
            Self::Before(pattern, principal) => {
                (pattern, principal).cmp(&(acl.pattern(), &acl.principal)).then(Ordering::Less)
            }
            Self::After(pattern) => pattern.cmp(&acl.pattern()).then(Ordering::Greater),
        }
    }
}

impl Acl {
    pub fn pattern(&self) -> Pattern<'_> {
        let Self { resource_type, pattern_type, ref name, .. } = *self;
        Pattern { resource_type, pattern_type, name }
    }

    pub fn weight_bytes(&self) -> usize {
        ACL_BYTES + self.name.len() + self.principal.len() + self.host.len()
    }

    fn digest(&self) -> i64 {
        FixedState::default().hash_one(self) as i64
    }
}

impl Acls {
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.all.iter().map(|acl| &**acl)
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        self.all.contains(acl)
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    /// Changes whenever an ACL comes or goes.
    pub fn digest(&self) -> i64 {
        self.digest
    }

    /// Whether one is a clone of the other, and neither has changed since.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.all.ptr_eq(&other.all)
    }

    pub fn insert(&mut self, acl: Acl) {
        if !self.contains(&acl) {
            self.weight_bytes += acl.weight_bytes();
            self.digest ^= acl.digest();
            self.all.insert(Arc::new(acl));
        }
    }

    pub fn remove(&mut self, acl: &Acl) {
        if self.all.remove(acl).is_some() {
            self.weight_bytes -= acl.weight_bytes();
            self.digest ^= acl.digest();
        }
    }

    pub fn of_type(&self, resource_type: ResourceType) -> impl Iterator<Item = &Acl> {
        let first = Pattern { resource_type, pattern_type: PatternType::Literal, name: "" };
        self.after(Gap::Before(first, "")).take_while(move |acl| acl.resource_type == resource_type)
    }

    pub fn of_pattern<'a>(&'a self, pattern: Pattern<'a>) -> impl Iterator<Item = &'a Acl> {
        self.after(Gap::Before(pattern, "")).take_while(move |acl| acl.pattern() == pattern)
    }

    pub fn of_principal<'a>(
        &'a self,
        pattern: Pattern<'a>,
        principal: &'a str,
    ) -> impl Iterator<Item = &'a Acl> {
        let later = self.after(Gap::Before(pattern, principal));
        later.take_while(move |acl| acl.pattern() == pattern && acl.principal == principal)
    }

    /// The patterns that have ACLs and cover this resource, each once.
    pub fn patterns_covering<'a>(
        &'a self,
        resource_type: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = Pattern<'a>> {
        let literals = [Some(name), (name != WILDCARD).then_some(WILDCARD)].into_iter().flatten();
        let literals = literals.filter_map(move |name| {
            let pattern = Pattern { resource_type, pattern_type: PatternType::Literal, name };
            self.last_up_to(pattern).filter(|&found| found == pattern)
        });
        let longest = self.longest_prefix(resource_type, name);
        literals.chain(std::iter::successors(longest, move |longer| {
            let shorter = longer.name.floor_char_boundary(longer.name.len().checked_sub(1)?);
            self.longest_prefix(resource_type, &longer.name[..shorter])
        }))
    }

    fn longest_prefix(&self, resource_type: ResourceType, mut name: &str) -> Option<Pattern<'_>> {
        let pattern_type = PatternType::Prefixed;
        loop {
            let found = self.last_up_to(Pattern { resource_type, pattern_type, name })?;
            if (found.resource_type, found.pattern_type) != (resource_type, pattern_type) {
                return None;
            }
            if name.starts_with(found.name) {
                return Some(found);
            }
            // A longer prefix than what the two share would lie between them, and nothing does.
            let shared = name.bytes().zip(found.name.bytes()).take_while(|(a, b)| a == b).count();
            name = &name[..name.floor_char_boundary(shared)];
        }
    }

    fn last_up_to(&self, pattern: Pattern) -> Option<Pattern<'_>> {
        self.all.get_prev(&Gap::After(pattern)).map(|acl| acl.pattern())
    }

    fn after<'a>(&'a self, gap: Gap) -> impl Iterator<Item = &'a Acl> + use<'a> {
        self.all.range::<_, Gap>((Included(gap), Unbounded)).map(|acl| &**acl)
    }
}

macro_rules! codes {
    ($($name:ident),*) => {$(
        impl Field for $name {
            fn put(&self, output: &mut Vec<u8>) {
                output.push(*self as u8);
            }

            fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let kind = u8::take(input)?;
                Self::from_code(kind as i8).ok_or(DecodeError::Unknown { kind, version: 0 })
            }
        }
    )*};
}

codes!(ResourceType, PatternType, AclOperation, Permission);

structs! {
    Acl { resource_type, pattern_type, name, principal, host, operation, permission }
}
