//! Spreading the work of network cards over the cores.

use std::path::{Path, PathBuf};

use super::{Machine, Report, cores};

struct Card {
    /// In `/sys/class/net`.
    interface: PathBuf,
    /// The device on the bus, which for a virtio card is the parent of its own.
    function: Option<PathBuf>,
    /// The online cores of the card's memory node. Never empty.
    near_cores: Vec<usize>,
}

/// The interfaces that have a device and are not down.
fn cards(machine: &Machine) -> Vec<Card> {
    let online = cores::online(machine);
    let card = |interface: PathBuf| {
        let device = machine.resolve(interface.join("device")).ok()?;
        machine.value(interface.join("operstate")).filter(|state| state != "down")?;
        let function = device.ancestors().take(2).find(|it| machine.has(it.join("msi_irqs")));
        let local = function.and_then(|function| machine.value(function.join("local_cpulist")));
        let mut near_cores = cores::parse_list(&local.unwrap_or_default());
        near_cores.retain(|core| online.contains(core));
        if near_cores.is_empty() {
            near_cores.clone_from(&online);
        }
        let function = function.map(Path::to_owned);
        (!online.is_empty()).then_some(Card { interface, function, near_cores })
    };
    machine.entries("/sys/class/net").into_iter().filter_map(card).collect()
}

/// Deals each card's interrupts out to the cores near it. The kernel spreads those of disks itself.
pub fn interrupts(machine: &Machine, report: &mut Report) {
    let is_balancer = |process: &PathBuf| {
        machine.value(process.join("comm")).is_some_and(|name| name == "irqbalance")
    };
    if machine.numbered("/proc", "").iter().any(is_balancer) {
        return report.notes.push("irqbalance runs, and spreads the interrupts itself.".into());
    }
    let mut cards = cards(machine);
    // The ports of one device share its interrupts.
    cards.sort_by(|one, other| one.function.cmp(&other.function));
    cards.dedup_by(|one, other| one.function == other.function);
    let mut turn = 0;
    for Card { function, near_cores, .. } in cards {
        let Some(function) = function else { continue };
        for interrupt in machine.numbered(function.join("msi_irqs"), "") {
            let number = interrupt.file_name().expect("it is an entry of a directory");
            let path = Path::new("/proc/irq").join(number).join("smp_affinity_list");
            if let Some(found) = machine.value(&path) {
                report.want(path, found, near_cores[turn % near_cores.len()].to_string());
                turn += 1;
            }
        }
    }
}

pub fn queues(machine: &Machine, report: &mut Report) {
    let online = cores::online(machine);
    let mut want = |path: PathBuf, mask: String| {
        if let Some(found) = machine.value(&path) {
            report.want(path, cores::shorten_mask(&found), mask);
        }
    };
    for Card { interface, near_cores, .. } in cards(machine) {
        let [receiving, sending] =
            ["rx-", "tx-"].map(|prefix| machine.numbered(interface.join("queues"), prefix));
        // Steering in software costs an interrupt of the other core, so it pays only if most of
        // the cores have no queue.
        if receiving.len() * 2 < near_cores.len() {
            for queue in receiving {
                want(queue.join("rps_cpus"), cores::mask(near_cores.iter().copied()));
            }
        }
        if sending.len() > 1 {
            for (index, queue) in sending.iter().enumerate() {
                let senders = online.iter().skip(index % online.len()).step_by(sending.len());
                want(queue.join("xps_cpus"), cores::mask(senders.copied()));
            }
        }
    }
}
