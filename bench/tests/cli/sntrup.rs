//! The `sntrup` command, and sntrup761 against liboqs.

use crate::{OPERATIONS, bench, json_rows};

#[test]
fn the_quick_table_has_every_operation_of_every_set() {
    let mut command = bench(&["sntrup", "--quick", "--json"]);
    let rows = json_rows(&command.env("MLKEM_BACKEND", "portable").output().unwrap());
    let ours: Vec<_> = rows
        .iter()
        .filter(|row| row["implementation"] != "oqs" && row["implementation"] != "sntrup")
        .collect();
    assert_eq!(ours.len(), 3 * OPERATIONS.len());
    for (rows, algorithm) in ours.chunks(6).zip(["sntrup653", "sntrup761", "sntrup857"]) {
        for (row, operation) in rows.iter().zip(OPERATIONS) {
            assert_eq!(row["algorithm"], algorithm);
            assert_eq!(row["operation"], operation);
            assert_eq!(row["implementation"], "ours-portable");
            assert!(row["ns"].as_f64().unwrap() > 0.0);
            let has_rival = cfg!(feature = "oqs") && algorithm == "sntrup761";
            assert_eq!(row["times_oqs"].is_number(), has_rival);
            assert_eq!(row["times_sntrup"].is_number(), cfg!(feature = "sntrup"));
        }
        assert_eq!(rows[1]["batch"], 32);
        assert!(rows[1]["memory_bytes"].as_u64() > rows[0]["memory_bytes"].as_u64());
    }
}

#[cfg(feature = "oqs")]
mod liboqs {
    use oqs::kem::{Algorithm, Kem};
    use sntrup_batch::{Backend, ParameterSet, Sntrup};

    fn theirs() -> Kem {
        oqs::init();
        Kem::new(Algorithm::NtruPrimeSntrup761).unwrap()
    }

    fn ours() -> impl Iterator<Item = Sntrup> {
        Backend::available().map(|backend| Sntrup::with_backend(ParameterSet::Sntrup761, backend))
    }

    /// Each side encapsulates to the key, and both decapsulate that ciphertext, intact and with
    /// every `stride`th byte altered in turn.
    fn exchange(ours: Sntrup, public: &[u8], private: &[u8], stride: usize) {
        let theirs = theirs();
        let key = ours.private_key_from_bytes(private).unwrap();
        key.check().unwrap();
        let decapsulate_on_both = |ciphertext: &[u8]| {
            let private = theirs.secret_key_from_bytes(private).unwrap();
            let input = theirs.ciphertext_from_bytes(ciphertext).unwrap();
            let secret = theirs.decapsulate(private, input).unwrap().into_vec();
            assert_eq!(key.decapsulate(ciphertext).unwrap().as_bytes()[..], secret);
            secret
        };

        let coins = public.first_chunk().unwrap();
        let from_ours = ours
            .public_key_from_bytes(public)
            .unwrap()
            .encapsulate(coins);
        let from_theirs = theirs
            .encapsulate(theirs.public_key_from_bytes(public).unwrap())
            .unwrap();
        for (valid, sent) in [
            (from_ours.0, from_ours.1.as_bytes().to_vec()),
            (from_theirs.0.into_vec(), from_theirs.1.into_vec()),
        ] {
            assert_eq!(decapsulate_on_both(&valid), sent);
            for at in (0..valid.len()).rev().step_by(stride) {
                let mut altered = valid.clone();
                altered[at] ^= 1 << (at % 8);
                assert_ne!(decapsulate_on_both(&altered), sent);
            }
            for byte in [0, 0xff] {
                assert_ne!(decapsulate_on_both(&vec![byte; valid.len()]), sent);
            }
        }
    }

    fn stride_for(key_number: usize) -> usize {
        if key_number == 0 { 1 } else { 149 }
    }

    #[test]
    fn our_batch_keys_work_in_liboqs() {
        let seeds: Vec<_> = (0..32).map(|i| [i; 32]).collect();
        for ours in ours() {
            for (i, key) in ours.keys_from_seeds(&seeds).iter().enumerate() {
                exchange(
                    ours,
                    key.public_key().as_bytes(),
                    key.as_bytes(),
                    stride_for(i),
                );
            }
        }
    }

    #[test]
    fn its_keys_work_here() {
        for ours in ours() {
            for i in 0..32 {
                let (public, private) = theirs().keypair().unwrap();
                exchange(ours, public.as_ref(), private.as_ref(), stride_for(i));
            }
        }
    }
}
