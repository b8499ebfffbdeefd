//! One table of what a stream must do, for `kemtls-tokio` and `kemtls-blocking` alike.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use kemtls_core::{Alert, Connection, ConnectionOptions, Error, Misuse, Side};
use kemtls_tokio::{Acceptor, Connector};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use crate::modes::{Scenario, scenario, scenarios};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

enum End {
    Tokio(kemtls_tokio::Stream<tokio::net::TcpStream>),
    Blocking(kemtls_blocking::Stream<TcpStream>),
}

type Open = fn(&Scenario, Side, TcpStream) -> End;

fn open_tokio(scenario: &Scenario, side: Side, socket: TcpStream) -> End {
    let _runtime = RUNTIME.enter();
    socket.set_nonblocking(true).unwrap();
    let socket = tokio::net::TcpStream::from_std(socket).unwrap();
    let (options, patience) = (
        ConnectionOptions::new().early_data(scenario.early_data),
        Duration::MAX,
    );
    End::Tokio(match side {
        Side::Client => Connector::new(scenario.ready_client().build().unwrap())
            .timeout(patience)
            .start("localhost".try_into().unwrap(), socket, options)
            .unwrap(),
        Side::Server => Acceptor::new(scenario.server.clone().build().unwrap())
            .timeout(patience)
            .start(socket, options),
    })
}

fn open_blocking(scenario: &Scenario, side: Side, socket: TcpStream) -> End {
    let options = ConnectionOptions::new().early_data(scenario.early_data);
    let connection = match side {
        Side::Client => {
            let (config, name) = (
                scenario.ready_client().build().unwrap(),
                "localhost".try_into(),
            );
            Connection::client(&config, name.unwrap(), options, SystemTime::now()).unwrap()
        }
        Side::Server => Connection::server(&scenario.server.clone().build().unwrap(), options),
    };
    End::Blocking(kemtls_blocking::Stream::new(connection, socket))
}

/// Makes the same call on either kind of stream.
macro_rules! call {
    ($end:expr, $method:ident($($argument:expr),*)) => { call!($end, $method | $method($($argument),*)) };
    ($end:expr, $tokio:ident | $blocking:ident($($argument:expr),*)) => {
        match &mut $end {
            End::Tokio(stream) => RUNTIME.block_on(stream.$tokio($($argument),*)),
            End::Blocking(stream) => {
                // The tokio stream lingers by itself.
                let result = stream.$blocking($($argument),*);
                stream.linger();
                result
            }
        }
    };
}

impl End {
    fn deny(mut self) {
        match &mut self {
            Self::Tokio(stream) => RUNTIME.block_on(stream.deny()),
            Self::Blocking(stream) => {
                stream.deny().unwrap();
                stream.linger();
            }
        }
    }

    fn read_all(&mut self) -> (Vec<u8>, io::Result<usize>) {
        let mut data = Vec::new();
        let result = call!(*self, read_to_end(&mut data));
        (data, result)
    }
}

fn run(open: Open, scenario: &Scenario, client: impl FnOnce(End), server: impl FnOnce(End) + Send) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = open(scenario, Side::Server, listener.accept().unwrap().0);
    std::thread::scope(|scope| {
        scope.spawn(|| server(far));
        client(open(scenario, Side::Client, near));
    });
}

#[track_caller]
fn assert_fails<T>(result: io::Result<T>, kind: ErrorKind, cause: impl Into<Error>) {
    let error = result.err().expect("it fails");
    let found = error.get_ref().and_then(|inner| inner.downcast_ref());
    assert_eq!(
        (error.kind(), found),
        (kind, Some(&cause.into())),
        "{error}"
    );
}

macro_rules! table {
    ($($case:ident,)*) => {
        mod over_tokio {
            $(#[test] fn $case() { super::$case(super::open_tokio) })*
        }
        mod blocking {
            $(#[test] fn $case() { super::$case(super::open_blocking) })*
        }
    };
}

table! {
    a_reply_follows_a_half_close_in_every_mode,
    a_cut_is_an_error_after_the_data_before_it,
    accepted_early_data_has_its_own_call_and_cannot_be_overlooked,
    a_denied_peer_is_told_and_every_later_call_says_so,
    a_peer_that_only_writes_learns_of_the_alert,
    a_refused_client_that_is_still_sending_reads_the_alert,
}

fn a_reply_follows_a_half_close_in_every_mode(open: Open) {
    let request: Vec<u8> = (0..50_000u32).flat_map(u32::to_le_bytes).collect();
    for scenario in scenarios() {
        let client = |mut end: End| {
            call!(end, write_all(&request)).unwrap();
            call!(end, shutdown | close()).unwrap();
            assert_fails(
                call!(end, write(b"late")),
                ErrorKind::BrokenPipe,
                Misuse::Closed,
            );
            let (reply, ended) = end.read_all();
            assert!(ended.is_ok() && reply == [scenario.early_data, &request].concat());
        };
        run(open, &scenario, client, |mut end| {
            let mut reply = Vec::new();
            while let Some(early) = call!(end, read_early_data()).unwrap() {
                reply.extend(early);
            }
            reply.extend(end.read_all().0);
            call!(end, write_all(&reply)).unwrap();
            call!(end, shutdown | close()).unwrap();
        });
    }
}

fn a_cut_is_an_error_after_the_data_before_it(open: Open) {
    let client = |mut end: End| {
        let (data, ended) = end.read_all();
        assert_eq!(data, b"part");
        assert_fails(ended, ErrorKind::UnexpectedEof, Error::Truncated);
    };
    run(open, &scenario("full"), client, |mut end| {
        call!(end, write_all(b"part")).unwrap()
    });
}

fn accepted_early_data_has_its_own_call_and_cannot_be_overlooked(open: Open) {
    let client = |mut end: End| {
        call!(end, write_all(b"late")).unwrap();
        call!(end, shutdown | close()).unwrap();
    };
    run(open, &scenario("PDK, mutual, 0-RTT"), client, |mut end| {
        assert_fails(
            end.read_all().1,
            ErrorKind::InvalidInput,
            Misuse::EarlyDataUnread,
        );
        assert_eq!(call!(end, read_early_data()).unwrap().unwrap(), b"early");
        assert_eq!(call!(end, read_early_data()).unwrap(), None);
        assert_eq!(end.read_all().0, b"late");
    });
}

fn confirm_and_deny(mut end: End) {
    call!(end, confirmed | confirm()).unwrap();
    end.deny();
}

const DENIED: Error = Error::AlertReceived(Alert::ACCESS_DENIED);

fn a_denied_peer_is_told_and_every_later_call_says_so(open: Open) {
    let client = |mut end: End| {
        assert_fails(end.read_all().1, ErrorKind::InvalidData, DENIED);
        assert_fails(call!(end, write(b"x")), ErrorKind::InvalidData, DENIED);
        assert_fails(
            call!(end, shutdown | close()),
            ErrorKind::InvalidData,
            DENIED,
        );
    };
    run(open, &scenario("full"), client, confirm_and_deny);
}

fn a_peer_that_only_writes_learns_of_the_alert(open: Open) {
    let client = |mut end: End| {
        let refused = std::iter::repeat_with(|| {
            std::thread::sleep(Duration::from_millis(10));
            call!(end, write(b"x"))
        });
        assert_fails(
            refused.take(6000).find(Result::is_err).unwrap(),
            ErrorKind::InvalidData,
            DENIED,
        );
    };
    run(open, &scenario("PDK"), client, confirm_and_deny);
}

fn a_refused_client_that_is_still_sending_reads_the_alert(open: Open) {
    let mut strict = scenario("full");
    let verifier = kemtls_tests::pki::Pki::default().verifier();
    strict.server = strict.server.require_client_certificate(verifier);
    let client = |mut end: End| {
        let heard = call!(end, write_all(&vec![0; 8 << 20])).and_then(|()| end.read_all().1);
        assert_fails(
            heard,
            ErrorKind::InvalidData,
            Error::AlertReceived(Alert::CERTIFICATE_REQUIRED),
        );
    };
    run(open, &strict, client, |mut end| {
        assert_fails(
            call!(end, confirmed | confirm()),
            ErrorKind::InvalidData,
            Error::CertificateRequired,
        );
    });
}
