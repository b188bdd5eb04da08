//! Whoever passes for a follower could have records acknowledged that only the leader holds.

use harness::{Batch, requests};
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::{BrokerId, MetadataRequest};

use super::site::{OUTSIDE_PORT, PORT, eventually, on_sites};

/// That of a broker's first run.
const TRUE_EPOCH: i64 = 1;

#[test]
fn a_client_that_names_a_follower_does_not_raise_the_high_watermark() {
    on_sites(2, async |site| {
        site.append(0, 1).await;
        let leader = eventually("a leader", async || site.leader(0).await).await;
        let follower = 1 - leader;
        // The quorum goes with it, so it stays in the ISR.
        site.crash(follower);
        let produce = requests::produce("orders", [(0, Batch::of(["only here"]).encode())]);
        let appended = site.call(leader, 9, &produce.with_acks(1)).await.unwrap();
        assert_eq!(appended.responses[0].partition_responses[0].base_offset, 1);

        let metadata = site.call(leader, 12, &MetadataRequest::default().with_topics(None)).await;
        let mut at_the_end = requests::fetch("orders", [(0, 2)]);
        at_the_end.topics[0].topic_id = metadata.unwrap().topics[0].topic_id;
        let id = BrokerId(follower as i32);
        let watermark_after = async |port, epoch: Option<i64>| {
            let (version, claim) = match epoch {
                None => (12, at_the_end.clone().with_replica_id(id)),
                Some(epoch) => {
                    let state =
                        ReplicaState::default().with_replica_id(id).with_replica_epoch(epoch);
                    (17, at_the_end.clone().with_replica_state(state))
                }
            };
            site.call_on(leader, port, version, &claim).await.unwrap();
            let read = site.call(leader, 12, &requests::fetch("orders", [(0, 0)])).await.unwrap();
            read.responses[0].partitions[0].high_watermark
        };
        for epoch in [None, Some(-1), Some(TRUE_EPOCH + 1), Some(i64::MAX)] {
            for port in [PORT, OUTSIDE_PORT] {
                assert_eq!(watermark_after(port, epoch).await, 1, "epoch {epoch:?}, port {port}");
            }
        }
        assert_eq!(watermark_after(OUTSIDE_PORT, Some(TRUE_EPOCH)).await, 1);
        // The follower's own fetch differs from the last only in its listener.
        assert_eq!(watermark_after(PORT, Some(TRUE_EPOCH)).await, 2);
    });
}
