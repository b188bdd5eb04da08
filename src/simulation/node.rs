//! One process of the code that ships.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::ready;
use futures::{FutureExt, StreamExt};

use super::coverage::{HANDOVER, ends_with};
use super::history::{Invariant, Violation, require};
use super::plan::{between, one_in, pick, up_to_ms};
use super::stage::{PATIENCE, Stage, Trouble};
use crate::config::BrokerConfig;
use crate::runtime::simulated::{Machine, Process};
use crate::runtime::{self, sleep};
use crate::server;

pub struct Node {
    pub process: Process<()>,
    pub stop: Option<oneshot::Sender<()>>,
    pub exited: Rc<Cell<bool>>,
    pub trouble: Rc<Cell<Trouble>>,
    writes: mpsc::UnboundedReceiver<PathBuf>,
}

impl Node {
    /// An exit with an error is a violation until the trouble is as bad as `excuse`.
    pub fn start(
        stage: Rc<Stage>,
        machine: Machine,
        config: BrokerConfig,
        trouble: Rc<Cell<Trouble>>,
        excuse: Trouble,
        writes: mpsc::UnboundedReceiver<PathBuf>,
    ) -> Self {
        let (stop, stopped) = oneshot::channel();
        let exited = Rc::new(Cell::new(false));
        let (own_trouble, own_exited) = (trouble.clone(), exited.clone());
        let process = machine.start(async move || {
            let options = server::Options {
                storage: Some(stage.plan.tuning),
                supervisor: Default::default(),
                on_listening: |_, _| (),
            };
            let result = server::run(config, options, stopped.map(drop)).await;
            tracing::info!("the node exits with {result:?}");
            own_exited.set(true);
            if let Err(error) = result
                && own_trouble.get() < excuse
            {
                stage.violate(Invariant::NoFalseAlarm, format!("the node exited: {error:#}"));
            }
        });
        Self { process, stop: Some(stop), exited, trouble, writes }
    }

    pub async fn stop(&mut self) -> Result<(), Violation> {
        tracing::info!("a clean stop");
        require!(
            NoFalseAlarm,
            !self.exited.get() || self.stop.is_none() || self.trouble.get() > Trouble::None,
            "the node exited unasked"
        );
        self.stop = None;
        let exit = runtime::timeout(PATIENCE, self.process.exit()).await;
        require!(Converges, exit.is_some(), "the node does not stop");
        Ok(())
    }

    /// Waits for a random moment. Few of those fall inside a write, so half are aimed at one.
    pub async fn await_moment(&mut self, within_ms: usize) {
        if one_in(2) {
            return sleep(up_to_ms(within_ms)).await;
        }
        while self.writes.next().now_or_never().is_some() {}
        let ending = pick(&[".journal", ".journal", ".log", "index", ".raft", ".tmp", HANDOVER]);
        let writes = self.writes.by_ref().filter(|path| ready(ends_with(path, ending)));
        let mut writes =
            writes.skip(if ending == HANDOVER { 0 } else { between(0..=pick(&[1, 8, 30])) });
        runtime::timeout(Duration::from_millis(within_ms as u64), writes.next()).await;
        sleep(up_to_ms(1) / 3).await;
    }
}
