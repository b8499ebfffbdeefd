//! What the service shows to everyone, and keeps fresh: the CRLs, the CAs' certificates and its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::body::Bytes;
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{Credential, PrivateKey, Verifier, format_time};
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{ChainVerifier, HandshakeBudget, Refusal, ServerConfig};

use super::admission::HANDSHAKE_MEMORY;
use super::office::{Ca, Terms, settled_issuer};
use crate::commands::crl::{RootCrl, Signing};
use crate::commands::issuing::{Leaf, Order, Subject};
use crate::console::note;
use crate::est;
use crate::layout::Issuer;
use crate::store::Revision;
use crate::terms::{Profile, time_at};

/// For KEMTLS, for hosts that sign, and for clients that know nothing post-quantum.
const OWN_KEYS: [&str; 3] = ["ML-KEM-768", "ML-DSA-65", "ECDSA-P256"];

/// A failed attempt can use up a CRL number or a stateful key's index, so it is not repeated at once.
const PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Published {
    pub(super) tls: ServerConfig,
    pub(super) crls: Bytes,
    pub(super) cas_pem: Bytes,
    pub(super) cas_pkcs7: Bytes,
}

pub(super) struct Upkeep {
    /// One for each CA.
    lists: Vec<Kept<Lists>>,
    own: Kept<Own>,
    budget: HandshakeBudget,
}

/// Something that stays in service while its renewal fails.
struct Kept<T> {
    value: T,
    failed_at: Option<Instant>,
}

struct Lists {
    crls: String,
    /// The root is the first.
    cas: Vec<CertificateDer<'static>>,
    revision: Revision,
    /// A range, so that a clock that is set back also ends it.
    fresh: Range<UnixTime>,
}

/// Our own certificates. Their keys never reach the disk.
struct Own {
    leaves: Vec<(Leaf, PrivateKey)>,
    issuer: Issuer,
    fresh: Range<UnixTime>,
}

impl Upkeep {
    pub(super) fn start(cas: &mut [Ca], terms: &Terms) -> Result<Self> {
        let own = Kept::new(Own::issue(&mut cas[0], terms)?);
        let lists = cas
            .iter_mut()
            .map(|ca| Lists::sign(ca, terms).map(Kept::new));
        Ok(Self {
            lists: lists.collect::<Result<_>>()?,
            own,
            budget: HandshakeBudget::new(HANDSHAKE_MEMORY),
        })
    }

    /// Returns whether anything has changed. A part that fails holds up no other.
    pub(super) fn renew(&mut self, cas: &mut [Ca], terms: &Terms) -> bool {
        let mut has_changed = false;
        for (ca, lists) in cas.iter_mut().zip(&mut self.lists) {
            has_changed |= lists.renew(|old| {
                let is_current =
                    old.fresh.contains(&UnixTime::now()) && old.revision == ca.open()?.revision();
                (!is_current).then(|| Lists::sign(ca, terms)).transpose()
            });
        }
        let ca = &mut cas[0];
        has_changed |= self.own.renew(|old| {
            let is_current = old.is_current(ca, terms)?;
            (!is_current).then(|| Own::issue(ca, terms)).transpose()
        });
        has_changed
    }

    pub(super) fn publish(&self) -> Result<Published> {
        let lists = || self.lists.iter().map(|lists| &lists.value);
        let verifier = Verifier::builder()
            .roots(lists().map(|lists| lists.cas[0].clone()))
            .signature_algorithms(SignatureAlgorithm::all())
            .build()?;
        let leaves = KeyAlgorithm::all().into_iter();
        let mut tls = ServerConfig::builder()
            .request_client_certificate_with(Arc::new(AnyProfile(verifier)))
            .peer_algorithms(leaves.filter(|algorithm| algorithm.is_certifiable()))
            .handshake_budget(self.budget.clone())
            .alpn(["http/1.1"]);
        for (leaf, key) in &self.own.value.leaves {
            tls = tls.credential(Credential::new(leaf.chain.clone(), key.clone())?);
        }
        let cas: Vec<_> = lists().flat_map(|lists| lists.cas.clone()).collect();
        let crls: String = lists().map(|lists| lists.crls.as_str()).collect();
        Ok(Published {
            tls: tls.build()?,
            crls: crls.into(),
            cas_pem: est::certificates_pem(&cas).into(),
            cas_pkcs7: est::certs_only(&cas)?.into(),
        })
    }
}

impl<T> Kept<T> {
    fn new(value: T) -> Self {
        Self {
            value,
            failed_at: None,
        }
    }

    fn renew(&mut self, successor: impl FnOnce(&T) -> Result<Option<T>>) -> bool {
        if self.failed_at.is_some_and(|time| time.elapsed() < PAUSE) {
            return false;
        }
        match successor(&self.value) {
            Ok(new) => new.map(|value| *self = Self::new(value)).is_some(),
            Err(error) => {
                note!("error: {error:#}");
                self.failed_at = Some(Instant::now());
                false
            }
        }
    }
}

impl Lists {
    fn sign(ca: &mut Ca, terms: &Terms) -> Result<Self> {
        let (mut store, now) = (ca.open()?.lock()?, UnixTime::now());
        let signing = Signing {
            keys: &mut ca.keys,
            lifetime: terms.crl_lifetime,
            root_crl: &terms.root_crl,
            root: RootCrl::RenewIfPossible,
            linger: terms.crl_lifetime.duration(),
        };
        let signed = signing.sign(&mut store);
        let (_, crls) = signed.with_context(|| format!("no new CRL for {}", ca.dir.display()))?;
        store.record_crl_time(now)?;
        let mut cas = Vec::new();
        for issuer in store.issuers() {
            if issuer == Issuer::ROOT || store.info(issuer)?.not_after >= now {
                cas.push(store.certificate(issuer)?);
            }
        }
        cas.extend(store.cross_certificates()?);
        Ok(Self {
            crls,
            cas,
            revision: store.revision(),
            fresh: from(now, terms.crl_lifetime.duration().as_secs() / 4),
        })
    }
}

impl Own {
    fn issue(ca: &mut Ca, terms: &Terms) -> Result<Self> {
        let issue = |ca: &mut Ca| {
            let (store, now) = (ca.open()?.lock()?, UnixTime::now());
            let issuing = ca.issuing(store, terms)?;
            let mut leaves = Vec::new();
            for algorithm in OWN_KEYS {
                let order = Order {
                    subject: Subject::generate(algorithm.parse()?)?,
                    names: terms.names.clone(),
                    profile: Profile::Server,
                    lifetime: terms.own_lifetime,
                };
                let (leaf, ()) = issuing.issue(&order, |_| Ok(()))?;
                leaves.extend(order.subject.private_key().map(|key| (leaf, key.clone())));
            }
            let end = leaves[0].0.info.not_after;
            note!(
                "issued the service's own certificates, valid until {}",
                format_time(end)
            );
            anyhow::Ok(Self {
                leaves,
                issuer: issuing.issuer(),
                fresh: from(now, end.as_secs().saturating_sub(now.as_secs()) * 2 / 3),
            })
        };
        issue(ca).context("no new certificates for the service itself")
    }

    fn is_current(&self, ca: &Ca, terms: &Terms) -> Result<bool> {
        let store = ca.open()?;
        for (leaf, _) in &self.leaves {
            if store.revoked(&leaf.info.serial)?.is_some() {
                return Ok(false);
            }
        }
        let chain = &self.leaves[0].0.chain;
        Ok(self.fresh.contains(&UnixTime::now())
            && self.issuer == settled_issuer(&store, terms)?
            && *chain == store.chain(chain[0].clone(), self.issuer)?)
    }
}

fn from(now: UnixTime, seconds: u64) -> Range<UnixTime> {
    now..time_at(now.as_secs() + seconds.max(1))
}

/// A server's certificate renews itself too. Revocation is left to the desk, which reads it from
/// the records under the lock, and can say why it refuses.
struct AnyProfile(Verifier);

impl ChainVerifier for AnyProfile {
    fn verify_client(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Refusal> {
        self.0.verify(chain, None, None, now)?;
        Ok(())
    }

    fn signature_algorithms(&self) -> Vec<SignatureAlgorithm> {
        self.0.signature_algorithms().to_vec()
    }
}
