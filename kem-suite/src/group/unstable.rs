//! A group's keys as OpenSSL treats them: checked on arrival, used many times, exported and imported.
//!
//! This is for `kemtls-openssl`. It is no part of the API, and may change in any release.

use super::{Group, Hybrid, KeyShare, Order};
use crate::error::check_len;
use crate::kems::{EphemeralKey, LongTermKey, PreparedKey};
use crate::private_key::{Loaded, SecretBytes};
use crate::{AuthKem, Entropy, Error, PrivateKeyFormat, PrivateKeyParts, Security, SharedSecret};

/// The length of the group's secret.
pub fn secret_len(group: Group) -> usize {
    group.0.layout(|sizes| sizes.secret).len
}

/// The FIPS 203 KEM that the group is, or is a hybrid of.
pub fn mlkem(group: Group) -> Option<AuthKem> {
    let kem: AuthKem = group.0.main.name.parse().ok()?;
    (kem.0.encoding.format == PrivateKeyFormat::SeedOrExpanded).then_some(kem)
}

/// Whether the group has a curve beside its KEM.
pub fn is_hybrid(group: Group) -> bool {
    group.0.curve.is_some()
}

/// The checks of [`Group::respond`], but that for an X25519 point of small order.
pub fn check_share(group: Group, share: &[u8]) -> Result<(), Error> {
    let row = group.0;
    let layout = row.layout(|sizes| sizes.public_key);
    check_len(row.name, "key share", layout.len, share)?;
    row.main.kem.check_share(&share[layout.main])?;
    row.curve
        .map_or(Ok(()), |curve| curve.kem.check_share(&share[layout.curve]))
}

/// A share that is answered many times.
pub struct PreparedShare {
    group: Group,
    key: Box<dyn PreparedKey>,
}

impl PreparedShare {
    /// `None` unless the group is ML-KEM alone and the share is valid.
    pub fn new(group: Group, share: &[u8]) -> Option<Self> {
        let key = mlkem(group)?.0.kem.prepare(share)?;
        (!is_hybrid(group)).then_some(Self { group, key })
    }

    /// As [`Group::respond`].
    pub fn respond(&self, entropy: &mut dyn Entropy) -> Result<(Vec<u8>, SharedSecret), Error> {
        let mut reply = vec![0; self.group.reply_len()];
        let mut secret = SharedSecret::unset(secret_len(self.group));
        self.key
            .encapsulate(entropy, &mut reply, secret.as_mut_bytes())?;
        Ok((reply, secret))
    }
}

/// As [`KeyShare::finish`], but keeps the key. It fails unless the group is IND-CCA.
pub fn decapsulate(key: &KeyShare, reply: &[u8]) -> Result<SharedSecret, Error> {
    let row = key.group.0;
    let in_reply = row.layout(|sizes| sizes.ciphertext);
    let in_secret = row.layout(|sizes| sizes.secret);
    check_len(row.name, "key share", in_reply.len, reply)?;

    let mut secret = SharedSecret::unset(in_secret.len);
    let mut run = |part: &dyn EphemeralKey, from, to| {
        part.reusable()
            .filter(|_| row.main.security == Security::IndCca)
            .ok_or_else(|| Error::private_key("it is not safe to use twice"))?
            .decapsulate(&reply[from], &mut secret.as_mut_bytes()[to])
    };
    run(&*key.main, in_reply.main, in_secret.main)?;
    if let Some(hybrid) = &key.hybrid {
        run(&*hybrid.curve, in_reply.curve, in_secret.curve)?;
    }
    Ok(secret)
}

/// The seed of a key of ML-KEM alone, unless it came without one.
pub fn seed(key: &KeyShare) -> Option<&[u8]> {
    key.main.seed().filter(|_| key.hybrid.is_none())
}

/// The expanded ML-KEM key and any curve's scalar, in the order of the share. `None` for other KEMs.
pub fn export(key: &KeyShare) -> Option<SecretBytes> {
    let main = key.main.export()?;
    Some(match &key.hybrid {
        Some(hybrid) => key.group.0.join(&main, &hybrid.curve.export()?).into(),
        None => main,
    })
}

/// Loads and checks what [`seed`] and [`export`] gave.
pub fn import(group: Group, parts: PrivateKeyParts<'_>) -> Result<KeyShare, Error> {
    let row = group.0;
    let refusal = |what| Error::private_key(format_args!("{group} keys {what}"));
    let kem = mlkem(group).ok_or_else(|| refusal("cannot be imported"))?;
    let Some(curve) = row.curve else {
        return Ok(KeyShare {
            group,
            main: Box::new(kem.0.kem.import(parts)?),
            hybrid: None,
        });
    };
    let PrivateKeyParts::Expanded(both) = parts else {
        return Err(refusal("have no seed"));
    };
    // A scalar is as long as a Diffie-Hellman result.
    let scalar_len = curve.sizes.secret;
    let main_len = both.len().checked_sub(scalar_len);
    let main_len = main_len.ok_or_else(|| refusal("are longer"))?;
    let (expanded, scalar) = match row.order {
        Order::KemFirst => (&both[..main_len], &both[main_len..]),
        Order::CurveFirst => (&both[scalar_len..], &both[..scalar_len]),
    };
    let main = Box::new(kem.0.kem.import(PrivateKeyParts::Expanded(expanded))?);
    let curve = curve.kem.import_scalar(scalar)?;
    let share = row.join(main.public_key(), curve.public_key());
    Ok(KeyShare {
        group,
        main,
        hybrid: Some(Hybrid { curve, share }),
    })
}

impl EphemeralKey for Loaded<dyn LongTermKey> {
    fn public_key(&self) -> &[u8] {
        &self.public
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.key.decapsulate(ciphertext, secret)
    }

    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(&*self.key)
    }

    fn seed(&self) -> Option<&[u8]> {
        match self.stored.shortest() {
            PrivateKeyParts::Seed(seed) => Some(seed),
            _ => None,
        }
    }

    fn export(&self) -> Option<SecretBytes> {
        Some(self.stored.expanded()?.to_vec().into())
    }
}
