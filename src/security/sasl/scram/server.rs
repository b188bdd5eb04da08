//! The server's side of SCRAM.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::messages::{ClientFinal, ClientFirst, Malformed};
use super::{PLAIN_HEADER, keys};
use crate::metadata::{ScramCredential, ScramMechanism};

/// A server that has sent its challenge.
pub struct Challenged {
    mechanism: ScramMechanism,
    credential: ScramCredential,
    header: String,
    /// The first two messages.
    transcript: String,
    /// The client's, and then the server's.
    nonce: String,
    client_nonce_bytes: usize,
}

impl Challenged {
    pub fn new(
        mechanism: ScramMechanism,
        first: &ClientFirst,
        credential: ScramCredential,
        own_nonce: &str,
    ) -> (Self, Vec<u8>) {
        let nonce = format!("{}{own_nonce}", first.nonce);
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let challenge = format!("r={nonce},s={salt},i={}", credential.iterations);
        let challenged = Self {
            mechanism,
            credential,
            header: first.header.to_owned(),
            transcript: format!("{},{challenge}", first.bare),
            nonce,
            client_nonce_bytes: first.nonce.len(),
        };
        (challenged, challenge.into())
    }

    /// The server's last message, or `None` if the proof is wrong.
    pub fn verify(&self, message: &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
        let Self { mechanism, ref credential, .. } = *self;
        let last = ClientFinal::parse(message)?;
        // librdkafka before 2.6.1 puts its own nonce before the whole one.
        let without_repeat = last.nonce.strip_prefix(&self.nonce[..self.client_nonce_bytes]);
        if last.nonce != self.nonce && without_repeat != Some(&self.nonce) {
            return Err(Malformed("nonce"));
        }
        // Kafka never looks, so a client may have the usual header written in.
        if ![self.header.as_bytes(), PLAIN_HEADER.as_bytes()].contains(&&last.channel_binding[..]) {
            return Err(Malformed("channel binding"));
        }
        let transcript = format!("{},{}", self.transcript, last.without_proof);
        let client_key = keys::mask(mechanism, credential, &transcript, &last.proof);
        let stored_key = keys::hash(mechanism, &client_key);
        let is_right = verify_slices_are_equal(&stored_key, &credential.stored_key).is_ok()
            && last.proof.len() == stored_key.len();
        Ok(is_right.then(|| {
            let signature = keys::sign(mechanism, &credential.server_key, transcript.as_bytes());
            format!("v={}", BASE64_STANDARD.encode(signature)).into()
        }))
    }
}

/// What an unknown user is challenged with. It looks like `model`, a real credential, and is the
/// same on every broker and after a restart for as long as that one is. No proof fits it.
pub fn decoy(mechanism: ScramMechanism, model: &ScramCredential, user: &str) -> ScramCredential {
    let seed = format!("decoy,{},{user}", mechanism.name());
    let noise = keys::sign(ScramMechanism::Sha512, &model.server_key, seed.as_bytes());
    let is_from_java = model.salt.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'));
    let salt = if is_from_java {
        salt_as_from_java(&noise)
    } else {
        noise.iter().copied().take(model.salt.len()).collect()
    };
    let (stored_key, server_key) = Default::default();
    ScramCredential { salt: salt.into(), iterations: model.iterations, stored_key, server_key }
}

/// Kafka's tools write a number of 130 bits in base 36, so its first two digits stay below 61.
/// It takes 50 bytes of noise.
pub fn salt_as_from_java(noise: &[u8]) -> Vec<u8> {
    let mut draws = noise.as_chunks().0.iter().map(|pair| u32::from(u16::from_be_bytes(*pair)));
    let head = draws.next().unwrap_or_default() % 61;
    let digits = [head / 36, head % 36].into_iter().chain(draws.take(24).map(|draw| draw % 36));
    let letters = digits.skip_while(|&digit| digit == 0).filter_map(|it| char::from_digit(it, 36));
    letters.map(|letter| letter as u8).collect()
}
