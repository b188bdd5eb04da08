//! Requests for a broker that runs in this process: it never panics, and goes on serving.
//!
//! An input is a frame. Unless its first byte says otherwise, it gets a true size and a plausible header.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use futures::channel::oneshot;
use harness::{Batch, Client, ScratchDirectory, output_of, requests, wait_for};
use hotspool::config::BrokerConfig;
use hotspool::protocol::{APIS, Api, SHARE_STATE_APIS};
use hotspool::runtime::linux::task;
use hotspool::server;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, FindCoordinatorRequest};
use nix::sched::{CloneFlags, unshare};

const ADDRESS: ([u8; 4], u16) = ([127, 0, 0, 1], 9092);
const AS_IT_STANDS: u8 = 255;
/// What requests have created would otherwise slow every later one.
const INPUTS_PER_BROKER: usize = 20_000;
/// A request may ask to be held for minutes.
const PATIENCE: Duration = Duration::from_millis(20);

struct Broker {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<()>>,
    witness: Client,
    inputs: usize,
    _directory: ScratchDirectory,
}

/// These stop a broker by design.
fn fuzzed_apis() -> impl Iterator<Item = &'static Api> + Clone {
    APIS.iter().chain(SHARE_STATE_APIS).filter(|api| api.key != ApiKey::UnregisterBroker)
}

pub fn samples() -> Vec<Vec<u8>> {
    // Small numbers pass for counts and lengths. The rest name the topic in both encodings.
    let bodies: [&[u8]; 4] = [&[0], &[1, 1, 0], b"\x02a\x02", b"\0\0\0\x01\0\x01a"];
    let mut samples = Vec::new();
    for (place, api) in fuzzed_apis().enumerate() {
        for (body, version) in bodies.iter().zip([0, api.served.len() - 1, api.served.len() - 1, 0])
        {
            let header = [place as u8, version as u8];
            samples.push(header.into_iter().chain(body.iter().copied().cycle().take(96)).collect());
        }
    }
    let produce = requests::produce("a", [(0, Batch::of(["value"]).encode())]);
    let frames = [
        harness::encode_request(12, 1, &produce),
        harness::encode_request(12, 1, &requests::fetch("a", [(0, 0)])),
        harness::encode_request(9, 1, &requests::list_offsets("a", [(0, -1)])),
        harness::encode_request(7, 1, &requests::create_topics([requests::creatable("b", 1, &[])])),
    ];
    samples
        .extend(frames.map(|frame| [vec![AS_IT_STANDS], harness::frame(&frame.unwrap())].concat()));
    samples
}

fn frame_of(input: &[u8]) -> Option<Vec<u8>> {
    match input {
        [AS_IT_STANDS, frame @ ..] => {
            let key = i16::from_be_bytes(*frame.get(4..)?.first_chunk()?);
            (key != ApiKey::UnregisterBroker as i16).then(|| frame.to_vec())
        }
        [api, version, body @ ..] => {
            let api = fuzzed_apis().cycle().nth((*api).into())?;
            let version = api.served.clone().cycle().nth((*version).into())?;
            let is_flexible = api.key.request_header_version(version) >= 2;
            let start = [api.key as i16, version, 0, 1, 0].map(i16::to_be_bytes);
            Some(harness::frame(&[start.as_flattened(), &[0][..is_flexible.into()], body].concat()))
        }
        _ => None,
    }
}

pub fn check(input: &[u8]) {
    static RUNNING: Mutex<Option<Broker>> = Mutex::new(None);
    let Some(frame) = frame_of(input) else { return };
    let mut running = RUNNING.lock().unwrap();
    if let Some(broker) = running.take_if(|broker| broker.inputs == INPUTS_PER_BROKER) {
        drop(broker.stop);
        broker.thread.join().unwrap().unwrap();
    }
    let broker = running.get_or_insert_with(|| Broker::start().unwrap());
    broker.inputs += 1;

    let mut stream = TcpStream::connect(SocketAddr::from(ADDRESS)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // The broker may hang up at any point.
    drop(stream.write_all(&frame).and_then(|()| stream.shutdown(Shutdown::Write)));
    drop(stream.read_to_end(&mut Vec::new()));
    let versions = broker.witness.call(0, &ApiVersionsRequest::default()).unwrap();
    assert_eq!(versions.error_code, 0);
}

impl Broker {
    fn start() -> Result<Self> {
        // A request can name a host for the broker to call, so this thread and its children get a
        // network with nothing on it.
        unshare(CloneFlags::CLONE_NEWNET)?;
        output_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        let directory = ScratchDirectory::new()?;
        let settings = [
            ("log.dirs", directory.path().to_str().unwrap()),
            ("hotspool.shards", "1"),
            ("hotspool.http.listener", "off"),
            ("hotspool.memory.bytes", "268435456"),
            ("group.initial.rebalance.delay.ms", "0"),
            ("offsets.topic.num.partitions", "1"),
            ("transaction.state.log.num.partitions", "1"),
        ];
        let config = BrokerConfig::from_settings(settings.map(|(a, b)| (a.into(), b.into())))?.0;
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let options = server::Options {
                storage: None,
                supervisor: Default::default(),
                on_listening: |_, _| (),
            };
            let stopped = async { stopped.await.unwrap_or_default() };
            task::run(async move || server::run(config, options, stopped).await)
        });
        let mut witness = wait_for("the broker", || Ok(Client::connect(ADDRESS.into()).ok()))?;
        witness.create_topic("a", 2, &[])?;
        witness.produce("a", 0, &Batch::of(["value"]))?;
        for key_type in [0, 1] {
            let request = FindCoordinatorRequest::default().with_key_type(key_type);
            witness.call(3, &request.with_key(requests::text("a")))?;
        }
        Ok(Self { stop, thread, witness, inputs: 0, _directory: directory })
    }
}
