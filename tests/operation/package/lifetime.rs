//! One package from its installation to its purge.

use anyhow::{Context, Result};

use super::build_package;
use super::container::{Container, Site};

const SETTINGS: &str = "/etc/hotspool/server.properties";
const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";

#[test]
fn the_package_serves_survives_upgrades_and_never_deletes_data() -> Result<()> {
    let site = Site::new(&["one"])?;
    build_package(1, &site.home(0))?;
    build_package(2, &site.home(0))?;
    let machine = site.boot(0)?;
    assert_is_confined(&machine)?;

    install(&machine)?;
    serve(&machine)?;
    crash(&machine)?;
    upgrade(&machine)?;
    remove_and_purge(&machine)
}

/// The other steps are safe for this machine only if this holds.
fn assert_is_confined(machine: &Container) -> Result<()> {
    let map = machine.run("cat /proc/1/uid_map")?;
    assert_ne!(map.split_whitespace().nth(1), Some("0"), "{map}");
    assert_eq!(machine.run("find /proc/sys/vm /proc/sys/fs /sys/kernel/mm -type f -writable")?, "");
    assert_eq!(machine.run("cat /proc/1/cgroup | grep ^0::")?, "0::/init.scope");
    Ok(())
}

fn assert_has_record(machine: &Container) -> Result<()> {
    assert_eq!(machine.run("kcat -b 127.0.0.1:9092 -t payments -C -e -q")?, "kept");
    Ok(())
}

fn install(machine: &Container) -> Result<()> {
    machine.run("apt-get install --yes ./hotspool_*-1_*.deb")?;
    assert_eq!(machine.service("ActiveState")?, "inactive");
    assert_eq!(machine.run("dpkg --verify hotspool")?, "");
    assert_eq!(
        machine.run(&format!("stat -c '%a %U %G' /etc/hotspool {SETTINGS} /var/lib/hotspool"))?,
        "750 root hotspool\n640 root hotspool\n750 hotspool hotspool"
    );
    machine.run(&format!("{AS_NOBODY} test ! -r {SETTINGS}"))?;

    let page = machine.run("zcat /usr/share/man/man1/hotspool{,-tune}.1.gz")?;
    assert!(page.contains(".TH hotspool 1") && page.contains(r"\-\-apply"), "{page}");
    let completions = machine.run(
        "source /usr/share/bash-completion/completions/hotspool
         COMP_WORDS=(hotspool tu) COMP_CWORD=1; _hotspool hotspool tu hotspool; echo $COMPREPLY",
    )?;
    assert_eq!(completions, "tune");
    machine.run("cd /usr/share; ls zsh/vendor-completions/_hotspool fish/*/hotspool.fish")?;

    let complaints = "systemd-analyze verify --man=no hotspool.service hotspool-tune.service 2>&1";
    assert_eq!(machine.run(complaints)?, "");
    let review = machine.run("systemd-analyze security hotspool.service")?;
    let score = review.rsplit_once("hotspool.service: ").and_then(|(_, it)| it.split(' ').next());
    assert!(score.context("there is no score")?.parse::<f64>()? <= 2.0, "{review}");
    Ok(())
}

fn serve(machine: &Container) -> Result<()> {
    machine.run("systemctl enable --now hotspool")?;
    assert_eq!(machine.service("StatusText")?, "Serving");
    assert_eq!(machine.service("WatchdogUSec")?, "30s");
    machine.run("echo kept | kcat -b 127.0.0.1:9092 -t payments -P")?;
    assert_has_record(machine)?;
    let process = format!("/proc/{}", machine.service("MainPID")?);
    assert_eq!(machine.run(&format!("stat -c %U {process}"))?, "hotspool");
    assert_eq!(machine.run("find /var/lib/hotspool ! -user hotspool -o -perm /o=rwx")?, "");
    Ok(())
}

fn await_other_process(machine: &Container, old: &str) -> Result<()> {
    let state = "systemctl show --value --property=MainPID,SubState hotspool | xargs";
    machine.await_success(&format!("[[ $({state}) == *running && $({state}) != '{old} '* ]]"))?;
    assert_has_record(machine)
}

fn crash(machine: &Container) -> Result<()> {
    let killed = machine.service("MainPID")?;
    machine.run(&format!("kill -9 {killed}"))?;
    await_other_process(machine, &killed)?;
    assert_eq!(machine.service("NRestarts")?, "1");
    Ok(())
}

fn upgrade(machine: &Container) -> Result<()> {
    let old = machine.service("MainPID")?;
    machine.run(&format!("echo num.partitions=2 >>{SETTINGS}"))?;
    machine.run("apt-get install --yes ./hotspool_*-2_*.deb")?;
    assert_eq!(machine.service("SubState")?, "running");
    assert_ne!(machine.service("MainPID")?, old);
    assert_has_record(machine)?;
    assert_eq!(machine.run(&format!("tail -1 {SETTINGS}"))?, "num.partitions=2");
    assert_eq!(machine.run(&format!("stat -c '%a %G' {SETTINGS}"))?, "640 hotspool");

    // One that was stopped stays so.
    machine.run("systemctl stop hotspool")?;
    assert_eq!(machine.service("Result")?, "success");
    machine.run("dpkg --install hotspool_*-2_*.deb")?;
    assert_eq!(machine.service("ActiveState")?, "inactive");
    machine.run("systemctl start hotspool").map(drop)
}

fn remove_and_purge(machine: &Container) -> Result<()> {
    let process = format!("/proc/{}", machine.service("MainPID")?);
    machine.run("apt-get remove --yes hotspool")?;
    machine.run(&format!("test ! -e {process} -a ! -e /usr/bin/hotspool -a -e {SETTINGS}"))?;
    machine.run("apt-get purge --yes hotspool")?;
    assert_eq!(machine.run("find /etc /usr -name '*hotspool*'")?, "");

    machine.run("apt-get install --yes ./hotspool_*-2_*.deb; systemctl start hotspool")?;
    assert_has_record(machine)
}
