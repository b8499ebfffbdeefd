//! The CAs that are served, with their keys.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kem_certs::Name;
use kem_certs::pki_types::{CertificateDer, UnixTime};
use tokio::sync::watch;

use super::admission::Renewals;
use super::upkeep::{Published, Upkeep};
use crate::commands::CaKeys;
use crate::commands::crl::RootCrlDays;
use crate::commands::issuing::Issuing;
use crate::layout::Issuer;
use crate::store::{Locked, Store};
use crate::terms::Lifetime;

pub(super) struct Office {
    /// The one that issues is the first.
    cas: Vec<Ca>,
    terms: Terms,
    upkeep: Upkeep,
    published: watch::Sender<Arc<Published>>,
    pub(super) renewals: Renewals,
}

pub(super) struct Terms {
    pub(super) names: Vec<Name>,
    pub(super) own_lifetime: Lifetime,
    pub(super) crl_lifetime: Lifetime,
    pub(super) root_crl: RootCrlDays,
}

pub(super) struct Ca {
    pub(super) dir: PathBuf,
    pub(super) keys: CaKeys,
    /// All services lock their directories in this order, so that no two wait for each other.
    rank: PathBuf,
}

impl Office {
    pub(super) fn open(
        mut cas: Vec<Ca>,
        terms: Terms,
        renewals: Renewals,
    ) -> Result<(Self, watch::Receiver<Arc<Published>>)> {
        let upkeep = Upkeep::start(&mut cas, &terms)?;
        (cas.iter_mut()).for_each(|ca| ca.keys.passphrases.stop_asking());
        let (published, receiver) = watch::channel(Arc::new(upkeep.publish()?));
        let office = Self {
            cas,
            terms,
            upkeep,
            published,
            renewals,
        };
        Ok((office, receiver))
    }

    /// Renews what is due. This is cheap if nothing is.
    pub(super) fn refresh(&mut self) -> Result<()> {
        if self.upkeep.renew(&mut self.cas, &self.terms) {
            self.published
                .send_replace(Arc::new(self.upkeep.publish()?));
        }
        Ok(())
    }

    /// In the order of the CAs.
    pub(super) fn lock_all(&self) -> Result<Vec<Locked>> {
        let mut order: Vec<_> = self.cas.iter().enumerate().collect();
        order.sort_by_key(|&(_, ca)| &ca.rank);
        let mut locked = Vec::new();
        for (index, ca) in order {
            locked.push((index, ca.open()?.lock()?));
        }
        locked.sort_by_key(|(index, _)| *index);
        Ok(locked.into_iter().map(|(_, store)| store).collect())
    }

    /// `store` is the first CA's.
    pub(super) fn issuing(&mut self, store: Locked) -> Result<Issuing> {
        self.cas[0].issuing(store, &self.terms)
    }
}

impl Ca {
    pub(super) fn new(dir: PathBuf, keys: CaKeys) -> Result<Self> {
        Store::open(&dir)?;
        let rank = dir.canonicalize();
        let rank = rank.with_context(|| format!("cannot read {}", dir.display()))?;
        Ok(Self { dir, keys, rank })
    }

    pub(super) fn open(&self) -> Result<Store> {
        Store::open(&self.dir)
    }

    pub(super) fn root(&self) -> Result<CertificateDer<'static>> {
        self.open()?.certificate(Issuer::ROOT)
    }

    pub(super) fn issuing(&mut self, store: Locked, terms: &Terms) -> Result<Issuing> {
        let issuer = settled_issuer(&store, terms)?;
        let authority = self.keys.authority(&store, issuer)?;
        Issuing::under(store, issuer, authority)
    }
}

/// The CA that issues in the service. Peers refuse the leaves of a new intermediate until they have
/// its CRL, so its predecessor goes on until every CRL file without it has expired.
pub(super) fn settled_issuer(store: &Store, terms: &Terms) -> Result<Issuer> {
    let wait = terms.crl_lifetime;
    let mut issuer = store.issuing();
    while issuer.0 > 1 {
        let file = store.certificate_path(issuer).metadata();
        let age = file
            .ok()
            .and_then(|file| file.modified().ok()?.elapsed().ok());
        let earlier = Issuer(issuer.0 - 1);
        if age.is_none_or(|age| age >= wait.duration())
            || store.issuer_revoked(earlier)?.is_some()
            || store.info(earlier)?.not_after < wait.after(UnixTime::now())
        {
            break;
        }
        issuer = earlier;
    }
    Ok(issuer)
}
