//! The brokers that scenarios share, and the running of one scenario against both.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use harness::{Hotspool, Kafka, ScratchDirectory, tools_directory};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::api_versions_response::ApiVersion;

use super::difference::differences;
use super::logins::kafka_wrapper;
use super::mapping::Mapping;
use super::secured::SecuredPorts;
use super::session::Step;
use super::{Nodes, Session, api_versions};
use crate::intended::is_intended;

type Settings = &'static [(&'static str, &'static str)];

/// Given to both brokers.
const SETTINGS: Settings = &[
    ("broker.rack", "north"),
    // The scenarios' records are years old, and must stay.
    ("log.retention.ms", "-1"),
    ("log.cleaner.backoff.ms", "50"),
    ("controller.quorum.append.linger.ms", "0"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.max.size", "4"),
    ("group.consumer.min.heartbeat.interval.ms", "100"),
    ("group.consumer.min.session.timeout.ms", "200"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.max.size", "4"),
    ("group.min.session.timeout.ms", "100"),
    ("group.share.assignment.interval.ms", "0"),
    ("group.share.max.size", "4"),
    ("group.streams.assignment.interval.ms", "0"),
    ("group.streams.initial.rebalance.delay.ms", "0"),
    ("group.streams.max.size", "4"),
    ("group.share.min.record.lock.duration.ms", "1000"),
    ("offsets.topic.num.partitions", "3"),
    ("offsets.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.num.partitions", "3"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
    ("transaction.state.log.num.partitions", "3"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "200"),
];

struct Running<Broker> {
    broker: Broker,
    ports: SecuredPorts,
    data: ScratchDirectory,
}

#[derive(Clone, Copy, PartialEq)]
enum Pair {
    Plain,
    Secured,
    /// Kafka goes on retrying a share group's writes after its scenario, and so brings
    /// `__share_group_state` back into the lists of topics that later ones compare.
    ForShareGroups,
}

/// One for each [`Pair`], which starts when a scenario first needs it.
static KAFKA: [LazyLock<Running<Kafka>>; 3] = [
    LazyLock::new(|| start_kafka(false, &[])),
    LazyLock::new(|| start_kafka(true, &[])),
    LazyLock::new(|| start_kafka(false, &[])),
];
static HOTSPOOL: [LazyLock<Running<Hotspool>>; 3] = [
    LazyLock::new(|| start_hotspool(false, &[])),
    LazyLock::new(|| start_hotspool(true, &[])),
    LazyLock::new(|| start_hotspool(false, &[])),
];

fn settings(
    ports: SecuredPorts,
    is_secured: bool,
    more: Settings,
) -> impl Iterator<Item = (String, String)> {
    let own = if is_secured { ports.settings() } else { ports.plain.settings().into() };
    SETTINGS.iter().chain(more).map(|&(name, value)| (name.into(), value.into())).chain(own)
}

fn start_kafka(is_secured: bool, more: Settings) -> Running<Kafka> {
    let (data, ports) = (ScratchDirectory::new().unwrap(), SecuredPorts::free());
    let builder = settings(ports, is_secured, more)
        .fold(Kafka::builder(data.path()).wrapper(kafka_wrapper()), |builder, (name, value)| {
            builder.set(&name, value)
        });
    let broker = builder.start_in_cluster(([127, 0, 0, 1], ports.plain.clients).into()).unwrap();
    Running { broker, ports, data }
}

fn start_hotspool(is_secured: bool, more: Settings) -> Running<Hotspool> {
    let (data, ports) = (ScratchDirectory::new().unwrap(), SecuredPorts::free());
    let builder =
        Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path()).set("hotspool.shards", 2);
    let builder = settings(ports, is_secured, more)
        .fold(builder, |builder, (name, value)| builder.set(&name, value));
    Running { broker: builder.start().unwrap(), ports, data }
}

/// Each scenario has the brokers to itself, and finds them with no topics.
static TURN: Mutex<()> = Mutex::new(());

pub fn advertised_by_hotspool() -> Vec<ApiVersion> {
    HOTSPOOL[Pair::Plain as usize]
        .broker
        .client()
        .unwrap()
        .call(3, &api_versions())
        .unwrap()
        .api_keys
}

/// Declares a file's scenarios: a test for each, and `SCENARIOS` for the checks of the whole suite.
/// After `secured:` they run on the brokers that have access control.
#[macro_export]
macro_rules! scenarios {
    ($($name:ident),+ $(,)?) => { $crate::scenarios!(new: $($name),+); };
    ($kind:ident: $($name:ident),+ $(,)?) => {
        pub static SCENARIOS: [$crate::suite::Scenario; [$(stringify!($name)),+].len()] =
            [$($crate::suite::Scenario::$kind(module_path!(), stringify!($name), $name)),+];

        mod same {
            $(#[test]
            fn $name() {
                let mut scenarios = super::SCENARIOS.iter();
                scenarios.find(|scenario| scenario.name == stringify!($name)).unwrap().check();
            })+
        }
    };
}

pub struct Outcome {
    /// API keys and versions.
    pub compared: BTreeSet<(i16, i16)>,
    pub differences: Vec<String>,
}

pub struct Scenario {
    module: &'static str,
    pub name: &'static str,
    script: Script,
    outcome: OnceLock<Outcome>,
}

enum Script {
    OneBroker(fn(&mut Session)),
    Secured(fn(&mut Session)),
    /// It mostly waits, so it has brokers of its own and runs beside the others.
    Apart(Settings, fn(&mut Session)),
    /// It has clusters of its own.
    ThreeBrokers(fn(&mut Session, &mut Nodes)),
}

impl Scenario {
    pub const fn new(module: &'static str, name: &'static str, script: fn(&mut Session)) -> Self {
        Self { module, name, script: Script::OneBroker(script), outcome: OnceLock::new() }
    }

    pub const fn secured(
        module: &'static str,
        name: &'static str,
        script: fn(&mut Session),
    ) -> Self {
        Self { module, name, script: Script::Secured(script), outcome: OnceLock::new() }
    }

    pub const fn apart(
        module: &'static str,
        name: &'static str,
        settings: Settings,
        script: fn(&mut Session),
    ) -> Self {
        Self { module, name, script: Script::Apart(settings, script), outcome: OnceLock::new() }
    }

    pub const fn on_three_brokers(
        module: &'static str,
        name: &'static str,
        script: fn(&mut Session, &mut Nodes),
    ) -> Self {
        Self { module, name, script: Script::ThreeBrokers(script), outcome: OnceLock::new() }
    }

    /// Fails on any difference that is not an intended one.
    pub fn check(&self) {
        let differences = self.outcome().differences.iter();
        let lines: Vec<_> = differences.filter(|line| !is_intended(line)).cloned().collect();
        assert!(lines.is_empty(), "{} differences:\n{}", lines.len(), lines.join("\n"));
    }

    /// Runs the scenario, unless another test has.
    pub fn outcome(&self) -> &Outcome {
        self.outcome.get_or_init(|| {
            let (kafka, hotspool) = match self.script {
                Script::Apart(settings, _) => self
                    .run_on_both(&start_kafka(false, settings), &start_hotspool(false, settings)),
                _ => self.run_in_turn(),
            };
            let requests = |steps: &[Step]| Vec::from_iter(steps.iter().map(Step::heading));
            assert!(!kafka.is_empty(), "the scenario compares nothing");
            assert_eq!(requests(&kafka), requests(&hotspool), "the brokers got different requests");
            let pairs = kafka.iter().zip(&hotspool);
            Outcome {
                compared: kafka.iter().map(|step| (step.api as i16, step.version)).collect(),
                differences: pairs.flat_map(|(left, right)| differences(left, right)).collect(),
            }
        })
    }

    fn run_in_turn(&self) -> (Vec<Step>, Vec<Step>) {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let pair = match self.script {
            Script::Secured(_) => Pair::Secured,
            _ if self.module.contains("share") || self.name.contains("share") => {
                Pair::ForShareGroups
            }
            _ => Pair::Plain,
        };
        let (theirs, ours) = (&*KAFKA[pair as usize], &*HOTSPOOL[pair as usize]);
        let _log = LogOnFailure(&ours.broker, ours.broker.stderr().len());
        let (kafka, hotspool) = self.run_on_both(theirs, ours);
        let has_share_group = kafka.iter().any(|step| step.api == ApiKey::ShareGroupHeartbeat);
        assert!(pair != Pair::Plain || !has_share_group, "its name must contain \"share\"");
        (kafka, hotspool)
    }

    fn run_on_both(
        &self,
        theirs: &Running<Kafka>,
        ours: &Running<Hotspool>,
    ) -> (Vec<Step>, Vec<Step>) {
        std::thread::scope(|scope| {
            let kafka = scope.spawn(|| self.run("kafka", theirs.ports, theirs.data.path()));
            let hotspool = self.run("hotspool", ours.ports, ours.data.path());
            (kafka.join().unwrap(), hotspool)
        })
    }

    /// Leaves a transcript in `target/comparison`, for whoever has to explain a difference.
    fn run(&self, broker: &str, ports: SecuredPorts, data: &Path) -> Vec<Step> {
        let session = match self.script {
            Script::OneBroker(script) | Script::Secured(script) | Script::Apart(_, script) => {
                let address = ([127, 0, 0, 1], ports.plain.clients).into();
                let map = |cluster_id: &str| Mapping::new(cluster_id, data).with_ports(ports.plain);
                let mut session = Session::open(address, broker == "kafka", map);
                if matches!(self.script, Script::Secured(_)) {
                    session.enter_secured(ports);
                }
                script(&mut session);
                session
            }
            Script::ThreeBrokers(script) => {
                let (mut nodes, mut session) = Nodes::start_all(broker == "kafka");
                script(&mut session, &mut nodes);
                session
            }
        };
        let directory = tools_directory().with_file_name("comparison").join(broker);
        let api = self.module.rsplit(':').next().unwrap_or_default();
        let lines = session.steps.iter().map(|step| format!("{} {}\n", step.heading(), step.reply));
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(directory.join(format!("{api}.{}", self.name)), String::from_iter(lines))
            .unwrap();
        session.steps
    }
}

/// Prints Hotspool's log from this position on, if the scenario panics.
struct LogOnFailure(&'static Hotspool, usize);

impl Drop for LogOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Hotspool's log:\n{}", &self.0.stderr()[self.1..]);
        }
    }
}
