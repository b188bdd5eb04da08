//! Clients that stall, never read or ask for too much hold up no other.

use super::*;

#[test]
fn clients_that_announce_large_frames_and_stall_hold_up_nobody() {
    let mut scene = Scene::new();
    let start = payload(12, &ProduceRequest::default());
    let mut stalled = Vec::new();
    // Together far more than the broker's memory, with small ones to fill any gap.
    for size in [15_i32 << 20, 10 << 20, 1 << 20, 100 << 10] {
        for _ in 0..30 {
            let mut offender = scene.broker.client().unwrap();
            offender.send_raw(&[&size.to_be_bytes()[..], &start].concat()).unwrap();
            stalled.push(offender);
        }
        scene.assert_bystander_is_served();
    }
}

#[test]
fn clients_that_never_read_their_replies_hold_up_nobody() {
    let mut scene = Scene::new();
    scene.bystander.produce("target", 0, &Batch::of([vec![7; 1_000_000]])).unwrap();
    let fetch = frame(&payload(12, &requests::fetch("target", [(0, 0)])));
    let topic =
        DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text("target"));
    let topics = vec![topic.with_configuration_keys(None); 100];
    let describe = frame(&payload(4, &DescribeConfigsRequest::default().with_resources(topics)));
    let mut deaf = Vec::new();
    for request in [&fetch, &describe].repeat(4) {
        let offender = scene.broker.client().unwrap();
        offender.set_timeout(Duration::from_millis(200)).unwrap();
        // The write ends early once the broker stops reading, as it should.
        let _ = offender.stream().write(&request.repeat(2000));
        deaf.push(offender);
    }
    // More than the tail cache holds, while the unsent replies still refer to it.
    (0..1500).for_each(|_| scene.assert_bystander_is_served());
    assert!(scene.broker.peak_memory_bytes().unwrap() < 512 << 20);
}

#[test]
fn consumers_stalled_at_different_places_cannot_pin_the_whole_log() {
    let mut scene = Scene::new();
    let mut stalled = Vec::new();
    for round in 0..16 {
        for _ in 0..40 {
            scene.bystander.produce("target", 0, &Batch::of([vec![7; 1_000_000]])).unwrap();
        }
        let mut fetch = requests::fetch("target", [(0, 40 * round)]).with_max_bytes(i32::MAX);
        fetch.topics[0].partitions[0].partition_max_bytes = i32::MAX;
        let mut offender = scene.broker.client().unwrap();
        offender.send(12, &fetch).unwrap();
        stalled.push(offender);
        scene.assert_bystander_is_served();
    }
    assert!(scene.broker.peak_memory_bytes().unwrap() < 384 << 20);
}

#[test]
fn a_producer_that_never_reads_takes_no_memory_for_its_next_request() {
    let mut scene = Scene::new();
    let unknown = (1..=50_000).map(|partition| (partition, Bytes::new()));
    let produce = frame(&payload(9, &requests::produce("target", unknown)));
    let large = frame(&[payload(12, &MetadataRequest::default()), vec![0; 15 << 20]].concat());
    let offender = scene.broker.client().unwrap();
    offender.set_timeout(Duration::from_secs(1)).unwrap();
    // The write ends early once the broker stops reading, as it should.
    let _ = offender.stream().write(&[produce.repeat(6), large].concat());

    let names = (0..10_000).map(|number| Some(topic_name(&format!("unknown-{number}"))));
    let topics = names.map(|name| MetadataRequestTopic::default().with_name(name)).collect();
    let request =
        MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
    assert_eq!(scene.bystander.call(12, &request).unwrap().topics.len(), 10_000);
    scene.assert_bystander_is_served();
}

#[test]
fn a_flood_of_producer_ids_locks_no_one_out_of_other_partitions() {
    let mut scene = Scene::new();
    let mut offender = scene.broker.client().unwrap();
    let is_refused = |round: i64| {
        let ids = round * 10_000..(round + 1) * 10_000;
        let batches = ids.map(|id| (0, Batch::of(["x"]).producer(1_000_000 + id, 0, 0).encode()));
        let reply = offender.call(9, &requests::produce("target", batches)).unwrap();
        let last = reply.responses[0].partition_responses.last().unwrap();
        last.error_code == ResponseError::ThrottlingQuotaExceeded.code()
    };
    assert!((0..30).any(is_refused), "the producers of a shard are limited");
    scene.bystander.create_topic("other", 1, &[]).unwrap();
    let id = scene.bystander.producer_id().unwrap();
    assert_eq!(
        scene.bystander.produce("other", 0, &Batch::of(["y"]).producer(id, 0, 0)).unwrap(),
        0
    );
}

#[test]
fn what_no_record_of_a_group_can_hold_is_refused() {
    let mut scene = Scene::new();
    let (client, long) = (&mut scene.bystander, "x".repeat(40_000));
    let (member, of_long_group) = (ClassicMember::of("readers"), ClassicMember::of(&long));
    client.await_group("readers", |_| true).unwrap();
    for (member, error) in [
        (of_long_group.clone(), ResponseError::InvalidGroupId),
        (member.clone().instance(&long), ResponseError::InvalidRequest),
        (ClassicMember { protocols: vec!["range"; 101], ..member }, ResponseError::InvalidRequest),
    ] {
        assert_eq!(client.call(9, &member.join()).unwrap().error_code, error.code());
    }
    let reply = client.call(9, &of_long_group.commit("target", [(0, 1)])).unwrap();
    assert_eq!(reply.topics[0].partitions[0].error_code, ResponseError::InvalidGroupId.code());
    let reply = client.call(5, &describe_groups(&["readers"; 1000])).unwrap();
    assert_eq!(reply.groups.len(), 1, "repeats would multiply the reply");
}

#[test]
fn joins_that_wait_keep_no_other_request_out() {
    let mut scene = Scene::new();
    scene.bystander.await_group("readers", |_| true).unwrap();
    ClassicMember::of("readers").lead(&mut scene.bystander, b"all").unwrap();
    // Together they exceed the shard's memory for requests.
    let bulky = ClassicMember { metadata: vec![0; 1 << 20].into(), ..ClassicMember::of("readers") };
    let mut waiting = [(); 6].map(|()| scene.broker.client().unwrap());
    waiting.iter_mut().for_each(|client| client.send(3, &bulky.join()).unwrap());
    scene.bystander.await_group("readers", |group| group.members.len() == 7).unwrap();
    scene.assert_bystander_is_served();
}
