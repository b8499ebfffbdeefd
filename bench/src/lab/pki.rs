//! Real certificate chains, made in memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;
use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_certs::{Authority, CaParams, Credential, LeafParams, Name, PrivateKey, Purpose};
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};

use super::scenario::{Fault, Scenario};
use super::throwaway::Throwaway;

const SERVER_NAME: &str = "localhost";

pub(crate) fn server_name() -> ServerName<'static> {
    ServerName::try_from(SERVER_NAME).expect("it is a DNS name")
}

/// Keeps the CAs and keys that it has made, since some take seconds.
#[derive(Default)]
pub(crate) struct Pki {
    /// A root and its intermediate, by their algorithms.
    authorities: HashMap<[SignatureAlgorithm; 2], [Authority; 2]>,
    /// By algorithm, and by whether the server holds it.
    keys: HashMap<(KeyAlgorithm, bool), PrivateKey>,
}

/// What the two ends of a scenario hold.
#[derive(Clone)]
pub(crate) struct Material {
    /// The root, or the intermediate where that is not sent.
    pub(crate) anchor: CertificateDer<'static>,
    pub(crate) server_key: PrivateKey,
    /// `None` for a key that fits in no certificate.
    pub(crate) server: Option<Credential>,
    pub(crate) client: Option<Credential>,
}

impl Pki {
    /// The truth, and what the client believes. They differ only under an injected fault.
    pub(crate) fn material(&mut self, scenario: &Scenario) -> Result<[Material; 2]> {
        let truth = self.issue(scenario)?;
        let belief = match scenario.inject {
            None => truth.clone(),
            Some(Fault::UntrustedChain) => Self::default().issue(scenario)?,
            Some(Fault::StaleKey) => {
                self.keys.remove(&(scenario.leaf, true));
                self.issue(scenario)?
            }
        };
        Ok([truth, belief])
    }

    fn issue(&mut self, scenario: &Scenario) -> Result<Material> {
        let server_key = self.key(scenario.leaf, true)?;
        let client_key = scenario.client_leaf().map(|leaf| self.key(leaf, false));
        let [root, ca] = match self.authorities.entry([scenario.root, scenario.ca]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let root = authority(None, scenario.root, &CaParams::new("Lab Root"))?;
                let ca = authority(Some(&root), scenario.ca, &CaParams::new("Lab CA"))?;
                slot.insert([root, ca])
            }
        };
        let certify = |key: PrivateKey, purpose, name: &str| -> Result<Credential> {
            let params = LeafParams::new(purpose, [Name::Dns(name.to_owned())]);
            let mut chain = vec![ca.issue(key.public_key(), &params)?];
            if !scenario.omit_intermediate {
                chain.push(ca.certificate().clone());
            }
            Ok(Credential::new(chain, key)?)
        };
        let server = (scenario.leaf.is_certifiable())
            .then(|| certify(server_key.clone(), Purpose::Server, SERVER_NAME));
        let client = client_key.map(|key| certify(key?, Purpose::Client, "client.test"));
        let anchor = if scenario.omit_intermediate {
            &ca
        } else {
            &root
        };
        Ok(Material {
            anchor: anchor.certificate().clone(),
            server_key,
            server: server.transpose()?,
            client: client.transpose()?,
        })
    }

    fn key(&mut self, algorithm: KeyAlgorithm, of_server: bool) -> Result<PrivateKey> {
        Ok(match self.keys.entry((algorithm, of_server)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(PrivateKey::generate(algorithm)?).clone(),
        })
    }
}

fn authority(
    issuer: Option<&Authority>,
    algorithm: SignatureAlgorithm,
    params: &CaParams,
) -> Result<Authority> {
    let store = || {
        Throwaway::new(move |done, _| {
            if done == 0 {
                eprintln!("computing an {algorithm} key, which takes up to a minute");
            }
            Ok(())
        })
    };
    Ok(match (issuer, algorithm.is_stateful()) {
        (None, false) => Authority::root(algorithm, params),
        (None, true) => Authority::stateful_root(algorithm, params, store()),
        (Some(issuer), false) => issuer.intermediate(algorithm, params),
        (Some(issuer), true) => issuer.stateful_intermediate(algorithm, params, store()),
    }?)
}
