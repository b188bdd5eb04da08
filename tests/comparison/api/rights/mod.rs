//! Every API, as sent with no rights, with all but one of those that it needs, and with just enough.

mod cluster;
mod groups;
mod share_groups;
mod topics;
mod transactions;
mod users;

use std::collections::BTreeSet;

use harness::Batch;
use harness::acls::{CLUSTER, CLUSTER_ACTION, Resource, WRITE, topic};
use harness::classic::ClassicMember;
use hotspool::protocol::{APIS, AclOperation, ResourceType};
use kafka_protocol::messages::ApiKey;

use crate::suite::{Right, Session};

crate::scenarios!(secured: on_topics, on_groups, on_share_groups, on_transactions, on_the_cluster, on_users);

/// The rights that cases grant are on this topic.
const ORDERS: Resource = topic("orders");

/// The codes of the errors that are named `*_AUTHORIZATION_FAILED`.
const DENIALS: [i16; 5] = [29, 30, 31, 53, 65];

/// Rights that Kafka does not ask for. `tests/security/acls` checks the first, which is for what brokers
/// ask each other, and [`share_groups::name_a_dead_letter_topic`] the others.
const BEYOND_KAFKA: [(ApiKey, Right); 3] = [
    (ApiKey::ListOffsets, (CLUSTER_ACTION, CLUSTER)),
    (ApiKey::AlterConfigs, (WRITE, ORDERS)),
    (ApiKey::IncrementalAlterConfigs, (WRITE, ORDERS)),
];

struct Case {
    api: ApiKey,
    enough: &'static [Right],
    /// Is given the label of its steps.
    send: fn(&mut Session, &str),
}

const fn case(api: ApiKey, enough: &'static [Right], send: fn(&mut Session, &str)) -> Case {
    Case { api, enough, send }
}

/// A right that the table states and no case needs is one that nothing enforces.
#[test]
fn the_cases_of_each_api_need_exactly_the_rights_that_its_row_states() {
    let cases = [
        topics::CASES,
        groups::CASES,
        share_groups::CASES,
        transactions::CASES,
        cluster::CASES,
        users::CASES,
    ];
    for api in APIS {
        let own = Vec::from_iter(cases.into_iter().flatten().filter(|case| case.api == api.key));
        assert!(!own.is_empty(), "{:?} has no case in tests/comparison/api/rights", api.key);
        let beyond = BEYOND_KAFKA.iter().filter(|it| it.0 == api.key).map(|it| &it.1);
        let needed = own.iter().flat_map(|case| case.enough).chain(beyond);
        let needed = needed.map(|(operation, on)| (*operation, on.resource_type));
        let stated = AclOperation::EACH.iter().flat_map(|&operation| {
            let types = ResourceType::EACH.iter();
            let stated = types.filter(move |&&on| api.needs.includes(operation, on));
            stated.map(move |&on| (operation as i8, on as i8))
        });
        assert_eq!(BTreeSet::from_iter(needed), BTreeSet::from_iter(stated), "{:?}", api.key);
    }
}

fn is_denial(reply: &str) -> bool {
    let mut fields = reply.split("error_code: ").skip(1);
    fields.any(|rest| {
        let code = rest.split([',', '}']).next().and_then(|code| code.parse().ok());
        code.is_some_and(|code| DENIALS.contains(&code))
    })
}

fn try_each(session: &mut Session, cases: &[Case]) {
    for (number, Case { api, enough, send }) in cases.iter().enumerate() {
        let mut send_with = |rights: &[Right], label: &str| {
            session.grant(rights);
            session.replies_to(|session| send(session, &format!("case {number}, {label}")))
        };
        let mut too_few = Vec::from_iter((!enough.is_empty()).then(|| send_with(&[], "no rights")));
        for missing in (0..enough.len()).filter(|_| enough.len() > 1) {
            let others = [&enough[..missing], &enough[missing + 1..]].concat();
            too_few.push(send_with(&others, &format!("without right {missing}")));
        }
        let served = send_with(enough, "just enough");
        assert!(
            !served.iter().any(|it| is_denial(it)),
            "{api:?} needs more than {enough:?}: {served:#?}"
        );
        for replies in too_few {
            // A listing leaves out what it may not show.
            let is_shorter = replies.concat().len() < served.concat().len();
            let is_refused = replies.iter().any(|it| is_denial(it)) || is_shorter;
            assert!(is_refused, "{api:?} needs less than {enough:?}: {replies:#?}");
        }
    }
}

/// No case has a right on `secret`.
fn create_topics(session: &mut Session) {
    for name in ["orders", "secret"] {
        session.create(name, 1, &[]);
        session.append_aside(name, 0, &Batch::of(["first"]));
    }
}

fn on_topics(session: &mut Session) {
    create_topics(session);
    session.side().producer_id().unwrap();
    for name in ["doomed-by-name", "doomed-by-id", "doomed-too"] {
        session.create(name, 1, &[]);
    }
    try_each(session, topics::CASES);
}

fn on_groups(session: &mut Session) {
    create_topics(session);
    session.start_group_coordinator();
    for (id, name) in [("readers", "orders"), ("readers", "secret"), ("doomed", "orders")] {
        session.ask_at(9, "preparing", &ClassicMember::of(id).commit(name, [(0, 1)]));
    }
    session.start_share_coordinators();
    session.share(("takers", "orders"), &[], |session, _| try_each(session, groups::CASES));
}

fn on_share_groups(session: &mut Session) {
    create_topics(session);
    share_groups::prepare(session);
    try_each(session, share_groups::CASES);
    share_groups::name_a_dead_letter_topic(session);
}

fn on_transactions(session: &mut Session) {
    create_topics(session);
    session.start_group_coordinator();
    session.start_transaction_coordinator();
    let open = session.transactor("open");
    session.ask_at(3, "preparing", &open.add(&[("orders", &[0]), ("secret", &[0])]));
    try_each(session, transactions::CASES);
}

fn on_the_cluster(session: &mut Session) {
    create_topics(session);
    try_each(session, cluster::CASES);
}

fn on_users(session: &mut Session) {
    try_each(session, users::CASES);
}
