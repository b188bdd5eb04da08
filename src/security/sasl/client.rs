//! The client's side, for links between nodes and for tools.

use anyhow::{Context, Result, bail, ensure};

use super::oauth::Tokens;
use super::oauth::message::ACKNOWLEDGEMENT;
use super::scram::client::{Introduced, Proven};
use super::server::enabled_mechanisms;
use super::settings::Options;
use super::{Mechanism, nonce, plain};
use crate::config::{BrokerConfig, ScopedSettings};

/// A mechanism, and what to log in with.
pub struct Login {
    pub mechanism: Mechanism,
    /// `None` on a node whose settings give none. That is no fault while it has no peer.
    credentials: Option<Credentials>,
}

enum Credentials {
    Password { user: String, password: String, is_delegation_token: bool },
    Bearer(Tokens),
}

impl Login {
    /// From a Kafka client's properties.
    pub async fn for_client(settings: &ScopedSettings) -> Result<Self> {
        const SETTING: &str = "sasl.mechanism";
        let name = settings.optional::<String>(SETTING);
        let mechanism = Mechanism::in_setting(SETTING, name.as_deref().unwrap_or("GSSAPI"))?;
        let login = Self::read(settings, None, mechanism).await?;
        login.credentials()?;
        Ok(login)
    }

    /// For the other nodes' listener of this name. `setting` names the mechanism. Unless it is set,
    /// that is the first which the listener offers, where Kafka would take Kerberos.
    pub async fn for_node(config: &BrokerConfig, listener: &str, setting: &str) -> Result<Self> {
        let settings = config.of_listener(listener);
        let reading = async {
            let mechanism = match settings.given(setting) {
                Some(name) => Mechanism::in_setting(setting, &name)?,
                None => enabled_mechanisms(&settings).with_context(|| format!("set {setting}"))?[0],
            };
            let has_listener = (config.listeners.iter().chain(&config.quorum.listener))
                .any(|own| own.name == listener);
            ensure!(
                !has_listener || enabled_mechanisms(&settings)?.contains(&mechanism),
                "{setting} is {}, which is not in its sasl.enabled.mechanisms",
                mechanism.name()
            );
            Self::read(&settings, Some(listener), mechanism).await
        };
        let failure = || format!("this node cannot log in to other nodes' listener {listener:?}");
        let login = reading.await.with_context(failure)?;
        if let Err(error) = login.credentials() {
            tracing::warn!("{}: {error}", failure());
        }
        Ok(login)
    }

    async fn read(
        settings: &ScopedSettings,
        listener: Option<&str>,
        mechanism: Mechanism,
    ) -> Result<Self> {
        let options = Options::read(settings, listener, mechanism)?;
        let credentials = if mechanism == Mechanism::OAuthBearer {
            Tokens::new(&options).await?.map(Credentials::Bearer)
        } else {
            let tokenauth = options.option("tokenauth").unwrap_or_default();
            let pair = options.option("username").zip(options.option("password"));
            pair.map(|(user, password)| Credentials::Password {
                user: user.to_owned(),
                password: password.to_owned(),
                is_delegation_token: tokenauth.eq_ignore_ascii_case("true"),
            })
        };
        Ok(Self { mechanism, credentials })
    }

    fn credentials(&self) -> Result<&Credentials> {
        self.credentials.as_ref().with_context(|| match self.mechanism {
            Mechanism::OAuthBearer => "sasl.oauthbearer.token.endpoint.url is not set".to_owned(),
            other => format!("sasl.jaas.config gives {} no username and password", other.name()),
        })
    }

    /// With the first message.
    pub async fn begin(&self) -> Result<(Attempt<'_>, Vec<u8>)> {
        let (stage, message) = match (self.credentials()?, self.mechanism) {
            (Credentials::Bearer(tokens), _) => (Stage::SentToken, tokens.first_message().await?),
            (
                Credentials::Password { user, password, is_delegation_token },
                Mechanism::Scram(mechanism),
            ) => {
                let nonce = nonce();
                let (client, message) =
                    Introduced::new(mechanism, user, *is_delegation_token, nonce);
                (Stage::Introduced(client, password), message)
            }
            (Credentials::Password { user, password, .. }, _) => {
                (Stage::SentPassword, plain::message(user, password))
            }
        };
        Ok((Attempt(stage), message))
    }
}

/// One login. Pure: it is handed each of the server's messages.
pub struct Attempt<'a>(Stage<'a>);

enum Stage<'a> {
    SentPassword,
    SentToken,
    TokenRefused,
    Introduced(Introduced, &'a str),
    Proven(Proven),
}

impl Attempt<'_> {
    /// The next message, or `None` when the login is complete.
    pub fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        let (stage, message) = match &self.0 {
            Stage::SentPassword => return Ok(None),
            Stage::SentToken if challenge.is_empty() => return Ok(None),
            Stage::SentToken => (Stage::TokenRefused, ACKNOWLEDGEMENT.to_vec()),
            Stage::TokenRefused => bail!("the token was refused"),
            Stage::Introduced(client, password) => {
                let (proven, message) = client.prove(password, challenge)?;
                (Stage::Proven(proven), message)
            }
            Stage::Proven(client) => return client.check_server(challenge).map(|()| None),
        };
        self.0 = stage;
        Ok(Some(message))
    }
}
