//! A PostgreSQL server of the test's own, from Debian's package.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use harness::{Process, output_of};
use nix::sys::signal::Signal;
use tempfile::TempDir;

/// The server refuses to run as root.
const AS_ITS_USER: [&str; 4] =
    ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"];
const SETTINGS: [&str; 5] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "dynamic_shared_memory_type=mmap",
    "fsync=off",
];

/// It listens at port 5432 of the calling thread's loopback, so make the cluster first.
pub struct Postgres {
    server: Process,
    /// Not under `target/`, whose parents its user may be unable to enter.
    _directory: TempDir,
}

impl Postgres {
    pub fn start(_in_its_network: &harness::Cluster) -> Result<Self> {
        let directory = TempDir::new()?;
        output_of(Command::new("chown").arg("postgres:").arg(directory.path()))?;
        let mut initdb = Command::new(AS_ITS_USER[0]);
        initdb.args(&AS_ITS_USER[1..]).arg(program("initdb")?);
        initdb.args(["--no-sync", "--auth=trust", "--encoding=UTF8", "--no-locale"]);
        output_of(initdb.arg(directory.path()))?;

        let mut command = Command::new(program("postgres")?);
        command.arg("-D").arg(directory.path()).args(SETTINGS.map(|it| format!("--{it}")));
        let mut server = Process::spawn(&AS_ITS_USER.map(Into::into), &command)?;
        server.wait_until("PostgreSQL's first answer", |_| psql("SELECT 1").ok())?;
        Ok(Self { server, _directory: directory })
    }

    /// Returns the rows, one to a line.
    pub fn run(&self, statement: &str) -> Result<String> {
        psql(statement).with_context(|| self.server.stderr())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike SIGKILL, this ends its other processes and frees its shared memory.
        let _ = self.server.end(Signal::SIGQUIT);
    }
}

fn psql(statement: &str) -> Result<String> {
    let mut psql = Command::new(program("psql")?);
    psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", statement]);
    output_of(psql.arg("postgresql://postgres@127.0.0.1:5432/postgres"))
}

fn program(name: &str) -> Result<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql")?.flatten().map(|entry| entry.path());
    Ok(versions.max().context("PostgreSQL is missing: use tests/run")?.join("bin").join(name))
}
