//! Where keys and tokens come from: a file, or an identity provider. Reading either blocks.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::security::sasl::settings::Options;
use crate::security::tls;
use crate::types::limits::{MAX_PROVIDER_REPLY_BYTES, PROVIDER_TIMEOUT_MS};

pub enum Endpoint {
    File(PathBuf),
    Web { url: Uri, agent: Agent },
}

/// Without the user and the query, which may hold secrets.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{path:?}"),
            Self::Web { url, .. } => {
                let authority = url.authority().and_then(|it| it.as_str().rsplit('@').next());
                let scheme = url.scheme_str().unwrap_or_default();
                write!(formatter, "{scheme}://{}{}", authority.unwrap_or_default(), url.path())
            }
        }
    }
}

impl Endpoint {
    /// `None` if the setting is not set.
    pub async fn named_by(setting: &str, options: &Options) -> Result<Option<Self>> {
        let Some(url) = options.setting(setting) else { return Ok(None) };
        let bad = || format!("{setting} must be a URL that begins with https://, http:// or file:");
        let (scheme, rest) = url.split_once(':').with_context(bad)?;
        let is_secure = match &*scheme.to_ascii_lowercase() {
            "file" => return Ok(Some(Self::File(rest.strip_prefix("//").unwrap_or(rest).into()))),
            "http" => false,
            "https" => true,
            _ => bail!(bad()),
        };
        let url = url.parse::<Uri>().ok().filter(|it| it.host().is_some()).with_context(bad)?;
        let is_local = matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if !is_secure && !is_local {
            tracing::warn!("{setting} is not https, so anyone on the way can read and change it");
        }
        let roots = if is_secure {
            tls::trusted_certificates(&options.provider_tls()?).await?
        } else {
            Vec::new()
        };
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(
                rustls::crypto::aws_lc_rs::default_provider(),
            ));
        let patience = |name| {
            anyhow::Ok(Duration::from_millis(options.number(name)?.unwrap_or(PROVIDER_TIMEOUT_MS)))
        };
        let connecting = patience("sasl.login.connect.timeout.ms")?;
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(connecting))
            .timeout_global(Some(connecting + patience("sasl.login.read.timeout.ms")?))
            .http_status_as_error(false)
            // Keys come from, and secrets go to, only the place that the setting names.
            .max_redirects(0)
            .proxy(None);
        Ok(Some(Self::Web { url, agent: config.build().new_agent() }))
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub fn get(&self) -> Result<Vec<u8>> {
        match self {
            Self::File(path) => read_file(path),
            Self::Web { url, agent } => body_of(agent.get(url).call()?),
        }
    }

    pub fn post(&self, authorization: Option<&str>, form: &[(&str, String)]) -> Result<Vec<u8>> {
        let Self::Web { url, agent } = self else { bail!("a file cannot issue tokens") };
        let mut request = agent.post(url).header("Accept", "application/json");
        if let Some(authorization) = authorization {
            request = request.header("Authorization", authorization);
        }
        body_of(request.send_form(form.iter().map(|(name, value)| (name, value)))?)
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_bounded(std::fs::File::open(path)?)
}

/// A token, without the line end or byte order mark that an editor may have added.
pub fn read_text_file(path: &Path) -> Result<String> {
    let bytes = read_file(path).with_context(|| format!("cannot read {path:?}"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned())
}

fn read_bounded(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_PROVIDER_REPLY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_PROVIDER_REPLY_BYTES, "it exceeds {MAX_PROVIDER_REPLY_BYTES} bytes");
    Ok(bytes)
}

/// Of a refusal only the code of RFC 6749 is told, since the rest may repeat what was sent.
fn body_of(response: Response<Body>) -> Result<Vec<u8>> {
    const CODES: [&str; 6] = [
        "invalid_request",
        "invalid_client",
        "invalid_grant",
        "unauthorized_client",
        "unsupported_grant_type",
        "invalid_scope",
    ];
    let status = response.status();
    let body = read_bounded(response.into_body().into_reader())?;
    if status.is_success() {
        return Ok(body);
    }
    let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let code = CODES.iter().find(|&&code| json["error"] == code).map(|code| format!(" ({code})"));
    bail!("it answers {status}{}", code.unwrap_or_default())
}

/// A pause that doubles with each failure in a row.
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// From `PREFIX.retry.backoff.ms` and `PREFIX.retry.backoff.max.ms`.
    pub fn read(prefix: &str, options: &Options) -> Result<Self> {
        let read = |suffix| options.duration(&format!("{prefix}.retry.backoff.{suffix}"));
        Ok(Self { first: read("ms")?, longest: read("max.ms")? })
    }

    pub fn after(&self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures - 1)).min(self.longest)
    }
}
