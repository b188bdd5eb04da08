//! JAAS text: whatever is read, written out again, reads the same.

use hotspool::security::sasl::jaas::{Entry, parse_entries, parse_file};

pub fn samples() -> Vec<Vec<u8>> {
    let entry = "a.PlainLoginModule required // note\r\n user_a=\"b\\n\\101\" /* c */ d='e' f=g;";
    vec![entry.into(), format!("\u{feff}KafkaServer {{ {entry} {entry} }};\nClient {{}};").into()]
}

fn quoted(word: &str) -> String {
    let escaped = word.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', "\\n").replace('\r', "\\r"))
}

fn written(entry: &Entry) -> String {
    let options = entry.options.iter().map(|(name, value)| quoted(name) + "=" + &quoted(value));
    format!("{} required {};", quoted(&entry.module), Vec::from_iter(options).join(" "))
}

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let sections = parse_file(&text).map(|sections| sections.into_values().flatten().collect());
    for outcome in [parse_entries(&text), sections] {
        match outcome {
            Ok(entries) => {
                for entry in entries {
                    assert!(parse_entries(&written(&entry)) == Ok(vec![entry]));
                }
            }
            Err(error) => assert!(error.line <= 1 + text.matches('\n').count()),
        }
    }
}
