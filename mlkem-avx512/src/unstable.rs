//! The Keccak lanes and ML-KEM's linear map, for the proof of possession and XMSS in `kem-suite`.
//!
//! This is shared by the project's own crates, and is not part of the API: any release may change it.

use core::ops::{Deref, DerefMut};

use crate::backend::{self, Kernels, Sponge};
use crate::params::{MAX_K, POLY_LEN, Params, Storage};
use crate::poly::{N, NttPoly, Poly, add_to};
use crate::secret::Secret;
use crate::{Backend, MlKem512, MlKem768, MlKem1024, ParameterSet, pke};

/// A multiple of this many states leaves no lane of any back end idle.
pub const LANES: usize = backend::MAX_LANES;
/// The bytes that [`sample_uniform`] reads.
pub const UNIFORM_BLOCK: usize = backend::SHAKE128_RATE;
/// The values that [`sample_uniform`] may overwrite.
pub const UNIFORM_ROOM: usize = backend::UNIFORM_ROOM;

/// A Keccak state in its first 200 bytes. Its owner wipes it.
#[derive(Clone)]
pub struct State(Sponge);

impl State {
    /// Where every sponge starts.
    pub const ZERO: Self = Self(Sponge::ZERO);
}

impl Deref for State {
    type Target = [u8; 224];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0.0
    }
}

impl DerefMut for State {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0.0
    }
}

/// Keccak-f\[1600\] on each state, as many at once as the back end has lanes.
pub fn permute(backend: Backend, mut states: &mut [State]) {
    let kernels = backend.kernels();
    let width = kernels.lanes();
    while !states.is_empty() {
        let mut lanes: [Option<&mut Sponge>; LANES] = Default::default();
        let count = states.len().min(width);
        for lane in &mut lanes[..count] {
            *lane = states.split_off_first_mut().map(|state| &mut state.0);
        }
        kernels.permute(&mut lanes[..count]);
    }
}

/// SampleNTT's rule on the start of `block`: writes the candidates below q to the start of `out`,
/// and counts them. Its time depends on which candidates are dropped, and not on those that are kept.
#[inline]
pub fn sample_uniform(backend: Backend, block: &State, out: &mut [i16; UNIFORM_ROOM]) -> usize {
    backend.kernels().sample_uniform(&block.0, out)
}

/// The map from s ‖ e to t̂ = Â∘NTT(s) + NTT(e), for one ρ. It is linear modulo q.
pub struct KeyMap {
    kernels: Kernels,
    k: usize,
    /// The rows of Â, then one that is not used.
    rows: [NttPoly; (MAX_K + 1) * MAX_K],
}

impl KeyMap {
    /// `k` is 2, 3 or 4.
    pub fn new(backend: Backend, k: usize, rho: &[u8; 32]) -> Self {
        let kernels = backend.kernels();
        let params: Params = [MlKem512::PARAMS, MlKem768::PARAMS, MlKem1024::PARAMS][k - 2];
        let mut key = [0; MlKem1024::ENCAPSULATION_KEY_LEN];
        let key = &mut key[..params.encapsulation_key_len()];
        key[params.vector_len()..].copy_from_slice(rho);
        let mut rows = [NttPoly::ZERO; _];
        pke::expand(kernels, params, key, &mut rows[..(k + 1) * k]);
        pke::transpose(params, &mut rows);
        Self { kernels, k, rows }
    }

    /// Writes ByteEncode₁₂(t̂) to the start of `out`. Takes 512k values with |c| < q.
    pub fn apply(&self, values: &[i16], out: &mut [u8]) {
        let (kernels, k) = (self.kernels, self.k);
        let mut vector = Secret([NttPoly::ZERO; MAX_K]);
        let mut t = Secret([NttPoly::ZERO; MAX_K]);
        self.transform(values, &mut vector[..k]);
        kernels.multiply(&self.rows[..k * k], &vector[..k], &mut t[..k]);
        self.transform(&values[k * N..], &mut vector[..k]);
        for (t, e) in t[..k].iter_mut().zip(&*vector) {
            add_to(&mut t.0, &e.0);
            kernels.reduce(t);
        }
        pke::encode_vector(kernels, &t[..k], out);
    }

    /// Writes ByteEncode₁₂(NTT(s)), with which a decapsulation key starts, to the start of `out`.
    pub fn encode_secret(&self, values: &[i16], out: &mut [u8]) {
        let mut secret = Secret([NttPoly::ZERO; MAX_K]);
        let secret = &mut secret[..self.k];
        self.transform(values, secret);
        secret.iter_mut().for_each(|s| self.kernels.reduce(s));
        pke::encode_vector(self.kernels, secret, &mut out[..self.k * POLY_LEN]);
    }

    fn transform(&self, values: &[i16], out: &mut [NttPoly]) {
        let mut poly = Secret(Poly::ZERO);
        for (i, out) in out.iter_mut().enumerate() {
            poly.0.0.copy_from_slice(&values[i * N..][..N]);
            self.kernels.ntt(&poly, out);
        }
    }
}
