//! Generating a key with its proof.
//!
//! One hidden seed, with the proof, gives the key away. So no state outlives [`prove`].

use mlkem_avx512::Backend;
use mlkem_avx512::unstable::LANES;
use sha3::{Digest, Sha3_256};
use zeroize::Zeroizing;

use super::parties::{Session, Tree};
use super::streams::Shake;
use super::values::{Wiped, add_to, pack, packed_len, reduce, shift};
use super::{PARTIES, Proven, Scheme, Tag};

pub(super) fn prove(
    scheme: Scheme,
    backend: Backend,
    attributes: &[u8],
    seed: &[u8; 32],
) -> Proven {
    let shake256 = Shake::new(backend, Shake::RATE_256);
    let mut coins = Wiped::new(96 + scheme.digest_len() + scheme.repetitions() * scheme.seed_len);
    let stream = shake256.stream(&[&[Tag::Expand as u8], seed, &scheme.shape(), attributes]);
    coins
        .iter_mut()
        .zip(stream)
        .for_each(|(to, from)| *to = from);
    let ([rho, z, noise, ..], _) = coins.as_chunks::<32>() else {
        unreachable!("there are more than 96 bytes");
    };
    let (salt, roots) = coins[96..].split_at(scheme.digest_len());

    let session = Session::new(scheme, backend, salt, rho);
    let values = small_values(scheme, shake256.stream(&[&[Tag::Noise as u8], noise]));
    let mut commitments = Vec::new();
    let sharings: Vec<_> = (roots.chunks_exact(scheme.seed_len).enumerate())
        .map(|(repetition, root)| share(&session, repetition, root, &values, &mut commitments))
        .collect();
    let h1 = session.first_challenge(attributes, &commitments);

    let positions = session.positions(&h1);
    let mut arranged = Wiped::new(scheme.drawn);
    positions.arrange(&values, &mut arranged);
    let (kept, audited) = arranged.split_at(scheme.kept());
    let mut key = vec![0; scheme.vector_len()];
    session.map.apply(kept, &mut key);
    key.extend(rho);
    let nibble = |&value: &i16| (value + scheme.eta as i16) as u8;
    let opened: Vec<u8> = (audited.chunks(2))
        .map(|pair| nibble(&pair[0]) | (pair.get(1).map_or(0, nibble) << 4))
        .collect();

    let digest_len = scheme.digest_len();
    let mut outputs = vec![0; scheme.repetitions() * PARTIES * digest_len];
    for (repetition, sharing) in sharings.iter().enumerate() {
        for first in (0..PARTIES).step_by(LANES) {
            let shares = &sharing.shares[first * session.stride()..];
            let out = &mut outputs[(repetition * PARTIES + first) * digest_len..];
            session.outputs(repetition, first, shares, &positions, out);
        }
    }
    let h2 = session.second_challenge(&h1, &key, &opened, &outputs);

    let mut proof = [salt, &h1, &h2, &opened].concat();
    let records = commitments.chunks_exact(commitments.len() / scheme.repetitions());
    for ((hidden, sharing), record) in session
        .hidden_parties(&h2)
        .into_iter()
        .zip(&sharings)
        .zip(records)
    {
        proof.extend(&record[hidden * digest_len..][..digest_len]);
        for number in Tree::path_around(hidden) {
            proof.extend(sharing.tree.node(number));
        }
        proof.extend(&record[PARTIES * digest_len..]);
    }

    let mut secret = Wiped::new(scheme.vector_len());
    session.map.encode_secret(kept, &mut secret);
    Proven {
        expanded_key: Zeroizing::new([&secret[..], &key, &Sha3_256::digest(&key), z].concat()),
        proof,
    }
}

/// v, between -eta and eta.
fn small_values(scheme: Scheme, noise: impl Iterator<Item = u8>) -> Wiped<i16> {
    let mut bits = noise.flat_map(|byte| (0..8).map(move |bit| i16::from((byte >> bit) & 1)));
    let mut sum = || bits.by_ref().take(scheme.eta).sum::<i16>();
    let mut values = Wiped::new(scheme.drawn);
    for value in values.iter_mut() {
        let plus = sum();
        *value = plus - sum();
    }
    values
}

/// One repetition's secrets. Keeping the shares takes memory, and saves 40% of the hashing.
struct Sharing {
    tree: Tree,
    shares: Wiped<i16>,
}

/// Shares `values` among the parties, and appends R to `commitments`.
fn share(
    session: &Session<'_>,
    repetition: usize,
    root: &[u8],
    values: &[i16],
    commitments: &mut Vec<u8>,
) -> Sharing {
    let tree = session.grow(repetition, &[(1, root)]);
    let mut shares = Wiped::new(PARTIES * session.stride());
    let mut sum = Wiped::new(values.len());
    for (group, shares) in shares
        .chunks_exact_mut(LANES * session.stride())
        .enumerate()
    {
        session.draw_shares(repetition, group * LANES, &tree, shares);
        for share in shares.chunks_exact(session.stride()) {
            add_to(&mut sum, share);
        }
    }
    let delta: Vec<i16> = (values.iter().zip(&*sum))
        .map(|(&value, sum)| reduce(i32::from(value) - sum))
        .collect();
    shift(&mut shares, &delta);

    commitments.extend(session.commit(repetition, &tree));
    let start = commitments.len();
    commitments.resize(start + packed_len(delta.len()), 0);
    pack(&delta, &mut commitments[start..]);
    Sharing { tree, shares }
}
