//! The lane scheduler: independent SHA-3 and SHAKE streams share one vector permutation.
//!
//! Every stream owns its Keccak state, so rates can be mixed and a stream can wait at no cost. An
//! operation repeats one step: it offers its streams to [`Lanes`], longest chain first, permutes
//! those that got a lane, and collects the output. It then costs its longest chain of
//! permutations, or its total divided by the lanes if that is more.

use crate::backend::{Kernels, MAX_LANES, SHAKE128_RATE, Sponge, UNIFORM_ROOM};
use crate::params::Eta;
use crate::poly::{N, NttPoly, Poly};
use crate::secret::{Secret, Wipe};

pub(crate) const SHA3_256_RATE: usize = 136;
pub(crate) const SHA3_512_RATE: usize = 72;
pub(crate) const SHAKE256_RATE: usize = 136;
pub(crate) const SHA3_SUFFIX: u8 = 0x06;
pub(crate) const SHAKE_SUFFIX: u8 = 0x1f;

/// The states that take part in one step.
pub(crate) struct Lanes<'a> {
    kernels: Kernels,
    states: [Option<&'a mut Sponge>; MAX_LANES],
    taken: usize,
    width: usize,
}

impl<'a> Lanes<'a> {
    #[inline]
    pub(crate) fn new(kernels: Kernels) -> Self {
        Self {
            kernels,
            states: Default::default(),
            taken: 0,
            width: kernels.lanes(),
        }
    }

    /// Permutes every state that got a lane. Returns false if there was none: nothing is left to do.
    #[inline]
    pub(crate) fn permute(&mut self) -> bool {
        if self.taken > 0 {
            self.kernels.permute(&mut self.states[..self.taken]);
        }
        self.taken > 0
    }

    /// Whether the step already needs a vector, so that one more lane is free of charge.
    pub(crate) fn is_shared(&self) -> bool {
        self.taken > 1
    }

    fn free(&self) -> usize {
        self.width - self.taken
    }

    /// The next `count` lanes, which the caller fills.
    #[inline]
    fn reserve(&mut self, count: usize) -> &mut [Option<&'a mut Sponge>] {
        self.taken += count;
        &mut self.states[self.taken - count..self.taken]
    }
}

/// One of the hash functions of FIPS 203, section 4.1, absorbing a block per step.
#[derive(Clone)]
pub(crate) struct Hash {
    state: Sponge,
    rate: usize,
    suffix: u8,
    absorbed: usize,
    finished: bool,
}

impl Hash {
    /// G, which is SHA3-512.
    pub(crate) const fn g() -> Self {
        Self::new(SHA3_512_RATE, SHA3_SUFFIX)
    }

    /// H, which is SHA3-256.
    pub(crate) const fn h() -> Self {
        Self::new(SHA3_256_RATE, SHA3_SUFFIX)
    }

    /// J, which is SHAKE256.
    pub(crate) const fn j() -> Self {
        Self::new(SHAKE256_RATE, SHAKE_SUFFIX)
    }

    const fn new(rate: usize, suffix: u8) -> Self {
        Self {
            state: Sponge::ZERO,
            rate,
            suffix,
            absorbed: 0,
            finished: false,
        }
    }

    /// Hashes the concatenation of `parts` with nothing beside it.
    pub(crate) fn run(&mut self, kernels: Kernels, parts: &[&[u8]]) -> &[u8; 32] {
        loop {
            let mut lanes = Lanes::new(kernels);
            self.offer(&mut lanes, parts);
            if !lanes.permute() {
                return self.halves()[0];
            }
        }
    }

    /// Asks for a lane for the next block of the message, which is the concatenation of `parts`.
    pub(crate) fn offer<'a>(&'a mut self, lanes: &mut Lanes<'a>, parts: &[&[u8]]) {
        if self.finished || lanes.free() == 0 {
            return;
        }
        let (mut skip, mut filled) = (self.absorbed, 0);
        for part in parts {
            let rest = part.get(skip..).unwrap_or_default();
            skip = skip.saturating_sub(part.len());
            if rest.is_empty() || filled == self.rate {
                continue;
            }
            let piece = &rest[..rest.len().min(self.rate - filled)];
            xor_into(&mut self.state.0[filled..][..piece.len()], piece);
            filled += piece.len();
        }
        self.absorbed += filled;
        if filled < self.rate {
            self.state.0[filled] ^= self.suffix;
            self.state.0[self.rate - 1] ^= 0x80;
            self.finished = true;
        }
        lanes.reserve(1)[0] = Some(&mut self.state);
    }

    /// As [`Self::offer`], when only the first `ready` bytes of `message` are written yet.
    pub(crate) fn offer_prefix<'a>(
        &'a mut self,
        lanes: &mut Lanes<'a>,
        message: &[u8],
        ready: usize,
    ) {
        if ready >= message.len().min(self.absorbed + self.rate) {
            self.offer(lanes, &[message]);
        }
    }

    /// The first 32 bytes of output, once the whole message is absorbed.
    pub(crate) fn digest(&self) -> Option<&[u8; 32]> {
        self.finished.then(|| self.halves()[0])
    }

    /// The second half of G's output, once the whole message is absorbed.
    pub(crate) fn second_half(&self) -> Option<&[u8; 32]> {
        self.finished.then(|| self.halves()[1])
    }

    /// The first 64 bytes of output of a finished hash.
    pub(crate) fn halves(&self) -> [&[u8; 32]; 2] {
        debug_assert!(self.finished);
        let (chunks, _) = self.state.0.as_chunks();
        [&chunks[0], &chunks[1]]
    }
}

impl Drop for Hash {
    fn drop(&mut self) {
        self.state.0.wipe();
    }
}

#[inline]
fn xor_into(state: &mut [u8], bytes: &[u8]) {
    // Nearly every call is a whole block, and a fixed length compiles to straight-line code.
    if let (Some(state), Some(block)) = (
        state.first_chunk_mut::<SHA3_256_RATE>(),
        bytes.first_chunk::<SHA3_256_RATE>(),
    ) {
        let block = *block;
        return state
            .iter_mut()
            .zip(block)
            .for_each(|(byte, input)| *byte ^= input);
    }
    let ((words, state_tail), (input, input_tail)) = (state.as_chunks_mut(), bytes.as_chunks());
    for (word, input) in words.iter_mut().zip(input) {
        *word = (u64::from_ne_bytes(*word) ^ u64::from_ne_bytes(*input)).to_ne_bytes();
    }
    for (byte, input) in state_tail.iter_mut().zip(input_tail) {
        *byte ^= input;
    }
}

/// The polynomials that an operation samples, numbered in the order it wants them.
pub(crate) trait Plan {
    /// What seeds polynomial `index`; `None` past the end, or while the seed is not known yet.
    fn source(&self, index: usize) -> Option<Source<'_>>;
    fn target(&mut self, index: usize) -> Target<'_>;
}

pub(crate) enum Source<'a> {
    /// Â\[row, column\] from XOF(ρ ‖ column ‖ row).
    Matrix {
        rho: &'a [u8; 32],
        row: usize,
        column: usize,
    },
    /// PRF(seed, nonce).
    Noise { seed: &'a [u8; 32], nonce: usize },
}

pub(crate) enum Target<'a> {
    /// SampleNTT, Algorithm 7.
    Uniform(&'a mut NttPoly),
    /// SamplePolyCBD, Algorithm 8, with η = 2.
    Noise(&'a mut Poly),
    /// SamplePolyCBD, then the NTT.
    NttNoise(Eta, &'a mut NttPoly),
}

/// Works through a [`Plan`] in whatever lanes the hashes leave free.
pub(crate) struct Sampler {
    kernels: Kernels,
    states: [Sponge; MAX_LANES],
    streams: [Stream; MAX_LANES],
    /// Indexes of `states` and `streams`: first the `live` ones, oldest first, then the idle ones.
    order: [usize; MAX_LANES],
    live: usize,
    /// How many of the live streams have a lane in this step.
    running: usize,
    started: usize,
    noise: Secret<Poly>,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    index: usize,
    /// Coefficients accepted so far, or for noise, blocks squeezed.
    progress: usize,
}

impl Sampler {
    #[inline]
    pub(crate) fn new(kernels: Kernels) -> Self {
        Self {
            kernels,
            states: [Sponge::ZERO; MAX_LANES],
            streams: Default::default(),
            order: core::array::from_fn(|i| i),
            live: 0,
            running: 0,
            started: 0,
            noise: Secret(Poly::ZERO),
        }
    }

    /// Every polynomial with an index below this is complete.
    pub(crate) fn completed(&self) -> usize {
        match self.live {
            0 => self.started,
            _ => self.streams[self.order[0]].index,
        }
    }

    /// Takes the free lanes: for the oldest streams first, then for new ones.
    pub(crate) fn offer<'a>(&'a mut self, lanes: &mut Lanes<'a>, plan: &impl Plan) {
        while self.live < lanes.free()
            && let Some(source) = plan.source(self.started)
        {
            let slot = self.order[self.live];
            source.absorb_into(&mut self.states[slot]);
            self.streams[slot] = Stream {
                index: self.started,
                progress: 0,
            };
            self.live += 1;
            self.started += 1;
        }
        self.running = self.live.min(lanes.free());
        let mut states = self.states.each_mut().map(Some);
        for (lane, &slot) in lanes.reserve(self.running).iter_mut().zip(&self.order) {
            *lane = states[slot].take();
        }
    }

    /// Samples from the block that each running stream has just squeezed.
    pub(crate) fn collect(&mut self, plan: &mut impl Plan) {
        let mut kept = 0;
        for position in 0..self.live {
            let slot = self.order[position];
            let complete =
                position < self.running && self.sample(slot, plan.target(self.streams[slot].index));
            if !complete {
                self.order.swap(kept, position);
                kept += 1;
            }
        }
        self.live = kept;
    }

    /// Returns whether the polynomial is complete.
    #[inline(always)]
    fn sample(&mut self, slot: usize, target: Target<'_>) -> bool {
        let (kernels, block) = (self.kernels, &self.states[slot]);
        let progress = &mut self.streams[slot].progress;
        match target {
            Target::Uniform(poly) => {
                *progress += sample_uniform(kernels, block, poly, *progress);
                return *progress >= N;
            }
            Target::Noise(poly) => kernels.sample_cbd2(block.prefix(), poly),
            Target::NttNoise(Eta::Two, poly) => {
                kernels.sample_cbd2(block.prefix(), &mut self.noise);
                kernels.ntt(&self.noise, poly);
            }
            // η = 3 takes 192 bytes, so the first block waits in the polynomial it will become.
            Target::NttNoise(Eta::Three, poly) if *progress == 0 => {
                for (word, pair) in poly
                    .0
                    .iter_mut()
                    .zip(block.prefix::<SHAKE256_RATE>().as_chunks().0)
                {
                    *word = i16::from_le_bytes(*pair);
                }
                *progress = 1;
                return false;
            }
            Target::NttNoise(Eta::Three, poly) => {
                let mut bytes = Secret([0; 192]);
                let (first, second) = bytes.split_at_mut(SHAKE256_RATE);
                for (pair, word) in first.as_chunks_mut().0.iter_mut().zip(&poly.0) {
                    *pair = word.to_le_bytes();
                }
                second.copy_from_slice(&block.0[..second.len()]);
                kernels.sample_cbd3(&bytes, &mut self.noise);
                kernels.ntt(&self.noise, poly);
            }
        }
        true
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        for state in &mut self.states[..self.kernels.lanes()] {
            state.0.wipe();
        }
    }
}

impl Source<'_> {
    #[inline]
    fn absorb_into(self, state: &mut Sponge) {
        let (seed, tail, rate) = match self {
            Self::Matrix { rho, row, column } => {
                (rho, [column as u8, row as u8, SHAKE_SUFFIX], SHAKE128_RATE)
            }
            Self::Noise { seed, nonce } => (seed, [nonce as u8, SHAKE_SUFFIX, 0], SHAKE256_RATE),
        };
        *state = Sponge::ZERO;
        state.0[..32].copy_from_slice(seed);
        state.0[32..35].copy_from_slice(&tail);
        state.0[rate - 1] = 0x80;
    }
}

/// Appends a block's accepted candidates to the `filled` coefficients of `poly`, and counts them.
fn sample_uniform(kernels: Kernels, block: &Sponge, poly: &mut NttPoly, filled: usize) -> usize {
    if let Some(room) = poly.0[filled..].first_chunk_mut() {
        return kernels.sample_uniform(block, room);
    }
    // Near the end the kernel needs more room than is left. Copies of a fixed size, through a
    // window, are cheaper than the mispredicted branches of stopping at the exact count.
    const TAIL: usize = N - UNIFORM_ROOM;
    let mut window = [0; 2 * UNIFORM_ROOM];
    window[..UNIFORM_ROOM].copy_from_slice(&poly.0[TAIL..]);
    let room = window[filled - TAIL..]
        .first_chunk_mut()
        .expect("the polynomial is incomplete");
    let accepted = kernels.sample_uniform(block, room);
    poly.0[TAIL..].copy_from_slice(&window[..UNIFORM_ROOM]);
    accepted
}
