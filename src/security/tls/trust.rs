//! Whether a chain of certificates is trusted.
//!
//! rustls decides, except for two kinds that Java accepts and that Kafka's users have: a certificate
//! that is itself in the trust store, and one of version 1.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DistinguishedName, RootCertStore};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints};

use super::certificate::Certificate;
use crate::types::limits::MAX_TLS_CHAIN_CERTIFICATES;

const SERVER_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");
const CLIENT_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.2");

/// Java refuses a handshake message of over 32 KiB.
const MAX_HINT_BYTES: usize = 30_000;

#[derive(Clone, Copy)]
pub enum Peer {
    Server,
    Client,
}

#[derive(Debug)]
pub struct Trust {
    listed: Vec<Certificate>,
    authorities: Arc<RootCertStore>,
    /// `None` if there is no authority.
    of_clients: Option<Arc<dyn ClientCertVerifier>>,
    /// Tell a client which of its certificates to show.
    pub hints: Vec<DistinguishedName>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

/// A client's own certificate in the trust store must not let it issue others.
fn may_issue(listed: &&Certificate) -> bool {
    listed.is_authority()
        || (listed.is_version_1() && listed.fields().subject() == listed.fields().issuer())
}

impl Trust {
    /// Passes over certificates that cannot be read, of which a long list may have some.
    pub fn new(listed: &[CertificateDer<'_>], provider: &Arc<CryptoProvider>) -> Result<Self> {
        let listed: Vec<_> = listed.iter().filter_map(|der| Certificate::parse(der).ok()).collect();
        ensure!(!listed.is_empty(), "it holds no certificate");
        let mut authorities = RootCertStore::empty();
        authorities
            .add_parsable_certificates(listed.iter().filter(may_issue).map(|it| it.der.clone()));
        let authorities = Arc::new(authorities);
        let of_clients =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider.clone());
        let mut hints: Vec<_> = listed.iter().map(Certificate::subject_der).collect();
        if hints.iter().map(|hint| 2 + hint.len()).sum::<usize>() > MAX_HINT_BYTES {
            hints.clear();
        }
        Ok(Self {
            listed,
            authorities,
            of_clients: of_clients.build().ok(),
            hints: hints.into_iter().map(Into::into).collect(),
            algorithms: provider.signature_verification_algorithms,
        })
    }

    pub fn check(
        &self,
        own: &Certificate,
        intermediates: &[CertificateDer<'_>],
        peer: Peer,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        own.check_dates(now)?;
        if self.listed.iter().any(|listed| listed.der == own.der) {
            return Ok(());
        }
        if intermediates.len() >= MAX_TLS_CHAIN_CERTIFICATES {
            return Err(CertificateError::UnknownIssuer.into());
        }
        if own.is_version_1() {
            return Ok(self.check_version_1(own, intermediates, peer, now)?);
        }
        match (peer, &self.of_clients) {
            (_, None) => Err(CertificateError::UnknownIssuer.into()),
            (Peer::Client, Some(it)) => {
                it.verify_client_cert(&own.der, intermediates, now).map(drop)
            }
            (Peer::Server, Some(_)) => verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(&own.der)?,
                &self.authorities,
                intermediates,
                now,
                self.algorithms.all,
            ),
        }
    }

    /// No issuer with name constraints is accepted, since they are not checked here.
    fn check_version_1(
        &self,
        own: &Certificate,
        intermediates: &[CertificateDer<'_>],
        peer: Peer,
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let mut unused: Vec<_> = intermediates.iter().flat_map(Certificate::parse).collect();
        let mut subject = own.clone();
        for authorities_below in 0.. {
            let has_issued = |issuer: &Certificate| {
                issuer.has_issued(&subject, self.algorithms.all)
                    && matches!(issuer.extension::<NameConstraints>(), Ok(None))
            };
            if self.listed.iter().filter(may_issue).any(has_issued) {
                return Ok(());
            }
            let fits =
                |it: &_| may_be_intermediate(it, authorities_below, peer, now) && has_issued(it);
            let Some(position) = unused.iter().position(fits) else { break };
            subject = unused.swap_remove(position);
        }
        Err(CertificateError::UnknownIssuer)
    }
}

fn may_be_intermediate(it: &Certificate, authorities_below: u8, peer: Peer, now: UnixTime) -> bool {
    let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID];
    let mut extensions = it.fields().extensions().into_iter().flatten();
    let usage = match peer {
        Peer::Server => SERVER_AUTH,
        Peer::Client => CLIENT_AUTH,
    };
    let depth =
        it.extension::<BasicConstraints>().ok().flatten().and_then(|it| it.path_len_constraint);
    it.is_authority()
        && it.check_dates(now).is_ok()
        && depth.is_none_or(|most| authorities_below <= most)
        && it
            .extension::<ExtendedKeyUsage>()
            .is_ok_and(|it| it.is_none_or(|it| it.0.contains(&usage)))
        && extensions.all(|it| !it.critical || understood.contains(&it.extn_id))
}
