//! `ClientHello`: [`ClientOffer`] writes one, [`ClientHello`] reads one.

use alloc::vec::Vec;

use kem_suite::{Group, KeyShare};

use super::extensions::{self as ext, CACHED_CERTIFICATE};
use super::{Codes, Items, MessageKind, Outgoing, Put, Reader, TLS_1_2, TLS_1_3, Wishes};
use crate::{CipherSuite, Error, Incompatibility, Violation};

const HOST_NAME: u8 = 0;
const NO_COMPRESSION: &[u8] = &[0];
const PSK_DHE_KE: u8 = 1;

/// authkem-psk section 4.2.1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StoredAuthKey<'a> {
    pub(crate) fingerprint: &'a [u8],
    pub(crate) ciphertext: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct TicketOffer<'a> {
    pub(crate) ticket: &'a [u8],
    pub(crate) obfuscated_age: u32,
    pub(crate) binder: &'a [u8],
}

/// What a hello has only in QUIC.
#[derive(Clone, Copy)]
pub(crate) struct QuicOffer<'a> {
    pub(crate) parameters: &'a [u8],
    /// Goes with 0-RTT data under a stored key.
    pub(crate) early_data_limits: Option<[u8; 32]>,
    /// Announces 0-RTT data under the ticket.
    pub(crate) resumes_early: bool,
}

impl QuicOffer<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_extension(ext::QUIC_TRANSPORT_PARAMETERS, |out| {
            out.extend_from_slice(self.parameters);
        });
        if let Some(hash) = self.early_data_limits {
            out.put_extension(ext::EARLY_DATA_LIMITS, |out| out.extend(hash));
        }
        if self.resumes_early {
            out.put_extension(ext::EARLY_DATA, |_| {});
        }
    }
}

pub(crate) struct ClientOffer<'a> {
    pub(crate) random: &'a [u8; 32],
    pub(crate) session_id: &'a [u8],
    pub(crate) cipher_suites: &'a [CipherSuite],
    pub(crate) server_name: Option<&'a str>,
    pub(crate) groups: &'a [Group],
    pub(crate) schemes: &'a [u16],
    pub(crate) certificate_schemes: &'a [u16],
    pub(crate) key_shares: &'a [KeyShare],
    pub(crate) alpn: &'a [Vec<u8>],
    pub(crate) record_size_limit: Option<u16>,
    pub(crate) cookie: Option<&'a [u8]>,
    pub(crate) known_intermediates: &'a [[u8; 32]],
    pub(crate) cached_certificate: Option<&'a [u8; 32]>,
    pub(crate) stored_key: Option<StoredAuthKey<'a>>,
    pub(crate) early_auth: bool,
    /// Announces 0-RTT data, with this time stamp.
    pub(crate) early_data_time: Option<u64>,
    pub(crate) wants_tickets: bool,
    #[cfg(not(target_os = "none"))]
    pub(crate) quic: Option<QuicOffer<'a>>,
    /// Written last, so that its binder ends the message.
    pub(crate) ticket: Option<TicketOffer<'a>>,
}

impl ClientOffer<'_> {
    /// The bytes from the end of the message that one binder of this length does not cover.
    pub(crate) fn binders_len(binder_len: usize) -> usize {
        2 + 1 + binder_len
    }

    fn write_negotiation(&self, out: &mut Vec<u8>) {
        if let Some(name) = self.server_name {
            out.put_extension(ext::SERVER_NAME, |out| {
                out.put_nested::<2>(|out| {
                    out.push(HOST_NAME);
                    out.put_bytes::<2>(name.as_bytes());
                });
            });
        }
        out.put_extension(ext::SUPPORTED_VERSIONS, |out| out.put_codes::<1>([TLS_1_3]));
        out.put_extension(ext::SUPPORTED_GROUPS, |out| {
            out.put_codes::<2>(self.groups.iter().map(|group| group.code()));
        });
        super::certificate::write_schemes(self.schemes, self.certificate_schemes, out);
        out.put_extension(ext::KEY_SHARE, |out| {
            out.put_nested::<2>(|out| {
                for share in self.key_shares {
                    out.put_u16(share.group().code());
                    out.put_bytes::<2>(share.as_bytes());
                }
            });
        });
        if !self.alpn.is_empty() {
            out.put_extension(ext::ALPN, |out| {
                out.put_nested::<2>(|out| self.alpn.iter().for_each(|id| out.put_bytes::<1>(id)));
            });
        }
        if let Some(limit) = self.record_size_limit {
            out.put_extension(ext::RECORD_SIZE_LIMIT, |out| out.put_u16(limit));
        }
        if let Some(cookie) = self.cookie {
            out.put_extension(ext::COOKIE, |out| out.put_bytes::<2>(cookie));
        }
    }

    fn write_shortcuts(&self, out: &mut Vec<u8>) {
        super::certificate::write_known_intermediates(self.known_intermediates, out);
        if let Some(hash) = self.cached_certificate {
            out.put_extension(ext::CACHED_INFO, |out| {
                out.put_nested::<2>(|out| {
                    out.push(CACHED_CERTIFICATE);
                    out.put_bytes::<1>(hash);
                });
            });
        }
        if let Some(stored) = self.stored_key {
            out.put_extension(ext::STORED_AUTH_KEY, |out| {
                out.put_bytes::<1>(stored.fingerprint);
                out.put_bytes::<2>(stored.ciphertext);
            });
        }
        if self.early_auth {
            out.put_extension(ext::EARLY_AUTH, |_| {});
        }
        if let Some(time) = self.early_data_time {
            out.put_extension(ext::EARLY_DATA, |_| {});
            out.put_extension(ext::EARLY_DATA_TIME, |out| out.extend(time.to_be_bytes()));
        }
        if self.wants_tickets {
            out.put_extension(ext::PSK_KEY_EXCHANGE_MODES, |out| {
                out.put_bytes::<1>(&[PSK_DHE_KE]);
            });
        }
        if let Some(offer) = self.ticket {
            out.put_extension(ext::PRE_SHARED_KEY, |out| {
                out.put_nested::<2>(|out| {
                    out.put_bytes::<2>(offer.ticket);
                    out.extend(offer.obfuscated_age.to_be_bytes());
                });
                out.put_nested::<2>(|out| out.put_bytes::<1>(offer.binder));
            });
        }
    }
}

impl Outgoing for ClientOffer<'_> {
    const KIND: MessageKind = MessageKind::ClientHello;

    fn write_body(&self, out: &mut Vec<u8>) {
        out.put_u16(TLS_1_2);
        out.extend_from_slice(self.random);
        out.put_bytes::<1>(self.session_id);
        out.put_codes::<2>(self.cipher_suites.iter().map(|suite| suite.code()));
        out.put_bytes::<1>(NO_COMPRESSION);
        out.put_nested::<2>(|out| {
            self.write_negotiation(out);
            #[cfg(not(target_os = "none"))]
            if let Some(quic) = &self.quic {
                quic.write(out);
            }
            self.write_shortcuts(out);
        });
    }
}

pub(crate) struct ClientHello<'a> {
    pub(crate) random: &'a [u8; 32],
    pub(crate) session_id: &'a [u8],
    pub(crate) cipher_suites: Codes<'a>,
    pub(crate) groups: Codes<'a>,
    pub(crate) key_shares: Items<'a, (u16, &'a [u8])>,
    pub(crate) extras: Extras<'a>,
}

/// The extensions that a `ClientHello` may leave out.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    pub(crate) server_name: Option<&'a [u8]>,
    pub(crate) wishes: Wishes<'a>,
    pub(crate) alpn: Option<Items<'a, &'a [u8]>>,
    pub(crate) record_size_limit: Option<u16>,
    /// The type and hash of each object.
    cached_info: Option<Items<'a, (u8, &'a [u8])>>,
    pub(crate) stored_key: Option<StoredAuthKey<'a>>,
    pub(crate) early_auth: bool,
    pub(crate) early_data: bool,
    pub(crate) early_data_time: Option<u64>,
    pub(crate) quic_parameters: Option<&'a [u8]>,
    pub(crate) early_data_limits: Option<&'a [u8]>,
    psk_modes: Option<&'a [u8]>,
    tickets: Option<Tickets<'a>>,
    /// The bytes from the end of the message that the binders do not cover.
    pub(crate) binders_len: usize,
}

/// As many binders as identities.
struct Tickets<'a> {
    identities: Items<'a, (&'a [u8], u32)>,
    binders: Items<'a, &'a [u8]>,
}

impl<'a> ClientHello<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, Error> {
        Reader::whole(MessageKind::ClientHello, body, Self::read)
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Error> {
        let legacy_version = reader.u16()?;
        let random = reader.array()?;
        let session_id = reader.bytes::<1>()?;
        reader.ensure(session_id.len() <= 32)?;
        let cipher_suites = reader.codes::<2>()?;
        let compression = reader.filled_bytes::<1>()?;
        let (mut versions, mut groups, mut key_shares) = (None, None, None);
        let mut extras = Extras::default();
        // Before TLS 1.3 a hello could end here.
        if !reader.is_empty() {
            ext::walk(reader, |extension, contents| {
                if extras.tickets.is_some() {
                    return Err(Violation::MisplacedExtension.into());
                }
                match extension {
                    ext::SUPPORTED_VERSIONS => versions = Some(contents.codes::<1>()?),
                    ext::SUPPORTED_GROUPS => groups = Some(contents.codes::<2>()?),
                    ext::KEY_SHARE => key_shares = Some(contents.items::<2, _>(read_key_share)?),
                    _ => extras.read(extension, contents)?,
                }
                Ok(())
            })?;
        }
        if !versions.is_some_and(|versions| versions.contains(TLS_1_3)) {
            return Err(Incompatibility::OldVersion.into());
        }
        // RFC 9846 section 4.2.2.
        if legacy_version != TLS_1_2 {
            return Err(Violation::WrongLegacyVersion.into());
        }
        if compression != NO_COMPRESSION {
            return Err(Violation::Compression.into());
        }
        extras.check_combination()?;
        let (groups, key_shares) = groups.zip(key_shares).ok_or(Violation::MissingExtension)?;
        Ok(Self {
            random,
            session_id,
            cipher_suites,
            groups,
            key_shares,
            extras,
        })
    }

    pub(crate) fn share_for(&self, group: Group) -> Option<&'a [u8]> {
        let mut shares = self.key_shares.iter();
        shares
            .find(|(code, _)| *code == group.code())
            .map(|(_, share)| share)
    }
}

pub(super) fn read_key_share<'a>(reader: &mut Reader<'a>) -> Result<(u16, &'a [u8]), Error> {
    // An empty share is left for the group's own length check.
    Ok((reader.u16()?, reader.bytes::<2>()?))
}

impl<'a> Extras<'a> {
    fn read(&mut self, extension: u16, contents: &mut Reader<'a>) -> Result<(), Error> {
        match extension {
            ext::SERVER_NAME => {
                let mut names = contents.nested::<2>()?;
                let name_type = names.u8()?;
                self.server_name = Some(names.filled_bytes::<2>()?);
                names.ensure(name_type == HOST_NAME && names.is_empty())?;
            }
            ext::ALPN => {
                self.alpn = Some(contents.filled_items::<2, _>(Reader::filled_bytes::<1>)?)
            }
            ext::CACHED_INFO => {
                let objects = contents
                    .filled_items::<2, _>(|list| Ok((list.u8()?, list.filled_bytes::<1>()?)))?;
                self.cached_info = Some(objects);
            }
            ext::STORED_AUTH_KEY => {
                self.stored_key = Some(StoredAuthKey {
                    fingerprint: contents.filled_bytes::<1>()?,
                    ciphertext: contents.filled_bytes::<2>()?,
                });
            }
            ext::RECORD_SIZE_LIMIT => {
                self.record_size_limit = Some(ext::read_record_size_limit(contents)?)
            }
            ext::EARLY_AUTH => self.early_auth = true,
            ext::EARLY_DATA => self.early_data = true,
            ext::EARLY_DATA_TIME => self.early_data_time = Some(contents.u64()?),
            #[cfg(not(target_os = "none"))]
            ext::QUIC_TRANSPORT_PARAMETERS => self.quic_parameters = Some(contents.take_rest()),
            #[cfg(not(target_os = "none"))]
            ext::EARLY_DATA_LIMITS => self.early_data_limits = Some(contents.take_rest()),
            ext::PSK_KEY_EXCHANGE_MODES => self.psk_modes = Some(contents.filled_bytes::<1>()?),
            ext::PRE_SHARED_KEY => self.read_tickets(contents)?,
            _ if self.wishes.read(extension, contents)? => {}
            _ => contents.skip_rest(),
        }
        Ok(())
    }

    fn read_tickets(&mut self, contents: &mut Reader<'a>) -> Result<(), Error> {
        let identities =
            contents.filled_items::<2, _>(|list| Ok((list.filled_bytes::<2>()?, list.u32()?)))?;
        self.binders_len = contents.len();
        let binders = contents.filled_items::<2, _>(Reader::filled_bytes::<1>)?;
        if identities.len() != binders.len() {
            return Err(Violation::BadTicketOffer.into());
        }
        self.tickets = Some(Tickets {
            identities,
            binders,
        });
        Ok(())
    }

    pub(crate) fn tickets(&self) -> impl Iterator<Item = TicketOffer<'a>> {
        let lists = self.tickets.iter();
        let pairs = lists.flat_map(|lists| lists.identities.iter().zip(lists.binders.iter()));
        pairs.map(|((ticket, obfuscated_age), binder)| TicketOffer {
            ticket,
            obfuscated_age,
            binder,
        })
    }

    /// The hashes of the `Certificate` messages that the client says it has.
    pub(crate) fn cached_certificates(&self) -> impl Iterator<Item = &'a [u8]> {
        let objects = self.cached_info.iter().flat_map(Items::iter);
        objects.filter_map(|(of, hash)| (of == CACHED_CERTIFICATE).then_some(hash))
    }

    fn check_combination(&self) -> Result<(), Violation> {
        let (has_key, has_ticket) = (self.stored_key.is_some(), self.tickets.is_some());
        if (self.early_auth && !has_key) || (has_key && has_ticket) {
            return Err(Violation::ConflictingExtensions);
        }
        // RFC 9846 section 4.3.9.
        if has_ticket && self.psk_modes.is_none() {
            return Err(Violation::MissingExtension);
        }
        Ok(())
    }

    /// Whether the client can resume with a fresh key exchange, the only way that we resume.
    pub(crate) fn wants_tickets(&self) -> bool {
        self.psk_modes
            .is_some_and(|modes| modes.contains(&PSK_DHE_KE))
    }

    /// Whether records under an early key follow this hello.
    pub(crate) fn announces_early_records(&self) -> bool {
        self.early_auth || self.early_data
    }
}
