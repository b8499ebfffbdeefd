//! Real certificate chains: made in memory, or the user's own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use der::asn1::{Any, BitString, OctetString};
use der::oid::ObjectIdentifier;
use der::{Decode, Encode, Tagged};
use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{
    Authority, CaParams, CertificateInfo, Credential, LeafParams, PrivateKey, PublicKey, Purpose,
    Verifier, files,
};
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};

use super::algorithms;
use super::name::Name;
use super::scenario::{Fault, OwnChain, Scenario};
use super::throwaway::Throwaway;

const SERVER_NAME: &str = "localhost";

/// Keeps the CAs and keys that it has made, since some take seconds.
#[derive(Default)]
pub(crate) struct Pki {
    /// A root and the CAs below it, by their algorithms and their number.
    authorities: HashMap<(Name, Name, u8), Vec<Authority>>,
    /// By algorithm, and by whether the server holds it.
    keys: HashMap<(Name, bool), PrivateKey>,
}

/// What the two ends of a scenario hold.
#[derive(Clone)]
pub(crate) struct Material {
    pub(crate) server_name: ServerName<'static>,
    /// The root, or the intermediate where that is not sent.
    pub(crate) anchors: Vec<CertificateDer<'static>>,
    /// All that sign in the chains.
    pub(crate) signers: Vec<SignatureAlgorithm>,
    pub(crate) server_key: PrivateKey,
    /// `None` for a key that fits in no certificate.
    pub(crate) server: Option<Credential>,
    pub(crate) client: Option<Credential>,
}

impl Pki {
    /// The truth, and what the client believes. They differ only under a fault or a stale key.
    pub(crate) fn material(&mut self, scenario: &Scenario) -> Result<[Material; 2]> {
        let mut truth = self.issue(scenario)?;
        if scenario.is_stale() {
            self.keys.remove(&(scenario.leaf, true));
        }
        let mut belief = match scenario.inject {
            Some(Fault::UntrustedChain) => Self::default().issue(scenario)?,
            _ if scenario.is_stale() => self.issue(scenario)?,
            _ => truth.clone(),
        };
        if let Some(files) = &scenario.own_chain {
            anyhow::ensure!(
                !scenario.is_stale() && scenario.inject.is_none(),
                "only a fresh chain can be spoiled or stale"
            );
            Own::read(files)?.replace_server(&mut truth)?;
            belief = truth.clone();
        }
        Ok([truth, belief])
    }

    fn issue(&mut self, scenario: &Scenario) -> Result<Material> {
        let server_key = self.key(scenario.leaf, true)?;
        let client_key = scenario.client_leaf.map(|leaf| self.key(leaf, false));
        let [root, ca] = [scenario.root, scenario.ca].map(algorithms::signature);
        let (root, ca) = (root?, ca?);
        let shape = (scenario.root, scenario.ca, scenario.depth);
        let path = match self.authorities.entry(shape) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let mut path = vec![authority(None, root, &CaParams::new("Lab Root"))?];
                for level in 0..usize::from(scenario.depth) {
                    let name = format!("Lab C{}", char::from(b'A' + level as u8));
                    path.push(authority(Some(&path[level]), ca, &CaParams::new(name))?);
                }
                slot.insert(path)
            }
        };
        let last = path.len() - 1;
        // From the anchor down to the CA that signs leaves.
        let path = &path[if scenario.omit_intermediate { last } else { 0 }..];
        let issuer = &path[path.len() - 1];
        let certify = |key: PrivateKey, purpose, name: &str| -> Result<Credential> {
            let params = LeafParams::new(purpose, [kem_certs::Name::Dns(name.to_owned())]);
            let leaf = issuer.issue(key.public_key(), &params)?;
            let mut chain = vec![padded(&leaf, issuer, scenario.extra_bytes)?];
            for pair in path.windows(2).rev() {
                chain.push(padded(
                    pair[1].certificate(),
                    &pair[0],
                    scenario.extra_bytes,
                )?);
            }
            Ok(Credential::new(chain, key)?)
        };
        let server = (server_key.algorithm().is_certifiable())
            .then(|| certify(server_key.clone(), Purpose::Server, SERVER_NAME));
        let client = client_key.map(|key| certify(key?, Purpose::Client, "client.test"));
        Ok(Material {
            server_name: ServerName::try_from(SERVER_NAME)?,
            anchors: vec![path[0].certificate().clone()],
            signers: vec![root, ca],
            server_key,
            server: server.transpose()?,
            client: client.transpose()?,
        })
    }

    fn key(&mut self, name: Name, of_server: bool) -> Result<PrivateKey> {
        Ok(match self.keys.entry((name, of_server)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let key = PrivateKey::generate(algorithms::key(name)?)?;
                slot.insert(key).clone()
            }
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

/// The certificate, signed again with one more extension, which holds `len` bytes.
fn padded(
    certificate: &CertificateDer<'static>,
    issuer: &Authority,
    len: u16,
) -> Result<CertificateDer<'static>> {
    /// From the arc for documentation (RFC 5612).
    const PADDING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.127");
    if len == 0 {
        return Ok(certificate.clone());
    }
    let mut outer = Vec::<Any>::from_der(certificate)?;
    let mut fields: Vec<Any> = outer[0].decode_as()?;
    let wrapper = fields.pop().context("the certificate is empty")?;
    let mut extensions = Vec::<Any>::from_der(wrapper.value())?;
    let contents = Any::encode_from(&OctetString::new(vec![0; len.into()])?)?;
    let extension = vec![Any::encode_from(&PADDING)?, contents];
    extensions.push(Any::encode_from(&extension)?);
    fields.push(Any::new(wrapper.tag(), extensions.to_der()?)?);
    let key = issuer.key().as_signing().context("the CA cannot sign")?;
    let signature = key.sign_certificate(&fields.to_der()?)?;
    outer[0] = Any::encode_from(&fields)?;
    outer[2] = Any::encode_from(&BitString::from_bytes(&signature)?)?;
    let der = outer.to_der()?;
    anyhow::ensure!(der.len() < 1 << 16, "a certificate would exceed 64 KiB");
    Ok(der.into())
}

/// A user's chain, which its roots accept.
pub(crate) struct Own {
    credential: Credential,
    roots: Vec<CertificateDer<'static>>,
    /// From the one that signs the leaf up.
    signers: Vec<SignatureAlgorithm>,
}

impl Own {
    pub(crate) fn read(paths: &OwnChain) -> Result<Self> {
        let credential = files::credential(paths.cert.0, paths.key.0)?;
        let roots = files::certificates(paths.cacert.0)?;
        let verifier = Verifier::builder().roots(roots.clone());
        let verifier = verifier.signature_algorithms(SignatureAlgorithm::all());
        let chain = credential.chain();
        let verdict =
            (verifier.build()?).verify(chain, Some(Purpose::Server), None, UnixTime::now());
        verdict.with_context(|| format!("{:?} is not valid under its root", paths.cert.0))?;

        let top = CertificateInfo::of(&chain[chain.len() - 1])?;
        let is_issuer =
            |root: &&_| CertificateInfo::of(root).is_ok_and(|r| r.subject == top.issuer);
        let root = roots.iter().find(is_issuer).unwrap_or(&roots[0]);
        let signer = |ca: &CertificateDer<'_>| match PublicKey::parse(ca)?.algorithm() {
            KeyAlgorithm::Signature(algorithm) => Ok(algorithm),
            KeyAlgorithm::Kem(kem) => anyhow::bail!("a CA signs, and {kem} is a KEM"),
        };
        let signers = chain[1..].iter().chain([root]).map(signer);
        Ok(Self {
            signers: signers.collect::<Result<_>>()?,
            credential,
            roots,
        })
    }

    pub(crate) fn describe(&self, scenario: &mut Scenario) -> Result<()> {
        scenario.leaf = Name(self.credential.key().algorithm().name());
        scenario.ca = Name(self.signers[0].name());
        scenario.root = Name(self.signers[self.signers.len() - 1].name());
        scenario.depth = u8::try_from(self.signers.len() - 1)?;
        Ok(())
    }

    /// A client keeps the fresh chain that it has.
    fn replace_server(self, material: &mut Material) -> Result<()> {
        let name = self.credential.names().iter().find_map(|name| match name {
            kem_certs::Name::Dns(name) => ServerName::try_from(name.replace('*', "www")).ok(),
            kem_certs::Name::Ip(address) => Some((*address).into()),
            _ => None,
        });
        material.server_name = name.context("the certificate names no host")?;
        material.anchors.extend(self.roots);
        material.signers.extend(self.signers);
        material.server_key = self.credential.key().clone();
        material.server = Some(self.credential);
        Ok(())
    }
}
