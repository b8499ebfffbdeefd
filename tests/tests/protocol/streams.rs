//! What only `kemtls-tokio` has: deadlines, tasks, and sending while it reads.

use std::io::ErrorKind;
use std::time::Duration;

use kemtls_core::{ConnectionOptions, OfferStatus, Standing};
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tokio::{Acceptor, Connector, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep, timeout};

use crate::modes::{Scenario, scenarios};

fn name() -> kem_certs::pki_types::ServerName<'static> {
    "localhost".try_into().unwrap()
}

fn ends(scenario: &Scenario) -> (Connector, Acceptor) {
    let connector = Connector::new(scenario.ready_client().build().unwrap());
    (
        connector,
        Acceptor::new(scenario.server.clone().build().unwrap()),
    )
}

async fn connected(capacity: usize) -> (Stream<DuplexStream>, Stream<DuplexStream>) {
    let ((connector, acceptor), (near, far)) = (ends(&scenarios()[0]), duplex(capacity));
    let connector = connector.wait_for_confirmation(true);
    tokio::try_join!(connector.connect(name(), near), acceptor.accept(far)).unwrap()
}

/// With the clock paused, a deadlock shows at once as a timeout.
#[tokio::test(start_paused = true)]
async fn a_request_needs_no_flush_over_a_tiny_pipe_in_any_mode() {
    for scenario in scenarios() {
        let ((connector, acceptor), (near, far)) = (ends(&scenario), duplex(64));
        let server = tokio::spawn(async move {
            let mut stream = acceptor.accept(far).await.unwrap();
            let mut request = vec![0; 5000];
            stream.read_exact(&mut request).await.unwrap();
            stream.write_all(&request).await.unwrap();
            stream.read(&mut request).await.unwrap()
        });
        let exchange = async {
            let mut stream = connector.connect(name(), near).await.unwrap();
            let mut reply = vec![0; 5000];
            stream.write_all(&[7; 5000]).await.unwrap();
            stream.read_exact(&mut reply).await.unwrap();
            assert_eq!(
                (reply, stream.connection().summary().mode()),
                (vec![7; 5000], Some(scenario.mode))
            );
            stream.shutdown().await.unwrap();
            assert_eq!(server.await.unwrap(), 0);
        };
        timeout(Duration::from_secs(5), exchange)
            .await
            .expect(scenario.name);
    }
}

#[tokio::test(start_paused = true)]
async fn declined_early_records_do_not_deadlock_a_tiny_pipe() {
    let (pki, (near, far)) = (Pki::default(), duplex(64));
    let client = pki
        .trusting()
        .key_store(stored(Standing::Hint, &pki.server("ML-KEM-512")));
    let options = ConnectionOptions::new().early_data([7; 10_000]);
    let mut client = Connector::new(client.build().unwrap())
        .start(name(), near, options)
        .unwrap();
    let acceptor = Acceptor::new(serving(&pki.server("ML-KEM-512")).build().unwrap());
    let (_, mut server) = tokio::try_join!(client.confirmed(), acceptor.accept(far)).unwrap();
    assert_eq!(
        client.connection().summary().early_data(),
        OfferStatus::Declined
    );
    assert_eq!(server.read_early_data().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn connect_returns_before_the_finished_of_the_server_but_shutdown_does_not() {
    let ((connector, acceptor), (near, far)) = (ends(&scenarios()[0]), duplex(1 << 16));
    let mut server = acceptor.start(far, ConnectionOptions::new());
    let mut client = tokio::select! {
        biased;
        client = connector.connect(name(), near) => client.unwrap(),
        _ = server.confirmed() => panic!("the client came first"),
    };
    assert!(!client.connection().is_confirmed());
    assert_eq!(
        client.shutdown().await.unwrap_err().kind(),
        ErrorKind::TimedOut
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_comes_late_to_a_finished_handshake_does_not_time_out() {
    let ((connector, acceptor), (near, far)) = (ends(&scenarios()[0]), duplex(1 << 16));
    let (mut client, mut server) =
        tokio::try_join!(connector.connect(name(), near), acceptor.accept(far)).unwrap();
    sleep(Duration::from_secs(60)).await;
    let later = async {
        sleep(Duration::from_secs(60)).await;
        server.write_u8(7).await
    };
    assert_eq!(tokio::try_join!(client.read_u8(), later).unwrap().0, 7);
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_is_dropped_at_the_deadline_while_others_connect() {
    let ((connector, acceptor), (_silent, waiting)) = (ends(&scenarios()[0]), duplex(1 << 16));
    let (started, patient) = (Instant::now(), acceptor.clone());
    let dropped = tokio::spawn(async move { patient.accept(waiting).await.unwrap_err() });
    let (near, far) = duplex(1 << 16);
    tokio::try_join!(connector.connect(name(), near), acceptor.accept(far)).unwrap();
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert_eq!(dropped.await.unwrap().kind(), ErrorKind::TimedOut);
    assert_eq!(started.elapsed(), Duration::from_secs(10));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn halves_in_two_tasks_lose_no_wake_up() {
    let (client, server) = connected(1000).await;
    let data: Vec<u8> = (0..2_000_000u32).map(|index| (index % 251) as u8).collect();
    let mut tasks = tokio::task::JoinSet::new();
    for (mut reader, mut writer) in [tokio::io::split(client), tokio::io::split(server)] {
        let (sent, expected) = (data.clone(), data.clone());
        tasks.spawn(async move {
            writer.write_all(&sent).await.unwrap();
            writer.shutdown().await.unwrap();
        });
        tasks.spawn(async move {
            let mut received = Vec::new();
            reader.read_to_end(&mut received).await.unwrap();
            assert!(received == expected);
        });
    }
    timeout(Duration::from_secs(120), tasks.join_all())
        .await
        .unwrap();
}

/// The server sends its first flight and then does nothing, as an impostor without the key could.
async fn facing_an_impostor(
    client: kemtls_core::ClientConfigBuilder,
    server: kemtls_core::ServerConfigBuilder,
) -> std::io::Result<()> {
    let (near, mut far) = duplex(1 << 16);
    let mut stream =
        Connector::new(client.build().unwrap()).start(name(), near, ConnectionOptions::new())?;
    stream.flush().await?;
    let mut impostor =
        kemtls_core::Connection::server(&server.build().unwrap(), ConnectionOptions::new());
    let mut hello = Vec::with_capacity(1 << 16);
    far.read_buf(&mut hello).await?;
    impostor
        .receive(&hello, std::time::SystemTime::now())
        .unwrap();
    far.write_all(impostor.output()).await?;
    stream.write_all(b"request").await?;
    let stalled = stream.write_all(&vec![0; 1 << 20]).await.unwrap_err();
    let again = stream.write_all(b"more").await.unwrap_err();
    assert_eq!([stalled.kind(), again.kind()], [ErrorKind::TimedOut; 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_a_client_that_only_writes() {
    let pki = Pki::default();
    facing_an_impostor(pki.trusting(), serving(&pki.server("ML-KEM-512")))
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_stored_key_is_declined_writes_nothing_before_confirmation() {
    let pki = Pki::default();
    let client = pki
        .trusting()
        .key_store(stored(Standing::Hint, &pki.server("ML-KEM-512")));
    let error = facing_an_impostor(client, serving(&pki.server("ML-KEM-512")))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}
