//! Certificate revocation lists (RFC 5280 section 5).

use std::fmt;
use std::str::FromStr;

use der::asn1::{AnyRef, IntRef};
use der::{Decode, Sequence};
use rustls_pki_types::{CertificateRevocationListDer, UnixTime};
use x509_cert::ext::pkix::{CrlNumber, CrlReason};
use x509_cert::time::Time;

use crate::error::DerContext;
use crate::info::signature_name;
use crate::x509::{Extension, Signed, decode_extension, display_name, unix_time};
use crate::{Error, Serial};

/// One entry of a CRL.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revocation {
    /// The certificate's serial number.
    pub serial: Serial,
    /// When it was revoked.
    pub time: UnixTime,
    /// Why it was revoked.
    pub reason: RevocationReason,
}

impl Revocation {
    /// An entry for [`Authority::crl`](crate::Authority::crl).
    pub fn new(serial: Serial, time: UnixTime, reason: RevocationReason) -> Self {
        Self {
            serial,
            time,
            reason,
        }
    }
}

/// Why a certificate was revoked. As text: `key-compromise`, `superseded` and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RevocationReason {
    /// No reason is given, or one that is not listed here.
    #[default]
    Unspecified,
    /// A leaf's private key has leaked.
    KeyCompromise,
    /// A CA's private key has leaked.
    CaCompromise,
    /// The subject's name or owner has changed.
    AffiliationChanged,
    /// Another certificate has replaced it.
    Superseded,
    /// The subject is out of service.
    CessationOfOperation,
    /// The subject may no longer do what the certificate allows.
    PrivilegeWithdrawn,
}

const REASONS: [(RevocationReason, CrlReason, &str); 7] = [
    (
        RevocationReason::Unspecified,
        CrlReason::Unspecified,
        "unspecified",
    ),
    (
        RevocationReason::KeyCompromise,
        CrlReason::KeyCompromise,
        "key-compromise",
    ),
    (
        RevocationReason::CaCompromise,
        CrlReason::CaCompromise,
        "ca-compromise",
    ),
    (
        RevocationReason::AffiliationChanged,
        CrlReason::AffiliationChanged,
        "affiliation-changed",
    ),
    (
        RevocationReason::Superseded,
        CrlReason::Superseded,
        "superseded",
    ),
    (
        RevocationReason::CessationOfOperation,
        CrlReason::CessationOfOperation,
        "cessation-of-operation",
    ),
    (
        RevocationReason::PrivilegeWithdrawn,
        CrlReason::PrivilegeWithdrawn,
        "privilege-withdrawn",
    ),
];

impl RevocationReason {
    fn row(self) -> (Self, CrlReason, &'static str) {
        REASONS
            .into_iter()
            .find(|row| row.0 == self)
            .expect("every reason has a row")
    }

    pub(crate) fn code(self) -> CrlReason {
        self.row().1
    }

    fn from_code(code: u8) -> Self {
        REASONS
            .iter()
            .find(|row| row.1 as u8 == code)
            .map_or(Self::Unspecified, |row| row.0)
    }
}

impl FromStr for RevocationReason {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = |name: &str| name.replace('-', "").to_ascii_lowercase();
        let row = REASONS.iter().find(|row| plain(row.2) == plain(text));
        row.map(|row| row.0).ok_or_else(|| {
            let known = REASONS.map(|row| row.2).join(", ");
            Error::invalid_text(text, format_args!("the known reasons are {known}"))
        })
    }
}

impl fmt::Display for RevocationReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().2)
    }
}

/// The fields of a CRL. Text is escaped, and safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrlInfo {
    /// The issuer, as in RFC 4514.
    pub issuer: String,
    /// The CRL number, if there is one that fits.
    pub number: Option<u128>,
    /// When it was made.
    pub this_update: UnixTime,
    /// When it expires.
    pub next_update: Option<UnixTime>,
    /// The name or OID of the signature algorithm.
    pub signature_algorithm: String,
    /// The revoked certificates.
    pub revocations: Vec<Revocation>,
}

impl CrlInfo {
    /// Reads the fields of `crl`, without checking its signature.
    pub fn of(crl: &CertificateRevocationListDer<'_>) -> Result<Self, Error> {
        let crl = Crl::parse(crl)?;
        let revocation = |entry: &RevokedCertificate<'_>| {
            Ok(Revocation::new(
                Serial::from_bytes(entry.serial.as_bytes()),
                unix_time(entry.time),
                entry.reason()?,
            ))
        };
        Ok(Self {
            issuer: display_name(crl.tbs.issuer),
            number: crl.number()?.and_then(|bytes| {
                bytes.iter().try_fold(0u128, |n, byte| {
                    Some(n.checked_mul(256)? | u128::from(*byte))
                })
            }),
            this_update: unix_time(crl.tbs.this_update),
            next_update: crl.tbs.next_update.map(unix_time),
            signature_algorithm: signature_name(&crl.signed),
            revocations: crl
                .entries()
                .iter()
                .map(revocation)
                .collect::<Result<_, Error>>()?,
        })
    }
}

pub(crate) struct Crl<'a> {
    pub(crate) signed: Signed<'a>,
    pub(crate) tbs: TbsCertList<'a>,
}

impl<'a> Crl<'a> {
    pub(crate) fn parse(der: &'a [u8]) -> Result<Self, Error> {
        let signed = Signed::from_der(der).reading("CRL")?;
        let tbs = TbsCertList::from_der(signed.body.0).reading("CRL")?;
        Ok(Self { signed, tbs })
    }

    pub(crate) fn extensions(&self) -> &[Extension<'a>] {
        self.tbs.extensions.as_deref().unwrap_or_default()
    }

    pub(crate) fn entries(&self) -> &[RevokedCertificate<'a>] {
        self.tbs.revoked.as_deref().unwrap_or_default()
    }

    /// The CRL number, big-endian and without leading zeros.
    pub(crate) fn number(&self) -> Result<Option<Vec<u8>>, Error> {
        let number = decode_extension::<CrlNumber>(self.extensions())?;
        Ok(number.map(|number| number.0.as_bytes().to_vec()))
    }
}

#[derive(Sequence)]
pub(crate) struct TbsCertList<'a> {
    pub(crate) version: Option<u8>,
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) issuer: AnyRef<'a>,
    pub(crate) this_update: Time,
    pub(crate) next_update: Option<Time>,
    pub(crate) revoked: Option<Vec<RevokedCertificate<'a>>>,
    #[asn1(context_specific = "0", optional = "true")]
    pub(crate) extensions: Option<Vec<Extension<'a>>>,
}

#[derive(Sequence)]
pub(crate) struct RevokedCertificate<'a> {
    pub(crate) serial: IntRef<'a>,
    pub(crate) time: Time,
    pub(crate) extensions: Option<Vec<Extension<'a>>>,
}

impl<'a> RevokedCertificate<'a> {
    pub(crate) fn extensions(&self) -> &[Extension<'a>] {
        self.extensions.as_deref().unwrap_or_default()
    }

    pub(crate) fn reason(&self) -> Result<RevocationReason, Error> {
        let code = decode_extension::<CrlReason>(self.extensions())?;
        Ok(RevocationReason::from_code(
            code.map_or(0, |code| code as u8),
        ))
    }
}
