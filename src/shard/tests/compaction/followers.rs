//! Compacted copies that cannot be mended by fetching, and a swap whose record is damaged.

use harness::Batch;
use harness::requests::{self, topic_name};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, MetadataRequest};

use super::super::site::{Site, eventually, on_sites, sleep_ms};
use super::model::{Policy, Reading};
use super::stories::{COMPACT, EAGER, cause_a_pass, write_each};
use super::table::{Table, hasten, tombstone};

async fn await_members(site: &Site, node: usize, replicas: usize, in_sync: usize) {
    eventually("the partition's members", async || {
        let topics =
            site.call(node, 12, &MetadataRequest::default().with_topics(None)).await?.topics;
        let topic = topics.into_iter().find(|topic| topic.name == Some(topic_name("table")))?;
        let partition = &topic.partitions[0];
        ((partition.replica_nodes.len(), partition.isr_nodes.len()) == (replicas, in_sync))
            .then_some(())
    })
    .await;
}

async fn assign(site: &Site, replicas: &[i32]) {
    let wanted = ReassignablePartition::default()
        .with_replicas(Some(replicas.iter().map(|&node| node.into()).collect()));
    let topic =
        ReassignableTopic::default().with_name(topic_name("table")).with_partitions(vec![wanted]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    eventually("the reassignment", async || {
        let response = site.call(0, 0, &request).await?;
        (response.responses.first()?.partitions[0].error_code == 0).then_some(())
    })
    .await;
}

fn has_key(reading: &Reading, key: &str) -> bool {
    reading.records().any(|(_, record)| record.key.as_deref() == Some(key.as_bytes()))
}

#[test]
fn a_replica_that_was_unassigned_while_it_was_down_does_not_keep_a_deleted_key() {
    on_sites(3, async |site| {
        hasten(site);
        let policy = Policy { delete_retention_ms: 1000, ..COMPACT };
        let mut table = Table::create(site, "table", policy, &EAGER).await;
        write_each(&mut table, "deleted kept").await;
        table.read(2).await;
        site.stop(2).await;
        assign(site, &[0, 1]).await;
        await_members(site, 0, 2, 2).await;

        table.write([tombstone("deleted")]).await;
        while has_key(&table.read(0).await, "deleted") || has_key(&table.read(1).await, "deleted") {
            assert!(table.end_offset < 100, "the tombstone stays");
            cause_a_pass(&mut table).await;
        }
        assign(site, &[0, 1, 2]).await;
        await_members(site, 0, 3, 2).await;
        site.start(2);
        let reading = table.read(2).await;
        assert!(has_key(&reading, "kept") && !has_key(&reading, "deleted"));
    });
}

#[test]
fn a_replica_regains_the_values_whose_successors_an_unclean_election_took_back() {
    on_sites(3, async |site| {
        hasten(site);
        let unclean = [("unclean.leader.election.enable", "true"), ("min.insync.replicas", "1")];
        let mut table = Table::create(site, "table", COMPACT, &[EAGER, unclean].concat()).await;
        assign(site, &[0, 1]).await;
        await_members(site, 0, 2, 2).await;
        write_each(&mut table, "key other").await;
        site.stop(1).await;
        write_each(&mut table, "key filler").await;
        table.read_until(0, "the first value to go", |it| it.offsets()[0] == 1).await;

        site.crash(0);
        site.start(1);
        let request = requests::produce("table", [(0, Batch::new([tombstone("late")]).encode())]);
        eventually("node 1 to lead", async || {
            let response = site.call(1, 9, &request).await?;
            (response.responses[0].partition_responses[0].error_code == 0).then_some(())
        })
        .await;
        site.start(0);
        await_members(site, 1, 2, 2).await;

        let first_offset = eventually("node 0 to serve", async || {
            let mut response = site.call(0, 12, &requests::fetch("table", [(0, 0)])).await?;
            let records = response.responses.pop()?.partitions.pop()?.records?;
            Some(Batch::parse_all(&records).unwrap().first()?.base_offset)
        });
        assert_eq!(first_offset.await, 0);
    });
}

#[test]
fn the_batch_that_begins_a_leader_epoch_keeps_its_header() {
    on_sites(1, async |site| {
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER).await;
        write_each(&mut table, "a").await;
        site.restart(0);
        write_each(&mut table, "a a a b").await;
        table.read_until(0, "a pass", |it| it.offsets() == [3, 4]).await;
        let reading = table.read(0).await;
        assert_eq!(Vec::from_iter(reading.batches.iter().map(|it| it.base_offset)), [1, 3, 4]);
    });
}

#[test]
fn a_replica_that_differs_before_the_leaders_start_begins_again() {
    on_sites(3, async |site| {
        let settings = [("unclean.leader.election.enable", "true"), ("min.insync.replicas", "1")];
        let request = requests::create_topics([requests::placed("table", &[&[0, 1]], &settings)]);
        assert_eq!(site.call(0, 7, &request).await.unwrap().topics[0].error_code, 0);
        let produce_on = async |node| {
            let request = requests::produce("table", [(0, Batch::of(["value"]).encode())]);
            eventually("an acknowledgement", async || {
                let response = site.call(node, 9, &request).await?;
                (response.responses[0].partition_responses[0].error_code == 0).then_some(())
            })
            .await;
        };
        produce_on(0).await;
        site.stop(1).await;
        for _ in 0..3 {
            produce_on(0).await;
        }
        site.crash(0);
        site.start(1);
        produce_on(1).await;
        let deleted = site.call(1, 2, &requests::delete_records("table", [(0, -1)])).await.unwrap();
        assert_eq!(deleted.topics[0].partitions[0].low_watermark, 2);
        site.start(0);
        await_members(site, 1, 2, 2).await;
        assert!(site.log().contains("ends at offset 4, begins again at 2"));
    });
}

#[test]
fn a_damaged_swap_keeps_the_replica_offline_and_deletes_nothing() {
    on_sites(1, async |site| {
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER).await;
        // The checkpoint of the start is then behind, and the next is half a minute away.
        sleep_ms(1000).await;
        write_each(&mut table, "a a b").await;
        table.read_until(0, "a pass", |it| it.offsets() == [1, 2]).await;
        site.crash(0);
        let swap = table.files(0, "swap").remove(0);
        site.flip(0, &swap, 30).await;
        site.start(0);
        let complaint = format!("{swap:?} is damaged");
        eventually("the complaint", async || site.log().contains(&complaint).then_some(())).await;

        sleep_ms(1000).await;
        site.crash(0);
        site.flip(0, &swap, 30).await;
        site.start(0);
        assert_eq!(table.read(0).await.offsets(), [1, 2]);
    });
}
