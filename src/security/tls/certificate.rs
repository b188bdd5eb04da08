//! What an X.509 certificate of any version says.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm as Algorithm, UnixTime,
};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{Decode, DecodeOwned, Encode, EncodeValue, Reader, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, SubjectAltName};
use x509_cert::{TbsCertificate, Version};

use super::distinguished_name;

#[derive(Clone, Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    parsed: x509_cert::Certificate,
}

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        let parsed = Decode::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        Ok(Self { der: der.clone().into_owned(), parsed })
    }

    pub fn fields(&self) -> &TbsCertificate {
        self.parsed.tbs_certificate()
    }

    /// What `openssl x509 -req` made before OpenSSL 3.2, unless it was given extensions.
    pub fn is_version_1(&self) -> bool {
        self.fields().version() == Version::V1 && self.fields().extensions().is_none()
    }

    pub fn subject(&self) -> String {
        distinguished_name::as_java_writes(self.fields().subject())
    }

    pub fn subject_der(&self) -> Vec<u8> {
        self.fields().subject().to_der().unwrap_or_default()
    }

    pub fn issuer_der(&self) -> Vec<u8> {
        self.fields().issuer().to_der().unwrap_or_default()
    }

    pub fn public_key_der(&self) -> Vec<u8> {
        self.fields().subject_public_key_info().to_der().unwrap_or_default()
    }

    pub fn extension<T: DecodeOwned + AssociatedOid>(&self) -> Result<Option<T>, CertificateError> {
        let found = self.fields().get_extension().map_err(|_| CertificateError::BadEncoding)?;
        Ok(found.map(|(_is_critical, extension)| extension))
    }

    pub fn alternative_names(&self) -> Result<Vec<GeneralName>, CertificateError> {
        Ok(self.extension::<SubjectAltName>()?.map(|names| names.0).unwrap_or_default())
    }

    /// Whether it says that its key may sign certificates.
    pub fn is_authority(&self) -> bool {
        matches!(self.extension(), Ok(Some(BasicConstraints { ca: true, .. })))
            && self.extension::<KeyUsage>().is_ok_and(|it| it.is_none_or(|it| it.key_cert_sign()))
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.fields().validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    /// Whether its key has made this signature, by one of the algorithms.
    pub fn has_signed<'a>(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'a &'static dyn Algorithm>,
    ) -> bool {
        let key = self.fields().subject_public_key_info();
        let kind = contents(&key.algorithm);
        algorithms.any(|algorithm| {
            algorithm.public_key_alg_id().as_ref() == kind
                && algorithm
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    pub fn has_issued(&self, other: &Self, algorithms: &[&'static dyn Algorithm]) -> bool {
        // The bytes as they came: encoding the fields again might give others.
        let signed = || SliceReader::new(AnyRef::from_der(&other.der)?.value())?.tlv_bytes();
        let kind = contents(other.fields().signature());
        let fitting = algorithms.iter().filter(|it| it.signature_alg_id().as_ref() == kind);
        self.fields().subject() == other.fields().issuer()
            && signed().is_ok_and(|signed| {
                self.has_signed(signed, other.parsed.signature().raw_bytes(), fitting)
            })
    }

    /// By Java's rules: the common name counts where no DNS name is listed.
    pub fn check_host(&self, host: &ServerName<'_>) -> Result<(), CertificateError> {
        let (mut names, mut addresses) = (Vec::new(), Vec::new());
        for name in self.alternative_names()? {
            match name {
                GeneralName::DnsName(name) => names.push(name.to_string()),
                GeneralName::IpAddress(octets) => addresses.extend(ip_address(octets.as_bytes())),
                _ => {}
            }
        }
        if names.is_empty() {
            names.extend(distinguished_name::common_name(self.fields().subject()));
        }
        let is_named = match host {
            ServerName::DnsName(host) => names.iter().any(|name| covers(name, host.as_ref())),
            ServerName::IpAddress(address) => addresses.contains(&(*address).into()),
            _ => false,
        };
        let presented = names.iter().map(|name| format!("{name:?}"));
        let presented = presented.chain(addresses.iter().map(|it| format!("the address {it}")));
        is_named.then_some(()).ok_or_else(|| CertificateError::NotValidForNameContext {
            expected: host.to_owned(),
            presented: presented.collect(),
        })
    }
}

/// An algorithm's identifier as rustls has it, without its tag and length.
fn contents(identifier: &impl EncodeValue) -> Vec<u8> {
    let mut bytes = vec![0; 128];
    let mut writer = x509_cert::der::SliceWriter::new(&mut bytes);
    let written = identifier.encode_value(&mut writer).and_then(|()| writer.finish());
    written.map(<[u8]>::to_vec).unwrap_or_default()
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let four = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    four.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// A `*` stands for any part of the host's first label.
fn covers(name: &str, host: &str) -> bool {
    let [name, host] = [name, host].map(|it| it.trim_end_matches('.').to_ascii_lowercase());
    let by_wildcard = || {
        let ((pattern, domain), (label, host_domain)) =
            (name.split_once('.')?, host.split_once('.')?);
        let (start, end) = pattern.split_once('*')?;
        Some(domain == host_domain && label.strip_prefix(start)?.ends_with(end))
    };
    name == host || by_wildcard() == Some(true)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wildcard_covers_one_label() {
        for (name, host, covers) in [
            ("Kafka.Example", "kafka.example.", true),
            ("*.example.org", "a.example.org", true),
            ("kafka-*.example.org", "kafka-7.example.org", true),
            ("kafka-*.example.org", "other.example.org", false),
            ("*.example.org", "a.b.example.org", false),
            ("*.example.org", "example.org", false),
            ("a.*.org", "a.example.org", false),
            ("*", "localhost", false),
        ] {
            assert_eq!(super::covers(name, host), covers, "{name} for {host}");
        }
    }
}
