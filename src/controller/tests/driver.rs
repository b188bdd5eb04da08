//! The whole controller on a simulated disk.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::node::{Node, Published};
use super::*;
use crate::controller::Handle;
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{self, random_u64, sleep};
use crate::types::ProducerId;

/// A quorum of one, in this process.
async fn start() -> (Handle, Published) {
    let (node, running) = Node::prepare(config(&[("log.dirs", "/data")]));
    runtime::spawn(async { running.await.unwrap() });
    node.until_ready().await;
    (node.handle, node.published)
}

#[derive(Default)]
struct Acknowledged {
    created: BTreeSet<String>,
    deleted: Vec<TopicId>,
    producer_ids: BTreeSet<ProducerId>,
}

/// Topics are created and deleted in pairs, which no crash may split.
async fn check_and_change(acknowledged: Rc<RefCell<Acknowledged>>) {
    let (handle, published) = start().await;
    let image = published.borrow().clone();
    assert!(image.topics().count().is_multiple_of(2), "half a request was applied");
    assert!(acknowledged.borrow().created.iter().all(|name| image.topic(name).is_some()));
    assert!(acknowledged.borrow().deleted.iter().all(|&id| image.was_deleted(id)));
    loop {
        for id in join_all([(); 3].map(|()| handle.allocate_producer_id())).await {
            assert!(acknowledged.borrow_mut().producer_ids.insert(id.unwrap()), "an id came twice");
        }
        let pair = [random_u64(), random_u64()].map(|number| format!("t{number}"));
        let outcomes = handle.create_topics(creating(pair.iter().map(|it| topic(it, 3)))).await;
        assert_eq!(errors(outcomes), [None, None]);
        let id = published.borrow().topic(&pair[0]).expect("the reply overtook the image").id;
        if random_u64().is_multiple_of(2) {
            acknowledged.borrow_mut().created.extend(pair);
        } else {
            let outcomes = handle.delete_topics(vec![(None, id), by_name(&pair[1])]).await;
            assert_eq!(errors(outcomes), [None, None]);
            acknowledged.borrow_mut().deleted.push(id);
        }
    }
}

#[test]
fn what_was_acknowledged_survives_power_cuts() {
    let mut most_deleted = 0;
    for seed in 0..20 {
        most_deleted = most_deleted.max(simulated::run(seed, async || {
            let machine = Machine::add();
            let acknowledged = Rc::<RefCell<Acknowledged>>::default();
            for _ in 0..10 {
                let shared = acknowledged.clone();
                machine.start(async || check_and_change(shared).await);
                sleep(Duration::from_micros(random_u64() % (4000 << (random_u64() % 10)))).await;
                machine.cut_power();
            }
            acknowledged.borrow().deleted.len()
        }));
    }
    assert!(most_deleted > 100, "no run was long enough to cut the log");
}

#[test]
fn on_a_full_disk_it_starts_and_deletes_and_refuses_the_rest() {
    async fn create_many(handle: &Handle, round: usize) -> Option<ResponseError> {
        let topics = (0..100).map(|index| topic(&format!("{round}-{index}"), 10));
        errors(handle.create_topics(creating(topics)).await)[0]
    }

    simulated::run(1, async || {
        let machine = Machine::add();
        let mut filling = machine.start(async move || {
            let (handle, published) = start().await;
            machine.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
            for round in 0..100 {
                if let Some(error) = create_many(&handle, round).await {
                    assert_eq!(error, ResponseError::KafkaStorageError);
                    assert_eq!(published.borrow().topics().count(), round * 100);
                    return round;
                }
            }
            panic!("the log never ran out of room");
        });
        let rounds = filling.exit().await.unwrap();
        for round in 0..rounds {
            machine.cut_power();
            let mut deleting = machine.start(async move || {
                let (handle, published) = start().await;
                assert_eq!(published.borrow().topics().count(), (rounds - round) * 100);
                handle.allocate_producer_id().await.unwrap();
                let names: Vec<_> = (0..100).map(|it| by_name(&format!("{round}-{it}"))).collect();
                // The first round has more entries than the reserve holds without a cut.
                for some in names.chunks(if round == 0 { 1 } else { 100 }) {
                    assert!(
                        errors(handle.delete_topics(some.into()).await).iter().all(Option::is_none)
                    );
                }
            });
            deleting.exit().await.unwrap();
        }
        machine.cut_power();
        let mut creating_again = machine.start(async || create_many(&start().await.0, 0).await);
        assert_eq!(creating_again.exit().await, Some(None));
    });
}
