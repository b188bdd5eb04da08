//! What rustls asks of a peer's certificate during a handshake.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct as Signature, DistinguishedName, Error, SignatureScheme,
};

use super::certificate::Certificate;
use super::trust::{Peer, Trust};

#[derive(Debug)]
pub struct Verifier {
    pub trust: Arc<Trust>,
    /// Of a server.
    pub verifies_host: bool,
    /// Of a client.
    pub requires_certificate: bool,
}

/// The two traits have these alike. The library's own functions take only version 3 certificates.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signature: &Signature,
        ) -> Result<HandshakeSignatureValid, Error> {
            let schemes = self.trust.algorithms.mapping.iter();
            let algorithms = schemes.filter(|it| it.0 == signature.scheme).flat_map(|it| it.1);
            match Certificate::parse(signer)?.has_signed(message, signature.signature(), algorithms)
            {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => Err(CertificateError::BadSignature.into()),
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signature: &Signature,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = Certificate::parse(signer)?.public_key_der().into();
            verify_tls13_signature_with_raw_key(message, &key, signature, &self.trust.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trust.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let own = Certificate::parse(own)?;
        self.trust.check(&own, intermediates, Peer::Server, now)?;
        if self.verifies_host {
            own.check_host(host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.trust.hints
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.check(&Certificate::parse(own)?, intermediates, Peer::Client, now)?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}
