//! Every period is a whole number of hours, which is how closely the times are compared.

use bytes::Bytes;
use harness::requests::text;
use kafka_protocol::messages::create_delegation_token_request::CreatableRenewers;
use kafka_protocol::messages::describe_delegation_token_request::DescribeDelegationTokenOwner;
use kafka_protocol::messages::{
    CreateDelegationTokenRequest, DescribeDelegationTokenRequest, ExpireDelegationTokenRequest,
    RenewDelegationTokenRequest,
};

use crate::suite::Session;

crate::scenarios!(secured: every_version, lifetimes, who_may, connections_that_may_not, at_the_controller);

const HOUR_MS: i64 = 3_600_000;

/// For the sender, with `User:bob` as its renewer.
fn create(lifetime_ms: i64) -> CreateDelegationTokenRequest {
    let bob = CreatableRenewers::default().with_principal_type(text("User"));
    CreateDelegationTokenRequest::default()
        .with_renewers(vec![bob.with_principal_name(text("bob"))])
        .with_max_lifetime_ms(lifetime_ms)
}

fn renew(hmac: &Bytes, period_ms: i64) -> RenewDelegationTokenRequest {
    RenewDelegationTokenRequest::default().with_hmac(hmac.clone()).with_renew_period_ms(period_ms)
}

fn expire(hmac: &Bytes, period_ms: i64) -> ExpireDelegationTokenRequest {
    let request = ExpireDelegationTokenRequest::default().with_hmac(hmac.clone());
    request.with_expiry_time_period_ms(period_ms)
}

fn describe(users: &[&str]) -> DescribeDelegationTokenRequest {
    let owner = DescribeDelegationTokenOwner::default().with_principal_type(text("User"));
    let owners = users.iter().map(|name| owner.clone().with_principal_name(text(name)));
    DescribeDelegationTokenRequest::default().with_owners(Some(owners.collect()))
}

/// Kafka's controller, too, learns of a token only some time after it has confirmed it.
fn issue(session: &mut Session, label: &str, request: &CreateDelegationTokenRequest) -> Bytes {
    let hmac = session.ask(label, request).hmac;
    session.settle();
    hmac
}

fn remove(session: &mut Session, hmac: &Bytes) {
    session.ask("removed", &expire(hmac, -1));
    session.settle();
}

fn every_version(session: &mut Session) {
    session.log_in_as("alice");
    let versions = session.versions::<CreateDelegationTokenRequest>();
    let hmacs = Vec::from_iter(versions.map(|it| session.ask_at(it, "her own", &create(-1)).hmac));
    session.settle();
    session.ask_at_each("for two hours", &renew(&hmacs[0], 2 * HOUR_MS));
    session.ask_at_each("in three hours", &expire(&hmacs[1], 3 * HOUR_MS));
    session.ask_at_each("unknown", &renew(&"unknown".into(), -1));
    session.ask_at_each("unknown", &expire(&Bytes::new(), -1));
    session.settle();
    session.ask_at_each("all", &describe(&[]).with_owners(None));
    session.ask("by their renewer", &describe(&["bob", "nobody"]));
    session.ask("of nobody", &describe(&["nobody"]));
    session.ask("an empty list", &describe(&[]));
    hmacs.iter().for_each(|hmac| remove(session, hmac));
    session.ask("removed", &renew(&hmacs[0], -1));
    session.ask("none are left", &describe(&["alice"]));
}

fn lifetimes(session: &mut Session) {
    session.log_in_as("alice");
    for hours in [0, 5, 48, 1000] {
        let hmac = issue(session, &format!("for {hours} hours"), &create(hours * HOUR_MS));
        for period_ms in [-1, 0, 30 * HOUR_MS, i64::MAX] {
            session.ask(&format!("by {period_ms}"), &renew(&hmac, period_ms));
        }
        session.ask("beyond a renewal", &expire(&hmac, 30 * HOUR_MS));
        session.ask("beyond its life", &expire(&hmac, 1000 * HOUR_MS));
        remove(session, &hmac);
    }
    let hmac = issue(session, "for an instant", &create(1));
    std::thread::sleep(std::time::Duration::from_millis(2));
    session.ask("expired", &renew(&hmac, -1));
    session.ask("expired", &expire(&hmac, HOUR_MS));
    session.ask("expired", &describe(&["alice"]));
    remove(session, &hmac);
}

fn who_may(session: &mut Session) {
    let for_alice = create(-1)
        .with_owner_principal_type(Some(text("User")))
        .with_owner_principal_name(Some(text("alice")));
    let hmac = issue(session, "for another owner", &for_alice);
    for user in ["admin", "alice", "bob", "holder99"] {
        session.log_in_as(user);
        session.ask(user, &describe(&["alice"]));
        session.ask(user, &renew(&hmac, -1));
        session.ask(user, &expire(&hmac, 24 * HOUR_MS));
    }
    session.log_in_as("bob");
    session.ask("without the right", &for_alice);
    let mut for_a_group = create(-1);
    for_a_group.renewers[0].principal_type = text("Group");
    session.ask_at_each("a renewer that is no user", &for_a_group);
    remove(session, &hmac);
}

fn connections_that_may_not(session: &mut Session) {
    session.log_in_as("alice");
    let token = session.ask("her own", &create(-1));
    session.settle();
    let try_all = |session: &mut Session, label| {
        session.ask_at_each(label, &create(-1));
        session.ask_at_each(label, &renew(&token.hmac, -1));
        session.ask_at_each(label, &expire(&token.hmac, -1));
        session.ask_at_each(label, &describe(&["alice"]));
    };
    session.reconnect_by_token(&token.token_id, &token.hmac);
    try_all(session, "logged in by a token");
    session.reconnect_like_the_side();
    try_all(session, "not logged in");
    session.log_in_as("alice");
    remove(session, &token.hmac);
}

fn at_the_controller(session: &mut Session) {
    session.log_in_as("alice");
    session.at_the_controller(|session| {
        let hmac = issue(session, "her own", &create(-1));
        session.ask_at_each("for two hours", &renew(&hmac, 2 * HOUR_MS));
        remove(session, &hmac);
    });
}
