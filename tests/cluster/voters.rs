//! The quorum's voters are described, lost and replaced.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use harness::Cluster;
use harness::Role::{Broker, Combined, Controller};
use harness::commands::{assert_says, tool};
use harness::requests::{creatable, create_topics};
use kafka_protocol::messages::DeleteTopicsRequest;
use uuid::Uuid;

use crate::load::{Load, TOPIC};
use crate::{THREE_COMBINED, started, topics};

fn add_voter(cluster: &mut Cluster, id: i32) -> Result<()> {
    cluster.await_quorum(|quorum| quorum.observers.contains_key(&id))?;
    let file = cluster.directory().join("controller.properties");
    let lines = cluster.settings_of(id).iter().map(|(name, value)| format!("{name}={value}\n"));
    std::fs::write(&file, lines.collect::<String>())?;
    let line =
        format!("kafka-metadata-quorum @ --command-config {} add-controller", file.display());
    assert_says(tool(cluster, &line)?, &[&format!("Added controller {id}")]);
    Ok(())
}

fn remove_voter(cluster: &Cluster, id: i32, directory: Uuid) -> Result<()> {
    let directory = BASE64_URL_SAFE_NO_PAD.encode(directory);
    let which = format!("--controller-id {id} --controller-directory-id={directory}");
    let output = tool(cluster, &format!("kafka-metadata-quorum @ remove-controller {which}"))?;
    assert_says(output, &[&format!("Removed KRaft controller {id}")]);
    Ok(())
}

#[test]
fn a_wiped_voter_rejoins() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    let mut load = Load::start(&mut cluster)?;
    let before = cluster.await_quorum(|_| true)?;
    let id = before.leader;
    cluster.wipe(id)?;
    cluster.start(&[id])?;
    cluster.await_in_sync(TOPIC)?;

    // It has forgotten its votes, so it takes the seat under a new identity.
    let is_seated =
        |voters: &BTreeMap<_, _>| voters.get(&id).is_some_and(|new| *new != before.voters[&id]);
    cluster.await_quorum(|quorum| quorum.voters.len() == 3 && is_seated(&quorum.voters))?;

    // Now the quorum, and every write, depends on it.
    let other = id % 3 + 1;
    cluster.kill(&[other])?;
    load.await_progress(&mut cluster)?;
    cluster.start(&[other])?;
    load.finish(&mut cluster)
}

#[test]
fn a_voter_is_replaced() -> Result<()> {
    let mut cluster = started(&[Broker, Broker, Broker, Controller, Controller, Controller])?;
    let mut load = Load::start(&mut cluster)?;
    let new = cluster.add(Controller)?;
    cluster.start(&[new])?;
    add_voter(&mut cluster, new)?;
    let four = cluster.await_quorum(|quorum| quorum.voters.keys().eq(&[4, 5, 6, new]))?;
    let old = if four.leader == new { 4 } else { four.leader };
    remove_voter(&cluster, old, four.voters[&old])?;
    cluster.await_quorum(|quorum| quorum.leader != old && !quorum.voters.contains_key(&old))?;
    cluster.stop(&[old])?;

    // With one of the first voters left, a failover needs the new one.
    cluster.kill(&[if old == 4 { 5 } else { 4 }, 1])?;
    load.await_progress(&mut cluster)?;
    cluster.start(&[1])?;
    load.finish(&mut cluster)
}

#[test]
fn five_voters_bear_the_loss_of_two_and_kafka_metadata_quorum_shows_it() -> Result<()> {
    let mut cluster = started(&[Combined, Combined, Combined, Combined, Combined, Broker])?;
    for _ in 0..2 {
        let controller = cluster.active_controller()?;
        cluster.kill(&[controller])?;
        cluster.await_brokers(&cluster.healthy_brokers())?;
    }
    cluster.any_client()?.create(creatable("orders", 4, &[]))?;
    cluster.await_in_sync("orders")?;

    let leader = cluster.active_controller()?;
    let status = tool(&cluster, "kafka-metadata-quorum @ describe --status")?;
    let (voters, observers) = status.split_once("CurrentObservers:").unwrap_or_default();
    assert_says(voters, &[&format!("LeaderId: {leader} "), r#""id": 1,"#, r#""id": 5,"#]);
    assert_says(observers, &[r#""id": 6,"#]);

    let follower = cluster.running().into_iter().find(|&id| id != leader).unwrap_or_default();
    let address = cluster.layout().controller_address(follower);
    let line =
        format!("kafka-metadata-quorum --bootstrap-controller {address} describe --replication");
    let table = tool(&cluster, &line)?;
    let count = |status| table.lines().filter(|row| row.trim_end().ends_with(status)).count();
    assert_eq!(["Leader", "Follower", "Observer"].map(count), [1, 4, 1], "{table}");
    Ok(())
}

#[test]
fn a_voter_that_has_missed_much_catches_up_from_a_snapshot() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    cluster.kill(&[3])?;
    cluster.await_brokers(&[1, 2])?;
    let replicas = vec!["0:1"; 5000].join(",");
    let settings = [("leader.replication.throttled.replicas", &*replicas)];
    let mut client = cluster.any_client()?;
    let mut missed_bytes = 0;
    for round in 0..20 {
        let name = |number| format!("passing-{round}-{number}");
        let passing = (0..10).map(|number| creatable(&name(number), 1, &settings));
        let created = client.call(7, &create_topics(passing))?.topics;
        assert!(
            created.iter().all(|topic| topic.error_code == 0),
            "{:?}",
            created[0].error_message
        );
        missed_bytes += (created.len() * replicas.len()) as u64;
        let names = created.into_iter().map(|topic| topic.name).collect();
        client.call(5, &DeleteTopicsRequest::default().with_topic_names(names))?;
    }
    for file in cluster.log_dirs(1)[0].join("metadata").read_dir()? {
        match file?.metadata() {
            // The node has replaced it meanwhile.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            found => assert!(found?.len() < missed_bytes, "the log may still hold it all"),
        }
    }
    topics::create(&mut cluster, "lasting", &[&[1, 2]])?;

    cluster.start(&[3])?;
    cluster.kill(&[1])?;
    cluster.await_partitions("lasting", |partition| partition.isr == [2])?;
    assert_eq!(cluster.client(3)?.partitions("passing-0-0")?, None);
    Ok(())
}
