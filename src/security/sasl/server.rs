//! The server's side: what a listener offers, and one client's way through a mechanism.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::oauth::Validator;
use super::oauth::message::Bearer;
use super::scram::messages::ClientFirst;
use super::scram::server::{Challenged, decoy};
use super::settings::Options;
use super::{Identity, Mechanism, Refusal, nonce, plain};
use crate::config::{BrokerConfig, ScopedSettings};
use crate::metadata::{Image, ScramCredential, ScramMechanism};
use crate::runtime;
use crate::security::{Principal, credentials, tokens};
use crate::types::limits::SCRAM_ITERATIONS;

/// What RFC 7628 has a server say. Clients parse it.
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

/// Who may log in on one listener.
pub struct Gate {
    /// As it was at the start.
    pub config: Arc<BrokerConfig>,
    offers: Vec<Offer>,
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
    /// The model for unknown users while there is no real one.
    made_up_credential: ScramCredential,
}

struct Offer {
    mechanism: Mechanism,
    check: Check,
    max_session: Option<Duration>,
}

enum Check {
    Plain(plain::Users),
    Scram(ScramMechanism),
    Bearer(Validator),
}

pub(super) fn enabled_mechanisms(settings: &ScopedSettings) -> Result<Vec<Mechanism>> {
    const SETTING: &str = "sasl.enabled.mechanisms";
    let names = settings.optional::<String>(SETTING).context("sasl.enabled.mechanisms is empty")?;
    names.split(',').map(|name| Mechanism::in_setting(SETTING, name)).collect()
}

impl Gate {
    pub async fn new(config: &Arc<BrokerConfig>, listener: &str) -> Result<Self> {
        let settings = config.of_listener(listener);
        let mut offers = Vec::new();
        let mechanisms = enabled_mechanisms(&settings)
            .with_context(|| format!("the listener {listener:?} cannot offer SASL"))?;
        for mechanism in mechanisms {
            offers.push(Offer::read(&settings, listener, mechanism).await.with_context(|| {
                format!("the listener {listener:?} cannot offer {}", mechanism.name())
            })?);
        }
        let noise = || nonce().into();
        Ok(Self {
            config: config.clone(),
            offers,
            max_frame_bytes: settings
                .optional("sasl.server.max.receive.size")
                .unwrap_or(usize::MAX),
            failure_delay: Duration::from_millis(
                settings.get("connection.failed.authentication.delay.ms"),
            ),
            made_up_credential: ScramCredential {
                salt: noise(),
                iterations: *SCRAM_ITERATIONS.start(),
                stored_key: noise(),
                server_key: noise(),
            },
        })
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = &'static str> {
        self.offers.iter().map(|offer| offer.mechanism.name())
    }

    /// `None` if no mechanism of this name is offered.
    pub fn begin(&self, mechanism: &str) -> Option<Exchange<'_>> {
        let offer = self.offers.iter().find(|offer| offer.mechanism.name() == mechanism)?;
        Some(Exchange { gate: self, offer, scram: None })
    }
}

impl Offer {
    async fn read(settings: &ScopedSettings, listener: &str, mechanism: Mechanism) -> Result<Self> {
        let options = Options::read(settings, Some(listener), mechanism)?;
        let check = match mechanism {
            Mechanism::Plain => {
                ensure!(
                    options.has_plain_module(),
                    "it has no users: give Kafka's PlainLoginModule, with user_NAME=\"password\", \
                     in listener.name.{}.plain.sasl.jaas.config or in a JAAS file",
                    listener.to_ascii_lowercase()
                );
                Check::Plain(plain::Users::listed_in(&options.entry))
            }
            Mechanism::Scram(scram) => Check::Scram(scram),
            Mechanism::OAuthBearer => {
                let validator = Validator::new(&options).await?;
                if validator.accepts_unsigned() {
                    tracing::warn!(
                        "the listener {listener:?} accepts unsigned tokens, so anyone can log in \
                         as any user"
                    );
                }
                Check::Bearer(validator)
            }
        };
        let max_session_ms =
            options.number::<i64>("connections.max.reauth.ms")?.filter(|&it| it > 0);
        let max_session = max_session_ms.map(|limit| Duration::from_millis(limit as u64));
        Ok(Self { mechanism, check, max_session })
    }
}

pub enum Step {
    Challenge(Vec<u8>),
    Done { last_message: Vec<u8>, identity: Identity, lifetime: Option<Duration> },
}

/// It ends with `Done` or with a refusal.
pub struct Exchange<'a> {
    gate: &'a Gate,
    offer: &'a Offer,
    scram: Option<ScramClaim>,
}

struct ScramClaim {
    challenged: Challenged,
    /// The name that was given, and whom it stands for. `None` for nobody.
    account: Option<(String, Identity)>,
}

impl Exchange<'_> {
    pub fn mechanism(&self) -> Mechanism {
        self.offer.mechanism
    }

    /// SCRAM's users and the delegation tokens are in `image`.
    pub async fn step(&mut self, message: &[u8], image: Arc<Image>) -> Result<Step, Refusal> {
        let (last_message, identity) = match (&self.offer.check, self.scram.take()) {
            (Check::Plain(users), _) => (Vec::new(), users.check(message)?),
            (Check::Bearer(validator), _) => {
                // An image must not be kept while a provider is waited for.
                drop(image);
                (Vec::new(), check_bearer(validator, message).await?)
            }
            (Check::Scram(scram), None) => return self.challenge(*scram, message, &image),
            (Check::Scram(_), Some(ScramClaim { challenged, account })) => {
                match (challenged.verify(message).map_err(Refusal::open)?, account) {
                    (Some(signature), Some((_, identity))) => (signature, identity),
                    (_, account) => {
                        let known_user = account.as_ref().map(|(name, _)| name.as_str());
                        return Err(Refusal::wrong_credentials(known_user));
                    }
                }
            }
        };
        // A lifetime of 0 would tell the client that there is no end.
        let rest =
            |expiry_ms: i64| expiry_ms.saturating_sub(runtime::wall_clock_ms()).max(1) as u64;
        let rest = identity.expiry_ms.map(rest).map(Duration::from_millis);
        let lifetime = rest.into_iter().chain(self.offer.max_session).min();
        Ok(Step::Done { last_message, identity, lifetime })
    }

    fn challenge(
        &mut self,
        mechanism: ScramMechanism,
        message: &[u8],
        image: &Image,
    ) -> Result<Step, Refusal> {
        let first = ClientFirst::parse(message).map_err(Refusal::open)?;
        let (name, config) = (&first.user, &self.gate.config);
        Refusal::unless_acting_as_itself(first.authorization_id.as_deref(), name)?;
        let (found, model) = if first.is_token {
            let found =
                tokens::find(image, config, name, runtime::wall_clock_ms()).and_then(|token| {
                    let identity = Identity {
                        principal: Principal::parse(&token.owner)?,
                        by_delegation_token: true,
                        expiry_ms: Some(token.expiry_ms),
                    };
                    Some((token.credential(mechanism).clone(), identity))
                });
            (found, image.credentials().tokens().next().map(|token| token.credential(mechanism)))
        } else {
            let found = credentials::of_user(image, config, name, mechanism);
            let found = found.map(|credential| (credential, Identity::user(name, None)));
            (found, image.credentials().first_of(mechanism))
        };
        // Made for a known user too, so that both take as long.
        let decoy = decoy(mechanism, model.unwrap_or(&self.gate.made_up_credential), name);
        let (credential, identity) = found.unzip();
        let nonce = nonce();
        let (challenged, challenge) =
            Challenged::new(mechanism, &first, credential.unwrap_or(decoy), &nonce);
        self.scram = Some(ScramClaim { challenged, account: identity.map(|it| (first.user, it)) });
        Ok(Step::Challenge(challenge))
    }
}

async fn check_bearer(validator: &Validator, message: &[u8]) -> Result<Identity, Refusal> {
    let bearer = Bearer::parse(message);
    let bearer = bearer.ok_or_else(|| Refusal::open("the OAUTHBEARER message is malformed"))?;
    let identity = validator.check(bearer.token).await.map_err(|flaw| Refusal {
        message: INVALID_TOKEN.to_owned(),
        reason: flaw.to_owned(),
        last_challenge: Some(INVALID_TOKEN.into()),
    })?;
    Refusal::unless_acting_as_itself(
        bearer.authorization_id.as_deref(),
        identity.principal.name(),
    )?;
    Ok(identity)
}
