//! Real clients log in by every mechanism that they have, with TLS and without.
//!
//! A program is given cases, as `NAME,PROTOCOL,ADDRESS,MECHANISM,USER,SECRET`, and runs all at once.
//! For each it prints `NAME accepted` once a record is written, and then goes on writing; or it
//! prints `NAME refused` and the error.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::provider::{self, CLIENT_SECRET, FORGING_SECRET, Provider, Signer};
use harness::sasl::{self, OAUTHBEARER, PLAIN, SCRAM_SHA_256, SCRAM_SHA_512};
use harness::tls::Authority;
use harness::{Client, Hotspool, Process, ScratchDirectory, output_of, programs};
use kafka_protocol::messages::{ApiKey, CreateDelegationTokenRequest};

use super::relay::Relay;
use super::{PASSWORD, assert_keeps_secrets, builder, first_credentials};

const TOKEN: &str = "TOKEN";
const MECHANISMS: [&str; 4] = [PLAIN, SCRAM_SHA_256, SCRAM_SHA_512, OAUTHBEARER];

struct Site {
    broker: Hotspool,
    /// Before the listener `SASL_PLAINTEXT`.
    relay: Relay,
    with_tls: SocketAddr,
    unsigned: SocketAddr,
    authority: Authority,
    provider: Provider,
    signer: Signer,
    _kept: (ScratchDirectory, harness::tls::Identity),
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let (data, authority) = (ScratchDirectory::new().unwrap(), Authority::new("root").unwrap());
    let (identity, signer) = (authority.issue("/CN=broker").unwrap(), Signer::rsa("one").unwrap());
    let provider = Provider::start(signer.clone(), None).unwrap();
    let [open, clear, with_tls, unsigned] = [(); 4].map(|()| harness::free_address().unwrap());
    let relay = Relay::to(clear);
    let mut settings = authority.settings(Some(&identity));
    for listener in ["sasl_plaintext", "sasl_ssl"] {
        settings.extend(sasl::listener_settings(listener, &[("alice", PASSWORD)]));
        settings.extend(provider::validator_settings(listener, &provider.keys_url()));
        let name = format!("listener.name.{listener}.sasl.enabled.mechanisms");
        settings.push((name, MECHANISMS.join(",")));
    }
    let listeners = |clear| {
        format!(
            "PLAINTEXT://{open},SASL_PLAINTEXT://{clear},SASL_SSL://{with_tls},TOY://{unsigned}"
        )
    };
    let protocols =
        "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,TOY:SASL_PLAINTEXT";
    let asks_for_unsigned = sasl::jaas(OAUTHBEARER, &[("unsecuredLoginStringClaim_sub", "broker")]);
    let broker = builder(&data, settings)
        .set("listeners", listeners(clear))
        .set("advertised.listeners", listeners(relay.address))
        .set("listener.security.protocol.map", protocols)
        .set("listener.name.toy.sasl.enabled.mechanisms", OAUTHBEARER)
        .set("listener.name.toy.oauthbearer.sasl.jaas.config", asks_for_unsigned)
        .set("hotspool.shards", 2)
        .set("hotspool.initial.scram.credentials", first_credentials("alice"))
        .set("delegation.token.secret.key", "the-tokens-hush")
        .set("connections.max.reauth.ms", 2000)
        .start()
        .unwrap();
    broker.client().unwrap().create_topic("logins", 1, &[]).unwrap();
    Site { broker, relay, with_tls, unsigned, authority, provider, signer, _kept: (data, identity) }
});

struct Case {
    name: String,
    protocol: &'static str,
    address: SocketAddr,
    mechanism: &'static str,
    user: String,
    secret: String,
    is_right: bool,
}

/// `asks_provider` tells whether the library gets its bearer token itself, or is given one.
fn cases(library: &str, mechanisms: &[&'static str], asks_provider: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for &mechanism in mechanisms {
        let (mut user, mut secrets) =
            ("alice".to_owned(), [PASSWORD, "wrong-hush"].map(String::from));
        match mechanism {
            OAUTHBEARER if asks_provider => {
                secrets = [CLIENT_SECRET, FORGING_SECRET].map(String::from)
            }
            OAUTHBEARER => {
                secrets =
                    [SITE.signer.sign(&provider::claims(&user, 600)), SITE.signer.forge(&user)];
            }
            TOKEN => {
                let mut owner = Client::connect_as(SITE.relay.address, &user, PASSWORD).unwrap();
                let token = owner.call(2, &CreateDelegationTokenRequest::default()).unwrap();
                (user, secrets[0]) =
                    (token.token_id.to_string(), BASE64_STANDARD.encode(token.hmac));
            }
            _ => {}
        }
        for (protocol, address) in
            [("SASL_PLAINTEXT", SITE.relay.address), ("SASL_SSL", SITE.with_tls)]
        {
            for (secret, is_right) in secrets.clone().into_iter().zip([true, false]) {
                let name = format!("{library}-{protocol}-{mechanism}-{is_right}");
                cases.push(Case {
                    name,
                    protocol,
                    address,
                    mechanism,
                    user: user.clone(),
                    secret,
                    is_right,
                });
            }
        }
    }
    cases
}

/// The error of a refused case must have one of `refusals` in it.
fn run(mut program: Command, cases: &[Case], refusals: &[&str]) {
    program.arg(SITE.authority.certificate()).arg(SITE.provider.token_url());
    program.args(cases.iter().map(
        |Case { name, protocol, address, mechanism, user, secret, .. }| {
            format!("{name},{protocol},{address},{mechanism},{user},{secret}")
        },
    ));
    let mut process = Process::spawn(&[], &program).unwrap();
    for Case { name, protocol, is_right, .. } in cases {
        let outcome = process.wait_until(name, |process| {
            Some(
                process
                    .stdout()
                    .split_once(&format!("\n{name} "))?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        });
        let outcome = outcome.unwrap();
        let is_refusal =
            outcome.starts_with("refused") && refusals.iter().any(|it| outcome.contains(it));
        assert!(if *is_right { outcome == "accepted" } else { is_refusal }, "{name} {outcome}");
        if *is_right && *protocol == "SASL_PLAINTEXT" {
            let is_renewed =
                |_: &_| SITE.relay.has_seen_renewal(name, ApiKey::Produce).then_some(());
            process.wait_until(&format!("{name} to log in again"), is_renewed).unwrap();
        }
    }
    assert_only_the_right_ones_wrote(cases);
}

fn assert_only_the_right_ones_wrote(cases: &[Case]) {
    let batches = SITE.broker.client().unwrap().consume("logins", 0, 0).unwrap();
    let records = batches.into_iter().flat_map(|batch| batch.records);
    let writers: BTreeSet<_> = records.filter_map(|record| record.value).collect();
    for Case { name, is_right, .. } in cases {
        assert_eq!(writers.contains(name.as_bytes()), *is_right, "{name}");
    }
    assert_keeps_secrets(&SITE.broker.stderr());
}

fn with_delegation_tokens() -> Vec<&'static str> {
    [&MECHANISMS[..], &[TOKEN]].concat()
}

#[test]
fn java() {
    let cases = cases("java", &with_delegation_tokens(), true);
    run(programs::java("Logins").unwrap(), &cases, &["SaslAuthenticationException"]);
}

#[test]
fn confluent_kafka() {
    let cases = cases("confluent", &MECHANISMS, true);
    run(programs::python("logins.py"), &cases, &["password is wrong", "invalid_token"]);
}

#[test]
fn kafkajs() {
    // It takes OAUTHBEARER's error for success, and is closed at its next request.
    let refusals = ["password is wrong", "Closed connection"];
    run(programs::node("logins.js"), &cases("kafkajs", &MECHANISMS, false), &refusals);
}

#[test]
fn franz_go() {
    let cases = cases("franz", &with_delegation_tokens(), false);
    run(programs::go("logins"), &cases, &["SASL_AUTHENTICATION_FAILED", "oauth"]);
}

/// Its librdkafka repeats its nonce in SCRAM, makes only unsigned tokens, and never logs in again.
#[test]
fn kcat() {
    let mut cases = cases("kcat", &MECHANISMS[..3], false);
    for (address, is_right) in [(SITE.unsigned, true), (SITE.relay.address, false)] {
        let (name, user) = (format!("kcat-unsigned-{is_right}"), "alice".to_owned());
        let (protocol, mechanism, secret) = ("SASL_PLAINTEXT", OAUTHBEARER, "unused".to_owned());
        cases.push(Case { name, protocol, address, mechanism, user, secret, is_right });
    }
    let files = ScratchDirectory::new().unwrap();
    for Case { name, protocol, address, mechanism, user, secret, is_right } in &cases {
        let record = files.path().join(name);
        std::fs::write(&record, name).unwrap();
        let mut kcat = harness::programs::kcat(address);
        kcat.args(["-P", "-t", "logins"]);
        for setting in [
            format!("security.protocol={protocol}"),
            format!("ssl.ca.location={}", SITE.authority.certificate().display()),
            format!("sasl.mechanism={mechanism}"),
            format!("sasl.username={user}"),
            format!("sasl.password={secret}"),
            format!("sasl.oauthbearer.config=principal={user}"),
            "enable.sasl.oauthbearer.unsecure.jwt=true".to_owned(),
        ] {
            kcat.arg("-X").arg(setting);
        }
        if *is_right {
            // It cannot renew a session, and without `-E` it would not connect again.
            output_of(kcat.arg("-E").arg(record)).unwrap();
            continue;
        }
        let is_refused =
            |kcat: &Process| kcat.stderr().contains("SASL authentication error").then_some(());
        Process::spawn(&[], kcat.arg(record)).unwrap().wait_until(name, is_refused).unwrap();
    }
    assert_only_the_right_ones_wrote(&cases);
}
