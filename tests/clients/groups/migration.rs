//! A live group moves between the protocols.

use anyhow::Result;
use harness::groups::GroupLibrary::{ConfluentKafka, Java};

use super::libraries::{BROKERS_UNIFORM, COOPERATIVE, RANGE};
use super::scene::{Application, Scene, brisk_broker};

/// One member after another is replaced, as in a rolling deployment and its rollback.
#[test]
fn a_group_is_upgraded_and_downgraded_while_it_consumes() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    // librdkafka's cooperative assignments carry data of its own, which Kafka cannot convert either.
    for (library, styles) in [(Java, &[RANGE, COOPERATIVE][..]), (ConfluentKafka, &[RANGE])] {
        let host = scene.members.start(library)?;
        for &style in styles {
            let group = format!("{library:?}-from-{}", style.1);
            let old = scene.application(host, &group, style, &[4])?;
            let new = Application { style: BROKERS_UNIFORM, ..old.clone() };
            let mut names = scene.join(&old, 2)?;
            assert_eq!(scene.await_shares(&old, &[2, 2])?.protocol, "classic");
            scene.deliver(&old)?;

            for (successor, protocol) in
                [(&new, "consumer"), (&new, "consumer"), (&old, "consumer"), (&old, "classic")]
            {
                names.extend(scene.join(successor, 1)?);
                assert_eq!(scene.await_shares(&old, &[1, 1, 2])?.protocol, "consumer");
                scene.deliver(&old)?;
                scene.members.leave(&[names.remove(0)])?;
                assert_eq!(scene.await_shares(&old, &[2, 2])?.protocol, protocol);
                scene.deliver(&old)?;
            }
            scene.leave_all(&group)?;
        }
    }
    Ok(())
}
