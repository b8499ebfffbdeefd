//! Who may have which certificate. Names come from a token or a proven certificate, and a request
//! gives only the key.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{Challenge, Request};
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{CertificateInfo, Name, Serial, format_time};

use super::office::Office;
use crate::commands::gate::{self, Refused};
use crate::commands::issuing::{Leaf, Order, Subject};
use crate::console::joined;
use crate::est::Submission;
use crate::store::{Issued, Locked, Proof, SerialText, Store, TokenId, TokenRecord};
use crate::terms::{Lifetime, Profile};

const CHALLENGE_LIFETIME: Duration = Duration::from_secs(120);

/// What a client has shown.
#[derive(Clone)]
pub(super) enum Caller {
    Token(TokenId),
    /// The handshake has validated this leaf, and proved that the client has its key.
    Holder(CertificateDer<'static>),
}

/// A token that is of no use.
#[derive(Debug)]
pub(super) struct BadToken(String);

impl fmt::Display for BadToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the token {}; get a new one from `ca-tool token`",
            self.0
        )
    }
}

impl std::error::Error for BadToken {}

/// A host that is at the limit of `--max-renewals`.
#[derive(Debug)]
pub(super) struct TooOften(Serial);

impl fmt::Display for TooOften {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the host of certificate {} is at the limit of --max-renewals; try later",
            self.0
        )
    }
}

impl std::error::Error for TooOften {}

/// What a caller is entitled to.
struct Grant {
    names: Vec<Name>,
    profile: Profile,
    lifetime: Lifetime,
    basis: Basis,
}

enum Basis {
    Token(TokenId, TokenRecord),
    /// With the index of the CA that has it on record.
    Certificate(usize, Issued, Box<CertificateInfo>),
}

/// The caller's names. This takes no lock, so a stranger is turned away without waiting for one or
/// holding anybody up; whatever then signs asks again.
pub(super) fn names(dirs: &[PathBuf], caller: &Caller) -> Result<Vec<Name>> {
    let stores = dirs.iter().map(|dir| Store::open(dir));
    let stores: Vec<_> = stores.collect::<Result<_>>()?;
    Ok(Grant::of(stores.iter(), caller)?.names)
}

pub(super) fn challenge(office: &Office, caller: &Caller, request: &Request) -> Result<Challenge> {
    let stores = office.lock_all()?;
    Grant::of(stores.iter().map(|store| &**store), caller)?.check_names(request)?;
    ensure!(
        request.public_key().as_kem().is_some(),
        Refused("a signing key signs its request, and needs no challenge".into())
    );
    let (challenge, pending) = Challenge::new(request, UnixTime::now(), CHALLENGE_LIFETIME)?;
    stores[0].record_challenge(&pending)?;
    Ok(challenge)
}

pub(super) fn issue(
    office: &mut Office,
    caller: &Caller,
    submission: &Submission,
) -> Result<(Leaf, Proof)> {
    let mut stores = office.lock_all()?;
    let grant = Grant::of(stores.iter().map(|store| &**store), caller)?;
    grant.check_names(&submission.request)?;
    let mut subject = proven(&stores[0], &grant.basis, submission)?;
    // The gate knows only the CA that issues.
    for beside in &stores[1..] {
        gate::check_unleaked(beside, &submission.request.public_key().secret_id())?;
    }
    if let Basis::Certificate(index, record, info) = &grant.basis {
        // Whoever has a leaked key must not trade it for a new one.
        for store in &stores {
            gate::check_unleaked(store, &info.secret_id)?;
        }
        // The handshake proves the key, but the right to the names still rests on the statement.
        let signer = record.signer.as_ref().map(|signer| signer.0.clone());
        if let Some(serial) = &signer {
            gate::check_signer(&stores[*index], serial, grant.profile.purposes())?;
        }
        let line = record.line(&info.serial);
        ensure!(
            (office.renewals).admits(line.clone(), grant.lifetime.duration()),
            TooOften(info.serial.clone())
        );
        subject = subject
            .stated_by(signer.filter(|_| *index == 0))
            .in_line(Some(line));
    }
    let order = Order {
        subject,
        names: grant.names,
        profile: grant.profile,
        lifetime: grant.lifetime,
    };
    let issuing = office.issuing(stores.remove(0))?;
    let basis = grant.basis;
    let (leaf, ()) = issuing.issue(&order, |leaf| match basis {
        Basis::Token(id, mut token) => {
            token.serial = Some(SerialText(leaf.info.serial.clone()));
            issuing.store.save_token(id, &token)
        }
        Basis::Certificate(..) => Ok(()),
    })?;
    Ok((leaf, order.subject.proof()))
}

/// Neither a statement nor a sealed certificate would show that anyone has the key.
fn proven(store: &Locked, basis: &Basis, submission: &Submission) -> Result<Subject> {
    let request = &submission.request;
    let key = request.public_key().clone();
    if let Some(response) = &submission.response {
        let stale = "the response answers no open challenge; ask for a new one";
        let pending = store.challenge(response.id())?;
        let pending = pending.ok_or_else(|| Refused(stale.into()))?;
        pending.verify(request, response, UnixTime::now())?;
        return Ok(Subject::challenged(key, response.id()));
    }
    let proof = match basis {
        Basis::Certificate(_, _, info) if info.key_fingerprint == key.fingerprint() => {
            Proof::Handshake
        }
        _ if request.has_proof() => request.verify_proof().map(|()| Proof::Generation)?,
        _ if key.as_kem().is_some() => bail!(Refused(
            "possession of the KEM key is not proven; post the request to /challenge, and send it \
             here with the response"
                .into()
        )),
        _ => request.verify_signature().map(|()| Proof::Signature)?,
    };
    Ok(Subject::held(key, proof))
}

impl Grant {
    /// The store that issues is the first.
    fn of<'a>(mut stores: impl Iterator<Item = &'a Store>, caller: &Caller) -> Result<Self> {
        match caller {
            Caller::Token(id) => Self::of_token(stores.next().context("no CA")?, *id),
            Caller::Holder(certificate) => Self::of_holder(stores, certificate),
        }
    }

    fn of_token(store: &Store, id: TokenId) -> Result<Self> {
        let Some(token) = store.token(id)? else {
            bail!(BadToken("is unknown here, or has been withdrawn".into()));
        };
        ensure!(
            !store.is_spent(&token)?,
            BadToken("has been used already".into())
        );
        ensure!(
            token.expires() >= UnixTime::now(),
            BadToken(format!("expired at {}", format_time(token.expires())))
        );
        Ok(Self {
            names: token.names.clone(),
            profile: token.profile,
            lifetime: token.seconds,
            basis: Basis::Token(id, token),
        })
    }

    fn of_holder<'a>(
        stores: impl Iterator<Item = &'a Store>,
        certificate: &CertificateDer<'static>,
    ) -> Result<Self> {
        let info = CertificateInfo::of(certificate)?;
        let serial = info.serial.clone();
        let refused = |why: &str| {
            Refused(format!(
                "certificate {serial} {why}; enrol again with a new token"
            ))
        };
        for (index, store) in stores.enumerate() {
            let record = store.issued(&serial)?;
            let Some(record) = record.filter(|record| record.certificate == *certificate) else {
                continue;
            };
            ensure!(
                store.revoked(&serial)?.is_none(),
                refused("has been revoked")
            );
            ensure!(
                store.issuer_revoked(record.issuer)?.is_none(),
                refused("is from an intermediate that has been revoked")
            );
            ensure!(info.not_after >= UnixTime::now(), refused("has expired"));
            let profile = Profile::of(&info.purposes).filter(|_| !info.is_ca);
            return Ok(Self {
                names: info.names.clone(),
                profile: profile.ok_or_else(|| refused("is not a host's"))?,
                lifetime: record.lifetime(),
                basis: Basis::Certificate(index, record, info.into()),
            });
        }
        bail!(refused("is not on this CA's record"))
    }

    fn check_names(&self, request: &Request) -> Result<()> {
        let mut asked = request.names().iter();
        let Some(name) = asked.find(|name| !self.names.contains(name)) else {
            return Ok(());
        };
        let basis = match self.basis {
            Basis::Token(..) => "token",
            Basis::Certificate(..) => "certificate",
        };
        bail!(Refused(format!(
            "the request asks for {:.255}, but the {basis} is only for {:.500}",
            name.to_string(),
            joined(&self.names)
        )))
    }
}
