//! What differs on a terminal: questions, progress and escaped records.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use harness::ScratchDirectory;

use super::{Cli, columns, start_broker};

/// Answers each question once it is on the screen. Returns the exit code and the screen.
fn converse(cli: &Cli, words: &str, dialogue: &[(&str, &str)]) -> Result<(i32, String)> {
    let command = cli.command(words);
    let arguments = command.get_args().map(|word| format!(" {}", word.display()));
    let line = format!("stty cols 100 rows 30; \"$HOTSPOOL\"{}", String::from_iter(arguments));
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.env("HOTSPOOL", command.get_program()).env("SHELL", "/bin/sh").env("TERM", "xterm");
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut keyboard, mut display) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut screen = Vec::new();
    for (question, answer) in dialogue {
        while !screen.ends_with(question.as_bytes()) {
            let mut byte = [0];
            ensure!(display.read(&mut byte)? == 1, "no {question:?}: {}", screen.escape_ascii());
            screen.extend(byte);
        }
        writeln!(keyboard, "{answer}")?;
    }
    display.read_to_end(&mut screen)?;
    Ok((child.wait()?.code().unwrap_or(-1), String::from_utf8(screen)?))
}

#[test]
fn a_terminal_is_asked_shown_progress_and_never_driven() -> Result<()> {
    let (data, files) = (ScratchDirectory::new()?, ScratchDirectory::new()?);
    let broker = start_broker(&data)?;
    let (cli, path) = (Cli::at(broker.address()), files.path().join("lines"));
    std::fs::write(&path, b"\x1b]0;title\x07 \xc2\x9b \xff caf\xc3\xa9\n")?;
    let (code, screen) = converse(&cli, &format!("produce shown {}", path.display()), &[])?;
    assert!(
        code == 0 && screen.contains("Producing ") && screen.contains("Produced 1 record."),
        "{screen:?}"
    );
    let shown = converse(&cli, "consume shown -e", &[])?;
    assert_eq!(shown, (0, "\\u{1b}]0;title\\u{7} \\u{9b} \\xff café\r\n".into()));

    assert_eq!(converse(&cli, "topic delete shown", &[("[y/N] ", "")])?.0, 1);
    assert_eq!(columns(&cli.json("topic list")?, "topic"), ["shown"]);
    assert_eq!(converse(&cli, "topic delete shown", &[("[y/N] ", "Y")])?.0, 0);
    assert_eq!(columns(&cli.json("topic list")?, "topic"), [""; 0]);

    let (code, screen) =
        converse(&cli, "user set ann", &[("Password: ", "one"), ("Again: ", "two")])?;
    assert!(code == 1 && screen.contains("differ"), "{screen:?}");
    assert_eq!(converse(&cli, "user set ann", &[("Password: ", "one"), ("Again: ", "one")])?.0, 0);
    assert_eq!(columns(&cli.json("user list")?, "user"), ["ann", "ann"]);
    cli.refuses("acl list", "", &["authorizer.class.name"])
}
