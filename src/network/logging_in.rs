//! The client's side of a SASL login, and of each renewal.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::{Request, StrBytes};

use super::turnstile::LONGEST_SESSION;
use super::{Client, Stream};
use crate::runtime;
use crate::security::sasl::Login;

/// The first that have SaslAuthenticate and a session's lifetime.
const VERSION: i16 = 1;

/// The share of a session's life after which it is renewed. The rest is for requests on their way.
const RENEWAL_SHARE: f64 = 0.85;

/// The login of a connection that this side has opened.
pub struct Presented {
    pub login: Arc<Login>,
    renew_at: Cell<Option<Instant>>,
}

impl Presented {
    pub fn renew_at(&self) -> Option<Instant> {
        self.renew_at.get()
    }

    /// `began` is when the message was sent that the server answered with this lifetime.
    pub fn note_session(&self, began: Instant, lifetime: Option<Duration>) {
        self.renew_at
            .set(lifetime.map(|it| began + it.min(LONGEST_SESSION).mul_f64(RENEWAL_SHARE)));
    }
}

pub(super) async fn log_in(mut stream: Stream, login: &Arc<Login>) -> Result<Stream> {
    stream.presented =
        Some(Box::new(Presented { login: login.clone(), renew_at: Cell::default() }));
    let mut client = Client::over(stream);
    client.log_in().await?;
    Ok(client.stream)
}

impl Client {
    pub(super) fn must_log_in_again(&self) -> bool {
        self.stream.presented().and_then(Presented::renew_at).is_some_and(|at| runtime::now() >= at)
    }

    pub(super) async fn log_in(&mut self) -> Result<()> {
        let Some(login) = self.stream.presented().map(|it| it.login.clone()) else { return Ok(()) };
        let failure = || format!("the login by {} failed", login.mechanism.name());
        let (began, lifetime) = self.converse(&login).await.with_context(failure)?;
        self.stream.presented().inspect(|it| it.note_session(began, lifetime));
        Ok(())
    }

    async fn converse(&mut self, login: &Login) -> Result<(Instant, Option<Duration>)> {
        let (mut attempt, mut message) = login.begin().await?;
        let name = StrBytes::from_static_str(login.mechanism.name());
        let response = self.ask(&SaslHandshakeRequest::default().with_mechanism(name)).await?;
        match ResponseError::try_from_code(response.error_code) {
            None => {}
            Some(ResponseError::UnsupportedSaslMechanism) => {
                bail!("the listener offers only {:?}", response.mechanisms)
            }
            Some(ResponseError::IllegalSaslState) => bail!("the listener does not expect SASL"),
            Some(error) => bail!(error),
        }
        loop {
            let began = runtime::now();
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            let response = self.ask(&request).await?;
            let reason = response.error_message.unwrap_or_default();
            ensure!(response.error_code == 0, "it says {:?}", reason.as_str());
            match attempt.answer(&response.auth_bytes)? {
                Some(next) => message = next,
                None => {
                    let lifetime_ms = u64::try_from(response.session_lifetime_ms).ok();
                    return Ok((
                        began,
                        lifetime_ms.filter(|&it| it > 0).map(Duration::from_millis),
                    ));
                }
            }
        }
    }

    async fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.write(VERSION, request).await?;
        self.reply_begins(Duration::ZERO).await?;
        self.receive::<R>(VERSION).await
    }
}
