//! The programs in `tests/clients/programs`, and kcat, each ready for its arguments.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;

use crate::kafka::repository;
use crate::process::PATIENCE;
use crate::{ScratchDirectory, kafka_tool, output_of, tools_directory};

fn source(name: &str) -> PathBuf {
    repository().join("tests/clients/programs").join(name)
}

pub fn python(script: &str) -> Command {
    let mut command = Command::new(tools_directory().join("python/bin/python"));
    command.arg(source(script));
    command
}

/// Left alone, it gives metadata and each step of a transaction only five seconds.
pub fn kcat(bootstrap: impl ToString) -> Command {
    let mut command = Command::new("kcat");
    command.args(["-b", &bootstrap.to_string(), "-m", &PATIENCE.as_secs().to_string()]);
    command
}

pub fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.env("NODE_PATH", tools_directory().join("node/node_modules")).arg(source(script));
    command
}

/// `tests/tools/install-clients` builds it.
pub fn go(name: &str) -> Command {
    Command::new(tools_directory().join("go").join(name))
}

/// With Kafka's libraries. A class is compiled once in each process of tests.
pub fn java(class: &str) -> Result<Command> {
    static COMPILED: Mutex<BTreeMap<String, ScratchDirectory>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().expect("nothing here panics");
    if !compiled.contains_key(class) {
        let classes = ScratchDirectory::new()?;
        let mut javac = Command::new("javac");
        javac.args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp"]);
        javac.arg(tools_directory().join("kafka/libs/*")).arg("-d").arg(classes.path());
        output_of(javac.arg(source(&format!("{class}.java"))))?;
        compiled.insert(class.into(), classes);
    }
    let mut command = kafka_tool("kafka-run-class")?;
    command.env("CLASSPATH", compiled[class].path()).arg(class);
    Ok(command)
}
