//! The settings of delegation tokens, and a cluster's first SCRAM credentials.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::layers::Layers;
use crate::types::limits::SCRAM_ITERATIONS;

const FIRST_CREDENTIALS: &str = "hotspool.initial.scram.credentials";

/// Bytes that no `Debug` output shows.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretBytes(pub Vec<u8>);

impl fmt::Debug for SecretBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}

#[derive(Clone, Debug)]
pub struct TokenConfig {
    /// Without one there are no tokens.
    pub secret_key: Option<SecretBytes>,
    pub renewal_ms: i64,
    pub max_lifetime_ms: i64,
    pub expiry_check_interval: Duration,
}

impl TokenConfig {
    pub(super) fn read(layers: &Layers) -> Self {
        let secret_key = layers.optional::<String>("delegation.token.secret.key");
        Self {
            secret_key: secret_key.map(|key| SecretBytes(key.into())),
            renewal_ms: layers.get("delegation.token.expiry.time.ms"),
            max_lifetime_ms: layers.get("delegation.token.max.lifetime.ms"),
            expiry_check_interval: Duration::from_millis(
                layers.get("delegation.token.expiry.check.interval.ms"),
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FirstCredential {
    /// `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub mechanism: &'static str,
    pub user: String,
    pub iterations: u32,
    /// Always there if the password is salted.
    pub salt: Option<Vec<u8>>,
    pub password: SecretBytes,
    pub is_salted: bool,
}

/// Reads a list of what `kafka-storage format --add-scram` takes. No message quotes any of it.
pub(super) fn first_credentials(layers: &Layers) -> Result<Vec<FirstCredential>, String> {
    let text = layers.optional::<String>(FIRST_CREDENTIALS).unwrap_or_default();
    let (mut rest, mut credentials) = (&*text, Vec::<FirstCredential>::new());
    while !rest.is_empty() {
        let number = credentials.len() + 1;
        let complain = |problem| format!("entry {number} of {FIRST_CREDENTIALS} {problem}");
        let credential = FirstCredential::take(&mut rest).map_err(complain)?;
        let repeats = |other: &FirstCredential| {
            (other.mechanism, &other.user) == (credential.mechanism, &credential.user)
        };
        if credentials.iter().any(repeats) {
            return Err(complain("repeats the user and mechanism of an earlier one"));
        }
        credentials.push(credential);
        rest = rest.trim_start_matches(is_separator);
    }
    Ok(credentials)
}

fn is_separator(letter: char) -> bool {
    letter == ',' || letter.is_whitespace()
}

const SHAPE: &str = "is not written as SCRAM-SHA-256=[name=USER,password=PASSWORD]; put double \
    quotes round a value that holds a comma or a bracket";

impl FirstCredential {
    fn take(rest: &mut &str) -> Result<Self, &'static str> {
        let (mechanism, after) = rest.split_once('=').ok_or(SHAPE)?;
        let (mechanism, key_bytes) = [("SCRAM-SHA-256", 32), ("SCRAM-SHA-512", 64)]
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(mechanism.trim()))
            .ok_or("begins with neither SCRAM-SHA-256 nor SCRAM-SHA-512")?;
        *rest = after.trim_start().strip_prefix('[').ok_or(SHAPE)?;
        let [user, password, salted, salt, iterations] =
            take_fields(rest, ["name", "password", "saltedpassword", "salt", "iterations"])?;

        let decode = |text| STANDARD.decode(text).map_err(|_| "has a value that is not base64");
        let (salt, salted) = (salt.map(decode).transpose()?, salted.map(decode).transpose()?);
        let is_salted = salted.is_some();
        let password = match (password, salted) {
            (Some(password), None) => password.into(),
            (None, Some(_)) if salt.is_none() => return Err("has a saltedpassword but no salt"),
            (None, Some(salted)) if salted.len() == key_bytes => salted,
            (None, Some(_)) => return Err("has a saltedpassword of the wrong length"),
            _ => return Err("needs either a password or a saltedpassword"),
        };
        let iterations = iterations
            .map_or(Some(*SCRAM_ITERATIONS.start()), |text| text.parse().ok())
            .filter(|count| SCRAM_ITERATIONS.contains(count))
            .ok_or("needs 4096 to 16384 iterations")?;
        let user = user.ok_or("has no name")?.to_owned();
        Ok(Self { mechanism, user, iterations, salt, password: SecretBytes(password), is_salted })
    }
}

/// The value of each of `names`, from `key=value` pairs up to a closing bracket.
fn take_fields<'a, const COUNT: usize>(
    rest: &mut &'a str,
    names: [&str; COUNT],
) -> Result<[Option<&'a str>; COUNT], &'static str> {
    let mut values = [None; COUNT];
    loop {
        let (key, after) = rest.split_once('=').ok_or(SHAPE)?;
        let place = names.iter().position(|name| name.eq_ignore_ascii_case(key.trim()));
        let after = after.trim_start();
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').ok_or(SHAPE)?,
            None => {
                let (value, after) = after.split_at(after.find([',', ']']).ok_or(SHAPE)?);
                (value.trim_end(), after)
            }
        };
        if value.is_empty() || values[place.ok_or(SHAPE)?].replace(value).is_some() {
            return Err("has an empty or a repeated field");
        }
        let after = after.trim_start();
        *rest = after.strip_prefix([',', ']']).ok_or(SHAPE)?;
        if after.starts_with(']') {
            return Ok(values);
        }
    }
}
