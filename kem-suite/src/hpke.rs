//! The part of RFC 9180 that authentication needs: base mode, export only.
//!
//! Three HMACs lie between a KEM's secret and the exported one.

use crate::{SharedSecret, hmac};

const VERSION: &[u8] = b"HPKE-v1";
const MODE_BASE: u8 = 0;
const EXPORT_ONLY: u16 = 0xFFFF;

/// HKDF over one hash. A program links only the hashes of the rows that it names.
#[derive(Clone, Copy)]
pub(crate) struct Kdf {
    id: u8,
    hash_len: usize,
    /// The first bytes of the HMAC of a message in pieces, from its key.
    hmac: fn(&[u8], &[&[u8]], usize) -> SharedSecret,
}

#[derive(Clone, Copy)]
pub(crate) struct Suite {
    id: [u8; 10],
    kdf: Kdf,
}

impl Suite {
    pub(crate) const fn export_only(kem: u16, kdf: Kdf) -> Self {
        Self::new(kem, kdf, EXPORT_ONLY)
    }

    const fn new(kem: u16, kdf: Kdf, aead: u16) -> Self {
        let ([k0, k1], [a0, a1]) = (kem.to_be_bytes(), aead.to_be_bytes());
        Self {
            id: [b'H', b'P', b'K', b'E', k0, k1, 0, kdf.id, a0, a1],
            kdf,
        }
    }

    /// `Export(context, Nh)` (sections 5.1 and 5.3).
    pub(crate) fn export(self, kem_secret: &[u8], info: &[u8], context: &[u8]) -> SharedSecret {
        self.export_len(kem_secret, info, context, self.kdf.hash_len)
    }

    fn export_len(
        self,
        kem_secret: &[u8],
        info: &[u8],
        context: &[u8],
        len: usize,
    ) -> SharedSecret {
        let (kdf, id, hash_len) = (self.kdf, &self.id, self.kdf.hash_len);
        #[cfg(not(target_os = "none"))]
        let schedule = self.remembered_schedule(info);
        #[cfg(target_os = "none")]
        let schedule = self.schedule(info);
        let secret = kdf.labeled_extract(id, kem_secret, b"secret", b"");
        let exporter =
            kdf.labeled_expand(id, &secret, b"exp", &schedule[..1 + 2 * hash_len], hash_len);
        kdf.labeled_expand(id, &exporter, b"sec", context, len)
    }

    /// Every handshake has the same `info`, so each thread keeps the last result for each suite.
    #[cfg(not(target_os = "none"))]
    fn remembered_schedule(self, info: &[u8]) -> Schedule {
        use std::cell::RefCell;

        thread_local! {
            static LAST: RefCell<Vec<(Suite, Vec<u8>, Schedule)>> = const { RefCell::new(Vec::new()) };
        }
        LAST.try_with(|last| {
            let mut last = last.borrow_mut();
            if let Some((.., schedule)) = last
                .iter()
                .find(|(suite, known, _)| suite.id == self.id && known == info)
            {
                return *schedule;
            }
            let schedule = self.schedule(info);
            last.retain(|(suite, ..)| suite.id != self.id);
            last.push((self, info.to_vec(), schedule));
            schedule
        })
        .unwrap_or_else(|_| self.schedule(info))
    }

    fn schedule(self, info: &[u8]) -> Schedule {
        let psk_id_hash = self.kdf.labeled_extract(&self.id, b"", b"psk_id_hash", b"");
        let info_hash = self.kdf.labeled_extract(&self.id, b"", b"info_hash", info);
        let hash_len = self.kdf.hash_len;
        let mut schedule = [MODE_BASE; _];
        schedule[1..][..hash_len].copy_from_slice(psk_id_hash.as_bytes());
        schedule[1 + hash_len..][..hash_len].copy_from_slice(info_hash.as_bytes());
        schedule
    }
}

/// `key_schedule_context`: the mode and two hashes, padded to the size for SHA-384.
type Schedule = [u8; 1 + 2 * 48];

impl Kdf {
    pub(crate) const SHA256: Self = Self {
        id: 1,
        hash_len: 32,
        hmac: hmac::sha256,
    };
    pub(crate) const SHA384: Self = Self {
        id: 2,
        hash_len: 48,
        hmac: hmac::sha384,
    };

    pub(crate) fn labeled_extract(
        self,
        suite_id: &[u8],
        salt: &[u8],
        label: &[u8],
        ikm: &[u8],
    ) -> SharedSecret {
        (self.hmac)(salt, &[VERSION, suite_id, label, ikm], self.hash_len)
    }

    /// `len` is at most one hash, so HKDF-Expand has a single block.
    pub(crate) fn labeled_expand(
        self,
        suite_id: &[u8],
        prk: &SharedSecret,
        label: &[u8],
        info: &[u8],
        len: usize,
    ) -> SharedSecret {
        (self.hmac)(
            prk.as_bytes(),
            &[&[0, len as u8], VERSION, suite_id, label, info, &[1]],
            len,
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use shake::{ExtendableOutput, Shake256, Shake256Reader, Update, XofReader};

    use super::*;
    use crate::kems::curve::Curve;
    use crate::{AuthKem, Entropy, Error, KemPrivateKey, PrivateKeyParts};

    fn bytes(value: &Value) -> Vec<u8> {
        hex::decode(value.as_str().unwrap()).unwrap()
    }

    impl Entropy for Shake256Reader {
        fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
            self.read(out);
            Ok(())
        }
    }

    /// HPKE draws both halves of a composite key from one seed.
    fn private_key(kem: AuthKem, given: Vec<u8>) -> Vec<u8> {
        let curve = match kem.name() {
            "MLKEM768-X25519" => Curve::X25519,
            "MLKEM768-ECDH-P256" => Curve::P256,
            "MLKEM1024-ECDH-P384" => Curve::P384,
            _ => return given,
        };
        let (mut stream, mut seed) = (Shake256::default().chain(given).finalize_xof(), [0; 64]);
        stream.read(&mut seed);
        curve
            .append_new_private(&seed, &mut stream)
            .unwrap()
            .to_vec()
    }

    /// The post-quantum vectors all name a real AEAD, so only here can they reach the key schedule.
    #[test]
    #[ignore = "needs KEMTLS_VECTORS"]
    fn exports_match_the_vectors() {
        let folder = std::env::var("KEMTLS_VECTORS").unwrap();
        let mut checked = Vec::new();
        for file in ["rfc9180-base-export-only", "hpke-pq"] {
            let text = std::fs::read(format!("{folder}/hpke/{file}.json")).unwrap();
            for case in serde_json::from_slice::<Vec<Value>>(&text).unwrap() {
                let ids =
                    ["kem_id", "kdf_id", "aead_id"].map(|id| case[id].as_u64().unwrap() as u16);
                let id = ids.map(u16::to_be_bytes);
                let mut kems = AuthKem::all();
                kems.retain(|kem| kem.0.hpke.id[4..8] == id.as_flattened()[..4]);
                for kem in kems {
                    let private = private_key(kem, bytes(&case["skRm"]));
                    let parts = match private.len() {
                        64 => PrivateKeyParts::Seed(&private),
                        _ => PrivateKeyParts::Whole(&private),
                    };
                    let key = KemPrivateKey::import(kem, parts).unwrap();
                    assert_eq!(key.public_key().as_bytes(), bytes(&case["pkRm"]));
                    let secret = key.decapsulate_raw(&bytes(&case["enc"])).unwrap();
                    assert_eq!(secret.as_bytes(), bytes(&case["shared_secret"]));

                    let suite = Suite::new(ids[0], kem.0.hpke.kdf, ids[2]);
                    for export in case["exports"].as_array().unwrap() {
                        let (context, expected) = (
                            bytes(&export["exporter_context"]),
                            bytes(&export["exported_value"]),
                        );
                        let found = suite.export_len(
                            secret.as_bytes(),
                            &bytes(&case["info"]),
                            &context,
                            expected.len(),
                        );
                        assert_eq!(found.as_bytes(), expected, "{kem}");
                    }
                    checked.push(kem.name());
                }
            }
        }
        assert_eq!(
            checked,
            [
                "X25519",
                "ML-KEM-512",
                "ML-KEM-768",
                "ML-KEM-1024",
                "MLKEM768-ECDH-P256",
                "X-Wing",
                "MLKEM768-X25519",
                "MLKEM1024-ECDH-P384"
            ]
        );
    }
}
