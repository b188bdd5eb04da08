//! The open connections to other members.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::anyhow;
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};

use super::Quorum;
use super::calls::{Call, Reply};
use super::door::Host;
use super::renewal::{LoginStep, keep_logged_in};
use super::wire::{Frame, Greeting, Line, with_length};
use crate::metadata::Image;
use crate::raft::{ELECTION_TICKS, Identity, RaftId};
use crate::runtime::{self, Signal, first};
use crate::types::limits::MAX_QUORUM_FRAME_BYTES;

const PING_TICKS: usize = 3;

/// A link is closed after this much silence. Time is counted in ticks, so that a process which was
/// held up does not blame its peers.
const SILENCE_TICKS: usize = 3 * ELECTION_TICKS;

pub struct Link {
    pub peer: Identity,
    pub run: u64,
    pub age_ticks: Cell<usize>,
    pub silent_ticks: Cell<usize>,
    /// If another process holds the peer's `node.id`: this link's age when that was first heard.
    pub holder_first_heard: Cell<Option<usize>>,
    /// Raft's window and the callers' timeouts bound it.
    outgoing: mpsc::UnboundedSender<[Bytes; 2]>,
    login_steps: RefCell<mpsc::Sender<LoginStep>>,
    calls: RefCell<BTreeMap<u64, oneshot::Sender<Reply>>>,
    calls_made: Cell<u64>,
    has_been_ignored: Cell<bool>,
    closing: Signal,
}

impl Link {
    pub fn send(&self, frame: &Frame) {
        drop(self.outgoing.unbounded_send(with_length(frame)));
    }

    pub async fn call(&self, call: Call) -> Reply {
        let (sender, receiver) = oneshot::channel();
        let number = self.calls_made.replace(self.calls_made.get() + 1);
        self.calls.borrow_mut().insert(number, sender);
        self.send(&Frame::Call { number, call });
        receiver.await.unwrap_or(Reply::Unknown)
    }

    pub fn is_lively(&self) -> bool {
        self.silent_ticks.get() < ELECTION_TICKS
    }
}

/// By peer, and then by age. Two voters have two, since each dials the other.
#[derive(Default)]
pub struct Links {
    open: RefCell<BTreeMap<(RaftId, u64), Rc<Link>>>,
    opened: Cell<u64>,
}

impl Links {
    /// The oldest, so that a copy of a running node cannot speak for it.
    pub fn to(&self, id: RaftId) -> Option<Rc<Link>> {
        self.open.borrow().range((id, 0)..=(id, u64::MAX)).next().map(|(_, link)| link.clone())
    }

    pub fn is_lively(&self, id: RaftId) -> bool {
        self.to(id).is_some_and(|link| link.is_lively())
    }

    pub fn all(&self) -> Vec<Rc<Link>> {
        self.open.borrow().values().cloned().collect()
    }
}

impl Host for Quorum {
    fn image(&self) -> Arc<Image> {
        self.raft.node().state().clone()
    }

    fn has_caught_up(&self) -> bool {
        self.has_caught_up.get()
    }

    fn greeting(&self) -> Greeting {
        let node = self.raft.node();
        Greeting { charter: Some(node.members().charter.clone()), ..self.own.clone() }
    }

    async fn receive(self: Rc<Self>, line: Line, peer: Greeting) {
        let Some(charter) = &peer.charter else { return };
        if charter.cluster_id == self.cluster_id {
            self.keep_link(line, peer).await;
        } else if self.last_stranger.replace(peer.run) != peer.run {
            tracing::warn!(
                "refused node {}, which belongs to the cluster {:?} and not to {:?}",
                peer.identity.node,
                charter.cluster_id,
                self.cluster_id
            );
        }
    }
}

impl Quorum {
    /// Returns when the link has closed.
    pub(super) async fn keep_link(self: &Rc<Self>, mut line: Line, peer: Greeting) {
        if peer.run == self.own.run {
            return;
        }
        let (outgoing, mut unsent) = mpsc::unbounded();
        let (login_steps, unread_steps) = mpsc::channel(1);
        let (age_ticks, silent_ticks, calls, calls_made, has_been_ignored, closing) =
            Default::default();
        let Greeting { identity: peer, run, .. } = peer;
        let link = Rc::new(Link {
            peer,
            run,
            age_ticks,
            silent_ticks,
            holder_first_heard: Cell::new(None),
            outgoing,
            login_steps: RefCell::new(login_steps),
            calls,
            calls_made,
            has_been_ignored,
            closing,
        });
        let key = (link.peer.id, self.links.opened.replace(self.links.opened.get() + 1));
        self.links.open.borrow_mut().insert(key, link.clone());
        self.raft.changes.announce();
        self.ping(&link);
        self.tend_seats();

        let socket = line.socket.clone();
        let sending = async {
            while let Some(frame) = unsent.next().await {
                socket.send(frame.into()).await?;
            }
            Ok(())
        };
        let reading = async {
            loop {
                let frame = line.read(MAX_QUORUM_FRAME_BYTES, &|| link.silent_ticks.set(0)).await?;
                self.handle(&link, borsh::from_slice(&frame)?);
            }
        };
        let closing = async {
            link.closing.wait().await;
            io::Result::Err(io::ErrorKind::TimedOut.into())
        };
        let closing = first(closing, keep_logged_in(&link, &socket, unread_steps, || self.image()));
        if let Err(error) = first(first(reading, sending), closing).await {
            tracing::debug!("the link to node {} has closed: {error}", link.peer.node);
        }
        socket.shut_down();
        self.links.open.borrow_mut().remove(&key);
        link.calls.take();
        self.raft.update(|node| node.note_unreachable(link.peer.id));
        self.raft.changes.announce();
    }

    fn handle(self: &Rc<Self>, link: &Rc<Link>, frame: Frame) {
        let from = link.peer.id;
        match frame {
            Frame::Raft(message) => {
                let is_genuine = from != self.own.identity.id
                    && self.links.to(from).is_some_and(|oldest| oldest.run == link.run);
                if !is_genuine {
                    link.has_been_ignored.set(true);
                } else if link.has_been_ignored.get() {
                    // Its sender has to learn that messages were lost.
                    link.closing.raise();
                } else if let Err(error) = self.raft.update(|node| node.receive(from, message)) {
                    self.raft.fail(error);
                }
            }
            Frame::Ping { leader } => leader.into_iter().for_each(|it| self.dial(it)),
            Frame::Call { number, call } => {
                let (quorum, link) = (self.clone(), link.clone());
                runtime::spawn(async move {
                    link.send(&Frame::Reply { number, reply: quorum.serve(call).await });
                });
            }
            Frame::Reply { number, reply } => {
                let caller = link.calls.borrow_mut().remove(&number);
                drop(caller.map(|caller| caller.send(reply)));
            }
            Frame::Login(step) => drop(link.login_steps.borrow_mut().try_send(step)),
            Frame::Duplicate => self.raft.fail(anyhow!(
                "node.id {} belongs to another node that is running in this cluster. Give this \
                 one another node.id and empty data directories",
                self.own.identity.node
            )),
        }
    }

    fn ping(&self, link: &Link) {
        let node = self.raft.node();
        let leader = node.leader().and_then(|id| node.members().get(id)?.identity.address());
        link.send(&Frame::Ping { leader: leader.filter(|_| !node.is_leader()).cloned() });
    }

    pub(super) fn tick_links(&self) {
        for link in self.links.all() {
            link.age_ticks.update(|ticks| ticks + 1);
            link.silent_ticks.update(|ticks| ticks + 1);
            if link.silent_ticks.get() > SILENCE_TICKS {
                link.closing.raise();
            } else if link.age_ticks.get().is_multiple_of(PING_TICKS) {
                self.ping(&link);
                link.calls.borrow_mut().retain(|_, caller| !caller.is_canceled());
            }
        }
    }
}
