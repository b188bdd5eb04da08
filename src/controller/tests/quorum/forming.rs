//! How a quorum forms, and whom it refuses.

use super::*;

#[test]
fn a_cluster_forms_only_when_every_voter_answers() {
    for_seeds(8, async || {
        let voters = [3, 5][random_u64() as usize % 2];
        let mut cluster = Cluster::new(voters);
        if random_u64().is_multiple_of(2) {
            cluster.use_bootstrap_servers(0..voters);
        }
        let late = random_u64() as usize % voters;
        (0..voters).filter(|&id| id != late).for_each(|id| cluster.start(id, "controller"));
        cluster.start(voters, "broker");
        sleep(5 * SECOND).await;
        assert!(!cluster.nodes().any(Node::is_ready));
        cluster.start(late, BOTH);
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
        assert_eq!(cluster.seated(Seat::Voter).await, Vec::from_iter(0..voters as i32));
        assert_eq!(cluster.seated(Seat::Learner).await, [voters as i32]);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn crashes_and_a_wipe_during_formation_leave_one_cluster() {
    for_seeds(30, async || {
        let mut cluster = Cluster::new(3);
        (0..3).for_each(|id| cluster.start(id, "controller"));
        for _ in 0..4 {
            sleep(Duration::from_millis(random_u64() % 150)).await;
            let id = random_u64() as usize % 3;
            cluster.cut_power(id);
            cluster.start(id, "controller");
        }
        cluster.remove(0, "/data").await;
        cluster.start(0, "controller");
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
    });
}

#[test]
fn wiped_voters_neither_form_a_cluster_nor_make_a_majority() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.cut_power(2);
        for id in 0..2 {
            cluster.remove(id, "/data").await;
        }
        (0..2).for_each(|id| cluster.start(id, BOTH));
        sleep(5 * SECOND).await;
        cluster.start(2, BOTH);
        sleep(10 * SECOND).await;
        assert!(!cluster.nodes().any(Node::is_ready));
    });
}

#[test]
fn a_wiped_seed_that_founds_a_cluster_of_its_own_does_not_stop_the_others() {
    for_seeds(2, async || {
        let mut cluster = Cluster::new(3);
        cluster.use_bootstrap_servers(0..1);
        for id in 0..3 {
            cluster.start(id, BOTH);
            cluster.until_ready().await;
            if id > 0 {
                cluster.any().handle.add_voter(cluster.key(id).await).await.unwrap();
            }
        }
        cluster.remove(0, "/data").await;
        sleep(5 * SECOND).await;
        (1..3).for_each(|id| cluster.machines[id].pause(SECOND));
        cluster.start(0, BOTH);
        sleep(10 * SECOND).await;
        assert_eq!(cluster.cluster_ids().len(), 2);
        let _stranger = cluster.running.remove(&0);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn strangers_duplicates_and_half_wiped_nodes_are_refused() {
    for_seeds(3, async || {
        let mut cluster = Cluster::formed(3).await;
        let members = async |cluster: &Cluster| {
            cluster.describe().await.members.into_iter().map(|it| it.0).collect::<Vec<_>>()
        };
        let before = members(&cluster).await;
        for id in 0..3 {
            cluster.start_as(3, id, BOTH);
            let refusal = cluster.exit(3).await.unwrap_err();
            assert!(refusal.contains("belongs to another node that is running"), "{refusal}");
            cluster.remove(3, "/data").await;
        }

        let ours = std::mem::take(&mut cluster.controllers.1);
        cluster.start(4, BOTH);
        cluster.until_ready().await;
        cluster.cut_power(4);
        cluster.controllers.1 = ours;
        cluster.start(4, BOTH);
        let refusal = cluster.exit(4).await.unwrap_err();
        assert!(refusal.contains(cluster.any().image().cluster_id()), "{refusal}");
        assert_eq!(members(&cluster).await, before);

        cluster.remove(0, "/data/metadata").await;
        cluster.start(0, BOTH);
        assert!(cluster.exit(0).await.unwrap_err().contains("is missing"));
    });
}
