//! Debian's Burrow, which reads `__consumer_offsets` itself, reports each group's lag.

use anyhow::Result;
use harness::groups::GroupLibrary::ConfluentKafka;
use harness::{Burrow, wait_for};

use super::libraries::{BROKERS_UNIFORM, RANGE};
use super::scene::{Application, Scene, brisk_broker};

/// Waits until Burrow's report of a group has each phrase so many times.
fn await_report(burrow: &Burrow, group: &str, wanted: &[(&str, usize)]) -> Result<()> {
    let mut report = String::new();
    let outcome = wait_for("Burrow's report", || {
        report = burrow.lag_report(group)?;
        Ok(wanted
            .iter()
            .all(|&(phrase, count)| report.matches(phrase).count() == count)
            .then_some(()))
    });
    outcome.map_err(|error| error.context(format!("{wanted:?} in {report}\n{}", burrow.log())))
}

#[test]
fn burrow_reports_the_lag_of_each_partition() -> Result<()> {
    let broker = brisk_broker(&[("offsets.topic.num.partitions", "3")])?;
    let mut scene = Scene::new(broker.process.address())?;
    let host = scene.members.start(ConfluentKafka)?;
    let billing = scene.application(host, "billing", RANGE, &[2])?;
    let shipping =
        Application { group: "shipping".into(), style: BROKERS_UNIFORM, ..billing.clone() };
    scene.join(&billing, 1)?;
    scene.join(&shipping, 1)?;
    scene.deliver(&billing)?;
    scene.await_consumed(&shipping)?;
    scene.leave_all(&shipping.group)?;
    scene.produce(&billing.partitions[..1])?;
    scene.deliver(&billing)?;

    let burrow = Burrow::start(broker.process.address())?;
    // The partition with the greatest lag is shown twice.
    let lags = [(r#""current_lag":6,"#, 2), (r#""current_lag":3,"#, 1), (r#""totallag":9}"#, 1)];
    await_report(&burrow, "shipping", &lags)?;
    await_report(&burrow, "billing", &[(r#""current_lag":0,"#, 3), (r#""totallag":0}"#, 1)])?;

    scene.join(&shipping, 1)?;
    scene.await_consumed(&shipping)?;
    await_report(&burrow, "shipping", &[(r#""totallag":0}"#, 1)])
}
