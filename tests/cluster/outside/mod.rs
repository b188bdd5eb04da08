//! The integration tests that librdkafka and franz-go run against Kafka. Some of them name hosts
//! on the internet, so they and their brokers have a network of nothing but loopback.

mod brokers;
mod report;
mod suites;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use harness::{Network, ScratchDirectory, tools_directory};
use regex::Regex;

use self::brokers::{Brokers, Product, Target};
use self::report::Report;
use self::suites::{Outcome, Program, Suite};

/// The tests mostly wait.
const PROGRAMS_AT_ONCE: usize = 12;

/// Tests that pass on Kafka, and neither take long nor depend on the machine's speed.
const QUICK_PART: &str = "^(librdkafka-classic/00(02|03|05|08|12|13|17|31|57|70|73|85|99)\
    |librdkafka-consumer/0(083|099|130|140)\
    |franz-go/Test(Ping|SCRAMAuth.*|OAuthAuth|Issue(325|831)|Pooling|ShareGroup))$";

#[test]
fn no_test_that_passes_on_kafka_is_lost() -> Result<()> {
    Network::leave()?;
    match std::env::var("HOTSPOOL_OUTSIDE") {
        Ok(selection) => side_by_side(&Regex::new(&selection)?),
        Err(_) => quick_part(),
    }
}

fn quick_part() -> Result<()> {
    let (logs, quick) = (ScratchDirectory::new()?, Regex::new(QUICK_PART)?);
    let programs = Program::all()?.into_iter().filter(|program| quick.is_match(&program.name()));
    let programs = Vec::from_iter(programs);
    ensure!(programs.len() == 25, "the suites have changed");
    run(Target { product: Product::Hotspool, broker_count: 3 }, &programs, logs.path())?;
    for program in programs {
        let log = program.read_log(logs.path())?;
        let outcomes = program.outcomes(&log);
        let passed = outcomes.values().all(|outcome| matches!(outcome, Outcome::Passed { .. }));
        ensure!(passed && !outcomes.is_empty(), "{} did not pass:\n{log}", program.name());
    }
    Ok(())
}

/// Runs what `selection` matches. The report also has what earlier runs have left of the rest.
fn side_by_side(selection: &Regex) -> Result<()> {
    let directory = tools_directory().with_file_name("outside");
    let programs = Program::all()?;
    let mut report = Report::default();
    for target in Target::ALL {
        let logs = directory.join(target.to_string());
        let is_selected = |it: &&Program| selection.is_match(&format!("{target}/{}", it.name()));
        run(target, &Vec::from_iter(programs.iter().filter(is_selected).cloned()), &logs)?;
        for program in programs.iter().filter(|program| program.log_path(&logs).exists()) {
            report.add(target, program.suite, program.outcomes(&program.read_log(&logs)?));
        }
    }
    println!("{report}\nThe logs are in {}.", directory.display());
    ensure!(!report.is_empty(), "HOTSPOOL_OUTSIDE matches no test");
    let lost = report.lost();
    ensure!(lost.is_empty(), "these did better on Kafka:\n{}", lost.join("\n"));
    Ok(())
}

fn run(target: Target, programs: &[Program], logs: &Path) -> Result<()> {
    let mut parties = BTreeMap::<_, Vec<_>>::new();
    for program in programs {
        parties.entry(program.party()).or_default().push(program);
        fs::create_dir_all(logs.join(program.suite.to_string()))?;
    }
    for (party, mut programs) in parties {
        let brokers = Brokers::start(target, programs[0].suite != Suite::NoAutoCreation)?;
        // They are taken from the end, and those that take longest should begin first.
        programs.sort_by_key(|program| !program.is_quick);
        let waiting = Mutex::new(programs);
        let next = || waiting.lock().expect("nothing here panics").pop();
        let work = || std::iter::from_fn(next).try_for_each(|program| program.run(&brokers, logs));
        std::thread::scope(|scope| {
            let workers = [(); PROGRAMS_AT_ONCE].map(|()| scope.spawn(work));
            workers.into_iter().try_for_each(|worker| worker.join().expect("nothing there panics"))
        })?;
        fs::write(logs.join(format!("brokers-of-{party}.log")), brokers.log())?;
        brokers.check_alive()?;
    }
    Ok(())
}
