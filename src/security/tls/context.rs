//! The rustls configuration that a recipe gives, and what may replace it.

use std::io;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use rustls::client::{Resumption, UnbufferedClientConnection};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{NoServerSessionStorage, UnbufferedServerConnection};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use super::certificate::Certificate;
use super::engine::{Engine, Side, breach};
use super::identities::{Identities, Identity};
use super::mapping_rules::MappingRules;
use super::recipe::{ClientAuth, Recipe, system_certificates};
use super::trust::{Peer, Trust};
use super::verifiers::Verifier;
use crate::config::{ScopedSettings, items};
use crate::security::java_options;

pub struct Context {
    pub(super) recipe: Recipe,
    identities: Arc<Identities>,
    /// `None` if no peer's certificate is ever checked.
    trust: Option<Arc<Trust>>,
    server: Arc<ServerConfig>,
    client: Option<Arc<ClientConfig>>,
    rules: MappingRules,
}

impl Context {
    /// Takes a while, since stores are made to be slow to open.
    pub(super) fn new(recipe: Recipe) -> Result<Self> {
        let (provider, versions) = cryptography(&recipe)?;
        let identities = Arc::new(identities(&recipe, &provider)?);
        let asks_clients = recipe.client_auth != ClientAuth::None;
        let trust = (recipe.purpose.connects || asks_clients).then(|| trust(&recipe, &provider));
        let trust = trust.transpose()?.map(Arc::new);
        let verifier = trust.clone().map(|trust| {
            let requires_certificate = recipe.client_auth == ClientAuth::Required;
            Arc::new(Verifier { trust, verifies_host: recipe.verifies_host, requires_certificate })
        });

        // No session is resumed, so every connection meets the trust store as it is now.
        let server = ServerConfig::builder_with_provider(provider.clone());
        let server = server.with_protocol_versions(&versions)?;
        let mut server = match verifier.clone().filter(|_| asks_clients) {
            Some(verifier) => server.with_client_cert_verifier(verifier),
            None => server.with_no_client_auth(),
        }
        .with_cert_resolver(identities.clone());
        server.ignore_client_order = true;
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;

        let client =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions)?;
        let client = verifier.map(|verifier| {
            let client = client.dangerous().with_custom_certificate_verifier(verifier);
            let mut client = client.with_client_cert_resolver(identities.clone());
            client.resumption = Resumption::disabled();
            Arc::new(client)
        });
        let rules = MappingRules::parse(&recipe.mapping_rules)?;
        Ok(Self { recipe, identities, trust, server: Arc::new(server), client, rules })
    }

    pub fn accept(&self) -> io::Result<Engine> {
        let connection = UnbufferedServerConnection::new(self.server.clone());
        Ok(Engine::new(Side::Server(connection.map_err(io::Error::other)?)))
    }

    pub fn connect(&self, host: &str) -> io::Result<Engine> {
        let config =
            self.client.clone().ok_or_else(|| io::Error::other("it has no trust store"))?;
        let host = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connection = UnbufferedClientConnection::new(config, host);
        Ok(Engine::new(Side::Client(connection.map_err(io::Error::other)?)))
    }

    pub fn principal_name(&self, certificate: &CertificateDer<'_>) -> io::Result<String> {
        let subject =
            Certificate::parse(certificate).map_err(rustls::Error::from).map_err(breach)?.subject();
        self.rules.apply(&subject).ok_or_else(|| {
            breach(format!("no rule of ssl.principal.mapping.rules matches {subject:?}"))
        })
    }

    /// Refuses a change that would lock out those who rely on the old certificates.
    pub(super) fn check_replaces(&self, old: &Self, settings: &ScopedSettings) -> Result<()> {
        let now = UnixTime::now();
        let (new_keys, old_keys) = (&self.identities.0, &old.identities.0);
        let is_new =
            |new: &&Identity| old_keys.iter().all(|old| old.certificate.der != new.certificate.der);
        for Identity { certificate, .. } in new_keys.iter().filter(is_new) {
            certificate.check_dates(now).map_err(|_| {
                anyhow!("the new certificate {:?} is not valid today", certificate.subject())
            })?;
        }
        for Identity { certificate: old, .. } in old_keys {
            let subject = old.subject();
            let mut heirs: Vec<_> = new_keys.iter().map(|new| &new.certificate).collect();
            if !settings.get::<bool>("ssl.allow.dn.changes") {
                heirs.retain(|new| new.subject() == subject);
            }
            ensure!(
                !heirs.is_empty(),
                "the new key store has no certificate for {subject:?}; see ssl.allow.dn.changes"
            );
            let names = old.alternative_names().unwrap_or_default();
            let keeps_names = |new: &&Certificate| {
                new.alternative_names().is_ok_and(|kept| names.iter().all(|it| kept.contains(it)))
            };
            ensure!(
                settings.get("ssl.allow.san.changes") || heirs.iter().any(keeps_names),
                "the new certificate lacks an alternative name of {subject:?}; see \
                 ssl.allow.san.changes"
            );
        }
        // The other nodes are taken to have the old stores, and to get the new ones later.
        if self.recipe.purpose.connects && old.check_trusts(old, now).is_ok() {
            old.check_trusts(self, now).context(
                "the old trust store, which other nodes may have, refuses the new certificate",
            )?;
            self.check_trusts(old, now).context(
                "the new trust store refuses the old certificate, which other nodes may have",
            )?;
        }
        Ok(())
    }

    fn check_trusts(&self, other: &Self, now: UnixTime) -> Result<(), rustls::Error> {
        let Some(trust) = &self.trust else { return Ok(()) };
        let as_client = (self.recipe.client_auth != ClientAuth::None).then_some(Peer::Client);
        let as_server = self.recipe.purpose.accepts.then_some(Peer::Server);
        for Identity { certificate, certified, .. } in &other.identities.0 {
            for peer in as_server.into_iter().chain(as_client) {
                trust.check(certificate, &certified.cert[1..], peer, now)?;
            }
        }
        Ok(())
    }
}

fn identities(recipe: &Recipe, provider: &CryptoProvider) -> Result<Identities> {
    let Some(store) = &recipe.key_store else {
        ensure!(!recipe.purpose.accepts, "set ssl.keystore.location or ssl.keystore.key");
        return Ok(Identities::default());
    };
    let keys = store.keys(recipe.key_password.as_deref());
    keys.and_then(|keys| keys.into_iter().map(|entry| Identity::new(entry, provider)).collect())
        .map(Identities)
        .with_context(|| format!("cannot use {}", store.origin))
}

fn trust(recipe: &Recipe, provider: &Arc<CryptoProvider>) -> Result<Trust> {
    const REVOCATION: &str = "com.sun.net.ssl.checkRevocation";
    ensure!(
        !java_options::property(REVOCATION).is_some_and(|it| it.eq_ignore_ascii_case("true")),
        "KAFKA_OPTS sets {REVOCATION}, and Hotspool would accept revoked certificates"
    );
    let Some(store) = &recipe.trust_store else {
        if recipe.client_auth != ClientAuth::None {
            tracing::warn!(
                "ssl.client.auth is on without a trust store, so a certificate from any of the \
                 system's authorities is let in: set ssl.truststore.location"
            );
        }
        return Trust::new(&system_certificates()?, provider)
            .context("set ssl.truststore.location: the system's trust store cannot be used");
    };
    let listed = store.trusted_certificates();
    listed
        .and_then(|listed| Trust::new(&listed, provider))
        .with_context(|| format!("cannot use {}", store.origin))
}

/// Protocols and suites that rustls lacks, all of them weaker than its own, are left out.
fn cryptography(
    recipe: &Recipe,
) -> Result<(Arc<CryptoProvider>, Vec<&'static SupportedProtocolVersion>)> {
    let mut provider = aws_lc_rs::default_provider();
    let offered = provider.cipher_suites.iter().map(java_name).collect::<Vec<_>>().join(", ");
    if !recipe.cipher_suites.is_empty() {
        let named = |name: &str| {
            provider
                .cipher_suites
                .iter()
                .find(|it| java_name(it).eq_ignore_ascii_case(name))
                .copied()
        };
        provider.cipher_suites = items(&recipe.cipher_suites).filter_map(named).collect();
    }
    let is_enabled = |name: &str| {
        recipe.protocols.is_empty()
            || items(&recipe.protocols).any(|it| it.eq_ignore_ascii_case(name))
    };
    let versions = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
    let mut versions: Vec<_> = versions.filter(|it| is_enabled(it.0)).map(|it| it.1).collect();
    ensure!(!versions.is_empty(), "ssl.enabled.protocols names neither TLSv1.2 nor TLSv1.3");
    versions.retain(|&version| provider.cipher_suites.iter().any(|it| it.version() == version));
    ensure!(
        !versions.is_empty(),
        "ssl.cipher.suites names no suite that Hotspool has for ssl.enabled.protocols; it has {offered}"
    );
    Ok((Arc::new(provider), versions))
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
