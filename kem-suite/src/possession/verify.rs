//! Checking a proof. Nothing here is secret.

use mlkem_avx512::Backend;
use mlkem_avx512::unstable::LANES;

use super::parties::{Positions, Session, Tree};
use super::values::{add_to, pack, reduce, shift, unpack};
use super::{DEPTH, PARTIES, Refusal, Scheme};

/// What a proof has for one repetition.
struct Response<'a> {
    commitment: &'a [u8],
    path: &'a [u8],
    packed_delta: &'a [u8],
    delta: Vec<i16>,
}

/// The cheapest checks come first.
pub(super) fn verify(
    scheme: Scheme,
    backend: Backend,
    key: &[u8],
    attributes: &[u8],
    proof: &[u8],
) -> Result<(), Refusal> {
    if proof.len() != scheme.proof_len() {
        return Err(Refusal::Length(proof.len(), scheme.proof_len()));
    }
    let digest_len = scheme.digest_len();
    let (salt, rest) = proof.split_at(digest_len);
    let (h1, rest) = rest.split_at(digest_len);
    let (h2, rest) = rest.split_at(digest_len);
    let (opened, rest) = rest.split_at(scheme.opened_len());
    let audited = small_values(scheme, opened)?;
    let responses = (rest.chunks_exact(scheme.response_len()))
        .map(|bytes| Response::parse(scheme, bytes))
        .collect::<Option<Vec<_>>>()
        .ok_or(Refusal::NotCanonical)?;
    let (t, rho) = key
        .split_last_chunk()
        .filter(|(t, _)| t.len() == scheme.vector_len())
        .ok_or(Refusal::Mismatch)?;
    // What the parties' views must add up to.
    let total = [unpack(t).ok_or(Refusal::NotCanonical)?, audited].concat();

    let session = Session::new(scheme, backend, salt, rho);
    let hidden = session.hidden_parties(h2);
    let (mut trees, mut commitments) = (Vec::new(), Vec::new());
    for (repetition, response) in responses.iter().enumerate() {
        let numbers = Tree::path_around(hidden[repetition]).into_iter();
        let known: Vec<_> = numbers
            .zip(response.path.chunks_exact(scheme.seed_len))
            .collect();
        let tree = session.grow(repetition, &known);
        let mut record = session.commit(repetition, &tree);
        record[hidden[repetition] * digest_len..][..digest_len]
            .copy_from_slice(response.commitment);
        commitments.extend(record);
        commitments.extend(response.packed_delta);
        trees.push(tree);
    }
    if session.first_challenge(attributes, &commitments) != h1 {
        return Err(Refusal::Mismatch);
    }

    let replay = Replay {
        scheme,
        positions: session.positions(h1),
        session: &session,
        total: &total,
    };
    let mut outputs = vec![0; scheme.repetitions() * PARTIES * digest_len];
    for (repetition, out) in outputs.chunks_exact_mut(PARTIES * digest_len).enumerate() {
        let (tree, delta) = (&trees[repetition], &responses[repetition].delta);
        replay.outputs(repetition, tree, delta, hidden[repetition], out);
    }
    if session.second_challenge(h1, key, opened, &outputs) != h2 {
        return Err(Refusal::Mismatch);
    }
    Ok(())
}

/// v|C. This is the only check of smallness: without it a proof shows nothing.
fn small_values(scheme: Scheme, opened: &[u8]) -> Result<Vec<i16>, Refusal> {
    let nibbles: Vec<_> = opened
        .iter()
        .flat_map(|byte| [byte & 15, byte >> 4])
        .collect();
    let (values, padding) = nibbles.split_at(scheme.audited());
    if values
        .iter()
        .any(|&value| usize::from(value) > 2 * scheme.eta)
    {
        return Err(Refusal::NotSmall);
    }
    if padding.iter().any(|&nibble| nibble != 0) {
        return Err(Refusal::NotCanonical);
    }
    let centred = |&value: &u8| i16::from(value) - scheme.eta as i16;
    Ok(values.iter().map(centred).collect())
}

impl<'a> Response<'a> {
    fn parse(scheme: Scheme, bytes: &'a [u8]) -> Option<Self> {
        let (commitment, rest) = bytes.split_at(scheme.digest_len());
        let (path, packed_delta) = rest.split_at(DEPTH * scheme.seed_len);
        Some(Self {
            commitment,
            path,
            packed_delta,
            delta: unpack(packed_delta)?,
        })
    }
}

struct Replay<'a> {
    scheme: Scheme,
    session: &'a Session<'a>,
    positions: Positions,
    total: &'a [i16],
}

impl Replay<'_> {
    /// Writes out of every party of one repetition.
    fn outputs(
        &self,
        repetition: usize,
        tree: &Tree,
        delta: &[i16],
        hidden: usize,
        out: &mut [u8],
    ) {
        let (session, digest_len) = (self.session, self.scheme.digest_len());
        let mut shares = vec![0; LANES * session.stride()];
        let mut sum = vec![0; self.scheme.drawn];
        for first in (0..PARTIES).step_by(LANES) {
            session.draw_shares(repetition, first, tree, &mut shares);
            if first == 0 {
                shift(&mut shares, delta);
            }
            for (party, share) in (first..).zip(shares.chunks_exact(session.stride())) {
                if party != hidden {
                    add_to(&mut sum, share);
                }
            }
            let out = &mut out[first * digest_len..];
            session.outputs(repetition, first, &shares, &self.positions, out);
        }
        let view = self.remaining_view(&sum);
        session.hash_views(repetition, hidden, &view, &mut out[hidden * digest_len..]);
    }

    /// The hidden party's view. As F is linear, the others' views add up to that of their `sum`.
    fn remaining_view(&self, sum: &[i32]) -> Vec<u8> {
        let sum: Vec<_> = sum.iter().copied().map(reduce).collect();
        let mut arranged = vec![0; sum.len()];
        self.positions.arrange(&sum, &mut arranged);
        let mut view = vec![0; self.session.view_len()];
        self.session.view(&arranged, &mut view);
        let others = unpack(&view).expect("we packed it");
        let remainder: Vec<_> = (self.total.iter().zip(others))
            .map(|(&total, others)| reduce(i32::from(total) - i32::from(others)))
            .collect();
        pack(&remainder, &mut view);
        view
    }
}
