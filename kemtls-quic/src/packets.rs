//! Packet protection (RFC 9001 sections 5 and 6).

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{self, KeyType, Okm, Prk};
use bytes::BytesMut;
use kemtls_core::{CipherSuite, quic};
use quinn_proto::Side;
use quinn_proto::crypto::{self, CryptoError, KeyPair, Keys};
use zeroize::Zeroizing;

const INITIAL_SALT: &[u8] =
    b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
const RETRY_KEY: [u8; 16] = 0xbe0c690b9f66575a1d766b54e368c84e_u128.to_be_bytes();
const RETRY_NONCE: [u8; NONCE_LEN] = *b"\x46\x15\x99\xd3\x5d\x63\x2b\xf2\x23\x98\x25\xbb";

const NONCE_LEN: usize = 12;
const TAG_LEN: usize = 16;
const SAMPLE_LEN: usize = 16;
const LONGEST_PACKET_NUMBER: usize = 4;

struct Suite {
    hkdf: hkdf::Algorithm,
    packet: &'static aead::Algorithm,
    header: &'static aead::quic::Algorithm,
    /// The packets that one key may protect (section 6.6).
    confidentiality_limit: u64,
    /// The forgeries that one connection may survive.
    integrity_limit: u64,
}

static AES_128_GCM: Suite = Suite {
    hkdf: hkdf::HKDF_SHA256,
    packet: &aead::AES_128_GCM,
    header: &aead::quic::AES_128,
    confidentiality_limit: 1 << 23,
    integrity_limit: 1 << 52,
};

static AES_256_GCM: Suite = Suite {
    hkdf: hkdf::HKDF_SHA384,
    packet: &aead::AES_256_GCM,
    header: &aead::quic::AES_256,
    ..AES_128_GCM
};

static CHACHA20_POLY1305: Suite = Suite {
    hkdf: hkdf::HKDF_SHA256,
    packet: &aead::CHACHA20_POLY1305,
    header: &aead::quic::CHACHA20,
    confidentiality_limit: 1 << 62,
    integrity_limit: 1 << 36,
};

/// The secrets of both directions.
pub(crate) struct Secrets(KeyPair<Secret>);

impl From<quic::Secrets> for Secrets {
    fn from(secrets: quic::Secrets) -> Self {
        Self(KeyPair {
            local: secrets.local.into(),
            remote: secrets.remote.into(),
        })
    }
}

impl Secrets {
    /// Section 5.2.
    pub(crate) fn initial(dst_cid: &[u8], side: Side) -> Self {
        let initial = Secret {
            suite: &AES_128_GCM,
            prk: hkdf::Salt::new(AES_128_GCM.hkdf, INITIAL_SALT).extract(dst_cid),
        };
        let of = |side| match side {
            Side::Client => initial.derive("client in"),
            Side::Server => initial.derive("server in"),
        };
        Self(KeyPair {
            local: of(side),
            remote: of(!side),
        })
    }

    /// Section 6.1.
    pub(crate) fn updated(&self) -> Self {
        Self(self.both(Secret::updated))
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys {
            header: self.both(Secret::header_key),
            packet: self.packet_keys(),
        }
    }

    pub(crate) fn packet_keys(&self) -> KeyPair<Box<dyn crypto::PacketKey>> {
        self.both(Secret::packet_key)
    }

    fn both<T>(&self, make: impl Fn(&Secret) -> T) -> KeyPair<T> {
        KeyPair {
            local: make(&self.0.local),
            remote: make(&self.0.remote),
        }
    }
}

/// One direction's secret. aws-lc wipes it, and the keys, on drop.
pub(crate) struct Secret {
    suite: &'static Suite,
    prk: Prk,
}

impl From<quic::Secret> for Secret {
    fn from(secret: quic::Secret) -> Self {
        Self::new(secret.suite(), secret.as_bytes())
    }
}

impl Secret {
    fn new(suite: CipherSuite, bytes: &[u8]) -> Self {
        let suite = match suite {
            CipherSuite::Aes128GcmSha256 => &AES_128_GCM,
            CipherSuite::Aes256GcmSha384 => &AES_256_GCM,
            CipherSuite::ChaCha20Poly1305Sha256 => &CHACHA20_POLY1305,
            _ => unreachable!("this version of kemtls-core has no other suite"),
        };
        let prk = Prk::new_less_safe(suite.hkdf, bytes);
        Self { suite, prk }
    }

    fn updated(&self) -> Self {
        self.derive("quic ku")
    }

    fn derive(&self, label: &str) -> Self {
        Self {
            suite: self.suite,
            prk: self.expand(label, self.suite.hkdf, |okm| okm.into()),
        }
    }

    pub(crate) fn header_key(&self) -> Box<dyn crypto::HeaderKey> {
        let key = self.expand("quic hp", self.suite.header, |okm| okm.into());
        Box::new(HeaderKey(key))
    }

    pub(crate) fn packet_key(&self) -> Box<dyn crypto::PacketKey> {
        let key = self.expand("quic key", self.suite.packet, |okm| okm.into());
        let mut key = Box::new(PacketKey {
            suite: self.suite,
            key: LessSafeKey::new(key),
            iv: Zeroizing::default(),
        });
        let filled = self.expand("quic iv", IvLen, |okm| okm.fill(&mut *key.iv));
        filled.expect("the lengths are equal");
        key
    }

    /// `HKDF-Expand-Label` with no context.
    fn expand<L: KeyType, T>(&self, label: &str, len: L, take: impl FnOnce(Okm<'_, L>) -> T) -> T {
        const PREFIX: &[u8] = b"tls13 ";
        let lengths = [0, len.len() as u8, (PREFIX.len() + label.len()) as u8];
        let info = [&lengths, PREFIX, label.as_bytes(), &[0]];
        take(self.prk.expand(&info, len).expect("the output is short"))
    }
}

struct IvLen;

impl KeyType for IvLen {
    fn len(&self) -> usize {
        NONCE_LEN
    }
}

/// Section 5.3.
struct PacketKey {
    suite: &'static Suite,
    key: LessSafeKey,
    iv: Zeroizing<[u8; NONCE_LEN]>,
}

impl PacketKey {
    fn nonce(&self, packet: u64) -> Nonce {
        let mut nonce = *self.iv;
        let tail = nonce[NONCE_LEN - 8..].iter_mut();
        (tail.zip(packet.to_be_bytes())).for_each(|(iv, number)| *iv ^= number);
        Nonce::assume_unique_for_key(nonce)
    }
}

impl crypto::PacketKey for PacketKey {
    fn encrypt(&self, packet: u64, bytes: &mut [u8], header_len: usize) {
        let (header, rest) = bytes.split_at_mut(header_len);
        let (payload, room) = rest.split_at_mut(rest.len() - TAG_LEN);
        let (nonce, aad) = (self.nonce(packet), Aad::from(header));
        let tag = self.key.seal_in_place_separate_tag(nonce, aad, payload);
        room.copy_from_slice(tag.expect("a packet is short").as_ref());
    }

    fn decrypt(
        &self,
        packet: u64,
        header: &[u8],
        payload: &mut BytesMut,
    ) -> Result<(), CryptoError> {
        let opened = (self.key).open_in_place(self.nonce(packet), Aad::from(header), payload);
        let len = opened.map_err(|_| CryptoError)?.len();
        payload.truncate(len);
        Ok(())
    }

    fn tag_len(&self) -> usize {
        TAG_LEN
    }

    fn confidentiality_limit(&self) -> u64 {
        self.suite.confidentiality_limit
    }

    fn integrity_limit(&self) -> u64 {
        self.suite.integrity_limit
    }
}

/// Section 5.4. quinn passes only packets that are long enough for a sample.
struct HeaderKey(aead::quic::HeaderProtectionKey);

impl HeaderKey {
    /// `plain` picks the unprotected first byte, from the one before masking and the one after.
    #[inline]
    fn apply(&self, number_at: usize, packet: &mut [u8], plain: impl FnOnce(u8, u8) -> u8) {
        const LONG_HEADER: u8 = 0x80;
        let (header, rest) = packet.split_at_mut(number_at + LONGEST_PACKET_NUMBER);
        let mask = self.0.new_mask(&rest[..SAMPLE_LEN]);
        let [first_mask, number_mask @ ..] = mask.expect("the sample has its length");
        let before = header[0];
        header[0] ^= first_mask
            & if before & LONG_HEADER == 0 {
                0x1f
            } else {
                0x0f
            };
        // The number's length is secret (section 9.5), so all four bytes are touched.
        let unprotected_bytes = u32::from(!plain(before, header[0]) & 3);
        let number_mask = u32::from_be_bytes(number_mask) & u32::MAX << (8 * unprotected_bytes);
        let number = header[number_at..].iter_mut();
        (number.zip(number_mask.to_be_bytes())).for_each(|(byte, mask)| *byte ^= mask);
    }
}

impl crypto::HeaderKey for HeaderKey {
    fn decrypt(&self, number_at: usize, packet: &mut [u8]) {
        self.apply(number_at, packet, |_, after| after);
    }

    fn encrypt(&self, number_at: usize, packet: &mut [u8]) {
        self.apply(number_at, packet, |before, _| before);
    }

    fn sample_size(&self) -> usize {
        SAMPLE_LEN
    }
}

/// The tag that ends a Retry `packet` (section 5.8).
pub(crate) fn retry_tag(orig_dst_cid: &[u8], packet: &[u8]) -> [u8; TAG_LEN] {
    let pseudo_packet = [&[orig_dst_cid.len() as u8], orig_dst_cid, packet].concat();
    let key = UnboundKey::new(&aead::AES_128_GCM, &RETRY_KEY).expect("the key has its length");
    let (nonce, aad) = (
        Nonce::assume_unique_for_key(RETRY_NONCE),
        Aad::from(pseudo_packet),
    );
    let tag = LessSafeKey::new(key).seal_in_place_separate_tag(nonce, aad, &mut []);
    let tag = tag.expect("a packet is short");
    tag.as_ref().try_into().expect("the tag has its length")
}

#[cfg(test)]
mod tests {
    use s2n_quic_core::crypto::{initial, retry};

    use super::*;

    /// Protects `header` and `payload` as `sender`, and opens the result as its peer.
    fn check(sender: Side, number: u64, header: &[u8], payload: &[u8], protected: &[u8]) {
        let secrets = |side| Secrets::initial(&initial::EXAMPLE_DCID, side).0;
        let (sender, receiver) = (secrets(sender).local, secrets(!sender).remote);
        let number_at = header.len() - usize::from(header[0] & 3) - 1;
        let mut packet = [header, payload, &[0; TAG_LEN]].concat();
        (sender.packet_key()).encrypt(number, &mut packet, header.len());
        sender.header_key().encrypt(number_at, &mut packet);
        assert_eq!(packet, protected);

        receiver.header_key().decrypt(number_at, &mut packet);
        let (found, sealed) = packet.split_at(header.len());
        let (key, mut opened) = (receiver.packet_key(), BytesMut::from(sealed));
        assert!(key.decrypt(number + 1, found, &mut opened.clone()).is_err());
        key.decrypt(number, found, &mut opened).unwrap();
        assert_eq!((found, &opened[..]), (header, payload));
    }

    /// Appendices A.2 to A.4, which `s2n-quic-core` exports.
    #[test]
    fn the_samples_of_rfc_9001_are_reproduced() {
        let mut padded = initial::EXAMPLE_CLIENT_INITIAL_PAYLOAD.to_vec();
        let header = &initial::EXAMPLE_CLIENT_INITIAL_HEADER;
        let protected = &initial::EXAMPLE_CLIENT_INITIAL_PROTECTED_PACKET;
        padded.resize(protected.len() - header.len() - TAG_LEN, 0);
        check(Side::Client, 2, header, &padded, protected);
        check(
            Side::Server,
            1,
            &initial::EXAMPLE_SERVER_INITIAL_HEADER,
            &initial::EXAMPLE_SERVER_INITIAL_PAYLOAD,
            &initial::EXAMPLE_SERVER_INITIAL_PROTECTED_PACKET,
        );
        let (packet, tag) = retry::example::PACKET.split_last_chunk().unwrap();
        assert_eq!(retry_tag(&retry::example::ODCID, packet), *tag);
    }

    #[test]
    fn the_limits_are_those_of_rustls() {
        for theirs in rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES {
            let Some(quic) = theirs.tls13().and_then(|suite| suite.quic_suite()) else {
                continue;
            };
            let code = u16::from(theirs.suite());
            let suite = CipherSuite::ALL.iter().find(|suite| suite.code() == code);
            let ours = Secret::new(*suite.unwrap(), &[0; 48]).packet_key();
            let keys = quic.keys(&[], rustls::Side::Client, rustls::quic::Version::V1);
            let theirs = keys.local.packet;
            // No connection has more packet numbers than this.
            let most = theirs.confidentiality_limit().min(1 << 62);
            assert_eq!(ours.confidentiality_limit(), most);
            assert_eq!(ours.integrity_limit(), theirs.integrity_limit());
        }
    }
}
