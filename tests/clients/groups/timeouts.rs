//! Members that die, and members that claim another's instance id.

use anyhow::Result;
use harness::groups::GroupLibrary::{ConfluentKafka, Java};

use super::libraries::{BROKERS_UNIFORM, RANGE};
use super::scene::{Application, Scene, Style, brisk_broker};
use crate::broker::Broker;

/// Longer than any test waits, so that only the timeout under test can remove a member.
const HALF_AN_HOUR_MS: &str = "1800000";

/// Returns what the survivor consumes, just after the other member's `kill -9`.
fn kill_one_of_two(
    scene: &mut Scene,
    group: &str,
    style: Style,
    settings: &str,
) -> Result<Application> {
    let host = scene.members.start(ConfluentKafka)?;
    let billing = scene.application(host, group, style, &[4])?;
    let doomed = Application { host: scene.members.start(ConfluentKafka)?, ..billing.clone() };
    scene.join(&billing, 1)?;
    scene.join_with(&doomed, settings)?;
    scene.await_shares(&billing, &[2, 2])?;
    scene.deliver(&billing)?;
    scene.members.kill(doomed.host).map(|()| billing)
}

#[test]
fn a_dead_classic_member_loses_its_partitions_when_its_session_ends() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    for (group, identity) in [("dynamic", ""), ("static", " group.instance.id=doomed")] {
        let settings = format!(" session.timeout.ms=6000{identity}");
        let billing = kill_one_of_two(&mut scene, group, RANGE, &settings)?;
        scene.await_shares(&billing, &[4])?;
        scene.deliver(&billing)?;
    }
    Ok(())
}

/// Only the Java client allows a session that is longer than the rebalance timeout.
#[test]
fn a_rebalance_waits_for_a_dead_member_no_longer_than_its_timeout() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(Java)?;
    let doomed = scene.application(host, "rebalanced", RANGE, &[4])?;
    let settings = format!(" session.timeout.ms={HALF_AN_HOUR_MS} max.poll.interval.ms=3000");
    scene.join_with(&doomed, &settings)?;
    scene.await_shares(&doomed, &[4])?;
    scene.members.kill(host)?;

    let billing = Application { host: scene.members.start(ConfluentKafka)?, ..doomed };
    scene.join_with(&billing, " session.timeout.ms=3000 max.poll.interval.ms=3000")?;
    scene.await_shares(&billing, &[4])?;
    // With such timeouts, one slow commit would evict it.
    scene.leave_all(&billing.group)?;
    scene.join(&billing, 1)?;
    scene.deliver(&billing)
}

fn configure(broker: &Broker, words: &str) -> Result<String> {
    broker.tool(&format!("kafka-configs @ --group impatient {words}"))
}

#[test]
fn kafka_configs_shortens_the_sessions_of_one_group_for_good() -> Result<()> {
    let mut broker = brisk_broker(&[
        ("group.consumer.session.timeout.ms", HALF_AN_HOUR_MS),
        ("group.consumer.max.session.timeout.ms", HALF_AN_HOUR_MS),
    ])?;
    configure(&broker, "--alter --add-config consumer.session.timeout.ms=6000")?;
    broker.process.restart()?;
    let described = configure(&broker, "--describe")?;
    assert!(described.contains("consumer.session.timeout.ms=6000"), "{described}");

    let mut scene = Scene::new(broker.process.address())?;
    kill_one_of_two(&mut scene, "patient", BROKERS_UNIFORM, "")?;
    let billing = kill_one_of_two(&mut scene, "impatient", BROKERS_UNIFORM, "")?;
    scene.await_shares(&billing, &[4])?;
    scene.deliver(&billing)?;
    assert_eq!(scene.client.group("patient")?.map(|view| view.member_ids.len()), Some(2));
    Ok(())
}

/// The classic protocol fences the older of the two, and the consumer protocol refuses the newer.
#[test]
fn two_members_cannot_share_an_instance_id() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(ConfluentKafka)?;
    for (style, loser, refusal) in [(RANGE, 0, "fenced"), (BROKERS_UNIFORM, 1, "instance")] {
        let billing = scene.application(host, &format!("twins-{}", style.0), style, &[2])?;
        let older = scene.join_with(&billing, " group.instance.id=twin")?;
        scene.await_shares(&billing, &[2])?;
        scene.deliver(&billing)?;
        let twins = [older, scene.join_with(&billing, " group.instance.id=twin")?];
        let failure = scene.members.await_failure(&twins[loser])?;
        assert!(failure.contains(refusal), "{failure}");
        scene.await_shares(&billing, &[2])?;
        scene.deliver(&billing)?;
    }
    Ok(())
}
