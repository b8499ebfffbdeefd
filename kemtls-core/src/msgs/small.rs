//! The messages with only a few fields.

use alloc::vec::Vec;

use super::certificate::read_empty_context;
use super::extensions as ext;
use super::{HEADER_LEN, MessageKind, Outgoing, Put, Reader};
use crate::{Dialect, Error, Violation};

/// authkem section 4.2.
pub(crate) struct KemEncapsulation<'a>(pub(crate) &'a [u8]);

impl<'a> KemEncapsulation<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(Self::KIND, body, |reader| {
            read_empty_context(reader)?;
            reader.bytes::<2>().map(Self)
        })
    }
}

impl Outgoing for KemEncapsulation<'_> {
    const KIND: MessageKind = MessageKind::KemEncapsulation;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(&[]);
        out.put_bytes::<2>(self.0);
    }
}

pub(crate) struct CertificateVerify<'a> {
    pub(crate) scheme: u16,
    pub(crate) signature: &'a [u8],
}

impl<'a> CertificateVerify<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(Self::KIND, body, |reader| {
            Ok(Self {
                scheme: reader.u16()?,
                signature: reader.bytes::<2>()?,
            })
        })
    }
}

impl Outgoing for CertificateVerify<'_> {
    const KIND: MessageKind = MessageKind::CertificateVerify;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_u16(self.scheme);
        out.put_bytes::<2>(self.signature);
    }
}

pub(crate) struct Finished<'a>(pub(crate) &'a [u8]);

impl Finished<'_> {
    pub(crate) fn header(&self) -> [u8; HEADER_LEN] {
        [Self::KIND.code(Dialect::Draft), 0, 0, self.0.len() as u8]
    }
}

impl Outgoing for Finished<'_> {
    const KIND: MessageKind = MessageKind::Finished;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}

pub(crate) struct EndOfEarlyData;

impl EndOfEarlyData {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Error> {
        Reader::whole(Self::KIND, body, |_| Ok(Self))
    }
}

impl Outgoing for EndOfEarlyData {
    const KIND: MessageKind = MessageKind::EndOfEarlyData;

    fn write_body(&self, _: &mut Vec<u8>) {}
}

pub(crate) struct KeyUpdate {
    pub(crate) requested: bool,
}

impl KeyUpdate {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Error> {
        match Reader::whole(Self::KIND, body, Reader::u8)? {
            0 => Ok(Self { requested: false }),
            1 => Ok(Self { requested: true }),
            _ => Err(Violation::BadKeyUpdate.into()),
        }
    }
}

impl Outgoing for KeyUpdate {
    const KIND: MessageKind = MessageKind::KeyUpdate;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.push(self.requested.into());
    }
}

pub(crate) struct NewSessionTicket<'a> {
    pub(crate) lifetime_seconds: u32,
    pub(crate) age_add: u32,
    pub(crate) nonce: &'a [u8],
    pub(crate) ticket: &'a [u8],
    #[cfg(not(target_os = "none"))]
    pub(crate) max_early_data: Option<u32>,
}

impl<'a> NewSessionTicket<'a> {
    /// Longer tickets are neither issued nor kept, as they would crowd a `ClientHello`.
    pub(crate) const MAX_TICKET_LEN: usize = 32 << 10;

    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(MessageKind::NewSessionTicket, body, |reader| {
            #[cfg_attr(target_os = "none", expect(unused_mut))]
            let mut parsed = Self {
                lifetime_seconds: reader.u32()?,
                age_add: reader.u32()?,
                nonce: reader.bytes::<1>()?,
                ticket: reader.filled_bytes::<2>()?,
                #[cfg(not(target_os = "none"))]
                max_early_data: None,
            };
            ext::walk(reader, |extension, contents| match extension {
                #[cfg(target_os = "none")]
                ext::EARLY_DATA => contents.u32().map(drop),
                #[cfg(not(target_os = "none"))]
                ext::EARLY_DATA => contents.u32().map(|max| parsed.max_early_data = Some(max)),
                _ => ext::ignore_unknown(extension, contents),
            })?;
            Ok(parsed)
        })
    }
}

#[cfg(not(target_os = "none"))]
impl Outgoing for NewSessionTicket<'_> {
    const KIND: MessageKind = MessageKind::NewSessionTicket;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.extend(self.lifetime_seconds.to_be_bytes());
        out.extend(self.age_add.to_be_bytes());
        out.put_bytes::<1>(self.nonce);
        out.put_bytes::<2>(self.ticket);
        out.put_nested::<2>(|out| {
            if let Some(max) = self.max_early_data {
                out.put_extension(ext::EARLY_DATA, |out| out.extend(max.to_be_bytes()));
            }
        });
    }
}
