//! Alert descriptions (RFC 9846 section 6).

use core::fmt;

/// The description of a TLS alert. It displays as the RFC's name, such as `unknown_ca`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Alert(pub(crate) u8);

macro_rules! alerts {
    ($($constant:ident = $code:literal, $name:literal;)*) => {
        impl Alert {
            $(#[doc = concat!("`", $name, "`")] pub const $constant: Self = Self($code);)*

            /// The RFC's name, if TLS 1.3 defines this alert.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($code => Some($name),)*
                    _ => None,
                }
            }
        }
    };
}

alerts! {
    CLOSE_NOTIFY = 0, "close_notify";
    UNEXPECTED_MESSAGE = 10, "unexpected_message";
    BAD_RECORD_MAC = 20, "bad_record_mac";
    RECORD_OVERFLOW = 22, "record_overflow";
    HANDSHAKE_FAILURE = 40, "handshake_failure";
    BAD_CERTIFICATE = 42, "bad_certificate";
    UNSUPPORTED_CERTIFICATE = 43, "unsupported_certificate";
    CERTIFICATE_REVOKED = 44, "certificate_revoked";
    CERTIFICATE_EXPIRED = 45, "certificate_expired";
    CERTIFICATE_UNKNOWN = 46, "certificate_unknown";
    ILLEGAL_PARAMETER = 47, "illegal_parameter";
    UNKNOWN_CA = 48, "unknown_ca";
    ACCESS_DENIED = 49, "access_denied";
    DECODE_ERROR = 50, "decode_error";
    DECRYPT_ERROR = 51, "decrypt_error";
    PROTOCOL_VERSION = 70, "protocol_version";
    INSUFFICIENT_SECURITY = 71, "insufficient_security";
    INTERNAL_ERROR = 80, "internal_error";
    INAPPROPRIATE_FALLBACK = 86, "inappropriate_fallback";
    USER_CANCELED = 90, "user_canceled";
    MISSING_EXTENSION = 109, "missing_extension";
    UNSUPPORTED_EXTENSION = 110, "unsupported_extension";
    UNRECOGNIZED_NAME = 112, "unrecognized_name";
    BAD_CERTIFICATE_STATUS_RESPONSE = 113, "bad_certificate_status_response";
    UNKNOWN_PSK_IDENTITY = 115, "unknown_psk_identity";
    CERTIFICATE_REQUIRED = 116, "certificate_required";
    GENERAL_ERROR = 117, "general_error";
    NO_APPLICATION_PROTOCOL = 120, "no_application_protocol";
}

impl Alert {
    /// The number on the wire.
    pub fn code(self) -> u8 {
        self.0
    }

    /// What it usually means to receive this alert.
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::HANDSHAKE_FAILURE | Self::INSUFFICIENT_SECURITY => {
                "it has no version, group, cipher suite or kind of authentication in common with us"
            }
            Self::PROTOCOL_VERSION => "it does not speak TLS 1.3",
            Self::UNKNOWN_CA => "it does not trust the issuer of our certificate",
            Self::CERTIFICATE_EXPIRED => "by its clock our certificate is expired or not yet valid",
            Self::CERTIFICATE_REVOKED => "our certificate is revoked",
            Self::CERTIFICATE_REQUIRED => "it requires a client certificate",
            Self::UNSUPPORTED_CERTIFICATE => {
                "it does not accept our certificate's kind of key or its purpose"
            }
            Self::BAD_CERTIFICATE | Self::CERTIFICATE_UNKNOWN => "it refused our certificate",
            Self::ACCESS_DENIED => "it knows who we are, and does not let us in",
            Self::BAD_RECORD_MAC | Self::DECRYPT_ERROR => {
                "the two sides hold different keys, or bytes were changed on the way"
            }
            Self::NO_APPLICATION_PROTOCOL => "it has no ALPN protocol in common with us",
            Self::UNRECOGNIZED_NAME => "it does not serve that name",
            Self::INTERNAL_ERROR => "it failed for a reason of its own",
            Self::GENERAL_ERROR => "it failed, and does not say why",
            _ => "it could not accept what we sent",
        }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "alert_{}", self.0),
        }
    }
}

impl fmt::Debug for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
