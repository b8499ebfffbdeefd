//! The steps of all that issues: pass the gate, sign, verify, record, hand out.

use anyhow::{Context, Result, ensure};
use kem_certs::enroll::{ChallengeId, SealedCertificate};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use kem_certs::{
    Authority, CertificateInfo, LeafParams, Name, PrivateKey, PublicKey, Serial, format_time,
};
use kem_suite::KeyAlgorithm;

use super::CaKeys;
use super::crl::RootCrlDays;
use super::gate::Admitted;
use crate::console::{joined, note};
use crate::layout::Issuer;
use crate::output::{Batch, Prefix};
use crate::store::{Issued, Locked, Proof, SerialText, Store};
use crate::terms::{Lifetime, Profile};

/// The key to be certified, and what is known about who has it.
pub(super) struct Subject {
    key: PublicKey,
    proof: Proof,
    private_key: Option<PrivateKey>,
    challenge: Option<ChallengeId>,
    signer: Option<Serial>,
    origin: Option<Serial>,
}

impl Subject {
    pub(super) fn held(key: PublicKey, proof: Proof) -> Self {
        Self {
            key,
            proof,
            private_key: None,
            challenge: None,
            signer: None,
            origin: None,
        }
    }

    pub(super) fn stated_by(self, signer: Option<Serial>) -> Self {
        Self { signer, ..self }
    }

    pub(super) fn in_line(self, origin: Option<Serial>) -> Self {
        Self { origin, ..self }
    }

    pub(super) fn proof(&self) -> Proof {
        self.proof
    }

    pub(super) fn private_key(&self) -> Option<&PrivateKey> {
        self.private_key.as_ref()
    }

    /// Issuing spends the challenge.
    pub(super) fn challenged(key: PublicKey, challenge: ChallengeId) -> Self {
        Self {
            challenge: Some(challenge),
            ..Self::held(key, Proof::Challenge)
        }
    }

    pub(super) fn generate(algorithm: KeyAlgorithm) -> Result<Self> {
        ensure!(
            algorithm.is_certifiable(),
            "{algorithm} keys are too large for a certificate; make one with `ca-tool keygen` and pin it"
        );
        let key = PrivateKey::generate(algorithm)?;
        let subject = Self::held(key.public_key().clone(), Proof::Generated);
        Ok(Self {
            private_key: Some(key),
            ..subject
        })
    }
}

pub(super) struct Order {
    pub(super) subject: Subject,
    pub(super) names: Vec<Name>,
    pub(super) profile: Profile,
    pub(super) lifetime: Lifetime,
}

/// A certificate that has been signed and verified.
pub(super) struct Leaf {
    pub(super) info: CertificateInfo,
    pub(super) chain: Vec<CertificateDer<'static>>,
}

/// A CA that is ready to sign. Its lock keeps every check true until the certificate is on record.
pub(super) struct Issuing {
    pub(super) store: Locked,
    issuer: Issuer,
    authority: Authority,
}

impl Issuing {
    pub(super) fn start(store: &Store, keys: &mut CaKeys) -> Result<Self> {
        Self::start_as(store, store.issuing(), keys)
    }

    pub(super) fn start_as(store: &Store, issuer: Issuer, keys: &mut CaKeys) -> Result<Self> {
        // The key comes before the lock, so that a prompt keeps nobody else waiting.
        keys.authority(store, issuer)
            .and_then(|authority| Self::under(store.lock()?, issuer, authority))
    }

    pub(super) fn under(store: Locked, issuer: Issuer, authority: Authority) -> Result<Self> {
        Ok(Self {
            authority: store.arm(issuer, authority)?,
            store,
            issuer,
        })
    }

    pub(super) fn issuer(&self) -> Issuer {
        self.issuer
    }

    /// Signs, verifies and records, so that nothing leaves unrecorded. `prepare` comes before the
    /// record, and must hand nothing out.
    pub(super) fn issue<T>(
        &self,
        order: &Order,
        prepare: impl FnOnce(&Leaf) -> Result<T>,
    ) -> Result<(Leaf, T)> {
        let (store, issuer, lifetime) = (&self.store, self.issuer, order.lifetime);
        let Subject {
            key,
            proof,
            challenge,
            signer,
            origin,
            ..
        } = &order.subject;
        let purposes = order.profile.purposes();
        let admitted = Admitted::check(store, issuer, key, *proof, signer.as_ref(), purposes)?;

        let (start, end) = lifetime.period(UnixTime::now());
        let params = LeafParams::new(purposes[0], order.names.clone()).validity(start, end);
        let params = purposes.iter().copied().fold(params, LeafParams::also_for);
        let certificate = (self.authority)
            .issue(admitted.key(), &params)
            .context("cannot issue")?;
        let leaf = Leaf {
            info: CertificateInfo::of(&certificate)?,
            chain: store.chain(certificate.clone(), issuer)?,
        };
        // A slow signature may outlast a short certificate.
        let now = UnixTime::now().min(end);
        store
            .verifier()?
            .verify(&leaf.chain, Some(purposes[0]), None, now)
            .context("cannot issue")?;

        let prepared = prepare(&leaf)?;
        if let Some(id) = challenge {
            store.spend_challenge(*id)?;
        }
        let record = Issued {
            issuer,
            proof: *proof,
            signer: signer.clone().map(SerialText),
            origin: origin.clone().map(SerialText),
            days: lifetime.in_days(),
            seconds: (!lifetime.is_whole_days()).then_some(lifetime),
            certificate,
        };
        store.record_issued(&leaf.info.serial, &record)?;
        Ok((leaf, prepared))
    }

    /// As [`issue`](Self::issue), for a CA in another directory whose key has shown a signature.
    /// Returns its certificate, and a new CRL of the root that covers it.
    pub(super) fn issue_to_ca(
        mut self,
        key: &PublicKey,
        days: u32,
        root_crl: &RootCrlDays,
        sign: impl FnOnce(&Authority, &PublicKey) -> Result<CertificateDer<'static>, kem_certs::Error>,
    ) -> Result<(
        CertificateDer<'static>,
        CertificateRevocationListDer<'static>,
    )> {
        let (store, issuer, proof) = (&mut self.store, self.issuer, Proof::Signature);
        let admitted = Admitted::check(store, issuer, key, proof, None, &[])?;
        let certificate = sign(&self.authority, admitted.key()).context("cannot issue")?;
        let chain = std::slice::from_ref(&certificate);
        (store.verifier()?.verify(chain, None, None, UnixTime::now())).context("cannot issue")?;
        let record = Issued {
            issuer,
            proof,
            signer: None,
            origin: None,
            days,
            seconds: None,
            certificate,
        };
        store.record_issued(&CertificateInfo::of(&record.certificate)?.serial, &record)?;
        Ok((record.certificate, root_crl.renew(store, &self.authority)?))
    }

    /// Issues, and writes the files.
    pub(super) fn finish(self, order: Order, out: &Prefix, force: bool) -> Result<()> {
        let (Subject { key, proof, .. }, profile) = (&order.subject, order.profile);
        let (lifetime, started) = (order.lifetime, UnixTime::now());
        let (Leaf { info, .. }, batch) = self.issue(&order, |leaf| {
            let mut batch = Batch::new(force);
            if let Some(private_key) = order.subject.private_key() {
                batch = batch.secret(out.with("key"), private_key.to_pem());
            }
            batch = match proof {
                Proof::Unconfirmed => batch.public(
                    out.with("sealed"),
                    SealedCertificate::seal(&leaf.chain)?.to_pem(),
                ),
                _ => batch.chain(out, &leaf.chain).public_key(out, key),
            };
            batch.check().map(|()| batch)
        })?;
        batch.hand_out().with_context(|| {
            format!(
                "certificate {} is on record, but was not handed out",
                info.serial
            )
        })?;

        let (algorithm, until) = (key.algorithm(), format_time(info.not_after));
        note!(
            "issued {profile} certificate {} for {}: {algorithm}, valid until {until}",
            info.serial,
            joined(&info.names)
        );
        note!("possession of the key: {}", proof.meaning());
        if info.not_after < lifetime.after(started) {
            note!("warning: it gets less than {lifetime}, because its issuer expires then");
        }
        if matches!(algorithm, KeyAlgorithm::Signature(algorithm) if algorithm.handshake_schemes().is_empty())
        {
            note!("warning: {algorithm} keys cannot authenticate a TLS handshake");
        }
        Ok(())
    }
}
