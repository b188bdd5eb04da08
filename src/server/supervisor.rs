//! Telling systemd how far the node has come, and that it is alive.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use futures::future::pending;
use sd_notify::NotifyState;
use tokio::sync::watch;

pub(super) use crate::http::Phase;
use crate::shard::Mailboxes;
use crate::{controller, runtime};

/// While the node starts, it asks at this interval for this much more time.
const STARTING_BEAT: Duration = Duration::from_secs(1);
const EXTENSION: Duration = Duration::from_secs(60);

/// So a shard may stall for three quarters of the watchdog's time without harm.
const BEATS_PER_WATCHDOG: u32 = 4;

/// The default one tells nobody.
#[derive(Default)]
pub struct Supervisor {
    is_present: bool,
    watchdog: Option<Duration>,
    phase: watch::Sender<Phase>,
    threads: OnceCell<(Mailboxes, controller::Handle)>,
    has_warned: Cell<bool>,
}

impl Supervisor {
    pub fn of_this_process() -> Self {
        Self {
            is_present: std::env::var_os("NOTIFY_SOCKET").is_some(),
            watchdog: sd_notify::watchdog_enabled().filter(|time| !time.is_zero()),
            ..Self::default()
        }
    }

    pub(super) fn enter(&self, phase: Phase) {
        use NotifyState::{Ready, Status, Stopping};
        // A start goes on for a while after a stop has been asked for.
        if *self.phase.borrow() == Phase::Stopping {
            return;
        }
        self.phase.send_replace(phase);
        self.notify(match phase {
            Phase::Opening => &[Status("Opening the data directories")],
            Phase::Joining => &[Status("Waiting for the metadata quorum")],
            Phase::Recovering => &[Status("Recovering the logs")],
            Phase::Registering => &[Status("Registering with the active controller")],
            Phase::Serving => &[Ready, Status("Serving")],
            Phase::Stopping => &[Stopping, Status("Handing over and closing the logs")],
        });
    }

    pub(super) fn phases(&self) -> watch::Receiver<Phase> {
        self.phase.subscribe()
    }

    /// From now on a sign of life takes all of these threads, and not just the calling one.
    pub(super) fn watch(&self, shards: &Mailboxes, controller: &controller::Handle) {
        self.threads.get_or_init(|| (shards.clone(), controller.clone()));
    }

    /// Gives signs of life until it is dropped. A stop gets no more time than the unit allows, so
    /// that a hung disk cannot keep the machine from shutting down.
    pub(super) async fn vouch<T>(&self) -> T {
        if !self.is_present {
            return pending().await;
        }
        let watchdog_beat = self.watchdog.map(|time| time / BEATS_PER_WATCHDOG);
        loop {
            if let Some((shards, controller)) = self.threads.get() {
                shards.progress_of_every_shard().await;
                if *self.phase.borrow() > Phase::Joining {
                    controller.progress().await;
                }
            }
            let beat = if *self.phase.borrow() < Phase::Serving {
                self.notify(&[NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32)]);
                watchdog_beat.map_or(STARTING_BEAT, |beat| beat.min(STARTING_BEAT))
            } else if let Some(beat) = watchdog_beat {
                self.notify(&[NotifyState::Watchdog]);
                beat
            } else {
                return pending().await;
            };
            runtime::sleep(beat).await;
        }
    }

    fn notify(&self, states: &[NotifyState]) {
        if self.is_present
            && let Err(error) = sd_notify::notify(states)
            && !self.has_warned.replace(true)
        {
            tracing::warn!("cannot reach systemd at NOTIFY_SOCKET: {error}");
        }
    }
}
