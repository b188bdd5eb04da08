//! Which bearer tokens are accepted, and how their keys are kept fresh.

use aws_lc_rs::hmac;
use harness::provider::{self, AUDIENCE, Provider, Signer, claims, key_set, now_seconds};
use harness::sasl::{self, OAUTHBEARER};
use harness::tls::Authority;
use harness::{Hotspool, HotspoolBuilder, ScratchDirectory, wait_for};
use kafka_protocol::messages::CreateDelegationTokenRequest;
use serde_json::{Value, json};

use super::{assert_keeps_secrets, await_log, offering};

const JAAS: &str = "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config";

fn trusting(keys_url: &str, data: &ScratchDirectory) -> HotspoolBuilder {
    offering(OAUTHBEARER, data, provider::validator_settings("SASL_PLAINTEXT", keys_url))
}

fn accepts(broker: &Hotspool, token: &str) -> bool {
    let outcome = broker.client().unwrap().log_in_by_bearer_token(token);
    outcome
        .inspect_err(|error| assert!(error.to_string().contains("invalid_token"), "{error}"))
        .is_ok()
}

fn accepts_key(broker: &Hotspool, signer: &Signer) -> bool {
    accepts(broker, &signer.sign(&claims("alice", 600)))
}

/// `Null` takes the claim out.
fn changed(name: &str, value: Value) -> Value {
    let mut claims = claims("alice", 600);
    claims[name] = value;
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

#[test]
fn a_token_must_be_signed_current_and_meant_for_this_cluster() {
    let (data, files) = (ScratchDirectory::new().unwrap(), ScratchDirectory::new().unwrap());
    let (signer, path) = (Signer::ecdsa("one").unwrap(), files.path().join("keys.json"));
    let mut keys: Value = key_set(std::slice::from_ref(&signer)).parse().unwrap();
    keys["keys"].as_array_mut().unwrap().push(json!({"kty": "oct", "kid": "one", "k": "c2hhcmVk"}));
    std::fs::write(&path, format!("\u{feff}{keys}\r\n")).unwrap();
    let mut broker = trusting(&format!("file://{}", path.display()), &data)
        .set("sasl.oauthbearer.clock.skew.seconds", 1000)
        .set("delegation.token.secret.key", "the-tokens-hush")
        .start()
        .unwrap();
    let now = now_seconds();
    for (claim, value, is_accepted) in [
        ("aud", json!(["strangers", AUDIENCE]), true),
        ("aud", json!(["strangers"]), false),
        ("aud", Value::Null, false),
        ("iss", json!("a-stranger"), false),
        ("iss", Value::Null, false),
        ("sub", json!(" "), false),
        ("sub", json!(7), false),
        ("exp", Value::Null, false),
        ("exp", json!("soon"), false),
        ("exp", json!(1e300), true),
        ("exp", json!(now - 100), true),
        ("exp", json!(now - 2000), false),
        ("nbf", json!(now + 100), true),
        ("nbf", json!(now + 2000), false),
        ("groups", json!(vec!["a-group-of-some-kind"; 3000]), true),
    ] {
        let token = signer.sign(&changed(claim, value.clone()));
        assert_eq!(accepts(&broker, &token), is_accepted, "{claim} {value:.40}");
    }
    let good = claims("alice", 600);
    let shared = hmac::Key::new(hmac::HMAC_SHA256, b"shared");
    let header = json!({"alg": "HS256", "kid": "one"});
    let by_shared_key =
        provider::token(&header, &good, |it| hmac::sign(&shared, it).as_ref().into());
    std::thread::scope(|scope| {
        for token in
            [by_shared_key, provider::unsigned_token(&good), signer.forge("alice"), "a.b.c".into()]
        {
            let broker = &broker;
            scope.spawn(move || assert!(!accepts(broker, &token), "{token}"));
        }
    });
    let lifetime_ms = broker.client().unwrap().log_in_by_bearer_token(&signer.sign(&good)).unwrap();
    assert!((1..=600_000).contains(&lifetime_ms));
    await_log(&broker, "the token's audience is not in");
    assert_keeps_secrets(&broker.stderr());

    let next = Signer::ecdsa("two").unwrap();
    std::fs::write(&path, key_set(std::slice::from_ref(&next))).unwrap();
    assert!(accepts_key(&broker, &next));

    broker.restart_with(|it| it.set("sasl.oauthbearer.sub.claim.name", "email")).unwrap();
    assert!(!accepts_key(&broker, &next));
    let mut client = broker.client().unwrap();
    client.log_in_by_bearer_token(&next.sign(&changed("email", json!("a:b@c")))).unwrap();
    let token = client.call(2, &CreateDelegationTokenRequest::default()).unwrap();
    assert_eq!(&*token.principal_name, "a:b@c");
}

#[test]
fn keys_follow_the_provider_and_outlast_its_absence() {
    let (data, authority) = (ScratchDirectory::new().unwrap(), Authority::new("root").unwrap());
    let [old, new] = ["old", "new"].map(|id| Signer::ecdsa(id).unwrap());
    let provider =
        Provider::start(old.clone(), Some(&authority.issue("/CN=idp").unwrap())).unwrap();
    let trusting_its_certificate = {
        let store = authority.certificate();
        let options =
            [("ssl.truststore.type", "PEM"), ("ssl.truststore.location", store.to_str().unwrap())];
        sasl::jaas(OAUTHBEARER, &options)
    };
    let mut broker = trusting(&provider.keys_url(), &data).start().unwrap();
    await_log(&broker, "cannot read the JSON Web Key Set at https://");
    assert_eq!(provider.state().key_requests, 0);

    provider.state().is_down = true;
    broker.restart_with(|it| it.set(JAAS, trusting_its_certificate)).unwrap();
    await_log(&broker, "503");
    provider.state().is_down = false;
    wait_for("the first keys", || Ok(accepts_key(&broker, &old).then_some(()))).unwrap();
    // Long before a refresh is due.
    provider.state().signers.push(new.clone());
    assert!(accepts_key(&broker, &new));

    broker.restart_with(|it| it.set("sasl.oauthbearer.jwks.endpoint.refresh.ms", 1)).unwrap();
    assert!(accepts_key(&broker, &old));
    provider.state().signers.remove(0);
    wait_for("the old key to go", || Ok((!accepts_key(&broker, &old)).then_some(()))).unwrap();
    provider.state().is_down = true;
    await_log(&broker, "503");
    assert!(accepts_key(&broker, &new));
}

#[test]
fn unsigned_tokens_are_accepted_only_where_asked_for_and_no_keys_are_given() {
    let data = ScratchDirectory::new().unwrap();
    let jaas = sasl::jaas(OAUTHBEARER, &[("unsecuredValidatorRequiredScope", "read write")]);
    let mut broker = offering(OAUTHBEARER, &data, [(JAAS, jaas)]).start().unwrap();
    await_log(&broker, "accepts unsigned tokens");
    let with_scope = |scope| provider::unsigned_token(&changed("scope", scope));
    assert!(accepts(&broker, &with_scope(json!("write more read"))));
    assert!(accepts(&broker, &with_scope(json!(["read", "write"]))));
    assert!(!accepts(&broker, &with_scope(json!("read"))));

    let signer = Signer::ecdsa("one").unwrap();
    let provider = Provider::start(signer.clone(), None).unwrap();
    let with_keys = |it: HotspoolBuilder| {
        it.set("sasl.oauthbearer.jwks.endpoint.url", provider.keys_url())
            .set("sasl.oauthbearer.allow.unverified.audience", true)
            .set("sasl.oauthbearer.allow.unverified.issuer", true)
    };
    broker.restart_with(with_keys).unwrap();
    assert!(!accepts(&broker, &with_scope(json!("read write"))));
    assert!(accepts(&broker, &signer.sign(&changed("aud", Value::Null))));
}
