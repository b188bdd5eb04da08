//! Quotas and the limits on connections. Times are held only to lower bounds, which no slow machine
//! can break; the simulator and the benchmark measure how closely the rates hold.

mod connections;
mod rates;

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use harness::{Hotspool, ScratchDirectory};

struct Broker {
    process: Hotspool,
    _data: ScratchDirectory,
}

impl Broker {
    /// On two shards, and with bursts of one second.
    fn start(settings: &[(&str, &str)]) -> Result<Self> {
        let data = ScratchDirectory::new()?;
        let builder = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path());
        let builder = builder.set("hotspool.shards", 2).set("quota.window.num", 2);
        let builder = settings.iter().fold(builder, |builder, (name, to)| builder.set(name, to));
        Ok(Self { process: builder.start()?, _data: data })
    }
}

fn kcat_command(address: SocketAddr, arguments: &str) -> Command {
    let mut command = harness::programs::kcat(address);
    command.args(arguments.split(' '));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn kcat(address: SocketAddr, arguments: &str, input: &str) -> Result<String> {
    let mut kcat = kcat_command(address, arguments).spawn()?;
    kcat.stdin.take().expect("it was piped").write_all(input.as_bytes())?;
    let output = kcat.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
