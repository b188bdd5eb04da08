//! Who may be a node of the cluster.

use harness::Role::{Broker, Combined, Controller};
use harness::acls::{AUTHORIZER, CLUSTER, CLUSTER_ACTION, allow, exactly};
use harness::sasl::listener_settings;
use harness::{Client, Hotspool, Layout, ScratchDirectory, wait_for};

use super::{PASSWORD, builder};

/// Node N logs in to the controllers as `nodeN`. Only the first two are super users.
fn launch(layout: &Layout, id: i32, data: &ScratchDirectory) -> Hotspool {
    let mut names = ["node1", "node2", "node3"];
    names.rotate_left(id as usize - 1);
    let logins = listener_settings("CONTROLLER", &names.map(|name| (name, PASSWORD)));
    let settings = layout.settings(id).into_iter().chain(logins);
    let builder = builder(data)
        .set(AUTHORIZER.0, AUTHORIZER.1)
        .set("hotspool.shards", 1)
        .set("super.users", "User:ANONYMOUS;User:node1;User:node2")
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT")
        .set("sasl.mechanism.controller.protocol", "PLAIN")
        .set("broker.session.timeout.ms", 1500)
        .set("broker.heartbeat.interval.ms", 100);
    let builder = settings.fold(builder, |builder, (name, value)| builder.set(&name, value));
    builder.launch(layout.address(id)).unwrap()
}

fn await_log(node: &Hotspool, line: &str) {
    wait_for(line, || Ok(node.stderr().contains(line).then_some(()))).unwrap();
}

fn await_brokers(client: &mut Client, ids: &[i32]) {
    wait_for("the brokers", || Ok(client.brokers()?.keys().eq(ids).then_some(()))).unwrap();
}

#[test]
fn super_users_form_the_cluster_and_any_other_node_needs_cluster_action_throughout() {
    let layout = Layout::on_loopback(&[Combined, Controller, Broker]);
    let data = [(); 3].map(|()| ScratchDirectory::new().unwrap());
    let (mut first, mut third) = (launch(&layout, 1, &data[0]), launch(&layout, 3, &data[2]));
    await_log(&first, "a node's link needs a place in super.users");

    let _second = launch(&layout, 2, &data[1]);
    first.await_listening().unwrap();
    let mut admin = first.client().unwrap();
    await_brokers(&mut admin, &[1]);
    let right = allow("node3", CLUSTER_ACTION, CLUSTER);
    admin.add_acls([right.clone()]).unwrap();
    third.await_listening().unwrap();
    await_brokers(&mut admin, &[1, 3]);

    admin.remove_acls(exactly(&right)).unwrap();
    await_brokers(&mut admin, &[1]);
}
