//! Mutates one value inside DER and repairs the lengths around it, which chance rarely would.

use der::asn1::AnyRef;
use der::{Decode, Encode, Length};
use libfuzzer_sys::fuzzer_mutate;

/// For `fuzz_mutator!`. One mutation in four, and each of an input that is not DER, is libFuzzer's.
pub fn mutate_der(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut choices = Choices(seed.into());
    if choices.below(4) > 0
        && let Some(mutated) = mutate_values(&data[..size], &mut choices)
        && mutated.len() <= max_size
    {
        data[..mutated.len()].copy_from_slice(&mutated);
        return mutated.len();
    }
    fuzzer_mutate(data, size, max_size)
}

/// A linear congruential generator.
struct Choices(u64);

impl Choices {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

/// `None` unless `bytes` is a series of values.
fn mutate_values(mut bytes: &[u8], choices: &mut Choices) -> Option<Vec<u8>> {
    let mut values = Vec::new();
    while !bytes.is_empty() || values.is_empty() {
        let (value, rest) = AnyRef::from_der_partial(bytes).ok()?;
        values.push((&bytes[..bytes.len() - rest.len()], value.value()));
        bytes = rest;
    }
    // Larger values have more inside them.
    let mut pick = || choices.below(values.len());
    let at = std::cmp::max_by_key(pick(), pick(), |&at| values[at].1.len());
    let (whole, contents) = values[at];
    let replacement = match choices.below(24) {
        0 => Vec::new(),
        1 => whole.repeat(2),
        2 => [&[choices.below(256) as u8], &whole[1..]].concat(),
        _ => {
            let contents = mutate_values(contents, choices).unwrap_or_else(|| {
                let mut bytes = [contents, &[0; 64]].concat();
                let len = fuzzer_mutate(&mut bytes, contents.len().max(1), contents.len() + 64);
                bytes[..len].to_vec()
            });
            let len = Length::try_from(contents.len()).ok()?.to_der().ok()?;
            [&whole[..1], &len, &contents].concat()
        }
    };
    values[at].0 = &replacement;
    Some(
        values
            .iter()
            .map(|value| value.0)
            .collect::<Vec<_>>()
            .concat(),
    )
}
