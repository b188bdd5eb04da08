//! Asking a token endpoint for a token: RFC 6749's client credentials, or RFC 7523's assertions.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::assertion::Assertion;
use super::endpoint::Endpoint;
use super::is_class;
use super::jwt::{self, Jwt};
use crate::security::sasl::settings::Options;

pub const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const RETRIEVER: &str = "sasl.oauthbearer.jwt.retriever.class";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";

/// A token that claims to live longer is fetched again sooner.
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);

pub struct Grant {
    authorization: Option<String>,
    form: Vec<(&'static str, String)>,
    /// With its field in the form.
    assertion: Option<(&'static str, Assertion)>,
}

impl Grant {
    /// `None` if the token is in a file. A setting goes before the JAAS option that it replaced.
    pub fn read(options: &Options, is_file: bool) -> Result<Option<Self>> {
        let class = options.setting(RETRIEVER).unwrap_or_default();
        let is_one_of = |names: &[&str]| names.iter().any(|name| is_class(&class, name));
        let is_bearer_grant = is_one_of(&["JwtBearerJwtRetriever"]);
        let others = ["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"];
        if !class.is_empty() && !is_bearer_grant && !is_one_of(&others) {
            return Err(Options::lacks_class(RETRIEVER, &class));
        }
        if is_file {
            return Ok(None);
        }
        let either = |setting, option| {
            options.setting(setting).or_else(|| options.option(option).map(str::to_owned))
        };
        let client_id = either(CLIENT_ID, "clientId");
        let mut grant = Self { authorization: None, form: Vec::new(), assertion: None };
        grant.form.extend(either("sasl.oauthbearer.scope", "scope").map(|scope| ("scope", scope)));
        let mut kind = "client_credentials";
        match Assertion::read(options, is_bearer_grant)? {
            Some(assertion) if is_bearer_grant => {
                kind = "urn:ietf:params:oauth:grant-type:jwt-bearer";
                grant.assertion = Some(("assertion", assertion));
            }
            Some(assertion) => {
                let format = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                grant.form.push(("client_assertion_type", format.into()));
                grant.form.extend(client_id.map(|id| ("client_id", id)));
                grant.assertion = Some(("client_assertion", assertion));
            }
            None => {
                let Some((id, secret)) = client_id.zip(either(CLIENT_SECRET, "clientSecret"))
                else {
                    bail!("a token endpoint needs {CLIENT_ID} and {CLIENT_SECRET}")
                };
                let encodes = options.flag("sasl.oauthbearer.header.urlencode");
                let pair =
                    [id, secret].map(|part| if encodes { form_encoded(&part) } else { part });
                grant.authorization =
                    Some(format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))));
            }
        }
        grant.form.push(("grant_type", kind.into()));
        Ok(Some(grant))
    }

    /// A token, and how long it lives: zero if nothing tells.
    pub fn redeem(&self, endpoint: &Endpoint) -> Result<(String, Duration)> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        let mut form = self.form.clone();
        if let Some((field, assertion)) = &self.assertion {
            form.push((field, assertion.make(now.as_secs() as i64)?));
        }
        let reply = endpoint.post(self.authorization.as_deref(), &form)?;
        let reply: Value = serde_json::from_slice(&reply).context("its answer is not JSON")?;
        let token = reply["access_token"].as_str().or(reply["id_token"].as_str());
        let token = token.context("its answer has no access_token")?;
        let claims = Jwt::parse(token).and_then(|token| token.claims()).unwrap_or_default();
        let lifetime_ms = match jwt::time_ms(&claims, "exp") {
            Ok(Some(expiry_ms)) => expiry_ms.saturating_sub(now.as_millis() as i64).max(0) as u64,
            _ => reply["expires_in"].as_u64().unwrap_or(0).saturating_mul(1000),
        };
        Ok((token.to_owned(), Duration::from_millis(lifetime_ms).min(LONGEST_LIFETIME)))
    }
}

fn form_encoded(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"*-._".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
