//! Every library consumes in groups, under each protocol and assignor that it has.

use anyhow::Result;
use harness::groups::{GroupLibrary, Host};

use super::scene::{Application, Scene, Style, brisk_broker};

pub const RANGE: Style = ("classic", "range");
pub const ROUND_ROBIN: Style = ("classic", "roundrobin");
pub const STICKY: Style = ("classic", "sticky");
pub const COOPERATIVE: Style = ("classic", "cooperative-sticky");
pub const BROKERS_UNIFORM: Style = ("consumer", "uniform");
pub const BROKERS_RANGE: Style = ("consumer", "range");

/// `restarted` are the styles under which static members are tried.
fn consume_in_groups(library: GroupLibrary, styles: &[Style], restarted: &[Style]) -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(library)?;
    let name =
        |story, (protocol, assignor): Style| format!("{library:?}-{story}-{protocol}-{assignor}");
    for &style in styles {
        six_consumers_on_four_partitions(&mut scene, host, &name("six", style), style)?;
    }
    for &style in restarted {
        quick_restarts_move_nothing(&mut scene, host, &name("static", style), style)?;
    }
    Ok(())
}

fn six_consumers_on_four_partitions(
    scene: &mut Scene,
    host: Host,
    group: &str,
    style: Style,
) -> Result<()> {
    let billing = scene.application(host, group, style, &[4])?;
    let audit = Application { group: format!("{group}-audit"), ..billing.clone() };
    let names = scene.join(&billing, 6)?;
    scene.join(&audit, 1)?;
    let view = scene.await_shares(&billing, &[0, 0, 1, 1, 1, 1])?;
    assert_eq!((view.protocol, view.assignor.as_str()), style);
    scene.await_shares(&audit, &[4])?;
    scene.deliver(&billing)?;

    // The idle two take over, from where the others have left off. One goes at a time, since
    // librdkafka may reset a position if it rebalances again before it has read from there.
    let is_busy = |name: &String| !scene.members.held_by(name).is_empty();
    let busy = Vec::from_iter(names.into_iter().filter(is_busy));
    let shares: [&[usize]; 4] = [&[0, 1, 1, 1, 1], &[1, 1, 1, 1], &[1, 1, 2], &[2, 2]];
    for (name, shares) in busy.into_iter().zip(shares) {
        scene.members.leave(&[name])?;
        scene.await_shares(&billing, shares)?;
        scene.deliver(&billing)?;
    }
    scene.await_consumed(&audit)?;
    scene.leave_all(&billing.group)?;
    scene.leave_all(&audit.group)
}

/// Each member restarts in turn, so the leader does too.
fn quick_restarts_move_nothing(
    scene: &mut Scene,
    host: Host,
    group: &str,
    style: Style,
) -> Result<()> {
    let billing = scene.application(host, group, style, &[4])?;
    let start = |scene: &mut Scene, instance: usize| {
        scene.join_with(&billing, &format!(" group.instance.id=instance-{instance}"))
    };
    let mut names = [start(scene, 0)?, start(scene, 1)?];
    scene.await_shares(&billing, &[2, 2])?;
    scene.deliver(&billing)?;
    for instance in 0..names.len() {
        let mut wanted = scene.holdings(group, &names);
        wanted[instance].1 = 2;
        scene.members.leave(&names[instance..=instance])?;
        names[instance] = start(scene, instance)?;
        scene.await_shares(&billing, &[2, 2])?;
        scene.deliver(&billing)?;
        assert_eq!(scene.holdings(group, &names), wanted, "in {group}");
    }
    scene.leave_all(group)
}

#[test]
fn java() -> Result<()> {
    let styles = [RANGE, ROUND_ROBIN, STICKY, COOPERATIVE, BROKERS_UNIFORM, BROKERS_RANGE];
    consume_in_groups(GroupLibrary::Java, &styles, &[RANGE, COOPERATIVE, BROKERS_UNIFORM])
}

#[test]
fn confluent_kafka() -> Result<()> {
    let styles = [RANGE, ROUND_ROBIN, COOPERATIVE, BROKERS_UNIFORM, BROKERS_RANGE];
    consume_in_groups(GroupLibrary::ConfluentKafka, &styles, &[RANGE, COOPERATIVE, BROKERS_UNIFORM])
}

/// It has one assignor, and no static members.
#[test]
fn kafkajs() -> Result<()> {
    consume_in_groups(GroupLibrary::KafkaJs, &[("classic", "RoundRobinAssigner")], &[])
}

#[test]
fn kafka_python() -> Result<()> {
    consume_in_groups(
        GroupLibrary::KafkaPython,
        &[RANGE, ROUND_ROBIN, STICKY, COOPERATIVE],
        &[RANGE],
    )
}

/// Under the consumer protocol its static members leave without their instance id, which Kafka
/// refuses too.
#[test]
fn franz_go() -> Result<()> {
    let styles = [RANGE, ROUND_ROBIN, STICKY, COOPERATIVE, BROKERS_UNIFORM, BROKERS_RANGE];
    consume_in_groups(GroupLibrary::FranzGo, &styles, &[RANGE, COOPERATIVE])
}

#[test]
fn sarama() -> Result<()> {
    consume_in_groups(GroupLibrary::Sarama, &[RANGE, ROUND_ROBIN, STICKY], &[RANGE])
}
