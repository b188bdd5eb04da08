//! Logging in by SASL, and the settings of listeners and clients that do.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};

use crate::Client;
use crate::requests::text;

pub const PLAIN: &str = "PLAIN";
pub const SCRAM_SHA_256: &str = "SCRAM-SHA-256";
pub const SCRAM_SHA_512: &str = "SCRAM-SHA-512";
pub const OAUTHBEARER: &str = "OAUTHBEARER";

/// The value of a `sasl.jaas.config`.
pub fn jaas(mechanism: &str, options: &[(&str, &str)]) -> String {
    let module = match mechanism {
        PLAIN => "plain.PlainLoginModule",
        OAUTHBEARER => "oauthbearer.OAuthBearerLoginModule",
        _ => "scram.ScramLoginModule",
    };
    let options = String::from_iter(options.iter().map(|(name, to)| format!(" {name}=\"{to}\"")));
    format!("org.apache.kafka.common.security.{module} required{options};")
}

/// Makes a listener of either product offer PLAIN to these users and passwords, and both kinds of
/// SCRAM. Where nodes log in to each other on it, they do so as the first user.
pub fn listener_settings(listener: &str, users: &[(&str, &str)]) -> Vec<(String, String)> {
    let prefix = format!("listener.name.{}", listener.to_lowercase());
    let own = [("username", users[0].0), ("password", users[0].1)];
    let names: Vec<_> = users.iter().map(|(name, _)| format!("user_{name}")).collect();
    let listed = names.iter().zip(users).map(|(name, (_, password))| (name.as_str(), *password));
    let plain = jaas(PLAIN, &Vec::from_iter(own.into_iter().chain(listed)));
    let mechanisms = [PLAIN, SCRAM_SHA_256, SCRAM_SHA_512].join(",");
    vec![
        (format!("{prefix}.sasl.enabled.mechanisms"), mechanisms),
        (format!("{prefix}.plain.sasl.jaas.config"), plain),
        (format!("{prefix}.scram-sha-256.sasl.jaas.config"), jaas(SCRAM_SHA_256, &own)),
        (format!("{prefix}.scram-sha-512.sasl.jaas.config"), jaas(SCRAM_SHA_512, &own)),
    ]
}

/// The properties of a Java client or a tool, for PLAIN or SCRAM over SASL_PLAINTEXT.
pub fn client_properties(mechanism: &str, user: &str, password: &str) -> String {
    let jaas = jaas(mechanism, &[("username", user), ("password", password)]);
    format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\nsasl.jaas.config={jaas}\n"
    )
}

pub fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

pub fn authenticate(message: impl Into<Bytes>) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(message.into())
}

pub fn plain_message(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}

pub fn bearer_message(token: &str) -> String {
    format!("n,,\x01auth=Bearer {token}\x01\x01")
}

/// A client's messages, made apart from the broker's code.
pub struct Scram {
    algorithms: (hmac::Algorithm, pbkdf2::Algorithm),
    first_bare: String,
}

impl Scram {
    pub const NONCE: &str = "the-clients-nonce";

    /// Each of `extensions` follows a comma.
    pub fn new(mechanism: &str, user: &str, extensions: &str) -> Self {
        let algorithms = match mechanism {
            SCRAM_SHA_256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            _ => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        };
        let user = user.replace('=', "=3D").replace(',', "=2C");
        Self { algorithms, first_bare: format!("n={user},r={}{extensions}", Self::NONCE) }
    }

    pub fn first(&self) -> String {
        format!("n,,{}", self.first_bare)
    }

    /// What AlterUserScramCredentials carries.
    pub fn salted(&self, password: &str, salt: &[u8], iterations: u32) -> Result<Vec<u8>> {
        let mut salted = vec![0; self.algorithms.0.tag_len()];
        let iterations = NonZeroU32::try_from(iterations)?;
        pbkdf2::derive(self.algorithms.1, iterations, salt, password.as_bytes(), &mut salted);
        Ok(salted)
    }

    /// The last message, with `before_nonce` where it says, and what the server must answer.
    pub fn last(
        &self,
        password: &str,
        challenge: &[u8],
        before_nonce: &str,
    ) -> Result<(String, String)> {
        let challenge = str::from_utf8(challenge)?;
        let field = |name| challenge.split(',').find_map(|it| it.strip_prefix(name)).context(name);
        let salt = BASE64_STANDARD.decode(field("s=")?)?;
        let salted = self.salted(password, &salt, field("i=")?.parse()?)?;
        let algorithm = self.algorithms.0;
        let sign = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().to_vec()
        };
        let start = format!("c=biws,r={before_nonce}{}", field("r=")?);
        let transcript = format!("{},{challenge},{start}", self.first_bare);
        let key = sign(&salted, "Client Key");
        let mask = sign(digest::digest(algorithm.digest_algorithm(), &key).as_ref(), &transcript);
        let proof: Vec<_> = key.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
        let signature = sign(&sign(&salted, "Server Key"), &transcript);
        Ok((
            format!("{start},p={}", BASE64_STANDARD.encode(proof)),
            format!("v={}", BASE64_STANDARD.encode(signature)),
        ))
    }
}

/// Each login returns the session's lifetime in milliseconds, 0 for no end. On a connection that
/// has a session with an end, it renews that.
impl Client {
    /// Connects, and logs in by PLAIN.
    pub fn connect_as(address: SocketAddr, user: &str, password: &str) -> Result<Self> {
        let mut client = Self::connect(address)?;
        client.log_in(PLAIN, user, password)?;
        Ok(client)
    }

    /// By PLAIN or SCRAM.
    pub fn log_in(&mut self, mechanism: &str, user: &str, password: &str) -> Result<i64> {
        if mechanism != PLAIN {
            return self.log_in_by_scram(mechanism, &Scram::new(mechanism, user, ""), password);
        }
        self.shake_hands(PLAIN)?;
        Ok(self.authenticate(plain_message(user, password))?.session_lifetime_ms)
    }

    pub fn log_in_by_delegation_token(&mut self, id: &str, hmac: &[u8]) -> Result<i64> {
        let scram = Scram::new(SCRAM_SHA_256, id, ",tokenauth=true");
        self.log_in_by_scram(SCRAM_SHA_256, &scram, &BASE64_STANDARD.encode(hmac))
    }

    pub fn log_in_by_bearer_token(&mut self, token: &str) -> Result<i64> {
        self.shake_hands(OAUTHBEARER)?;
        let mut reply = self.authenticate(bearer_message(token))?;
        if !reply.auth_bytes.is_empty() {
            reply = self.authenticate("\x01".into())?;
        }
        Ok(reply.session_lifetime_ms)
    }

    fn log_in_by_scram(&mut self, mechanism: &str, scram: &Scram, password: &str) -> Result<i64> {
        self.shake_hands(mechanism)?;
        let challenge = self.authenticate(scram.first())?.auth_bytes;
        let (last, signature) = scram.last(password, &challenge, "")?;
        let reply = self.authenticate(last)?;
        ensure!(reply.auth_bytes == signature, "the server's signature is wrong");
        Ok(reply.session_lifetime_ms)
    }

    fn shake_hands(&mut self, mechanism: &str) -> Result<()> {
        let code = self.call(1, &handshake(mechanism))?.error_code;
        ensure!(code == 0, "the handshake got error {code}");
        Ok(())
    }

    fn authenticate(&mut self, message: String) -> Result<SaslAuthenticateResponse> {
        let reply = self.call(2, &authenticate(message))?;
        let (code, message) = (reply.error_code, &reply.error_message);
        ensure!(code == 0, "the login got error {code}: {message:?}");
        Ok(reply)
    }
}
