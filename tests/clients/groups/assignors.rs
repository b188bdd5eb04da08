//! What sets each assignor apart, and subscriptions by regular expression.

use std::collections::BTreeSet;

use anyhow::Result;
use harness::groups::GroupLibrary::{ConfluentKafka, Java};

use super::libraries::{BROKERS_RANGE, BROKERS_UNIFORM, COOPERATIVE, RANGE, ROUND_ROBIN, STICKY};
use super::scene::{Application, Scene, brisk_broker};

/// Two members share two topics of three partitions, and then a third joins.
#[test]
fn each_assignor_shares_partitions_in_its_own_way() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(Java)?;
    for style in [RANGE, ROUND_ROBIN, STICKY, COOPERATIVE, BROKERS_UNIFORM, BROKERS_RANGE] {
        let group = format!("{}-{}", style.0, style.1);
        let billing = scene.application(host, &group, style, &[3, 3])?;
        let is_range = style.1 == "range";
        let elders = scene.join(&billing, 2)?;
        scene.await_shares(&billing, if is_range { &[2, 4] } else { &[3, 3] })?;
        scene.deliver(&billing)?;
        let before = scene.holdings(&group, &elders);

        scene.join(&billing, 1)?;
        scene.await_shares(&billing, &[2, 2, 2])?;
        scene.deliver(&billing)?;
        for (before, after) in before.iter().zip(scene.holdings(&group, &elders)) {
            let story = format!("{group}: {before:?} became {after:?}");
            let indexes = BTreeSet::from_iter(after.0.iter().map(|partition| partition.1));
            assert!(!is_range || indexes.len() == 1, "equal indexes belong together in {story}");
            let is_sticky = [STICKY, COOPERATIVE, BROKERS_UNIFORM].contains(&style);
            assert!(!is_sticky || after.0.is_subset(&before.0), "{story}");
            // Under an eager assignor, members give up even what they are about to get back.
            let given = after.1 - before.1;
            match [RANGE, ROUND_ROBIN, STICKY].contains(&style) {
                true => assert!(given >= after.0.len(), "{story}"),
                false => assert_eq!(given, after.0.difference(&before.0).count(), "{story}"),
            }
        }
        scene.leave_all(&group)?;
    }
    Ok(())
}

#[test]
fn the_broker_matches_a_regular_expression_against_new_topics_too() -> Result<()> {
    let broker = brisk_broker(&[])?;
    let mut scene = Scene::new(broker.process.address())?;
    let mut partitions = scene.create_topic("orders-eu", 2)?;
    for stranger in ["old-orders-eu", "orders-europe"] {
        scene.create_topic(stranger, 1)?;
    }
    let [java, python] = [scene.members.start(Java)?, scene.members.start(ConfluentKafka)?];
    let application = |host, partitions: &[_]| Application {
        host,
        group: "by-pattern".into(),
        style: BROKERS_UNIFORM,
        subscription: "^orders-[a-z]{2}".into(),
        partitions: partitions.to_vec(),
    };
    scene.join(&application(java, &partitions), 1)?;
    scene.join(&application(python, &partitions), 1)?;
    scene.await_shares(&application(java, &partitions), &[1, 1])?;

    partitions.extend(scene.create_topic("orders-us", 4)?);
    let billing = application(java, &partitions);
    scene.await_shares(&billing, &[3, 3])?;
    scene.deliver(&billing)?;

    let unbalanced = Application { subscription: "^orders-(".into(), ..billing.clone() };
    let unknown = Application { style: ("consumer", "fairest"), ..billing };
    for (application, refusal) in
        [(unbalanced, "InvalidRegularExpression"), (unknown, "UnsupportedAssignorException")]
    {
        let name = scene.join_with(&application, "")?;
        let failure = scene.members.await_failure(&name)?;
        assert!(failure.contains(refusal), "{failure}");
    }
    Ok(())
}
