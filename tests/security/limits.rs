//! One broker under a 1 GiB cgroup limit, with 10,000 connections, meets each misbehaviour in turn.
//! It must stay within its budget and serve a client that behaves.

use std::io::Write;
use std::net::TcpStream;

use anyhow::{Result, ensure};
use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{self, text};
use harness::shares::ShareMember;
use harness::streams::{Part, StreamsMember};
use harness::{Batch, Client, Hotspool, MemoryCgroup, ScratchDirectory, encode_request, frame};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, ConsumerGroupHeartbeatRequest, ProduceRequest};
use kafka_protocol::protocol::Request;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{setsockopt, sockopt};

const LIMIT_BYTES: u64 = 1 << 30;
const BUDGET_BYTES: u64 = LIMIT_BYTES / 3 * 2;
const CONNECTIONS: usize = 10_000;
/// Or the kernel would take the replies that nobody reads.
const SOCKET_BUFFER_BYTES: usize = 8 << 10;

struct Scene {
    broker: Hotspool,
    bystander: Client,
    served: i64,
    _cgroup: MemoryCgroup,
    _data: ScratchDirectory,
}

impl Scene {
    fn new() -> Result<Self> {
        let most_files = getrlimit(Resource::RLIMIT_NOFILE)?.1;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let data = ScratchDirectory::new()?;
        let cgroup =
            MemoryCgroup::create(&format!("hotspool-{}", std::process::id()), LIMIT_BYTES)?;
        let broker = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path())
            .unset("hotspool.memory.bytes")
            .set("hotspool.shards", 2)
            .set("socket.send.buffer.bytes", 8 * SOCKET_BUFFER_BYTES)
            .set("group.initial.rebalance.delay.ms", 0)
            .set("offsets.topic.num.partitions", 2)
            .set("transaction.state.log.num.partitions", 2)
            .wrapper(cgroup.launcher())
            .start()?;
        let mut bystander = broker.client()?;
        bystander.create_topic("bystander", 1, &[])?;
        bystander.create_topic("target", 200, &[])?;
        bystander.await_group("bystanders", |_| true)?;
        let mut scene = Self { broker, bystander, served: 0, _cgroup: cgroup, _data: data };
        scene.assert_holds("nothing")?;
        Ok(scene)
    }

    fn assert_holds(&mut self, after: &str) -> Result<()> {
        let (client, served) = (&mut self.bystander, self.served);
        let batch = Batch::of([vec![served as u8; 200_000]]);
        assert_eq!(client.produce("bystander", 0, &batch)?, served);
        assert_eq!(client.consume("bystander", 0, served)?[0].records, batch.records);
        client.call(9, &ClassicMember::of("bystanders").commit("bystander", [(0, served)]))?;
        assert_eq!(client.committed("bystanders", "bystander", 1)?, [served]);
        self.served += 1;

        let mut kcat = harness::programs::kcat(self.broker.address());
        let last = harness::output_of(kcat.args("-C -t bystander -o -1 -c 1 -q -f %o".split(' ')))?;
        assert_eq!(last, served.to_string(), "a new client is served too");

        let peak_bytes = self.broker.peak_memory_bytes()?;
        println!("after {after}: {} MiB at most", peak_bytes >> 20);
        ensure!(peak_bytes < BUDGET_BYTES, "the broker took {peak_bytes} bytes after {after}");
        Ok(())
    }

    /// Each connection sends what it can of its bytes, and then neither sends nor reads.
    fn stall<'a>(&self, bytes: impl Iterator<Item = &'a Vec<u8>>) -> Result<Vec<TcpStream>> {
        let connect = |bytes: &Vec<u8>| {
            let mut stream = TcpStream::connect(self.broker.address())?;
            setsockopt(&stream, sockopt::RcvBuf, &SOCKET_BUFFER_BYTES)?;
            // Resets leave no ports waiting, and no bytes for the kernel to hold.
            setsockopt(&stream, sockopt::Linger, &nix::libc::linger { l_onoff: 1, l_linger: 0 })?;
            stream.set_nonblocking(true)?;
            ensure!(stream.write(bytes)? > 0);
            Ok(stream)
        };
        bytes.take(CONNECTIONS).map(connect).collect()
    }

    /// A broker cannot see a client go while it holds that client's request.
    fn await_departures(&self) -> Result<()> {
        let descriptors = format!("/proc/{}/fd", self.broker.pid());
        harness::wait_for("the connections to close", || {
            Ok((std::fs::read_dir(&descriptors)?.count() < 500).then_some(()))
        })
    }

    fn flood(&mut self, name: &str, requests: &[Vec<u8>]) -> Result<()> {
        let stalled = self.stall(requests.iter().cycle())?;
        self.assert_holds(name)?;
        drop(stalled);
        self.await_departures()
    }
}

fn framed<R: Request>(version: i16, request: &R) -> Result<Vec<u8>> {
    Ok(frame(&encode_request(version, 1, request)?))
}

/// Sends requests until one is refused with this error, which must happen within `most`.
fn until_refused(
    most: usize,
    expected: ResponseError,
    mut send: impl FnMut(usize) -> Result<i16>,
) -> Result<()> {
    for number in 0..most {
        if ResponseError::try_from_code(send(number)?) == Some(expected) {
            return Ok(());
        }
    }
    anyhow::bail!("{most} requests brought no {expected}")
}

/// Each small heartbeat asks for a list of 3 MB.
fn flood_with_endpoints(scene: &mut Scene) -> Result<()> {
    let member = |id: &str| StreamsMember::of("queried", id, &[Part::reading(&["bystander"])]);
    let mut client = scene.broker.client()?;
    for number in 0..100 {
        let mut host = member(&number.to_string()).endpoint(1);
        host.next.user_endpoint.as_mut().expect("it has one").host = text(&"h".repeat(30_000));
        harness::wait_for("a coordinator", || Ok(host.beat(&mut client).ok()))?;
    }
    let asking = member("asking").next.with_endpoint_information_epoch(-1);
    scene.flood("unread endpoints", &[framed(0, &asking)?])
}

/// Of the three kinds in turn, so that each has a part of the room before it is refused.
fn flood_with_managed_groups(offender: &mut Client) -> Result<()> {
    let (rack, topic_id) = (Some(text(&"r".repeat(30_000))), offender.topic_id("target")?);
    let full = ResponseError::GroupMaxSizeReached;
    until_refused(5000, full, |number| {
        let consumer = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&format!("consumers-{number}")).into())
            .with_member_id(text("member"))
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![requests::topic_name("absent")]))
            .with_topic_partitions(Some(Vec::new()));
        let sharer = ShareMember::new(&format!("sharers-{number}"), 0, "absent", topic_id);
        let streamer = StreamsMember::of(
            &format!("streams-{number}"),
            "member",
            &[Part::reading(&["target"])],
        );
        let codes = [
            offender.call(1, &consumer.with_rack_id(rack.clone()))?.error_code,
            offender.call(1, &sharer.heartbeat().with_rack_id(rack.clone()))?.error_code,
            offender.call(0, &streamer.next.with_rack_id(rack.clone()))?.error_code,
        ];
        ensure!(number < 100 || codes.iter().all(|it| [0, full.code()].contains(it)), "{codes:?}");
        Ok(if codes == [full.code(); 3] { full.code() } else { 0 })
    })
}

/// What these leave stays in memory, so the floods of connections come on top of all of it.
fn fill_with_state(scene: &mut Scene) -> Result<()> {
    let mut offender = scene.broker.client()?;
    let bulky = ClassicMember { metadata: vec![7; 100_000].into(), ..ClassicMember::of("bulky") };
    bulky.lead(&mut offender, &[7; 100_000])?;

    until_refused(30, ResponseError::ThrottlingQuotaExceeded, |round| {
        let ids = (0..10_000).map(|id| 1_000_000 + 10_000 * round as i64 + id);
        let batches = ids.map(|id| (id as i32 % 2, Batch::of(["x"]).producer(id, 0, 0).encode()));
        let reply = offender.call(9, &requests::produce("target", batches))?;
        Ok(reply.responses[0].partition_responses[9999].error_code)
    })?;
    scene.assert_holds("a flood of producer ids")?;

    flood_with_managed_groups(&mut offender)?;
    until_refused(5000, ResponseError::InvalidCommitOffsetSize, |number| {
        let mut commit = ClassicMember::of(&number.to_string()).commit("target", (0..200).zip(0..));
        let partitions = commit.topics[0].partitions.iter_mut();
        partitions.for_each(|it| it.committed_metadata = Some(text(&"m".repeat(1000))));
        Ok(offender.call(9, &commit)?.topics[0].partitions[0].error_code)
    })?;
    harness::Transactor::start(&mut offender, "any")?;
    until_refused(5000, ResponseError::PolicyViolation, |number| {
        let id = text(&format!("{number:<30000}")).into();
        let init = requests::init_producer_id().with_transactional_id(Some(id));
        Ok(offender.call(5, &init.with_transaction_timeout_ms(60_000))?.error_code)
    })?;
    scene.assert_holds("floods of groups and transactional ids")?;

    let opening =
        requests::fetch("target", (0..200).map(|index| (index, -5))).with_session_epoch(0);
    let mut sessions = (0..2000).map(|_| offender.call(12, &opening).map(|it| it.session_id));
    ensure!(sessions.any(|id| id.is_ok_and(|id| id == 0)), "sessions are limited");
    until_refused(20, ResponseError::PolicyViolation, |number| {
        let topic = requests::creatable(&format!("flood-{number}"), 1000, &[]);
        Ok(offender.call(7, &requests::create_topics([topic]))?.topics[0].error_code)
    })?;
    scene.assert_holds("floods of sessions and partitions")?;

    for partition in (2..200).cycle().take(320) {
        offender.produce("target", partition, &Batch::of([vec![7; 1_000_000]]))?;
    }
    scene.assert_holds("filling the cache")
}

#[test]
fn no_misbehaviour_takes_the_broker_past_its_budget() -> Result<()> {
    let mut scene = Scene::new()?;
    flood_with_endpoints(&mut scene)?;
    fill_with_state(&mut scene)?;
    scene.flood("idle connections", &[framed(3, &ApiVersionsRequest::default())?])?;

    let start = encode_request(12, 1, &ProduceRequest::default())?;
    let half_of = |size: i32| [&size.to_be_bytes()[..], &start, &[0; 40_000]].concat();
    scene.flood("half-sent frames", &[60_000, 60_000, 1 << 20, 15 << 20].map(half_of))?;

    let fetch = |partition| framed(12, &requests::fetch("target", [(partition, 0)]));
    scene.flood("unread records", &(2..200).map(fetch).collect::<Result<Vec<_>>>()?)?;

    let waiting = requests::fetch("flood-0", (0..20).map(|index| (index, 0)));
    scene.flood(
        "parked fetches",
        &[framed(12, &waiting.with_min_bytes(1).with_max_wait_ms(2000))?],
    )?;

    let mut describing = framed(5, &describe_groups(&["bulky"]))?;
    let last_byte = describing.split_off(describing.len() - 1);
    let stalled = scene.stall(std::iter::repeat(&describing))?;
    scene.assert_holds("requests that lack their last byte")?;
    stalled.iter().try_for_each(|mut stream| stream.write_all(&last_byte))?;
    scene.assert_holds("their last bytes at once, with the descriptions unread")?;
    scene.broker.stop()
}
