//! What each path answers. Nothing here changes anything.

use std::cell::Cell;

use bytes::Bytes;
use futures::future::join3;
use http_body_util::Full;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use prometheus_client::encoding::prometheus_text;

use super::console::{self, Cluster, Query};
use super::exposition::Scraper;
use super::hosts::Hosts;
use super::latest::Latest;
use super::node::Node;

type Response = hyper::Response<Full<Bytes>>;

/// Names are the clients' text. Should one ever become markup, the page can still load and send
/// nothing but what is the broker's own.
const SAFETY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

const UNKNOWN_HOST: &str = "the Host header is no name of this node: use its address, or add the \
                            name to hotspool.http.allowed.hosts";

pub struct Routes {
    node: Node,
    hosts: Hosts,
    /// Prometheus shows only the status, so the log gives the reason once.
    has_refused_host: Cell<bool>,
    /// `None` while too many earlier ones are still being read.
    scrape: Latest<Option<Bytes>>,
    cluster: Latest<Cluster>,
}

impl Routes {
    pub fn new(node: Node) -> Self {
        let (hosts, has_refused_host) = (Hosts::new(&node.config), Cell::new(false));
        Self { node, hosts, has_refused_host, scrape: Latest::new(), cluster: Latest::new() }
    }

    /// Runs for ever.
    pub async fn keep_up(&self) {
        let (mut scraper, mut earlier) = (Scraper::new(), None);
        let scraping = self.scrape.keep(async || scraper.scrape(&self.node).await.into());
        let surveying = self.cluster.keep(async || {
            let cluster = Cluster::survey(&self.node, earlier.take()).await;
            earlier.insert(std::rc::Rc::new(cluster)).clone()
        });
        join3(self.node.watch_threads(), scraping, surveying).await;
    }

    pub async fn answer(&self, request: &Parts) -> Response {
        let mut response = self.route(request).await;
        for (name, value) in SAFETY_HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    async fn route(&self, request: &Parts) -> Response {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "everything here is read-only");
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri.path() {
            "/health" => verdict("healthy", self.node.check_health()),
            "/ready" => verdict("ready", self.node.check_ready(&*self.node.image().await)),
            _ if !self.is_for_this_host(request) => {
                text(StatusCode::MISDIRECTED_REQUEST, UNKNOWN_HOST)
            }
            "/metrics" => match &*self.scrape.get().await {
                Some(scrape) => content(prometheus_text::CONTENT_TYPE, scrape.clone()),
                None => text(StatusCode::SERVICE_UNAVAILABLE, "earlier scrapes are still unread"),
            },
            path => {
                let found = self.console(path, request.uri.query().unwrap_or_default()).await;
                found.unwrap_or_else(|| text(StatusCode::NOT_FOUND, "not found"))
            }
        }
    }

    async fn console(&self, path: &str, query: &str) -> Option<Response> {
        let Some(view) = path.strip_prefix("/console/") else {
            return console::asset(path).map(|(kind, body)| content(kind, body));
        };
        let view = self.cluster.get().await.view(view, &Query::parse(query))?;
        Some(content("application/json", view.to_string()))
    }

    /// A browser always sends the header.
    fn is_for_this_host(&self, request: &Parts) -> bool {
        let mut hosts = request.headers.get_all(header::HOST).iter();
        let Some(unknown) = hosts.find(|host| !self.hosts.allow(host.as_bytes())) else {
            return true;
        };
        if !self.has_refused_host.replace(true) {
            tracing::warn!("refused an HTTP request for {unknown:?}: {UNKNOWN_HOST}");
        }
        false
    }
}

fn content(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn text(status: StatusCode, line: &str) -> Response {
    let mut response = content("text/plain; charset=utf-8", format!("{line}\n"));
    *response.status_mut() = status;
    response
}

fn verdict(good: &str, outcome: Result<(), String>) -> Response {
    match outcome {
        Ok(()) => text(StatusCode::OK, good),
        Err(reason) => text(StatusCode::SERVICE_UNAVAILABLE, &reason),
    }
}
