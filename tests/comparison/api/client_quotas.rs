use harness::quotas::{
    CONNECTIONS, FETCHED_BYTES, MUTATIONS, PRODUCED_BYTES, REQUEST_TIME, alter_quotas, quota_entry,
};
use harness::requests::text;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::suite::Session;

crate::scenarios![every_version, filters, bad_entities, values];

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// So high that it holds nobody back.
const AMPLE: Option<f64> = Some(2e9);

const ENTITIES: [&str; 11] = [
    "user=alice,client-id=till",
    "user=alice,client-id",
    "user=alice",
    "user,client-id=till",
    "user,client-id",
    "user",
    "client-id=till",
    "client-id",
    "ip=127.0.0.2",
    "ip=localhost",
    "ip",
];

fn describe(components: &[(&str, i8, Option<&str>)]) -> DescribeClientQuotasRequest {
    let components = components.iter().map(|&(entity_type, match_type, name)| {
        let component = ComponentData::default().with_entity_type(text(entity_type));
        component.with_match_type(match_type).with_match(name.map(text))
    });
    DescribeClientQuotasRequest::default().with_components(components.collect())
}

fn for_every_entity(value: Option<f64>) -> AlterClientQuotasRequest {
    alter_quotas(ENTITIES.map(|entity| match entity.starts_with("ip") {
        true => quota_entry(entity, &[(CONNECTIONS, value)]),
        false => quota_entry(entity, &[(PRODUCED_BYTES, value), (MUTATIONS, value)]),
    }))
}

fn show_all(session: &mut Session, label: &str) {
    session.settle();
    session.ask_at_each(label, &describe(&[]));
}

fn every_version(session: &mut Session) {
    for version in session.versions::<AlterClientQuotasRequest>() {
        session.ask_at(version, "validate only", &for_every_entity(AMPLE).with_validate_only(true));
        show_all(session, "none");
        session.ask_at(version, "every kind of entity", &for_every_entity(AMPLE));
        let change = quota_entry("user=alice", &[(MUTATIONS, None), (REQUEST_TIME, Some(12.5))]);
        session.ask_at(version, "one removed, one added", &alter_quotas([change]));
        show_all(session, "all");
        session.ask_at(version, "removed", &for_every_entity(None));
        let last = alter_quotas([quota_entry("user=alice", &[(REQUEST_TIME, None)])]);
        session.ask_at(version, "the last", &last);
    }
    show_all(session, "none are left");
}

fn filters(session: &mut Session) {
    session.ask("every kind of entity", &for_every_entity(AMPLE));
    session.settle();
    let (alice, till) = (("user", EXACT, Some("alice")), ("client-id", EXACT, Some("till")));
    for components in [
        &[][..],
        &[alice],
        &[alice, till],
        &[till],
        &[("user", EXACT, Some("nobody"))],
        &[("user", DEFAULT, None)],
        &[("user", ANY, None)],
        &[("user", ANY, None), ("client-id", DEFAULT, None)],
        &[("user", ANY, None), ("client-id", ANY, None)],
        &[("ip", EXACT, Some("localhost"))],
        &[("ip", DEFAULT, None)],
        &[("ip", ANY, None)],
        &[("ip", ANY, None), alice],
        &[alice, alice],
        &[("user", EXACT, None)],
        &[("user", DEFAULT, Some("alice"))],
        &[("user", ANY, Some("alice"))],
        &[("user", 3, None)],
        &[("group", ANY, None)],
        &[("", ANY, None)],
    ] {
        for strict in [false, true] {
            let label = format!("{components:?}, strict {strict}");
            session.ask(&label, &describe(components).with_strict(strict));
        }
    }
    session.ask("removed", &for_every_entity(None));
    session.settle();
}

fn bad_entities(session: &mut Session) {
    for entity in ["", "group=a", "user=", "client-id=", "ip=", "ip=1::2::3", "ip=::1,user=alice"] {
        let key = if entity.starts_with("ip") { CONNECTIONS } else { PRODUCED_BYTES };
        session.ask(entity, &alter_quotas([quota_entry(entity, &[(key, AMPLE)])]));
    }
    let entry = quota_entry("user=alice", &[(PRODUCED_BYTES, AMPLE)]);
    session.ask("one entity twice", &alter_quotas([entry.clone(), entry]).with_validate_only(true));
    let entry = quota_entry("user=alice", &[(PRODUCED_BYTES, AMPLE), (PRODUCED_BYTES, None)]);
    session.ask("one key twice", &alter_quotas([entry]));
    session.ask("no keys", &alter_quotas([quota_entry("user=alice", &[])]));
    session.ask("no entries", &alter_quotas([]));
    let entry = quota_entry("user=alice", &[(PRODUCED_BYTES, AMPLE), (FETCHED_BYTES, Some(-1.0))]);
    session.ask("a good value and a bad one", &alter_quotas([entry]));
    show_all(session, "nothing was stored");
}

fn values(session: &mut Session) {
    for key in [PRODUCED_BYTES, FETCHED_BYTES, REQUEST_TIME, MUTATIONS, CONNECTIONS, "unknown"] {
        for value in [None, Some(-1.0), Some(0.0), Some(0.5), Some(1.0), Some(3e9), Some(1e19)] {
            let entries = ["user=alice", "client-id", "ip=::1"];
            let entries = entries.map(|entity| quota_entry(entity, &[(key, value)]));
            session
                .ask(&format!("{key} {value:?}"), &alter_quotas(entries).with_validate_only(true));
        }
    }
}
