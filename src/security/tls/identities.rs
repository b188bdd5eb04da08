//! The keys of a key store, and which of them a peer is shown.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::stores::KeyEntry;

#[derive(Debug)]
pub struct Identity {
    pub certificate: Certificate,
    /// Of every certificate of the chain.
    issuers: Vec<Vec<u8>>,
    pub certified: Arc<CertifiedKey>,
}

#[derive(Debug, Default)]
pub struct Identities(pub Vec<Identity>);

impl Identity {
    pub fn new(KeyEntry { key, chain }: KeyEntry, provider: &CryptoProvider) -> Result<Self> {
        let parsed = chain.iter().map(Certificate::parse).collect::<Result<Vec<_>, _>>();
        let parsed = parsed.map_err(|_| anyhow!("one of its certificates is damaged"))?;
        let certificate = parsed.first().context("its key has no certificate")?.clone();
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            anyhow!("its key is not RSA of 2048 bits or more, ECDSA on a NIST curve, or Ed25519")
        })?;
        ensure!(
            key.public_key().is_some_and(|it| *it == certificate.public_key_der()),
            "its key does not belong to its first certificate, {:?}",
            certificate.subject()
        );
        let issuers = parsed.iter().map(Certificate::issuer_der).collect();
        Ok(Self { certificate, issuers, certified: Arc::new(CertifiedKey::new(chain, key)) })
    }
}

impl Identities {
    fn signing_by(&self, schemes: &[SignatureScheme]) -> impl Iterator<Item = &Identity> {
        self.0.iter().filter(|identity| identity.certified.key.choose_scheme(schemes).is_some())
    }
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.signing_by(hello.signature_schemes()).next()?.certified.clone())
    }
}

impl ResolvesClientCert for Identities {
    /// Like Java, it shows none rather than one that the server has not asked for.
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_wanted = |identity: &&Identity| {
            let own_name = identity.certificate.subject_der();
            let mut names = identity.issuers.iter().chain([&own_name]);
            issuers.is_empty() || names.any(|name| issuers.contains(&&name[..]))
        };
        Some(self.signing_by(schemes).find(is_wanted)?.certified.clone())
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}
