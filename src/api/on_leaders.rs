//! Asking a question of each of a request's partitions, on the shard that owns it.

use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;

use crate::protocol::TopicKey;
use crate::replication::Replica;
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::types::PartitionId;

/// How often a question follows a partition to another shard.
const MOST_HOPS: usize = 4;

/// The answers come in the order of the questions. An error in place of a question is its answer.
pub async fn ask<'a, Question, Answer, F>(
    shard: &Rc<Shard>,
    questions: impl Iterator<Item = (&'a TopicName, i32, Result<Question, ResponseError>)>,
    answer: fn(Rc<Replica>, Question) -> F,
) -> impl Iterator<Item = Result<Answer, ResponseError>>
where
    Question: Clone + Send + 'static,
    Answer: Send + 'static,
    F: Future<Output = Result<Answer, ResponseError>> + 'static,
{
    let (mut answers, mut sorted) = (Vec::new(), PerShard::default());
    for (place, (topic, index, question)) in questions.enumerate() {
        let located = || shard.locate(&TopicKey::Name(topic.0.clone()), index);
        match question.and_then(|question| Ok((question, located()?))) {
            Ok((question, (partition, owner))) => {
                sorted.push(owner, (place, partition, question), 0)
            }
            Err(error) => answers.push((place, Err(error))),
        }
    }
    let asked = sorted.send(shard, async move |shard: Rc<Shard>, questions: Vec<_>| {
        let mut answers = Vec::with_capacity(questions.len());
        for (place, partition, question) in questions {
            answers.push((place, ask_owner(&shard, partition, question, answer).await));

            if answers.len().is_multiple_of(64) {
                runtime::yield_now().await;
            }
        }
        answers
    });
    answers.extend(asked.await);
    answers.sort_unstable_by_key(|(place, _)| *place);
    answers.into_iter().map(|(_, answer)| answer)
}

/// The partition may leave this shard before the question comes, or while it is being answered.
async fn ask_owner<Question, Answer, F>(
    shard: &Rc<Shard>,
    partition: PartitionId,
    question: Question,
    answer: fn(Rc<Replica>, Question) -> F,
) -> Result<Answer, ResponseError>
where
    Question: Clone + Send + 'static,
    Answer: Send + 'static,
    F: Future<Output = Result<Answer, ResponseError>> + 'static,
{
    let mut owner = shard.id;
    for _ in 0..=MOST_HOPS {
        let question = question.clone();
        let asking = shard.call(owner, async move |shard: Rc<Shard>| {
            let outcome = async { answer(shard.replica(partition)?, question).await }.await;
            match outcome {
                Err(ResponseError::NotLeaderOrFollower) => {
                    (shard.next_owner(partition).await, outcome)
                }
                _ => (None, outcome),
            }
        });
        match asking.await {
            (Some(next), _) => owner = next,
            (None, outcome) => return outcome,
        }
    }
    Err(ResponseError::NotLeaderOrFollower)
}
