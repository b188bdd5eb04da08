//! The command line: a file or a folder for each subcommand.

mod acl;
mod check;
mod client;
mod cluster;
mod consume;
mod group;
mod manuals;
mod output;
mod produce;
mod providers;
mod record_json;
mod secrets;
mod start;
mod topic;
mod tune;
mod user;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use self::client::{ClientOptions, Cluster};
use self::output::Format;

/// 1 is for a failure and 2 for wrong arguments.
const UNSOUND_EXIT_CODE: u8 = 3;

/// The command has done its work, and found something wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsound(String);

/// A drop-in replacement for Apache Kafka. With no command, it starts on its defaults.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a broker until SIGTERM or SIGINT.
    Start(start::Start),
    /// Reports what to tune on this machine, and measures the data disks.
    Tune(tune::Tune),
    /// Lists, describes, creates, alters and deletes topics.
    Topic(Administration<topic::TopicCommand>),
    /// Shows consumer groups and their lag, and resets or deletes their offsets.
    Group(Administration<group::GroupCommand>),
    /// Writes each line of the input to a topic as a record.
    Produce(produce::Produce),
    /// Prints a topic's records.
    Consume(consume::Consume),
    /// Shows the cluster's health, and takes brokers out of service and back.
    Cluster(Administration<cluster::ClusterCommand>),
    /// Lists, adds and removes access rules.
    Acl(Administration<acl::AclCommand>),
    /// Lists, sets and deletes users' SCRAM passwords.
    User(Administration<user::UserCommand>),
    /// Verifies the data of a stopped broker, and changes nothing. Exits with 3 if it is damaged.
    Check(check::Check),
    /// Writes the man pages and the shell completions.
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Start(start) => start.run(),
            Self::Tune(tune) => tune.run(),
            Self::Topic(topic) => topic.run(topic::TopicCommand::run),
            Self::Group(group) => group.run(group::GroupCommand::run),
            Self::Produce(produce) => produce.run(),
            Self::Consume(consume) => consume.run(),
            Self::Cluster(cluster) => cluster.run(cluster::ClusterCommand::run),
            Self::Acl(acl) => acl.run(acl::AclCommand::run),
            Self::User(user) => user.run(user::UserCommand::run),
            Self::Check(check) => check.run(),
            Self::Manuals(manuals) => manuals.run(),
        }
    }
}

#[derive(Args)]
struct Administration<Verb: Subcommand> {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    client: ClientOptions,
}

impl<Verb: Subcommand + Send + 'static> Administration<Verb> {
    fn run(
        self,
        run: impl AsyncFnOnce(Verb, &Cluster, Format) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Self { verb, format, client } = self;
        client.run(async move |cluster: &Cluster| run(verb, cluster, format).await)
    }
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command.unwrap_or(Command::Start(start::Start::default()));
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // It may quote a broker.
            let message = format!("hotspool: {error:#}");
            message.lines().for_each(|line| output::remark(output::printable(line)));
            if error.is::<Unsound>() { UNSOUND_EXIT_CODE.into() } else { ExitCode::FAILURE }
        }
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as key=value")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// For what a shell makes hard to type.
fn parse_escapes(text: &str) -> Result<String, &'static str> {
    let mut characters = text.chars();
    let unescaped = std::iter::from_fn(|| match characters.next()? {
        '\\' => Some(match characters.next() {
            Some('n') => Ok('\n'),
            Some('r') => Ok('\r'),
            Some('t') => Ok('\t'),
            Some('0') => Ok('\0'),
            Some('\\') => Ok('\\'),
            _ => Err(r"the escapes are \n, \r, \t, \0 and \\"),
        }),
        plain => Some(Ok(plain)),
    });
    unescaped.collect()
}

fn parse_separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it must not be empty") } else { parse_escapes(text) }
}

/// Why a command on several things fails, with those that it has dealt with.
fn cannot_delete(names: &[&str], place: usize) -> String {
    match &names[..place] {
        [] => format!("cannot delete {:?}", names[place]),
        done => format!("deleted {done:?}, but cannot delete {:?}", names[place]),
    }
}
