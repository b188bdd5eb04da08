//! `ssl.principal.mapping.rules`: a list of `RULE:pattern/replacement/[L|U]` and `DEFAULT`.

use anyhow::{Context as _, Result, bail};
use regex::bytes::{Captures, Regex, RegexBuilder};

pub struct MappingRules(Vec<Rule>);

enum Rule {
    Default,
    Replace { whole: Regex, pattern: Regex, replacement: Vec<Part>, case: Case },
}

enum Part {
    Text(char),
    Group(usize),
}

enum Case {
    Kept,
    Lower,
    Upper,
}

impl MappingRules {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut rules, mut rest) = (Vec::new(), text);
        loop {
            rest = rest.trim_start_matches(|it: char| it == ',' || it.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(rules));
            }
            let rule = Rule::take(&mut rest).with_context(|| {
                format!("cannot read rule {} of ssl.principal.mapping.rules", rules.len() + 1)
            })?;
            rules.push(rule);
        }
    }

    /// By the first rule that matches the whole name.
    pub fn apply(&self, name: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { whole, pattern, replacement, case } = rule else {
                return Some(name.to_owned());
            };
            let replaced = whole.is_match(name.as_bytes()).then(|| {
                String::from_utf8(replace_all(name.as_bytes(), pattern, replacement)).ok()
            })??;
            Some(match case {
                Case::Kept => replaced,
                Case::Lower => replaced.to_lowercase(),
                Case::Upper => replaced.to_uppercase(),
            })
        })
    }
}

impl Rule {
    fn take(rest: &mut &str) -> Result<Self> {
        let parts = match rest.strip_prefix("RULE:") {
            Some(body) => {
                *rest = body;
                Some((take_field(rest)?, take_field(rest)?))
            }
            None => None,
        };
        let word;
        (word, *rest) = rest.split_once(',').unwrap_or((rest, ""));
        let ((pattern, replacement), case) = match (parts, word.trim()) {
            (None, "DEFAULT") => return Ok(Self::Default),
            (Some(parts), "") => (parts, Case::Kept),
            (Some(parts), "L") => (parts, Case::Lower),
            (Some(parts), "U") => (parts, Case::Upper),
            _ => bail!("expected DEFAULT or RULE:pattern/replacement/, with L or U at most"),
        };
        // Java's classes, such as \w, are ASCII too.
        let compile = |pattern: &str| RegexBuilder::new(pattern).unicode(false).crlf(true).build();
        let (pattern, whole) = (compile(pattern)?, compile(&format!(r"\A(?:{pattern})\z"))?);
        Ok(Self::Replace { whole, replacement: parts_of(replacement, &pattern)?, pattern, case })
    }
}

/// The text up to the next slash that is not escaped.
fn take_field<'a>(rest: &mut &'a str) -> Result<&'a str> {
    let mut is_escaped = false;
    let (field, after) = rest
        .split_once(|character| {
            let ends = character == '/' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            ends
        })
        .context("expected RULE:pattern/replacement/")?;
    *rest = after;
    Ok(field)
}

/// Java's syntax, except that a reference to a group that the pattern lacks is text, as in Kafka.
fn parts_of(replacement: &str, pattern: &Regex) -> Result<Vec<Part>> {
    let (mut parts, mut characters) = (Vec::new(), replacement.chars().peekable());
    let group_after = |group: usize, next: Option<&char>| {
        Some(10 * group + next?.to_digit(10)? as usize).filter(|&it| it < pattern.captures_len())
    };
    while let Some(character) = characters.next() {
        parts.push(match character {
            '\\' => Part::Text(characters.next().unwrap_or(character)),
            '$' if characters.next_if_eq(&'{').is_some() => {
                let name: String = characters.by_ref().take_while(|&it| it != '}').collect();
                let group = pattern.capture_names().position(|known| known == Some(&name));
                Part::Group(group.with_context(|| format!("it has no group named {name:?}"))?)
            }
            '$' if group_after(0, characters.peek()).is_some() => {
                let mut group = 0;
                while let Some(longer) = group_after(group, characters.peek()) {
                    group = longer;
                    characters.next();
                }
                Part::Group(group)
            }
            _ => Part::Text(character),
        });
    }
    Ok(parts)
}

/// Java's `replaceAll`, which unlike the library's also takes an empty match that follows another.
fn replace_all(name: &[u8], pattern: &Regex, replacement: &[Part]) -> Vec<u8> {
    let (mut replaced, mut copied, mut from) = (Vec::new(), 0, 0);
    let find = |from| (from <= name.len()).then(|| pattern.captures_at(name, from)).flatten();
    while let Some(captures) = find(from) {
        let found = captures.get_match();
        replaced.extend(&name[copied..found.start()]);
        replacement.iter().for_each(|part| part.write(&captures, &mut replaced));
        (copied, from) = (found.end(), found.end() + usize::from(found.is_empty()));
    }
    [&replaced, &name[copied..]].concat()
}

impl Part {
    fn write(&self, captures: &Captures<'_>, output: &mut Vec<u8>) {
        match *self {
            Self::Text(character) => output.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            Self::Group(group) => {
                output.extend(captures.get(group).iter().flat_map(|it| it.as_bytes()))
            }
        }
    }
}
