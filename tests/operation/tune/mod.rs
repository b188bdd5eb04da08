//! `hotspool tune`. Whatever may write runs on a copy of the kernel's files.

mod kernel_files;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use harness::{Batch, Hotspool, ScratchDirectory, Volume, output_of};
use serde_json::Value;

use self::kernel_files::{CARD, GOVERNOR, KernelFiles, NVME, SPINNING, VIRTIO_CARD};

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");
const SETTINGS: &str = "config.providers=env\r\nlog.dirs=${env:DATA}\r\n\
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\r\n";

fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap_or_else(|| panic!("{key} is no list in {value}"))
}

fn paths_in_state(findings: &Value, state: &str) -> Vec<String> {
    let settings = list(findings, "items").iter().flat_map(|item| list(item, "settings"));
    let settings = settings.filter(|setting| setting["state"] == state);
    settings.filter_map(|setting| Some(setting["path"].as_str()?[1..].to_owned())).collect()
}

fn changes(files: &KernelFiles, before: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let changed = files.values()?.into_iter().filter(|(path, value)| before[path] != *value);
    Ok(changed.map(|(path, value)| format!("{path} = {value}")).collect())
}

#[test]
fn a_report_gives_reasons_and_changes_nothing() -> Result<()> {
    let files = KernelFiles::new()?;
    let before = files.values()?;
    let findings = files.json(&[])?;
    let text = String::from_utf8(files.run(&[])?.stdout)?;
    assert_eq!(files.values()?, before);
    assert!(!files.place("run")?.exists());

    assert_eq!(list(&findings, "items").len(), 8);
    for item in list(&findings, "items") {
        let [name, reason] = ["item", "reason"].map(|key| item[key].as_str().unwrap_or("?"));
        let verdict = if name == "file-system" { "needs your attention" } else { "to change" };
        assert!(text.contains(&format!("{name}: {verdict}\n  {reason}\n")), "{name} in {text}");
    }
    for words in [
        "scaling_governor is schedutil, should be performance",
        "data disk\" without `nobarrier`",
        "io_uring is restricted",
        "`ulimit -l 20992`",
        "Settings to change: 15.",
    ] {
        assert!(text.contains(words), "{words} in {text}");
    }
    Ok(())
}

#[test]
fn changes_are_made_once_and_undone_to_the_first_values() -> Result<()> {
    let files = KernelFiles::new()?;
    let before = files.values()?;
    let announced = paths_in_state(&files.json(&[])?, "to-change");
    assert_eq!(paths_in_state(&files.json(&["--apply"])?, "changed"), announced);
    let tuned = [
        "proc/irq/100/smp_affinity_list = 21".to_owned(),
        "proc/irq/30/smp_affinity_list = 2".into(),
        "proc/irq/99/smp_affinity_list = 20".into(),
        "proc/sys/net/core/rmem_max = 16777216".into(),
        "proc/sys/net/core/somaxconn = 65535".into(),
        "proc/sys/net/ipv4/tcp_rmem = 4096 262144 16777216".into(),
        format!("{CARD}/queues/rx-0/rps_cpus = ff,fff00000"),
        format!("{CARD}/queues/tx-0/xps_cpus = 55,55555555"),
        format!("{VIRTIO_CARD}/queues/rx-0/rps_cpus = ff,ffffffff"),
        format!("{NVME}/queue/rq_affinity = 2"),
        format!("{NVME}/queue/scheduler = none"),
        format!("{SPINNING}/queue/scheduler = mq-deadline"),
        format!("{GOVERNOR} = performance"),
        "sys/kernel/mm/transparent_hugepage/defrag = defer".into(),
        "sys/kernel/mm/transparent_hugepage/enabled = madvise".into(),
    ];
    assert_eq!(changes(&files, &before)?, tuned);
    assert_eq!(paths_in_state(&files.json(&[])?, "to-change"), [""; 0]);

    files.write(GOVERNOR, "ondemand")?;
    assert_eq!(paths_in_state(&files.json(&["--apply"])?, "changed"), [GOVERNOR]);
    let undone = files.json(&["--undo", "--only", "cpu-governor"])?;
    assert_eq!(paths_in_state(&undone, "changed"), [GOVERNOR]);
    assert_eq!(changes(&files, &before)?.len(), tuned.len() - 1);
    files.json(&["--undo"])?;
    assert_eq!(files.values()?, before);
    assert_eq!(files.run(&["--undo"])?.stdout, b"There is nothing to undo.\n");
    Ok(())
}

#[test]
fn skipped_items_and_the_interrupts_of_irqbalance_are_left_alone() -> Result<()> {
    let files = KernelFiles::new()?;
    files.write("proc/700/comm", "irqbalance")?;
    let before = files.values()?;
    files.json(&["--apply", "--only", "irq-affinity,cpu-governor,limits", "--skip", "limits"])?;
    assert_eq!(changes(&files, &before)?, [format!("{GOVERNOR} = performance")]);
    Ok(())
}

#[test]
fn a_change_that_fails_is_reported_and_the_others_are_made() -> Result<()> {
    let (files, elsewhere) = (KernelFiles::new()?, ScratchDirectory::new()?);
    let outside = elsewhere.path().join("governor");
    fs::rename(files.place(GOVERNOR)?, &outside)?;
    std::os::unix::fs::symlink(&outside, files.place(GOVERNOR)?)?;
    let before = files.values()?;

    let output = files.run(&["--apply"])?;
    let text = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(1));
    assert!(text.contains("cpu-governor: FAILED") && text.contains("a link leads out"), "{text}");
    assert_eq!(fs::read_to_string(outside)?, "schedutil\n");
    assert_eq!(changes(&files, &before)?.len(), 14);

    // Nothing is changed that could not be undone.
    files.json(&["--undo"])?;
    files.write("run/hotspool-tune/originals.json", r#"{"version":2,"files":{}}"#)?;
    let refusal = String::from_utf8(files.run(&["--apply"])?.stderr)?;
    assert!(refusal.contains("another version"), "{refusal}");
    assert_eq!(files.values()?, before);
    Ok(())
}

#[test]
fn the_record_is_never_kept_outside_the_copy() -> Result<()> {
    let (files, elsewhere) = (KernelFiles::new()?, ScratchDirectory::new()?);
    std::os::unix::fs::symlink(elsewhere.path(), files.place("run")?)?;
    let before = files.values()?;
    let refusal = String::from_utf8(files.run(&["--apply"])?.stderr)?;
    assert!(refusal.contains("a link leads out"), "{refusal}");
    assert_eq!(fs::read_dir(elsewhere.path())?.count(), 0);
    assert_eq!(files.values()?, before);
    Ok(())
}

#[test]
fn the_disk_of_a_running_broker_is_measured_without_a_trace() -> Result<()> {
    let volume = Volume::new("ext4", 1 << 30)?;
    let (data, settings) = (volume.path().join("data"), volume.path().join("server.properties"));
    fs::write(&settings, SETTINGS)?;
    let mut broker = Hotspool::builder(BINARY, &data).start()?;
    broker.client()?.create_topic("orders", 1, &[])?;
    broker.client()?.produce("orders", 0, &Batch::of(["kept"]))?;

    // Without --apply, the machine's own files are only read.
    let report = |directory: &[&std::ffi::OsStr]| -> Result<Value> {
        let mut command = Command::new(BINARY);
        let text = output_of(command.env("DATA", &data).args(["tune", "--json"]).args(directory))?;
        Ok(serde_json::from_str(&text)?)
    };
    let findings = report(&[settings.as_os_str()])?;
    let disk = &findings["disks"][0];
    assert_eq!(disk["directory"].as_str(), data.to_str());
    let figure = |name: &str| disk[name].as_u64().with_context(|| format!("{name} in {disk}"));
    assert!((1 << 20..=(1 << 30) / 20).contains(&figure("written_bytes")?));
    assert!(figure("write_bytes_per_second")? > 0 && figure("read_bytes_per_second")? > 0);
    assert!((1..=figure("flush_99th_percentile_us")?).contains(&figure("flush_median_us")?));
    assert!(findings["items"][7]["notes"][0].to_string().contains("is on ext4"), "{findings}");
    broker.restart()?;
    assert_eq!(broker.client()?.consume("orders", 0, 0)?[0].records, Batch::of(["kept"]).records);
    broker.stop()?;

    // Not even for a moment does a name appear, which would keep a first start from formatting.
    let empty = volume.path().join("empty");
    fs::create_dir(&empty)?;
    fs::File::open(&empty)?.set_modified(std::time::UNIX_EPOCH)?;
    let arguments = ["--data-dir".as_ref(), empty.as_os_str()];
    assert!(report(&arguments)?["disks"][0]["flushes"].as_u64() > Some(0));
    assert_eq!(empty.metadata()?.modified()?, std::time::UNIX_EPOCH);

    let free = nix::sys::statvfs::statvfs(&empty)?.blocks_available() * 4096;
    let filler = volume.path().join("filler");
    output_of(Command::new("fallocate").arg(format!("-l{}", free - (50 << 20))).arg(filler))?;
    let refusal = report(&arguments)?["disks"][0]["error"].to_string();
    assert!(refusal.contains("MiB are free"), "{refusal}");
    Ok(())
}
