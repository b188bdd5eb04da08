//! Checks one value against its setting, and writes it as Kafka prints it.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::table::{Effect, Setting};
use super::{quotas, quoted};

/// A setting's type. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unknown = 0,
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

const REPLICAS: &str = "replicas";

/// The elements of a comma-separated list.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let list = list.trim();
    list.split(',').map(str::trim).filter(move |_| !list.is_empty())
}

impl Setting {
    /// The value in its usual form, or a message that says what is wrong with it.
    pub fn normalize(&self, text: &str) -> Result<String, String> {
        let text = text.trim();
        let normal = match self.kind {
            Kind::Boolean => text
                .to_ascii_lowercase()
                .parse::<bool>()
                .map(|flag| flag.to_string())
                .map_err(|_| "true or false".to_owned()),
            Kind::Short => self.integer::<i16>(text),
            Kind::Int => self.integer::<i32>(text),
            Kind::Long => self.integer::<i64>(text),
            Kind::Double => self.double(text),
            Kind::List if self.check == REPLICAS => replicas(text),
            Kind::List => self.list(text),
            Kind::String => self.word(text).map(str::to_owned),
            Kind::Class | Kind::Password | Kind::Unknown => Ok(text.to_owned()),
        };
        normal.map_err(|expected| {
            format!("{} cannot be {}: expected {expected}", self.name, quoted(text))
        })
    }

    /// Like `normalize`, but also refuses what Hotspool could not safely ignore.
    pub fn accept(&self, text: &str) -> Result<String, String> {
        let value = self.normalize(text)?;
        let name = self.name;
        if self.effect == Effect::Refused && !value.is_empty() && Some(&*value) != self.default {
            return Err(format!("{name} cannot be {}. {}", quoted(&value), self.doc));
        }
        if name == quotas::OVERRIDES {
            quotas::overrides(&value)?;
        }
        Ok(value)
    }

    /// Mends the letter case of words that the check lists. Only files get this leniency: clients
    /// are held to Kafka's rules.
    pub fn respell(&self, text: &str) -> String {
        if self.check.is_empty() {
            return text.to_owned();
        }
        let listed = |item| items(self.check).find(|word| word.eq_ignore_ascii_case(item));
        items(text).map(|item| listed(item).unwrap_or(item)).collect::<Vec<_>>().join(",")
    }

    fn integer<T: FromStr + PartialOrd + ToString>(&self, text: &str) -> Result<String, String> {
        let bits = size_of::<T>() * 8;
        let number: T = text.parse().map_err(|_| format!("a whole number of {bits} bits"))?;
        self.in_range(number).map(|number| number.to_string())
    }

    fn double(&self, text: &str) -> Result<String, String> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        let number = self.in_range(number.ok_or("a number")?)?;
        if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
            return Ok(format!("{number:?}"));
        }
        // Java always writes a fraction before the exponent.
        let scientific = format!("{number:E}");
        Ok(if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") })
    }

    fn in_range<T: FromStr + PartialOrd>(&self, number: T) -> Result<T, String> {
        let ranges = || items(self.check).map(|item| item.split_once("..").unwrap_or((item, item)));
        let holds = |(low, high): (&str, &str)| {
            low.parse().ok().is_none_or(|low| number >= low)
                && high.parse().ok().is_none_or(|high| number <= high)
        };
        if self.check.is_empty() || ranges().any(holds) {
            return Ok(number);
        }
        let in_words = |range| match range {
            (low, "") => format!("at least {low}"),
            ("", high) => format!("at most {high}"),
            (low, high) if low == high => format!("exactly {low}"),
            (low, high) => format!("{low} to {high}"),
        };
        Err(ranges().map(in_words).collect::<Vec<_>>().join(", or "))
    }

    fn word<'a>(&self, text: &'a str) -> Result<&'a str, String> {
        let allows =
            |word: &str| word.strip_suffix('*').map_or(word == text, |it| text.starts_with(it));
        if self.check.is_empty() || items(self.check).any(allows) {
            return Ok(text);
        }
        Err(format!("one of {}", self.check.replace(',', ", ")))
    }

    fn list(&self, text: &str) -> Result<String, String> {
        let mut seen = BTreeSet::new();
        let words = items(text).filter(|&item| seen.insert(item)).map(|item| match item {
            "" => Err("a list without empty elements".to_owned()),
            _ => self.word(item),
        });
        Ok(words.collect::<Result<Vec<_>, _>>()?.join(","))
    }
}

fn replicas(text: &str) -> Result<String, String> {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_pair = |item: &str| {
        item.split_once(':').is_some_and(|(partition, broker)| digits(partition) && digits(broker))
    };
    if text == "*" || items(text).all(|item| item.is_empty() || is_pair(item)) {
        return Ok(items(text).collect::<Vec<_>>().join(","));
    }
    Err("* or a list of partition:broker".to_owned())
}
