//! The steps that `issue` and `renew` share: pass the gate, sign, verify, record, hand out.

use anyhow::{Context, Result, ensure};
use kem_certs::enroll::{ChallengeId, SealedCertificate};
use kem_certs::pki_types::UnixTime;
use kem_certs::{
    Authority, CertificateInfo, LeafParams, Name, PrivateKey, PublicKey, Serial, format_time,
};
use kem_suite::KeyAlgorithm;

use super::CaKeys;
use super::gate::Admitted;
use crate::console::{joined, note};
use crate::layout::Issuer;
use crate::output::{Batch, Prefix};
use crate::store::{Issued, Locked, Proof, Signer, Store};
use crate::terms::{Lifetime, Profile};

/// The key to be certified, and what is known about who has it.
pub(super) struct Subject {
    key: PublicKey,
    proof: Proof,
    private_key: Option<PrivateKey>,
    challenge: Option<ChallengeId>,
    signer: Option<Serial>,
}

impl Subject {
    pub(super) fn held(key: PublicKey, proof: Proof) -> Self {
        Self {
            key,
            proof,
            private_key: None,
            challenge: None,
            signer: None,
        }
    }

    pub(super) fn stated_by(self, signer: Option<Serial>) -> Self {
        Self { signer, ..self }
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
    pub(super) out: Prefix,
    pub(super) force: bool,
}

/// A CA that is ready to sign. Its lock keeps every check true until the certificate is on record.
pub(super) struct Issuing {
    pub(super) store: Locked,
    issuer: Issuer,
    authority: Authority,
}

impl Issuing {
    pub(super) fn start(store: &Store, keys: &mut CaKeys) -> Result<Self> {
        // The key comes before the lock, so that a prompt keeps nobody else waiting.
        let issuer = store.issuing();
        let authority = keys.authority(store, issuer)?;
        let store = store.lock()?;
        let authority = store.arm(issuer, authority)?;
        Ok(Self {
            store,
            issuer,
            authority,
        })
    }

    /// Signs, verifies, records and only then hands out, so that nothing leaves unrecorded.
    pub(super) fn finish(self, order: Order) -> Result<()> {
        let Self {
            store,
            issuer,
            authority,
        } = self;
        let Order {
            subject,
            names,
            profile,
            lifetime,
            out,
            force,
        } = order;
        let Subject {
            key,
            proof,
            private_key,
            challenge,
            signer,
        } = subject;
        let purposes = profile.purposes();
        let admitted = Admitted::check(&store, issuer, &key, proof, signer.as_ref(), purposes)?;

        let (start, end) = lifetime.period(UnixTime::now());
        let params = LeafParams::new(purposes[0], names).validity(start, end);
        let params = purposes.iter().copied().fold(params, LeafParams::also_for);
        let certificate = authority
            .issue(admitted.key(), &params)
            .context("cannot issue")?;
        let info = CertificateInfo::of(&certificate)?;
        let chain = store.chain(certificate.clone(), issuer)?;
        store
            .verifier()?
            .verify(&chain, Some(purposes[0]), None, UnixTime::now())
            .context("cannot issue")?;

        let mut batch = Batch::new(force);
        if let Some(private_key) = private_key {
            batch = batch.secret(out.with("key"), private_key.to_pem());
        }
        batch = match proof {
            Proof::Unconfirmed => batch.public(
                out.with("sealed"),
                SealedCertificate::seal(&chain)?.to_pem(),
            ),
            _ => batch.chain(&out, &chain).public_key(&out, &key),
        };
        batch.check()?;
        if let Some(id) = challenge {
            store.spend_challenge(id)?;
        }
        store.record_issued(
            &info.serial,
            &Issued {
                issuer,
                proof,
                signer: signer.map(Signer),
                days: lifetime.in_days(),
                seconds: (!lifetime.is_whole_days()).then_some(lifetime),
                certificate,
            },
        )?;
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
        if info.not_after < end {
            note!("warning: it gets less than {lifetime}, because its issuer expires then");
        }
        if matches!(algorithm, KeyAlgorithm::Signature(algorithm) if algorithm.handshake_schemes().is_empty())
        {
            note!("warning: {algorithm} keys cannot authenticate a TLS handshake");
        }
        Ok(())
    }
}
