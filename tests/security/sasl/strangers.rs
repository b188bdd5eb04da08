//! What those who cannot log in can take from a node.

use std::net::SocketAddr;

use harness::sasl::{self, SCRAM_SHA_256, handshake};
use harness::{Client, Hotspool, Layout, Role, ScratchDirectory, wait_for};
use hotspool::types::limits::{MAX_LOGGED_CLOSINGS_PER_ADDRESS, MAX_UNKNOWN_CALLERS};
use kafka_protocol::messages::{DescribeClusterRequest, MetadataRequest};

use super::{PASSWORD, builder, first_credentials};

/// The first of so many nodes, with the address of its controller listener, which has SASL.
fn first_node_of(count: usize, data: &ScratchDirectory) -> (Hotspool, SocketAddr) {
    let layout = Layout::on_loopback(&vec![Role::Combined; count]);
    let mut settings = layout.settings(1);
    settings.extend(sasl::listener_settings("controller", &[("node", PASSWORD)]));
    let node = builder(data, settings)
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT")
        .set("hotspool.initial.scram.credentials", first_credentials("admin"))
        .launch(layout.address(1));
    (node.unwrap(), layout.controller_address(1))
}

fn tool_at(controller: SocketAddr) -> anyhow::Result<Client> {
    let mut tool = Client::connect(controller)?;
    tool.log_in(SCRAM_SHA_256, "admin", PASSWORD)?;
    tool.send(1, &DescribeClusterRequest::default().with_endpoint_type(2))?;
    Ok(tool)
}

#[test]
fn a_login_that_an_empty_controller_has_checked_gets_a_tool_nothing() {
    let data = ScratchDirectory::new().unwrap();
    let (_node, controller) = first_node_of(2, &data);
    let mut tool = wait_for("a login", || Ok(tool_at(controller).ok())).unwrap();
    assert_eq!(tool.receive_raw().unwrap(), None);
}

#[test]
fn a_crowd_takes_bounded_room_at_a_controller_and_in_its_log() {
    let data = ScratchDirectory::new().unwrap();
    let (mut node, controller) = first_node_of(1, &data);
    node.await_listening().unwrap();
    let mut crowd = Vec::from_iter((0..=MAX_UNKNOWN_CALLERS).map(|_| {
        let mut stranger = Client::connect(controller).unwrap();
        stranger.call(1, &handshake(SCRAM_SHA_256)).unwrap();
        stranger
    }));
    assert_eq!(crowd[0].receive_raw().unwrap(), None);
    assert!(!node.stderr().contains("took too long"), "it was its deadline that closed it");
    assert!(tool_at(controller).unwrap().receive_raw().unwrap().is_some());

    // Over twice an address's ration, since a new period may begin on the way.
    for stranger in &mut crowd[2..] {
        assert!(stranger.call(12, &MetadataRequest::default()).is_err());
    }
    let lines = node.stderr().matches("where a SASL login was due").count();
    assert!((1..=2 * MAX_LOGGED_CLOSINGS_PER_ADDRESS).contains(&lines), "{lines}");
}
