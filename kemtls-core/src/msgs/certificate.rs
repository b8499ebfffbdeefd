//! `Certificate`, whole or cached, and `CertificateRequest`.

use alloc::vec::Vec;

use kem_certs::pki_types::CertificateDer;

use super::extensions as ext;
use super::{Codes, HEADER_LEN, Items, MessageKind, Outgoing, Put, Reader};
use crate::schedule::sha256;
use crate::{ConfigError, Dialect, Error, Limits, Violation};

/// `known_intermediates` is `opaque hashes<32..256>`.
pub(crate) const MOST_KNOWN_INTERMEDIATES: usize = 8;

/// Without post-handshake authentication, every `certificate_request_context` is empty.
pub(super) fn read_empty_context(reader: &mut Reader<'_>) -> Result<(), Error> {
    match reader.bytes::<1>()? {
        [] => Ok(()),
        _ => Err(Violation::WrongContext.into()),
    }
}

pub(crate) struct Certificate<'a>(pub(crate) &'a [CertificateDer<'a>]);

impl Certificate<'_> {
    pub(crate) fn parse<'a>(
        body: &'a [u8],
        limits: &Limits,
    ) -> Result<Vec<CertificateDer<'a>>, Error> {
        Reader::whole(Self::KIND, body, |reader| {
            read_empty_context(reader)?;
            let mut room = limits.chain_length;
            reader.list::<3, _>(|list| {
                room = room.checked_sub(1).ok_or(Violation::ChainTooLong)?;
                let der = list.filled_bytes::<3>()?;
                if der.len() > Limits::CERTIFICATE {
                    return Err(Violation::CertificateTooLong.into());
                }
                // We ask for neither OCSP responses nor timestamps.
                ext::walk(list, |extension, _| Err(ext::refuse(extension)))?;
                Ok(CertificateDer::from(der))
            })
        })
    }
}

impl Outgoing for Certificate<'_> {
    const KIND: MessageKind = MessageKind::Certificate;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(&[]);
        out.put_nested::<3>(|out| {
            for der in self.0 {
                out.put_bytes::<3>(der);
                out.put_bytes::<2>(&[]);
            }
        });
    }
}

/// A whole `Certificate` message, and the hash by which `cached_info` names it.
pub(crate) struct EncodedCertificate {
    pub(crate) message: Vec<u8>,
    pub(crate) hash: [u8; 32],
}

impl EncodedCertificate {
    pub(crate) fn new(chain: &[CertificateDer<'_>]) -> Result<Self, ConfigError> {
        let entries_len: usize = chain.iter().map(|der| 3 + der.len() + 2).sum();
        let mut message = Vec::with_capacity(HEADER_LEN + 1 + 3 + entries_len);
        Certificate(chain).write(Dialect::Draft, &mut message);
        if message.len() >= 1 << 24 {
            return Err(ConfigError::ChainTooLong);
        }
        let hash = sha256(&message);
        Ok(Self { message, hash })
    }
}

/// The short form of `Certificate` (RFC 7924 section 4.1).
pub(crate) struct CachedCertificate<'a>(pub(crate) &'a [u8]);

impl<'a> CachedCertificate<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(Self::KIND, body, Reader::filled_bytes::<1>).map(Self)
    }
}

impl Outgoing for CachedCertificate<'_> {
    const KIND: MessageKind = MessageKind::Certificate;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(self.0);
    }
}

pub(crate) struct CertificateRequest<'a> {
    pub(crate) schemes: &'a [u16],
    pub(crate) certificate_schemes: &'a [u16],
    pub(crate) known_intermediates: &'a [[u8; 32]],
}

/// What a `ClientHello` or a `CertificateRequest` says of the certificates that its sender takes.
#[derive(Default)]
pub(crate) struct Wishes<'a> {
    /// `signature_algorithms`, for the leaf's key.
    pub(crate) schemes: Option<Codes<'a>>,
    certificate_schemes: Option<Codes<'a>>,
    authorities: Option<Items<'a, &'a [u8]>>,
    /// The SHA-256 of each CA certificate that it holds.
    pub(crate) known_intermediates: &'a [[u8; 32]],
}

impl<'a> Wishes<'a> {
    /// Returns whether the extension was one of those.
    pub(super) fn read(
        &mut self,
        extension: u16,
        contents: &mut Reader<'a>,
    ) -> Result<bool, Error> {
        match extension {
            ext::SIGNATURE_ALGORITHMS => self.schemes = Some(contents.codes::<2>()?),
            // These two only guide a choice, so one that does not parse is as good as absent.
            ext::SIGNATURE_ALGORITHMS_CERT => {
                self.certificate_schemes = contents.codes::<2>().ok();
                contents.skip_rest();
            }
            ext::CERTIFICATE_AUTHORITIES => {
                self.authorities = contents.items::<2, _>(Reader::filled_bytes::<2>).ok();
                contents.skip_rest();
            }
            ext::KNOWN_INTERMEDIATES => {
                let (hashes, rest) = contents.filled_bytes::<2>()?.as_chunks();
                contents.ensure(rest.is_empty() && hashes.len() <= MOST_KNOWN_INTERMEDIATES)?;
                self.known_intermediates = hashes;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(crate) fn takes_key(&self, scheme: u16) -> bool {
        self.schemes.is_some_and(|listed| listed.contains(scheme))
    }

    /// RFC 9846 section 4.3.3: without a list of their own, certificates go by the other.
    pub(crate) fn takes_signature(&self, scheme: u16) -> bool {
        let listed = self.certificate_schemes.or(self.schemes);
        listed.is_some_and(|listed| listed.contains(scheme))
    }

    pub(crate) fn names_authority(&self, name: &[u8]) -> bool {
        self.authorities
            .iter()
            .flat_map(Items::iter)
            .any(|listed| listed == name)
    }
}

impl CertificateRequest<'_> {
    pub(crate) fn parse(body: &[u8]) -> Result<Wishes<'_>, Error> {
        let mut wishes = Wishes::default();
        Reader::whole(Self::KIND, body, |reader| {
            read_empty_context(reader)?;
            ext::walk(reader, |extension, contents| {
                if !wishes.read(extension, contents)? {
                    ext::ignore_unknown(extension, contents)?;
                }
                Ok(())
            })
        })?;
        wishes.schemes.ok_or(Violation::MissingExtension)?;
        Ok(wishes)
    }
}

impl Outgoing for CertificateRequest<'_> {
    const KIND: MessageKind = MessageKind::CertificateRequest;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(&[]);
        out.put_nested::<2>(|out| {
            write_schemes(self.schemes, self.certificate_schemes, out);
            write_known_intermediates(self.known_intermediates, out);
        });
    }
}

pub(super) fn write_known_intermediates(hashes: &[[u8; 32]], out: &mut Vec<u8>) {
    if !hashes.is_empty() {
        out.put_extension(ext::KNOWN_INTERMEDIATES, |out| {
            out.put_bytes::<2>(hashes.as_flattened())
        });
    }
}

pub(super) fn write_schemes(for_leaf: &[u16], for_chain: &[u16], out: &mut Vec<u8>) {
    for (extension, schemes) in [
        (ext::SIGNATURE_ALGORITHMS, for_leaf),
        (ext::SIGNATURE_ALGORITHMS_CERT, for_chain),
    ] {
        // A device with only a pin checks no certificate's signature.
        if !schemes.is_empty() {
            out.put_extension(extension, |out| out.put_codes::<2>(schemes.iter().copied()));
        }
    }
}
