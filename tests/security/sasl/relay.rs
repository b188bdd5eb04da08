//! Passes connections on to a listener, and remembers what went through each.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use hotspool::protocol::Request;
use kafka_protocol::messages::ApiKey;

#[derive(Default)]
struct Passage {
    sent: Vec<u8>,
    /// From the fourth reply, by when any login is over, to the last.
    served_for: Duration,
}

pub struct Relay {
    pub address: SocketAddr,
    passages: Arc<Mutex<Vec<Passage>>>,
}

impl Relay {
    pub fn to(listener: SocketAddr) -> Self {
        let own = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: own.local_addr().unwrap(), passages: Arc::default() };
        let passages = relay.passages.clone();
        std::thread::spawn(move || {
            let pairs =
                own.incoming().filter_map(|it| it.ok().zip(TcpStream::connect(listener).ok()));
            for (number, (client, server)) in pairs.enumerate() {
                passages.lock().unwrap().push(Passage::default());
                let (up, down, mut replies) = (passages.clone(), passages.clone(), Vec::new());
                copy(&client, &server, move |bytes| up.lock().unwrap()[number].sent.extend(bytes));
                copy(&server, &client, move |_| {
                    replies.push(Instant::now());
                    let served_for = replies.get(3).map(Instant::elapsed).unwrap_or_default();
                    down.lock().unwrap()[number].served_for = served_for;
                });
            }
        });
        relay
    }

    /// Whether this client has logged in twice on one connection, and then used it twice for `api`.
    pub fn has_seen_renewal(&self, client_id: &str, api: ApiKey) -> bool {
        self.passages.lock().unwrap().iter().any(|passage| {
            let requests = requests(passage.sent.clone().into());
            let own = requests.filter(|request| request.client_id.as_deref() == Some(client_id));
            let apis: Vec<_> = own.map(|request| request.api).collect();
            let mut sessions = apis.split(|&api| api == ApiKey::SaslHandshake).skip(2);
            sessions.any(|session| session.iter().filter(|&&it| it == api).count() >= 2)
        })
    }

    pub fn longest_service(&self) -> Duration {
        self.passages.lock().unwrap().iter().map(|it| it.served_for).max().unwrap_or_default()
    }
}

fn requests(mut bytes: Bytes) -> impl Iterator<Item = Request> {
    std::iter::from_fn(move || {
        let size = bytes.try_get_u32().ok()? as usize;
        Request::parse((size <= bytes.len()).then(|| bytes.split_to(size))?).ok()
    })
}

fn copy(from: &TcpStream, to: &TcpStream, mut note: impl FnMut(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..count]).is_ok()
        {
            note(&buffer[..count]);
        }
        drop(to.shutdown(Shutdown::Both));
    });
}
