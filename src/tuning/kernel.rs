//! The governor, huge pages, sysctls and the limits of a process.

use std::path::Path;

use super::{Machine, Report, cores};
use crate::runtime::linux::task::LOCKED_BYTES_PER_SHARD;

const MINIMUMS: &str = include_str!("../../tuning/minimums.conf");

/// Where 0 means that there is no limit.
const UNLIMITED_AT_ZERO: &str = "fs.pipe-user-pages-soft";

const FEWEST_OPEN_FILES: u64 = 65_536;

pub fn governor(machine: &Machine, report: &mut Report) {
    for policy in machine.numbered("/sys/devices/system/cpu/cpufreq", "policy") {
        let governors = machine.value(policy.join("scaling_available_governors"));
        if governors.is_some_and(|list| list.split(' ').any(|name| name == "performance")) {
            report.want_value(machine, policy.join("scaling_governor"), "performance");
        }
    }
}

pub fn huge_pages(machine: &Machine, report: &mut Report) {
    let directory = Path::new("/sys/kernel/mm/transparent_hugepage");
    // Of the values that serve, the first is the one to set.
    for (name, serving) in [("enabled", ["madvise", "always"]), ("defrag", ["defer", "never"])] {
        let path = directory.join(name);
        let found = machine.value(&path).filter(|found| serving.contains(&found.as_str()));
        report.want_value(machine, path, found.as_deref().unwrap_or(serving[0]));
    }
}

/// The sysctls under the item's heading in the table.
pub fn minimums(machine: &Machine, report: &mut Report) {
    let heading = format!("[{}]", report.item.name());
    let lines = MINIMUMS.lines().skip_while(|line| *line != heading).skip(1);
    let lines = lines.take_while(|line| !line.starts_with('[')).filter(|it| !it.starts_with('#'));
    let numbers = |text: &str| -> Option<Vec<u64>> {
        text.split(' ').map(|word| word.parse().ok()).collect()
    };
    for (name, least) in lines.filter_map(|line| line.split_once(" = ")) {
        let path = Path::new("/proc/sys").join(name.replace('.', "/"));
        let least = numbers(least).expect("the table holds numbers");
        let Some(found) = machine.value(&path) else { continue };
        let Some(present) = numbers(&found).filter(|it| it.len() == least.len()) else { continue };
        let raised = present.iter().zip(least).map(|(&present, least)| match present {
            0 if name == UNLIMITED_AT_ZERO => "0".to_owned(),
            _ => present.max(least).to_string(),
        });
        report.want(path, found, raised.collect::<Vec<_>>().join(" "));
    }
}

/// These are only advice: a process inherits them, and io_uring is switched off on purpose.
pub fn process_limits(machine: &Machine, report: &mut Report) {
    if machine.value("/proc/sys/kernel/io_uring_disabled").is_some_and(|value| value != "0") {
        report.advice.push(
            "io_uring is restricted. Set kernel.io_uring_disabled to 0, or to 1 with the broker's \
             group in kernel.io_uring_group."
                .into(),
        );
    }
    let limits = machine.text("/proc/self/limits").unwrap_or_default();
    let locked_bytes = LOCKED_BYTES_PER_SHARD * (cores::online(machine).len() as u64 + 1);
    let (soft, hard) = (0, 1);
    for (row, column, least, cure) in [
        ("Max locked memory", soft, locked_bytes, format!("ulimit -l {}", locked_bytes >> 10)),
        ("Max open files", hard, FEWEST_OPEN_FILES, format!("ulimit -n {FEWEST_OPEN_FILES}")),
    ] {
        let values = limits.lines().find_map(|line| line.strip_prefix(row));
        let limit = values.and_then(|it| it.split_whitespace().nth(column)?.parse::<u64>().ok());
        if let Some(limit) = limit.filter(|&limit| limit < least) {
            report.advice.push(format!(
                "{row} is {limit} in this shell. Before you start a broker from it, run \
                 `{cure}`. hotspool.service sets its own limits."
            ));
        }
    }
}
