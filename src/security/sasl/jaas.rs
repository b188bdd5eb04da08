//! Reads JAAS text: the value of `sasl.jaas.config`, and the file that Java is given.
//!
//! ```text
//! file    = { name "{" entries "}" ";" }
//! entries = { module flag { option "=" value } ";" }
//! ```
//!
//! Any word may be a password, so an error gives a line and never any text.

use std::collections::BTreeMap;
use std::fmt;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// One login module with its options.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Entry {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

impl fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Entry").field("module", &self.module).finish_non_exhaustive()
    }
}

impl Entry {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// The options whose names begin with `prefix`, without it.
    pub fn options_under(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        (self.options.iter())
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: expected {expected}")]
pub struct SyntaxError {
    pub line: usize,
    pub expected: &'static str,
}

/// The value of a `sasl.jaas.config`.
pub fn parse_entries(text: &str) -> Result<Vec<Entry>, SyntaxError> {
    let mut parser = Parser::new(text);
    let mut entries = vec![parser.entry()?];
    while !parser.is_at_end()? {
        entries.push(parser.entry()?);
    }
    Ok(entries)
}

/// A file's sections by name.
pub fn parse_file(text: &str) -> Result<BTreeMap<String, Vec<Entry>>, SyntaxError> {
    let mut parser = Parser::new(text);
    let mut sections = BTreeMap::new();
    while !parser.is_at_end()? {
        let name = parser.word("a section's name")?;
        if sections.contains_key(&name) {
            return Err(parser.error("a section whose name is not taken"));
        }
        parser.expect('{', "`{` after the section's name")?;
        let mut entries = Vec::new();
        while !parser.skip('}')? {
            entries.push(parser.entry()?);
        }
        parser.expect(';', "`;` after the section's `}`")?;
        sections.insert(name, entries);
    }
    Ok(sections)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, rest: text.trim_start_matches('\u{feff}') }
    }

    fn error(&self, expected: &'static str) -> SyntaxError {
        let read = &self.text[..self.text.len() - self.rest.len()];
        SyntaxError { line: 1 + read.matches('\n').count(), expected }
    }

    fn entry(&mut self) -> Result<Entry, SyntaxError> {
        const FLAG: &str = "`required`, or another control flag, after the login module";
        let module = self.word("a login module")?;
        let flag = self.word(FLAG)?;
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) {
            return Err(self.error(FLAG));
        }
        let mut options = BTreeMap::new();
        while !self.skip(';')? {
            let name = self.word("an option, or the `;` that ends the login module")?;
            self.expect('=', "`=` after an option's name; a value with spaces needs quotes")?;
            options.insert(name, self.word("an option's value")?);
        }
        Ok(Entry { module, options })
    }

    /// Passes over spaces and comments first.
    fn is_at_end(&mut self) -> Result<bool, SyntaxError> {
        loop {
            self.rest = self.rest.trim_start_matches(|letter| letter <= ' ');
            if let Some(comment) = self.rest.strip_prefix("//") {
                self.rest = comment.trim_start_matches(|letter| !ends_line(letter));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let end = comment.split_once("*/");
                self.rest = end.ok_or_else(|| self.error("`*/` to end the comment"))?.1;
            } else {
                return Ok(self.rest.is_empty());
            }
        }
    }

    fn skip(&mut self, mark: char) -> Result<bool, SyntaxError> {
        self.is_at_end()?;
        Ok(self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some())
    }

    fn expect(&mut self, mark: char, expected: &'static str) -> Result<(), SyntaxError> {
        self.skip(mark)?.then_some(()).ok_or_else(|| self.error(expected))
    }

    /// Bare or in quotes.
    fn word(&mut self, expected: &'static str) -> Result<String, SyntaxError> {
        for quote in ['"', '\''] {
            if self.skip(quote)? {
                return self.quoted(quote);
            }
        }
        let ends = |&(at, letter): &(usize, char)| {
            let starts_comment = ["//", "/*"].iter().any(|it| self.rest[at..].starts_with(it));
            letter <= ' ' || "=;{}\"'".contains(letter) || starts_comment
        };
        let length = self.rest.char_indices().find(ends).map_or(self.rest.len(), |(at, _)| at);
        if length == 0 {
            return Err(self.error(expected));
        }
        let word;
        (word, self.rest) = self.rest.split_at(length);
        Ok(word.to_owned())
    }

    /// With the escapes of Java's `StreamTokenizer`, so that a password means what it did to Kafka.
    fn quoted(&mut self, quote: char) -> Result<String, SyntaxError> {
        let mut word = String::new();
        let mut letters = self.rest.chars();
        while let Some(letter) = letters.next().filter(|&letter| !ends_line(letter)) {
            if letter == quote {
                self.rest = letters.as_str();
                return Ok(word);
            }
            word.extend(if letter == '\\' { unescape(&mut letters) } else { Some(letter) });
        }
        Err(self.error("a closing quote"))
    }
}

fn ends_line(letter: char) -> bool {
    matches!(letter, '\n' | '\r')
}

fn unescape(letters: &mut std::str::Chars) -> Option<char> {
    Some(match letters.next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        first @ '0'..='7' => {
            let mut code = first as u8 - b'0';
            for _ in 0..if code <= 3 { 2 } else { 1 } {
                let Some(digit @ '0'..='7') = letters.clone().next() else { break };
                code = code * 8 + (digit as u8 - b'0');
                letters.next();
            }
            code.into()
        }
        other => other,
    })
}
