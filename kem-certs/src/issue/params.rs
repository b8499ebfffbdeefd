//! What goes into a certificate or CRL.

use rustls_pki_types::UnixTime;

use crate::x509::{self, CLOCK_SKEW, time_at};
use crate::{Error, Name, Purpose, Revocation, Subtree};

const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Copy, Debug)]
pub(super) enum Period {
    Days(u32),
    Between(UnixTime, UnixTime),
}

impl Period {
    pub(super) fn bounds(self) -> Result<(UnixTime, UnixTime), Error> {
        match self {
            Self::Between(start, end) if end < start => {
                Err(Error::refused("the validity period ends before it starts"))
            }
            Self::Between(start, end) => Ok((start, end)),
            Self::Days(days) => {
                let now = x509::now().as_secs();
                let start = time_at(now.saturating_sub(CLOCK_SKEW));
                Ok((start, time_at(now + u64::from(days) * DAY)))
            }
        }
    }
}

/// The contents of a CA's certificate.
#[derive(Clone, Debug)]
#[must_use]
pub struct CaParams {
    pub(super) common_name: String,
    pub(super) period: Period,
    pub(super) path_len: Option<u8>,
    pub(super) permitted: Vec<Subtree>,
    pub(super) excluded: Vec<Subtree>,
}

impl CaParams {
    /// An unconstrained CA that is valid for ten years. Its name has 1 to 64 characters.
    pub fn new(common_name: impl Into<String>) -> Self {
        Self {
            common_name: common_name.into(),
            period: Period::Days(3650),
            path_len: None,
            permitted: Vec::new(),
            excluded: Vec::new(),
        }
    }

    /// Makes it valid from five minutes before it is signed until `days` days after.
    pub fn days(self, days: u32) -> Self {
        Self {
            period: Period::Days(days),
            ..self
        }
    }

    /// Sets the first and last second of validity.
    pub fn validity(self, not_before: UnixTime, not_after: UnixTime) -> Self {
        Self {
            period: Period::Between(not_before, not_after),
            ..self
        }
    }

    /// Limits how many CAs may stand between this one and a leaf.
    pub fn path_len(self, limit: u8) -> Self {
        Self {
            path_len: Some(limit),
            ..self
        }
    }

    /// Confines the CA to these subtrees, and to those of earlier calls.
    ///
    /// In X.509, permitting only domains leaves all IP addresses allowed, and the other way round.
    /// So the kind that has no permitted subtree is excluded as a whole.
    pub fn permit(mut self, subtrees: impl IntoIterator<Item = Subtree>) -> Self {
        self.permitted.extend(subtrees);
        self
    }

    /// Bars the CA from these subtrees, even where they are permitted.
    pub fn exclude(mut self, subtrees: impl IntoIterator<Item = Subtree>) -> Self {
        self.excluded.extend(subtrees);
        self
    }
}

/// The contents of a server's or client's certificate.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeafParams {
    pub(super) purposes: Vec<Purpose>,
    pub(super) names: Vec<Name>,
    pub(super) period: Period,
}

impl LeafParams {
    /// A leaf that is valid for a year. A server needs a DNS name or IP address, a client any name.
    pub fn new(purpose: Purpose, names: impl IntoIterator<Item = Name>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let names = names
            .into_iter()
            .filter(|name| seen.insert(name.clone()))
            .collect();
        Self {
            purposes: vec![purpose],
            names,
            period: Period::Days(365),
        }
    }

    /// Makes it fit for another side of a connection too.
    pub fn also_for(mut self, purpose: Purpose) -> Self {
        if !self.purposes.contains(&purpose) {
            self.purposes.push(purpose);
        }
        self
    }

    /// Makes it valid from five minutes before it is signed until `days` days after.
    pub fn days(self, days: u32) -> Self {
        Self {
            period: Period::Days(days),
            ..self
        }
    }

    /// Sets the first and last second of validity.
    pub fn validity(self, not_before: UnixTime, not_after: UnixTime) -> Self {
        Self {
            period: Period::Between(not_before, not_after),
            ..self
        }
    }
}

/// The contents of a CRL.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrlParams {
    pub(super) number: u64,
    pub(super) revocations: Vec<Revocation>,
    pub(super) period: Period,
}

impl CrlParams {
    /// A CRL that is valid for 30 days. `number` must be above that of the issuer's earlier CRLs.
    pub fn new(number: u64, revocations: impl IntoIterator<Item = Revocation>) -> Self {
        Self {
            number,
            revocations: revocations.into_iter().collect(),
            period: Period::Days(30),
        }
    }

    /// Makes it valid from five minutes before it is signed until `days` days after.
    pub fn days(self, days: u32) -> Self {
        Self {
            period: Period::Days(days),
            ..self
        }
    }

    /// Sets when it was made and when it expires.
    pub fn validity(self, this_update: UnixTime, next_update: UnixTime) -> Self {
        Self {
            period: Period::Between(this_update, next_update),
            ..self
        }
    }
}
