//! WOTS+ chains (RFC 8391, Algorithm 2), which are 99% of the work. They are independent, and so
//! run side by side on the Keccak lanes.

use mlkem_avx512::unstable::{self, LANES, State};
use zeroize::optimization_barrier;

use super::hash::{Address, Domain, Hasher};
use super::params::{Function, MAX_N};

/// The byte of an address that counts the steps.
const STEP: usize = 27;

/// A value on its way from the step in its address to step `end`. The steps are public.
#[derive(Clone)]
pub(super) struct Chain {
    pub(super) address: Address,
    pub(super) end: u8,
    pub(super) value: [u8; MAX_N],
}

impl Chain {
    fn is_running(&self) -> bool {
        self.address[STEP] < self.end
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.value.fill(0);
        optimization_barrier(&self.value);
    }
}

/// Takes every chain to its end.
pub(super) fn run(hasher: &Hasher<'_>, chains: &mut [Chain]) {
    let params = hasher.params;
    match (params.function, params.n, params.prefix_len) {
        (Function::Shake128, 16, 16) => in_lanes::<168, 16, 16>(hasher, chains),
        (Function::Shake128, 32, 32) => in_lanes::<168, 32, 32>(hasher, chains),
        (Function::Shake256, 24, 24) => in_lanes::<136, 24, 24>(hasher, chains),
        (Function::Shake256, 24, 4) => in_lanes::<136, 24, 4>(hasher, chains),
        (Function::Shake256, 32, 32) => in_lanes::<136, 32, 32>(hasher, chains),
        _ => one_by_one(hasher, chains),
    }
}

pub(super) fn one_by_one(hasher: &Hasher<'_>, chains: &mut [Chain]) {
    for chain in chains {
        while chain.is_running() {
            hasher.compress(
                Domain::Chain,
                chain.address,
                &mut chain.value[..hasher.params.n],
            );
            chain.address[STEP] += 1;
        }
    }
}

/// For the sets whose every input fits one block. A chain that ends gives its lane to the next.
fn in_lanes<const RATE: usize, const N: usize, const PREFIX: usize>(
    hasher: &Hasher<'_>,
    chains: &mut [Chain],
) {
    let padded = |domain: Domain, len: usize| {
        let mut block = State::ZERO;
        (block[PREFIX - 1], block[len], block[RATE - 1]) = (domain as u8, 0x1f, 0x80);
        block
    };
    let mut prf = padded(Domain::Prf, PREFIX + N + 32);
    prf[PREFIX..][..N].copy_from_slice(hasher.seed);
    let f = padded(Domain::Chain, PREFIX + 2 * N);

    let mut keys_and_masks = [const { [State::ZERO; 2] }; LANES];
    let mut steps = [State::ZERO; LANES];
    let mut waiting = chains.iter_mut().filter(|chain| chain.is_running());
    let mut running: Vec<&mut Chain> = waiting.by_ref().take(LANES).collect();
    while !running.is_empty() {
        let (pairs, steps) = (
            &mut keys_and_masks[..running.len()],
            &mut steps[..running.len()],
        );
        for (pair, chain) in pairs.iter_mut().zip(&mut running) {
            for (state, is_mask) in pair.iter_mut().zip(0..) {
                **state = *prf;
                state[PREFIX + N..][..32].copy_from_slice(&chain.address);
                state[PREFIX + N + 31] = is_mask;
            }
            chain.address[STEP] += 1;
        }
        unstable::permute(hasher.backend, pairs.as_flattened_mut());
        for ((state, [key, mask]), chain) in steps.iter_mut().zip(&*pairs).zip(&running) {
            let masked: [u8; N] = std::array::from_fn(|i| chain.value[i] ^ mask[i]);
            **state = *f;
            state[PREFIX..][..N].copy_from_slice(&key[..N]);
            state[PREFIX + N..][..N].copy_from_slice(&masked);
        }
        unstable::permute(hasher.backend, steps);
        for (chain, state) in running.iter_mut().zip(&*steps) {
            chain.value[..N].copy_from_slice(&state[..N]);
        }
        running.retain(|chain| chain.is_running());
        running.extend(waiting.by_ref().take(LANES - running.len()));
    }
    steps.fill(State::ZERO);
    optimization_barrier(&steps);
}
