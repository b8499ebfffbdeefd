//! Who picks a server's credentials.

use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;

use super::Refusal;
use crate::Identity;

/// Gives a server its credentials on seeing a `ClientHello`.
pub trait CredentialChooser: Send + Sync {
    /// The identities that may serve this client, in any mode. Among them the library chooses as it
    /// does among a configuration's own. Make them once and hand out clones, which are cheap.
    ///
    /// It is called once for each connection. A refusal sends `handshake_failure`, even to a client
    /// that has a stored key or a ticket.
    fn choose(&self, hello: &HelloInfo<'_>) -> Result<Vec<Identity>, Refusal>;
}

/// What a client asks for. Anyone may have written it.
#[derive(Debug)]
pub struct HelloInfo<'a> {
    pub(crate) server_name: Option<&'a ServerName<'static>>,
    pub(crate) offered_alpn: Vec<&'a [u8]>,
    pub(crate) alpn: Option<&'a [u8]>,
}

impl HelloInfo<'_> {
    /// The DNS name, in lower case.
    pub fn server_name(&self) -> Option<&ServerName<'static>> {
        self.server_name
    }

    /// The ALPN protocols that it offers, in its order.
    pub fn offered_alpn(&self) -> &[&[u8]] {
        &self.offered_alpn
    }

    /// The one of them that this connection will use.
    pub fn alpn(&self) -> Option<&[u8]> {
        self.alpn
    }
}
