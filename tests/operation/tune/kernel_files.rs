//! A made-up machine's `/sys` and `/proc`, laid out as Linux does.
//!
//! It has 40 cores on two memory nodes, two network cards, and its data on an array of a partition
//! of an NVMe disk and a spinning disk.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::Result;
use harness::ScratchDirectory;
use serde_json::Value;

pub const CARD: &str = "sys/devices/pci/03/net/eth0";
pub const VIRTIO_CARD: &str = "sys/devices/pci/04/virtio2/net/eth1";
pub const NVME: &str = "sys/devices/pci/05/nvme0n1";
pub const SPINNING: &str = "sys/devices/pci/06/sda";
pub const GOVERNOR: &str = "sys/devices/system/cpu/cpufreq/policy0/scaling_governor";

const FILES: &str = "
    sys/devices/system/cpu/online = 0-39
    sys/devices/system/cpu/cpufreq/policy0/scaling_governor = schedutil
    sys/devices/system/cpu/cpufreq/policy0/scaling_available_governors = performance schedutil
    sys/devices/system/cpu/cpufreq/policy1/scaling_governor = powersave
    sys/devices/system/cpu/cpufreq/policy1/scaling_available_governors = powersave
    sys/devices/pci/03/local_cpulist = 20-39
    sys/devices/pci/03/msi_irqs/99 = msix
    sys/devices/pci/03/msi_irqs/100 = msix
    sys/devices/pci/03/net/eth0/operstate = up
    sys/devices/pci/03/net/eth0/queues/rx-0/rps_cpus = 00,00000000
    sys/devices/pci/03/net/eth0/queues/tx-0/xps_cpus = 00,00000000
    sys/devices/pci/03/net/eth0/queues/tx-1/xps_cpus = aa,aaaaaaaa
    sys/devices/pci/04/msi_irqs/30 = msix
    sys/devices/pci/04/virtio2/net/eth1/operstate = unknown
    sys/devices/pci/04/virtio2/net/eth1/queues/rx-0/rps_cpus = 00,00000000
    sys/devices/virtual/net/lo/operstate = unknown
    sys/devices/virtual/net/lo/queues/rx-0/rps_cpus = 00,00000000
    sys/devices/pci/05/nvme0n1/nvme0n1p2/partition = 2
    sys/devices/pci/05/nvme0n1/queue/scheduler = [mq-deadline] kyber none
    sys/devices/pci/05/nvme0n1/queue/rotational = 0
    sys/devices/pci/05/nvme0n1/queue/rq_affinity = 1
    sys/devices/pci/06/sda/queue/scheduler = mq-deadline [bfq] none
    sys/devices/pci/06/sda/queue/rotational = 1
    sys/devices/pci/07/sdb/queue/scheduler = mq-deadline [bfq] none
    sys/kernel/mm/transparent_hugepage/enabled = always madvise [never]
    sys/kernel/mm/transparent_hugepage/defrag = always defer defer+madvise [madvise] never
    proc/irq/30/smp_affinity_list = 0-39
    proc/irq/99/smp_affinity_list = 0-39
    proc/irq/100/smp_affinity_list = 0-39
    proc/sys/net/ipv4/tcp_rmem = 4096\t262144\t6291456
    proc/sys/net/core/rmem_max = 212992
    proc/sys/net/core/wmem_max = 67108864
    proc/sys/net/core/somaxconn = 4096
    proc/sys/fs/file-max = 9223372036854775807
    proc/sys/fs/pipe-user-pages-soft = 0
    proc/sys/kernel/io_uring_disabled = 2
    proc/self/limits = Max locked memory         8388608              8388608              bytes
    proc/1/comm = systemd
";

const LINKS: &str = "
    sys/class/net/eth0 = ../../devices/pci/03/net/eth0
    sys/class/net/eth1 = ../../devices/pci/04/virtio2/net/eth1
    sys/class/net/lo = ../../devices/virtual/net/lo
    sys/devices/pci/03/net/eth0/device = ../../../03
    sys/devices/pci/04/virtio2/net/eth1/device = ../../../virtio2
    sys/dev/block/8:16 = ../../devices/pci/07/sdb
    sys/dev/block/9:0 = ../../devices/virtual/block/md0
    sys/devices/virtual/block/md0/slaves/nvme0n1p2 = ../../../../pci/05/nvme0n1/nvme0n1p2
    sys/devices/virtual/block/md0/slaves/sda = ../../../../pci/06/sda
";

pub struct KernelFiles(ScratchDirectory);

impl KernelFiles {
    pub fn new() -> Result<Self> {
        let copy = Self(ScratchDirectory::new()?);
        let rows = |table: &'static str| table.lines().filter_map(|it| it.trim().split_once(" = "));
        rows(FILES).try_for_each(|(path, text)| copy.write(path, text))?;
        rows(LINKS).try_for_each(|(path, to)| anyhow::Ok(symlink(to, copy.place(path)?)?))?;
        fs::create_dir(copy.data())?;
        let point = copy.data().canonicalize()?.display().to_string().replace(' ', "\\040");
        let mounts = format!(
            "20 1 8:16 / / rw,relatime shared:1 - btrfs /dev/sdb rw\n\
             21 20 9:0 / {point} rw,noatime - ext4 /dev/md0 rw,nobarrier"
        );
        copy.write("proc/self/mountinfo", &mounts).map(|()| copy)
    }

    pub fn data(&self) -> PathBuf {
        self.0.path().join("data disk")
    }

    /// The real path, whose directory is made.
    pub fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.0.path().join("root").join(path);
        fs::create_dir_all(path.parent().expect("it is in the root"))?;
        Ok(path)
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.place(path)?, format!("{text}\n"))?)
    }

    /// What each of the kernel's files is set to, however it spells that.
    pub fn values(&self) -> Result<BTreeMap<String, String>> {
        let paths = FILES.lines().filter_map(|line| line.trim().split_once(" = "));
        let value = |path: &str| {
            let text = fs::read_to_string(self.place(path)?)?.trim().replace('\t', " ");
            let chosen = text.split(['[', ']']).nth(1).unwrap_or(&text);
            Ok((path.to_owned(), chosen.replace("00,00000000", "0")))
        };
        paths.map(|(path, _)| value(path)).collect()
    }

    /// `hotspool tune` on this copy, and never on the machine.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hotspool"));
        command.args(["tune", "--root"]).arg(self.0.path().join("root"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Output> {
        let directory = self.data().join("not yet made");
        let mut command = self.command();
        Ok(command.args(arguments).args(["--no-measure", "--data-dir"]).arg(directory).output()?)
    }

    pub fn json(&self, arguments: &[&str]) -> Result<Value> {
        let output = self.run(&[arguments, &["--json"]].concat())?;
        assert!(output.status.success(), "{output:?}");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
