//! Which connections are let in, kept waiting or closed.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use harness::quotas::CONNECTIONS;
use harness::{Client, wait_for};
use kafka_protocol::messages::ApiVersionsRequest;
use socket2::{Domain, Socket, Type};

use crate::suite::{Scenario, Session, api_versions};

pub static SCENARIOS: [Scenario; 2] = [
    Scenario::apart(module_path!(), "limits", &[], limits),
    Scenario::apart(module_path!(), "silence", &[("connections.max.idle.ms", "15000")], silence),
];

#[test]
fn same_limits() {
    SCENARIOS[0].check();
}

#[test]
fn same_silence() {
    SCENARIOS[1].check();
}

/// Connects from `127.0.0.{host}`, and sends a request.
fn knock(broker: SocketAddr, host: u8) -> Client {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, host], 0)).into()).unwrap();
    socket.connect(&broker.into()).unwrap();
    let mut client = Client::over(socket.into()).unwrap();
    client.send(0, &ApiVersionsRequest::default()).unwrap();
    client
}

fn is_answered(client: &mut Client) -> bool {
    client.receive_unless_closed::<ApiVersionsRequest>(0).unwrap().is_some()
}

fn limits(session: &mut Session) {
    session.ask_at(0, "before any limit", &api_versions());
    let broker = session.side().stream().peer_addr().unwrap();
    of_a_listener(session, broker);
    of_an_address(session, broker);
    of_a_rate(session, broker);
}

fn set(session: &mut Session, name: &str, value: &str) {
    session.side().set_cluster(&[(name, value)]).unwrap();
    session.settle();
}

fn of_a_listener(session: &mut Session, broker: SocketAddr) {
    const LIMIT: &str = "listener.name.plaintext.max.connections";
    // The session itself has two.
    set(session, LIMIT, "3");
    let mut third = knock(broker, 1);
    session.observe("the last that fits", is_answered(&mut third));
    let mut fourth = knock(broker, 1);
    fourth.set_timeout(Duration::from_secs(1)).unwrap();
    session.observe("the next waits", fourth.stream().peek(&mut [0]).is_err());
    fourth.set_timeout(Duration::from_secs(180)).unwrap();
    drop(third);
    session.observe("until one has closed", is_answered(&mut fourth));
    set(session, LIMIT, "1000");
}

fn of_an_address(session: &mut Session, broker: SocketAddr) {
    set(session, "max.connections.per.ip.overrides", "127.0.0.2:2");
    let mut open = Vec::new();
    for (label, host) in [("the first", 2), ("the second", 2), ("the third", 2), ("another's", 3)] {
        let mut client = knock(broker, host);
        session.observe(label, is_answered(&mut client));
        open.push(client);
    }
    open.remove(0);
    wait_for("room for the address", || Ok(is_answered(&mut knock(broker, 2)).then_some(())))
        .unwrap();
}

/// The brokers allow different bursts, so only the two ends of a flood are compared.
fn of_a_rate(session: &mut Session, broker: SocketAddr) {
    session.side().set_quota("ip=127.0.0.4", CONNECTIONS, Some(1.0)).unwrap();
    session.settle();
    session.observe("within the rate", is_answered(&mut knock(broker, 4)));
    let mut flood = Vec::from_iter((0..40).map(|_| knock(broker, 4)));
    session.observe("beside a flood", is_answered(&mut knock(broker, 5)));
    session.observe("some of a flood are closed", !flood.iter_mut().all(is_answered));
}

fn silence(session: &mut Session) {
    session.reconnect();
    let start = Instant::now();
    session.ask_at(0, "the last request", &api_versions());
    session.receive::<ApiVersionsRequest>(0, "silence");
    session.observe("not before its time", start.elapsed() >= Duration::from_secs(15));
}
