//! The console: a page that is part of the binary, and the views of the cluster that it fetches.
//! No view holds anything of a record.

mod brokers;
mod cluster;
mod table;
mod views;

pub use self::cluster::Cluster;
pub use self::table::Query;

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The media type and the text of a file of the page.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("assets/index.html")),
        "/console.css" => ("text/css; charset=utf-8", include_str!("assets/console.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        "/columns.js" => (SCRIPT, include_str!("assets/columns.js")),
        "/elements.js" => (SCRIPT, include_str!("assets/elements.js")),
        "/format.js" => (SCRIPT, include_str!("assets/format.js")),
        "/main.js" => (SCRIPT, include_str!("assets/main.js")),
        "/pages.js" => (SCRIPT, include_str!("assets/pages.js")),
        "/plot.js" => (SCRIPT, include_str!("assets/plot.js")),
        "/table.js" => (SCRIPT, include_str!("assets/table.js")),
        _ => return None,
    })
}
