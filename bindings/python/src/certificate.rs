//! What `getpeercert` shows of a certificate.

use kem_certs::{CertificateInfo, Name};
use pyo3::prelude::*;
use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::name::DirectoryString;

/// Each attribute is an OID and its text.
type DistinguishedName = Vec<Vec<(String, String)>>;

#[derive(IntoPyObject)]
pub(crate) struct Fields {
    subject: DistinguishedName,
    issuer: DistinguishedName,
    serial: String,
    not_before: u64,
    not_after: u64,
    names: Vec<(&'static str, String)>,
}

/// What cannot be read is left out, since asyncio asks on every connection and fails with an error.
#[pyfunction]
pub(crate) fn certificate_fields(der: &[u8]) -> Option<Fields> {
    let info = CertificateInfo::of(&der.into()).ok()?;
    let parsed = Certificate::from_der(der).ok();
    let body = parsed.as_ref().map(Certificate::tbs_certificate);
    let names = body.map(|body| (attributes(body.subject()), attributes(body.issuer())));
    let (subject, issuer) = names.unwrap_or_default();
    Some(Fields {
        subject,
        issuer,
        serial: hex::encode_upper(info.serial.as_bytes()),
        not_before: info.not_before.as_secs(),
        not_after: info.not_after.as_secs(),
        names: info.names.iter().filter_map(labelled).collect(),
    })
}

fn attributes(name: &x509_cert::name::Name) -> DistinguishedName {
    let pair = |attribute: &AttributeTypeAndValue| {
        let text = match DirectoryString::try_from(&attribute.value) {
            Ok(text) => text.into(),
            Err(_) => String::from_utf8_lossy(attribute.value.value()).into_owned(),
        };
        (attribute.oid.to_string(), text)
    };
    let parts = name.iter_rdn();
    parts.map(|part| part.iter().map(pair).collect()).collect()
}

fn labelled(name: &Name) -> Option<(&'static str, String)> {
    let label = match name {
        Name::Dns(_) => "DNS",
        Name::Ip(_) => "IP Address",
        Name::Email(_) => "email",
        Name::Uri(_) => "URI",
        _ => return None,
    };
    Some((label, name.to_string()))
}
