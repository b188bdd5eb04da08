//! The client commands and `check`, as a user runs them.

mod check;
mod cluster;
mod groups;
mod other_groups;
mod records;
mod secured;
mod terminal;
mod topics;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Result, ensure};
use harness::{Client, Hotspool, Kafka, ScratchDirectory, Tools, output_of};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");

/// Commands are split at spaces, and a `~` in them stands for a space.
#[derive(Clone)]
struct Cli {
    bootstrap: String,
    properties: Option<PathBuf>,
}

impl Cli {
    fn at(bootstrap: impl ToString) -> Self {
        Self { bootstrap: bootstrap.to_string(), properties: None }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ').map(|word| word.replace('~', " ")));
        command.args(["--bootstrap-server", &self.bootstrap]);
        if let Some(path) = &self.properties {
            command.arg("--command-config").arg(path);
        }
        command
    }

    fn run(&self, words: &str, input: impl AsRef<[u8]>) -> Result<Output> {
        run(self.command(words), input.as_ref())
    }

    fn feed(&self, words: &str, input: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let Output { status, stdout, stderr } = self.run(words, input)?;
        ensure!(status.success(), "{words}: {status}: {}", String::from_utf8_lossy(&stderr));
        Ok(stdout)
    }

    fn text(&self, words: &str) -> Result<String> {
        Ok(String::from_utf8(self.feed(words, "")?)?)
    }

    fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(&format!("{words} --json"))?)?)
    }

    fn refuses(&self, words: &str, input: impl AsRef<[u8]>, parts: &[&str]) -> Result<()> {
        ends_with(&self.run(words, input)?, 1, parts)
            .map_err(|error| error.context(words.to_owned()))
    }

    fn client(&self) -> Result<Client> {
        Client::connect(self.bootstrap.parse()?)
    }

    fn kcat(&self, words: &str, input: &str) -> Result<String> {
        let mut command = harness::programs::kcat(&self.bootstrap);
        command.arg("-q").args(words.split(' '));
        let output = run(command, input.as_bytes())?;
        ends_with(&output, 0, &[])?;
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn run(mut command: Command, input: &[u8]) -> Result<Output> {
    let pipe = Stdio::piped;
    let mut child = command.stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn()?;
    let mut stdin = child.stdin.take().expect("it was piped");
    std::thread::scope(|scope| {
        // A command that fails need not read all of it.
        scope.spawn(move || stdin.write_all(input));
        Ok(child.wait_with_output()?)
    })
}

/// Each of `parts` must be on standard error.
fn ends_with(output: &Output, code: i32, parts: &[&str]) -> Result<()> {
    let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(
        status.code() == Some(code) && parts.iter().all(|part| stderr.contains(part)),
        "{status}, not {code} with {parts:?}: {stderr}{}",
        String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(2000)])
    );
    Ok(())
}

/// These fields of each row, as text with spaces between them.
fn columns(rows: &Value, names: &str) -> Vec<String> {
    let cell = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), String::from);
    let row = |row: &Value| Vec::from_iter(names.split(' ').map(|name| cell(&row[name]))).join(" ");
    rows.as_array().into_iter().flatten().map(row).collect()
}

fn numbered_lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number:099}\n")).collect()
}

const ONE_BROKER: [(&str, &str); 11] = [
    ("group.consumer.min.heartbeat.interval.ms", "100"),
    ("group.consumer.heartbeat.interval.ms", "100"),
    ("offsets.topic.num.partitions", "1"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("share.coordinator.state.topic.num.partitions", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
];

fn start_broker(data: &ScratchDirectory) -> Result<Hotspool> {
    let builder = Hotspool::builder(BINARY, data.path());
    ONE_BROKER.iter().fold(builder, |builder, (name, value)| builder.set(name, value)).start()
}

fn tour(cli: &Cli, tools: &mut Tools) -> Result<()> {
    topics::are_created_altered_and_deleted(cli, tools)?;
    records::keys_go_where_java_sends_them(cli)?;
    records::any_bytes_survive(cli)?;
    records::are_read_from_any_position(cli)?;
    records::of_transactions_are_read_once_committed(cli)?;
    records::a_refusal_is_never_silent(cli)?;
    groups::are_described_reset_and_deleted(cli, tools)?;
    other_groups::share_groups_lag_by_what_is_not_done(cli)?;
    other_groups::streams_groups_own_the_partitions_of_their_tasks(cli)?;
    let status = cli.json("cluster status")?;
    assert_eq!(columns(&status["brokers"], "address up"), [format!("{} true", cli.bootstrap)]);
    assert_eq!(columns(&status["controllers"], "role"), ["active"]);
    Ok(())
}

#[test]
fn the_commands_do_the_same_on_hotspool_and_on_kafka() -> Result<()> {
    let (mut tools, data) = (Tools::start()?, [ScratchDirectory::new()?, ScratchDirectory::new()?]);
    let hotspool = start_broker(&data[0])?;
    tour(&Cli::at(hotspool.address()), &mut tools)?;

    let builder = Kafka::builder(data[1].path());
    let kafka = ONE_BROKER.iter().fold(builder, |it, (name, value)| it.set(name, value)).start()?;
    let cli = Cli::at(kafka.address());
    tour(&cli, &mut tools)?;
    cli.refuses("cluster drain 1", "", &["kafka-reassign-partitions"])
}

#[test]
fn wrong_arguments_are_told_from_failures() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = start_broker(&data)?;
    broker.stop()?;
    let cli = Cli::at(broker.address());
    cli.refuses("topic list", "", &[&cli.bootstrap, "refused", "--bootstrap-server"])?;
    cli.refuses("produce orders /no/such/file", "", &["cannot read \"/no/such/file\""])?;
    for (words, part) in [
        ("topic alter orders", "--partitions"),
        ("topic create orders --set retention.ms", "key=value"),
        ("consume orders --from 2h", "2h ago"),
        ("consume orders --from someday", "beginning"),
        ("group reset readers", "--to"),
        ("user set alice --password secret", "unexpected argument"),
        ("acl add -p alice -t orders -o eat", "describe-configs"),
        ("acl add -p alice -t orders -o read --host example.org", "IP address"),
    ] {
        ends_with(&cli.run(words, "")?, 2, &[part])?;
    }
    ends_with(&Cli::at("nowhere").run("topic list", "")?, 2, &["host:port"])
}

#[test]
fn every_command_has_a_man_page_and_completions() -> Result<()> {
    let directory = ScratchDirectory::new()?;
    output_of(Command::new(BINARY).arg("manuals").arg(directory.path()))?;
    let read = |name| std::fs::read_to_string(directory.path().join(name));
    assert!(read("man/hotspool-group-reset.1")?.contains(r"\-\-execute"));
    assert!(read("man/hotspool-topic-list.1")?.contains(r"\-\-bootstrap\-server"));
    let complete = "source completions/hotspool.bash; COMP_WORDS=(hotspool cluster dec); \
                    COMP_CWORD=2; _hotspool hotspool dec cluster; echo ${COMPREPLY[*]}";
    let completed =
        output_of(Command::new("bash").args(["-c", complete]).current_dir(directory.path()))?;
    assert_eq!(completed, "decommission\n");
    Ok(())
}
