//! SHAKE streams that run side by side on the Keccak lanes.

use mlkem_avx512::Backend;
use mlkem_avx512::unstable::{self, LANES, State};
use zeroize::optimization_barrier;

use super::values::wipe;

/// SHAKE128 or SHAKE256.
#[derive(Clone, Copy)]
pub(super) struct Shake {
    pub(super) backend: Backend,
    rate: usize,
}

/// Up to [`LANES`] streams, each with a block of output ready.
pub(super) struct Streams {
    shake: Shake,
    states: [State; LANES],
    count: usize,
}

impl Shake {
    pub(super) const RATE_128: usize = 168;
    pub(super) const RATE_256: usize = 136;

    pub(super) fn new(backend: Backend, rate: usize) -> Self {
        Self { backend, rate }
    }

    /// Starts a stream on each `len` bytes of `messages`.
    pub(super) fn start(self, messages: &[u8], len: usize) -> Streams {
        let mut streams = Streams {
            shake: self,
            states: [State::ZERO; LANES],
            count: messages.len() / len,
        };
        for start in (0..=len).step_by(self.rate) {
            let end = len.min(start + self.rate);
            for (state, message) in streams.states.iter_mut().zip(messages.chunks_exact(len)) {
                for (byte, input) in state.iter_mut().zip(&message[start..end]) {
                    *byte ^= input;
                }
                if end - start < self.rate {
                    state[end - start] ^= 0x1f;
                    state[self.rate - 1] ^= 0x80;
                }
            }
            streams.advance();
        }
        streams
    }

    /// The endless output for the concatenation of `parts`.
    pub(super) fn stream(self, parts: &[&[u8]]) -> impl Iterator<Item = u8> + use<> {
        let mut message = parts.concat();
        let mut streams = Box::new(self.start(&message, message.len()));
        wipe(&mut message);
        let mut read = 0;
        std::iter::repeat_with(move || {
            if read == self.rate {
                streams.advance();
                read = 0;
            }
            read += 1;
            streams.block(0)[read - 1]
        })
    }
}

impl Streams {
    pub(super) fn block(&self, lane: usize) -> &[u8] {
        &self.states[lane][..self.shake.rate]
    }

    /// Squeezes the next block of every stream.
    pub(super) fn advance(&mut self) {
        unstable::permute(self.shake.backend, &mut self.states[..self.count]);
    }

    /// Writes the first `len` bytes of each stream, one after another.
    pub(super) fn digests(&self, out: &mut [u8], len: usize) {
        for (lane, digest) in out.chunks_exact_mut(len).take(self.count).enumerate() {
            digest.copy_from_slice(&self.block(lane)[..len]);
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.states.fill(State::ZERO);
        optimization_barrier(&self.states);
    }
}
