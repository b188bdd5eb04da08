//! A JSON Web Key Set, and checking a token's signature against it. Pure.

use anyhow::{Context, Result, ensure};
use jsonwebtoken::{Algorithm, DecodingKey, crypto};
use serde_json::Value;

use super::jwt::{Flaw, Jwt};

#[derive(Default)]
pub struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// A token names its own algorithm, so the key must bound the choice.
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

impl KeySet {
    /// Passes over keys that are not for signatures, or of a kind that is not known. Those include
    /// shared secrets, with which any reader of the set could make tokens.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let set: Value = serde_json::from_slice(json).context("it is not JSON")?;
        let listed = set["keys"].as_array().context("it has no list named \"keys\"")?;
        let keys: Vec<_> = listed.iter().filter_map(Key::parse).collect();
        ensure!(!keys.is_empty(), "it has no RSA, P-256, P-384 or Ed25519 key for signatures");
        Ok(Self(keys))
    }

    /// Each key that could be meant is tried, since a token need not name one.
    pub fn verify(&self, token: &Jwt) -> Result<(), Flaw> {
        let algorithm =
            token.algorithm.parse().map_err(|_| "the token is unsigned, or of an odd algorithm")?;
        let fits = |key: &&Key| {
            (token.key_id.is_none() || token.key_id == key.id)
                && key.algorithms.contains(&algorithm)
        };
        let mut keys = self.0.iter().filter(fits).peekable();
        keys.peek().ok_or("the key set has no key with the token's id and algorithm")?;
        let has_signed = |key: &Key| {
            crypto::verify(token.signature, token.signed.as_bytes(), &key.public, algorithm)
                .unwrap_or(false)
        };
        keys.any(has_signed).then_some(()).ok_or("the token's signature is wrong")
    }
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        use Algorithm::*;

        let text = |name: &str| key[name].as_str();
        let may_verify = text("use").is_none_or(|purpose| purpose == "sig")
            && key["key_ops"].as_array().is_none_or(|uses| uses.iter().any(|it| it == "verify"));
        let on_curve = || DecodingKey::from_ec_components(text("x")?, text("y")?).ok();
        let (mut algorithms, public) = match (text("kty")?, text("crv")) {
            ("RSA", _) => (
                vec![RS256, RS384, RS512, PS256, PS384, PS512],
                DecodingKey::from_rsa_components(text("n")?, text("e")?).ok()?,
            ),
            ("EC", Some("P-256")) => (vec![ES256], on_curve()?),
            ("EC", Some("P-384")) => (vec![ES384], on_curve()?),
            ("OKP", Some("Ed25519")) => {
                (vec![EdDSA], DecodingKey::from_ed_components(text("x")?).ok()?)
            }
            _ => return None,
        };
        if let Some(name) = text("alg") {
            let only: Algorithm = name.parse().ok()?;
            algorithms.retain(|&algorithm| algorithm == only);
        }
        may_verify.then(|| Self { id: text("kid").map(str::to_owned), algorithms, public })
    }
}
