//! provider-kem(7): encapsulation and decapsulation.

use std::ffi::{CStr, c_int, c_void};

use kem_suite::{Entropy, SystemEntropy, unstable};
use zeroize::Zeroizing;

use crate::Provider;
use crate::abi::{Dispatch, dispatch};
use crate::algorithm::Algorithm;
use crate::error::{Error, ErrorQueue};
use crate::keymgmt::{Key, fixed_randomness};
use crate::params::{self, Param, Params};

/// FIPS 203's `m`, for known-answer tests.
const COINS: &CStr = c"ikme";
const COINS_LEN: usize = 32;

pub(crate) const FUNCTIONS: &[Dispatch] = dispatch![
    1 => new,
    2 => encapsulate_init,
    3 => encapsulate,
    4 => decapsulate_init,
    5 => decapsulate,
    6 => free,
    7 => dup,
    10 => set_params,
    11 => settable_params,
];

#[derive(Clone)]
struct Context<'a> {
    errors: ErrorQueue,
    key: Option<Key<'a>>,
    /// For the next encapsulation only.
    coins: Option<Coins>,
}

impl<'a> Context<'a> {
    fn key(&self) -> Result<&Key<'a>, Error> {
        let key = self.key.as_ref();
        key.ok_or_else(|| Error::argument("the context has no key"))
    }

    fn algorithm(&self) -> Option<&'a Algorithm> {
        self.errors.run(|| Ok(self.key()?.algorithm))
    }
}

#[derive(Clone)]
struct Coins(Zeroizing<Vec<u8>>);

impl Entropy for Coins {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), kem_suite::Error> {
        out.copy_from_slice(&self.0);
        Ok(())
    }
}

extern "C" fn new(provider: &Provider) -> Box<Context<'_>> {
    Box::new(Context {
        errors: provider.errors,
        key: None,
        coins: None,
    })
}

extern "C" fn free(_context: Option<Box<Context<'_>>>) {}

extern "C" fn dup<'a>(context: &Context<'a>) -> Box<Context<'a>> {
    Box::new(context.clone())
}

extern "C" fn encapsulate_init<'a>(
    context: &mut Context<'a>,
    key: Option<&Key<'a>>,
    params: Params<'_>,
) -> c_int {
    (context.key, context.coins) = (key.cloned(), None);
    let ready = context.errors.run(|| context.key()?.public().map(drop));
    ready.map_or(0, |()| set_params(context, params))
}

extern "C" fn decapsulate_init<'a>(
    context: &mut Context<'a>,
    key: Option<&Key<'a>>,
    _params: Params<'_>,
) -> c_int {
    (context.key, context.coins) = (key.cloned(), None);
    context.errors.status(|| context.key()?.private().map(drop))
}

extern "C" fn set_params(context: &mut Context<'_>, params: Params<'_>) -> c_int {
    context.errors.status(|| {
        if let Some(coins) = params.octets(COINS)? {
            context.coins = None;
            let coins = fixed_randomness(context.key()?.algorithm, "ikme", COINS_LEN, coins)?;
            context.coins = Some(Coins(coins));
        }
        Ok(())
    })
}

extern "C" fn settable_params(_: *mut c_void, _: *mut c_void) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[Param::any_octets(COINS), Param::END];
    PARAMS.as_ptr()
}

/// With a null `ciphertext`, it only tells the lengths.
unsafe extern "C" fn encapsulate(
    context: &mut Context<'_>,
    ciphertext: *mut u8,
    ciphertext_len: *mut usize,
    secret: *mut u8,
    secret_len: *mut usize,
) -> c_int {
    let Some(algorithm) = context.algorithm() else {
        return 0;
    };
    let group = algorithm.group;
    // SAFETY: these are the call's two outputs.
    let (ciphertext, secret) = unsafe {
        (
            Output::new(ciphertext, ciphertext_len, group.reply_len()),
            Output::new(secret, secret_len, unstable::secret_len(group)),
        )
    };
    if ciphertext.data.is_null() {
        ciphertext.tell_len();
        secret.tell_len();
        return 1;
    }
    let done = algorithm.run_and_wipe(|| {
        ciphertext.check("ciphertext")?;
        secret.check("secret")?;

        let mut coins = context.coins.take();
        let entropy: &mut dyn Entropy = match &mut coins {
            Some(coins) => coins,
            None => &mut SystemEntropy,
        };
        let (reply, shared) = context.key()?.public()?.encapsulate(algorithm, entropy)?;
        ciphertext.write(&reply);
        secret.write(shared.as_bytes());
        Ok(())
    });
    done.is_some().into()
}

/// With a null `secret`, it only tells the length.
unsafe extern "C" fn decapsulate(
    context: &Context<'_>,
    secret: *mut u8,
    secret_len: *mut usize,
    ciphertext: *const u8,
    ciphertext_len: usize,
) -> c_int {
    let Some(algorithm) = context.algorithm() else {
        return 0;
    };
    let group = algorithm.group;
    let needed = unstable::secret_len(group);
    // OpenSSL's own KEMs take a null length to mean that there is room.
    let mut room = needed;
    let secret_len = if secret_len.is_null() {
        &raw mut room
    } else {
        secret_len
    };
    // SAFETY: this is the call's output.
    let secret = unsafe { Output::new(secret, secret_len, needed) };
    if secret.data.is_null() {
        secret.tell_len();
        return 1;
    }
    let done = algorithm.run_and_wipe(|| {
        secret.check("secret")?;
        let key = context.key()?;
        // SAFETY: this is the call's input, and it is read before the output is written.
        let ciphertext = unsafe { params::bytes(ciphertext, ciphertext_len) };
        secret.write(key.private()?.decapsulate(group, ciphertext)?.as_bytes());
        Ok(())
    });
    done.is_some().into()
}

/// A caller's buffer, which is to get `needed` bytes.
struct Output {
    data: *mut u8,
    len: *mut usize,
    needed: usize,
}

impl Output {
    /// # Safety
    ///
    /// `len` is null or writable. `data` is null, or has `*len` writable bytes.
    unsafe fn new(data: *mut u8, len: *mut usize, needed: usize) -> Self {
        Self { data, len, needed }
    }

    fn room(&self) -> usize {
        if self.data.is_null() || self.len.is_null() {
            return 0;
        }
        // SAFETY: `new`'s contract.
        unsafe { *self.len }
    }

    fn check(&self, name: &str) -> Result<(), Error> {
        let (room, needed) = (self.room(), self.needed);
        if room < needed {
            return Err(Error::Argument(format!(
                "the buffer for the {name} has {room} bytes, and needs {needed}"
            )));
        }
        Ok(())
    }

    fn tell_len(&self) {
        if !self.len.is_null() {
            // SAFETY: `new`'s contract.
            unsafe { *self.len = self.needed };
        }
    }

    fn write(self, bytes: &[u8]) {
        assert!(bytes.len() == self.needed && self.needed <= self.room());
        // SAFETY: `new`'s contract, and the assertion.
        unsafe { self.data.copy_from(bytes.as_ptr(), bytes.len()) };
        self.tell_len();
    }
}
