//! What a client can do, and learn, before its login and after its session.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::requests::produce;
use harness::sasl::{self, PLAIN, SCRAM_SHA_256, SCRAM_SHA_512, Scram, authenticate, handshake};
use harness::{Batch, Client, Hotspool, ScratchDirectory, encode_request, frame, wait_for};
use kafka_protocol::messages::{CreateDelegationTokenRequest, MetadataRequest, ProduceRequest};

use super::{PASSWORD, assert_keeps_secrets, await_log, first_credentials, offering};

fn start(settings: &[(&str, &str)]) -> (Hotspool, ScratchDirectory) {
    let data = ScratchDirectory::new().unwrap();
    let users = [("alice", PASSWORD), ("bob", PASSWORD)];
    let builder = offering(PLAIN, &data, sasl::listener_settings("SASL_PLAINTEXT", &users))
        .set("hotspool.initial.scram.credentials", first_credentials("alice"))
        .set("delegation.token.secret.key", "the-tokens-hush");
    (settings.iter().fold(builder, |it, (name, to)| it.set(name, to)).start().unwrap(), data)
}

fn is_served(client: &mut Client) -> bool {
    client.call(12, &MetadataRequest::default()).is_ok()
}

#[test]
fn an_unknown_user_cannot_be_told_from_a_wrong_password() {
    let (mut broker, _data) = start(&[]);
    // The salt, the iterations and the last reply.
    let probe = |broker: &Hotspool, mechanism, user| {
        let (mut client, scram) = (broker.client().unwrap(), Scram::new(mechanism, user, ""));
        client.call(1, &handshake(mechanism)).unwrap();
        let challenge = client.call(2, &authenticate(scram.first())).unwrap().auth_bytes;
        let (last, _) = scram.last("wrong-hush", &challenge, "").unwrap();
        let fields: Vec<_> =
            str::from_utf8(&challenge).unwrap().split(',').map(String::from).collect();
        (fields[1].clone(), fields[2].clone(), client.call(2, &authenticate(last)).unwrap())
    };
    let known = probe(&broker, SCRAM_SHA_256, "alice");
    let unknown = probe(&broker, SCRAM_SHA_256, "a-hush");
    assert_eq!(known.2.error_code, 58);
    assert_eq!((&known.1, &known.2), (&unknown.1, &unknown.2));
    for field in [&known.0, &unknown.0] {
        let salt = BASE64_STANDARD.decode(&field[2..]).unwrap();
        let is_digit = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
        assert!((20..=26).contains(&salt.len()) && salt.iter().all(is_digit), "{salt:?}");
    }
    assert_ne!(unknown.0, probe(&broker, SCRAM_SHA_256, "another").0);
    assert_ne!(unknown.0, probe(&broker, SCRAM_SHA_512, "a-hush").0);
    let by_plain = |user| broker.client().unwrap().log_in(PLAIN, user, "wrong-hush").unwrap_err();
    assert_eq!(by_plain("alice").to_string(), by_plain("a-hush").to_string());
    await_log(&broker, "by PLAIN, there is no such user");
    await_log(&broker, "by SCRAM-SHA-256, the password of \"alice\" is wrong");
    assert_keeps_secrets(&broker.stderr());

    broker.restart().unwrap();
    assert_eq!(probe(&broker, SCRAM_SHA_256, "a-hush"), unknown);
}

#[test]
fn nothing_is_served_before_the_login_and_a_failure_is_told_late() {
    let http = harness::free_address().unwrap();
    let (broker, _data) = start(&[
        ("hotspool.http.listener", &http.to_string()),
        ("connection.failed.authentication.delay.ms", "300"),
        ("sasl.server.max.receive.size", "2000"),
    ]);
    let mut alice = Client::connect_as(broker.address(), "alice", PASSWORD).unwrap();
    alice.create_topic("orders", 1, &[]).unwrap();
    let request = produce("orders", [(0, Batch::of(["x".repeat(3000)]).encode())]);
    // Each sends all at once, without waiting to hear whether it may.
    let write_after = |password: Option<&str>| {
        let mut client = broker.client().unwrap();
        if let Some(password) = password {
            client.send_unanswered(1, &handshake(PLAIN)).unwrap();
            client.send_unanswered(2, &authenticate(sasl::plain_message("bob", password))).unwrap();
        }
        client.send_unanswered::<ProduceRequest>(12, &request).unwrap();
        std::iter::from_fn(|| client.receive_raw().unwrap()).take(3).count()
    };
    assert_eq!(write_after(None), 0);
    assert!(write_after(Some("wrong-hush")) < 3);
    assert_eq!(write_after(Some(PASSWORD)), 3);
    assert_eq!(alice.consume("orders", 0, 0).unwrap().len(), 1);

    let began = Instant::now();
    assert!(Client::connect_as(broker.address(), "alice", "wrong-hush").is_err());
    assert!(began.elapsed() >= Duration::from_millis(300));
    assert!(Client::connect_as(broker.address(), "alice", &"x".repeat(2000)).is_err());
    await_log(&broker, "exceeds sasl.server.max.receive.size");
    wait_for("the three failures to be counted", || {
        let mut scrape = TcpStream::connect(http)?;
        write!(scrape, "GET /metrics HTTP/1.0\r\nHost: {http}\r\n\r\n")?;
        Ok(io::read_to_string(scrape)?
            .contains("\nhotspool_failed_logins_total 3.0\n")
            .then_some(()))
    })
    .unwrap();
}

#[test]
fn strangers_with_large_messages_share_a_budget_and_keep_no_login_out() {
    let (broker, _data) = start(&[]);
    let large_login = || {
        let error = Client::connect_as(broker.address(), "alice", &"x".repeat(5000)).err().unwrap();
        error.to_string().contains("error 58")
    };
    assert!(large_login());
    let _stalled = Vec::from_iter((0..33).map(|_| {
        let mut client = broker.client().unwrap();
        client.call(0, &handshake(PLAIN)).unwrap();
        client.send_raw(&(512u32 << 10).to_be_bytes()).unwrap();
        client
    }));
    await_log(&broker, "later logins needed the memory");
    assert!(large_login());
    assert!(is_served(&mut Client::connect_as(broker.address(), "alice", PASSWORD).unwrap()));
}

#[test]
fn a_session_ends_unless_the_same_user_renews_it() {
    let prefix = "listener.name.sasl_plaintext";
    let (broker, _data) = start(&[
        (&format!("{prefix}.plain.connections.max.reauth.ms"), "300"),
        ("connections.max.reauth.ms", "9223372036854775807"),
    ]);
    let mut lingering = Client::connect_as(broker.address(), "alice", PASSWORD).unwrap();
    let request = frame(&encode_request(12, 0, &MetadataRequest::default()).unwrap());
    let (start, rest) = request.split_at(request.len() - 1);
    lingering.send_raw(start).unwrap();
    let mut lapsing = broker.client().unwrap();
    assert_eq!(lapsing.log_in(PLAIN, "alice", PASSWORD).unwrap(), 300);
    wait_for("the session to end", || Ok((!is_served(&mut lapsing)).then_some(()))).unwrap();
    await_log(&broker, "its SASL session had ended");
    lingering.send_raw(rest).unwrap();
    assert_eq!(lingering.receive_raw().unwrap(), None);

    let mut owner = broker.client().unwrap();
    owner.log_in(SCRAM_SHA_256, "alice", PASSWORD).unwrap();
    let token = owner.call(2, &CreateDelegationTokenRequest::default()).unwrap();
    assert_eq!(&*token.principal_name, "alice");
    let mut delegate = broker.client().unwrap();
    for _ in 0..2 {
        let lifetime_ms =
            delegate.log_in_by_delegation_token(&token.token_id, &token.hmac).unwrap();
        assert!((1..=token.expiry_timestamp_ms - token.issue_timestamp_ms).contains(&lifetime_ms));
    }
    assert!(is_served(&mut delegate));
    let error = delegate.log_in(SCRAM_SHA_256, "alice", PASSWORD).unwrap_err();
    assert!(error.to_string().contains("cannot change who"), "{error}");
    assert!(!is_served(&mut delegate));
}
