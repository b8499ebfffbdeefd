//! The CA certificates that one side holds and announces, so that its peer leaves them out.
//!
//! They only complete a chain, which is then validated as if the peer had sent all of it.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;

use kem_certs::Intermediate;
use kem_certs::pki_types::{CertificateDer, ServerName};

use crate::msgs::MOST_KNOWN_INTERMEDIATES;
use crate::platform::sync::Lock;
use crate::seams::Judge;

/// Over all server names. Each has at most [`LONGEST_LEARNED`] bytes.
const MOST_LEARNED: usize = 256;
const LONGEST_LEARNED: usize = 32 << 10;

pub(crate) type Shared = Arc<[Arc<Intermediate>]>;

/// The intermediates among these certificates.
pub(crate) fn among<'a>(
    certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>,
) -> Shared {
    let intermediates = certificates.into_iter().filter_map(Intermediate::new);
    intermediates.map(Arc::new).collect()
}

/// What a configuration holds.
pub(crate) struct Intermediates {
    /// By the application, or among the roots.
    given: Shared,
    /// Newest first. They are announced only for their own name, and so link no two servers.
    learned: Lock<VecDeque<(Option<ServerName<'static>>, Arc<Intermediate>)>>,
    are_announced: bool,
}

impl Intermediates {
    pub(crate) fn new(
        given: &[CertificateDer<'static>],
        verifier: Option<&dyn Judge>,
        are_announced: bool,
    ) -> Self {
        let roots = verifier.map(Judge::roots).unwrap_or_default();
        Self {
            given: among(given.iter().chain(roots)),
            learned: Lock::default(),
            are_announced: are_announced && verifier.is_some(),
        }
    }

    /// What one handshake can count on, whatever others learn or push out meanwhile.
    pub(crate) fn held_for(
        &self,
        name: Option<&ServerName<'_>>,
        stored: &[Arc<Intermediate>],
    ) -> Held {
        let learned = self.learned.lock();
        let of_name = learned.iter().filter(|(of, _)| of.as_ref() == name);
        let of_name = of_name.map(|(_, learned)| learned).chain(stored);
        Held {
            of_name: of_name.take(MOST_KNOWN_INTERMEDIATES).cloned().collect(),
            given: self.given.clone(),
            are_announced: self.are_announced,
        }
    }

    /// Keeps the intermediates of a confirmed peer that `verifier` found in a valid path.
    pub(crate) fn learn(
        &self,
        name: Option<&ServerName<'static>>,
        chain: &[CertificateDer<'static>],
        verifier: &dyn Judge,
    ) {
        for der in chain
            .iter()
            .skip(1)
            .filter(|der| der.len() <= LONGEST_LEARNED)
        {
            if !verifier.has_validated(der) || self.given.iter().any(|given| given.der() == der) {
                continue;
            }
            let mut learned = self.learned.lock();
            let known =
                (learned.iter()).position(|(of, held)| of.as_ref() == name && held.der() == der);
            let entry = known.and_then(|at| learned.remove(at));
            if let Some(entry) =
                entry.or_else(|| Some((name.cloned(), Intermediate::new(der)?.into())))
            {
                learned.push_front(entry);
                learned.truncate(MOST_LEARNED);
            }
        }
    }
}

/// What one handshake holds.
#[derive(Default)]
pub(crate) struct Held {
    of_name: Vec<Arc<Intermediate>>,
    given: Shared,
    are_announced: bool,
}

impl Held {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Intermediate> + Clone {
        self.of_name.iter().chain(&*self.given).map(|held| &**held)
    }

    /// The contents of `known_intermediates`.
    pub(crate) fn hashes(&self) -> Vec<[u8; 32]> {
        let mut hashes = Vec::new();
        for held in self.iter().take_while(|_| self.are_announced) {
            if hashes.len() == MOST_KNOWN_INTERMEDIATES {
                break;
            }
            if !hashes.contains(held.hash()) {
                hashes.push(*held.hash());
            }
        }
        hashes
    }

    pub(crate) fn complete<'a>(
        &'a self,
        mut chain: Vec<CertificateDer<'a>>,
    ) -> Vec<CertificateDer<'a>> {
        Intermediate::complete(&mut chain, self.iter());
        chain
    }
}
