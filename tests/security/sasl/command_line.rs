//! The `hotspool` command logs in from a Kafka client's properties, in each way that a node can.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use harness::provider::{self, CLIENT_SECRET, Provider, Signer};
use harness::sasl::{self, OAUTHBEARER, PLAIN, SCRAM_SHA_256, SCRAM_SHA_512, jaas};
use harness::tls::{Authority, RSA};
use harness::{Client, Hotspool, ScratchDirectory, wait_for};
use kafka_protocol::messages::{ApiKey, CreateDelegationTokenRequest};
use serde_json::{Value, json};

use super::relay::Relay;
use super::{BINARY, PASSWORD, assert_keeps_secrets, first_credentials, offering};

const JAAS: &str = "sasl.jaas.config";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

/// What it printed as an error, if it failed.
fn list_topics(
    broker: &Hotspool,
    mechanism: &str,
    settings: &[(&str, &str)],
) -> Result<(), String> {
    let files = ScratchDirectory::new().unwrap();
    let [properties, jaas_file] = ["client.properties", "jaas"].map(|it| files.path().join(it));
    let lines = String::from_iter(settings.iter().map(|(name, value)| format!("{name}={value}\n")));
    let start = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\n");
    fs::write(&properties, start + &lines).unwrap();
    let entry = jaas(PLAIN, &[("username", "alice"), ("password", PASSWORD)]);
    fs::write(&jaas_file, format!("KafkaClient {{ {entry} }};")).unwrap();
    let mut command = Command::new(BINARY);
    command.args(["topic", "list", "-b", &broker.address().to_string(), "-c"]).arg(properties);
    command.env("KAFKA_OPTS", format!("-Djava.security.auth.login.config={}", jaas_file.display()));
    let output = command.output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_keeps_secrets(&errors);
    output.status.success().then_some(()).ok_or(errors)
}

fn assert_refused(outcome: Result<(), String>, wanted: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.contains(wanted)), "{wanted}: {outcome:?}");
}

#[test]
fn by_a_password_or_a_delegation_token() {
    let data = ScratchDirectory::new().unwrap();
    let broker =
        offering(PLAIN, &data, sasl::listener_settings("SASL_PLAINTEXT", &[("alice", PASSWORD)]))
            .set("hotspool.initial.scram.credentials", first_credentials("alice"))
            .set("delegation.token.secret.key", "the-tokens-hush")
            .start()
            .unwrap();
    for mechanism in [PLAIN, SCRAM_SHA_256, SCRAM_SHA_512] {
        let with = |password| jaas(mechanism, &[("username", "alice"), ("password", password)]);
        list_topics(&broker, mechanism, &[(JAAS, &with(PASSWORD))]).unwrap();
        let outcome = list_topics(&broker, mechanism, &[(JAAS, &with("wrong-hush"))]);
        assert_refused(outcome, "the user name or the password is wrong");
    }
    list_topics(&broker, PLAIN, &[]).unwrap();
    assert_refused(list_topics(&broker, "GSSAPI", &[]), "no Kerberos");
    assert_refused(list_topics(&broker, PLAIN, &[(JAAS, &jaas(PLAIN, &[]))]), "no username");
    let unsigned = jaas(OAUTHBEARER, &[("unsecuredLoginStringClaim_sub", "alice")]);
    assert_refused(list_topics(&broker, OAUTHBEARER, &[(JAAS, &unsigned)]), "offers only");

    let mut owner = Client::connect_as(broker.address(), "alice", PASSWORD).unwrap();
    let token = owner.call(2, &CreateDelegationTokenRequest::default()).unwrap();
    let hmac = BASE64_STANDARD.encode(token.hmac);
    let options = [("username", &*token.token_id), ("password", &hmac), ("tokenauth", "true")];
    list_topics(&broker, SCRAM_SHA_512, &[(JAAS, &jaas(SCRAM_SHA_512, &options))]).unwrap();
}

#[test]
fn by_an_unsigned_token() {
    let data = ScratchDirectory::new().unwrap();
    let asking = jaas(OAUTHBEARER, &[("unsecuredValidatorRequiredScope", "read")]);
    let broker = offering(OAUTHBEARER, &data, [(JAAS, asking)]).start().unwrap();
    let with_scopes = |scopes| {
        let options = [
            ("unsecuredLoginStringClaim_sub", "alice"),
            ("unsecuredLoginListClaim_scope", scopes),
            ("unsecuredLoginNumberClaim_nbf", "1.5"),
            ("unsecuredLoginExtension_tenant", "one"),
        ];
        list_topics(&broker, OAUTHBEARER, &[(JAAS, &jaas(OAUTHBEARER, &options))])
    };
    with_scopes("|write|read").unwrap();
    assert_refused(with_scopes("|write"), "invalid_token");
}

#[test]
fn by_each_grant_of_a_provider() {
    let (data, authority) = (ScratchDirectory::new().unwrap(), Authority::new("root").unwrap());
    let provider = Provider::start(Signer::ecdsa("one").unwrap(), None).unwrap();
    let settings = provider::validator_settings("SASL_PLAINTEXT", &provider.keys_url());
    let broker = offering(OAUTHBEARER, &data, settings).start().unwrap();
    // The form that the provider got.
    let log_in = |settings: &[(&str, &str)]| {
        let url = provider.token_url();
        list_topics(&broker, OAUTHBEARER, &[settings, &[(TOKEN_URL, &url)]].concat()).unwrap();
        provider.state().token_requests.pop().unwrap()
    };
    let form = log_in(&[
        ("sasl.oauthbearer.client.credentials.client.id", "urn:alice"),
        ("sasl.oauthbearer.client.credentials.client.secret", CLIENT_SECRET),
        ("sasl.oauthbearer.header.urlencode", "true"),
    ]);
    assert_eq!(form, "grant_type=client_credentials");

    let client = authority.0.issue_with("/CN=alice", RSA, &[]).unwrap();
    let path = |name| client.path(name).display().to_string();
    fs::write(path("assertion"), "a.b.c\n").unwrap();
    let form = log_in(&[("sasl.oauthbearer.assertion.file", &path("assertion"))]);
    assert!(form.ends_with("&client_assertion=a.b.c"), "{form}");

    let template = json!({"header": {"kid": "mine"}, "payload": {"sub": "other", "tenant": 7}});
    fs::write(path("template"), template.to_string()).unwrap();
    let retriever = "org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever";
    let form = log_in(&[
        ("sasl.oauthbearer.jwt.retriever.class", retriever),
        ("sasl.oauthbearer.assertion.private.key.file", &path("key.pem")),
        ("sasl.oauthbearer.assertion.template.file", &path("template")),
        ("sasl.oauthbearer.assertion.claim.sub", "alice"),
    ]);
    let (_, assertion) = form.split_once("jwt-bearer&assertion=").unwrap();
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let parts: Vec<Value> =
        signed.split('.').map(|it| serde_json::from_slice(&decode(it)).unwrap()).collect();
    assert_eq!(parts[0], json!({"alg": "RS256", "typ": "JWT", "kid": "mine"}));
    assert!(parts[1]["sub"] == "alice" && parts[1]["tenant"] == 7, "{}", parts[1]);
    fs::write(path("signed"), signed).unwrap();
    fs::write(path("signature"), decode(signature)).unwrap();
    client.openssl("dgst -sha256 -prverify key.pem -signature signature signed").unwrap();
}

#[test]
fn a_producer_renews_its_session_with_requests_in_flight() {
    let (data, files) = (ScratchDirectory::new().unwrap(), ScratchDirectory::new().unwrap());
    let [open, guarded] = [(); 2].map(|()| harness::free_address().unwrap());
    let relay = Relay::to(guarded);
    let listeners = |guarded| format!("PLAINTEXT://{open},SASL_PLAINTEXT://{guarded}");
    let broker =
        offering(PLAIN, &data, sasl::listener_settings("SASL_PLAINTEXT", &[("alice", PASSWORD)]))
            .set("listeners", listeners(guarded))
            .set("advertised.listeners", listeners(relay.address))
            .set("connections.max.reauth.ms", 1000)
            .start()
            .unwrap();
    let mut client = broker.client().unwrap();
    client.create_topic("lines", 1, &[]).unwrap();
    let properties = files.path().join("client.properties");
    fs::write(&properties, sasl::client_properties(PLAIN, "alice", PASSWORD)).unwrap();
    let mut command = Command::new(BINARY);
    command.args(["produce", "lines", "-b", &relay.address.to_string(), "-c"]).arg(properties);
    let mut producer = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let (mut input, mut lines) = (producer.stdin.take().unwrap(), 0);
    wait_for("a renewal", || {
        // Faster than the disk answers.
        for _ in 0..500 {
            writeln!(input, "{lines}")?;
            lines += 1;
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(relay.has_seen_renewal("hotspool", ApiKey::Produce).then_some(()))
    })
    .unwrap();
    drop(input);
    assert!(producer.wait().unwrap().success());
    let records = client.consume("lines", 0, 0).unwrap().into_iter().flat_map(|it| it.records);
    assert!(records.map(|record| record.value.unwrap()).eq((0..lines).map(|it| it.to_string())));
}
