//! HTTP connections, bounded in number, size and time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::routes::Routes;
use crate::types::limits::{
    HTTP_CONNECTION_LIFE_MS, HTTP_HEAD_TIMEOUT_MS, MAX_HTTP_CONNECTIONS, MAX_HTTP_HEAD_BYTES,
};

/// A failure such as a lack of descriptors would otherwise repeat at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub async fn accept(listener: TcpListener, routes: &Rc<Routes>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // The oldest gives way, so that idle connections cannot keep a health check out.
        if open.len() >= MAX_HTTP_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            drop(oldest.await);
        }
        open.push_back(spawn_local(serve(stream, routes.clone())));
    }
}

async fn serve(stream: TcpStream, routes: Rc<Routes>) {
    let routes = &*routes;
    let service = service_fn(|request: hyper::Request<_>| async move {
        Ok::<_, Infallible>(routes.answer(&request.into_parts().0).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(Duration::from_millis(HTTP_HEAD_TIMEOUT_MS))
        .max_header_size(MAX_HTTP_HEAD_BYTES)
        .max_buf_size(2 * MAX_HTTP_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let (mut connection, life) = (pin!(connection), Duration::from_millis(HTTP_CONNECTION_LIFE_MS));
    if timeout(life, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        drop(timeout(life, connection).await);
    }
}
