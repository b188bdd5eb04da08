//! The client's side of SCRAM.

use anyhow::{Result, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::messages::{ServerFinal, ServerFirst, escape};
use super::{PLAIN_HEADER, keys};
use crate::metadata::ScramMechanism;
use crate::types::limits::SCRAM_ITERATIONS;

/// A client that has sent its first message.
pub struct Introduced {
    mechanism: ScramMechanism,
    bare: String,
    nonce: String,
}

/// A client that has sent its proof, and knows what the server must answer.
pub struct Proven {
    server_signature: Vec<u8>,
}

impl Introduced {
    pub fn new(
        mechanism: ScramMechanism,
        user: &str,
        is_token: bool,
        nonce: String,
    ) -> (Self, Vec<u8>) {
        let extension = if is_token { ",tokenauth=true" } else { "" };
        let bare = format!("n={},r={nonce}{extension}", escape(user));
        let message = format!("{PLAIN_HEADER}{bare}");
        (Self { mechanism, bare, nonce }, message.into())
    }

    pub fn prove(&self, password: &str, challenge: &[u8]) -> Result<(Proven, Vec<u8>)> {
        let ServerFirst { text, nonce, salt, iterations } = ServerFirst::parse(challenge)?;
        ensure!(nonce.starts_with(&self.nonce), "the server answered with another login's nonce");
        // Too few would make the proof cheap to guess from, and too many would hold up the shard.
        ensure!(
            SCRAM_ITERATIONS.contains(&iterations),
            "the server asks for {iterations} iterations, outside {SCRAM_ITERATIONS:?}"
        );
        let mechanism = self.mechanism;
        let salted = keys::salted_password(mechanism, password.as_bytes(), &salt, iterations);
        let credential = keys::credential_from_salted(mechanism, &salted, &salt, iterations);
        let without_proof = format!("c={},r={nonce}", BASE64_STANDARD.encode(PLAIN_HEADER));
        let transcript = format!("{},{text},{without_proof}", self.bare);
        let client_key = keys::client_key(mechanism, &salted);
        let proof = keys::mask(mechanism, &credential, &transcript, &client_key);
        let server_signature = keys::sign(mechanism, &credential.server_key, transcript.as_bytes());
        let message = format!("{without_proof},p={}", BASE64_STANDARD.encode(proof));
        Ok((Proven { server_signature }, message.into()))
    }
}

impl Proven {
    pub fn check_server(&self, message: &[u8]) -> Result<()> {
        let signature = ServerFinal::parse(message)?.signature;
        ensure!(
            verify_slices_are_equal(&signature, &self.server_signature).is_ok(),
            "the server does not know this user's credential"
        );
        Ok(())
    }
}
