//! Replicas are spread over racks, and consumers read from their own.

use anyhow::Result;
use harness::Cluster;
use harness::Role::{Broker, Combined};
use harness::commands::{assert_says, kcat, send, tool};

use crate::{BINARY, THREE_COMBINED, topics};

#[test]
fn every_partition_spans_the_racks() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, &[Combined, Broker, Broker, Broker])?;
    let rack = |id: i32| if id <= 2 { "east" } else { "west" };
    (1..=4).for_each(|id| cluster.set_on(id, "broker.rack", rack(id)));
    cluster.start_all()?;
    tool(
        &cluster,
        "kafka-topics @ --create --topic orders --partitions 12 --replication-factor 2",
    )?;

    let partitions = cluster.await_in_sync("orders")?;
    for partition in &partitions {
        assert_ne!(rack(partition.replicas[0]), rack(partition.replicas[1]), "{partitions:?}");
    }
    for id in 1..=4 {
        let preferred = partitions.iter().filter(|partition| partition.replicas[0] == id);
        assert_eq!(preferred.count(), 3, "{partitions:?}");
    }
    Ok(())
}

#[test]
fn a_consumer_is_served_by_the_replica_in_its_rack() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    cluster.set("replica.selector.class", selector);
    (1..=3).for_each(|id| cluster.set_on(id, "broker.rack", format!("rack-{id}")));
    cluster.start_all()?;
    topics::create(&mut cluster, "orders", &[&[1, 2, 3]])?;
    send(&cluster, "-t orders", "nearby")?;

    let assert_served = |cluster: &Cluster, rack: &str, broker: i32| {
        let record = kcat(cluster, &format!("-C -q -J -c 1 -t orders -X client.rack={rack}"))?;
        assert_says(record, &[&format!(r#""broker":{broker},"#), r#""payload":"nearby""#]);
        anyhow::Ok(())
    };
    for (rack, broker) in [("rack-1", 1), ("rack-2", 2), ("rack-3", 3), ("elsewhere", 1)] {
        assert_served(&cluster, rack, broker)?;
    }
    cluster.kill(&[3])?;
    cluster.await_partitions("orders", |partition| partition.isr == [1, 2])?;
    assert_served(&cluster, "rack-3", 1)
}
