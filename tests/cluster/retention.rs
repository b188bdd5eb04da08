//! Replicas that are away while records are deleted or compacted.

use anyhow::Result;
use harness::commands::{assert_says, kcat, tool};
use harness::requests::{self, LAST_VERSION_WITH_NAMES};
use harness::{Batch, Cluster, Record};

use crate::{BINARY, THREE_AND_A_CONTROLLER, topics};

fn start() -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, THREE_AND_A_CONTROLLER)?;
    cluster.set("log.cleaner.backoff.ms", 50);
    cluster.set("log.retention.ms", -1);
    cluster.start_all()?;
    Ok(cluster)
}

/// The keys that a broker's own copy has, and whether each record has a value.
fn keys_on(cluster: &Cluster, broker: i32) -> Result<Vec<(String, bool)>> {
    let records = cluster.client(broker)?.consume("accounts", 0, 0)?;
    let records = records.into_iter().flat_map(|batch| batch.records);
    let key_of = |record: &Record| String::from_utf8_lossy(record.key.as_ref().unwrap()).into();
    Ok(records.map(|record| (key_of(&record), record.value.is_some())).collect())
}

/// Each batch gets a segment of its own.
fn write(cluster: &Cluster, key: &'static str, value: Option<&'static str>) -> Result<()> {
    let record = Record { value: value.map(Into::into), ..Record::new("").key(key) };
    cluster.client(1)?.produce("accounts", 0, &Batch::new([record])).map(drop)
}

/// Writes until a pass over each broker's copy has got beyond all that was written before.
fn await_pass(cluster: &mut Cluster, brokers: &[i32]) -> Result<()> {
    write(cluster, "filler", Some("old"))?;
    write(cluster, "filler", Some("new"))?;
    write(cluster, "last", Some("closes a segment"))?;
    brokers.iter().try_for_each(|&broker| {
        cluster.wait_for("a pass", |cluster| {
            let keys = keys_on(cluster, broker).unwrap_or_default();
            let is_up_to_date = keys == keys_on(cluster, 1)? || broker == 1;
            let fillers = keys.iter().filter(|(key, _)| key == "filler").count();
            Ok((is_up_to_date && fillers == 1).then_some(()))
        })
    })
}

#[test]
fn a_replica_that_was_away_does_not_bring_a_deleted_key_back() -> Result<()> {
    let mut cluster = start()?;
    let settings = [
        ("cleanup.policy", "compact"),
        ("internal.segment.bytes", "130"),
        ("delete.retention.ms", "0"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    topics::create_with(&mut cluster, "accounts", &[&[1, 2, 3]], &settings)?;
    write(&cluster, "closed", Some("100 euros"))?;
    write(&cluster, "open", Some("200 euros"))?;
    cluster.kill(&[3])?;
    write(&cluster, "closed", None)?;
    (0..3).try_for_each(|_| await_pass(&mut cluster, &[1, 2]))?;
    let of_closed = |cluster: &Cluster, broker| -> Result<Vec<bool>> {
        let keys = keys_on(cluster, broker)?.into_iter();
        Ok(keys.filter(|(key, _)| key == "closed").map(|(_, has_value)| has_value).collect())
    };
    for broker in [1, 2] {
        assert_eq!(of_closed(&cluster, broker)?, [false], "only the tombstone is on {broker}");
    }

    cluster.start(&[3])?;
    cluster.await_in_sync("accounts")?;
    cluster.wait_for("the tombstone to go from every replica", |cluster| {
        write(cluster, "filler", Some("more"))?;
        let is_gone = |broker| of_closed(cluster, broker).is_ok_and(|found| found.is_empty());
        Ok([1, 2, 3].into_iter().all(is_gone).then_some(()))
    })?;
    assert!(!cluster.stderr(3).contains("begins again"), "{}", cluster.stderr(3));

    cluster.stop(&[1])?;
    cluster.stop(&[2])?;
    cluster.await_partitions("accounts", |partition| partition.leader == Some(3))?;
    cluster.start(&[2])?;
    cluster.await_partitions("accounts", |partition| partition.isr.len() == 2)?;
    let table = kcat(&cluster, "-C -e -q -X fetch.wait.max.ms=10 -t accounts -f %k=%s;")?;
    assert!(table.contains("open=200 euros;") && !table.contains("closed="), "{table}");
    Ok(())
}

#[test]
fn a_replica_that_was_away_begins_again_after_the_deleted_records() -> Result<()> {
    let mut cluster = start()?;
    topics::create(&mut cluster, "orders", &[&[1, 3, 2]])?;
    topics::fill(&mut cluster, "orders", 0, 1)?;
    cluster.kill(&[3])?;
    topics::fill(&mut cluster, "orders", 0, 2)?;
    cluster.client(1)?.produce("orders", 0, &Batch::of(["deleted", "kept"]))?;

    let file = cluster.directory().join("offsets.json");
    let offsets = r#"{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":61}]}"#;
    std::fs::write(&file, offsets)?;
    let deletion = format!("kafka-delete-records @ --offset-json-file {}", file.display());
    assert_says(tool(&cluster, &deletion)?, &["orders-0 low_watermark: 61"]);

    cluster.start(&[3])?;
    cluster.await_in_sync("orders")?;
    cluster.kill(&[1])?;
    cluster.await_partitions("orders", |partition| partition.leader == Some(3))?;
    assert_eq!(kcat(&cluster, "-C -e -q -X fetch.wait.max.ms=10 -t orders -f %o=%s;")?, "61=kept;");
    let behind = requests::fetch("orders", [(0, 60)]);
    let reply = cluster.client(3)?.call(LAST_VERSION_WITH_NAMES, &behind)?;
    let out_of_range = kafka_protocol::ResponseError::OffsetOutOfRange.code();
    assert_eq!(reply.responses[0].partitions[0].error_code, out_of_range);
    cluster.wait_for("the old segments to go", |cluster| {
        let count = |broker| topics::segments(cluster, broker, "orders", 0).map(|all| all.len());
        Ok((count(2)? == 1 && count(3)? == 1).then_some(()))
    })
}
