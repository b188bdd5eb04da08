//! Questions to other brokers. A question leaves at once while there is a connection to spare, and
//! those that have to wait for one share a request.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::channel::oneshot;
use kafka_protocol::protocol::Request;

use crate::network::Client;
use crate::runtime;
use crate::shard::Shard;
use crate::types::{BrokerEpoch, NodeId};

/// From one shard to one broker, for one kind of question.
const MAX_CONNECTIONS: usize = 8;

/// A request takes no further question once it is about this large.
const REQUEST_BYTES: usize = 128 << 10;

/// A connection that has rested longer is not trusted to be open still.
const MAX_REST: Duration = Duration::from_secs(30);

pub trait Question: Sized + 'static {
    type Request: Request;
    type Answer;

    const VERSION: i16;

    fn size_bytes(&self) -> usize;

    fn request(questions: Vec<Self>) -> Self::Request;

    /// In the order of the questions.
    fn answers(response: <Self::Request as Request>::Response) -> Vec<Self::Answer>;
}

/// An attachment of the shard. Each question has a request or a transaction waiting for it, and
/// their limits bound the queues.
pub struct Peers<Q: Question>(RefCell<BTreeMap<NodeId, Rc<Link<Q>>>>);

impl<Q: Question> Default for Peers<Q> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

/// To one run of a broker.
struct Link<Q: Question> {
    node: NodeId,
    run: BrokerEpoch,
    waiting: RefCell<VecDeque<(Q, oneshot::Sender<Q::Answer>)>>,
    resting: RefCell<Vec<(Client, Instant)>>,
    senders: Cell<usize>,
}

/// `None` if no answer comes. The question may have had its effect all the same.
pub async fn ask<Q: Question>(shard: &Rc<Shard>, node: NodeId, question: Q) -> Option<Q::Answer> {
    let run = shard.image().broker(node)?.epoch;
    let link = {
        let mut links = shard.attachment::<Peers<Q>>().0.borrow_mut();
        if links.get(&node).is_none_or(|link| link.run != run) {
            let (waiting, resting, senders) = Default::default();
            links.insert(node, Rc::new(Link { node, run, waiting, resting, senders }));
        }
        links[&node].clone()
    };
    let (sender, answer) = oneshot::channel();
    link.waiting.borrow_mut().push_back((question, sender));
    if link.senders.get() < MAX_CONNECTIONS {
        link.senders.update(|count| count + 1);
        runtime::spawn(link.send_all(shard.clone()));
    }
    answer.await.ok()
}

impl<Q: Question> Link<Q> {
    async fn send_all(self: Rc<Self>, shard: Rc<Shard>) {
        loop {
            let (questions, askers) = self.take_waiting();
            if questions.is_empty() {
                return self.senders.update(|count| count - 1);
            }
            match runtime::first(self.exchange(&shard, questions), self.departure(&shard)).await {
                Ok(answers) => {
                    askers.into_iter().zip(answers).for_each(|(to, answer)| drop(to.send(answer)));
                }
                Err(error) => {
                    tracing::debug!("broker {} did not answer: {error:#}", self.node);
                    self.resting.take();
                }
            }
        }
    }

    fn take_waiting(&self) -> (Vec<Q>, Vec<oneshot::Sender<Q::Answer>>) {
        let (mut waiting, mut bytes) = (self.waiting.borrow_mut(), 0);
        let taken = std::iter::from_fn(|| {
            let next = waiting.pop_front_if(|_| bytes < REQUEST_BYTES)?;
            bytes += if next.1.is_canceled() { 0 } else { next.0.size_bytes() };
            Some(next)
        });
        taken.filter(|(_, asker)| !asker.is_canceled()).unzip()
    }

    async fn exchange(&self, shard: &Shard, questions: Vec<Q>) -> Result<Vec<Q::Answer>> {
        let now = runtime::now();
        self.resting.borrow_mut().retain(|&(_, since)| now - since < MAX_REST);
        let rested = self.resting.borrow_mut().pop();
        let mut client = match rested {
            Some((client, _)) => client,
            None => self.connect(shard).await?,
        };
        let count = questions.len();
        client.send(Q::VERSION, &Q::request(questions)).await?;
        client.reply_begins(Duration::ZERO).await?;
        let answers = Q::answers(client.receive::<Q::Request>(Q::VERSION).await?);
        ensure!(answers.len() == count, "it answered other questions");
        self.resting.borrow_mut().push((client, now));
        Ok(answers)
    }

    async fn connect(&self, shard: &Shard) -> Result<Client> {
        let (image, config) = (shard.image(), shard.config());
        let endpoint =
            image.broker(self.node).and_then(|it| it.endpoint(&config.inter_broker_listener));
        let endpoint = endpoint.context("it has no listener for brokers")?;
        Client::connect(&shard.transport().to_brokers, &endpoint.host, endpoint.port).await
    }

    /// A broker that hangs is fenced long before its connection times out.
    async fn departure<T>(&self, shard: &Shard) -> Result<T> {
        while shard.image().broker(self.node).is_some_and(|it| it.epoch == self.run && !it.fenced) {
            shard.next_update().await;
        }
        Err(anyhow!("it has been fenced"))
    }
}
