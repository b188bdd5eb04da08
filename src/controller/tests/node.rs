//! A member of the quorum and a broker's life cycle, without shards or partitions' data.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;

use crate::config::BrokerConfig;
use crate::controller::{self, Arrival, Handle, LifeCycle};
use crate::metadata::{Endpoint, Image};
use crate::quorum::{Door, Doorman, Quorum};
use crate::raft::Address;
use crate::runtime::simulated::Machine;
use crate::runtime::{self, Listener, Signal, first, sleep};
use crate::storage::directory::Directories;

pub type Published = Rc<RefCell<Arc<Image>>>;

pub struct Node {
    pub handle: Handle,
    pub published: Published,
    pub stop: Rc<Signal>,
    is_ready: Rc<Cell<bool>>,
}

fn bind(port: u16) -> (Listener, Address) {
    let host = Machine::current().address();
    let listener = Listener::bind(SocketAddr::new(host, port), None, None).unwrap();
    let port = listener.local_address().unwrap().port();
    (listener, Address { host: host.to_string(), port })
}

impl Node {
    /// The future is the node's process. Publishing takes it a while.
    pub fn prepare(config: Arc<BrokerConfig>) -> (Self, impl Future<Output = Result<()>>) {
        let (handle, inbox) = controller::channel();
        let (published, stop, is_ready) = <(Published, Rc<Signal>, Rc<Cell<bool>>)>::default();
        let node = Self {
            handle: handle.clone(),
            published: published.clone(),
            stop: stop.clone(),
            is_ready: is_ready.clone(),
        };
        (node, async move {
            let directories = Directories::claim(&config).await?;
            let (listener, address) =
                config.quorum.listener.as_ref().map(|it| bind(it.port)).unzip();
            let door = Door {
                listener,
                tls: None,
                sasl: None,
                doorman: Rc::new(Doorman::new(&config)),
                connector: Default::default(),
                on_client: Rc::new(|_, _| panic!("no client calls")),
            };
            let advertised = address.map(|address| ("CONTROLLER".to_owned(), address));
            let (quorum, deliveries, taking_part) =
                Quorum::join(&config, &directories, door, advertised).await?;
            let serving = async {
                if !config.quorum.is_broker {
                    is_ready.set(true);
                    stop.wait().await;
                    return Ok(());
                }
                let (_for_clients, Address { host, port }) = bind(9092);
                let arrival = Arrival {
                    max_replicas: 1 << 20,
                    raft_id: directories.raft_id,
                    endpoints: vec![Endpoint { listener: "PLAINTEXT".into(), host, port }],
                    may_have_lost_data: false,
                    offline: Vec::new(),
                    lost: Vec::new(),
                };
                let image = || published.borrow().clone();
                let life_cycle =
                    LifeCycle::register(handle.clone(), config.clone(), arrival, image).await?;
                life_cycle.unfence().await?;
                is_ready.set(true);
                life_cycle.run(stop.wait()).await
            };
            let living = async {
                *published.borrow_mut() = handle.catch_up().await;
                let following = handle.follow(async |image| {
                    sleep(Duration::from_millis(1)).await;
                    *published.borrow_mut() = image;
                });
                first(serving, following).await?;
                quorum.retire().await;
                Ok(())
            };
            let controlling = controller::run(quorum.clone(), config.clone(), deliveries, inbox);
            first(taking_part.map(|ended| ended.map(drop)), first(controlling, living)).await
        })
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.get()
    }

    pub async fn until_ready(&self) {
        eventually("the node serves", async || self.is_ready()).await;
    }

    pub fn image(&self) -> Arc<Image> {
        self.published.borrow().clone()
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = runtime::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(runtime::now() < deadline, "it never came true that {what}");
        sleep(Duration::from_millis(5)).await;
    }
}
