//! Handshakes that nothing disturbs.

use std::sync::Arc;

use kem_certs::pki_types::ServerName;
use kemtls_core::{
    ClientConfig, ClientConfigBuilder, Connection, ConnectionOptions, ServerConfig, Session,
    SessionCache, SessionStore,
};

use crate::pki::{now, server_name};
use crate::shown;

/// The client and the server, once they have nothing more to say.
pub(crate) fn connect(client: &ClientConfig, server: &ServerConfig) -> [Connection; 2] {
    let client = Connection::client(client, server_name(), ConnectionOptions::new(), now());
    let mut ends = [
        client.unwrap(),
        Connection::server(server, ConnectionOptions::new()),
    ];
    for sender in [0, 1].repeat(5) {
        let flight = ends[sender].output().to_vec();
        ends[sender].consume_output(flight.len());
        shown(ends[1 - sender].receive(&flight, now()));
    }
    ends
}

pub(crate) fn first_session(client: ClientConfigBuilder, server: &ServerConfig) -> Session {
    let cache = Arc::new(SessionCache::default());
    connect(&client.sessions(cache.clone()).build().unwrap(), server);
    cache.take(&server_name()).unwrap()
}

/// Gives the same session each time. Of a new one, it only checks that it could be saved.
pub(crate) struct OneSession(pub(crate) Option<Session>);

impl SessionStore for OneSession {
    fn put(&self, session: Session) {
        let saved = session.to_bytes();
        let again = Session::from_bytes(saved.as_ref()).unwrap().to_bytes();
        assert_eq!(again.as_ref(), saved.as_ref());
    }

    fn take(&self, _: &ServerName<'_>) -> Option<Session> {
        self.0.clone()
    }
}
