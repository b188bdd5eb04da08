//! The two brokers that all scenarios share, and the running of one scenario against both.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use harness::{Hotspool, Kafka, Ports, ScratchDirectory, tools_directory};
use kafka_protocol::messages::api_versions_response::ApiVersion;

use super::difference::differences;
use super::mapping::Mapping;
use super::session::Step;
use super::{Nodes, Session, api_versions};
use crate::intended::is_intended;

/// Given to both brokers.
const SETTINGS: &[(&str, &str)] = &[
    ("broker.rack", "north"),
    // The scenarios' records are years old, and must stay.
    ("log.retention.ms", "-1"),
    ("log.cleaner.backoff.ms", "50"),
    ("controller.quorum.append.linger.ms", "0"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.max.size", "4"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.max.size", "4"),
    ("group.min.session.timeout.ms", "100"),
    ("offsets.topic.num.partitions", "3"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.num.partitions", "3"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "200"),
];

struct Running<Broker> {
    broker: Broker,
    ports: Ports,
    data: ScratchDirectory,
}

static KAFKA: LazyLock<Running<Kafka>> = LazyLock::new(|| {
    let data = ScratchDirectory::new().unwrap();
    let builder = Kafka::builder(data.path());
    let builder = SETTINGS.iter().fold(builder, |builder, (name, value)| builder.set(name, value));
    let broker = builder.start().unwrap();
    Running { ports: broker.ports(), broker, data }
});

static HOTSPOOL: LazyLock<Running<Hotspool>> = LazyLock::new(|| {
    let (data, ports) = (ScratchDirectory::new().unwrap(), Ports::free().unwrap());
    let builder =
        Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path()).set("hotspool.shards", 2);
    let settings =
        SETTINGS.iter().map(|&(name, value)| (name.into(), value.into())).chain(ports.settings());
    let builder = settings.fold(builder, |builder, (name, value)| builder.set(&name, value));
    Running { broker: builder.start().unwrap(), ports, data }
});

/// Each scenario has the brokers to itself, and finds them with no topics.
static TURN: Mutex<()> = Mutex::new(());

pub fn advertised_by_hotspool() -> Vec<ApiVersion> {
    HOTSPOOL.broker.client().unwrap().call(3, &api_versions()).unwrap().api_keys
}

/// Declares a file's scenarios: a test for each, and `SCENARIOS` for the checks of the whole suite.
#[macro_export]
macro_rules! scenarios {
    ($($name:ident),+ $(,)?) => {
        pub static SCENARIOS: [$crate::suite::Scenario; [$(stringify!($name)),+].len()] =
            [$($crate::suite::Scenario::new(module_path!(), stringify!($name), $name)),+];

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
    /// It has clusters of its own.
    ThreeBrokers(fn(&mut Session, &mut Nodes)),
}

impl Scenario {
    pub const fn new(module: &'static str, name: &'static str, script: fn(&mut Session)) -> Self {
        Self { module, name, script: Script::OneBroker(script), outcome: OnceLock::new() }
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
            let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
            let kafka = self.run("kafka", KAFKA.ports, KAFKA.data.path());
            let _log = LogOnFailure(HOTSPOOL.broker.stderr().len());
            let hotspool = self.run("hotspool", HOTSPOOL.ports, HOTSPOOL.data.path());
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

    /// Leaves a transcript in `target/comparison`, for whoever has to explain a difference.
    fn run(&self, broker: &str, ports: Ports, data: &Path) -> Vec<Step> {
        let session = match self.script {
            Script::OneBroker(script) => {
                let address = ([127, 0, 0, 1], ports.clients).into();
                let map = |cluster_id: &str| Mapping::new(cluster_id, data).with_ports(ports);
                let mut session = Session::open(address, broker == "kafka", map);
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
struct LogOnFailure(usize);

impl Drop for LogOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Hotspool's log:\n{}", &HOTSPOOL.broker.stderr()[self.0..]);
        }
    }
}
