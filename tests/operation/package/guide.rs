//! The operations guide's own code blocks, each on the machines that its first line names.
//!
//! Three things differ from a user's run: the package holds the program under test, `scp` copies
//! between the containers' home directories, and tuning is applied to made-up files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::chown;

use anyhow::{Context, Result};

use super::build_package;
use super::container::{Container, FIRST_USER, HOMES, Site};

const GUIDE: &str = include_str!("../../../docs/operations.md");
const HOSTS: [&str; 4] = ["one", "two", "three", "four"];
const BACKLOG: &str = "/srv/kernel/proc/sys/net/core/somaxconn";

fn boot(site: &Site, index: usize) -> Result<Container> {
    let machine = site.boot(index)?;
    machine.run(&format!(
        r#"
        echo 'for last; do :; done; to=${{last#root@}}; cp -r "$2" "{HOMES}/${{to%:}}"' >/usr/bin/scp
        chmod +x /usr/bin/scp
        mkdir -p /srv/kernel/sys "$(dirname {BACKLOG})"
        echo 4096 >{BACKLOG}
        printf '%s="--root /srv/kernel"\n' OPTIONS UNDO_OPTIONS >/etc/default/hotspool-tune
        "#
    ))?;
    Ok(machine)
}

fn at_once<T: Send>(hosts: &[usize], work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = hosts.iter().map(|&host| scope.spawn(move || work(host))).collect();
        threads.into_iter().map(|thread| thread.join().expect("it cannot panic")).collect()
    })
}

/// What each section printed.
fn follow(machines: &[Container]) -> Result<BTreeMap<&'static str, String>> {
    let mut printed = BTreeMap::<_, String>::new();
    for section in GUIDE.split("\n## ") {
        let (heading, text) = section.split_once('\n').context("a section is empty")?;
        for block in text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            assert!(!block.contains("--apply"), "that would be for this machine's own kernel");
            let place = block.lines().next().unwrap_or_default();
            if place == "# In a clone of Hotspool" {
                continue;
            }
            let is_named = |&host: &usize| place.split([' ', ',']).any(|word| word == HOSTS[host]);
            let hosts: Vec<_> = (0..HOSTS.len()).filter(is_named).collect();
            assert!(!hosts.is_empty(), "{place:?} names no machine");
            let run = |host: usize| machines[host].run(block);
            let outputs = match place.ends_with("in turn") {
                true => hosts.into_iter().map(run).collect(),
                false => at_once(&hosts, run),
            };
            let output = outputs.with_context(|| heading)?.join("\n");
            eprintln!("## {heading}\n{output}");
            printed.entry(heading).or_default().push_str(&output);
        }
    }
    Ok(printed)
}

#[test]
fn the_guide_leads_to_a_tuned_and_secured_cluster_and_through_its_upkeep() -> Result<()> {
    let site = Site::new(&HOSTS)?;
    build_package(1, &site.home(0))?;
    let upgrade = build_package(2, &site.home(3).join("new"))?;
    for host in 0..3 {
        let directory = site.home(host).join("new");
        fs::create_dir(&directory)?;
        // The guide moves the package out of it.
        chown(&directory, Some(FIRST_USER), Some(FIRST_USER))?;
        fs::hard_link(&upgrade, directory.join(upgrade.file_name().unwrap_or_default()))?;
    }
    let machines = (0..HOSTS.len()).map(|host| boot(&site, host)).collect::<Result<Vec<_>>>()?;

    let printed = follow(&machines)?;
    for (heading, words) in [
        ("3. Install, tune and start", "flushes in"),
        ("4. Let an application in", "order 1 is paid"),
        ("5. Monitor", "under_replicated"),
        ("Adding a broker", "four.example.com"),
        // The version that apt sets up is that of the upgrade.
        ("Adding a broker", "-2) ..."),
        ("Removing a broker", "Unregistered broker 4"),
        ("A full disk", "payments"),
    ] {
        assert!(printed[heading].contains(words), "{words:?} is not under {heading:?}");
    }
    let [one, .., four] = &machines[..] else { unreachable!() };
    assert_eq!(one.run(&format!("cat {BACKLOG}"))?, "65535");
    assert_eq!(four.run(&format!("cat {BACKLOG}"))?, "4096");
    assert!(one.run("dpkg-query --show hotspool")?.ends_with("-2"));
    one.run("ls /usr/share/hotspool/{alerts.yml,dashboard.json}")?;
    assert_is_secured(one)
}

fn assert_is_secured(one: &Container) -> Result<()> {
    let read = r#"kcat -b two.example.com:9092 -t payments -C -e -q -X security.protocol=SASL_SSL \
        -X ssl.ca.location=authority.pem -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=shop \
        -X "sasl.password=$(grep -Po 'password="\K\w+' shop.properties)""#;
    assert_eq!(one.run(read)?, "order 1 is paid");

    let refusal = |script: &str| format!("{:#}", one.run(script).expect_err(script));
    let denied = refusal("hotspool topic delete payments --yes -c shop.properties");
    assert!(denied.contains("ACL"), "{denied}");
    one.run("grep -v keystore admin.properties >stranger.properties")?;
    for port in [9093, 9094] {
        refusal(&format!("hotspool topic list -b one.example.com:{port} -c stranger.properties"));
    }
    Ok(())
}
