//! The client's side of OAUTHBEARER: where its token comes from.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::channel::oneshot;
use serde_json::Value;

use super::endpoint::{Backoff, Endpoint};
use super::grant::{Grant, TOKEN_URL};
use super::jwt::{self, Claims};
use super::{is_class, message};
use crate::runtime;
use crate::security::sasl::settings::Options;
use crate::types::limits::MAX_LOGINS_AWAITING_PROVIDER;

const HANDLER: &str = "sasl.login.callback.handler.class";
const UNSIGNED: &str = "internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler";

/// The latest part of its life at which a token is replaced. A session is renewed a little later,
/// and would gain nothing from the token that it has.
const LATEST_REFRESH: f64 = 0.8;

type Asker = oneshot::Sender<Result<String, String>>;

pub struct Tokens {
    origin: Origin,
    extensions: Vec<(String, String)>,
}

enum Origin {
    Unsigned {
        claims: Claims,
        lifetime_seconds: u32,
    },
    /// The thread that fetches starts at the first login.
    Fetched {
        provider: Arc<Provider>,
        askers: OnceLock<SyncSender<Asker>>,
    },
}

impl Tokens {
    /// `None` if the settings say nothing of a token.
    pub async fn new(options: &Options) -> Result<Option<Self>> {
        let is_fetched = match options.setting(HANDLER) {
            Some(class) if is_class(&class, "OAuthBearerLoginCallbackHandler") => true,
            Some(class) if is_class(&class, UNSIGNED) => false,
            Some(class) => return Err(Options::lacks_class(HANDLER, &class)),
            None => options.setting(TOKEN_URL).is_some(),
        };
        let (origin, prefix) = if is_fetched {
            let provider = Arc::new(Provider::new(options).await?);
            (Origin::Fetched { provider, askers: OnceLock::new() }, "extension_")
        } else if options.entry.options_under("unsecuredLogin").next().is_some() {
            let lifetime_seconds =
                options.option_number("unsecuredLoginLifetimeSeconds")?.unwrap_or(3600);
            let claims = unsigned_claims(options)?;
            (Origin::Unsigned { claims, lifetime_seconds }, "unsecuredLoginExtension_")
        } else {
            return Ok(None);
        };
        let extensions = options.entry.options_under(prefix).map(|(name, value)| {
            ensure!(message::is_extension(name, value), "{name:?} cannot be a SASL extension");
            Ok((name.to_owned(), value.to_owned()))
        });
        Ok(Some(Self { origin, extensions: extensions.collect::<Result<_>>()? }))
    }

    pub async fn first_message(&self) -> Result<Vec<u8>> {
        let token = match &self.origin {
            Origin::Unsigned { claims, lifetime_seconds } => {
                let (mut claims, now) = (claims.clone(), runtime::wall_clock_ms() / 1000);
                claims.insert("iat".into(), now.into());
                claims.insert("exp".into(), (now + i64::from(*lifetime_seconds)).into());
                jwt::encode(&Claims::from_iter([("alg".into(), "none".into())]), &claims) + "."
            }
            Origin::Fetched { provider, askers } => {
                let (asker, answer) = oneshot::channel();
                drop(askers.get_or_init(|| provider.clone().start()).try_send(asker));
                let answer =
                    answer.await.ok().context("too many logins are waiting for a token")?;
                answer.map_err(|reason| anyhow!(reason))?
            }
        };
        Ok(message::encode(&token, &self.extensions))
    }
}

/// A list's first character is its separator.
fn unsigned_claims(options: &Options) -> Result<Claims> {
    let mut claims = Claims::new();
    for (name, value) in options.entry.options_under("unsecuredLogin") {
        let (name, value): (_, Value) = match name.split_once("Claim_") {
            Some(("String", name)) => (name, value.into()),
            Some(("Number", name)) => {
                let number = value.trim().parse().ok().map(Value::Number);
                (name, number.with_context(|| format!("the claim {name:?} is not a number"))?)
            }
            Some(("List", name)) => {
                let separator = value.chars().next().unwrap_or_default();
                (name, value.split(separator).skip(1).collect())
            }
            _ => continue,
        };
        claims.insert(name.to_owned(), value);
    }
    Ok(claims)
}

struct Provider {
    endpoint: Endpoint,
    /// `None` for a file, which is read at each login.
    grant: Option<Grant>,
    refresh_share: f64,
    backoff: Backoff,
}

struct Token {
    text: String,
    stale_at: Instant,
    expires_at: Instant,
}

impl Provider {
    async fn new(options: &Options) -> Result<Self> {
        let Some(endpoint) = Endpoint::named_by(TOKEN_URL, options).await? else {
            bail!("{TOKEN_URL} is not set")
        };
        let share = options.number("sasl.login.refresh.window.factor")?.unwrap_or(LATEST_REFRESH);
        Ok(Self {
            grant: Grant::read(options, endpoint.is_file())?,
            endpoint,
            refresh_share: f64::min(share, LATEST_REFRESH).max(0.0),
            backoff: Backoff::read("sasl.login", options)?,
        })
    }

    fn start(self: Arc<Self>) -> SyncSender<Asker> {
        let (askers, asking) = mpsc::sync_channel(MAX_LOGINS_AWAITING_PROVIDER);
        let thread = std::thread::Builder::new().name("oauth-token".into());
        if let Err(error) = thread.spawn(move || self.serve(asking)) {
            tracing::error!("cannot start the thread that fetches tokens: {error}");
        }
        askers
    }

    /// While the provider fails, the last token serves for as long as it lives.
    fn serve(&self, asking: Receiver<Asker>) {
        let (mut token, mut failure, mut failures) = (None::<Token>, String::new(), 0);
        let mut next_fetch_at = Instant::now();
        for asker in asking {
            if Instant::now() >= next_fetch_at {
                match self.fetch() {
                    Ok(fresh) => {
                        (next_fetch_at, failures) = (fresh.stale_at, 0);
                        token = Some(fresh);
                    }
                    Err(error) => {
                        failures += 1;
                        failure = format!("cannot get a token from {}: {error:#}", self.endpoint);
                        next_fetch_at = Instant::now() + self.backoff.after(failures);
                    }
                }
            }
            let usable =
                token.as_ref().filter(|it| failures == 0 || Instant::now() < it.expires_at);
            drop(asker.send(usable.map(|token| token.text.clone()).ok_or_else(|| failure.clone())));
        }
    }

    fn fetch(&self) -> Result<Token> {
        let asked_at = Instant::now();
        let (text, lifetime) = match &self.grant {
            Some(grant) => grant.redeem(&self.endpoint)?,
            None => {
                (encoding_rs::UTF_8.decode(&self.endpoint.get()?).0.trim().into(), Duration::ZERO)
            }
        };
        ensure!(message::is_token(&text), "the token is empty, or has spaces or odd characters");
        let stale_at = asked_at + lifetime.mul_f64(self.refresh_share);
        Ok(Token { text, stale_at, expires_at: asked_at + lifetime })
    }
}
