//! Ephemeral key exchange: one KEM, or one KEM beside one curve.

#[cfg(not(target_os = "none"))]
pub mod unstable;

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use crate::error::check_len;
use crate::kems::{Ephemeral, EphemeralKey, Sizes};
use crate::names::{PRIVATE_USE, handle_traits};
use crate::{Entropy, Error, Security, SharedSecret};

/// A TLS `NamedGroup`: a way to agree on an ephemeral secret.
///
/// The client calls [`start`](Self::start) and sends the share, the server calls
/// [`respond`](Self::respond) and sends the reply, and the client calls [`KeyShare::finish`].
#[derive(Clone, Copy)]
pub struct Group(pub(crate) &'static GroupRow);

impl Group {
    /// The name, such as `X25519MLKEM768`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The `NamedGroup` code point.
    pub fn code(self) -> u16 {
        self.0.code
    }

    /// Whether the group, or a part of it, is believed to resist a quantum computer.
    pub fn is_post_quantum(self) -> bool {
        self.0.main.post_quantum
    }

    /// Whether it is on without being named: true if its code point is not for private use.
    pub fn is_standard(self) -> bool {
        self.code() < PRIVATE_USE
    }

    /// The security notion of the group's KEM; in a hybrid, of its post-quantum part.
    pub fn security(self) -> Security {
        self.0.main.security
    }

    /// The length of the client's share.
    pub fn share_len(self) -> usize {
        self.0.layout(|sizes| sizes.public_key).len
    }

    /// The length of the server's reply.
    pub fn reply_len(self) -> usize {
        self.0.layout(|sizes| sizes.ciphertext).len
    }

    /// The most keys that [`start`](Self::start) makes at once; 1 if the group cannot batch.
    pub fn batch_size(self) -> usize {
        self.0.main.kem.batch_size()
    }

    /// Makes the client's share from `entropy`, without the pool.
    pub fn start_with(self, entropy: &mut dyn Entropy) -> Result<KeyShare, Error> {
        self.share_from(self.0.main.kem.generate(entropy)?, entropy)
    }

    /// Checks the client's share, and returns the server's reply and the secret.
    pub fn respond(
        self,
        share: &[u8],
        entropy: &mut dyn Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let row = self.0;
        let in_share = row.layout(|sizes| sizes.public_key);
        let in_reply = row.layout(|sizes| sizes.ciphertext);
        let in_secret = row.layout(|sizes| sizes.secret);
        check_len(row.name, "key share", in_share.len, share)?;

        let mut reply = vec![0; in_reply.len];
        let mut secret = SharedSecret::unset(in_secret.len);
        row.main.kem.encapsulate(
            &share[in_share.main],
            entropy,
            &mut reply[in_reply.main],
            &mut secret.as_mut_bytes()[in_secret.main],
        )?;
        if let Some(curve) = row.curve {
            curve.kem.encapsulate(
                &share[in_share.curve],
                entropy,
                &mut reply[in_reply.curve],
                &mut secret.as_mut_bytes()[in_secret.curve],
            )?;
        }
        Ok((reply, secret))
    }

    pub(crate) fn share_from(
        self,
        main: Box<dyn EphemeralKey>,
        entropy: &mut dyn Entropy,
    ) -> Result<KeyShare, Error> {
        let hybrid = match self.0.curve {
            Some(curve) => {
                let curve = curve.kem.generate(entropy)?;
                let share = self.0.join(main.public_key(), curve.public_key());
                Some(Hybrid { curve, share })
            }
            None => None,
        };
        Ok(KeyShare {
            group: self,
            main,
            hybrid,
        })
    }
}

handle_traits!(Group, code);

/// The client's half of one key exchange. Its private key is used once and then wiped.
///
/// It can be neither cloned nor finished twice, which the IND-1-CCA groups rely on:
///
/// ```compile_fail,E0382
/// let share = kem_suite::Group::MLKEM768_RH.start().unwrap();
/// let first = share.finish(&[0; 1088]);
/// let second = share.finish(&[1; 1088]);
/// ```
///
/// ```compile_fail,E0599
/// let share = kem_suite::Group::MLKEM768_RH.start().unwrap();
/// let copy = share.clone();
/// ```
pub struct KeyShare {
    group: Group,
    main: Box<dyn EphemeralKey>,
    hybrid: Option<Hybrid>,
}

struct Hybrid {
    curve: Box<dyn EphemeralKey>,
    share: Vec<u8>,
}

impl KeyShare {
    /// The group that the share belongs to.
    pub fn group(&self) -> Group {
        self.group
    }

    /// The share to send.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.hybrid {
            Some(hybrid) => &hybrid.share,
            None => self.main.public_key(),
        }
    }

    /// Turns the server's reply into the secret.
    pub fn finish(self, reply: &[u8]) -> Result<SharedSecret, Error> {
        let row = self.group.0;
        let in_reply = row.layout(|sizes| sizes.ciphertext);
        let in_secret = row.layout(|sizes| sizes.secret);
        check_len(row.name, "key share", in_reply.len, reply)?;

        let mut secret = SharedSecret::unset(in_secret.len);
        self.main.decapsulate(
            &reply[in_reply.main],
            &mut secret.as_mut_bytes()[in_secret.main],
        )?;
        if let Some(Hybrid { curve, .. }) = self.hybrid {
            curve.decapsulate(
                &reply[in_reply.curve],
                &mut secret.as_mut_bytes()[in_secret.curve],
            )?;
        }
        Ok(secret)
    }
}

/// rustls offers a hybrid's curve as a share of its own, which saves classical servers a retry.
#[cfg(feature = "rustls-0_23")]
impl KeyShare {
    pub(crate) fn curve_share(&self) -> Option<(Group, &[u8])> {
        let group = self.group.0.curve?.name.parse().ok()?;
        Some((group, self.hybrid.as_ref()?.curve.public_key()))
    }

    pub(crate) fn into_curve_share(self) -> Option<Self> {
        let (group, _) = self.curve_share()?;
        Some(Self {
            group,
            main: self.hybrid?.curve,
            hybrid: None,
        })
    }
}

impl fmt::Debug for KeyShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyShare")
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}

/// A KEM or a curve, as groups use it. Its name is its identity.
pub(crate) struct Part {
    pub(crate) name: &'static str,
    pub(crate) sizes: Sizes,
    pub(crate) security: Security,
    pub(crate) post_quantum: bool,
    pub(crate) kem: &'static dyn Ephemeral,
}

/// The order of a hybrid's parts, which is the same in the share, the reply and the secret.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    KemFirst,
    CurveFirst,
}

pub(crate) struct GroupRow {
    name: &'static str,
    code: u16,
    /// The only part, or a hybrid's post-quantum one.
    pub(crate) main: &'static Part,
    curve: Option<&'static Part>,
    order: Order,
}

impl GroupRow {
    pub(crate) const fn single(code: u16, main: &'static Part) -> Self {
        Self {
            name: main.name,
            code,
            main,
            curve: None,
            order: Order::KemFirst,
        }
    }

    pub(crate) const fn hybrid(
        name: &'static str,
        code: u16,
        curve: &'static Part,
        main: &'static Part,
        order: Order,
    ) -> Self {
        Self {
            name,
            code,
            main,
            curve: Some(curve),
            order,
        }
    }

    fn join(&self, main: &[u8], curve: &[u8]) -> Vec<u8> {
        match self.order {
            Order::KemFirst => [main, curve].concat(),
            Order::CurveFirst => [curve, main].concat(),
        }
    }

    fn layout(&self, field: impl Fn(Sizes) -> usize) -> Layout {
        let main = field(self.main.sizes);
        let curve = self.curve.map_or(0, |curve| field(curve.sizes));
        let len = main + curve;
        match self.order {
            Order::KemFirst => Layout {
                len,
                main: 0..main,
                curve: main..len,
            },
            Order::CurveFirst => Layout {
                len,
                main: curve..len,
                curve: 0..curve,
            },
        }
    }
}

/// Where each part lies in a share, a reply or a secret.
struct Layout {
    len: usize,
    main: Range<usize>,
    curve: Range<usize>,
}
