//! SCRAM's keys, proofs and signatures.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};

use crate::metadata::{ScramCredential, ScramMechanism};

fn algorithms(mechanism: ScramMechanism) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match mechanism {
        ScramMechanism::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        ScramMechanism::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}

pub(super) fn sign(mechanism: ScramMechanism, key: &[u8], text: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithms(mechanism).0, key), text).as_ref().to_vec()
}

pub(super) fn hash(mechanism: ScramMechanism, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithms(mechanism).0.digest_algorithm(), bytes).as_ref().to_vec()
}

/// What AlterUserScramCredentials carries. As in Kafka, the password is not normalised.
pub fn salted_password(
    mechanism: ScramMechanism,
    password: &[u8],
    salt: &[u8],
    iterations: u32,
) -> Vec<u8> {
    let (hmac, pbkdf2) = algorithms(mechanism);
    let mut salted = vec![0; hmac.tag_len()];
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    pbkdf2::derive(pbkdf2, iterations, salt, password, &mut salted);
    salted
}

pub fn credential(
    mechanism: ScramMechanism,
    password: &[u8],
    salt: &[u8],
    iterations: u32,
) -> ScramCredential {
    let salted = salted_password(mechanism, password, salt, iterations);
    credential_from_salted(mechanism, &salted, salt, iterations)
}

pub fn credential_from_salted(
    mechanism: ScramMechanism,
    salted_password: &[u8],
    salt: &[u8],
    iterations: u32,
) -> ScramCredential {
    ScramCredential {
        salt: salt.to_vec().into(),
        iterations,
        stored_key: hash(mechanism, &client_key(mechanism, salted_password)).into(),
        server_key: sign(mechanism, salted_password, b"Server Key").into(),
    }
}

pub(super) fn client_key(mechanism: ScramMechanism, salted_password: &[u8]) -> Vec<u8> {
    sign(mechanism, salted_password, b"Client Key")
}

/// Turns the client's key into its proof, and the proof back into the key.
pub(super) fn mask(
    mechanism: ScramMechanism,
    credential: &ScramCredential,
    transcript: &str,
    bytes: &[u8],
) -> Vec<u8> {
    let signature = sign(mechanism, &credential.stored_key, transcript.as_bytes());
    bytes.iter().zip(signature).map(|(byte, mask)| byte ^ mask).collect()
}
