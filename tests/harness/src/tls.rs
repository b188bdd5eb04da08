//! Keys, certificates and stores, made by `openssl` and `keytool` as users make them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use crate::{ScratchDirectory, output_of};

/// Of every store and encrypted key.
pub const PASSWORD: &str = "store-secret";

/// The extension that makes a certificate good for a broker on loopback.
pub const LOOPBACK: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";

/// For `openssl req -newkey`.
pub const ECDSA: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const RSA: &str = "rsa:2048";

const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";

/// A key and its certificate, in a directory of their own.
#[derive(Clone)]
pub struct Identity {
    directory: Arc<ScratchDirectory>,
}

impl Identity {
    /// `subject` is as OpenSSL writes one: `/O=Bank/CN=alice`.
    pub fn self_signed(subject: &str) -> Result<Self> {
        let new = Self::with_request(subject, ECDSA)?;
        new.sign("-signkey key.pem", &[AUTHORITY, LOOPBACK], "")
    }

    fn with_request(subject: &str, key: &str) -> Result<Self> {
        let new = Self { directory: Arc::new(ScratchDirectory::new()?) };
        let words = format!("req -new -utf8 -nodes -keyout key.pem -out request.pem -newkey {key}");
        output_of(new.tool("openssl", &words).args(["-multivalue-rdn", "-subj", subject]))?;
        Ok(new)
    }

    /// Issues a certificate, whether or not its own allows that. One without extensions is of
    /// version 1. An item of `extensions` that begins with `-` is an option of `openssl x509`.
    pub fn issue_with(&self, subject: &str, key: &str, extensions: &[&str]) -> Result<Self> {
        let new = Self::with_request(subject, key)?;
        fs::copy(self.key(), new.path("issuer-key.pem"))?;
        fs::copy(self.chain(), new.path("issuer.pem"))?;
        let signer = "-CA issuer.pem -CAkey issuer-key.pem -CAcreateserial";
        new.sign(signer, extensions, &fs::read_to_string(self.chain())?)
    }

    fn sign(self, signer: &str, extensions: &[&str], issuers: &str) -> Result<Self> {
        let (options, extensions): (Vec<&str>, Vec<&str>) =
            extensions.iter().partition(|it| it.starts_with('-'));
        let mut words =
            format!("x509 -req -in request.pem -out own.pem {signer} {}", options.join(" "));
        if !extensions.is_empty() {
            fs::write(self.path("extensions"), extensions.join("\n"))?;
            words += " -extfile extensions";
        }
        self.openssl(&words)?;
        let chain = fs::read_to_string(self.certificate())? + issuers;
        fs::write(self.chain(), &chain)?;
        fs::write(self.pem_store(), fs::read_to_string(self.key())? + &chain)?;
        Ok(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `key.pem`, not encrypted.
    pub fn key(&self) -> PathBuf {
        self.path("key.pem")
    }

    /// `own.pem`.
    pub fn certificate(&self) -> PathBuf {
        self.path("own.pem")
    }

    /// `chain.pem`: its certificate, then its issuers'.
    pub fn chain(&self) -> PathBuf {
        self.path("chain.pem")
    }

    /// The key and the chain, as a key store of the type PEM.
    pub fn pem_store(&self) -> PathBuf {
        self.path("store.pem")
    }

    fn tool(&self, name: &str, words: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.directory.path()).args(words.split_whitespace());
        command
    }

    /// Runs in its directory.
    pub fn openssl(&self, words: &str) -> Result<()> {
        output_of(&mut self.tool("openssl", words)).map(drop)
    }

    /// Runs in its directory.
    pub fn keytool(&self, words: &str) -> Result<()> {
        let quick = "-J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt";
        output_of(&mut self.tool("keytool", &format!("{words} {quick}"))).map(drop)
    }

    /// The certificate as TLS carries it.
    pub fn der(&self) -> Result<Vec<u8>> {
        Ok(CertificateDer::from_pem_file(self.certificate())?.to_vec())
    }
}

/// A root that issues certificates.
#[derive(Clone)]
pub struct Authority(pub Identity);

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        Identity::self_signed(&format!("/CN={name}")).map(Self)
    }

    /// A trust store of the type PEM.
    pub fn certificate(&self) -> PathBuf {
        self.0.certificate()
    }

    /// Good for a client, and for a broker on loopback. `subject` is such as `/O=Bank/CN=alice`,
    /// whose principal is `User:CN=alice,O=Bank`.
    pub fn issue(&self, subject: &str) -> Result<Identity> {
        self.0.issue_with(subject, ECDSA, &[LOOPBACK])
    }

    /// The `ssl.` settings of a broker or a Java client that trusts this and shows `identity`.
    pub fn settings(&self, identity: Option<&Identity>) -> Vec<(String, String)> {
        let store = |kind: &str, path: &Path| {
            let location = (format!("ssl.{kind}.location"), path.display().to_string());
            [(format!("ssl.{kind}.type"), "PEM".to_owned()), location]
        };
        let keys = identity.map(|identity| store("keystore", &identity.pem_store()));
        store("truststore", &self.certificate())
            .into_iter()
            .chain(keys.into_iter().flatten())
            .collect()
    }

    /// The same for librdkafka, as `name=value`.
    pub fn librdkafka_settings(&self, identity: Option<&Identity>) -> Vec<String> {
        let mut settings = vec![
            "security.protocol=SSL".to_owned(),
            format!("ssl.ca.location={}", self.certificate().display()),
        ];
        if let Some(identity) = identity {
            settings.push(format!("ssl.certificate.location={}", identity.chain().display()));
            settings.push(format!("ssl.key.location={}", identity.key().display()));
        }
        settings
    }

    /// For a client that trusts this and shows `identity`, whoever the server asks for.
    pub fn client_config(
        &self,
        identity: Option<&Identity>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der()?.into())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(provider.clone());
        let config = config.with_protocol_versions(versions)?.with_root_certificates(roots);
        let Some(identity) = identity else { return Ok(Arc::new(config.with_no_client_auth())) };
        let chain = CertificateDer::pem_file_iter(identity.chain())?.collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_file(identity.key())?;
        // The usual way refuses a certificate of version 1.
        let key =
            rustls::sign::CertifiedKey::new(chain, provider.key_provider.load_private_key(key)?);
        let resolver = Arc::new(rustls::sign::SingleCertAndKey::from(key));
        Ok(Arc::new(config.with_client_cert_resolver(resolver)))
    }
}
