//! A real text of 100 MB: Debian's German-English dictionary, with 2.4 million lines of UTF-8,
//! from empty to over 4 KiB.

use std::process::Command;
use std::sync::LazyLock;

use harness::output_of;

pub static TEXT: LazyLock<String> = LazyLock::new(|| {
    let text = output_of(Command::new("zcat").arg("/usr/share/dictd/freedict-deu-eng.dict.dz"))
        .expect("tests/run installs the dictionary");
    assert!(text.len() >= 100_000_000, "the dictionary has only {} bytes", text.len());
    text
});

/// The whole lines within the first so many bytes.
pub fn beginning(bytes: usize) -> &'static str {
    &TEXT[..=TEXT[..TEXT.floor_char_boundary(bytes)].rfind('\n').expect("lines are short")]
}

/// As [`beginning`], without the empty lines, which kcat and kafka-producer-perf-test skip.
pub fn filled_lines(bytes: usize) -> String {
    beginning(bytes).split_inclusive('\n').filter(|line| *line != "\n").collect()
}

/// Unlike `assert_eq!`, prints only the first line that differs.
#[track_caller]
pub fn assert_same_text(found: &str, wanted: &str) {
    if found != wanted {
        let mut pairs = found.lines().zip(wanted.lines()).enumerate();
        let first = pairs.find(|(_, (found, wanted))| found != wanted);
        panic!("{} bytes came for {}; first difference: {first:?}", found.len(), wanted.len());
    }
}
