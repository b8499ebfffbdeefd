//! Keccak-f\[1600\] (FIPS 202, section 3): its constants, and the permutation of one state.

use super::Sponge;

/// ι's constants, from the shift register of FIPS 202, Algorithm 5.
pub(super) static ROUND_CONSTANTS: [u64; 24] = {
    let mut constants = [0; 24];
    let (mut register, mut t) = (1u8, 0);
    while t < 24 * 7 {
        constants[t / 7] |= ((register & 1) as u64) << ((1 << (t % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x71);
        t += 1;
    }
    constants
};

/// ρ's rotation of word x + 5y, from FIPS 202, Algorithm 2.
pub(super) const ROTATIONS: [u32; 25] = {
    let mut rotations = [0; 25];
    let (mut x, mut y, mut t) = (1, 0, 0);
    while t < 24 {
        rotations[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        (x, y) = (y, (2 * x + 3 * y) % 5);
        t += 1;
    }
    rotations
};

/// The word that π moves to column `x` of row `y`.
pub(super) const fn source(x: usize, y: usize) -> usize {
    (x + 3 * y) % 5 + 5 * x
}

/// For each row or column of the state.
macro_rules! five {
    ($i:ident => $body:expr) => {
        crate::backend::kernels::unrolled!($i in 0 1 2 3 4 => $body)
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use five;

#[inline(always)]
pub(super) fn permute(state: &mut Sponge) {
    let (words, _) = state.0.as_chunks_mut();
    let mut a: [u64; 25] = core::array::from_fn(|i| u64::from_le_bytes(words[i]));
    let mut b = [0; 25];
    if cfg!(target_os = "none") {
        // One copy of the round, for a device's flash.
        let (mut from, mut to) = (&mut a, &mut b);
        for constant in &ROUND_CONSTANTS {
            round(from, to, *constant);
            (from, to) = (to, from);
        }
    } else {
        for [first, second] in ROUND_CONSTANTS.as_chunks().0 {
            round(&a, &mut b, *first);
            round(&b, &mut a, *second);
        }
    }
    for (bytes, word) in words.iter_mut().zip(a) {
        *bytes = word.to_le_bytes();
    }
}

#[inline(always)]
fn round(a: &[u64; 25], out: &mut [u64; 25], constant: u64) {
    let c = five!(X => a[X] ^ a[X + 5] ^ a[X + 10] ^ a[X + 15] ^ a[X + 20]);
    let d = five!(X => c[(X + 4) % 5] ^ c[(X + 1) % 5].rotate_left(1));
    five!(Y => {
        let b = five!(X => {
            const FROM: usize = source(X, Y);
            (a[FROM] ^ d[FROM % 5]).rotate_left(ROTATIONS[FROM])
        });
        five!(X => out[X + 5 * Y] = b[X] ^ (!b[(X + 1) % 5] & b[(X + 2) % 5]));
    });
    out[0] ^= constant;
}
