//! `hotspool topic`, with `kafka-topics` as the witness.

use anyhow::Result;
use harness::{Tools, wait_for};

use super::{Cli, columns};

pub fn are_created_altered_and_deleted(cli: &Cli, tools: &mut Tools) -> Result<()> {
    let mut kafka_topics = |words| tools.run(&cli.bootstrap, &format!("kafka-topics {words}"));
    cli.text("topic create orders -p 3 --set retention.ms=86400000 --set segment.ms=600000")?;
    let described = kafka_topics("--describe --topic orders")?;
    let ours = cli.json("topic describe orders")?;
    for part in ["PartitionCount: 3", "retention.ms=86400000", ours["id"].as_str().unwrap()] {
        assert!(described.contains(part), "{part}: {described}");
    }
    assert_eq!(columns(&ours["partitions"], "partition end_offset"), ["0 0", "1 0", "2 0"]);
    assert_eq!(
        columns(&ours["settings"], "setting value"),
        ["retention.ms 86400000", "segment.ms 600000"]
    );
    let inherited =
        columns(&cli.json("topic describe orders --all")?["settings"], "setting source");
    assert!(inherited.contains(&"cleanup.policy default".into()), "{inherited:?}");

    cli.refuses("topic create orders", "", &["--if-not-exists"])?;
    assert_eq!(cli.json("topic create orders --if-not-exists")?["created"], false);
    cli.refuses("topic create wide -r 2", "", &["hotspool cluster status"])?;
    cli.refuses("topic create no/slash", "", &["underscores"])?;
    cli.refuses("topic describe wide", "", &["hotspool topic list"])?;

    // Neither half of a change is made if the other is wrong.
    cli.refuses("topic alter orders -p 2 --set retention.ms=1", "", &["InvalidPartitions"])?;
    cli.refuses("topic alter orders -p 9 --set retention.ms=soon", "", &["retention.ms"])?;
    cli.text("topic alter orders -p 5 --set cleanup.policy=compact,delete --unset segment.ms")?;
    let described = kafka_topics("--describe --topic orders")?;
    for part in ["PartitionCount: 5", "retention.ms=86400000", "cleanup.policy=compact,delete"] {
        assert!(described.contains(part) && !described.contains("segment.ms"), "{described}");
    }

    assert!(kafka_topics("--create --topic theirs --partitions 2")?.ends_with("exit 0"));
    let listed = wait_for("the topic", || {
        Ok(Some(cli.text("topic list")?).filter(|it| it.contains("theirs")))
    })?;
    assert_eq!(
        listed,
        "TOPIC   PARTITIONS  REPLICAS  UNDER-REPLICATED  OFFLINE\n\
         orders  5           1         0                 0\n\
         theirs  2           1         0                 0\n"
    );

    cli.refuses("topic delete orders theirs", "y\n", &["7 partitions", "--yes"])?;
    cli.refuses("topic delete orders typo --yes", "", &["\"typo\""])?;
    assert_eq!(columns(&cli.json("topic list")?, "topic"), ["orders", "theirs"]);
    cli.text("topic delete orders theirs --yes")?;
    let left = kafka_topics("--list")?;
    assert!(
        left.ends_with("exit 0") && !left.contains("orders") && !left.contains("theirs"),
        "{left}"
    );
    Ok(())
}
