//! The reasons for which a chain is refused, on every target.

/// The check that a chain failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum VerifyErrorKind {
    /// A certificate cannot be parsed, or the chain is empty.
    Malformed,
    /// No path leads to a trusted root.
    UnknownIssuer,
    /// A certificate's signature is wrong.
    BadSignature,
    /// A certificate is signed with an algorithm that is unknown or not enabled.
    UnsupportedSignatureAlgorithm,
    /// A certificate has expired.
    Expired,
    /// A certificate is not valid yet.
    NotYetValid,
    /// The leaf is not for the server's name.
    WrongName,
    /// An extended key usage rules out this side of a connection.
    WrongPurpose,
    /// A keyUsage lacks the bit for what its key is used for.
    WrongKeyUsage,
    /// A certificate is on its issuer's CRL.
    Revoked,
    /// CRLs are in use, and no sound, unexpired one covers a certificate.
    RevocationUnknown,
    /// A name constraint, path length or CA flag is violated.
    ConstraintViolated,
    /// The leaf's key is of an unknown algorithm.
    UnsupportedKey,
    /// The leaf's key fails its algorithm's input check.
    InvalidKey,
}
