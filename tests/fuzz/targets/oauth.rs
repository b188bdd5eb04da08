//! A bearer message, a key set or a token's claims.

use std::sync::LazyLock;

use harness::provider::{Signer, claims, key_set};
use hotspool::security::sasl::oauth::jwt::{Jwt, Rules};
use hotspool::security::sasl::oauth::keys::KeySet;
use hotspool::security::sasl::oauth::message::{Bearer, encode};

const NOW_MS: i64 = 1_000_000;

static TOKEN_AND_KEYS: LazyLock<(String, String)> = LazyLock::new(|| {
    let signer = Signer::ecdsa("one").unwrap();
    (signer.sign(&claims("alice", 600)), key_set(&[signer]))
});

pub fn samples() -> Vec<Vec<u8>> {
    let (token, keys) = &*TOKEN_AND_KEYS;
    vec![encode(token, &[]), keys.clone().into(), br#"{"sub":"a","iat":900,"exp":2000}"#.into()]
}

pub fn check(input: &[u8]) {
    let (token, keys) = &*TOKEN_AND_KEYS;
    let (genuine, keys) = (Jwt::parse(token).unwrap(), KeySet::parse(keys.as_bytes()).unwrap());
    if let Some(Ok(token)) = Bearer::parse(input).map(|bearer| Jwt::parse(bearer.token)) {
        drop(token.claims());
        assert!(keys.verify(&token).is_err() || token.signed == genuine.signed);
    }
    drop(KeySet::parse(input).map(|keys| keys.verify(&genuine)));

    let rules = Rules {
        subject_claim: "sub".into(),
        scope_claim: "scope".into(),
        required_scopes: Vec::new(),
        audiences: Vec::new(),
        issuer: None,
        needs_time_of_issue: true,
        clock_skew_ms: 30_000,
    };
    if let Ok(Ok(who)) = serde_json::from_slice(input).map(|claims| rules.check(&claims, NOW_MS)) {
        assert!(who.expiry_ms > Some(NOW_MS) && !who.principal.name().is_empty());
    }
}
