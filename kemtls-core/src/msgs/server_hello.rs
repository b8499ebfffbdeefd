//! `ServerHello`, `HelloRetryRequest` and `EncryptedExtensions`.

use alloc::vec::Vec;

use super::client_hello::read_key_share;
use super::extensions::{self as ext, CACHED_CERTIFICATE};
use super::{MessageKind, Outgoing, Put, Reader, TLS_1_2, TLS_1_3};
use crate::{Error, Incompatibility, Violation};

/// SHA-256 of "HelloRetryRequest" (RFC 9846 section 4.2.3).
const RETRY_RANDOM: [u8; 32] = [
    0xCF, 0x21, 0xAD, 0x74, 0xE5, 0x9A, 0x61, 0x11, 0xBE, 0x1D, 0x8C, 0x02, 0x1E, 0x65, 0xB8, 0x91,
    0xC2, 0xA2, 0x11, 0x16, 0x7A, 0xBB, 0x8C, 0x5E, 0x07, 0x9E, 0x09, 0xE2, 0xC8, 0xA8, 0x33, 0x9C,
];
/// How a server that knows TLS 1.3 ends its random when it settles for 1.2, or for less.
const DOWNGRADE_MARKS: [&[u8; 8]; 2] = [b"DOWNGRD\x01", b"DOWNGRD\x00"];
const STORED_KEY_ACCEPTED: u8 = 1;

pub(crate) enum HelloReply<'a> {
    Hello(ServerHello<'a>),
    Retry(HelloRetryRequest<'a>),
}

pub(crate) struct ServerHello<'a> {
    pub(crate) random: &'a [u8; 32],
    pub(crate) session_id: &'a [u8],
    pub(crate) cipher_suite: u16,
    pub(crate) group: u16,
    pub(crate) key_share: &'a [u8],
    pub(crate) stored_key: bool,
    pub(crate) early_auth: bool,
    pub(crate) selected_ticket: Option<u16>,
}

pub(crate) struct HelloRetryRequest<'a> {
    pub(crate) session_id: &'a [u8],
    pub(crate) cipher_suite: u16,
    pub(crate) group: Option<u16>,
    pub(crate) cookie: Option<&'a [u8]>,
}

impl<'a> HelloReply<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(MessageKind::ServerHello, body, |reader| {
            let legacy_version = reader.u16()?;
            let random = reader.array()?;
            let session_id = reader.bytes::<1>()?;
            let cipher_suite = reader.u16()?;
            let compression = reader.u8()?;
            check_version(legacy_version, random, reader.clone())?;
            if compression != 0 {
                return Err(Violation::Compression.into());
            }
            match *random == RETRY_RANDOM {
                true => HelloRetryRequest::read(reader, session_id, cipher_suite).map(Self::Retry),
                false => {
                    ServerHello::read(reader, random, session_id, cipher_suite).map(Self::Hello)
                }
            }
        })
    }
}

/// Runs before the other extensions are judged, as an older server's would all look wrong.
///
/// RFC 9846 section 4.2.3.
fn check_version(
    legacy_version: u16,
    random: &[u8; 32],
    mut extensions: Reader<'_>,
) -> Result<(), Error> {
    let mut version = None;
    if !extensions.is_empty() {
        ext::walk(&mut extensions, |extension, contents| {
            match extension {
                ext::SUPPORTED_VERSIONS => version = Some(contents.u16()?),
                _ => contents.skip_rest(),
            }
            Ok(())
        })?;
    }
    match version {
        Some(TLS_1_3) if legacy_version == TLS_1_2 => Ok(()),
        Some(TLS_1_3) => Err(Violation::WrongLegacyVersion.into()),
        Some(_) => Err(Violation::UnofferedChoice.into()),
        None if DOWNGRADE_MARKS.iter().any(|mark| random.ends_with(*mark)) => {
            Err(Violation::Downgrade.into())
        }
        None => Err(Incompatibility::OldVersion.into()),
    }
}

fn write_hello(
    out: &mut Vec<u8>,
    (random, session_id, cipher_suite): (&[u8; 32], &[u8], u16),
    extensions: impl FnOnce(&mut Vec<u8>),
) {
    out.put_u16(TLS_1_2);
    out.extend_from_slice(random);
    out.put_bytes::<1>(session_id);
    out.put_u16(cipher_suite);
    out.push(0);
    out.put_nested::<2>(|out| {
        out.put_extension(ext::SUPPORTED_VERSIONS, |out| out.put_u16(TLS_1_3));
        extensions(out);
    });
}

impl<'a> ServerHello<'a> {
    fn read(
        reader: &mut Reader<'a>,
        random: &'a [u8; 32],
        session_id: &'a [u8],
        cipher_suite: u16,
    ) -> Result<Self, Error> {
        let (mut share, mut selected_ticket) = (None, None);
        let (mut stored_key, mut early_auth) = (false, false);
        ext::walk(reader, |extension, contents| {
            match extension {
                ext::SUPPORTED_VERSIONS => contents.skip_rest(),
                ext::KEY_SHARE => share = Some(read_key_share(contents)?),
                ext::PRE_SHARED_KEY => selected_ticket = Some(contents.u16()?),
                ext::STORED_AUTH_KEY => match contents.u8()? {
                    STORED_KEY_ACCEPTED => stored_key = true,
                    _ => return Err(Violation::ImpossibleAcknowledgement.into()),
                },
                ext::EARLY_AUTH => early_auth = true,
                _ => return Err(ext::refuse(extension)),
            }
            Ok(())
        })?;
        let (group, key_share) = share.ok_or(Violation::MissingExtension)?;
        Ok(Self {
            random,
            session_id,
            cipher_suite,
            group,
            key_share,
            stored_key,
            early_auth,
            selected_ticket,
        })
    }
}

impl Outgoing for ServerHello<'_> {
    const KIND: MessageKind = MessageKind::ServerHello;

    fn write_body(&self, out: &mut Vec<u8>) {
        let head = (self.random, self.session_id, self.cipher_suite);
        write_hello(out, head, |out| {
            out.put_extension(ext::KEY_SHARE, |out| {
                out.put_u16(self.group);
                out.put_bytes::<2>(self.key_share);
            });
            if self.stored_key {
                out.put_extension(ext::STORED_AUTH_KEY, |out| out.push(STORED_KEY_ACCEPTED));
            }
            if self.early_auth {
                out.put_extension(ext::EARLY_AUTH, |_| {});
            }
            if let Some(index) = self.selected_ticket {
                out.put_extension(ext::PRE_SHARED_KEY, |out| out.put_u16(index));
            }
        });
    }
}

impl<'a> HelloRetryRequest<'a> {
    fn read(
        reader: &mut Reader<'a>,
        session_id: &'a [u8],
        cipher_suite: u16,
    ) -> Result<Self, Error> {
        let (mut group, mut cookie) = (None, None);
        ext::walk(reader, |extension, contents| {
            match extension {
                ext::SUPPORTED_VERSIONS => contents.skip_rest(),
                ext::KEY_SHARE => group = Some(contents.u16()?),
                ext::COOKIE => cookie = Some(contents.filled_bytes::<2>()?),
                _ => return Err(ext::refuse(extension)),
            }
            Ok(())
        })?;
        Ok(Self {
            session_id,
            cipher_suite,
            group,
            cookie,
        })
    }
}

impl Outgoing for HelloRetryRequest<'_> {
    const KIND: MessageKind = MessageKind::ServerHello;

    fn write_body(&self, out: &mut Vec<u8>) {
        let head = (&RETRY_RANDOM, self.session_id, self.cipher_suite);
        write_hello(out, head, |out| {
            if let Some(group) = self.group {
                out.put_extension(ext::KEY_SHARE, |out| out.put_u16(group));
            }
            if let Some(cookie) = self.cookie {
                out.put_extension(ext::COOKIE, |out| out.put_bytes::<2>(cookie));
            }
        });
    }
}

#[derive(Default)]
pub(crate) struct EncryptedExtensions<'a> {
    pub(crate) server_name: bool,
    pub(crate) alpn: Option<&'a [u8]>,
    pub(crate) record_size_limit: Option<u16>,
    pub(crate) early_data: bool,
    pub(crate) cached_certificate: bool,
    #[cfg(not(target_os = "none"))]
    pub(crate) quic_parameters: Option<&'a [u8]>,
}

impl<'a> EncryptedExtensions<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        let mut parsed = Self::default();
        Reader::whole(Self::KIND, body, |reader| {
            ext::walk(reader, |extension, contents| {
                parsed.read(extension, contents)
            })
        })?;
        Ok(parsed)
    }

    fn read(&mut self, extension: u16, contents: &mut Reader<'a>) -> Result<(), Error> {
        match extension {
            ext::SERVER_NAME => self.server_name = true,
            ext::SUPPORTED_GROUPS => drop(contents.codes::<2>()?),
            ext::ALPN => {
                let mut protocols = contents.nested::<2>()?;
                self.alpn = Some(protocols.filled_bytes::<1>()?);
                protocols.finish()?;
            }
            ext::RECORD_SIZE_LIMIT => {
                self.record_size_limit = Some(ext::read_record_size_limit(contents)?)
            }
            ext::EARLY_DATA => self.early_data = true,
            #[cfg(not(target_os = "none"))]
            ext::QUIC_TRANSPORT_PARAMETERS => self.quic_parameters = Some(contents.take_rest()),
            ext::CACHED_INFO => match contents.filled_bytes::<2>()? {
                [CACHED_CERTIFICATE] => self.cached_certificate = true,
                _ => return Err(Violation::ImpossibleAcknowledgement.into()),
            },
            _ => return Err(ext::refuse(extension)),
        }
        Ok(())
    }
}

impl Outgoing for EncryptedExtensions<'_> {
    const KIND: MessageKind = MessageKind::EncryptedExtensions;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_nested::<2>(|out| {
            if self.server_name {
                out.put_extension(ext::SERVER_NAME, |_| {});
            }
            if let Some(protocol) = self.alpn {
                out.put_extension(ext::ALPN, |out| {
                    out.put_nested::<2>(|out| out.put_bytes::<1>(protocol));
                });
            }
            if let Some(limit) = self.record_size_limit {
                out.put_extension(ext::RECORD_SIZE_LIMIT, |out| out.put_u16(limit));
            }
            if self.early_data {
                out.put_extension(ext::EARLY_DATA, |_| {});
            }
            #[cfg(not(target_os = "none"))]
            if let Some(parameters) = self.quic_parameters {
                out.put_extension(ext::QUIC_TRANSPORT_PARAMETERS, |out| {
                    out.extend_from_slice(parameters)
                });
            }
            if self.cached_certificate {
                out.put_extension(ext::CACHED_INFO, |out| {
                    out.put_bytes::<2>(&[CACHED_CERTIFICATE]);
                });
            }
        });
    }
}
