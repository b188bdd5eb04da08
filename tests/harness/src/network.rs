//! Hosts in network namespaces, on a bridge that leads nowhere else.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::output_of;

const DEVICE: &str = "wire";
/// No host has it, so frames that are sent to it vanish without a word to their sender.
const NOBODYS_HARDWARE_ADDRESS: &str = "02:00:00:00:00:01";

/// Descriptors alone keep the namespaces, so nothing outlives the test's processes.
pub struct Network {
    namespaces: BTreeMap<Ipv4Addr, File>,
}

impl Network {
    /// Moves the calling thread, and all that it starts from now on, to a new host with the bridge.
    pub fn enter(address: Ipv4Addr) -> Result<Self> {
        let network = Self { namespaces: [(address, enter_new_namespace()?)].into() };
        network.ip(address, &format!("link add {DEVICE} address 02:00:00:00:00:02 type bridge"))?;
        network.bring_up(address)?;
        Ok(network)
    }

    /// Moves the calling thread, and all that it starts from now on, to a host with loopback alone.
    pub fn leave() -> Result<()> {
        enter_new_namespace()?;
        output_of(Command::new("ip").args(["link", "set", "lo", "up"])).map(drop)
    }

    pub fn add_host(&mut self, address: Ipv4Addr) -> Result<()> {
        let namespace = std::thread::spawn(enter_new_namespace).join().expect("it cannot panic")?;
        self.namespaces.insert(address, namespace);
        let (port, path) = (format!("port{}", address.octets()[3]), self.path(address));
        let link =
            format!("link add {port} up master {DEVICE} type veth peer {DEVICE} netns {path}");
        output_of(Command::new("ip").args(link.split(' ')))?;
        self.bring_up(address)
    }

    /// The words to put before a command so that it runs on a host.
    pub fn launcher(&self, host: Ipv4Addr) -> [String; 2] {
        ["nsenter".into(), format!("--net={}", self.path(host))]
    }

    /// Silently drops every packet between two hosts.
    pub fn sever(&self, one: Ipv4Addr, other: Ipv4Addr) -> Result<()> {
        let entry = format!("dev {DEVICE} lladdr {NOBODYS_HARDWARE_ADDRESS} nud permanent");
        self.ip(one, &format!("neighbour replace {other} {entry}"))?;
        self.ip(other, &format!("neighbour replace {one} {entry}"))
    }

    pub fn mend_all(&self) -> Result<()> {
        let flush = format!("neighbour flush dev {DEVICE} nud permanent");
        self.namespaces.keys().try_for_each(|&host| self.ip(host, &flush))
    }

    fn bring_up(&self, host: Ipv4Addr) -> Result<()> {
        self.ip(host, &format!("address add {host}/24 dev {DEVICE}"))?;
        self.ip(host, &format!("link set {DEVICE} up"))?;
        self.ip(host, "link set lo up")
    }

    fn ip(&self, host: Ipv4Addr, words: &str) -> Result<()> {
        let [program, namespace] = self.launcher(host);
        output_of(Command::new(program).args([&namespace, "ip"]).args(words.split(' '))).map(drop)
    }

    fn path(&self, host: Ipv4Addr) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.namespaces[&host].as_raw_fd())
    }
}

fn enter_new_namespace() -> Result<File> {
    unshare(CloneFlags::CLONE_NEWNET).context("this test needs root: use tests/run")?;
    Ok(File::open("/proc/thread-self/ns/net")?)
}
