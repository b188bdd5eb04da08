//! The server's side of a SASL login, and of each renewal.
//!
//! A connection is served only after its login. Until then it has a deadline, a small buffer, and
//! three requests: ApiVersions, SaslHandshake and SaslAuthenticate. A renewal takes the connection
//! back for as long as it lasts, and cannot change who is logged in.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::login_frames::{LargeFrames, LoginFrames};
use super::{Closing, ClosingLog, Stream};
use crate::metadata::Image;
use crate::protocol::{BadRequest, Request};
use crate::runtime;
use crate::security::sasl::{Exchange, Gate, Identity, Mechanism, Refusal, Step};
use crate::types::NodeId;
use crate::types::limits::LOGIN_TIMEOUT_MS;

const LOGIN_TIMEOUT: Duration = Duration::from_millis(LOGIN_TIMEOUT_MS);

/// Longer ones would overflow a clock, and a century means "never" as well.
pub(super) const LONGEST_SESSION: Duration = Duration::from_hours(100 * 365 * 24);

/// Answers ApiVersions as the listener does after the login.
pub type Versions = fn(&Request, &Image, NodeId) -> Result<ApiVersionsResponse, BadRequest>;

/// The way in to a listener that has SASL.
pub struct Turnstile {
    gate: Gate,
    large_frames: LargeFrames,
}

/// A client that has logged in.
pub struct Admitted {
    turnstile: Arc<Turnstile>,
    mechanism: Mechanism,
    pub identity: Identity,
    expires_at: Cell<Option<Instant>>,
}

/// Why a login has ended without success.
struct Failure {
    closing: Closing,
    /// Sent after `connection.failed.authentication.delay.ms`, which passes without one too.
    last_reply: Option<Bytes>,
}

impl<T: Into<Closing>> From<T> for Failure {
    fn from(closing: T) -> Self {
        Self { closing: closing.into(), last_reply: None }
    }
}

impl Turnstile {
    pub fn new(gate: Gate) -> Self {
        Self { gate, large_frames: LargeFrames::default() }
    }

    /// Returns the stream with whatever was read past the login. A failure is logged.
    pub async fn admit(
        self: &Arc<Self>,
        mut stream: Stream,
        image: impl Fn() -> Arc<Image>,
        versions: Versions,
        log: &ClosingLog,
    ) -> Result<(Stream, BytesMut), Closing> {
        let (peer, mut received) =
            (stream.peer_address().map_err(|_| Closing::HungUp)?, BytesMut::new());
        let conversation = Conversation::new(self, &stream, &mut received, &image, None);
        match conversation.run(Some(versions)).await {
            Ok((mechanism, identity, lifetime)) => {
                let expires_at = Cell::new(lifetime.map(end_of));
                let admitted =
                    Admitted { turnstile: self.clone(), mechanism, identity, expires_at };
                stream.admitted = Some(Box::new(admitted));
                Ok((stream, received))
            }
            Err(closing) => {
                log.note(Some(peer), &closing);
                stream.close().await;
                Err(closing)
            }
        }
    }
}

fn end_of(lifetime: Duration) -> Instant {
    runtime::now() + lifetime.min(LONGEST_SESSION)
}

impl Admitted {
    /// Whether a request of this API begins a renewal. After the session's end nothing else may come.
    pub(super) fn is_renewed_by(&self, api_key: i16) -> Result<bool, Closing> {
        match self.expires_at.get() {
            Some(_) if api_key == ApiKey::SaslHandshake as i16 => Ok(true),
            _ => self.check_session().map(|()| false),
        }
    }

    pub(super) fn check_session(&self) -> Result<(), Closing> {
        match self.expires_at.get() {
            Some(end) if runtime::now() >= end => Err(Closing::SessionExpired),
            _ => Ok(()),
        }
    }

    /// `received` begins with the handshake.
    pub(super) async fn renew(
        &self,
        stream: &Stream,
        received: &mut BytesMut,
        image: &dyn Fn() -> Arc<Image>,
    ) -> Result<(), Closing> {
        let conversation = Conversation::new(&self.turnstile, stream, received, image, Some(self));
        conversation.run(None).await.map(drop)
    }

    /// Whether the login was checked against the metadata, and not against the settings.
    pub fn is_by_scram(&self) -> bool {
        matches!(self.mechanism, Mechanism::Scram(_))
    }

    pub fn expires_at(&self) -> Option<Instant> {
        self.expires_at.get()
    }

    /// For a renewal that travels in another protocol than Kafka's.
    pub fn begin_renewal(&self) -> Exchange<'_> {
        self.turnstile
            .gate
            .begin(self.mechanism.name())
            .expect("it has logged in by this mechanism")
    }

    /// Ends a renewal. A token's session may not become its owner's, which has more rights.
    pub fn extend(&self, identity: &Identity, lifetime: Option<Duration>) -> Result<(), Refusal> {
        if identity.principal != self.identity.principal
            || identity.by_delegation_token != self.identity.by_delegation_token
        {
            return Err(Refusal::open("a connection cannot change who is logged in"));
        }
        self.expires_at.set(lifetime.map(end_of));
        Ok(())
    }
}

type Outcome = (Mechanism, Identity, Option<Duration>);

struct Conversation<'a> {
    gate: &'a Gate,
    frames: LoginFrames<'a>,
    /// Taken by `run`.
    ousted: Option<UnboundedReceiver<()>>,
    image: &'a dyn Fn() -> Arc<Image>,
    renewed: Option<&'a Admitted>,
    /// The request that the next answer replies to. `None` after SaslHandshake v0, whose messages
    /// travel as bare frames.
    request: Option<Request>,
}

impl<'a> Conversation<'a> {
    fn new(
        Turnstile { gate, large_frames }: &'a Turnstile,
        stream: &'a Stream,
        received: &'a mut BytesMut,
        image: &'a dyn Fn() -> Arc<Image>,
        renewed: Option<&'a Admitted>,
    ) -> Self {
        let (ouster, ousted) = mpsc::unbounded();
        let frames = LoginFrames::new(stream, received, gate.max_frame_bytes, large_frames, ouster);
        Self { gate, frames, ousted: Some(ousted), image, renewed, request: None }
    }

    async fn run(mut self, versions: Option<Versions>) -> Result<Outcome, Closing> {
        let mut ousted = self.ousted.take().expect("it runs once");
        let conversing = runtime::first(self.converse(versions), async {
            ousted.next().await;
            Err(Closing::LoginsCrowded)
        });
        conversing.await
    }

    async fn converse(mut self, versions: Option<Versions>) -> Result<Outcome, Closing> {
        let conversing = async {
            let exchange = self.shake_hands(versions).await?;
            self.authenticate(exchange).await
        };
        let outcome = runtime::timeout(LOGIN_TIMEOUT, conversing).await;
        let Failure { closing, last_reply } = match outcome.ok_or(Closing::LoginTooSlow)? {
            Ok(outcome) => return Ok(outcome),
            Err(failure) => failure,
        };
        self.request = None;
        if matches!(closing, Closing::LoginFailed(_)) {
            runtime::sleep(self.gate.failure_delay).await;
        }
        if let Some(reply) = last_reply {
            runtime::timeout(LOGIN_TIMEOUT, self.frames.send(reply)).await;
        }
        Err(closing)
    }

    async fn shake_hands(
        &mut self,
        mut versions: Option<Versions>,
    ) -> Result<Exchange<'a>, Failure> {
        let request = loop {
            let request = self.frames.request().await?;
            match (request.api, versions) {
                (ApiKey::SaslHandshake, _) => break request,
                (ApiKey::ApiVersions, Some(answer)) => {
                    let response = answer(&request, &(self.image)(), self.gate.config.node_id)?;
                    versions = versions.filter(|_| response.error_code != 0);
                    self.frames.send(request.encode(&response)?).await?;
                }
                (api, _) => return Err(Closing::NotLoggedIn(api).into()),
            }
        };
        let wanted = request.decode::<SaslHandshakeRequest>()?.mechanism;
        let offered = self.gate.mechanisms().map(StrBytes::from_static_str);
        let response = SaslHandshakeResponse::default().with_mechanisms(offered.collect());
        let Some(exchange) = self.gate.begin(&wanted) else {
            let response = response.with_error_code(ResponseError::UnsupportedSaslMechanism.code());
            let shown = &wanted[..wanted.floor_char_boundary(32)];
            let closing = Closing::LoginFailed(format!("this listener does not offer {shown:?}"));
            return Err(Failure { closing, last_reply: Some(request.encode(&response)?) });
        };
        self.frames.send(request.encode(&response)?).await?;
        self.request = (request.version > 0).then_some(request);
        Ok(exchange)
    }

    async fn authenticate(&mut self, mut exchange: Exchange<'_>) -> Result<Outcome, Failure> {
        let mechanism = exchange.mechanism();
        let refusal = loop {
            let message = self.next_message().await?;
            if self.renewed.is_some_and(|before| before.mechanism != mechanism) {
                break Refusal::open("a connection cannot change its mechanism");
            }
            match exchange.step(&message, (self.image)()).await {
                Ok(Step::Challenge(challenge)) => self.answer(challenge, None).await?,
                Ok(Step::Done { last_message, identity, lifetime }) => {
                    if let Some(Err(refusal)) =
                        self.renewed.map(|it| it.extend(&identity, lifetime))
                    {
                        break refusal;
                    }
                    self.answer(last_message, lifetime).await?;
                    return Ok((mechanism, identity, lifetime));
                }
                Err(refusal) => break refusal,
            }
        };
        let Refusal { message, reason, last_challenge } = refusal;
        let closing = Closing::LoginFailed(format!("by {}, {reason}", mechanism.name()));
        // Some clients hang up or carry on instead, and the log needs the reason all the same.
        if let Some(challenge) = last_challenge
            && (self.answer(challenge, None).await.is_err() || self.next_message().await.is_err())
        {
            return Err(closing.into());
        }
        let response = SaslAuthenticateResponse::default()
            .with_error_code(ResponseError::SaslAuthenticationFailed.code())
            .with_error_message(Some(message.into()));
        let last_reply = self.request.as_ref().map(|request| request.encode(&response));
        Err(Failure { closing, last_reply: last_reply.transpose()? })
    }

    async fn next_message(&mut self) -> Result<Bytes, Failure> {
        if self.request.take().is_none() {
            return Ok(self.frames.bare().await?);
        }
        let request = self.frames.request().await?;
        if request.api == ApiKey::SaslAuthenticate {
            let message = request.decode::<SaslAuthenticateRequest>()?.auth_bytes;
            self.request = Some(request);
            return Ok(message);
        }
        let code = ResponseError::IllegalSaslState.code();
        let last_reply = match request.api {
            ApiKey::SaslHandshake => {
                Some(request.encode(&SaslHandshakeResponse::default().with_error_code(code))?)
            }
            ApiKey::ApiVersions => {
                Some(request.encode(&ApiVersionsResponse::default().with_error_code(code))?)
            }
            _ => None,
        };
        Err(Failure { closing: Closing::NotLoggedIn(request.api), last_reply })
    }

    async fn answer(&self, message: Vec<u8>, lifetime: Option<Duration>) -> Result<(), Closing> {
        let Some(request) = &self.request else {
            let size = (message.len() as u32).to_be_bytes();
            return self.frames.send([&size[..], &message].concat().into()).await;
        };
        let response = SaslAuthenticateResponse::default()
            .with_auth_bytes(message.into())
            .with_session_lifetime_ms(lifetime.map_or(0, |lifetime| lifetime.as_millis() as i64));
        self.frames.send(request.encode(&response)?).await
    }
}
