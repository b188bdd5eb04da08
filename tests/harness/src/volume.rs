//! A real file system on a loop device, whose power can be cut.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};

use crate::{ScratchDirectory, output_of, wait_for};

/// Mounted where only the calling thread and its children see it. When they have all ended,
/// however that comes about, the kernel unmounts it and frees the loop device.
pub struct Volume {
    image: PathBuf,
    mount_point: PathBuf,
    _directory: ScratchDirectory,
}

impl Volume {
    /// `file_system` is `ext4` or `xfs`. The image is sparse.
    pub fn new(file_system: &str, size_bytes: u64) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let (image, mount_point) = (directory.path().join("image"), directory.path().join("mount"));
        File::create(&image)?.set_len(size_bytes)?;
        std::fs::create_dir(&mount_point)?;
        let mut format = Command::new(format!("mkfs.{file_system}"));
        if file_system == "ext4" {
            // Blocks as on a large disk, and none kept back for root, which the broker is here.
            format.args(["-b", "4096", "-m", "0"]);
        }
        output_of(format.arg("-q").arg(&image))?;

        unshare(CloneFlags::CLONE_NEWNS).context("this test needs root: use tests/run")?;
        output_of(Command::new("mount").args(["--make-rprivate", "/"]))?;
        let volume = Self { image, mount_point, _directory: directory };
        volume.mount()?;
        Ok(volume)
    }

    pub fn path(&self) -> PathBuf {
        self.mount_point.clone()
    }

    /// Shuts the file system down without flushing its log or the page cache.
    pub fn cut_power(&self) -> Result<()> {
        const SHUT_DOWN: nix::libc::Ioctl = 0x8004_587D;
        const WITHOUT_FLUSHING_THE_LOG: u32 = 2;
        let root = self.open_root()?;
        // SAFETY: the call only reads the one `u32`.
        let result =
            unsafe { nix::libc::ioctl(root.as_raw_fd(), SHUT_DOWN, &WITHOUT_FLUSHING_THE_LOG) };
        nix::errno::Errno::result(result)?;
        Ok(())
    }

    /// Mounts it again, which replays the file system's log as a boot would.
    pub fn restore_power(&self) -> Result<()> {
        // The kernel closes a killed process's ring, and the files in it, a little later.
        wait_for("the volume to be free", || Ok(self.unmount().ok()))?;
        self.mount()
    }

    /// Fails unless the descriptor is on this volume's loop device. On a bare mount point a
    /// shutdown would hit the machine's own disk.
    fn open_root(&self) -> Result<File> {
        let root = File::open(&self.mount_point)?;
        let found = root.metadata()?.dev();
        let mut losetup = Command::new("losetup");
        losetup.args(["--noheadings", "--output", "NAME", "--associated"]).arg(&self.image);
        let is_ours = |name| std::fs::metadata(name).is_ok_and(|device| device.rdev() == found);
        let devices = output_of(&mut losetup)?;
        ensure!(devices.lines().any(is_ours), "{:?} is not on the loop device", self.mount_point);
        Ok(root)
    }

    fn mount(&self) -> Result<()> {
        let mut mount = Command::new("mount");
        output_of(mount.args(["-o", "loop"]).arg(&self.image).arg(&self.mount_point)).map(drop)
    }

    fn unmount(&self) -> Result<()> {
        output_of(Command::new("umount").arg(&self.mount_point)).map(drop)
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.mount_point).output();
    }
}

#[test]
fn a_power_cut_loses_what_was_not_flushed_and_keeps_what_was() -> Result<()> {
    for file_system in ["ext4", "xfs"] {
        let volume = Volume::new(file_system, 512 << 20)?;
        let (flushed, unflushed) = (volume.path().join("flushed"), volume.path().join("unflushed"));
        std::fs::write(&flushed, "kept")?;
        File::open(&flushed)?.sync_all()?;
        std::fs::write(&unflushed, "lost")?;
        volume.cut_power()?;
        volume.restore_power()?;
        assert_eq!(std::fs::read(flushed)?, b"kept");
        assert_ne!(std::fs::read(unflushed).unwrap_or_default(), b"lost");
    }
    Ok(())
}

#[test]
fn the_guard_refuses_a_bare_mount_point() -> Result<()> {
    let volume = Volume::new("ext4", 64 << 20)?;
    volume.open_root()?;
    wait_for("the volume to be free", || Ok(volume.unmount().ok()))?;
    assert!(volume.open_root().unwrap_err().to_string().contains("is not on the loop device"));
    Ok(())
}
