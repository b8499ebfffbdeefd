//! The certificates and CRLs of one configuration, and the one check of them that the start, a
//! reload and the health page share.

#![cfg_attr(not(unix), allow(dead_code))]

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use kem_certs::{
    CertificateInfo, Credential, CrlInfo, Purpose, Serial, Verifier, VerifyErrorKind, format_time,
};
use tracing::warn;

use crate::shared::clock;
use crate::shared::failure::Failure;

pub struct FileSet {
    purpose: Purpose,
    pub(super) own: Vec<Own>,
    pub(super) trust: Option<Trust>,
    pub(super) intermediates: Vec<CertificateDer<'static>>,
    /// Each issuer and serial number in the CRLs, once that is needed.
    listed: OnceLock<HashSet<(Arc<str>, Serial)>>,
    /// A stored key's certificate. Without it there are full handshakes.
    server_key: Option<(PathBuf, UnixTime)>,
    /// A server has a key that needs no certificate.
    pub(super) works_without_own: bool,
    /// A client has a pin, or a server lets anonymous clients in.
    pub(super) works_without_trust: bool,
    /// Anyone may ask for the state, and finding it costs signature checks.
    last_state: Mutex<Option<(UnixTime, Arc<State>)>>,
}

/// A file of our own certificates, with a credential for each leaf.
pub(super) struct Own {
    pub(super) file: PathBuf,
    pub(super) credentials: Vec<Credential>,
}

pub(super) struct Trust {
    /// What messages and metrics call the roots: their file, or a list of their files.
    pub(super) roots: PathBuf,
    pub(super) crls: Vec<(PathBuf, Vec<CertificateRevocationListDer<'static>>)>,
    pub(super) verifier: Verifier,
}

/// How a set stands at one time.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) expiries: Vec<(Expiring, PathBuf, UnixTime)>,
    /// Whatever fails some handshakes.
    faults: Vec<String>,
    /// Why no handshake can succeed, if that is so.
    pub(crate) outage: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expiring {
    Certificate,
    Root,
    Crl,
    ServerKey,
}

impl FileSet {
    /// `purpose` is what our own certificates must be fit for.
    pub(super) fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            own: Vec::new(),
            trust: None,
            intermediates: Vec::new(),
            listed: OnceLock::new(),
            server_key: None,
            works_without_own: false,
            works_without_trust: false,
            last_state: Mutex::default(),
        }
    }

    pub(super) fn note_server_key(&mut self, file: &Path, chain: &[CertificateDer<'_>]) {
        let leaf = chain
            .first()
            .and_then(|leaf| CertificateInfo::of(leaf).ok());
        self.server_key = leaf.map(|leaf| (file.to_owned(), leaf.not_after));
    }

    /// Warns of each fault. At the start that is all, since a peer that pins our key minds none.
    /// As the successor of `old`, the set may bring no new fault, and must undo nothing.
    pub fn check(&self, old: Option<&Self>) -> Result<(), Failure> {
        let now = clock::now();
        let state = self.state_at(now);
        if let Some(old) = old {
            // One that is in force already must not hold up a new CRL, say.
            let known = old.state_at(now).faults;
            if let Some(fault) = state.faults.iter().find(|fault| !known.contains(fault)) {
                return Err(Failure::new(fault));
            }
            self.check_replaces(old, now)?;
            self.warn_of_lost_names(old);
            self.warn_of_lost_kinds(old);
        }
        self.check_unrevoked(old, now)?;
        state.faults.iter().for_each(|fault| warn!("{fault}"));
        Ok(())
    }

    /// For a set that replaces none, but should have no fault all the same.
    pub(crate) fn check_strictly(&self) -> Result<(), Failure> {
        self.check(Some(&Self::new(self.purpose)))
    }

    /// Whether one of our certificates is for `name`, or we need none.
    pub(crate) fn serves(&self, name: &ServerName<'_>) -> bool {
        self.works_without_own || self.credentials().any(|own| own.covers(name))
    }

    /// Fails if this set revokes or distrusts the chain of a client that an earlier set let in. The
    /// passing of time is no cause: a connection may outlive its certificate, and a late CRL.
    pub(crate) fn still_trusts(&self, chain: &[CertificateDer<'_>]) -> Result<(), String> {
        use VerifyErrorKind::{Expired, NotYetValid, RevocationUnknown};
        let Some(trust) = &self.trust else {
            return Ok(());
        };
        if trust.verifier.verify_client(chain, clock::now()).is_ok() {
            return Ok(());
        }
        // The verifier stops at an expiry or a missing CRL, which must not hide a revocation.
        let infos = Vec::from_iter(chain.iter().flat_map(CertificateInfo::of));
        let listed = self.listed.get_or_init(|| trust.listed());
        let is_listed = |it: &&CertificateInfo| {
            listed.contains(&(it.issuer.as_str().into(), it.serial.clone()))
        };
        if let Some(revoked) = infos.iter().find(is_listed) {
            return Err(format!(
                "the certificate with the serial {} was revoked",
                revoked.serial
            ));
        }
        // A cross-certificate that came after the handshake may lead to a new root.
        let issuers = self.credentials().flat_map(|own| &own.chain()[1..]);
        let mut chain = chain.to_vec();
        chain.extend(issuers.chain(&self.intermediates).map(|der| der[..].into()));
        let last_valid =
            (infos.first()).map_or(clock::now(), |leaf| leaf.not_after.min(clock::now()));
        match trust.verifier.verify_client(&chain, last_valid) {
            Err(error) if ![Expired, NotYetValid, RevocationUnknown].contains(&error.kind()) => {
                Err(error.to_string())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn state(&self) -> Arc<State> {
        let now = clock::now();
        let mut last = (self.last_state.lock()).unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(at, _)| *at != now);
        let (_, state) = last.get_or_insert_with(|| (now, Arc::new(self.state_at(now))));
        state.clone()
    }

    fn state_at(&self, now: UnixTime) -> State {
        let mut state = State::default();
        let verifier = self.trust.as_ref().map(|trust| &trust.verifier);
        for own in &self.own {
            let (until, fault) = own.check(self.purpose, verifier, now);
            state.expires(Expiring::Certificate, &own.file, until);
            state.faults.extend(fault);
        }
        if state.faults.len() == self.own.len() && !self.works_without_own {
            state.outage = state.faults.first().cloned();
        }
        if let Some(trust) = &self.trust {
            trust.note_expiries(&mut state, now);
            if let Err(error) = trust.verifier.check(&self.own_certificates(), now) {
                let fault = trust.fault(error);
                if !self.works_without_trust {
                    state.outage.get_or_insert(fault.clone());
                }
                state.faults.push(fault);
            }
        }
        if let Some((file, until)) = &self.server_key {
            state.expires(Expiring::ServerKey, file, *until);
        }
        state
    }

    fn check_replaces(&self, old: &Self, now: UnixTime) -> Result<(), Failure> {
        let verifier = self.trust.as_ref().map(|trust| &trust.verifier);
        for new in &self.own {
            let same_file = old.own.iter().find(|old| old.file == new.file);
            let is_gone = |old: &&Own| self.own.iter().all(|own| own.file != old.file);
            let renamed = || old.own.iter().filter(is_gone).find(|old| old.is_like(new));
            let Some(old) = same_file.or_else(renamed) else {
                continue;
            };
            new.check_each_ca(old, self.purpose, verifier, now)?;
            let replaced = new.credentials[0].check_replaces(&old.credentials[0], now);
            replaced.map_err(|error| Failure::about(new.file.display(), error))?;
        }
        let (Some(new), Some(old)) = (&self.trust, &old.trust) else {
            return Ok(());
        };
        let replaced = (new.verifier).check_replaces(&old.verifier, &self.own_certificates(), now);
        replaced.map_err(|error| Failure::new(new.fault(error)))
    }

    /// A certificate that is in use already only draws a warning, so that its CRL can be taken.
    fn check_unrevoked(&self, old: Option<&Self>, now: UnixTime) -> Result<(), Failure> {
        let Some(trust) = self.trust.as_ref().filter(|trust| !trust.crls.is_empty()) else {
            return Ok(());
        };
        for own in &self.own {
            for chain in own.credentials.iter().map(Credential::chain) {
                let result = trust.verifier.verify(chain, Some(self.purpose), None, now);
                let revoked = result
                    .err()
                    .filter(|error| error.kind() == VerifyErrorKind::Revoked);
                let Some(error) = revoked else {
                    continue;
                };
                let lacks_it = |old: &Self| old.credentials().all(|old| old.chain()[0] != chain[0]);
                if old.is_some_and(lacks_it) {
                    return Err(Failure::about(own.file.display(), error));
                }
                warn!("{}: {error}", own.file.display());
            }
        }
        Ok(())
    }

    /// Most peers take only KEM keys, or only signing keys.
    fn warn_of_lost_kinds(&self, old: &Self) {
        for (kind, is_kem) in [("KEM", true), ("signing", false)] {
            let is_of_kind = |own: &Credential| own.key().as_kem().is_some() == is_kem;
            if old.credentials().any(is_of_kind) && !self.credentials().any(is_of_kind) {
                warn!("no certificate of ours has a {kind} key any more");
            }
        }
    }

    /// No error, as a name may be given up on purpose.
    fn warn_of_lost_names(&self, old: &Self) {
        let mut names = old.credentials().flat_map(Credential::names);
        let is_kept = |name| self.credentials().any(|own| own.names().contains(name));
        if let Some(name) = names.find(|name| !is_kept(name)) {
            warn!("no certificate of ours names {name} any more");
        }
    }

    fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.own.iter().flat_map(|own| &own.credentials)
    }

    /// Our own CAs may be the peers' too, and so show whether their CRLs are genuine.
    fn own_certificates(&self) -> Vec<CertificateDer<'_>> {
        let chains = self.credentials().flat_map(Credential::chain);
        chains.map(|der| der[..].into()).collect()
    }
}

impl Own {
    fn is_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.credentials[0], &other.credentials[0]);
        ours.names() == theirs.names() && ours.key().algorithm() == theirs.key().algorithm()
    }

    /// Fails if a CA gave `old` a sound chain, and has only unsound ones here. Its peers may trust
    /// no other, so another CA's leaf does not make up for that.
    fn check_each_ca(
        &self,
        old: &Self,
        purpose: Purpose,
        verifier: Option<&Verifier>,
        now: UnixTime,
    ) -> Result<(), Failure> {
        let issuer = |own: &Credential| {
            CertificateInfo::of(&own.chain()[0])
                .ok()
                .map(|leaf| leaf.issuer)
        };
        let check = |own: &Credential| own.check(purpose, verifier, now);
        for old in old.credentials.iter().filter(|old| check(old).is_ok()) {
            let successors = self
                .credentials
                .iter()
                .filter(|new| issuer(new) == issuer(old));
            let results =
                successors.map(|new| check(new).and_then(|_| new.check_replaces(old, now)));
            if let Some(Err(error)) = results.reduce(|best, next| best.or(next)) {
                return Err(Failure::about(self.file.display(), error));
            }
        }
        Ok(())
    }

    /// When the next leaf that is valid stops being so; or if none is, the best one's end and fault.
    fn check(
        &self,
        purpose: Purpose,
        verifier: Option<&Verifier>,
        now: UnixTime,
    ) -> (UnixTime, Option<String>) {
        let check = |credential: &Credential| credential.check(purpose, verifier, now);
        let results: Vec<_> = self.credentials.iter().map(check).collect();
        if let Some(&until) = results.iter().flatten().min() {
            return (until, None);
        }
        let error = results.into_iter().find_map(Result::err);
        let fault = error.map(|error| format!("{}: {error}", self.file.display()));
        (self.credentials[0].not_after(), fault)
    }
}

impl Trust {
    fn listed(&self) -> HashSet<(Arc<str>, Serial)> {
        let crls = self.crls.iter().flat_map(|(_, crls)| crls);
        let entries = crls.flat_map(CrlInfo::of).flat_map(|crl| {
            let issuer = Arc::<str>::from(crl.issuer);
            (crl.revocations.into_iter()).map(move |entry| (issuer.clone(), entry.serial))
        });
        entries.collect()
    }

    fn note_expiries(&self, state: &mut State, now: UnixTime) {
        state.expires(Expiring::Root, &self.roots, self.verifier.root_expiry(now));
        for (file, crls) in &self.crls {
            let Some(until) = self.verifier.crl_expiry(crls, now) else {
                continue;
            };
            state.expires(Expiring::Crl, file, until);
            if until < now {
                let (file, until) = (file.display(), format_time(until));
                (state.faults).push(format!("{file}: the CRL expired at {until}"));
            }
        }
    }

    /// The verifier names the CA, but knows no files.
    fn fault(&self, error: kem_certs::Error) -> String {
        let crls = self.crls.iter().map(|(file, _)| file);
        let files = crls.chain([&self.roots]).map(|file| file.to_string_lossy());
        format!("{}: {error}", files.collect::<Vec<_>>().join(", "))
    }
}

impl State {
    fn expires(&mut self, what: Expiring, file: &Path, at: UnixTime) {
        self.expiries.push((what, file.to_owned(), at));
    }
}
