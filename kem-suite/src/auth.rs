//! Long-term KEM keys, which authenticate through HPKE's export.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use crate::error::check_len;
use crate::kems::{LongTerm, LongTermKey, PreparedKey, Sizes};
use crate::key_algorithm::KeyEncoding;
use crate::names::handle_traits;
use crate::private_key::{Loaded, StoredKey};
use crate::{Entropy, Error, KeyUsage, PrivateKeyFormat, PrivateKeyParts, SharedSecret, hpke};

/// A certificate holds at most 64 KiB, and needs room for names and a signature.
const MAX_CERTIFIED_KEY_LEN: usize = 48 * 1024;

/// An IND-CCA KEM whose keys identify a peer.
#[derive(Clone, Copy)]
pub struct AuthKem(pub(crate) &'static AuthRow);

impl AuthKem {
    /// The name, such as `ML-KEM-768`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The `SignatureScheme` code point.
    pub fn scheme(self) -> u16 {
        self.0.scheme
    }

    /// Whether it is on without being named: true for ML-KEM and X-Wing.
    pub fn is_standard(self) -> bool {
        self.0.standard
    }

    /// Whether the KEM, or a part of it, is believed to resist a quantum computer.
    pub fn is_post_quantum(self) -> bool {
        self.0.post_quantum
    }

    /// Whether a key fits in a certificate. One that does not can still be pinned.
    pub fn is_certifiable(self) -> bool {
        self.public_key_len() <= MAX_CERTIFIED_KEY_LEN
    }

    /// The length of a public key.
    pub fn public_key_len(self) -> usize {
        self.0.sizes.public_key
    }

    /// The length of an encapsulation.
    pub fn ciphertext_len(self) -> usize {
        self.0.sizes.ciphertext
    }

    /// What [`decapsulate`](KemPrivateKey::decapsulate) makes of the KEM's own secret, for
    /// a key that is held elsewhere, such as in an HSM.
    pub fn export(
        self,
        kem_secret: &[u8],
        info: &[u8],
        exporter_context: &[u8],
    ) -> Result<SharedSecret, Error> {
        check_len(self.name(), "secret", self.0.sizes.secret, kem_secret)?;
        Ok(self.0.hpke.export(kem_secret, info, exporter_context))
    }
}

handle_traits!(AuthKem, scheme);

/// A public KEM key that passed its input check. Clones share their memory.
#[derive(Clone)]
pub struct KemPublicKey {
    kem: AuthKem,
    bytes: Arc<[u8]>,
    prepared: Option<Arc<dyn PreparedKey>>,
}

impl KemPublicKey {
    /// Checks a raw public key. This is cheap: nothing is expanded.
    pub fn from_bytes(kem: AuthKem, bytes: &[u8]) -> Result<Self, Error> {
        check_len(kem.name(), "public key", kem.public_key_len(), bytes)?;
        kem.0.kem.check_public_key(bytes)?;
        Ok(Self {
            kem,
            bytes: bytes.into(),
            prepared: None,
        })
    }

    /// The key's algorithm.
    pub fn kem(&self) -> AuthKem {
        self.kem
    }

    /// The raw key, as in a `SubjectPublicKeyInfo`'s bit string.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same key, with all work done that depends on the key alone. It takes more memory and
    /// encapsulates faster, which pays from the second use on.
    #[must_use]
    pub fn prepared(&self) -> Self {
        let mut key = self.clone();
        if key.prepared.is_none() {
            key.prepared = self.kem.0.kem.prepare(&self.bytes).map(Arc::from);
        }
        key
    }

    /// Sets up HPKE in base mode, and returns its `enc` and the secret exported for
    /// `exporter_context`. The secret is as long as the hash of the KEM's KDF.
    pub fn encapsulate(
        &self,
        info: &[u8],
        exporter_context: &[u8],
        entropy: &mut dyn Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let (enc, secret) = self.encapsulate_raw(entropy)?;
        Ok((
            enc,
            self.kem
                .0
                .hpke
                .export(secret.as_bytes(), info, exporter_context),
        ))
    }

    fn encapsulate_raw(&self, entropy: &mut dyn Entropy) -> Result<(Vec<u8>, SharedSecret), Error> {
        let row = self.kem.0;
        let mut enc = vec![0; row.sizes.ciphertext];
        let mut secret = SharedSecret::unset(row.sizes.secret);
        match &self.prepared {
            Some(prepared) => prepared.encapsulate(entropy, &mut enc, secret.as_mut_bytes())?,
            None => row
                .kem
                .encapsulate(&self.bytes, entropy, &mut enc, secret.as_mut_bytes())?,
        }
        Ok((enc, secret))
    }
}

impl PartialEq for KemPublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.kem == other.kem && self.bytes == other.bytes
    }
}

impl Eq for KemPublicKey {}

impl fmt::Debug for KemPublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KemPublicKey")
            .field("kem", &self.kem)
            .finish_non_exhaustive()
    }
}

/// A private KEM key, always prepared. It is wiped on drop.
pub struct KemPrivateKey {
    key: Box<dyn LongTermKey>,
    public: KemPublicKey,
    stored: StoredKey,
}

impl KemPrivateKey {
    /// Makes a key from system entropy.
    #[cfg(not(target_os = "none"))]
    pub fn generate(kem: AuthKem) -> Result<Self, Error> {
        Ok(Self::new(
            kem,
            kem.0.kem.generate(&mut crate::SystemEntropy)?,
        ))
    }

    /// Loads a key and checks that it is consistent: a seed must expand to the key beside it, and
    /// a key without a seed must decapsulate what its own public key encapsulates. On bare metal
    /// it must have its seed.
    pub fn import(kem: AuthKem, parts: PrivateKeyParts<'_>) -> Result<Self, Error> {
        let key = Self::new(kem, kem.0.kem.import(parts)?);
        #[cfg(not(target_os = "none"))]
        if !matches!(key.export(), PrivateKeyParts::Seed(_)) {
            key.check_pair()?;
        }
        Ok(key)
    }

    /// The key in the shortest form that is known: for ML-KEM the seed, unless it came without one.
    pub fn export(&self) -> PrivateKeyParts<'_> {
        self.stored.shortest()
    }

    /// The expanded form of an ML-KEM key; `None` for other algorithms.
    #[cfg(not(target_os = "none"))]
    pub fn export_expanded(&self) -> Option<&[u8]> {
        self.stored.expanded()
    }

    /// The key's algorithm.
    pub fn kem(&self) -> AuthKem {
        self.public.kem
    }

    /// The public half.
    pub fn public_key(&self) -> &KemPublicKey {
        &self.public
    }

    /// The secret that [`KemPublicKey::encapsulate`] returned beside `enc`.
    ///
    /// An altered `enc` of the right length usually gives an unrelated secret, not an error.
    pub fn decapsulate(
        &self,
        enc: &[u8],
        info: &[u8],
        exporter_context: &[u8],
    ) -> Result<SharedSecret, Error> {
        let secret = self.decapsulate_raw(enc)?;
        Ok(self
            .kem()
            .0
            .hpke
            .export(secret.as_bytes(), info, exporter_context))
    }

    /// The KEM's own secret, without HPKE, as other software's test data gives it.
    pub fn decapsulate_raw(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let row = self.kem().0;
        check_len(row.name, "encapsulation", row.sizes.ciphertext, ciphertext)?;
        let mut secret = SharedSecret::unset(row.sizes.secret);
        self.key.decapsulate(ciphertext, secret.as_mut_bytes())?;
        Ok(secret)
    }

    fn new(kem: AuthKem, loaded: Loaded<dyn LongTermKey>) -> Self {
        let public = KemPublicKey {
            kem,
            bytes: loaded.public.into(),
            prepared: None,
        };
        Self {
            key: loaded.key,
            public,
            stored: loaded.stored,
        }
    }

    #[cfg(not(target_os = "none"))]
    fn check_pair(&self) -> Result<(), Error> {
        let round_trip = self
            .public
            .encapsulate_raw(&mut crate::SystemEntropy)
            .and_then(|(ciphertext, sent)| Ok(self.decapsulate_raw(&ciphertext)? == sent));
        match round_trip {
            Ok(true) => Ok(()),
            Err(error) if !error.is_bad_input() => Err(error),
            _ => Err(Error::mismatched_key()),
        }
    }
}

impl fmt::Debug for KemPrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KemPrivateKey")
            .field("kem", &self.kem())
            .finish_non_exhaustive()
    }
}

pub(crate) struct AuthRow {
    pub(crate) name: &'static str,
    pub(crate) scheme: u16,
    pub(crate) hpke: hpke::Suite,
    pub(crate) encoding: KeyEncoding,
    pub(crate) usage: KeyUsage,
    pub(crate) sizes: Sizes,
    pub(crate) standard: bool,
    pub(crate) post_quantum: bool,
    pub(crate) kem: &'static dyn LongTerm,
}

impl AuthRow {
    /// A KEM that no standard covers. Its scheme doubles as its HPKE identifier.
    pub(crate) const fn research(
        name: &'static str,
        scheme: u16,
        oid: &'static str,
        sizes: Sizes,
        kem: &'static dyn LongTerm,
    ) -> Self {
        Self {
            name,
            scheme,
            hpke: hpke::Suite::export_only(scheme, hpke::Kdf::SHA256),
            encoding: KeyEncoding::new(oid, PrivateKeyFormat::Bare),
            usage: KeyUsage::KeyEncipherment,
            sizes,
            standard: false,
            post_quantum: true,
            kem,
        }
    }
}
