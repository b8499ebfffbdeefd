//! The parameter sets: those of RFC 8391 and SP 800-208, and the KEMTLS paper's small ones.

pub(super) const MAX_N: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Sha256,
    Sha512,
    Shake128,
    Shake256,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Params {
    pub(super) function: Function,
    /// Bytes in a hash.
    pub(super) n: usize,
    /// Bytes in the number that separates the uses of the function.
    pub(super) prefix_len: usize,
    /// 4 or 8.
    pub(super) log_w: usize,
    /// Of one tree.
    pub(super) height: usize,
    pub(super) layers: usize,
    pub(super) index_len: usize,
    /// Makes the checksum as the paper's code does, in order to check the rest against it.
    #[cfg(test)]
    pub(super) has_flawed_checksum: bool,
}

impl Params {
    pub(super) const S1: Self = Self::small(Function::Shake128, 16);
    pub(super) const S3: Self = Self::small(Function::Shake256, 24);

    const fn small(function: Function, n: usize) -> Self {
        Self {
            function,
            n,
            prefix_len: n,
            log_w: 8,
            height: 12,
            layers: 2,
            index_len: 3,
            #[cfg(test)]
            has_flawed_checksum: false,
        }
    }

    /// Splits a key of RFC 8391 into the set that it names, and its root and seed.
    pub(super) fn of_standard_key(key: &[u8], is_multi_tree: bool) -> Option<(Self, &[u8])> {
        use Function::*;
        // Both registries number every shape of one function, then those of the next.
        const FUNCTIONS: [(Function, usize); 7] = [
            (Sha256, 32),
            (Sha512, 64),
            (Shake128, 32),
            (Shake256, 64),
            (Sha256, 24),
            (Shake256, 32),
            (Shake256, 24),
        ];
        let shapes: &[(usize, usize)] = match is_multi_tree {
            false => &[(10, 1), (16, 1), (20, 1)],
            true => &[
                (20, 2),
                (20, 4),
                (40, 2),
                (40, 4),
                (40, 8),
                (60, 3),
                (60, 6),
                (60, 12),
            ],
        };
        let (number, key) = key.split_first_chunk()?;
        let number = u32::from_be_bytes(*number).checked_sub(1)? as usize;
        let &(function, n) = FUNCTIONS.get(number / shapes.len())?;
        let (total_height, layers) = shapes[number % shapes.len()];
        let params = Self {
            // SP 800-208, sections 5.2 and 5.4.
            prefix_len: if n == 24 { 4 } else { n },
            log_w: 4,
            height: total_height / layers,
            layers,
            index_len: if is_multi_tree {
                total_height.div_ceil(8)
            } else {
                4
            },
            ..Self::small(function, n)
        };
        (key.len() == 2 * n).then_some((params, key))
    }

    /// How many signatures a key makes.
    pub(super) fn capacity(self) -> u64 {
        1 << (self.height * self.layers)
    }

    /// The last step of a chain, which is w − 1.
    pub(super) fn last_step(self) -> u8 {
        u8::MAX >> (8 - self.log_w)
    }

    /// len: the digits of a hash, and those of their checksum.
    pub(super) fn chains(self) -> usize {
        8 * self.n / self.log_w + self.checksum_digits()
    }

    fn checksum_digits(self) -> usize {
        if self.log_w == 8 { 2 } else { 3 }
    }

    /// A one-time signature and its path.
    pub(super) fn layer_len(self) -> usize {
        (self.chains() + self.height) * self.n
    }

    pub(super) fn signature_len(self) -> usize {
        self.index_len + self.n + self.layers * self.layer_len()
    }

    /// The index of a signature that has the right length, if a key has that index.
    pub(super) fn index(self, signature: &[u8]) -> Option<u64> {
        if signature.len() != self.signature_len() {
            return None;
        }
        let bytes = signature[..self.index_len].iter();
        let index = bytes.fold(0, |index, &byte| (index << 8) | u64::from(byte));
        (index < self.capacity()).then_some(index)
    }

    /// How far each chain goes to sign `digest` (RFC 8391, Algorithm 5).
    ///
    /// The checksum's digits are taken directly. With w = 256 the RFC's formula would shift it by
    /// eight bits, which drops its high byte and with it the guard against forgery.
    pub(super) fn digits(self, digest: &[u8]) -> Vec<u8> {
        let last = self.last_step();
        let mut digits = match self.log_w {
            8 => digest.to_vec(),
            _ => digest
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .collect(),
        };
        let checksum: usize = digits.iter().map(|digit| usize::from(last - digit)).sum();
        #[cfg(test)]
        let checksum = checksum << (8 * usize::from(self.has_flawed_checksum));
        let places = (0..self.checksum_digits()).rev();
        digits.extend(places.map(|place| (checksum >> (place * self.log_w)) as u8 & last));
        digits
    }
}
