//! The rules that `src/lib.rs` states, checked on the tokens of every source file.

use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Words and paths that only one part of the tree may use.
const CONFINED: &[(&str, &[&str])] = &[
    ("runtime::linux", &["unsafe", "glommio", "io_uring", "nix", "libc", "socket2", "blocking"]),
    ("raft", &["raft"]),
];

/// Words and paths that mean async code, a clock, randomness or a system call.
const IMPURE: &[&str] = &[
    "async",
    "await",
    "futures",
    "async_lock",
    "crate::runtime",
    "std::future",
    "std::task",
    "std::time::Instant",
    "std::time::SystemTime",
    "std::time::UNIX_EPOCH",
    "Instant",
    "SystemTime",
    "fastrand",
    "getrandom",
    "Uuid::new_v4",
    // Its hasher is seeded at random.
    "std::collections::HashMap",
    "std::collections::HashSet",
    "std::hash::RandomState",
    "std::env",
    "std::fs",
    "std::io::stderr",
    "std::io::stdin",
    "std::io::stdout",
    "std::net::TcpListener",
    "std::net::TcpStream",
    "std::net::ToSocketAddrs",
    "std::net::UdpSocket",
    "std::os",
    "std::process",
    "std::thread",
    "println",
    "eprintln",
    "tracing",
];

struct Layer {
    name: String,
    is_pure: bool,
}

/// The modules in their order. The comment above a pure one begins with `Pure:`.
fn layers(lib: &str) -> Vec<Layer> {
    let layer = |paragraph: &str| {
        let mut lines = paragraph.lines().map(|line| line.trim_start_matches("pub "));
        let name = lines.find_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))?;
        Some(Layer { name: name.into(), is_pure: paragraph.starts_with("// Pure:") })
    };
    lib.split("\n\n")
        .filter(|paragraph| !paragraph.contains("#[cfg(test)]"))
        .filter_map(layer)
        .collect()
}

/// The paths and lone words outside tests. `a::{b, c}` gives `a::b` and `a::c`.
fn paths_in(source: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    paths(source.parse().expect("the source is Rust"), &[], &mut found);
    found
}

fn paths(stream: TokenStream, prefix: &[String], found: &mut Vec<Vec<String>>) {
    let mut tokens = stream.into_iter().peekable();
    let mut path = prefix.to_vec();
    let mut colons = 0;
    while let Some(token) = tokens.next() {
        let continues = colons == 2 && path.len() > prefix.len();
        colons = if is_mark(&token, ':') { colons + 1 } else { 0 };
        if colons == 0 && !continues && path.len() > prefix.len() {
            found.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        match token {
            // In `use a::b as c` and `use ::a`, the keyword is not the path's first part.
            TokenTree::Ident(word)
                if ["use", "as", "in", "impl", "for", "dyn", "mut"]
                    .iter()
                    .any(|keyword| word == keyword) => {}
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                while tokens.next().is_some_and(|token| !ends_item(&token)) {}
            }
            TokenTree::Group(group) if continues => {
                paths(group.stream(), &std::mem::replace(&mut path, prefix.to_vec()), found);
            }
            TokenTree::Group(group) => paths(group.stream(), &[], found),
            // A field or method, not a crate of that name.
            TokenTree::Punct(mark) if mark.as_char() == '.' => {
                tokens.next_if(|next| matches!(next, TokenTree::Ident(word) if word != "await"));
            }
            _ => {}
        }
    }
    if path.len() > prefix.len() {
        found.push(path);
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == mark)
}

fn ends_item(token: &TokenTree) -> bool {
    is_mark(token, ';')
        || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// Whether `path` is `start` or lies within it.
fn is_within(path: &str, start: &str) -> bool {
    path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// What the source of a module such as `storage::journal` does against the rules.
fn violations(layers: &[Layer], module: &str, source: &str) -> Vec<String> {
    let rank = |name: &str| layers.iter().position(|layer| layer.name == name);
    let parts: Vec<_> = module.split("::").collect();
    let own_rank = rank(parts[0]).expect("the module is in src/lib.rs");
    let mut violations = Vec::new();
    for mut path in paths_in(source) {
        let supers = path.iter().take_while(|part| *part == "super").count();
        if supers >= parts.len() {
            path.splice(..supers, ["crate".into()]);
        }
        if let [root, used, ..] = &path[..]
            && root == "crate"
            && rank(used) > Some(own_rank)
        {
            violations.push(format!("{module} uses {used}, which is below it"));
        }
        // Alone, these are the names of variables, not of crates.
        let is_variable = path.len() == 1 && ["raft", "blocking"].contains(&&*path[0]);
        let path = path.join("::");
        let is_among = |starts: &[&str]| starts.iter().any(|start| is_within(&path, start));
        if layers[own_rank].is_pure && is_among(IMPURE) {
            violations.push(format!("{module} is pure but uses {path}"));
        }
        for (home, confined) in CONFINED {
            if !is_within(module, home) && !is_variable && is_among(confined) {
                violations.push(format!("{module} uses {path}, which belongs in {home}"));
            }
        }
    }
    violations
}

/// The name and text of a module and of all that it declares outside tests.
fn sources(module: String, found: &mut Vec<(String, String)>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.replace("::", "/"));
    let file =
        if path.join("mod.rs").exists() { path.join("mod.rs") } else { path.with_extension("rs") };
    let source = std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    for pair in paths_in(&source).windows(2) {
        if pair[0] == ["mod"] && source.contains(&format!("mod {};", pair[1][0])) {
            sources(format!("{module}::{}", pair[1][0]), found);
        }
    }
    found.push((module, source));
}

const LIB: &str = include_str!("../src/lib.rs");

#[test]
fn every_module_keeps_to_its_layer() {
    let layers = layers(LIB);
    let mut files = Vec::new();
    layers.iter().for_each(|layer| sources(layer.name.clone(), &mut files));
    assert!(files.iter().any(|(module, _)| module == "runtime::linux::ring"), "files were missed");
    let found: Vec<_> =
        files.iter().flat_map(|(module, source)| violations(&layers, module, source)).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_kind_of_violation_is_noticed() {
    for (module, source, wanted) in [
        ("protocol", "use crate::runtime::now;", "uses runtime, which is below it"),
        ("runtime", "use crate::{types::Offset, metadata::{Image}};", "uses metadata"),
        ("runtime::fs", "fn f(_: super::super::metadata::Image) {}", "uses metadata"),
        ("record", "async fn validate() {}", "is pure but uses async"),
        ("record", "use std::{fmt, time::{Duration, Instant}};", "uses std::time::Instant"),
        ("metadata::image", "fn f() -> u8 { fastrand::u8(..) }", "is pure but uses fastrand"),
        ("types", "fn f() { dbg!(std::fs::read(\"x\")); }", "is pure but uses std::fs"),
        ("runtime::fs", "fn f() { unsafe {} }", "belongs in runtime::linux"),
        ("runtime", "use glommio::Latency;", "belongs in runtime::linux"),
        ("runtime::linux", "use ::raft::RawNode;", "belongs in raft"),
        ("runtime::linux", "fn f(node: ::raft::Config) {}", "belongs in raft"),
        ("runtime", "#[cfg(test)] mod tests {} use nix::libc;", "belongs in runtime::linux"),
    ] {
        let found = violations(&layers(LIB), module, source);
        assert!(found.iter().any(|found| found.contains(wanted)), "{source}: {found:?}");
    }
}

#[test]
fn comments_strings_and_tests_are_free() {
    let source = r#"
        /// Not async, unlike crate::runtime.
        const NOTE: &str = "unsafe";
        use crate::types::Offset;
        #[cfg(test)]
        mod tests { use std::fs; }
    "#;
    assert_eq!(violations(&layers(LIB), "record", source), [""; 0]);
}
