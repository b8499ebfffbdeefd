//! What the imaginary parties compute, and the challenges. Prover and verifier both run this.

use mlkem_avx512::Backend;
use mlkem_avx512::unstable::{self, KeyMap, LANES, State, UNIFORM_BLOCK, UNIFORM_ROOM};

use super::streams::{Shake, Streams};
use super::values::{Wiped, pack, packed_len, wipe};
use super::{DEPTH, PARTIES, Scheme, Tag};

/// What all of one proof's hashes depend on.
pub(super) struct Session<'a> {
    scheme: Scheme,
    shake: Shake,
    salt: &'a [u8],
    rho: &'a [u8; 32],
    pub(super) map: KeyMap,
}

/// One repetition's seeds: node 1 is the root, and node N + i is party i's.
pub(super) struct Tree {
    nodes: Wiped<u8>,
    seed_len: usize,
}

impl Tree {
    pub(super) fn node(&self, number: usize) -> &[u8] {
        &self.nodes[number * self.seed_len..][..self.seed_len]
    }

    /// The nodes that give every seed but that of `hidden`, from the leaves up.
    pub(super) fn path_around(hidden: usize) -> [usize; DEPTH] {
        std::array::from_fn(|level| ((PARTIES + hidden) >> level) ^ 1)
    }
}

/// The M positions in a new order: K ascending, then C ascending.
pub(super) struct Positions(Vec<u16>);

impl Positions {
    /// Writes x|K, then x|C.
    pub(super) fn arrange(&self, x: &[i16], out: &mut [i16]) {
        for (out, &position) in out.iter_mut().zip(&self.0) {
            *out = x[usize::from(position)];
        }
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(scheme: Scheme, backend: Backend, salt: &'a [u8], rho: &'a [u8; 32]) -> Self {
        Self {
            scheme,
            shake: scheme.shake(backend),
            salt,
            rho,
            map: KeyMap::new(backend, scheme.k, rho),
        }
    }

    /// Grows a tree from the `known` nodes. What is below none of them is junk.
    pub(super) fn grow(&self, repetition: usize, known: &[(usize, &[u8])]) -> Tree {
        let seed_len = self.scheme.seed_len;
        let mut tree = Tree {
            nodes: Wiped::new(2 * PARTIES * seed_len),
            seed_len,
        };
        for level in 0..=DEPTH {
            let width = 1 << level;
            for (number, seed) in known.iter().filter(|(number, _)| number >> level == 1) {
                tree.nodes[number * seed_len..][..seed_len].copy_from_slice(seed);
            }
            for first in (width..PARTIES.min(2 * width)).step_by(LANES) {
                let seeds = &tree.nodes[first * seed_len..][..width.min(LANES) * seed_len];
                self.start(Tag::Tree, repetition, first, seeds, seed_len)
                    .digests(&mut tree.nodes[2 * first * seed_len..], 2 * seed_len);
            }
        }
        tree
    }

    /// com of every party.
    pub(super) fn commit(&self, repetition: usize, tree: &Tree) -> Vec<u8> {
        let len = self.scheme.digest_len();
        let mut out = vec![0; PARTIES * len];
        for first in (0..PARTIES).step_by(LANES) {
            self.start_parties(Tag::Commit, repetition, first, tree)
                .digests(&mut out[first * len..], len);
        }
        out
    }

    /// The values that a share takes up: M, and room for the sampler to overshoot.
    pub(super) fn stride(&self) -> usize {
        self.scheme.drawn + UNIFORM_ROOM
    }

    /// Writes b of [`LANES`] parties from `first` on, a [`stride`](Self::stride) apart.
    pub(super) fn draw_shares(
        &self,
        repetition: usize,
        first: usize,
        tree: &Tree,
        out: &mut [i16],
    ) {
        let drawn = self.scheme.drawn;
        let mut streams = self.start_parties(Tag::Share, repetition, first, tree);
        // SHAKE256's blocks are shorter than the sampler's, which are pieced together here.
        let mut pieces = [State::ZERO; LANES];
        let (mut pending, mut filled) = (0, [0; LANES]);
        loop {
            let rate = self.scheme.rate;
            let taken = rate.min(UNIFORM_BLOCK - pending);
            let is_whole = pending + taken == UNIFORM_BLOCK;
            for (lane, share) in out.chunks_exact_mut(self.stride()).enumerate() {
                let (piece, filled) = (&mut pieces[lane], &mut filled[lane]);
                let (head, rest) = streams.block(lane).split_at(taken);
                piece[pending..][..taken].copy_from_slice(head);
                if is_whole && *filled < drawn {
                    let room = share[*filled..].first_chunk_mut().expect("it has room");
                    *filled += unstable::sample_uniform(self.shake.backend, piece, room);
                    piece[..rest.len()].copy_from_slice(rest);
                }
            }
            if filled.iter().all(|&filled| filled >= drawn) {
                return pieces.iter_mut().for_each(|piece| wipe(&mut piece[..]));
            }
            pending = if is_whole {
                rate - taken
            } else {
                pending + rate
            };
            streams.advance();
        }
    }

    /// The length of P12(F(x|K)) ‖ P12(x|C).
    pub(super) fn view_len(&self) -> usize {
        self.scheme.vector_len() + packed_len(self.scheme.audited())
    }

    /// Writes P12(F(x|K)) ‖ P12(x|C), given x|K ‖ x|C.
    pub(super) fn view(&self, arranged: &[i16], out: &mut [u8]) {
        let (kept, audited) = arranged.split_at(self.scheme.kept());
        self.map.apply(kept, out);
        pack(audited, &mut out[self.scheme.vector_len()..]);
    }

    /// Writes out of [`LANES`] parties from `first` on, given their shares.
    pub(super) fn outputs(
        &self,
        repetition: usize,
        first: usize,
        shares: &[i16],
        positions: &Positions,
        out: &mut [u8],
    ) {
        let mut arranged = Wiped::new(self.scheme.drawn);
        // The verifier can compute every party's view, so these are no secret.
        let mut views = vec![0; LANES * self.view_len()];
        for (share, view) in shares
            .chunks_exact(self.stride())
            .zip(views.chunks_exact_mut(self.view_len()))
        {
            positions.arrange(share, &mut arranged);
            self.view(&arranged, view);
        }
        self.hash_views(repetition, first, &views, out);
    }

    pub(super) fn hash_views(&self, repetition: usize, first: usize, views: &[u8], out: &mut [u8]) {
        self.start(Tag::Output, repetition, first, views, self.view_len())
            .digests(out, self.scheme.digest_len());
    }

    /// h1, given R of every repetition.
    pub(super) fn first_challenge(&self, attributes: &[u8], commitments: &[u8]) -> Vec<u8> {
        let length = u32::try_from(attributes.len()).expect("DER has no longer values");
        self.digest(&[
            &[Tag::FirstChallenge as u8],
            b"kem-pop-v1",
            &self.scheme.shape(),
            &(self.scheme.drawn as u16).to_be_bytes(),
            self.salt,
            self.rho,
            &length.to_be_bytes(),
            attributes,
            commitments,
        ])
    }

    /// h2, given out of every party.
    pub(super) fn second_challenge(
        &self,
        h1: &[u8],
        key: &[u8],
        opened: &[u8],
        outputs: &[u8],
    ) -> Vec<u8> {
        let tag = [Tag::SecondChallenge as u8];
        self.digest(&[&tag, self.salt, h1, key, opened, outputs])
    }

    pub(super) fn positions(&self, h1: &[u8]) -> Positions {
        let mut is_audited = vec![false; self.scheme.drawn];
        let new = |&number: &usize| {
            let flag = is_audited.get_mut(number & 0xfff);
            flag.is_some_and(|flag| !std::mem::replace(flag, true))
        };
        let picks = self.numbers(Tag::Audit, h1).filter(new);
        picks.take(self.scheme.audited()).for_each(drop);
        let mut order: Vec<u16> = (0..self.scheme.drawn as u16).collect();
        order.sort_by_key(|&position| is_audited[usize::from(position)]);
        Positions(order)
    }

    /// r.
    pub(super) fn hidden_parties(&self, h2: &[u8]) -> Vec<usize> {
        let numbers = self.numbers(Tag::Hide, h2).take(self.scheme.repetitions());
        numbers.map(|number| number % PARTIES).collect()
    }

    fn numbers(&self, tag: Tag, challenge: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let mut bytes = self.shake.stream(&[&[tag as u8], challenge]);
        std::iter::from_fn(move || Some(u16::from_be_bytes([bytes.next()?, bytes.next()?]).into()))
    }

    fn digest(&self, parts: &[&[u8]]) -> Vec<u8> {
        let stream = self.shake.stream(parts);
        stream.take(self.scheme.digest_len()).collect()
    }

    fn start_parties(&self, tag: Tag, repetition: usize, first: usize, tree: &Tree) -> Streams {
        let len = self.scheme.seed_len;
        let seeds = &tree.nodes[(PARTIES + first) * len..][..LANES * len];
        self.start(tag, repetition, first, seeds, len)
    }

    /// X(tag, salt, U16(repetition), U16(number), body) for each body of `len` bytes, numbered from `first`.
    fn start(
        &self,
        tag: Tag,
        repetition: usize,
        first: usize,
        bodies: &[u8],
        len: usize,
    ) -> Streams {
        let message_len = 1 + self.salt.len() + 4 + len;
        let mut messages = Vec::with_capacity(LANES * message_len);
        for (number, body) in (first..).zip(bodies.chunks_exact(len)) {
            messages.push(tag as u8);
            messages.extend_from_slice(self.salt);
            messages.extend_from_slice(&(((repetition << 16) | number) as u32).to_be_bytes());
            messages.extend_from_slice(body);
        }
        let streams = self.shake.start(&messages, message_len);
        wipe(&mut messages);
        streams
    }
}
