//! An identity provider on loopback: it serves a key set, and issues tokens.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use anyhow::{Context, Result};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::sasl::{OAUTHBEARER, jaas};
use crate::tls::Identity;

pub const ISSUER: &str = "the-provider";
pub const AUDIENCE: &str = "the-brokers";

/// With this secret any client id gets a token for the user of that name.
pub const CLIENT_SECRET: &str = "the-client-hush";

/// With this one it gets a token that is signed by another key than the one that it names.
pub const FORGING_SECRET: &str = "the-forging-hush";

pub fn now_seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970").as_secs() as i64
}

/// What a good token says.
pub fn claims(user: &str, lifetime_seconds: i64) -> Value {
    let now = now_seconds();
    json!({"sub": user, "iss": ISSUER, "aud": AUDIENCE, "iat": now, "exp": now + lifetime_seconds})
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// With any header and signature.
pub fn token(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let signed = format!("{}.{}", base64(header.to_string()), base64(claims.to_string()));
    format!("{signed}.{}", base64(sign(signed.as_bytes())))
}

pub fn unsigned_token(claims: &Value) -> String {
    token(&json!({"alg": "none"}), claims, |_| vec![])
}

#[derive(Clone)]
pub struct Signer {
    id: String,
    key: Arc<Key>,
}

enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
}

impl Signer {
    pub fn rsa(id: &str) -> Result<Self> {
        Ok(Self { id: id.into(), key: Key::Rsa(RsaKeyPair::generate(KeySize::Rsa2048)?).into() })
    }

    pub fn ecdsa(id: &str) -> Result<Self> {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?;
        Ok(Self { id: id.into(), key: Key::Ecdsa(key).into() })
    }

    pub fn sign(&self, claims: &Value) -> String {
        let algorithm = if matches!(*self.key, Key::Rsa(_)) { "RS256" } else { "ES256" };
        token(&json!({"alg": algorithm, "kid": self.id}), claims, |text| match &*self.key {
            Key::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text, &mut signature).unwrap();
                signature
            }
            Key::Ecdsa(key) => key.sign(&SystemRandom::new(), text).unwrap().as_ref().to_vec(),
        })
    }

    /// Good claims under the signature of others.
    pub fn forge(&self, user: &str) -> String {
        let [wanted, other] = [user, "another"].map(|user| self.sign(&claims(user, 600)));
        let signature_at = |token: &str| token.rfind('.').expect("a token has three parts");
        format!("{}{}", &wanted[..signature_at(&wanted)], &other[signature_at(&other)..])
    }

    fn public(&self) -> Value {
        match &*self.key {
            Key::Rsa(key) => {
                let (modulus, exponent) = (key.public_key().modulus(), key.public_key().exponent());
                let [n, e] = [
                    modulus.big_endian_without_leading_zero(),
                    exponent.big_endian_without_leading_zero(),
                ];
                json!({"kty": "RSA", "kid": self.id, "use": "sig", "n": base64(n), "e": base64(e)})
            }
            Key::Ecdsa(key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "kid": self.id, "crv": "P-256", "x": base64(x), "y": base64(y)})
            }
        }
    }
}

pub fn key_set(signers: &[Signer]) -> String {
    json!({"keys": Vec::from_iter(signers.iter().map(Signer::public))}).to_string()
}

/// Makes a listener of either product accept signed tokens, if it offers OAUTHBEARER.
pub fn validator_settings(listener: &str, keys_url: &str) -> Vec<(String, String)> {
    const HANDLER: &str =
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
    let prefix = format!("listener.name.{}.oauthbearer.sasl", listener.to_lowercase());
    let settings = [
        ("jaas.config", &*jaas(OAUTHBEARER, &[])),
        ("server.callback.handler.class", HANDLER),
        ("oauthbearer.jwks.endpoint.url", keys_url),
        ("oauthbearer.expected.issuer", ISSUER),
        ("oauthbearer.expected.audience", &format!("others, {AUDIENCE}")),
    ];
    settings.map(|(name, value)| (format!("{prefix}.{name}"), value.to_owned())).into()
}

pub struct State {
    /// All are served, and the first signs.
    pub signers: Vec<Signer>,
    pub lifetime_seconds: i64,
    /// Whether it answers 503.
    pub is_down: bool,
    pub key_requests: usize,
    /// The body of each request for a token.
    pub token_requests: Vec<String>,
}

/// Its thread lives as long as the process.
pub struct Provider {
    origin: String,
    state: Arc<Mutex<State>>,
}

impl Provider {
    /// Over https if it has an identity.
    pub fn start(signer: Signer, identity: Option<&Identity>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let tls = identity.map(server_config).transpose()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr()?);
        let state = Arc::new(Mutex::new(State {
            signers: vec![signer],
            lifetime_seconds: 600,
            is_down: false,
            key_requests: 0,
            token_requests: vec![],
        }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // A client that does not trust the certificate hangs up.
                drop(match tls.clone().map(|config| ServerConnection::new(config).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, socket), &shared),
                    None => serve(socket, &shared),
                });
            }
        });
        Ok(Self { origin, state })
    }

    pub fn keys_url(&self) -> String {
        format!("{}/keys", self.origin)
    }

    pub fn token_url(&self) -> String {
        format!("{}/token", self.origin)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing here panics")
    }
}

fn server_config(identity: &Identity) -> Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_file_iter(identity.chain())?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(identity.key())?;
    let crypto = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    Ok(config.with_no_client_auth().with_single_cert(chain, key)?.into())
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> Result<()> {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let mut form = vec![0; header("content-length").unwrap_or("0").parse()?];
    stream.read_exact(&mut form)?;
    let mut state = state.lock().expect("nothing here panics");
    let reply = if head.first().context("no request")?.starts_with("GET /keys ") {
        state.key_requests += 1;
        Some(key_set(&state.signers))
    } else {
        state.issue(header("authorization"), String::from_utf8(form)?)
    };
    let (status, body) = match reply {
        _ if state.is_down => ("503 Service Unavailable", String::new()),
        Some(body) => ("200 OK", body),
        None => ("401 Unauthorized", json!({"error": "invalid_client"}).to_string()),
    };
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: application/json");
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    Ok(stream.get_mut().flush()?)
}

impl State {
    /// Any assertion gets a token for the user `asserted`. Tests look at it themselves.
    fn issue(&mut self, authorization: Option<&str>, form: String) -> Option<String> {
        let has_assertion = form.contains("assertion=");
        self.token_requests.push(form);
        let pair = match authorization {
            None if has_assertion => format!("asserted:{CLIENT_SECRET}").into(),
            _ => BASE64_STANDARD.decode(authorization?.strip_prefix("Basic ")?).ok()?,
        };
        let token = match str::from_utf8(&pair).ok()?.split_once(':')? {
            (user, CLIENT_SECRET) => self.signers[0].sign(&claims(user, self.lifetime_seconds)),
            (user, FORGING_SECRET) => self.signers[0].forge(user),
            _ => return None,
        };
        Some(json!({"access_token": token, "token_type": "Bearer"}).to_string())
    }
}
