//! Searching, sorting and paging. They happen here, so that a browser gets one page of any table.

use std::borrow::Borrow;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Value, json};

const PAGE_ROWS: usize = 50;

/// `None` if it is not known.
pub type Number = Option<f64>;

pub trait Row: Serialize {
    fn name(&self) -> &str;

    fn number(&self, column: &str) -> Number;
}

/// A row's name, the columns that cannot be sorted by, and the numbers.
macro_rules! row {
    ($row:ident { $($other:ident: $kind:ty),*; $($number:ident),* }) => {
        #[derive(Default, serde::Serialize)]
        pub struct $row {
            pub name: String,
            $(pub $other: $kind,)*
            $(pub $number: super::table::Number,)*
        }

        impl super::table::Row for $row {
            fn name(&self) -> &str {
                &self.name
            }

            fn number(&self, column: &str) -> super::table::Number {
                match column {
                    $(stringify!($number) => self.$number,)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use row;

/// Of those that are known.
pub fn sum(numbers: impl IntoIterator<Item = Number>) -> Number {
    numbers.into_iter().flatten().reduce(|sum, number| sum + number)
}

pub fn add(total: &mut Number, more: Number) {
    *total = sum([*total, more]);
}

#[derive(Default)]
pub struct Query {
    /// Of the topic or group.
    pub name: String,
    search: String,
    /// The column whose largest number comes first. With any other, rows keep their order.
    sort: String,
    page: usize,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (key, value) in text.split('&').filter_map(|pair| pair.split_once('=')) {
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "name" => query.name = value,
                "search" => query.search = value.to_lowercase(),
                "sort" => query.sort = value,
                "page" => query.page = value.parse().unwrap_or(0),
                _ => {}
            }
        }
        query
    }

    pub fn sorted_by(column: &str) -> Self {
        Self { sort: column.to_owned(), ..Self::default() }
    }

    /// A page beyond the last is the last.
    pub fn page_of<R: Row>(&self, rows: impl IntoIterator<Item = impl Borrow<R>>) -> Value {
        let is_found =
            |row: &R| self.search.is_empty() || row.name().to_lowercase().contains(&self.search);
        let rows = rows.into_iter().filter(|row| is_found(row.borrow()));
        let mut rows: Vec<_> =
            rows.map(|row| (row.borrow().number(&self.sort).unwrap_or(-1.0), row)).collect();
        rows.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let pages = rows.len().div_ceil(PAGE_ROWS).max(1);
        let page = self.page.min(pages - 1);
        let shown = rows.iter().skip(page * PAGE_ROWS).take(PAGE_ROWS);
        let shown: Vec<&R> = shown.map(|(_, row)| row.borrow()).collect();
        json!({ "rows": shown, "total": rows.len(), "page": page, "pages": pages })
    }
}
