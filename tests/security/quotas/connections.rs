use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::quotas::CONNECTIONS;
use harness::{Client, Ports, free_address, wait_for};
use kafka_protocol::messages::ApiVersionsRequest;

use super::{Broker, kcat, kcat_command};

fn ask(address: SocketAddr) -> Result<Client> {
    let mut client = Client::connect(address)?;
    client.send(0, &ApiVersionsRequest::default())?;
    Ok(client)
}

/// Whether the request of [`ask`] is answered, rather than its connection closed.
fn is_answered(client: &mut Client) -> Result<bool> {
    Ok(client.receive_unless_closed::<ApiVersionsRequest>(0)?.is_some())
}

fn enter(address: SocketAddr) -> Result<Option<Client>> {
    let mut client = ask(address)?;
    Ok(is_answered(&mut client)?.then_some(client))
}

fn admitted(address: SocketAddr) -> Result<Client> {
    wait_for("a connection to be let in", || enter(address))
}

fn is_open(client: &mut Client) -> bool {
    client.call(0, &ApiVersionsRequest::default()).is_ok()
}

/// A connection that is neither answered nor closed for a while.
fn kept_waiting(address: SocketAddr) -> Result<Client> {
    let client = ask(address)?;
    client.set_timeout(Duration::from_millis(300))?;
    ensure!(client.stream().peek(&mut [0]).is_err(), "the connection did not wait");
    client.set_timeout(Duration::from_secs(180))?;
    Ok(client)
}

#[test]
fn an_address_gets_no_more_connections_than_its_limit() -> Result<()> {
    let broker = Broker::start(&[("max.connections.per.ip", "3")])?;
    let address = broker.process.address();
    let (mut admin, second, _third) = (admitted(address)?, admitted(address)?, admitted(address)?);
    assert!(enter(address)?.is_none());
    assert!(kcat(address, "-L -m 1", "").is_err());
    assert!(broker.process.stderr().contains("max.connections.per.ip"));
    drop(second);
    let _second = admitted(address)?;

    assert!(
        admin.set_cluster(&[("max.connections.per.ip", "0")]).is_err(),
        "all would be shut out"
    );
    assert!(admin.set_cluster(&[("max.connections.per.ip.overrides", "localhost")]).is_err());
    admin.set_cluster(&[("max.connections.per.ip.overrides", "[::1]:1, localhost:10")])?;
    admin.set_cluster(&[("max.connections.per.ip", "0")])?;
    admitted(address)?;
    kcat(address, "-L", "")?;
    admin.set_cluster(&[("max.connections.per.ip.overrides", "127.0.0.2:10")])?;
    assert!(enter(address)?.is_none() && is_open(&mut admin));
    Ok(())
}

#[test]
fn connections_wait_for_room_and_other_brokers_do_not() -> Result<()> {
    let (ports, outside) = (Ports::free()?, free_address()?);
    let mut settings = ports.settings().to_vec();
    let listeners = format!("{},OUTSIDE://{outside}", settings[4].1);
    let protocols = "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT";
    settings.extend(
        [
            ("listeners", &*listeners),
            ("listener.security.protocol.map", protocols),
            ("listener.name.outside.max.connections", "2"),
            ("listener.name.controller.max.connections", "1"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    let broker =
        Broker::start(&Vec::from_iter(settings.iter().map(|(name, to)| (&**name, &**to))))?;
    let inside = broker.process.address();
    let mut admin = admitted(inside)?;

    let controller = SocketAddr::from(([127, 0, 0, 1], ports.controller));
    for (listener, room) in [(outside, 2), (controller, 1)] {
        let mut open = (0..room).map(|_| admitted(listener)).collect::<Result<Vec<_>>>()?;
        let mut waiting = kept_waiting(listener)?;
        open.pop();
        assert!(is_answered(&mut waiting)?);
    }

    let mut clients = [admitted(outside)?, admitted(outside)?];
    admin.set_cluster(&[("max.connections", "3")])?;
    admin.set_cluster(&[("listener.name.outside.max.connections", "10")])?;
    let mut waiting = kept_waiting(outside)?;
    let _follower = admitted(inside)?;
    let open_clients =
        |clients: &mut [Client]| clients.iter_mut().map(is_open).filter(|&it| it).count();
    wait_for("a client to make way", || Ok((open_clients(&mut clients) < 2).then_some(())))?;
    assert_eq!(open_clients(&mut clients), 1);
    assert!(kcat(outside, "-L -m 1", "").is_err());

    admin.set_cluster(&[("max.connections", "1000")])?;
    assert!(is_answered(&mut waiting)?);
    kcat(outside, "-L", "").map(drop)
}

#[test]
fn connections_come_no_faster_than_their_rates() -> Result<()> {
    let broker = Broker::start(&[("max.connection.creation.rate", "20")])?;
    let address = broker.process.address();
    let (start, mut admin) = (Instant::now(), admitted(address)?);
    for _ in 0..30 {
        enter(address)?.context("a connection over the broker's rate is delayed, never closed")?;
    }
    assert!(start.elapsed() >= Duration::from_millis(500), "20 are the burst");

    admin.set_cluster(&[("max.connection.creation.rate", "100000")])?;
    admin.set_quota("ip=localhost", CONNECTIONS, Some(2.0))?;
    let start = Instant::now();
    let mut flood = (0..20).map(|_| ask(address)).collect::<Result<Vec<_>>>()?;
    let answered = flood.iter_mut().map(is_answered).collect::<Result<Vec<_>>>()?;
    let count = answered.into_iter().filter(|&it| it).count() as f64;
    assert!((2.0..=2.0 + 2.0 * start.elapsed().as_secs_f64()).contains(&count), "{count}");
    // A real client tries again until it gets in.
    kcat(address, "-L -E", "").map(drop)
}

#[test]
fn a_silent_client_is_disconnected_and_comes_back_by_itself() -> Result<()> {
    let broker = Broker::start(&[("connections.max.idle.ms", "1000")])?;
    let (address, start) = (broker.process.address(), Instant::now());
    let mut producer = kcat_command(address, "-P -E -t orders -d broker").spawn()?;
    assert!(Client::connect(address)?.receive_raw()?.is_none());
    assert!(start.elapsed() >= Duration::from_secs(1));

    let mut log =
        BufReader::new(producer.stderr.take().expect("it was piped")).lines().map_while(Result::ok);
    assert!(log.any(|line| line.contains("Disconnected")));
    writeln!(producer.stdin.take().expect("it was piped"), "after the silence")?;
    let rest = Vec::from_iter(log);
    assert!(producer.wait()?.success(), "{rest:#?}");
    assert!(kcat(address, "-C -E -e -q -t orders", "")?.starts_with("after the silence\n"));
    Ok(())
}
