//! A client and a server, driven in memory on a simulated clock.

use std::time::SystemTime;

use kemtls_core::{
    Alert, ClientConfig, ClientConfigBuilder, Connection, ConnectionOptions, Error, Mode,
    ServerConfigBuilder, Side,
};

/// The two ends of a connection.
#[derive(Debug)]
pub struct Pair {
    /// The client.
    pub client: Connection,
    /// The server.
    pub server: Connection,
    /// The time on both sides.
    pub now: SystemTime,
}

/// How a pair starts.
pub struct Start {
    /// The server name.
    pub name: &'static str,
    /// 0-RTT data.
    pub early_data: &'static [u8],
    /// The time on both sides.
    pub now: SystemTime,
}

impl Default for Start {
    fn default() -> Self {
        Self {
            name: "localhost",
            early_data: b"",
            now: SystemTime::now(),
        }
    }
}

impl Start {
    /// The default, at another time.
    pub fn at(now: SystemTime) -> Self {
        Self {
            now,
            ..Self::default()
        }
    }

    /// The default, with 0-RTT data.
    pub fn early(early_data: &'static [u8]) -> Self {
        Self {
            early_data,
            ..Self::default()
        }
    }

    /// A pair whose client has its first flight ready.
    pub fn pair(self, client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> Pair {
        self.pair_with(&client.clone().build().unwrap(), server)
    }

    /// The same for a client's configuration that outlives the connection.
    pub fn pair_with(self, client: &ClientConfig, server: &ServerConfigBuilder) -> Pair {
        let server = server.clone().build().unwrap();
        let options = ConnectionOptions::new().early_data(self.early_data);
        Pair {
            client: Connection::client(client, self.name.try_into().unwrap(), options, self.now)
                .unwrap(),
            server: Connection::server(&server, ConnectionOptions::new()),
            now: self.now,
        }
    }

    /// A pair that has nothing more to say.
    pub fn run(self, client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> Pair {
        let mut pair = self.pair(client, server);
        pair.settle();
        pair
    }
}

/// Runs a handshake with the default [`Start`].
pub fn connect(client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> Pair {
    Start::default().run(client, server)
}

/// Takes all of a connection's output.
pub fn take_output(connection: &mut Connection) -> Vec<u8> {
    let bytes = connection.output().to_vec();
    connection.consume_output(bytes.len());
    bytes
}

impl Pair {
    /// One end.
    pub fn end(&mut self, side: Side) -> &mut Connection {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }

    /// Hands bytes to one end. A failure stays in its connection.
    pub fn feed(&mut self, receiver: Side, bytes: &[u8]) {
        let now = self.now;
        let _ = self.end(receiver).receive(bytes, now);
    }

    /// Delivers one flight, and says whether there was one.
    pub fn deliver(&mut self, sender: Side) -> bool {
        let flight = take_output(self.end(sender));
        self.feed(sender.peer(), &flight);
        !flight.is_empty()
    }

    /// Delivers flights until there are none.
    pub fn settle(&mut self) {
        while self.deliver(Side::Client) | self.deliver(Side::Server) {}
    }

    /// Sends `data` from one end, and asserts that the other reads it.
    #[track_caller]
    pub fn transfer(&mut self, sender: Side, data: &[u8]) {
        assert_eq!(self.end(sender).write(data), Ok(data.len()));
        self.settle();
        let receiver = self.end(sender.peer());
        assert_eq!(receiver.data(), data);
        receiver.consume_data(data.len());
    }

    /// Asserts that both ends confirm `mode`, export the same key, and exchange data.
    #[track_caller]
    pub fn assert_works(&mut self, mode: Mode) {
        let exported = [&self.client, &self.server].map(|end| {
            assert_eq!(
                (end.error(), end.summary().mode()),
                (None, Some(mode)),
                "{self:#?}"
            );
            let mut key = [0; 70];
            end.export(b"EXPORTER-test", b"context", &mut key).unwrap();
            (
                key,
                end.summary().client_algorithm(),
                end.summary().server_algorithm(),
            )
        });
        assert_eq!(exported[0], exported[1]);
        assert_eq!(
            self.server.peer().map(|client| client.algorithm()),
            exported[0].1
        );
        assert_eq!(
            self.client.peer().map(|server| server.algorithm()),
            exported[0].2
        );
        self.transfer(Side::Client, b"ping");
        self.transfer(Side::Server, b"pong");
    }

    /// Asserts that `side` refused its peer with `alert`, and that the peer got to read that.
    #[track_caller]
    pub fn assert_refused(&mut self, side: Side, alert: Alert) -> Error {
        let context = format!("{self:#?}");
        assert_eq!(
            self.end(side.peer()).error(),
            Some(&Error::AlertReceived(alert)),
            "{context}"
        );
        let refuser = self.end(side);
        assert!(!refuser.is_confirmed() && refuser.peer().is_none() && refuser.data().is_empty());
        let error = refuser.error().unwrap().clone();
        assert_eq!(error.alert(), Some(alert));
        error
    }
}
