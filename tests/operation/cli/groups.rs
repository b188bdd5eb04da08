//! `hotspool group`, with real consumers, and `kafka-consumer-groups` as the witness.

use anyhow::Result;
use harness::Tools;
use harness::groups::{GroupLibrary, Members};

use super::{Cli, columns};

pub fn are_described_reset_and_deleted(cli: &Cli, tools: &mut Tools) -> Result<()> {
    cli.text("topic create jobs -p 2")?;
    cli.feed("produce jobs -p 0", "1\n2\n3\n4\n")?;
    cli.feed("produce jobs -p 1", "5\n6\n")?;
    let mut members = Members::new(&cli.bootstrap)?;
    let host = members.start(GroupLibrary::ConfluentKafka)?;
    let kinds = ["classic", "consumer"];
    let names = kinds.map(|kind| {
        members.join(host, kind, &format!("jobs group.protocol={kind} assignor=range"))
    });
    let names = names.into_iter().collect::<Result<Vec<_>>>()?;
    for (kind, name) in kinds.iter().zip(&names) {
        let wanted = [format!("0 4 0 {name}"), format!("1 2 0 {name}")];
        members.wait_for("the commits", |_| {
            let lag = columns(&cli.json("group lag")?, "partition offset lag client");
            Ok(wanted.iter().all(|row| lag.contains(row)).then_some(()))
        })?;
        let described = cli.json(&format!("group describe {kind}"))?;
        assert_eq!(described["type"], *kind);
        assert_eq!(
            columns(&described["members"], "client host partitions"),
            [format!("{name} 127.0.0.1 2")]
        );
        cli.refuses(&format!("group reset {kind} --to 0 --execute"), "", &["Stop its consumers"])?;
        cli.refuses(&format!("group delete {kind} --yes"), "", &["Stop its consumers"])?;
    }
    members.leave(&names)?;
    let listed = columns(&cli.json("group list")?, "group type state");
    assert_eq!(listed, ["classic classic Empty", "consumer consumer Empty"]);

    let mut lag = |group: &str| {
        let ours =
            columns(&cli.json(&format!("group lag {group}"))?, "partition offset end_offset lag");
        let command = format!("kafka-consumer-groups --describe --group {group}");
        let theirs = tools.run(&cli.bootstrap, &command)?;
        let rows = theirs.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let mut rows = Vec::from_iter(
            rows.filter(|row| row.get(1) == Some(&"jobs")).map(|row| row[2..6].join(" ")),
        );
        rows.sort();
        assert_eq!(ours, rows);
        anyhow::Ok(ours)
    };
    let preview = cli.json("group reset classic --to beginning")?;
    assert_eq!(columns(&preview["offsets"], "old_offset new_offset"), ["4 0", "2 0"]);
    assert_eq!(lag("classic")?, ["0 4 4 0", "1 2 2 0"]);
    cli.text("group reset classic --shift-by -3 --execute")?;
    assert_eq!(lag("classic")?, ["0 1 4 3", "1 0 2 2"]);
    cli.text("group reset consumer --topic jobs:1 --to 1h~ago --execute")?;
    assert_eq!(lag("consumer")?, ["0 4 4 0", "1 0 2 2"]);
    cli.text("group reset new --topic jobs --to 3 --execute")?;
    assert_eq!(lag("new")?, ["0 3 4 1", "1 2 2 0"]);

    let hostile = "red\x1b[31m\u{9b}\u{202e}\nrow";
    cli.text(&format!("group reset {hostile} --topic jobs --to end --execute"))?;
    assert!(columns(&cli.json("group list")?, "group").contains(&hostile.into()));
    for words in
        ["group list", "group lag", "group list --json", &format!("group describe {hostile}")]
    {
        let text = cli.text(words)?;
        assert!(text.is_ascii() && !text.contains('\x1b') && text.contains(r"\nrow"), "{text:?}");
    }

    cli.refuses("group delete new", "", &["--yes"])?;
    cli.refuses(
        "group delete new old --yes",
        "",
        &["deleted [\"new\"], but cannot delete \"old\""],
    )?;
    cli.refuses("group describe new", "", &["hotspool group list"])?;
    let listed = tools.run(&cli.bootstrap, "kafka-consumer-groups --list")?;
    assert!(listed.contains("classic") && !listed.contains("new"), "{listed}");
    Ok(())
}
