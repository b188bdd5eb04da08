//! Renews a link's SASL session in the link's own frames, so that no message or call is lost to it.
//!
//! The node that dialed logs in again before the session ends. If it does not, or is refused, the
//! link closes.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use borsh::{BorshDeserialize, BorshSerialize};
use futures::StreamExt;
use futures::channel::mpsc::Receiver;
use futures::future::pending;

use super::links::Link;
use super::wire::Frame;
use crate::metadata::Image;
use crate::network::{Admitted, Presented, Stream};
use crate::runtime;
use crate::security::sasl::{Refusal, Step};

/// One message of a mechanism, in either direction.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct LoginStep {
    message: Vec<u8>,
    /// With the server's last.
    lifetime_ms: Option<u64>,
}

/// Returns only when the link must close.
pub async fn keep_logged_in(
    link: &Link,
    stream: &Stream,
    steps: Receiver<LoginStep>,
    image: impl Fn() -> Arc<Image>,
) -> io::Result<()> {
    let outcome = match (stream.admitted(), stream.presented()) {
        (Some(admitted), _) => Box::pin(check(link, admitted, steps, image)).await,
        (_, Some(presented)) => Box::pin(present(link, presented, steps)).await,
        _ => pending().await,
    };
    if let Err(error) = outcome {
        tracing::warn!("the session with node {} was not renewed: {error:#}", link.peer.node);
    }
    Err(ErrorKind::PermissionDenied.into())
}

async fn present(link: &Link, presented: &Presented, mut steps: Receiver<LoginStep>) -> Result<()> {
    while let Some(due) = presented.renew_at() {
        runtime::sleep_until(due).await;
        let (mut attempt, first_message) = presented.login.begin().await?;
        let mut next = Some(first_message);
        while let Some(message) = next {
            let began = runtime::now();
            link.send(&Frame::Login(LoginStep { message, lifetime_ms: None }));
            let answer = steps.next().await.context("the link has closed")?;
            next = attempt.answer(&answer.message)?;
            presented.note_session(began, answer.lifetime_ms.map(Duration::from_millis));
        }
    }
    pending().await
}

async fn check(
    link: &Link,
    admitted: &Admitted,
    mut steps: Receiver<LoginStep>,
    image: impl Fn() -> Arc<Image>,
) -> Result<()> {
    let refused = |refusal: Refusal| anyhow!(refusal.reason);
    let mut exchange = admitted.begin_renewal();
    while let Some(end) = admitted.expires_at() {
        let step =
            runtime::timeout_at(end, steps.next()).await.flatten().context("it has ended")?;
        let (message, lifetime) =
            match exchange.step(&step.message, image()).await.map_err(refused)? {
                Step::Challenge(challenge) => (challenge, None),
                Step::Done { last_message, identity, lifetime } => {
                    admitted.extend(&identity, lifetime).map_err(refused)?;
                    exchange = admitted.begin_renewal();
                    (last_message, lifetime)
                }
            };
        let lifetime_ms = lifetime.map(|lifetime| lifetime.as_millis() as u64);
        link.send(&Frame::Login(LoginStep { message, lifetime_ms }));
    }
    pending().await
}
