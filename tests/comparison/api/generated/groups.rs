//! Members of both protocols that join, commit and leave, and an operator who deletes.

use harness::classic::{ClassicMember, describe_groups, subscription};
use harness::requests::{text, topic_name};
use kafka_protocol::messages::DeleteGroupsRequest;

use super::super::offset_delete::deletion;
use super::Draw;
use crate::suite::Consumer;

pub fn play(draw: &mut Draw) {
    let topics = ["orders", "refunds"].map(|name| draw.name(name));
    topics.iter().for_each(|topic| draw.session.create(topic, 3, &[]));
    let topics = [topics[0].as_str(), topics[1].as_str()];
    let [old, new, unused] = ["old", "new", "unused"].map(|name| draw.name(name));
    // It is alone and static, so that no join waits.
    let mut classic = ClassicMember::of(&old).instance("only");
    let newcomer = |id: &str, topics: &[&str]| {
        let mut consumer = Consumer::of(&new, id).topics(topics);
        consumer.next.server_assignor = Some(text("range"));
        if id == "static" { consumer.instance("static") } else { consumer }
    };
    let ids = ["one", "two", "static"];
    let mut consumers = ids.map(|id| newcomer(id, &topics));
    while draw.goes_on() {
        let (group, who) = (draw.any(&[&old, &new, &new, &unused]), draw.random.usize(..3));
        let subscribed = draw.any(&[&topics[..1], &topics[1..], &topics, &["missing"]]);
        let (id, consumer) = (ids[who], &mut consumers[who]);
        let drift = draw.mostly(0, &[-1, 1]);
        let generation = classic.in_generation(classic.generation + drift);
        let member = draw.mostly(generation, &[classic.with_id("stranger")]);
        match draw.random.u8(..24) {
            0..=6 => beat(draw, &format!("{id} goes on"), consumer),
            7 => {
                *consumer = newcomer(id, subscribed);
                beat(draw, &format!("{id} joins for {subscribed:?}"), consumer);
            }
            8 => {
                let names = subscribed.iter().copied().map(topic_name).collect();
                consumer.next.subscribed_topic_names = Some(names);
                beat(draw, &format!("{id} subscribes to {subscribed:?}"), consumer);
            }
            9 => {
                let (change, leaving) = (draw.any(&[-1, 1]), draw.any(&[None, Some(-1), Some(-2)]));
                let epoch = leaving.unwrap_or((consumer.next.member_epoch + change).max(1));
                let what = format!("{id} is off by {change}, or sends {leaving:?}");
                beat(draw, &what, &mut consumer.in_epoch(epoch));
                if leaving.is_some() {
                    *consumer = newcomer(id, subscribed);
                }
            }
            10 | 11 => {
                classic.id = draw.any(&[classic.id.clone(), text("")]);
                classic.metadata = subscription(subscribed);
                let reply = draw.ask(5, &format!("for {subscribed:?}"), &classic.join());
                if reply.error_code == 0 {
                    classic.learn(&reply);
                }
            }
            12 | 13 => drop(draw.ask(3, "syncing", &member.sync(&[(&classic, b"all")]))),
            14 => drop(draw.ask(3, "beating", &member.heartbeat())),
            15 => drop(draw.ask(3, "leaving", &member.leave())),
            16..=19 => {
                let epoch = consumer.next.member_epoch + drift;
                let as_consumer = ClassicMember::of(&new).with_id(id).in_generation(epoch);
                let (what, sender) = draw.any(&[
                    ("the classic member", member),
                    (id, as_consumer),
                    ("an outsider", ClassicMember::of(group)),
                ]);
                let offset = (draw.mostly(who as i32, &[-1, 3]), draw.random.i64(-1..100));
                let request = sender.commit(subscribed[0], [offset]);
                let what = format!("{what}, off by {drift}, for {}", subscribed[0]);
                draw.ask_within(7..=9, &what, &request);
            }
            20 => {
                let request = deletion(&ClassicMember::of(group), &[(subscribed[0], &[0, 1])]);
                draw.ask(0, &format!("{} of {group}", subscribed[0]), &request);
            }
            21 => {
                let ids = vec![text(group).into()];
                draw.ask(0, group, &DeleteGroupsRequest::default().with_groups_names(ids));
            }
            22 => draw.session.read_offsets(&draw.label(group), &ClassicMember::of(group)),
            _ => {
                draw.ask(0, group, &describe_groups(&[group]));
                draw.session.describe_consumers(&draw.label(group), group);
            }
        }
    }
}

fn beat(draw: &mut Draw, what: &str, consumer: &mut Consumer) {
    draw.session.beat(&draw.label(what), consumer);
}
