//! `hotspool group` on share groups and streams groups.

use anyhow::Result;
use harness::shares::ShareMember;
use harness::shares::Verdict::{Accept, Reject, Release};
use harness::streams::{Part, StreamsMember};
use harness::{Client, wait_for};

use super::{Cli, columns};

const LAG: &str = "partition offset end_offset lag client";

pub fn share_groups_lag_by_what_is_not_done(cli: &Cli) -> Result<()> {
    cli.text("topic create chores -p 1")?;
    cli.feed("produce chores", "1\n2\n3\n4\n5\n")?;
    let mut client = Client::connect(cli.bootstrap.parse()?)?;
    let mut member = ShareMember::joined(&mut client, "sharers", "chores")?;
    member.settle(&mut client, &[Accept, Release, Accept, Reject, Release])?;
    let described = cli.json("group describe sharers")?;
    assert_eq!(columns(&vec![described.clone()].into(), "type state lag"), ["share Stable 2"]);
    assert_eq!(columns(&described["members"], "client host partitions"), ["harness 127.0.0.1 1"]);
    assert_eq!(columns(&described["offsets"], "end_offset lag client"), ["5 2 harness"]);
    assert!(columns(&cli.json("group list")?, "group type").contains(&"sharers share".into()));
    assert!(columns(&cli.json("group lag")?, "group lag").contains(&"sharers 2".into()));
    cli.refuses("group reset sharers --to 0 --execute", "", &["Stop its consumers"])?;

    member.leave(&mut client)?;
    cli.text("group reset sharers --to -4 --execute")?;
    assert_eq!(columns(&cli.json("group lag sharers")?, LAG), ["0 1 5 4 null"]);
    cli.text("group delete sharers --yes")?;
    cli.refuses("group describe sharers", "", &["hotspool group list"])
}

pub fn streams_groups_own_the_partitions_of_their_tasks(cli: &Cli) -> Result<()> {
    cli.text("topic create clicks -p 2")?;
    cli.feed("produce clicks -p 0", "1\n2\n3\n")?;
    let mut client = Client::connect(cli.bootstrap.parse()?)?;
    client.set_group("counter", &[("streams.initial.rebalance.delay.ms", "0")])?;
    let mut member = StreamsMember::of("counter", "first", &[Part::reading(&["clicks"])]);
    let described = wait_for("the member's tasks", || {
        member.beat(&mut client)?;
        let described = cli.json("group describe counter")?;
        Ok((described["state"] == "Stable").then_some(described))
    })?;
    assert_eq!(described["type"], "streams");
    assert_eq!(columns(&described["members"], "member client partitions"), ["first harness 2"]);
    assert_eq!(
        columns(&described["offsets"], LAG),
        ["0 null 3 null harness", "1 null 0 null harness"]
    );
    cli.refuses("group reset counter -t clicks --to 0 --execute", "", &["Stop its consumers"])?;

    member.in_epoch(-1).beat(&mut client)?;
    cli.text("group reset counter -t clicks:0 --to 1 --execute")?;
    assert_eq!(columns(&cli.json("group lag counter")?, LAG), ["0 1 3 2 null"]);
    let listed = columns(&cli.json("group list")?, "group type state");
    assert!(listed.contains(&"counter streams Empty".into()), "{listed:?}");
    cli.text("group delete counter --yes").map(drop)
}
