//! What `kafka-streams-groups` is asked, of Kafka and of Hotspool.

use std::net::SocketAddr;

use anyhow::Result;
use harness::classic::ClassicMember;
use harness::streams::{Part, StreamsMember};
use harness::{Batch, Client, Tools, wait_for};

use crate::transcript::Transcript;

const WHILE_MEMBERS_RUN: &str = "
kafka-groups --list --group-type streams => spending Streams streams
kafka-streams-groups --list => spending
kafka-streams-groups --list --state => waiting NotReady
kafka-streams-groups --list --state stable => spending Stable
kafka-streams-groups --describe --group spending => spending payments 0 2
kafka-streams-groups --describe --group spending --offsets --verbose => spending payments 0 1
kafka-streams-groups --describe --group spending --members => first process-first
kafka-streams-groups --describe --group spending --members --verbose => STANDBY: 0:[0]
kafka-streams-groups --describe --group spending --state --verbose => Stable
kafka-streams-groups --describe --group waiting --state => NotReady
kafka-streams-groups --describe --group unknown => GroupIdNotFoundException
kafka-streams-groups --reset-offsets --group spending --all-input-topics --to-earliest --execute => inactive
kafka-streams-groups --delete-offsets --group spending --input-topic payments => subscribed
kafka-streams-groups --delete --group spending => GroupNotEmptyException
";
const AFTERWARDS: &str = "
kafka-streams-groups --reset-offsets --group spending --input-topic payments --to-current --export --dry-run => payments,0,1
kafka-streams-groups --reset-offsets --group spending --input-topic payments --to-latest --execute => spending payments 0 3
kafka-streams-groups --describe --group spending --state => Empty
kafka-streams-groups --delete-offsets --group spending --input-topic payments => Successful
kafka-streams-groups --delete --group spending --delete-all-internal-topics => successful
kafka-streams-groups --list => waiting
";

pub fn add(transcript: &mut Transcript, tools: &mut Tools, address: SocketAddr) -> Result<()> {
    let client = &mut Client::connect(address)?;
    let settings = [
        ("streams.num.standby.replicas", "1"),
        ("streams.initial.rebalance.delay.ms", "0"),
        ("streams.assignment.interval.ms", "0"),
        ("streams.session.timeout.ms", "60000"),
    ];
    client.set_group("spending", &settings)?;
    client.set_group("waiting", &settings)?;
    client.create_topic("payments", 1, &[("retention.ms", "-1")])?;
    client.produce("payments", 0, &Batch::of(["a", "b", "c"]))?;
    // Kafka serves a new topic before its coordinator hears of it, and a member that joins in between
    // costs the group one more epoch. It has heard by the time that the next topic is served.
    client.create_topic("later", 1, &[])?;
    let parts = [Part::reading(&["payments"]).with_store("spending-totals-changelog")];
    let mut members = ["first", "second"].map(|id| StreamsMember::of("spending", id, &parts));
    for member in &mut members {
        wait_for("a task", || {
            let reply = member.beat(client)?;
            Ok(reply.active_tasks.into_iter().chain(reply.standby_tasks).flatten().next())
        })?;
    }
    let epoch = members[0].beat(client)?.member_epoch;
    let committer = ClassicMember::of("spending").with_id("first").in_generation(epoch);
    client.call(9, &committer.commit("payments", [(0, 1)]))?;
    let mut waiting = StreamsMember::of("waiting", "third", &[Part::reading(&["missing"])]);

    for script in [WHILE_MEMBERS_RUN, AFTERWARDS] {
        for line in script.trim().lines() {
            // Their sessions must outlast the tool on a crowded machine.
            let running = members.iter_mut().filter(|member| member.next.member_epoch > 0);
            running.chain([&mut waiting]).try_for_each(|member| member.beat(client).map(drop))?;
            transcript.add(tools, address, &[], line)?;
        }
        for member in members.iter_mut().filter(|member| member.next.member_epoch > 0) {
            *member = member.in_epoch(-1);
            member.beat(client)?;
        }
    }
    Ok(())
}
