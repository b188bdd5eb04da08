//! Regular expressions in Kafka's dialect, which must match a whole name.

use regex::bytes::{Regex, RegexBuilder};

use crate::types::limits::MAX_COMPILED_PATTERN_BYTES;

/// Nearly every pattern compiles to less.
const SMALL_PATTERN_BYTES: usize = 32 << 10;

/// At worst, matching takes time in proportion to the size of the pattern times that of the names.
/// This much of that product is some tens of milliseconds then, and as a rule microseconds.
pub const MATCHING_WORK_AT_ONCE: usize = 1 << 28;

pub struct Pattern {
    regex: Regex,
    /// No less than its compiled size.
    size_bytes: usize,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        let text = without_quotes(text);
        let compile = |size_bytes| {
            // Topics' names are ASCII, and so are `\w` and `\d` in Kafka's dialect.
            let build =
                |text| RegexBuilder::new(text).unicode(false).size_limit(size_bytes).build();
            // Alone first, because the parentheses round it would mend a pattern such as `a)(b`.
            build(&text)?;
            Ok(Self { regex: build(&format!("^(?:{text})$"))?, size_bytes })
        };
        match compile(SMALL_PATTERN_BYTES) {
            Err(regex::Error::CompiledTooBig(_)) => compile(MAX_COMPILED_PATTERN_BYTES),
            outcome => outcome,
        }
    }

    /// Adds to `work`, which is to be kept under [`MATCHING_WORK_AT_ONCE`].
    pub fn matches(&self, name: &str, work: &mut usize) -> bool {
        *work += name.len() * self.size_bytes;
        self.regex.is_match(name.as_bytes())
    }
}

/// Escapes what stands between `\Q` and `\E`, as Java's `Pattern.quote` writes it.
fn without_quotes(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        text.push_str(plain);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let literal;
            (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            text.push_str(&regex::escape(literal));
        } else {
            let letter;
            (letter, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            text.extend(["\\", letter]);
        }
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_in_kafka_s_dialect() {
        for (text, matched, missed) in [
            ("a|b", "b", "ab"),
            (r"\w{200}", &*"x".repeat(200), "x"),
            (r"\Qa.b\E-\d+", "a.b-12", "axb-12"),
            (r"x\Q.*", "x.*", "xy"),
            (r"\\Q.", r"\Qx", "."),
            ("(?i)orders[^.]*", "ORDERS-eu", "orders.eu"),
        ] {
            let regex = Pattern::new(text).unwrap().regex;
            assert!(
                regex.is_match(matched.as_bytes()) && !regex.is_match(missed.as_bytes()),
                "{text}"
            );
        }
    }

    #[test]
    fn a_list_of_hundreds_of_names_fits_and_a_bomb_does_not() {
        let names = (0..800).map(|number| format!("{number}-payments-settled-europe"));
        assert!(Pattern::new(&Vec::from_iter(names).join("|")).is_ok());
        for text in ["((a{100}){100}){100}", "a)(b", "(", "\\", "\\é", "(?=a)", &"(".repeat(30_000)]
        {
            assert!(Pattern::new(text).is_err(), "{text:.20}");
        }
    }
}
