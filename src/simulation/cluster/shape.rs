//! The nodes of a cluster and their settings.

use crate::runtime::simulated::Machine;
use crate::simulation::plan::{PORT, between, one_in, pick};
use crate::simulation::{groups, shares};

const CONTROLLER_PORT: u16 = 9093;

/// The brokers have the first ids, and the controllers the last.
#[derive(Debug)]
pub struct Shape {
    pub nodes: usize,
    pub brokers: usize,
    pub controllers: usize,
    /// Every committed record is on two disks, so one of them may lose it.
    pub is_redundant: bool,
    /// For every node. The timeouts are short, since simulated seconds cost real time too.
    settings: Vec<(&'static str, &'static str)>,
}

impl Shape {
    pub fn draw() -> Self {
        let usual = (3, 3, 3);
        let (nodes, brokers, controllers) =
            pick(&[usual, usual, usual, usual, (4, 3, 1), (4, 4, 3), (5, 5, 5), (6, 3, 3)]);
        let is_redundant = one_in(2);
        let settings = vec![
            ("min.insync.replicas", if is_redundant { "2" } else { pick(&["1", "2", "2"]) }),
            ("controller.quorum.election.timeout.ms", pick(&["500", "1000"])),
            ("broker.session.timeout.ms", pick(&["1000", "1500"])),
            ("broker.heartbeat.interval.ms", "300"),
            ("replica.lag.time.max.ms", pick(&["600", "600", "1500", "30000"])),
            ("log.retention.check.interval.ms", "500"),
            ("replica.fetch.wait.max.ms", "300"),
            ("replica.fetch.max.bytes", pick(&["1", "5000", "1048576", "1048576"])),
            ("replica.fetch.response.max.bytes", pick(&["10000", "10485760", "10485760"])),
            ("leader.imbalance.check.interval.seconds", pick(&["2", "300"])),
            ("hotspool.balancing.delay.ms", pick(&["0", "500"])),
            ("hotspool.balancing.bytes.per.second", pick(&["100000", "52428800"])),
            ("controlled.shutdown.enable", pick(&["true", "true", "false"])),
            ("transaction.state.log.num.partitions", "1"),
            ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
            ("log.cleaner.backoff.ms", "700"),
            ("hotspool.scrub.rest.ms", if is_redundant { "2000" } else { "86400000" }),
        ];
        Self { nodes, brokers, controllers, is_redundant, settings }
    }

    pub fn draw_replica_count(&self) -> usize {
        pick(&[3, 3, 3, 2, between(1 + usize::from(self.is_redundant)..=self.brokers)])
    }

    pub fn settings(&self, id: usize, machines: &[Machine]) -> Vec<(&'static str, String)> {
        let controllers = self.nodes - self.controllers..self.nodes;
        let roles = [
            (id < self.brokers, "broker", format!("PLAINTEXT://:{PORT}")),
            (controllers.contains(&id), "controller", format!("CONTROLLER://:{CONTROLLER_PORT}")),
        ];
        let (roles, listeners): (Vec<_>, Vec<_>) =
            roles.into_iter().filter(|role| role.0).map(|(_, role, at)| (role, at)).unzip();
        let voters: Vec<_> = controllers
            .map(|id| format!("{id}@{}:{CONTROLLER_PORT}", machines[id].address()))
            .collect();
        let own = [
            ("node.id", id.to_string()),
            ("process.roles", roles.join(",")),
            ("listeners", listeners.join(",")),
            ("controller.listener.names", "CONTROLLER".into()),
            ("controller.quorum.voters", voters.join(",")),
        ];
        let shared = self.settings.iter().chain(&groups::SETTINGS).chain(&shares::SETTINGS);
        shared.map(|&(name, value)| (name, value.into())).chain(own).collect()
    }
}
