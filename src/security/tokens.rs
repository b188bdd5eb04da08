//! Delegation tokens. A token's password is the HMAC of its id under `delegation.token.secret.key`.
//!
//! The metadata holds only the HMAC's digest and SCRAM's keys, so a login derives nothing, and a
//! token that was issued under another secret is unknown.

use std::sync::Arc;

use aws_lc_rs::{constant_time, digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;

use super::credentials::{new_salt, unguessable};
use super::sasl::scram;
use crate::config::BrokerConfig;
use crate::metadata::{DelegationToken, Image, ScramMechanism};
use crate::types::limits::SCRAM_ITERATIONS;
use crate::types::uuid_text;

pub struct Issuer(hmac::Key);

impl Issuer {
    /// `None` if tokens are not enabled.
    pub fn of(config: &BrokerConfig) -> Option<Self> {
        let secret = config.tokens.secret_key.as_ref()?;
        Some(Self(hmac::Key::new(hmac::HMAC_SHA512, &secret.0)))
    }

    /// A token that still lacks its deadlines, and its HMAC.
    pub fn issue(
        &self,
        owner: String,
        requester: String,
        renewers: Vec<String>,
        now_ms: i64,
    ) -> (DelegationToken, Bytes) {
        let id = new_id();
        let hmac = self.sign(&id);
        let password = STANDARD.encode(&hmac);
        let [sha_256, sha_512] = ScramMechanism::ALL.map(|mechanism| {
            scram::credential(
                mechanism,
                password.as_bytes(),
                &new_salt(),
                *SCRAM_ITERATIONS.start(),
            )
        });
        let token = DelegationToken {
            id,
            owner,
            requester,
            renewers,
            issued_ms: now_ms,
            expiry_ms: now_ms,
            max_expiry_ms: now_ms,
            fingerprint: fingerprint(&hmac),
            sha_256,
            sha_512,
        };
        (token, hmac)
    }

    /// `None` if the token was issued under another secret.
    pub fn hmac_of(&self, token: &DelegationToken) -> Option<Bytes> {
        let hmac = self.sign(&token.id);
        constant_time::verify_slices_are_equal(&fingerprint(&hmac), &token.fingerprint).ok()?;
        Some(hmac)
    }

    fn sign(&self, id: &str) -> Bytes {
        Bytes::copy_from_slice(hmac::sign(&self.0, id.as_bytes()).as_ref())
    }
}

pub fn fingerprint(hmac: &[u8]) -> Bytes {
    Bytes::copy_from_slice(digest::digest(&digest::SHA256, hmac).as_ref())
}

/// The token with this id, if one may log in with it.
pub fn find<'a>(
    image: &'a Image,
    config: &BrokerConfig,
    id: &str,
    now_ms: i64,
) -> Option<&'a Arc<DelegationToken>> {
    let token = image.credentials().token(id).filter(|token| !token.has_expired(now_ms))?;
    Issuer::of(config)?.hmac_of(token).map(|_| token)
}

fn new_id() -> String {
    loop {
        let id = uuid_text(uuid::Builder::from_random_bytes(unguessable()).into_uuid());
        // On a command line, an id that begins with a dash would read as an option.
        if !id.starts_with('-') {
            return id;
        }
    }
}
