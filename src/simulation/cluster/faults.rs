//! What goes wrong in a cluster, and how it is mended.

use std::time::Duration;

use super::{Cluster, decay, operator};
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
    /// Drains, decommissions or restores a broker.
    Retirement,
    Election,
    DirectoryMove,
    /// Takes away a copy where there are two, and else changes how many there must be.
    RedundancyChange,
    /// Hits one leader of a partition after another, so that their logs diverge.
    Chase,
}

impl Fault {
    pub fn draw() -> Self {
        use Fault::*;
        let common = [
            Kill,
            PowerCut,
            Pause,
            Isolation,
            Partition,
            Reassignment,
            Retirement,
            DirectoryMove,
            RedundancyChange,
            Chase,
            Chase,
        ];
        let rare =
            [PowerCutOfAll, Stop, SlowLinks, SlowDisk, FullDisk, FailingDisk, ClockJump, Election];
        pick(&[&common[..], &common, &rare].concat())
    }
}

impl Cluster {
    /// Leaders are hit more often than their share.
    pub(super) fn choose_victim(&self) -> usize {
        let history = self.stage.history.borrow();
        let leader = history.leader(history.pick_partition().0).filter(|_| one_in(2));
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
                // Slow disks leave more that has not been flushed.
                let slow = pick(&[Vec::new(), others, vec![machine]]);
                slow.into_iter().for_each(|machine| machine.set_disk_slowness(200));
                self.stage.batches_left.set(30);
                sleep(up_to_ms(100)).await;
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
            Fault::Retirement => self.retire_broker().await,
            Fault::Election => operator::ask_in_passing(&self.stage, operator::elect_preferred),
            Fault::DirectoryMove => operator::ask_in_passing(&self.stage, operator::move_replica),
            Fault::RedundancyChange if self.stage.plan.shape().is_redundant => self.lose_copy(id),
            Fault::RedundancyChange => {
                operator::ask_in_passing(&self.stage, operator::change_min_in_sync)
            }
            Fault::Chase => self.chase().await,
        }
    }

    async fn chase(&mut self) {
        let stage = self.stage.clone();
        let partition = stage.history.borrow().pick_partition().0;
        let leader = || stage.history.borrow().leader(partition).map(|(_, node)| node.0 as usize);
        let mut previous = None;
        for _ in 0..between(1..=4) {
            let Some(id) = leader() else { return };
            stage.batches_left.set(between(5..=25));
            Box::pin(self.inflict(pick(&[Fault::Isolation, Fault::Isolation, Fault::Kill]), id))
                .await;
            if one_in(2) {
                sleep(up_to_ms(200)).await;
                self.kill(id);
            }
            previous.replace(id).into_iter().filter(|&it| it != id).for_each(|it| self.mend(it));
            for _ in 0..60 {
                if leader() == Some(id) {
                    sleep(Duration::from_millis(50)).await;
                }
            }
            stage.batches_left.set(between(0..=10));
            sleep(up_to_ms(pick(&[20, 300]))).await;
            if one_in(2) {
                // It is struck again while it cuts its log and catches up.
                self.mend(id);
                sleep(up_to_ms(pick(&[0, 100]))).await;
                Box::pin(self.inflict(pick(&[Fault::Kill, Fault::PowerCut]), id)).await;
                self.mend(id);
            }
        }
    }

    /// Only one node of a run ever loses data.
    fn lose_copy(&mut self, id: usize) {
        let id = *self.loser.get_or_insert(id);
        let (shape, machine) = (self.stage.plan.shape(), self.machines[id]);
        let is_only_controller = shape.controllers == 1 && id + 1 == shape.nodes;
        if one_in(3) && !is_only_controller {
            tracing::info!("node {id} gets an empty disk");
            self.kill(id);
            return machine.replace_disk();
        }
        let segments = machine.with_disk(|disk| decay::closed_segments(&self.stage, disk));
        if !segments.is_empty() {
            let path = pick(&segments);
            tracing::info!("a bit flips in {path:?} of node {id}");
            machine.with_disk(|disk| decay::inflict(disk, &path));
            self.stage.history.borrow_mut().has_decayed = true;
            // The replica answers with a storage error from when it notices until it is rebuilt.
            self.stage.trouble.borrow().set(Trouble::Failing);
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
