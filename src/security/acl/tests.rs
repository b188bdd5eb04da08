use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use fastrand::Rng;

use super::hosts::covers;
use super::*;
use crate::config::AuthorizerConfig;
use crate::metadata::{Acl, Image, Record, decode_records, encode_records};
use crate::protocol::AclOperation::{self, *};
use crate::protocol::{PatternType, Permission, ResourceType};
use crate::security::{Principal, Requester};

const TYPES: [ResourceType; 3] = [ResourceType::Topic, ResourceType::Group, ResourceType::User];
const PRINCIPALS: [&str; 5] = ["User:a", "User:ab", "User:*", "Group:a", "User:root"];
const ADDRESSES: [&str; 3] = ["10.0.0.1", "10.0.1.1", "::1"];

/// Each with the addresses that it stands for.
const HOSTS: [(&str, &[&str]); 5] = [
    ("*", &ADDRESSES),
    ("10.0.0.1", &["10.0.0.1"]),
    ("10.0.0.0/16", &["10.0.0.1", "10.0.1.1"]),
    ("0:0:0:0:0:0:0:1", &["::1"]),
    ("localhost", &[]),
];

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Few letters, so that names share prefixes. Two of them share their first byte.
fn name(random: &mut Rng) -> String {
    (0..random.usize(1..5)).map(|_| pick(random, &['a', 'a', 'b', 'é', 'è', '*'])).collect()
}

fn acl(random: &mut Rng) -> Acl {
    Acl {
        resource_type: pick(random, &TYPES),
        pattern_type: pick(random, PatternType::EACH),
        name: name(random),
        principal: pick(random, &PRINCIPALS).into(),
        host: pick(random, &HOSTS).0.into(),
        operation: pick(
            random,
            &[All, Read, Write, Write, Describe, AlterConfigs, DescribeConfigs],
        ),
        permission: pick(random, &[Permission::Allow, Permission::Allow, Permission::Deny]),
    }
}

fn applies_to(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::Literal => acl.name == name || acl.name == "*",
        PatternType::Prefixed => name.starts_with(&acl.name),
    }
}

/// Reads every ACL for every question.
struct Model {
    config: Arc<AuthorizerConfig>,
    acls: BTreeSet<Acl>,
}

impl Model {
    fn allows(&self, who: &Requester, wanted: AclOperation, on: ResourceType, name: &str) -> bool {
        let covering = self.acls.iter().filter(|it| it.resource_type == on && applies_to(it, name));
        let covering = Vec::from_iter(covering);
        let has = |permission, operations: &[AclOperation]| {
            covering.iter().any(|acl| {
                let addresses = HOSTS.iter().find(|(host, _)| *host == acl.host).unwrap().1;
                acl.permission == permission
                    && (acl.operation == All || operations.contains(&acl.operation))
                    && (acl.principal == who.principal.as_str() || acl.principal == "User:*")
                    && addresses.contains(&&*who.host.to_string())
            })
        };
        let granting: &[_] = match wanted {
            Describe => &[Describe, Read, Write, Delete, Alter],
            DescribeConfigs => &[DescribeConfigs, AlterConfigs],
            _ => &[wanted],
        };
        who.principal.as_str() == "User:root"
            || covering.is_empty() && self.config.allows_everyone_without_acls
            || has(Permission::Allow, granting) && !has(Permission::Deny, &[wanted])
    }

    /// No ACL has a `z` in its name.
    fn may_write_some_topic(&self, who: &Requester) -> bool {
        let named = self.acls.iter().filter(|acl| acl.resource_type == ResourceType::Topic);
        let names = named.flat_map(|acl| [acl.name.clone(), format!("{}z", acl.name)]);
        let mut names = names.chain(["z".into()]);
        names.any(|name| self.allows(who, Write, ResourceType::Topic, &name))
    }

    fn select(&self, filter: &Filter) -> Vec<&Acl> {
        let is_named = |acl: &Acl| match (filter.name_match, &filter.name) {
            (NameMatch::Covering, name) => name.as_ref().is_none_or(|name| applies_to(acl, name)),
            (NameMatch::Same { pattern_type }, name) => {
                pattern_type.is_none_or(|it| it == acl.pattern_type)
                    && name.as_ref().is_none_or(|it| *it == acl.name)
            }
        };
        let selected = self.acls.iter().filter(|acl| {
            is_named(acl)
                && filter.resource_type.is_none_or(|it| it == acl.resource_type)
                && filter.principal.as_ref().is_none_or(|it| *it == acl.principal)
                && filter.host.as_ref().is_none_or(|it| *it == acl.host)
                && filter.operation.is_none_or(|it| it == acl.operation)
                && filter.permission.is_none_or(|it| it == acl.permission)
        });
        selected.collect()
    }
}

fn filter(random: &mut Rng) -> Filter {
    let like = acl(random);
    let pattern_type = random.bool().then_some(like.pattern_type);
    Filter {
        resource_type: random.bool().then_some(like.resource_type),
        name_match: pick(random, &[NameMatch::Covering, NameMatch::Same { pattern_type }]),
        name: (random.u8(..4) > 0).then_some(like.name),
        principal: random.bool().then_some(like.principal),
        host: (random.u8(..4) == 0).then_some(like.host),
        operation: (random.u8(..4) == 0).then_some(like.operation),
        permission: (random.u8(..4) == 0).then_some(like.permission),
    }
}

#[test]
fn the_index_and_its_cache_decide_as_a_reading_of_every_acl_does() {
    let (mut allowed, mut denied) = (0, 0);
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let config = Arc::new(AuthorizerConfig {
            super_users: ["User:root".into()].into(),
            allows_everyone_without_acls: seed % 4 == 0,
        });
        let authorizer = Authorizer::new(config.clone());
        let (mut model, mut image) = (Model { config, acls: BTreeSet::new() }, Image::default());
        for update in 0..30 {
            for _ in 0..random.u64(..2 + seed / 2) {
                let record = match model.acls.iter().nth(random.usize(..=4 * model.acls.len())) {
                    Some(acl) => Record::RemoveAcl { acl: acl.clone() },
                    None => Record::AddAcl { acl: acl(random) },
                };
                match &record {
                    Record::RemoveAcl { acl } => model.acls.remove(acl),
                    Record::AddAcl { acl } => model.acls.insert(acl.clone()),
                    _ => unreachable!(),
                };
                image.replay(record).unwrap();
            }
            for _ in 0..10 {
                let who = Requester {
                    principal: Principal::parse(pick(random, &PRINCIPALS)).unwrap(),
                    host: pick(random, &ADDRESSES).parse().unwrap(),
                };
                let rights = authorizer.rights(&who, update, || Arc::new(image.clone()));
                let (on, name) = (pick(random, &TYPES), name(random));
                for operation in [Read, Write, Describe, DescribeConfigs, Create] {
                    let expected = model.allows(&who, operation, on, &name);
                    let found = rights.on(on, &name).contains(operation);
                    assert_eq!(found, expected, "seed {seed}: {who:?} {operation:?} {on:?} {name}");
                    *(if found { &mut allowed } else { &mut denied }) += 1;
                }
                if update % 5 == 0 {
                    let expected = model.may_write_some_topic(&who);
                    assert_eq!(rights.may_write_some_topic(), expected, "seed {seed}: {who:?}");
                }
                let filter = filter(random);
                let mut selected = filter.select(image.acls(), &mut 0);
                selected.sort();
                assert_eq!(selected, model.select(&filter), "seed {seed}: {filter:?}");
            }
        }
        let mut restored = Image::default();
        let records = decode_records(&encode_records(image.snapshot())).unwrap();
        records.into_iter().for_each(|record| restored.replay(record).unwrap());
        assert_eq!(restored, image);
    }
    assert!(allowed > 10_000 && denied > 10_000, "{allowed} allowed, {denied} denied");
}

#[test]
fn a_filter_that_names_a_resource_reads_only_its_acls() {
    let (random, mut image) = (&mut Rng::with_seed(1), Image::default());
    let numbered = |number: usize, like: Acl| Acl { name: format!("name-{number}."), ..like };
    for number in 0..10_000 {
        image.replay(Record::AddAcl { acl: numbered(number, acl(random)) }).unwrap();
    }
    let (name, mut visits) = (Some("name-5000.".into()), 0);
    let [principal, host] = [None, None];
    let (resource_type, name_match) = (None, NameMatch::Covering);
    let filter = Filter {
        resource_type,
        name_match,
        name,
        principal,
        host,
        operation: None,
        permission: None,
    };
    assert_eq!((filter.select(image.acls(), &mut visits).len(), visits), (1, 1));
}

#[test]
fn an_acl_keeps_its_format_on_disk() {
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: "n".into(),
        principal: "p".into(),
        host: "h".into(),
        operation: Delete,
        permission: Permission::Allow,
    };
    let fields = b"\x02\x04\0\0\0\x01n\0\0\0\x01p\0\0\0\x01h\x06\x03".as_slice();
    let records = [Record::AddAcl { acl: acl.clone() }, Record::RemoveAcl { acl }];
    assert_eq!(encode_records(records), [&[20, 0], fields, &[21, 0], fields].concat());
}

#[test]
fn hosts_of_the_sixth_version_match_by_range_or_as_java_writes_them() {
    let address: IpAddr = "2001:db8::a:1".parse().unwrap();
    for host in ["2001:db8:0:0:0:0:a:1", "2001:db8::/32", "2001:DB8::a:1/128", "::/0"] {
        assert!(covers(host, address), "{host}");
    }
    for host in ["2001:db8::a:1", "2001:db9::/32", "2001:db8::a:0/128", "0.0.0.0/0"] {
        assert!(!covers(host, address), "{host}");
    }
}
