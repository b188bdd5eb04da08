//! Bytes through TLS: every size, from memory and from files, and peers that stall or garble.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use harness::requests::{fetch, produce};
use harness::{Batch, Client, Hotspool, encode_request, frame, wait_for};
use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, ProduceRequest};
use rustls::ClientConnection;
use rustls::version::{TLS12, TLS13};

use super::{Site, served};

const VERSION: i16 = 12;
const PARTITIONS: usize = 5;

fn random_bytes(random: &mut fastrand::Rng, length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes.into()
}

/// All partitions in one reply, so that small and large pieces alternate.
fn everything() -> FetchRequest {
    let mut request = fetch("sizes", (0..PARTITIONS as i32).map(|it| (it, 0)));
    request.topics[0].partitions.iter_mut().for_each(|it| it.partition_max_bytes = 50 << 20);
    request.with_max_bytes(50 << 20)
}

fn fetch_all(client: &mut Client) -> Result<Vec<Vec<Bytes>>> {
    let values = |records: Option<Bytes>| {
        let batches = Batch::parse_all(&records.context("null records")?)?;
        Ok(batches.into_iter().flat_map(|it| it.records).filter_map(|it| it.value).collect())
    };
    let partitions = client.call(VERSION, &everything())?.responses.remove(0).partitions;
    partitions.into_iter().map(|partition| values(partition.records)).collect()
}

fn resident_bytes(broker: &Hotspool) -> Result<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", broker.pid()))?;
    let (_, rest) = status.split_once("RssAnon:").context("no RssAnon")?;
    Ok(rest.split_whitespace().next().context("no figure")?.parse::<usize>()? << 10)
}

#[test]
fn every_size_comes_back_from_memory_and_from_files() -> Result<()> {
    let site = Site::new()?;
    let mut broker = site.broker(&["SSL"]).start()?;
    broker.client()?.create_topic("sizes", PARTITIONS as i32, &[])?;
    let connect = |broker: &Hotspool, version| {
        Client::connect(broker.address_of("SSL")?)?
            .secured(site.authority.client_config(None, &[version])?)
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut sent = vec![Vec::new(); PARTITIONS];
    for version in [&TLS12, &TLS13] {
        let mut client = connect(&broker, version)?;
        let around_a_record = 16_200..16_300;
        let sizes = (0..60).map(|it| random.usize(1..2 << (it % 19))).chain(around_a_record);
        let sizes: Vec<_> = sizes.chain([1_000_000; 3]).collect();
        for (number, &size) in sizes.iter().enumerate() {
            let (partition, value) = (random.usize(..PARTITIONS), random_bytes(&mut random, size));
            let batch = Batch::of([value.clone()]).encode();
            client.send(VERSION, &produce("sizes", [(partition as i32, batch)]))?;
            sent[partition].push(value);
            if version == &TLS13 && number % 25 == 0 {
                client.tls().refresh_traffic_keys()?;
            }
        }
        for _ in sizes {
            let reply = client.receive::<ProduceRequest>(VERSION)?;
            assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        }
        assert!(fetch_all(&mut client)? == sent, "from memory under {version:?}");
    }

    broker.restart()?;
    broker.client()?.await_leaders("sizes", PARTITIONS as i32)?;
    for version in [&TLS12, &TLS13] {
        assert!(
            fetch_all(&mut connect(&broker, version)?)? == sent,
            "from files under {version:?}"
        );
    }

    // Each of these replies has some 12 MB, which the sockets' buffers do not take.
    const STALLED: usize = 40;
    let before = resident_bytes(&broker)?;
    let mut stalled = Vec::new();
    for _ in 0..STALLED {
        let mut client = connect(&broker, &TLS13)?;
        client.send(VERSION, &everything())?;
        client.stream().peek(&mut [0])?;
        stalled.push(client);
    }
    connect(&broker, &TLS13).and_then(served)?;
    let grown = resident_bytes(&broker)?.saturating_sub(before);
    assert!(grown < STALLED << 20, "{STALLED} stalled readers took {grown} bytes");
    Ok(())
}

#[test]
fn a_garbled_or_plain_connection_is_closed_and_a_slow_one_served() -> Result<()> {
    let site = Site::new()?;
    let mut broker = site.broker(&["SSL"]).start()?;
    let address = broker.address_of("SSL")?;
    let records = |client: &mut Client| {
        let request = frame(&encode_request(3, 7, &ApiVersionsRequest::default())?);
        let mut records = Vec::new();
        // A record for each byte.
        for byte in request {
            client.tls().writer().write_all(&[byte])?;
            client.tls().write_tls(&mut records)?;
        }
        anyhow::Ok(records)
    };

    let mut slow = site.connect(address, None)?;
    for piece in records(&mut slow)?.chunks(7) {
        slow.stream().write_all(piece)?;
    }
    assert!(slow.receive_raw()?.is_some());

    let mut garbling = site.connect(address, None)?;
    let mut garbled = records(&mut garbling)?;
    *garbled.last_mut().expect("there are records") ^= 1;
    garbling.stream().write_all(&garbled)?;
    assert!(!matches!(garbling.receive_raw(), Ok(Some(_))));

    let plain = Client::connect(address)?;
    plain.stream().write_all(&frame(&encode_request(3, 7, &ApiVersionsRequest::default())?))?;
    let mut answer = Vec::new();
    plain.stream().read_to_end(&mut answer)?;
    assert_eq!(answer[0], u8::from(rustls::ContentType::Alert));
    wait_for("the hint", || Ok(broker.stderr().contains("does not speak TLS").then_some(())))?;

    // Requests that come before the end are applied, and the broker says that it closes.
    broker.client()?.create_topic("last", 1, &[])?;
    slow.send(VERSION, &produce("last", [(0, Batch::of(["word"]).encode())]))?;
    slow.tls().send_close_notify();
    assert_eq!(
        slow.receive::<ProduceRequest>(VERSION)?.responses[0].partition_responses[0].error_code,
        0
    );
    assert!(slow.receive_raw()?.is_none());
    assert!(slow.tls().process_new_packets()?.peer_has_closed());
    broker.stop()
}

#[test]
fn a_handshake_may_come_in_small_records_and_a_damaged_one_harms_nobody() -> Result<()> {
    let site = Site::new()?;
    let mut broker = site.broker(&["SSL"]).set("ssl.client.auth", "required").start()?;
    let (address, alice) = (broker.address_of("SSL")?, site.authority.issue("/CN=alice")?);

    // A hello of the greatest size, a byte to a record.
    let hello = [1, 0, 0xff, 0xff].into_iter().chain([0; 5000]);
    let mut endless = TcpStream::connect(address)?;
    let _ = endless.write_all(&hello.flat_map(|byte| [22, 3, 1, 0, 1, byte]).collect::<Vec<_>>());
    wait_for("the refusal", || Ok(broker.stderr().contains("is too large").then_some(())))?;

    let mut random = fastrand::Rng::with_seed(1);
    for version in [&TLS12, &TLS13] {
        let mut config =
            Arc::unwrap_or_clone(site.authority.client_config(Some(&alice), &[version])?);
        config.max_fragment_size = Some(32);
        let config = Arc::new(config);
        for _ in 0..150 {
            let mut socket = TcpStream::connect(address)?;
            let mut tls = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
            // Under TLS 1.2 the second flight has the certificate in the clear.
            if random.bool() {
                while tls.wants_write() {
                    tls.write_tls(&mut socket)?;
                }
                while !tls.wants_write() || tls.negotiated_key_exchange_group().is_none() {
                    assert!(tls.read_tls(&mut socket)? > 0);
                    tls.process_new_packets()?;
                }
            }
            let mut flight = Vec::new();
            while tls.wants_write() {
                tls.write_tls(&mut flight)?;
            }
            let position = random.usize(..flight.len());
            flight[position] = random.u8(..);
            socket.write_all(&flight)?;
            // Either fails if the broker has hung up already.
            let _ = socket.shutdown(Shutdown::Write).and_then(|()| socket.read_to_end(&mut flight));
        }
        served(Client::connect(address)?.secured(config)?)?;
    }
    broker.stop()
}
