//! Members come, go, crash and restart while topics and settings change, replies are lost, the log
//! refuses and the machine reloads.

use std::collections::BTreeSet;

use fastrand::Rng;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::streams_group_heartbeat_request::TaskIds;

use super::*;

const CHANGELOGS: [&str; 2] = ["joins", "totals"];

/// A client's thread. It runs what it was last given, and says so in every heartbeat.
struct Thread {
    joining: StreamsMember,
    member: StreamsMember,
}

impl Thread {
    fn process(&self) -> &str {
        self.joining.next.process_id.as_ref().unwrap()
    }

    /// The active and the standby ones.
    fn tasks(&self) -> [Vec<(&str, i32)>; 2] {
        fn each(runs: &Option<Vec<TaskIds>>) -> Vec<(&str, i32)> {
            let runs = runs.iter().flatten();
            runs.flat_map(|run| run.partitions.iter().map(|&it| (&*run.subtopology_id, it)))
                .collect()
        }
        [each(&self.member.next.active_tasks), each(&self.member.next.standby_tasks)]
    }
}

struct Churn {
    seed: u64,
    random: Rng,
    stage: Stage,
    threads: Vec<Thread>,
    replicas: usize,
    promotions: usize,
}

impl Churn {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let settings =
            ["group.streams.assignment.interval.ms", "group.streams.initial.rebalance.delay.ms"];
        let settings = settings.map(|name| (name, random.choice(["0", "1000"]).unwrap()));
        let stage = Stage::new(&settings, &[("orders", random.usize(1..7)), ("clicks", 3)]);
        Self { seed, random, stage, threads: Vec::new(), replicas: 0, promotions: 0 }
    }

    fn start(&mut self, process: &str, instance_id: Option<&str>) {
        let parts = [
            Part::reading(&["orders"]).writing("by-key").with_store(CHANGELOGS[0]),
            Part::reading(&[]).and_repartitioned("by-key", 4).with_store(CHANGELOGS[1]),
            Part::reading(&["clicks"]),
        ];
        let id = self.random.u64(..).to_string();
        let mut joining = StreamsMember::of(GROUP, &id, &parts).process(process);
        if let Some(instance_id) = instance_id {
            joining = joining.instance(instance_id);
        }
        self.threads.push(Thread { member: joining.clone(), joining });
    }

    fn disturb(&mut self) {
        let place = self.random.choice(0..self.threads.len());
        match (self.random.u8(..24), place) {
            (0..=3, _) if self.threads.len() < 7 => {
                let instance_id =
                    (self.random.u8(..3) == 0).then(|| self.random.u64(..).to_string());
                let process = self.random.u8(..4).to_string();
                self.start(&process, instance_id.as_deref());
            }
            (fate @ 4..=6, Some(place)) => {
                let gone = self.threads.swap_remove(place);
                let instance_id = gone.joining.next.instance_id.as_deref();
                if fate > 4 {
                    _ = self.stage.exchange(&gone.member.in_epoch(if instance_id.is_some() {
                        -2
                    } else {
                        -1
                    }));
                }
                if instance_id.is_some() && self.random.u8(..4) > 0 {
                    // A process that has lost its disk has another id.
                    let other = self.random.bool().then(|| self.random.u8(..4).to_string());
                    self.start(other.as_deref().unwrap_or(gone.process()), instance_id);
                }
            }
            (7, _) => {
                self.stage.grow("orders", 1);
                self.stage.delete(CHANGELOGS[0]);
            }
            (8, _) => self.stage.delete(CHANGELOGS[1]),
            (9, _) => {
                self.replicas = self.random.usize(..3);
                self.stage.set_standbys(self.replicas);
            }
            (10, _) => self.stage.fail_over(),
            (11, _) => self.stage.rehearsal.refusal = Some(CoordinatorNotAvailable),
            _ => {}
        }
    }

    fn beat(&mut self, place: usize, is_reply_lost: bool) {
        let thread = &mut self.threads[place];
        let reply = match self.stage.exchange(&thread.member) {
            Ok(reply) => reply,
            Err(CoordinatorNotAvailable | UnreleasedInstanceId) => return,
            Err(FencedMemberEpoch | UnknownMemberId) => {
                return thread.member = thread.joining.clone();
            }
            Err(error) => panic!("{error:?}, seed {}", self.seed),
        };
        for topic in reply.missing_topics {
            self.stage.grow(&topic.name, topic.num_partitions as usize);
        }
        if is_reply_lost {
            return;
        }
        let before = thread.member.next.clone();
        thread.member.learn(&reply.response);
        let next = &thread.member.next;
        let had = Vec::from_iter(before.standby_tasks.iter().flatten());
        let is_promoted = |run: &&TaskIds| had.contains(run);
        self.promotions += next.active_tasks.iter().flatten().filter(is_promoted).count();
        keep_tasks(&mut thread.member, before);
    }

    fn round(&mut self, faults: bool) {
        for place in 0..self.threads.len() {
            if !faults || self.random.u8(..4) > 0 {
                let is_reply_lost = faults && self.random.u8(..4) == 0;
                self.beat(place, is_reply_lost);
            }
            let (mut running, mut open) = (BTreeSet::new(), BTreeSet::new());
            for thread in &self.threads {
                let [active, standby] = thread.tasks();
                assert!(
                    active.iter().all(|&task| running.insert(task)),
                    "two owners, seed {}",
                    self.seed
                );
                let is_alone =
                    active.into_iter().chain(standby).all(|it| open.insert((thread.process(), it)));
                assert!(is_alone, "twice in one process, seed {}", self.seed);
            }
        }
        self.stage.wait_ms(if faults { 400 } else { 2_000 });
        self.stage.rehearsal.refusal = None;
    }

    fn run(&mut self) {
        for _ in 0..150 {
            self.disturb();
            self.round(true);
        }
        self.start("last", None);
        (0..60).for_each(|_| self.round(false));
        self.stage.fail_over();
        let stateful = self.stage.image.topic("orders").unwrap().partitions.len() + 4;
        let processes = BTreeSet::from_iter(self.threads.iter().map(Thread::process)).len();
        let held =
            [0, 1].map(|role| self.threads.iter().map(|it| it.tasks()[role].len()).sum::<usize>());
        assert_eq!(
            held,
            [stateful + 3, stateful * self.replicas.min(processes - 1)],
            "seed {}",
            self.seed
        );
        assert!(self.stage.application().is_stable(), "seed {}", self.seed);
        assert_eq!(self.stage.application().members.len(), self.threads.len());

        self.stage.wait_ms(60_000);
        self.stage.rehearsal.run(|groups, turn| groups.delete_group(turn, GROUP)).unwrap();
        assert_eq!(self.stage.rehearsal.machine.streams.bytes(), 0);
        self.stage.fail_over();
    }
}

#[test]
fn no_task_has_two_owners_or_is_twice_in_a_process_and_in_the_end_all_have_their_copies() {
    let promotions = seeds().map(|seed| {
        let mut churn = Churn::new(seed);
        churn.run();
        churn.promotions
    });
    assert!(promotions.sum::<usize>() > 0);
}
