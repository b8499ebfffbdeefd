//! What the states negotiate only in QUIC (RFC 9001 sections 4.6 and 8).

use alloc::vec::Vec;

use super::remembered::{Remembered, ServerLimits};
use crate::msgs::{ClientHello, EncryptedExtensions, NewSessionTicket};
use crate::{Error, Incompatibility, Violation};

/// The only `max_early_data_size` that a ticket may have. Flow control sets the real limit.
pub(crate) const MAX_EARLY_DATA: u32 = u32::MAX;

pub(crate) fn check_ticket(ticket: &NewSessionTicket<'_>) -> Result<(), Violation> {
    match ticket.max_early_data {
        None | Some(MAX_EARLY_DATA) => Ok(()),
        Some(_) => Err(Violation::ForbiddenInQuic),
    }
}

#[derive(Default)]
pub(crate) struct Negotiation {
    pub(crate) own_parameters: Vec<u8>,
    peer_parameters: Option<Vec<u8>>,
    /// What a client's 0-RTT data would go by.
    pub(crate) remembered: Option<Remembered>,
    pub(super) wants_early_data: bool,
    pub(super) early_data_accepted: bool,
    /// The protocol, on a client.
    alpn: Vec<u8>,
    /// Whether the hello that a server has just read is followed by early records.
    pub(super) early_records_follow: bool,
}

impl Negotiation {
    pub(super) fn new(own_parameters: Vec<u8>) -> Self {
        Self {
            own_parameters,
            ..Self::default()
        }
    }

    /// 0-RTT data is written for the first protocol of `alpn`, and limits are those of one protocol.
    pub(crate) fn remember(&mut self, remembered: Option<Remembered>, alpn: &[Vec<u8>]) {
        self.remembered = remembered
            .filter(|remembered| self.wants_early_data && alpn.first() == Some(&remembered.alpn));
    }

    pub(crate) fn on_hello(&mut self, hello: &ClientHello<'_>) -> Result<(), Violation> {
        let parameters = hello.extras.quic_parameters;
        self.peer_parameters = Some(parameters.ok_or(Violation::MissingExtension)?.to_vec());
        if !hello.session_id.is_empty() {
            return Err(Violation::ForbiddenInQuic);
        }
        self.early_records_follow = hello.extras.early_auth;
        Ok(())
    }

    pub(crate) fn on_extensions(&mut self, reply: &EncryptedExtensions<'_>) -> Result<(), Error> {
        let parameters = reply.quic_parameters.ok_or(Violation::MissingExtension)?;
        self.peer_parameters = Some(parameters.to_vec());
        self.alpn = reply.alpn.ok_or(Incompatibility::Alpn)?.to_vec();
        self.early_data_accepted = reply.early_data;
        Ok(())
    }

    pub(super) fn peer_parameters(&self) -> Option<&[u8]> {
        let remembered = || Some(self.remembered.as_ref()?.limits.as_bytes());
        self.peer_parameters.as_deref().or_else(remembered)
    }

    /// Only the server's `Finished` makes this worth keeping.
    pub(crate) fn learned(&self) -> Option<Remembered> {
        Some(Remembered {
            alpn: self.alpn.clone(),
            limits: ServerLimits::among(self.peer_parameters.as_ref()?)?,
        })
    }

    pub(crate) fn own_limits_hash(&self) -> Option<[u8; 32]> {
        Some(ServerLimits::among(&self.own_parameters)?.hash())
    }

    /// Whether the limits that a client's 0-RTT data keeps to are ours (RFC 9000 section 7.4.1).
    pub(crate) fn still_has_limits(&self, hash: Option<&[u8]>) -> bool {
        hash.is_some_and(|theirs| self.own_limits_hash().is_some_and(|ours| ours == theirs))
    }
}
