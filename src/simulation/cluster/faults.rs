//! What goes wrong in a cluster, and how it is mended.

use std::time::Duration;

use super::{Cluster, operator};
use crate::runtime::simulated::{Link, Machine};
use crate::runtime::sleep;
use crate::simulation::plan::{between, one_in, pick, up_to_ms};
use crate::simulation::stage::Trouble;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// The machine is silent until it starts again.
    PowerCut,
    PowerCutOfAll,
    Stop,
    Pause,
    /// From the other nodes. Clients may still reach it.
    Isolation,
    /// Of all links to it, of all links from it, or of one pair of nodes.
    Partition,
    SlowLinks,
    SlowDisk,
    FullDisk,
    FailingDisk,
    ClockJump,
    Reassignment,
    Election,
}

impl Fault {
    pub fn draw() -> Self {
        use Fault::*;
        let common = [Kill, PowerCut, Pause, Isolation, Partition, Reassignment];
        let rare =
            [PowerCutOfAll, Stop, SlowLinks, SlowDisk, FullDisk, FailingDisk, ClockJump, Election];
        pick(&[&common[..], &common, &rare].concat())
    }
}

impl Cluster {
    /// Leaders are hit more often than their share.
    pub(super) fn choose_victim(&self) -> usize {
        let history = self.stage.history.borrow();
        let leader = history.leader(pick(&history.live_partitions())).filter(|_| one_in(2));
        leader.map_or_else(|| between(0..=self.machines.len() - 1), |(_, node)| node.0 as usize)
    }

    pub(super) async fn inflict(&mut self, fault: Fault, id: usize) {
        if let Some(node) = &mut self.nodes[id] {
            node.await_moment(100).await;
        }
        let machine = self.machines[id];
        tracing::info!("{fault:?} of node {id} at {}", machine.address());
        let others: Vec<_> = self.machines.iter().copied().filter(|&it| it != machine).collect();
        match fault {
            Fault::Kill => self.kill(id),
            Fault::PowerCut => {
                self.cut_power(id);
                if one_in(2) {
                    others.iter().for_each(|&other| link_both(machine, other, Link::Cut));
                }
            }
            Fault::PowerCutOfAll => {
                (0..self.machines.len()).for_each(|id| self.cut_power(id));
                sleep(up_to_ms(100)).await;
                // One may stay down, so that the others have to do without what only it has.
                let absent = one_in(2).then_some(id);
                (0..self.machines.len())
                    .filter(|&id| Some(id) != absent)
                    .for_each(|id| self.mend(id));
            }
            Fault::Stop => self.nodes[id].iter_mut().for_each(|node| node.stop = None),
            Fault::Pause => machine.pause(up_to_ms(3000)),
            Fault::Isolation => {
                others.iter().for_each(|&other| link_both(machine, other, Link::Cut));
                if one_in(3) {
                    link_both(machine, Machine::current(), Link::Cut);
                }
            }
            Fault::Partition => match between(0..=3) {
                0 => others.iter().for_each(|&other| machine.set_link(other, Link::Cut)),
                1 => others.iter().for_each(|&other| other.set_link(machine, Link::Cut)),
                2 => machine.set_link(pick(&others), Link::Cut),
                _ => link_both(machine, pick(&others), Link::Cut),
            },
            Fault::SlowLinks => {
                others
                    .iter()
                    .for_each(|&other| link_both(machine, other, Link::Slow(up_to_ms(100))));
            }
            Fault::SlowDisk => machine.set_disk_slowness(pick(&[20, 200, 1000])),
            Fault::FullDisk => {
                self.note_trouble(id, Trouble::Full);
                let room_bytes = between(0..=pick(&[0, 20_000, 200_000])) as u64;
                machine.with_disk(|disk| {
                    disk.set_capacity_bytes(Some(disk.used_bytes() + room_bytes))
                });
            }
            Fault::FailingDisk => {
                self.note_trouble(id, Trouble::Failing);
                let rate = pick(&[0.02, 0.2, 1.0]);
                machine.with_disk(|disk| disk.set_failure_rate(rate));
            }
            // Less than the hour by which a record's timestamp may be ahead.
            Fault::ClockJump => {
                machine.set_wall_clock_error_ms(pick(&[-3_000_000, -900, 900, 7_200_000]))
            }
            Fault::Reassignment => operator::ask_in_passing(&self.stage, operator::reassign),
            Fault::Election => operator::ask_in_passing(&self.stage, operator::elect_preferred),
        }
    }

    fn kill(&mut self, id: usize) {
        self.nodes[id].take().into_iter().for_each(|node| node.process.kill());
    }

    fn cut_power(&mut self, id: usize) {
        self.kill(id);
        if self.stage.plan.rules.power_cuts {
            self.machines[id].cut_power();
        }
    }

    fn note_trouble(&self, id: usize, trouble: Trouble) {
        let own = self.nodes[id].iter().map(|node| node.trouble.clone());
        for cell in own.chain([self.stage.trouble.borrow().clone()]) {
            cell.update(|earlier| earlier.max(trouble));
        }
    }

    /// Ends the faults of one machine, and starts its node unless that runs and is sound.
    pub(super) fn mend(&mut self, id: usize) {
        let machine = self.machines[id];
        for &other in self.machines.iter().chain(&[Machine::current()]) {
            link_both(machine, other, Link::Open);
        }
        machine.pause(Duration::ZERO);
        machine.set_disk_slowness(1);
        machine.with_disk(|disk| {
            disk.set_capacity_bytes(None);
            disk.set_failure_rate(0.0);
        });
        let is_sound = self.nodes[id].as_ref().is_some_and(|node| {
            node.stop.is_some() && !node.exited.get() && node.trouble.get() < Trouble::Failing
        });
        if !is_sound {
            self.kill(id);
            self.start(id);
        }
    }
}

fn link_both(one: Machine, other: Machine, link: Link) {
    one.set_link(other, link);
    other.set_link(one, link);
}
