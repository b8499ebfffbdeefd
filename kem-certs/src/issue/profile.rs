//! The subjects and extensions that we write. They are few, since every handshake carries them.

use der::asn1::{Any, OctetString, SetOfVec};
use der::oid::db::rfc4519::COMMON_NAME;
use der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use der::oid::db::rfc5912::RSA_ENCRYPTION;
use der::{Encode, Tag};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::ext::pkix::constraints::name::{GeneralSubtree, GeneralSubtrees};
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
    NameConstraints, SubjectAltName, SubjectKeyIdentifier,
};

use super::{CaParams, LeafParams};
use crate::error::DerContext;
use crate::key::{leaf_usage, sha256};
use crate::x509::{Cert, NewExtensions, split_spki};
use crate::{Error, Name, PublicKey, Purpose, Subtree};

/// RFC 5280's `ub-common-name`.
const MAX_COMMON_NAME: usize = 64;

/// The parts of a certificate that say who its subject is.
pub(super) struct Profile {
    /// A distinguished name, in DER.
    pub(super) subject: Vec<u8>,
    pub(super) extensions: NewExtensions,
}

pub(super) fn authority(key: &PublicKey, params: &CaParams) -> Result<Profile, Error> {
    let name = &params.common_name;
    if !(1..=MAX_COMMON_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
        let reason = "a CA's name has 1 to 64 printable characters";
        return Err(Error::invalid_text(name, reason));
    }
    let build = || {
        let mut extensions = NewExtensions::default();
        extensions.add(
            true,
            BasicConstraints {
                ca: true,
                path_len_constraint: params.path_len,
            },
        )?;
        extensions.add(true, KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign))?;
        if !params.permitted.is_empty() || !params.excluded.is_empty() {
            extensions.add(true, name_constraints(params)?)?;
        }
        extensions.add(false, SubjectKeyIdentifier(key_id(key.spki())?))?;
        Ok(Profile {
            subject: distinguished_name(Some(name))?,
            extensions,
        })
    };
    build().encoding()
}

/// What `other` says of itself, as `issuer` repeats it.
pub(super) fn cross(other: &Cert<'_>, issuer: &Cert<'_>) -> Result<Profile, Error> {
    let basic = other.extension::<BasicConstraints>()?;
    let constraints = (other.extension::<NameConstraints>()?).or(issuer.extension()?);
    let build = || {
        let mut extensions = NewExtensions::default();
        if let Some(basic) = basic {
            extensions.add(true, basic)?;
        }
        extensions.add(true, KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign))?;
        if let Some(constraints) = constraints {
            extensions.add(true, constraints)?;
        }
        extensions.add(false, SubjectKeyIdentifier(key_id_of(other)?))?;
        Ok(Profile {
            subject: other.tbs.subject.to_der()?,
            extensions,
        })
    };
    build().encoding()
}

pub(super) fn leaf(key: &PublicKey, params: &LeafParams) -> Result<Profile, Error> {
    let is_server = params.purposes.contains(&Purpose::Server);
    if is_server && !params.names.iter().any(Name::is_host) {
        return Err(Error::refused(
            "a server certificate needs a DNS name or IP address, or no client can accept it",
        ));
    }
    let usages = params.purposes.iter().map(|purpose| match purpose {
        Purpose::Server => ID_KP_SERVER_AUTH,
        Purpose::Client => ID_KP_CLIENT_AUTH,
    });
    let names = alt_names(&params.names)?;
    let common_name = common_name(&params.names);
    let mut key_usage = KeyUsage(leaf_usage(key.algorithm()).into());
    // NSS wants this of an RSA server even in TLS 1.3, where the key only signs.
    if is_server && key.algorithm().oid() == RSA_ENCRYPTION.to_string() {
        key_usage.0 |= KeyUsages::KeyEncipherment;
    }
    let build = || {
        let mut extensions = NewExtensions::default();
        // RFC 5280 section 4.2.1.6: critical when the subject is empty.
        extensions.add(common_name.is_none(), names)?;
        extensions.add(true, key_usage)?;
        extensions.add(false, ExtendedKeyUsage(usages.collect()))?;
        extensions.add(false, SubjectKeyIdentifier(key_id(key.spki())?))?;
        Ok(Profile {
            subject: distinguished_name(common_name.as_deref())?,
            extensions,
        })
    };
    build().encoding()
}

pub(crate) fn alt_names(names: &[Name]) -> Result<SubjectAltName, Error> {
    if names.is_empty() {
        return Err(Error::refused("a certificate needs at least one name"));
    }
    Ok(SubjectAltName(
        names
            .iter()
            .map(Name::to_general)
            .collect::<Result<_, _>>()?,
    ))
}

/// Never an IP address, which OpenSSL would hold against DNS name constraints.
pub(crate) fn common_name(names: &[Name]) -> Option<String> {
    let names = names.iter().filter(|name| !matches!(name, Name::Ip(_)));
    names
        .map(Name::to_string)
        .find(|name| name.len() <= MAX_COMMON_NAME)
}

pub(crate) fn distinguished_name(common_name: Option<&str>) -> der::Result<Vec<u8>> {
    let component = |name: &str| {
        let value = Any::new(Tag::Utf8String, name.as_bytes())?;
        SetOfVec::try_from([AttributeTypeAndValue {
            oid: COMMON_NAME,
            value,
        }])
    };
    common_name
        .into_iter()
        .map(component)
        .collect::<der::Result<Vec<_>>>()?
        .to_der()
}

pub(super) fn authority_key_id(issuer: &Cert<'_>) -> der::Result<AuthorityKeyIdentifier> {
    Ok(AuthorityKeyIdentifier {
        key_identifier: Some(key_id_of(issuer)?),
        ..Default::default()
    })
}

fn key_id_of(ca: &Cert<'_>) -> der::Result<OctetString> {
    ca.key_id()
        .map_or_else(|| key_id(ca.spki()), OctetString::new)
}

/// RFC 7093 section 2, method 1.
fn key_id(spki: &[u8]) -> der::Result<OctetString> {
    OctetString::new(&sha256(split_spki(spki)?.1)[..20])
}

fn name_constraints(params: &CaParams) -> der::Result<NameConstraints> {
    let mut excluded = params.excluded.clone();
    let domains = params
        .permitted
        .iter()
        .filter(|subtree| subtree.is_dns())
        .count();
    let unnamed_kind: &[Subtree] = match (domains, params.permitted.len() - domains) {
        (1.., 0) => &[Subtree::ALL_IPV4, Subtree::ALL_IPV6],
        (0, 1..) => &[Subtree::ALL_DNS],
        _ => &[],
    };
    excluded.extend(
        unnamed_kind
            .iter()
            .filter(|all| !params.excluded.contains(all))
            .cloned(),
    );
    Ok(NameConstraints {
        permitted_subtrees: subtrees(&params.permitted)?,
        excluded_subtrees: subtrees(&excluded)?,
    })
}

fn subtrees(list: &[Subtree]) -> der::Result<Option<GeneralSubtrees>> {
    let encode = |subtree: &Subtree| {
        Ok(GeneralSubtree {
            base: subtree.to_general()?,
            minimum: 0,
            maximum: None,
        })
    };
    (!list.is_empty())
        .then(|| list.iter().map(encode).collect())
        .transpose()
}
