//! A JSON Web Token's parts, and the rules for its claims. Pure: the time is handed in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

use crate::security::sasl::Identity;

pub type Claims = Map<String, Value>;

/// Why a token is refused, for the log. It holds nothing of the token.
pub type Flaw = &'static str;

/// Parsed, and not yet to be trusted.
pub struct Jwt<'a> {
    pub algorithm: String,
    pub key_id: Option<String>,
    pub signed: &'a str,
    /// In base64.
    pub signature: &'a str,
    payload: &'a str,
}

#[derive(serde::Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<serde::de::IgnoredAny>,
}

const NO_JWT: Flaw = "the token is not a JSON Web Token";

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self, Flaw> {
        let (signed, signature) = token.rsplit_once('.').ok_or(NO_JWT)?;
        let (header, payload) = signed.split_once('.').ok_or(NO_JWT)?;
        let Header { alg: algorithm, kid: key_id, crit } = decode(header)?;
        if crit.is_some() {
            return Err("the token has a critical header parameter");
        }
        Ok(Self { algorithm, key_id, signed, signature, payload })
    }

    pub fn claims(&self) -> Result<Claims, Flaw> {
        decode(self.payload)
    }
}

fn decode<T: serde::de::DeserializeOwned>(part: &str) -> Result<T, Flaw> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).map_err(|_| NO_JWT)?;
    serde_json::from_slice(&json).map_err(|_| NO_JWT)
}

/// The part of a token that is signed.
pub fn encode(header: &Claims, claims: &Claims) -> String {
    let part = |map: &Claims| BASE64_URL_SAFE_NO_PAD.encode(Value::from(map.clone()).to_string());
    format!("{}.{}", part(header), part(claims))
}

/// A claim in seconds, which may have a fraction.
pub fn time_ms(claims: &Claims, name: &str) -> Result<Option<i64>, Flaw> {
    let Some(value) = claims.get(name) else { return Ok(None) };
    let seconds = value.as_f64().ok_or("a time in the token is not a number")?;
    Ok(Some((seconds * 1000.0).round() as i64))
}

pub struct Rules {
    pub subject_claim: String,
    pub scope_claim: String,
    pub required_scopes: Vec<String>,
    /// One of them must be named. Empty means any.
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub needs_time_of_issue: bool,
    pub clock_skew_ms: i64,
}

impl Rules {
    pub fn check(&self, claims: &Claims, now_ms: i64) -> Result<Identity, Flaw> {
        let expiry_ms = time_ms(claims, "exp")?.ok_or("the token has no expiry")?;
        let last_chance_ms = expiry_ms.saturating_add(self.clock_skew_ms);
        if last_chance_ms <= now_ms {
            return Err("the token has expired");
        }
        if time_ms(claims, "nbf")? > Some(now_ms + self.clock_skew_ms) {
            return Err("the token is not valid yet");
        }
        if self.needs_time_of_issue && time_ms(claims, "iat")?.is_none() {
            return Err("the token has no time of issue");
        }
        let text = |name: &str| claims.get(name).and_then(Value::as_str);
        if self.issuer.is_some() && text("iss") != self.issuer.as_deref() {
            return Err("the token's issuer is not sasl.oauthbearer.expected.issuer");
        }
        let is_expected = |audience| self.audiences.iter().any(|expected| expected == audience);
        if !self.audiences.is_empty() && !texts(claims, "aud").any(is_expected) {
            return Err("the token's audience is not in sasl.oauthbearer.expected.audience");
        }
        let scopes = || texts(claims, &self.scope_claim).flat_map(str::split_whitespace);
        if !self.required_scopes.iter().all(|required| scopes().any(|scope| scope == required)) {
            return Err("the token lacks a required scope");
        }
        let subject = text(&self.subject_claim).map(str::trim).filter(|name| !name.is_empty());
        let subject = subject.ok_or("the token lacks the claim that names the user")?;
        // A token that only the skew lets in would otherwise open a session that is over already.
        Ok(Identity::user(
            subject,
            Some(if expiry_ms > now_ms { expiry_ms } else { last_chance_ms }),
        ))
    }
}

/// A claim that is one text or a list of them.
fn texts<'a>(claims: &'a Claims, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = match claims.get(name) {
        Some(Value::Array(values)) => values,
        other => other.map(std::slice::from_ref).unwrap_or_default(),
    };
    values.iter().filter_map(Value::as_str)
}
