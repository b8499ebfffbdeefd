//! Compression and encoding (FIPS 203, section 4.2.1), with one copy of the code for every d.

use crate::field;
use crate::params::Bits;
use crate::poly::Poly;

/// ByteEncode_d(Compress_d(f)), Algorithm 5.
pub(super) fn compress(d: Bits, f: &Poly, out: &mut [u8]) {
    let d = d as usize;
    let (mut bits, mut held, mut next) = (0u32, 0, 0);
    for &x in &f.0 {
        bits |= u32::from(field::compress(d, x).cast_unsigned()) << held;
        held += d;
        while held >= 8 {
            out[next] = bits as u8;
            (bits, held, next) = (bits >> 8, held - 8, next + 1);
        }
    }
}

/// Decompress_d(ByteDecode_d(bytes)), Algorithm 6.
pub(super) fn decompress(d: Bits, bytes: &[u8], f: &mut Poly) {
    // For d = 1 the compiler would otherwise see a choice between two values, and might branch.
    let d = core::hint::black_box(d as usize);
    let (mut bits, mut held, mut next) = (0u32, 0, 0);
    for x in &mut f.0 {
        while held < d {
            bits |= u32::from(bytes[next]) << held;
            (held, next) = (held + 8, next + 1);
        }
        *x = field::decompress(d, (bits & ((1 << d) - 1)) as i16);
        (bits, held) = (bits >> d, held - d);
    }
}
