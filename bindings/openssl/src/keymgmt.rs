//! provider-keymgmt(7): making, importing, exporting and comparing keys.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null;
use std::sync::Arc;

use kem_suite::{KeyShare, PrivateKeyParts, SystemEntropy, unstable};
use zeroize::Zeroizing;

use crate::Provider;
use crate::abi::{Callback, Dispatch, SELECT_PAIR, SELECT_PRIVATE, SELECT_PUBLIC, dispatch};
use crate::algorithm::Algorithm;
use crate::error::Error;
use crate::key::{PrivateKey, PublicKey};
use crate::params::{Param, Params, Requests};

const SEED: &CStr = c"seed";
const PRIVATE: &CStr = c"priv";
const PUBLIC: &CStr = c"pub";
const SHARE: &CStr = c"encoded-pub-key";
const GROUP: &CStr = c"group";
const SEED_LEN: usize = 64;

/// CMS's `KEMRecipientInfo`, and the KDF that RFC 9936 gives ML-KEM: `id-alg-hkdf-with-sha256`.
const CMS_RECIPIENT_KEM: usize = 5;
const CMS_KDF: &[u8] = b"\x30\x0d\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x03\x1c";

/// OpenSSL does not tell a constructor which algorithm it is for, so each row needs its own.
macro_rules! tables {
    ($($row:literal)+) => {
        &[$(dispatch![
            1 => new::<$row>,
            2 => gen_init::<$row>,
            4 => gen_set_params,
            5 => gen_settable_params,
            6 => generate,
            7 => gen_cleanup,
            10 => free,
            11 => get_params,
            12 => gettable_params,
            13 => set_params,
            14 => settable_params,
            21 => has,
            22 => validate,
            23 => matches,
            40 => import,
            41 => import_export_types,
            42 => export,
            43 => import_export_types,
            44 => dup,
        ]),+]
    };
}

pub(crate) const FUNCTIONS: &[&[Dispatch]] = tables!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
    24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47
);

/// What an `EVP_PKEY` holds, unless it has only been given a type. It starts empty, and is filled once.
#[derive(Clone)]
pub(crate) struct Key<'a> {
    pub(crate) algorithm: &'a Algorithm,
    public: Option<Arc<PublicKey>>,
    private: Option<Arc<PrivateKey>>,
}

impl<'a> Key<'a> {
    fn empty(algorithm: &'a Algorithm) -> Self {
        Self {
            algorithm,
            public: None,
            private: None,
        }
    }

    fn pair(algorithm: &'a Algorithm, key: KeyShare) -> Self {
        Self {
            algorithm,
            public: Some(Arc::new(PublicKey::of(&key))),
            private: Some(Arc::new(PrivateKey::new(key))),
        }
    }

    pub(crate) fn public(&self) -> Result<&PublicKey, Error> {
        let public = self.public.as_deref();
        public.ok_or_else(|| Error::argument("the key is empty"))
    }

    pub(crate) fn private(&self) -> Result<&PrivateKey, Error> {
        let private = self.private.as_deref();
        private.ok_or_else(|| Error::argument("the key has no private half"))
    }

    fn seed(&self) -> Option<&[u8]> {
        unstable::seed(self.private.as_ref()?.reusable()?)
    }

    fn expanded(&self) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let Some(private) = &self.private else {
            return Ok(None);
        };
        let group = self.algorithm.group;
        let refusal = || Error::argument(format_args!("a private {group} key cannot be exported"));
        let expanded = private.reusable().and_then(unstable::export);
        expanded.ok_or_else(refusal).map(Some)
    }

    fn check_empty(&self) -> Result<(), Error> {
        if self.public.is_some() {
            return Err(Error::argument("a key cannot change once it is set"));
        }
        Ok(())
    }

    fn set_public(&mut self, share: &[u8]) -> Result<(), Error> {
        self.public = Some(Arc::new(PublicKey::checked(self.algorithm.group, share)?));
        Ok(())
    }
}

extern "C" fn new<const ROW: usize>(provider: &Provider) -> Option<Box<Key<'_>>> {
    Some(Box::new(Key::empty(provider.algorithms.get(ROW)?)))
}

extern "C" fn free(_key: Option<Box<Key<'_>>>) {}

extern "C" fn dup<'a>(key: Option<&Key<'a>>, selection: c_int) -> Option<Box<Key<'a>>> {
    let mut copy = Box::new(key?.clone());
    copy.public.take_if(|_| selection & SELECT_PAIR == 0);
    copy.private.take_if(|_| selection & SELECT_PRIVATE == 0);
    Some(copy)
}

struct Generator<'a> {
    algorithm: &'a Algorithm,
    selection: c_int,
    /// For the next key only.
    seed: Option<Zeroizing<Vec<u8>>>,
}

extern "C" fn gen_init<'a, const ROW: usize>(
    provider: &'a Provider,
    selection: c_int,
    params: Params<'_>,
) -> Option<Box<Generator<'a>>> {
    let mut generator = Box::new(Generator {
        algorithm: provider.algorithms.get(ROW)?,
        selection,
        seed: None,
    });
    (gen_set_params(&mut generator, params) == 1).then_some(generator)
}

/// libssl also names the group, which the algorithm has already fixed. From 3.5 on the name may be empty.
extern "C" fn gen_set_params(generator: &mut Generator<'_>, params: Params<'_>) -> c_int {
    let algorithm = generator.algorithm;
    algorithm.errors.status(|| {
        if let Some(name) = params.text(GROUP)?
            && !(name.is_empty() || algorithm.is_called(name))
        {
            let (ours, name) = (algorithm.group, name.escape_ascii());
            return Err(Error::Argument(format!("the group is {ours}, not {name}")));
        }
        if let Some(seed) = params.octets(SEED)? {
            generator.seed = None;
            generator.seed = Some(fixed_randomness(algorithm, "seed", SEED_LEN, seed)?);
        }
        Ok(())
    })
}

/// Only ML-KEM takes its randomness from the caller. A seed would make a single-use key twice.
pub(crate) fn fixed_randomness(
    algorithm: &Algorithm,
    name: &str,
    expected: usize,
    bytes: &[u8],
) -> Result<Zeroizing<Vec<u8>>, Error> {
    let (group, found) = (algorithm.group, bytes.len());
    if !algorithm.is_mlkem {
        return Err(Error::Argument(format!("{group} takes no {name}")));
    }
    if found != expected {
        return Err(Error::Argument(format!(
            "the {name} has {found} bytes, expected {expected}"
        )));
    }
    Ok(bytes.to_vec().into())
}

extern "C" fn gen_settable_params(_: *mut c_void, _: *mut c_void) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[Param::any_octets(SEED), Param::any_text(GROUP), Param::END];
    PARAMS.as_ptr()
}

extern "C" fn generate<'a>(
    generator: &mut Generator<'a>,
    _progress: Option<Callback>,
    _argument: *mut c_void,
) -> Option<Box<Key<'a>>> {
    let algorithm = generator.algorithm;
    // A server generates "parameters": an empty key, for the client's share.
    if generator.selection & SELECT_PAIR == 0 {
        return Some(Box::new(Key::empty(algorithm)));
    }
    let seed = generator.seed.take();
    let make = || {
        let key = match &seed {
            Some(seed) => unstable::import(algorithm.group, PrivateKeyParts::Seed(seed))?,
            None => algorithm.group.start()?,
        };
        Ok(Box::new(Key::pair(algorithm, key)))
    };
    // Most of these come ready from the pool, and the key's first use wipes the stack.
    if algorithm.is_mlkem && seed.is_none() {
        return algorithm.errors.run(make);
    }
    algorithm.run_and_wipe(make)
}

extern "C" fn gen_cleanup(_generator: Option<Box<Generator<'_>>>) {}

extern "C" fn get_params(key: Option<&Key<'_>>, requests: Requests<'_>) -> c_int {
    let Some(key) = key else { return 0 };
    let algorithm = key.algorithm;
    let share = key.public.as_deref().map(PublicKey::as_bytes);
    let set_if_any =
        |param: &mut Param<'_>, value: Option<&[u8]>| value.map_or(Ok(()), |v| param.set_octets(v));
    let wants_private = requests.has(PRIVATE);
    let answer = || {
        requests.answer(|param| match param.name() {
            b"bits" => param.set_int(algorithm.strength.bits),
            b"security-bits" => param.set_int(algorithm.strength.security_bits),
            b"security-category" => param.set_int(algorithm.strength.category),
            b"max-size" => param.set_int(algorithm.group.reply_len()),
            b"pub" | b"encoded-pub-key" => set_if_any(param, share),
            b"priv" => set_if_any(param, key.expanded()?.as_ref().map(|key| &key[..])),
            b"seed" => set_if_any(param, key.seed()),
            b"ri-type" if algorithm.is_mlkem => param.set_int(CMS_RECIPIENT_KEM),
            b"kemri-kdf-alg" if algorithm.is_mlkem => param.set_octets(CMS_KDF),
            _ => Ok(()),
        })
    };
    if wants_private {
        return algorithm.run_and_wipe(answer).is_some().into();
    }
    algorithm.errors.status(answer)
}

extern "C" fn gettable_params(_: *mut c_void) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[
        Param::any_int(c"bits"),
        Param::any_int(c"security-bits"),
        Param::any_int(c"security-category"),
        Param::any_int(c"max-size"),
        Param::any_octets(PUBLIC),
        Param::any_octets(SHARE),
        Param::any_octets(PRIVATE),
        Param::any_octets(SEED),
        Param::any_int(c"ri-type"),
        Param::any_octets(c"kemri-kdf-alg"),
        Param::END,
    ];
    PARAMS.as_ptr()
}

extern "C" fn set_params(key: Option<&mut Key<'_>>, params: Params<'_>) -> c_int {
    let Some(key) = key else { return 0 };
    key.algorithm.errors.status(|| {
        let Some(share) = params.octets(SHARE)? else {
            return Ok(());
        };
        key.check_empty()?;
        key.set_public(share)
    })
}

extern "C" fn settable_params(_: *mut c_void) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[Param::any_octets(SHARE), Param::END];
    PARAMS.as_ptr()
}

extern "C" fn has(key: Option<&Key<'_>>, selection: c_int) -> c_int {
    let has = |key: &Key<'_>| {
        (selection & SELECT_PUBLIC == 0 || key.public.is_some())
            && (selection & SELECT_PRIVATE == 0 || key.private.is_some())
    };
    key.is_some_and(has).into()
}

/// A pair was checked when it came in, and a trial decapsulation would spend a single-use key.
extern "C" fn validate(key: Option<&Key<'_>>, selection: c_int, _check_type: c_int) -> c_int {
    let Some(key) = key else { return 0 };
    key.algorithm.errors.status(|| {
        if selection & SELECT_PRIVATE != 0 {
            key.private()?;
        }
        if selection & SELECT_PUBLIC != 0 {
            (key.public()?).encapsulate(key.algorithm, &mut SystemEntropy)?;
        }
        Ok(())
    })
}

extern "C" fn matches(a: Option<&Key<'_>>, b: Option<&Key<'_>>, selection: c_int) -> c_int {
    let Some((a, b)) = a.zip(b) else { return 0 };
    let same_key = match (&a.public, &b.public) {
        (Some(a), Some(b)) => a.as_bytes() == b.as_bytes(),
        _ => false,
    };
    (a.algorithm.group == b.algorithm.group && (selection & SELECT_PAIR == 0 || same_key)).into()
}

extern "C" fn import(key: Option<&mut Key<'_>>, selection: c_int, params: Params<'_>) -> c_int {
    let Some(key) = key else { return 0 };
    let given = |name, wanted: c_int| -> Result<_, Error> {
        let value = params.octets(name)?;
        Ok(value.filter(|value| selection & wanted != 0 && !value.is_empty()))
    };
    let algorithm = key.algorithm;
    let done = algorithm.run_and_wipe(|| {
        key.check_empty()?;
        let public = given(PUBLIC, SELECT_PAIR)?;
        let parts = match (
            given(SEED, SELECT_PRIVATE)?,
            given(PRIVATE, SELECT_PRIVATE)?,
        ) {
            (Some(seed), Some(expanded)) => PrivateKeyParts::Both { seed, expanded },
            (Some(seed), None) => PrivateKeyParts::Seed(seed),
            (None, Some(expanded)) => PrivateKeyParts::Expanded(expanded),
            (None, None) => {
                let missing = || Error::argument("there is no seed, private key or public key");
                return key.set_public(public.ok_or_else(missing)?);
            }
        };
        let private = unstable::import(algorithm.group, parts)?;
        if public.is_some_and(|public| public != private.as_bytes()) {
            let reason = "the public key beside it is another key's".to_owned();
            return Err(kem_suite::Error::InvalidPrivateKey(reason).into());
        }
        *key = Key::pair(algorithm, private);
        Ok(())
    });
    done.is_some().into()
}

unsafe extern "C" fn export(
    key: Option<&Key<'_>>,
    selection: c_int,
    callback: Callback,
    argument: *mut c_void,
) -> c_int {
    let Some(key) = key else { return 0 };
    let exported = key.algorithm.run_and_wipe(|| {
        if selection & SELECT_PAIR == 0 {
            return Err(Error::argument("a KEM has no parameters to export"));
        }
        let public = Some(key.public()?.as_bytes()).filter(|_| selection & SELECT_PUBLIC != 0);
        if selection & SELECT_PRIVATE == 0 {
            return Ok((None, None, public));
        }
        Ok((key.seed(), key.expanded()?, public))
    });
    let Some((seed, expanded, public)) = exported else {
        return 0;
    };
    let private = expanded.as_ref().map(|key| &key[..]);
    let params: Vec<_> = [(SEED, seed), (PRIVATE, private), (PUBLIC, public)]
        .into_iter()
        .filter_map(|(name, value)| Some(Param::of_octets(name, value?)))
        .chain([Param::END])
        .collect();
    // The callback may be the program's, whose runtime need not bear a strange stack.
    // SAFETY: OpenSSL gave the two together, and the list is terminated.
    unsafe { callback(params.as_ptr(), argument) }
}

extern "C" fn import_export_types(selection: c_int) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[
        Param::any_octets(SEED),
        Param::any_octets(PRIVATE),
        Param::any_octets(PUBLIC),
        Param::END,
    ];
    if selection & SELECT_PAIR == 0 {
        return null();
    }
    PARAMS.as_ptr()
}
