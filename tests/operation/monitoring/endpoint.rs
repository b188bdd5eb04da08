//! Where the endpoint listens, and what it refuses.

use std::io::{Read, Write};

use anyhow::Result;
use harness::{Client, ScratchDirectory};
use hotspool::types::limits::{MAX_HTTP_CONNECTIONS, MAX_HTTP_HEAD_BYTES};
use kafka_protocol::messages::ListOffsetsRequest;

use super::broker_in;
use super::http::Endpoint;

const LISTENER: &str = "hotspool.http.listener";

#[test]
fn brokers_find_free_ports_unless_one_is_set() -> Result<()> {
    let data = [ScratchDirectory::new()?, ScratchDirectory::new()?, ScratchDirectory::new()?];
    let brokers = [broker_in(&data[0]).start()?, broker_in(&data[1]).start()?];
    let [one, other] = brokers.each_ref().map(|it| Endpoint::in_log(|| it.stderr()).unwrap());
    assert!(one.0 != other.0 && one.0.ip().is_loopback() && other.0.ip().is_loopback());
    one.await_reply("/ready", 200, "ready")?;
    other.await_reply("/ready", 200, "ready")?;

    for value in [one.0.to_string(), "9640".into(), "http://localhost:9640".into()] {
        let refusal = broker_in(&data[2]).set(LISTENER, &value).refusal()?;
        assert!(refusal.contains(LISTENER) && refusal.contains(&value), "{refusal}");
    }
    let silent = broker_in(&data[2]).set(LISTENER, "OFF").start()?;
    assert!(!silent.stderr().contains("http://"));
    Ok(())
}

#[test]
fn the_endpoint_refuses_other_names_changes_and_excess() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let allowed = "kafka.example, *.brokers.example";
    let broker = broker_in(&data).set("hotspool.http.allowed.hosts", allowed).start()?;
    let endpoint = Endpoint::in_log(|| broker.stderr())?;
    for (host, status) in [
        ("localhost:8080", 200),
        ("[::1]:9640", 200),
        ("Kafka.Example.", 200),
        ("one.brokers.example:9640", 200),
        ("rebound.example:9640", 421),
        ("localhost.rebound.example", 421),
        ("127.0.0.1.rebound.example", 421),
        ("otherbrokers.example", 421),
        ("", 421),
    ] {
        for path in ["/metrics", "/", "/console/groups"] {
            let reply = endpoint.send(&format!("GET {path}"), &format!("Host: {host}"))?;
            assert_eq!(reply.status, status, "{host} {path}");
            assert!(reply.head.contains("content-security-policy: default-src 'none';"));
        }
    }
    assert_eq!(broker.stderr().matches("hotspool.http.allowed.hosts").count(), 1);
    assert_eq!(endpoint.send("GET /health", "Host: balancer.example")?.status, 200);
    assert_eq!(endpoint.send("POST /metrics", "Host: localhost")?.status, 405);
    for path in ["/../meta.properties", "/console/records", "/metrics/"] {
        assert_eq!(endpoint.get(path)?.status, 404, "{path}");
    }
    assert_eq!(endpoint.get("/console/topics?page=18446744073709551615&search=%ff%")?.status, 200);
    let cookie = format!("Cookie: {}", "x".repeat(MAX_HTTP_HEAD_BYTES));
    assert_eq!(endpoint.send("GET /health", &cookie)?.status, 431);

    let mut idle: Vec<_> =
        (0..=MAX_HTTP_CONNECTIONS).map(|_| endpoint.connect()).collect::<Result<_>>()?;
    assert_eq!(endpoint.get("/health")?.status, 200);
    idle[0].set_nonblocking(true)?;
    assert_eq!(idle[0].read(&mut [0])?, 0, "the oldest has given way");
    let newest = idle.last_mut().unwrap();
    newest.write_all(b"GET /health HTTP/1.1\r\n")?;
    assert_eq!(newest.read(&mut [0])?, 0, "an unfinished head ends its connection");
    Ok(())
}

/// Asks as a broker does for another's console.
pub fn is_told_readings(client: &mut Client) -> Result<bool> {
    let inquiry = ListOffsetsRequest::default().with_unknown_tagged_field(10_001, "".into());
    Ok(!client.call(6, &inquiry)?.unknown_tagged_fields.is_empty())
}

#[test]
fn only_those_with_the_rights_of_a_broker_get_readings() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let mut broker = broker_in(&data).set("authorizer.class.name", authorizer).start()?;
    assert!(!is_told_readings(&mut broker.client()?)?);
    broker.restart_with(|builder| builder.set("super.users", "User:ANONYMOUS"))?;
    let mut client = broker.client()?;
    assert!(is_told_readings(&mut client)?);

    // Positions that claim to be four billion, and one at the lowest offset.
    let lowest = [&[1, 0, 0, 0][..], &[0; 27], &[0x80]].concat();
    for (question, answer) in [(vec![0xff; 9], &[0, 0, 0, 0][..]), (lowest, &[1, 0, 0, 0, 0])] {
        let inquiry =
            ListOffsetsRequest::default().with_unknown_tagged_field(10_000, question.into());
        assert_eq!(client.call(6, &inquiry)?.unknown_tagged_fields[&10_000], answer);
    }
    Ok(())
}
