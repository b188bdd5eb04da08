//! Voters and learners that come and go.

use super::*;

#[test]
fn voters_are_added_and_removed_while_running() {
    for_seeds(5, async || {
        let mut cluster = Cluster::new(1);
        cluster.use_bootstrap_servers(0..1);
        [BOTH, "controller", "controller", "broker"]
            .iter()
            .enumerate()
            .for_each(|(id, it)| cluster.start(id, it));
        cluster.until_ready().await;
        let handle = &cluster.running[&3].0.handle;
        let code = |outcome: Result<(), crate::protocol::ApiError>| outcome.err().map(|it| it.code);
        let [first, second, third, broker] = [
            cluster.key(0).await,
            cluster.key(1).await,
            cluster.key(2).await,
            cluster.key(3).await,
        ];
        let invalid = Some(ResponseError::InvalidRequest);
        assert_eq!(code(handle.remove_voter(first).await), invalid);
        assert_eq!(code(handle.remove_voter(second).await), Some(ResponseError::VoterNotFound));
        assert_eq!(code(handle.add_voter(first).await), Some(ResponseError::DuplicateVoter));
        assert_eq!(code(handle.add_voter(broker).await), invalid);
        assert_eq!(code(handle.add_voter(VoterKey { directory: 1, ..second }).await), invalid);
        let added = futures::join!(handle.add_voter(second), handle.add_voter(third));
        assert_eq!((code(added.0), code(added.1)), (None, None));
        assert_eq!(cluster.leader().await, 0);
        assert_eq!(code(handle.remove_voter(first).await), None);
        assert_eq!(cluster.seated(Seat::Voter).await, [1, 2]);

        // The only bootstrap server is wiped, and must not found a cluster of its own.
        cluster.remove(0, "/data").await;
        cluster.use_bootstrap_servers(0..1);
        cluster.start(0, BOTH);
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn the_learner_of_an_unregistered_broker_is_dropped() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
        cluster.cut_power(3);
        sleep(5 * SECOND).await;
        assert_eq!(cluster.seated(Seat::Learner).await, [3]);
        cluster.any().handle.unregister_broker(NodeId(3)).await.unwrap();
        eventually("it is dropped", async || cluster.seated(Seat::Learner).await.is_empty()).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
    });
}
