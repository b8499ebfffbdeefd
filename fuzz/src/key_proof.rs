//! A request with a proof from key generation. It is too long for a corpus, so an input is edits to one.

use std::sync::LazyLock;

use kem_certs::Document;
use kem_certs::enroll::Request;
use kem_suite::AuthKem;
use kem_suite::possession::Scheme;

use crate::input::{Input, prefixed};
use crate::shown;

static GENUINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let file = include_bytes!("../../kem-certs/tests/fixtures/v1-proven.req");
    Document::parse_all(file).unwrap()[0].der().to_vec()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let proof = GENUINE.len() - scheme().proof_len();
    // The name, the key, the algorithm, and each part of the proof up to the first delta.
    let parts = [0, 32, 64, 96, 291, 323, 451].map(|offset| proof + offset);
    let places = [25, 100, proof - 6].into_iter().chain(parts);
    let edit = |at: usize, mask: u8| {
        [&[0; 2], &(at as u16).to_be_bytes()[..], &prefixed(&[mask])].concat()
    };
    let edits = places.flat_map(|at| [edit(at, 1), edit(at, 0xff)]);
    edits.chain([vec![], vec![0, 1]]).collect()
}

/// The input is a length to cut off the proof, then places with the bytes to XOR there.
pub fn check(input: &[u8]) {
    let (mut input, mut file) = (Input(input), GENUINE.clone());
    let cut = input.number();
    while !input.is_empty() {
        let bytes = file.iter_mut().skip(input.number());
        bytes
            .zip(input.bytes())
            .for_each(|(byte, mask)| *byte ^= mask);
    }
    let Some(request) = shown(Request::parse(&file)) else {
        return assert_ne!(file, *GENUINE);
    };
    if cut == 0 {
        assert_eq!(shown(request.verify_proof()).is_some(), file == *GENUINE);
    } else if let Some(key) = request.public_key().as_kem() {
        let proof = &file[file.len() - scheme().proof_len().saturating_sub(cut)..];
        assert!(shown(scheme().verify(key, &[], proof)).is_none());
    }
}

fn scheme() -> Scheme {
    Scheme::of(AuthKem::ML_KEM_512).unwrap()
}
