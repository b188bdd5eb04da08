//! What a quorum keeps through faults.

use super::*;

#[test]
fn a_dead_leader_is_replaced_and_fenced_without_waiting_for_its_session() {
    for_seeds(10, async || {
        let mut cluster = Cluster::formed(3).await;
        sleep(SECOND).await;
        let (leader, began) = (cluster.leader().await, runtime::now());
        cluster.cut_power(leader);
        let is_fenced = |node: &Node| node.image().broker(NodeId(leader as i32)).unwrap().fenced;
        eventually("it is fenced", async || cluster.nodes().all(is_fenced)).await;
        assert!(runtime::now() - began < config(&[]).broker_session_timeout);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn a_stopping_leader_hands_over_and_the_last_voter_stops_alone() {
    for_seeds(5, async || {
        let mut cluster = Cluster::formed(3).await;
        let before = cluster.describe().await;
        let leader = before.leader.0 as usize;
        cluster.running[&leader].0.stop.raise();
        assert_eq!(cluster.exit(leader).await, Ok(()));
        assert_eq!(cluster.describe().await.term, before.term + 1);
        for id in (0..3).filter(|&id| id != leader) {
            cluster.running[&id].0.stop.raise();
            assert_eq!(cluster.exit(id).await, Ok(()));
        }
    });
}

#[test]
fn without_a_majority_nothing_is_acknowledged() {
    for_seeds(4, async || {
        let mut cluster = Cluster::formed(3).await;
        let spared = random_u64() as usize % 3;
        (0..3).filter(|&id| id != spared).for_each(|id| cluster.cut_power(id));
        assert!(!cluster.create("t", 1).await);
        cluster.start((spared + 1) % 3, BOTH);
        cluster.until_ready().await;
        assert!(cluster.create("u", 1).await);
    });
}

#[test]
fn what_was_acknowledged_survives_power_cuts_and_wipes() {
    for_seeds(8, async || {
        let mut cluster = Cluster::formed(3).await;
        let mut acknowledged = Vec::new();
        for round in 0..12 {
            let (victim, name) = (random_u64() as usize % 3, format!("t{round}"));
            let machine = cluster.machines[victim];
            let cutting = async {
                sleep(Duration::from_micros(random_u64() % 20_000)).await;
                machine.cut_power();
            };
            let (is_created, ()) = futures::join!(cluster.create(&name, 1), cutting);
            acknowledged.extend(is_created.then_some(name));
            match random_u64() % 4 {
                0 => cluster.remove(victim, "/data").await,
                1 => (0..3).for_each(|id| cluster.cut_power(id)),
                _ => cluster.cut_power(victim),
            }
            for id in 0..3 {
                if !cluster.running.contains_key(&id) {
                    cluster.start(id, BOTH);
                }
            }
            cluster.until_ready().await;
            assert_eq!(cluster.seated(Seat::Voter).await, [0, 1, 2]);
            assert_eq!(cluster.describe().await.members.len(), 3);
            cluster.until_all_have(&acknowledged).await;
        }
        assert!(!acknowledged.is_empty());
    });
}

#[test]
fn those_behind_the_cut_log_get_a_snapshot() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.cut_power(2);
        cluster.describe().await;
        // Each entry takes two blocks of a file of 256, and the first makes the files grow.
        let names: Vec<_> = (0..600).map(|number| format!("t{number}")).collect();
        for (name, number) in names.iter().zip(0..) {
            assert!(cluster.create(name, if number == 0 { 10_000 } else { 1 }).await);
        }
        for id in 0..2 {
            let files =
                cluster.machines[id].with_disk(|disk| disk.list(Path::new("/data/metadata")));
            assert!(
                files.unwrap()[0].name.as_str() > "00000000000000000001.raft",
                "it was not cut"
            );
        }
        cluster.start(2, BOTH);
        cluster.start(3, "broker");
        cluster.until_ready().await;
        for id in [2, 3] {
            assert_eq!(cluster.running[&id].0.image().topics().count(), names.len());
            cluster.cut_power(id);
        }
        cluster.cut_power(0);
        cluster.start(2, BOTH);
        cluster.until_ready().await;
        cluster.until_all_have(&names).await;
    });
}

#[test]
fn a_broker_that_cannot_write_its_metadata_is_fenced_until_it_can() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
        let (disk, other) = (cluster.machines[3], &cluster.running[&0].0);
        disk.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
        for name in ["large", "larger", "largest"] {
            let request = creating([topic(name, 10_000).with_replication_factor(3)]);
            assert_eq!(errors(other.handle.create_topics(request).await), [None]);
        }
        let is_fenced = || other.image().broker(NodeId(3)).unwrap().fenced;
        eventually("it is fenced", async || is_fenced()).await;
        disk.with_disk(|disk| disk.set_capacity_bytes(None));
        eventually("it serves again", async || !is_fenced()).await;
    });
}

#[test]
fn a_seed_replays_exactly() {
    let trace = || {
        simulated::run(1, async || {
            let mut cluster = Cluster::formed(3).await;
            cluster.cut_power(cluster.leader().await);
            sleep(5 * SECOND).await;
            simulated::trace_hash()
        })
    };
    assert_eq!(trace(), trace());
}
