//! With whose rights the internal topics of a streams group are created.

use harness::acls::*;
use harness::streams::{Part, StreamsMember};
use harness::{Client, wait_for};

use super::Guarded;

/// The statuses of the reply to its next heartbeat.
fn told(client: &mut Client, member: &mut StreamsMember) -> String {
    let reply = wait_for("a coordinator", || Ok(member.beat(client).ok())).unwrap();
    reply.status.iter().flatten().map(|status| status.status_detail.as_str()).collect()
}

#[test]
fn internal_topics_are_created_only_with_the_rights_of_who_sent_the_topology() {
    let site = Guarded::start_with(|builder| {
        builder.set(AUTHORIZER.0, AUTHORIZER.1).set("group.streams.initial.rebalance.delay.ms", 0)
    });
    let (mut admin, mut alice, mut bob) = (site.admin(), site.user("alice"), site.user("bob"));
    admin.create_topic("orders", 1, &[]).unwrap();
    admin.coordinator("app").unwrap();
    for user in ["alice", "bob"] {
        admin
            .add_acls([allow(user, READ, group("app")), allow(user, DESCRIBE, topic("*"))])
            .unwrap();
    }
    admin.add_acls([allow("alice", CREATE, CLUSTER)]).unwrap();

    let orders = Part::reading(&["orders"]);
    let mut planter = StreamsMember::of("app", "m", &[orders.clone().with_store("planted")]);
    planter.topology().epoch = 1;
    // The second is within the pause.
    for _ in 0..2 {
        assert!(
            told(&mut bob, &mut planter).contains("do not allow this client to create planted")
        );
    }
    let mut stale = StreamsMember::of("app", "n", &[orders]);
    for member in [&mut stale, &mut planter] {
        for _ in 0..2 {
            assert!(told(&mut alice, member).contains("only for a client that has sent"));
        }
    }
    admin.add_acls([allow("bob", CREATE, topic("planted"))]).unwrap();
    wait_for("the changelog", || Ok(told(&mut bob, &mut planter).is_empty().then_some(())))
        .unwrap();
}
