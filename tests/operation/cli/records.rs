//! `hotspool produce` and `hotspool consume`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use bytes::Bytes;
use harness::requests::{LAST_VERSION_WITH_NAMES, delete_records, produce};
use harness::{Batch, Codec, Record, ScratchDirectory, Transactor, output_of, wait_for};

use super::{BINARY, Cli, ends_with, numbered_lines, start_broker};

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

pub fn keys_go_where_java_sends_them(cli: &Cli) -> Result<()> {
    // Every length of tail, and bytes that Java holds to be negative.
    let lines = String::from_iter((0..300).map(|n| format!("{n}{}\t{n}\n", "é.".repeat(n % 5))));
    cli.text("topic create keyed -p 7")?;
    cli.text("topic create witness -p 7")?;
    cli.feed(r"produce keyed -s \t -H origin=cli -H two=2", &lines)?;
    cli.kcat(r"-P -t witness -K \t -X partitioner=murmur2_random", &lines)?;
    let read = |topic, format| {
        cli.kcat(&format!("-C -e -t {topic} -X fetch.wait.max.ms=10 -f {format}"), "")
    };
    let theirs = read("witness", r"%p:%k:%s:origin=cli,two=2\n")?;
    assert_eq!(sorted(&read("keyed", r"%p:%k:%s:%h\n")?), sorted(&theirs));
    assert_eq!(sorted(&cli.text(r"consume witness -e -s \t")?), sorted(&lines));
    Ok(())
}

pub fn any_bytes_survive(cli: &Cli) -> Result<()> {
    let (mut client, binary) = (cli.client()?, Bytes::from_iter((0..=255).chain(*b"\r\n")));
    for topic in ["binary", "copy", "whole", "saved"] {
        client.create_topic(topic, 1, &[("retention.ms", "-1")])?;
    }
    let tombstone = Record { value: None, ..Record::new("").key("gone") };
    let marked = Record::new(binary.clone()).key(binary.clone()).header("null", None);
    let records = [marked.header("bytes", Some(binary.clone())), Record::new(""), tombstone];
    for codec in Codec::ALL {
        client.produce("binary", 0, &Batch::new(records.clone()).codec(codec))?;
    }
    let values = cli.feed("consume binary -e --delimiter=", "")?;
    assert_eq!(values, binary.repeat(Codec::ALL.len()));

    cli.feed("produce copy --json", cli.feed("consume binary -e --json", "")?)?;
    let mut contents = |topic| {
        let records = client.consume(topic, 0, 0)?.into_iter().flat_map(|batch| batch.records);
        anyhow::Ok(Vec::from_iter(records.map(|it| (it.key, it.value, it.headers))))
    };
    assert_eq!(contents("copy")?, contents("binary")?);

    cli.feed("produce whole --whole --key file", &binary)?;
    assert_eq!(contents("whole")?, [(Some("file".into()), Some(binary), vec![])]);
    cli.feed("produce saved", "\u{feff}first\r\n\r\nlast")?;
    assert_eq!(contents("saved")?, ["first", "", "last"].map(|it| (None, Some(it.into()), vec![])));
    Ok(())
}

pub fn are_read_from_any_position(cli: &Cli) -> Result<()> {
    let mut client = cli.client()?;
    client.create_topic("timed", 2, &[("retention.ms", "-1")])?;
    // A record a minute from 2023-11-14T22:13:20Z, all in one batch.
    let records = (0..6).map(|n| Record::new(n.to_string()).at(Record::TIMESTAMP + n * 60_000));
    client.produce("timed", 0, &Batch::new(records))?;
    cli.feed("produce timed -p 1", "new\n")?;
    client.call(2, &delete_records("timed", [(0, 1)]))?;
    for (options, wanted) in [
        ("-e -p 0", "12345"),
        ("-e -p 0 --from 3", "345"),
        ("-e -p 0 --from -2", "45"),
        ("-e --from end", ""),
        ("-e -p 0 --from 2023-11-14T22:15:00Z", "2345"),
        ("-e --from 1~day~ago", "new"),
        ("-p 0 --from beginning --count 2", "12"),
    ] {
        assert_eq!(
            cli.text(&format!("consume timed --delimiter= {options}"))?,
            wanted,
            "{options}"
        );
    }
    let mut in_berlin = cli.command("consume timed -e -p 0 --from 2023-11-14~23:18");
    assert_eq!(in_berlin.env("TZ", "CET-1").output()?.stdout, b"5\n");
    cli.refuses("consume timed -p 0 --from 0", "", &["begins at offset 1 and ends at 6"])?;
    cli.refuses("consume timed -p 0 --from 7", "", &["begins at offset 1 and ends at 6"])?;
    cli.refuses("consume timed -p 2", "", &["no partition 2"])?;
    cli.refuses("consume untimed", "", &["no such topic"])
}

pub fn of_transactions_are_read_once_committed(cli: &Cli) -> Result<()> {
    let mut client = cli.client()?;
    client.create_topic("payments", 1, &[("retention.ms", "-1")])?;
    let mut producer = Transactor::start(&mut client, "teller")?;
    for (value, commit) in [("a", Some(true)), ("b", Some(false)), ("c", Some(true)), ("d", None)] {
        let batch = producer.claim(Batch::of([value]), 0).encode();
        let request =
            produce("payments", [(0, batch)]).with_transactional_id(Some(producer.id.clone()));
        let reply = client.call(LAST_VERSION_WITH_NAMES, &request)?;
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        if let Some(commit) = commit {
            let reply = client.call(5, &producer.end(commit))?;
            producer = producer.at(reply.producer_id.0, reply.producer_epoch);
            producer.await_state(&mut client, |it| it.transaction_state.starts_with("Complete"))?;
        }
    }
    cli.feed("produce payments", "e")?;
    assert_eq!(cli.text("consume payments -e")?, "a\nc\n");
    assert_eq!(cli.text("consume payments -e --from 2")?, "c\n");
    assert_eq!(cli.text("consume payments -e --uncommitted")?, "a\nb\nc\nd\ne\n");
    Ok(())
}

pub fn a_refusal_is_never_silent(cli: &Cli) -> Result<()> {
    cli.text("topic create narrow --set max.message.bytes=20000")?;
    // Batches are split until they fit.
    let lines = numbered_lines(0..8000);
    cli.feed("produce narrow", &lines)?;
    assert!(cli.text("consume narrow -e")? == lines);
    let advice = ["max.message.bytes", "1 record acknowledged", "1 more"];
    cli.refuses("produce narrow", format!("fits\n{}\n", "x".repeat(30_000)), &advice)?;
    cli.refuses("produce narrow -s :", "a:1\nb\nc:3\n", &["line 2", "after 1 record"])?;
    cli.refuses("produce narrow --json", r#"{"key": "a"}"#, &["line 1", "`value`"])?;
    assert_eq!(cli.text("consume narrow -e --from 8000")?, "fits\n1\n");

    cli.text("topic create table --set cleanup.policy=compact")?;
    cli.refuses("produce table", "keyless\n", &["InvalidRecord", "0 records acknowledged"])
}

#[test]
fn a_file_is_spread_over_partitions_and_a_closed_pipe_is_no_error() -> Result<()> {
    let (data, files) = (ScratchDirectory::new()?, ScratchDirectory::new()?);
    let broker = start_broker(&data)?;
    let (cli, lines) = (Cli::at(broker.address()), numbered_lines(0..300_000));
    let path = files.path().join("lines");
    std::fs::write(&path, &lines)?;
    cli.text("topic create bulk -p 4")?;
    assert!(cli.command("produce bulk").arg(path).status()?.success());
    let described = cli.json("topic describe bulk")?;
    let ends = super::columns(&described["partitions"], "end_offset");
    assert!(ends.iter().all(|end| end.parse::<u32>().unwrap() > 60_000), "{ends:?}");
    assert!(sorted(&cli.text("consume bulk -e")?) == sorted(&lines));

    let huge = vec![0; 20 << 20];
    cli.refuses("produce bulk --whole --timeout 0", huge, &["20.00 MiB", "socket.request.max"])?;

    let mut follower = cli.command("consume bulk --from beginning");
    let mut follower = follower.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    follower.stdout.take().unwrap().read_exact(&mut [0; 100])?;
    let output = follower.wait_with_output()?;
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let full = cli.command("consume bulk -e").stdout(File::create("/dev/full")?).output()?;
    ends_with(&full, 1, &["cannot write the output"])
}

#[test]
fn lines_flow_one_by_one_between_ordinary_users_on_any_core() -> Result<()> {
    const NOBODY: u32 = 65534;
    let data = ScratchDirectory::new()?;
    let mut broker = start_broker(&data)?;
    let cli = Cli::at(broker.address());
    cli.text("topic create live")?;
    // By its descriptor, since its directory may be closed to others.
    let binary = File::open(BINARY)?;
    let spawn = |words| {
        let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
        command.args(cli.command(words).get_args()).uid(NOBODY).gid(NOBODY);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    };
    let (mut producer, mut consumer) = (spawn("produce live")?, spawn("consume live -f 0")?);
    let mut typed = producer.stdin.take().unwrap();
    let mut shown = BufReader::new(consumer.stdout.take().unwrap()).lines();
    for line in ["before", "after a restart"] {
        writeln!(typed, "{line}")?;
        assert_eq!(shown.next().transpose()?.as_deref(), Some(line));
        broker.restart()?;
    }

    let cores = |status: std::path::PathBuf| {
        let text = std::fs::read_to_string(status).ok()?;
        text.lines().find(|line| line.starts_with("Cpus_allowed:")).map(String::from)
    };
    let threads = std::fs::read_dir(format!("/proc/{}/task", consumer.id()))?.flatten();
    let mut allowed = Vec::from_iter(threads.filter_map(|it| cores(it.path().join("status"))));
    allowed.dedup();
    assert_eq!(allowed, Vec::from_iter(cores("/proc/self/status".into())));

    drop(typed);
    ends_with(&producer.wait_with_output()?, 0, &[])?;

    // Its fetch can bring the first of these, but the second is gone before it asks.
    let signal = |name| {
        output_of(Command::new("sh").args(["-c", &format!("kill -{name} {}", consumer.id())]))
    };
    signal("STOP")?;
    wait_for("the consumer to stop", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", consumer.id()))?.flatten();
        let mut states =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("stat")).ok());
        Ok(states.all(|state| state.contains(") T ")).then_some(()))
    })?;
    for line in ["early", "lost", "kept"] {
        cli.feed("produce live", line)?;
    }
    broker.client()?.call(2, &delete_records("live", [(0, 4)]))?;
    signal("CONT")?;
    let next = shown.find(|line| !matches!(line.as_deref(), Ok("early")));
    assert_eq!(next.transpose()?.as_deref(), Some("kept"));

    cli.text("topic delete live --yes")?;
    wait_for("the consumer to notice", || Ok(consumer.try_wait()?))?;
    ends_with(
        &consumer.wait_with_output()?,
        1,
        &["to 3 of partition 0 were deleted", "no such topic"],
    )
}
