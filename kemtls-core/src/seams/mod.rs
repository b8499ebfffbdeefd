//! The three places where an application can stand in for the library.
//!
//! Behind each public trait is a private one that the library's own type implements too. So the
//! states see no difference, and a program links only the implementations that it names.

#[cfg(not(target_os = "none"))]
mod chooser;
mod key;
mod verifier;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::error;

use kem_certs::VerifyError;

#[cfg(not(target_os = "none"))]
pub use chooser::{CredentialChooser, HelloInfo};
pub use key::ExternalKey;
pub(crate) use key::{External, OwnKey};
pub use verifier::ChainVerifier;
pub(crate) use verifier::Judge;

use crate::{Alert, Error};

/// Why a [`ChainVerifier`], a [`CredentialChooser`] or an [`ExternalKey`] said no. It is equal only
/// to its own clones.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    cause: Arc<dyn error::Error + Send + Sync>,
    pub(crate) alert: Option<Alert>,
}

impl Refusal {
    /// Wraps an error or a message. The peer is not shown it.
    pub fn new(cause: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        Self {
            cause: cause.into().into(),
            alert: None,
        }
    }

    /// Sends `alert` in place of the usual one, unless it is one of the two that are no error.
    #[must_use]
    pub fn with_alert(mut self, alert: Alert) -> Self {
        self.alert =
            (![Alert::CLOSE_NOTIFY, Alert::USER_CANCELED].contains(&alert)).then_some(alert);
        self
    }

    /// What it wraps.
    pub fn get_ref(&self) -> &(dyn error::Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl From<VerifyError> for Refusal {
    /// With the alert that the library would send for it.
    fn from(error: VerifyError) -> Self {
        Self {
            alert: Error::Certificate(error.clone()).alert(),
            ..Self::new(error)
        }
    }
}

impl PartialEq for Refusal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cause, &other.cause) && self.alert == other.alert
    }
}
