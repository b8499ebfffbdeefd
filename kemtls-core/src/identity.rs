//! Who each side is: our credentials, ready to send, and the authenticated peer.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{Certified, Credential, PublicKey};
use kem_suite::KeyAlgorithm;

use crate::msgs::{self, MessageKind, Put, Reader, Wishes};
use crate::seams::{External, OwnKey};
use crate::{ConfigError, Error, ExternalKey, Side};

pub(crate) type Chain = Arc<[CertificateDer<'static>]>;

/// A peer that has proved that it holds a key.
#[derive(Clone, PartialEq, Eq)]
pub struct PeerIdentity {
    algorithm: KeyAlgorithm,
    fingerprint: [u8; 32],
    chain: Chain,
}

impl PeerIdentity {
    pub(crate) fn new(key: &PublicKey, chain: Chain) -> Self {
        Self {
            algorithm: key.algorithm(),
            fingerprint: key.fingerprint(),
            chain,
        }
    }

    /// The algorithm of its key.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.algorithm
    }

    /// SHA-256 of its key's SubjectPublicKeyInfo.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// Its chain, leaf first: one that was validated, or the one that came with a pin or hint.
    ///
    /// Only the leaf is vouched for: a peer can append certificates that are in no valid path.
    /// It is empty for a server that is known by a bare key.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.chain
    }

    /// The names in the leaf of [`chain`](Self::chain).
    #[cfg(not(target_os = "none"))]
    pub fn names(&self) -> Vec<kem_certs::Name> {
        let names = self.chain.first().map(kem_certs::names);
        names.and_then(Result::ok).unwrap_or_default()
    }

    pub(crate) fn with_chain(&self, chain: Chain) -> Self {
        Self { chain, ..*self }
    }

    pub(crate) fn shared_chain(&self) -> Chain {
        self.chain.clone()
    }

    /// Writes the form that tickets and sessions hold.
    pub(crate) fn store(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(self.algorithm.name().as_bytes());
        out.extend_from_slice(&self.fingerprint);
        out.put_nested::<3>(|out| self.chain.iter().for_each(|der| out.put_bytes::<3>(der)));
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn load(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let algorithm = load_algorithm(reader)?;
        let fingerprint = *reader.array()?;
        let mut list = reader.nested::<3>()?;
        let mut chain = Vec::new();
        while !list.is_empty() {
            chain.push(CertificateDer::from(list.filled_bytes::<3>()?.to_vec()));
        }
        Ok(Self {
            algorithm,
            fingerprint,
            chain: chain.into(),
        })
    }
}

impl fmt::Debug for PeerIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeerIdentity")
            .field("algorithm", &self.algorithm)
            .field("names", &Names(&self.chain))
            .finish_non_exhaustive()
    }
}

/// The names in a chain's leaf, which a device does not read.
struct Names<'a>(&'a [CertificateDer<'static>]);

impl fmt::Debug for Names<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        #[cfg(not(target_os = "none"))]
        list.entries(
            self.0
                .first()
                .into_iter()
                .flat_map(kem_certs::names)
                .flatten(),
        );
        list.finish()
    }
}

/// Algorithms are stored by name, because RSA keys of all sizes share their code points.
#[cfg(not(target_os = "none"))]
pub(crate) fn load_algorithm(reader: &mut Reader<'_>) -> Result<KeyAlgorithm, Error> {
    let name = str::from_utf8(reader.bytes::<1>()?).ok();
    name.and_then(|name| name.parse().ok())
        .ok_or(Error::Malformed(MessageKind::NewSessionTicket))
}

/// The key that a peer names as its own, before its `Finished` has shown that it is.
pub(crate) struct ClaimedIdentity {
    pub(crate) key: PublicKey,
    pub(crate) chain: Chain,
}

impl ClaimedIdentity {
    pub(crate) fn new(key: PublicKey, chain: &[CertificateDer<'_>]) -> Self {
        let owned = chain.iter().map(|der| der.clone().into_owned());
        Self {
            key,
            chain: owned.collect(),
        }
    }

    pub(crate) fn into_identity(self) -> PeerIdentity {
        PeerIdentity::new(&self.key, self.chain)
    }
}

/// One of our own chains with its key, ready to be sent. Clones are cheap.
///
/// A [`Credential`] that is given to a builder becomes one by itself.
#[derive(Clone)]
pub struct Identity {
    pub(crate) certified: Certified,
    pub(crate) key: Arc<dyn OwnKey>,
    pub(crate) fingerprint: [u8; 32],
    pub(crate) certificate: Arc<msgs::EncodedCertificate>,
    /// The intermediates in the chain. A device does not read its own, and sends them all.
    #[cfg(not(target_os = "none"))]
    pub(crate) issuers: crate::intermediates::Shared,
}

/// Which of an identity's issuers are left out of its chain, as a set of bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Omitted(u32);

impl Identity {
    /// With a key in memory.
    pub fn new(credential: &Credential) -> Result<Self, ConfigError> {
        let key = credential.key();
        Self::of(
            credential.certified().clone(),
            key.public_key(),
            Arc::new(key.clone()),
        )
    }

    /// With a key that is held elsewhere. If it is not the leaf's, the peer ends every handshake.
    pub fn with_external_key(
        chain: Certified,
        key: Arc<dyn ExternalKey>,
    ) -> Result<Self, ConfigError> {
        let public = PublicKey::of_certificate(&chain.chain()[0])
            .map_err(|_| ConfigError::UnreadableLeaf)?;
        Self::of(chain, &public, Arc::new(External(public.algorithm(), key)))
    }

    fn of(
        certified: Certified,
        public: &PublicKey,
        key: Arc<dyn OwnKey>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            certificate: Arc::new(msgs::EncodedCertificate::new(certified.chain())?),
            fingerprint: public.fingerprint(),
            #[cfg(not(target_os = "none"))]
            issuers: crate::intermediates::among(&certified.chain()[1..]),
            certified,
            key,
        })
    }

    /// The intermediates that the peer says it holds.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn known_to(&self, wishes: &Wishes<'_>) -> Omitted {
        let issuers = (0..u32::BITS).zip(&*self.issuers);
        let known =
            issuers.filter(|(_, issuer)| wishes.known_intermediates.contains(issuer.hash()));
        Omitted(known.map(|(bit, _)| 1 << bit).sum())
    }

    #[cfg(target_os = "none")]
    pub(crate) fn known_to(&self, _: &Wishes<'_>) -> Omitted {
        Omitted(0)
    }

    /// `None` if that is the whole chain, whose message is ready.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn chain_without(&self, Omitted(bits): Omitted) -> Option<Vec<CertificateDer<'_>>> {
        let issuers = (0..u32::BITS).zip(&*self.issuers);
        let omitted = issuers
            .filter(|(bit, _)| bits >> bit & 1 == 1)
            .map(|(_, issuer)| issuer.der());
        let chain = self.certified.chain().iter().enumerate();
        let sent =
            chain.filter(|(at, der)| *at == 0 || !omitted.clone().any(|other| other == *der));
        (bits != 0).then(|| sent.map(|(_, der)| der[..].into()).collect())
    }

    /// How well the chain suits the peer, whose wishes may be unknown. The greater is the better.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn fit(
        &self,
        side: Side,
        wishes: Option<&Wishes<'_>>,
        now: UnixTime,
    ) -> kem_certs::Fit {
        let purpose = match side {
            Side::Client => kem_certs::Purpose::Client,
            Side::Server => kem_certs::Purpose::Server,
        };
        self.certified.fit(
            purpose,
            now,
            |scheme| wishes.is_none_or(|wishes| wishes.takes_signature(scheme)),
            |name| wishes.is_some_and(|wishes| wishes.names_authority(name)),
        )
    }

    /// A device does not read its own chains, so all suit alike.
    #[cfg(target_os = "none")]
    pub(crate) fn fit(&self, _: Side, _: Option<&Wishes<'_>>, _: UnixTime) -> impl Ord + use<> {}
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("algorithm", &self.key.algorithm())
            .field("names", &Names(self.certified.chain()))
            .finish_non_exhaustive()
    }
}

/// Of the credentials whose key the peer takes, the first whose chain suits it best, with its index
/// and its scheme.
///
/// A chain that suits it badly is still sent, so that the peer can say what is wrong with it
/// (RFC 9846 section 4.5.1.2).
pub(crate) fn choose<'a>(
    credentials: impl Iterator<Item = (usize, &'a Identity)>,
    wishes: &Wishes<'_>,
    side: Side,
    now: UnixTime,
) -> Option<(usize, u16)> {
    let usable = credentials.filter_map(|(index, own)| {
        let mut schemes = schemes(own.key.algorithm()).into_iter();
        Some((
            own,
            index,
            schemes.find(|&scheme| wishes.takes_key(scheme))?,
        ))
    });
    let fit = |own: &Identity| own.fit(side, Some(wishes), now);
    let (_, index, scheme) = usable.min_by(|a, b| fit(b.0).cmp(&fit(a.0)))?;
    Some((index, scheme))
}

/// How a key proves itself. In one handshake, both sides' keys do so the same way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Kem,
    Signature,
}

impl Method {
    pub(crate) fn of(algorithm: KeyAlgorithm) -> Self {
        match algorithm {
            KeyAlgorithm::Kem(_) => Self::Kem,
            KeyAlgorithm::Signature(_) => Self::Signature,
        }
    }
}

pub(crate) fn is_kem(algorithm: KeyAlgorithm) -> bool {
    Method::of(algorithm) == Method::Kem
}

/// The code points in `signature_algorithms` that stand for a kind of key (authkem section 4.1).
pub(crate) fn schemes(algorithm: KeyAlgorithm) -> Vec<u16> {
    match algorithm {
        KeyAlgorithm::Kem(kem) => vec![kem.scheme()],
        KeyAlgorithm::Signature(signature) => signature.handshake_schemes().to_vec(),
    }
}

/// The contents of `signature_algorithms` for a list of kinds of key.
pub(crate) fn scheme_list(algorithms: impl IntoIterator<Item = KeyAlgorithm>) -> Vec<u16> {
    let mut list = Vec::new();
    for scheme in algorithms.into_iter().flat_map(schemes) {
        if !list.contains(&scheme) {
            list.push(scheme);
        }
    }
    list
}
