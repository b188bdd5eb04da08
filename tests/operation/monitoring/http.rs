//! An HTTP client that sends exactly the head that it is given.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::wait_for;

#[derive(Clone, Copy)]
pub struct Endpoint(pub SocketAddr);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// By name and labels, as they are written.
pub type Metrics = BTreeMap<String, f64>;

impl Endpoint {
    /// Where a node's log says that it is.
    pub fn in_log(log: impl Fn() -> String) -> Result<Self> {
        wait_for("the HTTP address", || {
            let log = log();
            let line = log.split_once("the console are at http://").map(|(_, rest)| rest);
            Ok(line.and_then(|rest| rest.split_once('\n')?.0.parse().ok()).map(Self))
        })
    }

    pub fn connect(self) -> Result<TcpStream> {
        let stream = TcpStream::connect(self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(180)))?;
        Ok(stream)
    }

    /// By HTTP/1.0, whose body ends with the connection.
    pub fn send(self, method_and_path: &str, headers: &str) -> Result<Reply> {
        let (mut stream, mut text) = (self.connect()?, String::new());
        stream.write_all(format!("{method_and_path} HTTP/1.0\r\n{headers}\r\n\r\n").as_bytes())?;
        // A server that refuses a request without reading all of it resets the connection.
        let ending = stream.read_to_string(&mut text);
        let (head, body) = text.split_once("\r\n\r\n").with_context(|| format!("{ending:?}"))?;
        Ok(Reply { status: head[9..12].parse()?, head: head.into(), body: body.into() })
    }

    pub fn get(self, path: &str) -> Result<Reply> {
        self.send(&format!("GET {path}"), &format!("Host: {}", self.0))
    }

    pub fn await_reply(self, path: &str, status: u16, body: &str) -> Result<()> {
        wait_for(&format!("{path} to say {body}"), || {
            let reply = self.get(path)?;
            Ok((reply.status == status && reply.body.trim_end() == body).then_some(()))
        })
    }

    pub fn metrics(self) -> Result<Metrics> {
        let Reply { status, body, .. } = self.get("/metrics")?;
        ensure!(status == 200, "{status}: {body}");
        let mut metrics = Metrics::new();
        for line in body.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').context(line.to_owned())?;
            ensure!(metrics.insert(series.into(), value.parse()?).is_none(), "twice: {series}");
        }
        Ok(metrics)
    }

    /// The first scrape in which each series has its value. A scrape may be a little old.
    pub fn await_metrics(self, wanted: &[(&str, f64)]) -> Result<Metrics> {
        let mut others = Vec::new();
        let found = wait_for("the metrics", || {
            let metrics = self.metrics()?;
            let seen =
                wanted.iter().map(|&(name, value)| (name, value, metrics.get(name).copied()));
            others = seen.filter(|&(_, value, seen)| seen != Some(value)).collect();
            Ok(others.is_empty().then_some(metrics))
        });
        found.with_context(|| format!("wanted and seen: {others:?}"))
    }
}
