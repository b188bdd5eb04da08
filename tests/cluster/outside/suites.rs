//! Which tests the suites have, how each is run, and how its log is read.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use harness::{ScratchDirectory, kafka_tool, tools_directory};

use super::brokers::{Brokers, PASSWORD, USER};

/// Those of `pkg/kgo` that use a broker. TestGroupSimple skips the consumer protocol unless another
/// test of its process has asked for the broker's versions.
const FRANZ_GO_TESTS: &str = "
    TestUnknownGroupOffsetFetchPinned TestPing TestSCRAMAuth TestSCRAMAuthBadCredentials
    TestOAuthAuth TestConsumeRegex Test848RegexBrokerResolves TestDirectPartitionPurge
    TestAddRemovePartitions TestPauseIssue489 TestPauseIssueOct2023 TestIssue325 TestIssue337
    TestIssue434 TestIssue523 TestIssue648 TestIssue769 TestIssue810 TestIssue831 TestIssue865
    TestIssue1034 TestPooling TestIssueFetchLargerThanBrokerMaxReadBytes TestHookPollStart
    TestClient_Produce TestConsumeMaxDecompressBatchBytes TestIssueProduceBrokerTooOldFailsRecords
    TestIssueProduceSyncManualPartitionNegativeDoesNotPanic
    TestClient_ProduceLargeMessages+TestGroupSimple
    TestConsumeRegexShareSkipsInternal TestShareGroup TestShareGroupAckOnClose
    TestShareGroupOffsetsAdmin TestShareGroupETL TestGroupETL TestTxnEtl";

/// The files with tests of librdkafka's scenario `noautocreate`.
const WITHOUT_AUTO_CREATION: [&str; 3] = ["0045", "0107", "0111"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suite {
    /// All of librdkafka's tests but those of share groups.
    Classic,
    /// Those that subscribe or commit, again under the other protocol.
    Consumer,
    /// Those that need brokers that create no topic on demand.
    NoAutoCreation,
    Share,
    FranzGo,
}

impl Display for Suite {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Classic => "librdkafka-classic",
            Self::Consumer => "librdkafka-consumer",
            Self::NoAutoCreation => "librdkafka-noautocreate",
            Self::Share => "librdkafka-share",
            Self::FranzGo => "franz-go",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Failed,
    Skipped,
    Passed { skipped_parts: usize },
}

/// One process: tests of franz-go by name, or a file of librdkafka's by its number.
#[derive(Clone)]
pub struct Program {
    pub suite: Suite,
    test: String,
    /// librdkafka's quick mode sends fewer records, and is used wherever it leaves out no part.
    pub is_quick: bool,
}

fn librdkafka() -> PathBuf {
    tools_directory().join("librdkafka")
}

impl Program {
    /// librdkafka itself leaves out the tests that need no broker.
    pub fn all() -> Result<Vec<Self>> {
        let mut all = Vec::from_iter((FRANZ_GO_TESTS.split_whitespace()).map(|test| Self {
            suite: Suite::FranzGo,
            test: test.into(),
            is_quick: true,
        }));
        let files = fs::read_dir(librdkafka().join("tests"));
        let mut paths = Vec::new();
        for file in files.context("run tests/tools/install-outside-suites")? {
            paths.push(file?.path());
        }
        paths.sort();
        for path in paths {
            let name = path.file_name().context("a file has a name")?.to_string_lossy();
            let is_test = name.starts_with('0') && (name.ends_with(".c") || name.ends_with(".cpp"));
            // Mocks stand in for the broker, and telemetry needs a Java plugin in it.
            if !is_test || name.contains("mock") || name.contains("telemetry") {
                continue;
            }
            let source = fs::read_to_string(&path)?.to_lowercase();
            let suites: &[_] = if name.contains("share") {
                &[Suite::Share]
            } else if source.contains("subscribe") || source.contains("commit") {
                &[Suite::Classic, Suite::Consumer]
            } else {
                &[Suite::Classic]
            };
            let is_quick = !source.contains("sub_test(");
            let more =
                WITHOUT_AUTO_CREATION.contains(&&name[..4]).then_some(&Suite::NoAutoCreation);
            all.extend(suites.iter().chain(more).map(|&suite| Self {
                suite,
                test: name[..4].into(),
                is_quick,
            }));
        }
        Ok(all)
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.suite, self.test)
    }

    /// Programs of one party share their brokers. Suites cannot, since they would meet in groups
    /// of one name and subscribe to each other's topics.
    pub fn party(&self) -> String {
        match &*self.test {
            // It changes the defaults of all topics.
            "0081" => format!("{}-{}", self.suite, self.test),
            _ => self.suite.to_string(),
        }
    }

    pub fn log_path(&self, logs: &Path) -> PathBuf {
        logs.join(format!("{}.log", self.name()))
    }

    pub fn read_log(&self, logs: &Path) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log_path(logs))?).into_owned())
    }

    pub fn run(&self, brokers: &Brokers, logs: &Path) -> Result<()> {
        let (directory, log) = (ScratchDirectory::new()?, File::create(self.log_path(logs))?);
        // It only turns a hang into a failure.
        let patience = if self.is_quick { "7m" } else { "30m" };
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", patience]).stdin(Stdio::null());
        match self.suite {
            Suite::FranzGo => self.prepare_franz_go(&mut command, brokers),
            _ => self.prepare_librdkafka(&mut command, brokers, directory.path())?,
        }
        // The log tells of each test, where the status tells only of all together.
        command.stdout(log.try_clone()?).stderr(log).status()?;
        Ok(())
    }

    fn prepare_franz_go(&self, command: &mut Command, brokers: &Brokers) {
        let logins = brokers.login_address(1).to_string();
        command
            .arg(tools_directory().join("go/kgo.test"))
            .args(["-test.v", "-test.run", &format!("^({})$", self.test.replace('+', "|"))])
            .env("KGO_SEEDS", brokers.bootstrap())
            .env("KGO_TEST_RF", brokers.count().to_string())
            .env("KGO_TEST_RECORDS", "10000")
            .env("KGO_TEST_SCRAM", format!("{USER}:{PASSWORD}"))
            .env("KGO_TEST_SCRAM_SEEDS", &logins)
            .env("KGO_TEST_OAUTH_SEEDS", &logins);
    }

    fn prepare_librdkafka(
        &self,
        command: &mut Command,
        brokers: &Brokers,
        directory: &Path,
    ) -> Result<()> {
        let (tree, bootstrap) = (librdkafka(), brokers.bootstrap());
        let settings = format!(
            "bootstrap.servers={bootstrap}\ntest.topic.random=true\ntest.timeout.multiplier=3\n"
        );
        let tests = directory.join("tests");
        fs::create_dir(&tests)?;
        fs::write(tests.join("test.conf"), settings)?;
        for path in ["src", "tests/java", "tests/fixtures"] {
            std::os::unix::fs::symlink(tree.join(path), directory.join(path))?;
        }
        let tool = kafka_tool("kafka-run-class")?;
        let protocol = if self.suite == Suite::Consumer { "consumer" } else { "classic" };
        let scenario = if self.suite == Suite::NoAutoCreation { "noautocreate" } else { "default" };
        command
            .arg(tree.join("tests/test-runner"))
            .current_dir(tests)
            // One test at a time, and only those that use a broker.
            .args(["-p1", "-L", "-V", "4.4.0"])
            .args(self.is_quick.then_some("-Q"))
            .args(["-s", scenario])
            .env("TESTS", &self.test)
            .envs(
                (self.suite != Suite::Share).then_some(("TEST_CONSUMER_GROUP_PROTOCOL", protocol)),
            )
            .env("LD_LIBRARY_PATH", std::env::join_paths([tree.join("src"), tree.join("src-cpp")])?)
            .env("BROKERS", bootstrap)
            .env("KAFKA_PATH", tools_directory().join("kafka"))
            .envs(tool.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ok(())
    }

    /// By the name of each test. One that began and did not end has failed.
    pub fn outcomes(&self, log: &str) -> BTreeMap<String, Outcome> {
        let [began, passed, skipped, part_skipped] = match self.suite {
            Suite::FranzGo => {
                ["=== RUN   {}\n", "--- PASS: {} (", "--- SKIP: {} (", "--- SKIP: {}/"]
            }
            _ => ["= Running test {} =", "= Test {} PASSED =", "= Test {} SKIPPED =", ": SKIP: "],
        };
        let (before, after) = began.split_once("{}").expect("it names the test");
        let names = log.split(before).skip(1).filter_map(|rest| Some(rest.split_once(after)?.0));
        let outcome = |name: &str| {
            let count = |pattern: &str| log.matches(&pattern.replace("{}", name)).count();
            match (count(passed), count(skipped)) {
                (0, 0) => Outcome::Failed,
                (0, _) => Outcome::Skipped,
                _ => Outcome::Passed { skipped_parts: count(part_skipped) },
            }
        };
        names.filter(|name| !name.contains('/')).map(|name| (name.into(), outcome(name))).collect()
    }
}

#[test]
fn a_log_tells_what_passed_was_skipped_or_never_ended() {
    let outcomes = |suite, log| {
        Vec::from_iter(
            Program { suite, test: String::new(), is_quick: true }.outcomes(log).into_values(),
        )
    };
    let expected = [Outcome::Passed { skipped_parts: 1 }, Outcome::Skipped, Outcome::Failed];
    let of_librdkafka = "== Running test a ==\n[ part: SKIP: why ]\n== Test a PASSED ==\n\
        == Running test b ==\n== Test b SKIPPED ==\n== Running test c ==\n";
    assert_eq!(outcomes(Suite::Classic, of_librdkafka), expected);
    let of_franz_go = "=== RUN   A\n=== RUN   A/part\n--- PASS: A (1s)\n  --- SKIP: A/part (0s)\n\
        === RUN   B\n--- SKIP: B (0s)\n=== RUN   C\n--- FAIL: C (1s)\n  --- PASS: C/part (0s)\n";
    assert_eq!(outcomes(Suite::FranzGo, of_franz_go), expected);
}
