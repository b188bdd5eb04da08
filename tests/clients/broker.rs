//! A broker in a directory of its own, and the tools and files through which tests look at it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use harness::{Hotspool, ScratchDirectory, kafka_tool, output_of};
use hotspool::record::BatchHeader;

/// As clients name them, in the order of their ids.
pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

pub struct Broker {
    pub process: Hotspool,
    directory: ScratchDirectory,
}

fn launch(data: &Path, settings: &[(&str, &str)]) -> Result<Hotspool> {
    let builder = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data).set("hotspool.shards", 2);
    settings.iter().fold(builder, |builder, (name, value)| builder.set(name, value)).start()
}

impl Broker {
    /// On two shards, unless the settings say otherwise.
    pub fn start(settings: &[(&str, &str)]) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        Ok(Self { process: launch(directory.path(), settings)?, directory })
    }

    /// These settings replace the earlier ones.
    pub fn restart_with(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        self.process.stop()?;
        self.process = launch(self.data(), settings)?;
        Ok(())
    }

    pub fn address(&self) -> String {
        self.process.address().to_string()
    }

    pub fn data(&self) -> &Path {
        self.directory.path()
    }

    pub fn create_topic(&self, name: &str, count: i32, settings: &[(&str, &str)]) -> Result<()> {
        self.process.client()?.create_topic(name, count, settings)
    }

    /// Runs one of Kafka's tools. The line is split at spaces, and `@` stands for this broker.
    pub fn tool(&self, line: &str) -> Result<String> {
        let line = line.replace('@', &format!("--bootstrap-server {}", self.address()));
        let (name, arguments) = line.split_once(' ').expect("every tool takes arguments");
        output_of(kafka_tool(name)?.args(arguments.split(' ')))
    }

    /// kcat with these arguments, which are split at spaces.
    pub fn kcat_command(&self, arguments: &str) -> Command {
        let mut command = harness::programs::kcat(self.address());
        command.args(arguments.split(' '));
        command
    }

    pub fn kcat(&self, arguments: &str) -> Result<String> {
        output_of(&mut self.kcat_command(arguments))
    }

    /// Sends each line with kcat, and fails with kcat's words unless all were delivered.
    pub fn produce(&self, arguments: &str, lines: impl AsRef<[u8]>) -> Result<()> {
        let mut command = self.kcat_command(&format!("-P {arguments}"));
        let mut kcat = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let written = kcat.stdin.take().expect("it was piped").write_all(lines.as_ref());
        let output = kcat.wait_with_output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(written?)
    }

    /// What kcat prints when it reads to the end.
    pub fn consume(&self, arguments: &str) -> Result<String> {
        self.kcat(&format!("-C -e -q -X check.crcs=true -X fetch.wait.max.ms=10 {arguments}"))
    }

    /// A partition's files with this extension, oldest first.
    pub fn files(&self, partition: &str, extension: &str) -> Result<Vec<PathBuf>> {
        let entries = std::fs::read_dir(self.data().join(partition))?;
        let mut paths: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        paths.sort();
        Ok(paths)
    }

    /// Fails unless the segments of a stopped broker hold so many records, in this codec.
    pub fn assert_stored(&self, partition: &str, records: usize, codec: &str) -> Result<()> {
        let mut counts = [0; CODECS.len()];
        for segment in self.files(partition, "log")? {
            let bytes = std::fs::read(&segment)?;
            let mut rest = &bytes[..];
            while let Some(header) = BatchHeader::parse(rest) {
                counts[(header.attributes & 7) as usize] += header.record_count as usize;
                rest = &rest[header.size()..];
            }
            assert!(rest.is_empty(), "{} bytes follow the last batch of {segment:?}", rest.len());
        }
        let wanted = CODECS.iter().position(|name| *name == codec).expect("a known codec");
        // librdkafka leaves a batch uncompressed when it is too small to shrink.
        let small = if wanted == 0 { 0 } else { counts[0] };
        assert!(small <= records / 100, "{partition} is not in {codec}: {counts:?} of {CODECS:?}");
        assert_eq!(counts[wanted] + small, records, "{counts:?} of {CODECS:?}");
        assert_eq!(counts.iter().sum::<usize>(), records, "{counts:?} of {CODECS:?}");
        Ok(())
    }
}
