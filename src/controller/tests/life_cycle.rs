//! A broker's side of its membership. Times are the simulator's.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;

use super::cluster::{Cluster, registration};
use super::node::Node;
use super::*;
use crate::controller::submission::{Submission, decode, encode};
use crate::controller::{Arrival, Command, LifeCycle, channel};
use crate::quorum::Call;
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{self, sleep};
use crate::types::NodeId;

const SECOND: Duration = Duration::from_secs(1);

/// A controller with broker 2, which is always heard. Broker 1 is the one under test.
struct Stage {
    cluster: RefCell<Cluster>,
    reply_delay: Cell<Duration>,
}

impl Stage {
    fn new(controller_settings: &[(&str, &str)]) -> Rc<Self> {
        let mut cluster = Cluster::of(0, controller_settings);
        cluster.start(registration(2));
        let stage = Rc::new(Self { cluster: cluster.into(), reply_delay: Cell::default() });
        let ticking = stage.clone();
        runtime::spawn(async move {
            loop {
                sleep(SECOND / 4).await;
                ticking.cluster.borrow_mut().pass(250, &[2]);
            }
        });
        stage
    }

    /// Runs a broker with a new disk until `script`, which begins once it serves, tells it to stop.
    async fn live(
        self: &Rc<Self>,
        settings: &[(&str, &str)],
        script: impl Future<Output = ()>,
    ) -> Result<(), String> {
        let ((handle, mut inbox), stage) = (channel(), self.clone());
        runtime::spawn(async move {
            while let Some(
                Submission::Call(Call::Command { command, .. }, caller)
                | Submission::Heartbeat(Call::Command { command, .. }, caller),
            ) = inbox.0.next().await
            {
                let answer = stage.cluster.borrow_mut().ask(decode(&command).unwrap());
                let delay = stage.reply_delay.get();
                runtime::spawn(async move {
                    sleep(delay).await;
                    drop(caller.send(Ok(encode(&answer))));
                });
            }
        });
        let arrival = Arrival {
            max_replicas: 1 << 20,
            raft_id: runtime::random_u64(),
            endpoints: Vec::new(),
            may_have_lost_data: false,
            offline: Vec::new(),
            lost: Vec::new(),
        };
        let image = || Arc::new(self.cluster.borrow().image.clone());
        let living = async {
            let life_cycle = LifeCycle::register(handle, config(settings), arrival, image).await?;
            life_cycle.unfence().await?;
            life_cycle.run(script).await
        };
        living.await.map_err(|error| format!("{error:#}"))
    }

    fn fencings(&self) -> u32 {
        self.cluster.borrow().image.broker(NodeId(1)).unwrap().fencings
    }
}

#[test]
fn neither_slow_replies_nor_a_long_interval_of_its_own_cost_a_broker_its_session() {
    simulated::run(1, async || {
        let stage = Stage::new(&[("broker.session.timeout.ms", "1500")]);
        let slow =
            [("broker.heartbeat.interval.ms", "2000"), ("broker.session.timeout.ms", "9000")];
        let script = async {
            stage.reply_delay.set(20 * SECOND);
            sleep(60 * SECOND).await;
            assert_eq!(stage.fencings(), 0);
        };
        // No reply to its handover comes in time either, and it stops regardless.
        assert_eq!(runtime::timeout(65 * SECOND, stage.live(&slow, script)).await, Some(Ok(())));
    });
}

#[test]
fn a_fenced_broker_comes_back_and_hands_over_before_it_stops() {
    simulated::run(1, async || {
        let stage = Stage::new(&[]);
        let script = async {
            stage.cluster.borrow_mut().kill(&[1]);
            sleep(SECOND).await;
            assert_eq!(stage.cluster.borrow_mut().create(&[1, 2]), None);
            stage.cluster.borrow().expect(1, &[1, 2], &[]);
            let stage = stage.clone();
            runtime::spawn(async move {
                sleep(SECOND / 10).await;
                stage.cluster.borrow().expect(2, &[2], &[]);
                assert_eq!(stage.fencings(), 1);
            });
        };
        assert_eq!(stage.live(&[], script).await, Ok(()));
        assert_eq!(stage.fencings(), 2);
    });
}

#[test]
fn a_newcomer_outwaits_a_dead_holder_of_its_id_and_gives_up_on_a_live_one() {
    simulated::run(1, async || {
        let stage = Stage::new(&[]);
        stage.cluster.borrow_mut().start(registration(1));
        assert_eq!(stage.live(&[], async {}).await, Ok(()));
        let error = stage.live(&[("node.id", "2")], async {}).await.unwrap_err();
        assert!(error.contains("node.id=2 belongs to a broker that is running"), "{error}");
    });
}

#[test]
fn a_newcomer_does_not_take_a_stalled_controller_for_a_live_holder() {
    simulated::run(1, async || {
        let stage = Stage::new(&[("broker.session.timeout.ms", "60000")]);
        stage.cluster.borrow_mut().start(registration(1));
        stage.cluster.borrow_mut().pass(250, &[1]);
        stage.reply_delay.set(10 * SECOND);
        let living = stage.live(&[], async {});
        let recovering = async {
            sleep(65 * SECOND).await;
            stage.reply_delay.set(Duration::ZERO);
        };
        assert_eq!(futures::future::join(living, recovering).await.0, Ok(()));
    });
}

#[test]
fn a_broker_ends_when_it_is_unregistered_or_replaced() {
    simulated::run(1, async || {
        for (is_replaced, words) in [(false, "unregistered"), (true, "Another process")] {
            let stage = Stage::new(&[]);
            let script = async {
                stage.cluster.borrow_mut().kill(&[1]);
                stage.cluster.borrow_mut().ask(Command::Unregister { id: NodeId(1) });
                if is_replaced {
                    stage.cluster.borrow_mut().start(registration(1));
                }
                pending().await
            };
            let error =
                runtime::timeout(SECOND, stage.live(&[], script)).await.unwrap().unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    });
}

#[test]
fn a_single_broker_leads_ten_thousand_partitions_again_on_a_full_disk() {
    async fn start() -> Node {
        let (node, running) = Node::prepare(config(&[("log.dirs", "/data")]));
        runtime::spawn(async { running.await.unwrap() });
        node.until_ready().await;
        node
    }

    for topics in [1, 10_000] {
        simulated::run(1, async move || {
            let machine = Machine::add();
            let request = creating((0..topics).map(|it| topic(&format!("t{it}"), 10_000 / topics)));
            let mut creating =
                machine.start(async || drop(start().await.handle.create_topics(request).await));
            creating.exit().await.unwrap();
            machine.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
            for run in 1..=4 {
                machine.cut_power();
                let image = machine.start(async || start().await.image()).exit().await.unwrap();
                let partitions = image.topics().flat_map(|topic| &topic.partitions);
                let led = partitions.filter(|it| (it.leader.0, it.leader_epoch.0) == (1, 2 * run));
                assert_eq!(led.count(), 10_000);
            }
        });
    }
}
