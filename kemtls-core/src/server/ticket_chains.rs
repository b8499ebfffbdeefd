//! Clients' certificates that stay with a server, so that its tickets hold only their hashes.

use alloc::vec::Vec;

use kem_certs::pki_types::CertificateDer;
use lru::LruCache;

use crate::schedule::sha256;

const CAPACITY: usize = 64 << 20;
/// What an entry costs beside its certificate.
const OVERHEAD: usize = 128;
/// With the longest name, these keep a ticket under 1,000 bytes.
const MOST_CERTIFICATES: usize = 12;
/// So that one client's padding cannot push out many others.
const LONGEST_CHAIN: usize = 64 << 10;

pub(super) struct TicketChains {
    certificates: LruCache<[u8; 32], CertificateDer<'static>>,
    room: usize,
}

/// A chain that can be kept, as its hashes.
pub(super) fn hashes(chain: &[CertificateDer<'_>]) -> Option<Vec<[u8; 32]>> {
    let len: usize = chain.iter().map(|der| der.len()).sum();
    (chain.len() <= MOST_CERTIFICATES && len <= LONGEST_CHAIN)
        .then(|| chain.iter().map(|der| sha256(der)).collect())
}

impl Default for TicketChains {
    fn default() -> Self {
        Self::new(CAPACITY)
    }
}

impl TicketChains {
    fn new(room: usize) -> Self {
        Self {
            certificates: LruCache::unbounded(),
            room,
        }
    }

    /// The least recently used make room. Their tickets then lead to a full handshake.
    pub(super) fn keep(&mut self, hash: [u8; 32], der: &CertificateDer<'static>) {
        if self.certificates.get(&hash).is_some() {
            return;
        }
        while self.room < OVERHEAD + der.len() {
            let Some((_, oldest)) = self.certificates.pop_lru() else {
                return;
            };
            self.room += OVERHEAD + oldest.len();
        }
        self.room -= OVERHEAD + der.len();
        self.certificates.put(hash, der.clone());
    }

    pub(super) fn find(&mut self, hash: &[u8]) -> Option<CertificateDer<'static>> {
        self.certificates
            .get(<&[u8; 32]>::try_from(hash).ok()?)
            .cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_clients_fits_and_their_common_intermediate_stays() {
        let certificate = |number: u32| CertificateDer::from(number.to_be_bytes().repeat(250));
        let mut chains = TicketChains::new(10 * (1000 + OVERHEAD));
        for der in (1..=1000).flat_map(|client| [client, 0]).map(certificate) {
            chains.keep(sha256(&der), &der);
        }
        let mut is_kept =
            |number| chains.find(&sha256(&certificate(number))) == Some(certificate(number));
        let kept = Vec::from_iter((0..=1000).filter(|&number| is_kept(number)));
        assert_eq!(kept, Vec::from_iter([0].into_iter().chain(992..=1000)));
    }
}
