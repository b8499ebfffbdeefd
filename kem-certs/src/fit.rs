//! How well a chain suits a peer.

use std::ops::RangeInclusive;

use der::Encode;
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::UnixTime;

use crate::Purpose;
use crate::x509::{Cert, split_spki};

/// How well a credential suits a peer. The greater is the better.
///
/// What counts most is that the leaf and its issuer are valid and have the right purpose. Next comes
/// a path to an authority that the peer names, and then how much of a path it can verify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    is_valid: bool,
    reaches_named_authority: bool,
    is_wholly_verifiable: bool,
    verifiable_links: usize,
}

/// What the choice needs of one certificate in a path, so that a handshake parses nothing.
pub(crate) struct Link {
    pub(crate) valid: RangeInclusive<UnixTime>,
    purposes: Vec<Purpose>,
    /// The TLS code points that may stand for its signature.
    schemes: Vec<u16>,
    issuer_name: Vec<u8>,
}

impl Link {
    pub(crate) fn new(cert: &Cert<'_>, issuer: Option<&Cert<'_>>) -> Self {
        let key_id = issuer.and_then(|issuer| Some(split_spki(issuer.spki()).ok()?.0));
        let mut algorithms = SignatureAlgorithm::all();
        algorithms.retain(|algorithm| {
            algorithm.verification_algorithms().iter().any(|verifier| {
                *verifier.signature_alg_id() == *cert.signed.algorithm.value()
                    && key_id.is_none_or(|id| *verifier.public_key_alg_id() == *id)
            })
        });
        let schemes = algorithms
            .iter()
            .flat_map(|each| each.certificate_schemes());
        let purposes = [Purpose::Server, Purpose::Client].into_iter();
        Self {
            valid: cert.not_before()..=cert.not_after(),
            purposes: purposes.filter(|purpose| cert.serves(*purpose)).collect(),
            schemes: schemes.copied().collect(),
            issuer_name: cert.tbs.issuer.to_der().unwrap_or_default(),
        }
    }
}

impl Fit {
    pub(crate) fn of(
        path: &[Link],
        purpose: Purpose,
        now: UnixTime,
        accepts_scheme: impl Fn(u16) -> bool,
        names_authority: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let is_valid = |link: &Link| link.valid.contains(&now) && link.purposes.contains(&purpose);
        let is_verifiable = |link: &&Link| {
            is_valid(link) && link.schemes.iter().any(|scheme| accepts_scheme(*scheme))
        };
        let verifiable = &path[..path.iter().take_while(is_verifiable).count()];
        // The peer's root may stand anywhere above the leaf, and what is beyond it does not matter.
        let is_named = verifiable
            .iter()
            .any(|link| names_authority(&link.issuer_name));
        let is_whole = is_named || verifiable.len() == path.len();
        Self {
            is_valid: is_named || path.iter().take(2).all(is_valid),
            reaches_named_authority: is_named,
            is_wholly_verifiable: is_whole,
            verifiable_links: if is_whole { 0 } else { verifiable.len() },
        }
    }
}
