use harness::requests::{text, topic_name};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};

use crate::suite::Session;

crate::scenarios![one_directory];

pub fn request(directories: &[(&str, &str, &[i32])]) -> AlterReplicaLogDirsRequest {
    let directories = directories.iter().map(|(path, topic, partitions)| {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(partitions.to_vec());
        AlterReplicaLogDir::default().with_path(text(path)).with_topics(vec![topic])
    });
    AlterReplicaLogDirsRequest::default().with_dirs(directories.collect())
}

fn one_directory(session: &mut Session) {
    session.create("orders", 2, &[]);
    let everything = DescribeLogDirsRequest::default().with_topics(None);
    let own = session.ask("before", &everything).results[0].log_dir.to_string();
    let (with_slash, too_long) = (format!("{own}/"), "x".repeat(250));
    for (label, directories) in [
        ("nothing", &[][..]),
        ("no partitions", &[(&*own, "orders", &[][..])]),
        ("where it is", &[(&own, "orders", &[0, 0])]),
        ("a trailing slash", &[(&with_slash, "orders", &[0])]),
        ("an unknown directory", &[("/elsewhere", "orders", &[1])]),
        ("a relative path", &[("data", "orders", &[1])]),
        ("two directories", &[("/elsewhere", "orders", &[0]), (&own, "orders", &[0])]),
        ("an unknown partition", &[(&own, "orders", &[9])]),
        ("a negative partition", &[(&own, "orders", &[-1])]),
        ("an unknown topic", &[(&own, "missing", &[0])]),
        ("an unknown topic and directory", &[("/elsewhere", "missing", &[0])]),
        ("a name that is too long", &[(&own, &too_long, &[0])]),
    ] {
        session.ask_at_each(label, &request(directories));
    }
    session.ask("after", &everything);
}
