//! Committed offsets outlast crashes, and end with their topic, their group or their retention.

use anyhow::Result;
use harness::groups::GroupLibrary::ConfluentKafka;
use harness::requests::delete_topics;
use harness::wait_for;

use super::libraries::{BROKERS_UNIFORM, RANGE};
use super::scene::{Application, Scene, brisk_broker};
use crate::broker::Broker;

fn crash(broker: &mut Broker, scene: &mut Scene, shards: usize) -> Result<()> {
    broker.process.kill()?;
    broker.process.restart_with(|same| same.set("hotspool.shards", shards))?;
    scene.client = broker.process.client()?;
    Ok(())
}

/// The topics in which a group has offsets, once it is loaded.
fn committed_topics(scene: &mut Scene, group: &str) -> Result<Vec<String>> {
    let offsets = wait_for("the offsets", || scene.client.offsets(group))?;
    Ok(offsets.into_keys().map(|(topic, _)| topic).collect())
}

#[test]
fn members_and_offsets_outlast_a_crash_with_no_rebalance() -> Result<()> {
    let mut broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(ConfluentKafka)?;
    for (style, shards) in [(RANGE, 3), (BROKERS_UNIFORM, 1)] {
        let billing = scene.application(host, style.0, style, &[4])?;
        let names = scene.join(&billing, 2)?;
        let mut view = scene.await_shares(&billing, &[2, 2])?;
        scene.deliver(&billing)?;
        let holdings = scene.holdings(&billing.group, &names);

        crash(&mut broker, &mut scene, shards)?;
        let mut later_view = scene.await_shares(&billing, &[2, 2])?;
        scene.await_consumed(&billing)?;
        scene.deliver(&billing)?;
        view.member_ids.sort();
        later_view.member_ids.sort();
        assert_eq!((later_view, scene.holdings(&billing.group, &names)), (view, holdings));
        scene.leave_all(&billing.group)?;
    }
    Ok(())
}

#[test]
fn deleted_offsets_groups_and_topics_stay_deleted() -> Result<()> {
    let mut broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(ConfluentKafka)?;
    let kept = scene.application(host, "kept", RANGE, &[1, 1, 1])?;
    let deleted = Application { group: "deleted".into(), style: BROKERS_UNIFORM, ..kept.clone() };
    scene.produce(&kept.partitions)?;
    for application in [&kept, &deleted] {
        scene.join(application, 1)?;
        scene.await_consumed(application)?;
        scene.leave_all(&application.group)?;
    }

    broker.tool("kafka-consumer-groups @ --delete --group deleted")?;
    broker.tool("kafka-consumer-groups @ --delete-offsets --group kept --topic kept-0")?;
    scene.client.call(5, &delete_topics(["kept-1"]))?;
    wait_for("the topic's offsets to go", || {
        Ok((committed_topics(&mut scene, "kept")? == ["kept-2"]).then_some(()))
    })?;
    scene.create_topic("kept-1", 1)?;

    crash(&mut broker, &mut scene, 1)?;
    assert_eq!(committed_topics(&mut scene, "kept")?, ["kept-2"]);
    assert_eq!(committed_topics(&mut scene, "deleted")?, [""; 0]);
    assert_eq!(scene.client.group("deleted")?, None);
    Ok(())
}

/// A minute is the shortest retention, and the test spends it idle.
#[test]
fn offsets_expire_only_when_nobody_subscribes_to_their_topic() -> Result<()> {
    let broker = brisk_broker(&[
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "200"),
    ])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(ConfluentKafka)?;
    let styles = [RANGE, BROKERS_UNIFORM];
    for (state, style) in
        ["live", "left"].into_iter().flat_map(|it| styles.map(|style| (it, style)))
    {
        let group = format!("{state}-{}", style.0);
        let billing = scene.application(host, &group, style, &[1, 1])?;
        scene.join(&billing, 1)?;
        scene.deliver(&billing)?;
        scene.leave_all(&group)?;
        if state == "live" {
            scene.join(&Application { subscription: format!("{group}-0"), ..billing }, 1)?;
        }
    }
    assert_eq!(committed_topics(&mut scene, "left-classic")?.len(), 2);

    for (protocol, _) in styles {
        let group = format!("left-{protocol}");
        wait_for("a group to expire", || Ok(scene.client.group(&group)?.is_none().then_some(())))?;
        assert_eq!(committed_topics(&mut scene, &group)?, [""; 0]);
    }
    // These commits are older still.
    for group in styles.map(|(protocol, _)| format!("live-{protocol}")) {
        let topics = wait_for("offsets to expire", || {
            Ok(Some(committed_topics(&mut scene, &group)?).filter(|topics| topics.len() < 2))
        })?;
        assert_eq!(topics, [format!("{group}-0")]);
    }
    Ok(())
}
