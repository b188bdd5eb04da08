//! Share groups and streams groups in the metrics and the console.

use anyhow::Result;
use harness::classic::ClassicMember;
use harness::shares::Verdict::{Accept, Reject, Release};
use harness::shares::{BRISK, ShareMember};
use harness::streams::{Part, StreamsMember};
use harness::{ScratchDirectory, wait_for};
use serde_json::{Value, json};

use super::http::Endpoint;
use super::{batch_at, broker_in, now_ms};

#[test]
fn share_and_streams_groups_show_their_members_and_lag() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(&data).set_all(BRISK).set("group.streams.initial.rebalance.delay.ms", 0);
    let broker = broker.start()?;
    let (endpoint, mut client) = (Endpoint::in_log(|| broker.stderr())?, broker.client()?);
    client.create_topic("jobs", 1, &[])?;
    client.produce("jobs", 0, &batch_at(now_ms() - 60_000, 5))?;
    let mut sharer = ShareMember::joined(&mut client, "sharers", "jobs")?;
    sharer.settle(&mut client, &[Accept, Release, Accept, Reject, Release])?;
    client.await_group("counter", |_| true)?;
    let mut member = StreamsMember::of("counter", "first", &[Part::reading(&["jobs"])]);
    wait_for("a task", || {
        Ok(member.beat(&mut client)?.active_tasks.filter(|tasks| !tasks.is_empty()))
    })?;
    let (id, generation) = (member.next.member_id.clone(), member.beat(&mut client)?.member_epoch);
    let committer = ClassicMember { id, generation, ..ClassicMember::of("counter") };
    let committed = client.call(9, &committer.commit("jobs", [(0, 2)]))?;
    assert_eq!(committed.topics[0].partitions[0].error_code, 0);

    let metrics = endpoint.await_metrics(&[
        (r#"hotspool_groups{state="Stable"}"#, 2.0),
        (r#"hotspool_group_members{group="sharers"}"#, 1.0),
        (r#"hotspool_group_members{group="counter"}"#, 1.0),
        (r#"hotspool_group_lag_records{group="sharers",topic="jobs"}"#, 2.0),
        (r#"hotspool_group_lag_records{group="counter",topic="jobs"}"#, 3.0),
        ("hotspool_offsets_of_unknown_lag", 0.0),
    ])?;
    assert!(metrics[r#"hotspool_group_lag_seconds{group="sharers",topic="jobs"}"#] >= 60.0);

    for (name, kind, offset, lag) in
        [("sharers", "share", 1.0, 2.0), ("counter", "streams", 2.0, 3.0)]
    {
        let view: Value =
            serde_json::from_str(&endpoint.get(&format!("/console/group?name={name}"))?.body)?;
        let (detail, row) = (&view["detail"], &view["detail"]["table"]["rows"][0]);
        assert_eq!(
            json!([
                detail["group"]["kind"],
                detail["members"][0]["client"],
                row["committed"],
                row["lag_records"]
            ]),
            json!([kind, "harness", offset, lag]),
        );
    }
    Ok(())
}
