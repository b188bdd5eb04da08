//! A decoded reply of any API as one kind of tree, so that no field can be forgotten.

use std::fmt::{self, Debug, Display};
use std::str::Lines;

#[derive(Clone, PartialEq)]
pub enum Value {
    /// A number, a quoted string, `None`, or what a mapping put in its place.
    Leaf(String),
    Fields(Vec<(String, Value)>),
    List(Vec<Value>),
}

impl Value {
    /// The message types offer no way to visit their fields but `Debug`, whose long form has one
    /// field on each line.
    pub fn of(message: &impl Debug) -> Self {
        let text = format!("{message:#?}");
        let mut lines = text.lines();
        let first = lines.next().expect("Debug writes something");
        Self::parse(first, &mut lines)
    }

    pub fn leaf(text: impl ToString) -> Self {
        Self::Leaf(text.to_string())
    }

    pub fn field(&self, wanted: &str) -> Option<&Self> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    fn parse(line: &str, lines: &mut Lines) -> Self {
        let opening = line.chars().last();
        if !matches!(opening, Some('{' | '[' | '(')) {
            return match line.trim_end_matches(',') {
                "[]" => Self::List(vec![]),
                leaf => Self::leaf(leaf),
            };
        }
        let (mut fields, mut items) = (Vec::new(), Vec::new());
        while let Some(line) = lines.next().map(str::trim_start) {
            if line.starts_with(['}', ']', ')']) {
                break;
            } else if opening == Some('{') {
                let (name, rest) = line.split_once(": ").expect("a field has a name");
                fields.push((name.to_owned(), Self::parse(rest, lines)));
            } else {
                items.push(Self::parse(line, lines));
            }
        }
        match opening {
            Some('{') => Self::Fields(fields),
            // `Some` and newtypes add nothing.
            Some('(') if items.len() == 1 => items.remove(0),
            _ => Self::List(items),
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Debug::fmt(self, out)
    }
}

impl Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Leaf(text) => out.write_str(text),
            Self::List(items) => out.debug_list().entries(items).finish(),
            Self::Fields(fields) => {
                let entries = fields.iter().map(|(name, value)| (Self::leaf(name), value));
                out.debug_map().entries(entries).finish()
            }
        }
    }
}

#[test]
fn text_that_looks_like_structure_stays_text() {
    let batch = harness::Batch::of(["a: {\n],"]);
    let value = Value::of(&batch);
    assert_eq!(value.field("producer_id"), Some(&Value::leaf(-1)));
    let Some(Value::List(records)) = value.field("records") else { panic!("{value}") };
    assert_eq!(records[0].field("value"), Some(&Value::leaf(r#"b"a: {\n],""#)));
    assert_eq!(records[0].field("headers"), Some(&Value::List(vec![])));
}
