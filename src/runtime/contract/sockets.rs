use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::BytesMut;
use futures::FutureExt;
use futures::future::{join, try_join};

use super::chosen::fs::File;
use super::chosen::net::{Listener, Socket, resolve};
use super::chosen::task::spawn_shard;
use super::run;
use super::tasks::{sleep, stays_pending};
use crate::runtime::contract::noise;
use crate::runtime::fs::{Flush, Mode};
use crate::runtime::{BLOCK_BYTES, ChunkPool};
use crate::types::ShardId;

/// More than the buffers of a connection hold.
const LARGE_BYTES: usize = 6 << 20;

async fn listen() -> io::Result<Listener> {
    Listener::bind(resolve("localhost", 0).await?, Some(64 << 10), None)
}

/// The client's end and the server's.
async fn connection() -> io::Result<(Socket, Socket)> {
    let listener = listen().await?;
    try_join(Socket::connect(listener.local_address()?), listener.accept()).await
}

async fn receive_exactly(socket: &Socket, length: usize) -> io::Result<BytesMut> {
    let mut buffer = BytesMut::with_capacity(length);
    while buffer.len() < length {
        buffer = socket.receive(buffer).await?;
    }
    Ok(buffer)
}

#[test]
fn bytes_arrive_in_order_and_then_the_end() {
    run(async |_| {
        let (client, server) = connection().await?;
        assert!(server.peer_address()?.ip().is_loopback());
        let echo = spawn_shard(ShardId(1), async move || {
            let request = receive_exactly(&server, 5).await?.freeze();
            Ok(server.send(vec![request.clone(), "".into(), request]).await?)
        });
        client.send(vec!["hello".into()]).await?;
        echo.await?;
        assert_eq!(receive_exactly(&client, 10).await?, "hellohello");
        assert_eq!(receive_exactly(&client, 1).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        Ok(())
    });
}

#[test]
fn a_large_buffer_waits_for_bytes_and_sees_the_end() {
    run(async |_| {
        let (client, server) = connection().await?;
        let mut receiving = server.receive(BytesMut::with_capacity(1 << 20)).boxed_local();
        assert!(stays_pending(&mut receiving).await);
        client.send(vec!["a".into()]).await?;
        let buffer = receiving.await?;
        assert_eq!(buffer, "a");

        let sending = client.send(vec![noise(20_000)]);
        assert!(try_join(sending, receive_exactly(&server, 20_000)).await?.1 == noise(20_000));

        server.expect_bytes(30_000);
        let mut receiving = server.receive(buffer).boxed_local();
        assert!(stays_pending(&mut receiving).await);
        client.send(vec!["b".into()]).await?;
        drop(client);
        let buffer = receiving.await?;
        assert_eq!(buffer, "ab");
        assert_eq!(server.receive(buffer).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        Ok(())
    });
}

#[test]
fn a_dropped_listener_frees_its_port_at_once() {
    run(async |_| {
        let listener = listen().await?;
        let address = listener.local_address()?;
        assert!(stays_pending(listener.accept()).await);
        drop(listener);
        Listener::bind(address, None, None)?;
        Ok(())
    });
}

#[test]
fn a_slow_reader_holds_up_the_sender_and_gets_everything() {
    run(async |directory| {
        let bytes = noise(LARGE_BYTES);
        let file = File::open(&directory.join("file"), Mode::Write).await?;
        file.write_at(0, vec![bytes.clone()], Flush::No).await?;

        for from_file in [false, true] {
            // A new one, since the kernel grows the buffer of a connection that has been read fast.
            let (client, server) = connection().await?;
            let pieces = bytes.chunks(3000).map(|piece| bytes.slice_ref(piece)).collect();
            let (mut sending, expected) = match from_file {
                true => (server.send_file(&file, 7..LARGE_BYTES as u64).boxed_local(), &bytes[7..]),
                false => (server.send(pieces).boxed_local(), &bytes[..]),
            };
            assert!(stays_pending(&mut sending).await);
            let (_, received) = try_join(sending, receive_exactly(&client, expected.len())).await?;
            assert!(received == expected);
        }
        Ok(())
    });
}

#[test]
fn sending_past_the_end_of_a_file_fails_and_taints_no_later_send() {
    run(async |directory| {
        let file = File::open(&directory.join("file"), Mode::Write).await?;
        file.write_at(0, vec![noise(LARGE_BYTES), "last".into()], Flush::No).await?;
        let size = file.size()?;
        let (_idle, abandoned) = connection().await?;
        let past_the_end = abandoned.send_file(&file, size - 1..size + 1).await;
        assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert!(stays_pending(abandoned.send_file(&file, 0..size)).await);

        let (client, server) = connection().await?;
        server.send_file(&file, size - 4..size).await?;
        assert_eq!(receive_exactly(&client, 4).await?, "last");
        Ok(())
    });
}

#[test]
fn what_has_been_sent_outlasts_a_cut_of_its_file() {
    run(async |directory| {
        const CUT: usize = LARGE_BYTES / 2 + BLOCK_BYTES;
        let (path, bytes) = (directory.join("file"), noise(LARGE_BYTES));
        let mut chunk = ChunkPool::new(LARGE_BYTES, 1)?.take();
        chunk.append(&bytes);
        let writer = File::open(&path, Mode::DirectWrite).await?;
        writer.write_at(0, vec![chunk.share(0..LARGE_BYTES)], Flush::Yes).await?;
        // Reading in order has the kernel cache it in large folios.
        let reader = File::open(&path, Mode::Read).await?;
        for position in (0..LARGE_BYTES).step_by(64 << 10) {
            reader.read_at(position as u64, 64 << 10).await?;
        }

        let (client, server) = connection().await?;
        let sent = CUT - 100..CUT + 100;
        server.send_file(&reader, sent.start as u64..sent.end as u64).await?;
        writer.cut_sparing_sockets(CUT as u64).await?;
        assert_eq!(writer.size()?, CUT as u64);
        assert_eq!(receive_exactly(&client, sent.len()).await?, bytes[sent]);
        Ok(())
    });
}

#[test]
fn shutting_down_fails_whatever_waits() {
    run(async |directory| {
        let file = File::open(&directory.join("file"), Mode::Write).await?;
        file.set_size(LARGE_BYTES as u64).await?;
        for from_file in [false, true] {
            let (_idle, server) = connection().await?;
            let sending = match from_file {
                true => server.send_file(&file, 0..LARGE_BYTES as u64).boxed_local(),
                false => server.send(vec![noise(LARGE_BYTES)]).boxed_local(),
            };
            let mut waiting = join(sending, receive_exactly(&server, 1)).boxed_local();
            assert!(stays_pending(&mut waiting).await);
            server.shut_down();
            let (sent, received) = waiting.await;
            assert!(sent.is_err() && received.is_err());
        }
        Ok(())
    });
}

#[test]
fn a_hang_up_is_noticed_before_the_last_bytes_are_received() {
    run(async |_| {
        let (client, server) = connection().await?;
        let mut hung_up = server.hung_up().boxed_local();
        assert!(stays_pending(&mut hung_up).await);
        client.send(vec!["last".into()]).await?;
        assert!(stays_pending(&mut hung_up).await);
        drop(client);
        hung_up.await;
        assert_eq!(receive_exactly(&server, 4).await?, "last");
        Ok(())
    });
}

#[test]
fn a_socket_closes_although_a_receive_was_dropped() {
    run(async |_| {
        let (client, server) = connection().await?;
        assert!(stays_pending(receive_exactly(&server, 1)).await);
        drop(server);
        assert!(receive_exactly(&client, 1).await.is_err());
        while client.send(vec!["anyone?".into()]).await.is_ok() {
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    });
}

#[test]
fn a_port_has_one_listener_until_that_is_dropped() {
    run(async |_| {
        let listener = listen().await?;
        let address = listener.local_address()?;
        let second = Listener::bind(address, None, None);
        assert_eq!(second.err().map(|error| error.kind()), Some(ErrorKind::AddrInUse));

        assert!(stays_pending(listener.accept()).await);
        drop(listener);
        sleep(Duration::from_millis(1)).await;
        while Socket::connect(address).await.err().map(|error| error.kind())
            != Some(ErrorKind::ConnectionRefused)
        {
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    });
}
