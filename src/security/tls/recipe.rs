//! All that a TLS context is made from: the `ssl.` settings, and the contents of their files.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use bytes::Bytes;
use rustls::pki_types::CertificateDer;

use super::stores::Store;
use crate::config::{ScopedSettings, SecurityProtocol};
use crate::runtime::fs::{File, Mode};
use crate::security::java_options;
use crate::types::limits::MAX_TLS_STORE_BYTES;

const CLIENT_AUTH: &str = "ssl.client.auth";

/// The ends of connections that a context is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Purpose {
    pub protocol: SecurityProtocol,
    pub accepts: bool,
    pub connects: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

/// Not `Debug`, since it holds secrets.
#[derive(Clone, PartialEq, Eq)]
pub struct Recipe {
    pub purpose: Purpose,
    pub key_store: Option<Store>,
    pub key_password: Option<String>,
    /// Without one, the system's authorities are trusted.
    pub trust_store: Option<Store>,
    pub client_auth: ClientAuth,
    pub verifies_host: bool,
    pub protocols: String,
    pub cipher_suites: String,
    pub mapping_rules: String,
}

impl Recipe {
    pub async fn read(settings: &ScopedSettings, purpose: Purpose) -> Result<Self> {
        let among = |name, known: &[&str]| match settings.optional::<String>(name) {
            Some(value) if !known.iter().any(|it| it.eq_ignore_ascii_case(&value)) => {
                bail!("{name} cannot be {value:?}: Hotspool has only {}", known.join(", "))
            }
            value => Ok(value),
        };
        among("ssl.keystore.type", &["JKS", "PKCS12", "PEM"])?;
        among("ssl.truststore.type", &["JKS", "PKCS12", "PEM"])?;
        among("ssl.keymanager.algorithm", &["SunX509", "NewSunX509", "PKIX"])?;
        among("ssl.trustmanager.algorithm", &["PKIX", "SunPKIX", "SunX509", "X509", "X.509"])?;
        among("ssl.provider", &["SunJSSE"])?;
        let identification = among("ssl.endpoint.identification.algorithm", &["https"])?;

        // As in Kafka, where the plain setting once meant nothing to a listener with SASL.
        let uses_sasl = purpose.protocol.uses_sasl();
        let client_auth =
            if uses_sasl { settings.prefixed(CLIENT_AUTH) } else { settings.value(CLIENT_AUTH) };
        let inline_keys = match (
            settings.optional::<String>("ssl.keystore.key"),
            settings.optional::<String>("ssl.keystore.certificate.chain"),
        ) {
            (Some(key), Some(chain)) => Some(format!("{key}\n{chain}")),
            (None, None) => None,
            _ => bail!("ssl.keystore.key and ssl.keystore.certificate.chain must be set together"),
        };
        let inline_trust = settings.optional("ssl.truststore.certificates");
        Ok(Self {
            purpose,
            key_store: store(settings, "ssl.keystore", "key", inline_keys).await?,
            key_password: settings.optional("ssl.key.password"),
            trust_store: store(settings, "ssl.truststore", "certificates", inline_trust).await?,
            client_auth: match client_auth.as_deref().filter(|_| purpose.accepts) {
                Some("required") => ClientAuth::Required,
                Some("requested") => ClientAuth::Requested,
                _ => ClientAuth::None,
            },
            verifies_host: identification.is_some(),
            protocols: settings.get("ssl.enabled.protocols"),
            cipher_suites: settings.get("ssl.cipher.suites"),
            // A login gives the principal, so no certificate is refused for its name.
            mapping_rules: match uses_sasl {
                true => "DEFAULT".to_owned(),
                false => settings.get("ssl.principal.mapping.rules"),
            },
        })
    }
}

/// Whether `ssl.client.auth` asks for certificates that this listener does not, because it has SASL.
pub fn passes_over_client_auth(settings: &ScopedSettings, purpose: Purpose) -> bool {
    purpose.accepts
        && purpose.protocol.uses_sasl()
        && settings.prefixed(CLIENT_AUTH).is_none()
        && settings.get::<String>(CLIENT_AUTH) != "none"
}

/// For a client of HTTPS: those of the trust store, or else the system's.
pub async fn trusted_certificates(
    settings: &ScopedSettings,
) -> Result<Vec<CertificateDer<'static>>> {
    let inline = settings.optional("ssl.truststore.certificates");
    match store(settings, "ssl.truststore", "certificates", inline).await? {
        Some(store) => {
            store.trusted_certificates().with_context(|| format!("cannot use {}", store.origin))
        }
        None => system_certificates(),
    }
}

/// Java would take the store that its property names, and the system's may trust many more.
pub(super) fn system_certificates() -> Result<Vec<CertificateDer<'static>>> {
    ensure!(
        java_options::property("javax.net.ssl.trustStore").is_none(),
        "KAFKA_OPTS sets javax.net.ssl.trustStore: name that store in ssl.truststore.location"
    );
    Ok(rustls_native_certs::load_native_certs().certs)
}

async fn store(
    settings: &ScopedSettings,
    family: &str,
    inline_name: &str,
    inline: Option<String>,
) -> Result<Option<Store>> {
    let (location, inline_name) = (format!("{family}.location"), format!("{family}.{inline_name}"));
    let (origin, contents) = match (settings.optional::<String>(&location), inline) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => bail!("{location} and {inline_name} are both set: keep one"),
        (None, Some(text)) => (inline_name, text.into()),
        (Some(path), None) => {
            let origin = format!("{location} {path:?}");
            let contents = read(path.as_ref()).await;
            let contents = contents.with_context(|| format!("cannot read {origin}"))?;
            (origin, contents)
        }
    };
    Ok(Some(Store { origin, contents, password: settings.optional(&format!("{family}.password")) }))
}

async fn read(path: &Path) -> Result<Bytes> {
    let file = File::open(path, Mode::Read).await?;
    let size = file.size()?;
    ensure!(size <= MAX_TLS_STORE_BYTES, "it is over {MAX_TLS_STORE_BYTES} bytes");
    Ok(file.read_at(0, size as usize).await?)
}
