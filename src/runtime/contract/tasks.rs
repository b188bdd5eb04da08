use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, pending, select};
use futures::{FutureExt, StreamExt};

use super::chosen::host;
use super::chosen::task::{spawn, spawn_shard};
use super::chosen::time::{now, sleep_until};
use super::run;
use crate::runtime::yield_now;
use crate::types::ShardId;

pub async fn sleep(duration: Duration) {
    sleep_until(now() + duration).await;
}

/// Polls a future for a while, then drops it.
pub async fn stays_pending(future: impl Future) -> bool {
    matches!(select(pin!(future), pin!(sleep(Duration::from_millis(30)))).await, Either::Right(_))
}

#[test]
fn a_timer_is_never_early_and_a_dropped_one_holds_up_nothing() {
    run(async |_| {
        let (start, start_ms) = (now(), host::wall_clock_ms());
        assert!(sleep(Duration::from_millis(1)).now_or_never().is_none());
        assert!(stays_pending(sleep(Duration::from_secs(3600))).await);
        assert!(now() - start >= Duration::from_millis(30));
        assert!(host::wall_clock_ms() > start_ms);
        sleep_until(start).await;
        Ok(())
    });
}

#[test]
fn a_task_that_only_yields_starves_no_timer() {
    run(async |_| {
        let fired = Rc::new(Cell::new(false));
        let flag = fired.clone();
        spawn(sleep(Duration::from_millis(2)).map(move |()| flag.set(true)));
        while !fired.get() {
            yield_now().await;
        }
        Ok(())
    });
}

#[test]
fn a_new_task_does_not_run_inside_its_caller() {
    run(async |_| {
        let (sender, mut receiver) = oneshot::channel();
        spawn(async { sender.send(()).unwrap() });
        assert_eq!(receiver.try_recv()?, None);
        Ok(receiver.await?)
    });
}

#[test]
fn shards_wake_each_other() {
    run(async |_| {
        let (questions, mut inbox) = mpsc::unbounded::<(u32, oneshot::Sender<u32>)>();
        let doubler = spawn_shard(ShardId(host::core_count()), async move || {
            let mut answered = 0;
            while let Some((number, reply)) = inbox.next().await {
                reply.send(2 * number).unwrap();
                answered += 1;
            }
            Ok(answered)
        });
        for number in 0..2000 {
            let (reply, answer) = oneshot::channel();
            questions.unbounded_send((number, reply))?;
            assert_eq!(answer.await?, 2 * number);
        }
        drop(questions);
        assert_eq!(doubler.await?, 2000);
        Ok(())
    });
}

#[test]
fn a_shard_ends_with_its_main_and_hands_back_its_error() {
    run(async |_| {
        let shard = spawn_shard::<(), _>(ShardId(1), async || {
            spawn(pending());
            spawn(sleep(Duration::from_secs(3600)));
            yield_now().await;
            bail!("out of luck")
        });
        assert_eq!(shard.await.unwrap_err().to_string(), "out of luck");
        Ok(())
    });
}

#[test]
fn the_end_of_a_shard_drops_what_its_tasks_hold() {
    run(async |_| {
        let (held, released) = oneshot::channel::<()>();
        spawn_shard(ShardId(1), async || {
            spawn(pending().map(move |()| drop(held)));
            sleep(Duration::from_millis(1)).await;
            Ok(())
        })
        .await?;
        assert!(released.now_or_never().is_some_and(|message| message.is_err()));
        Ok(())
    });
}
