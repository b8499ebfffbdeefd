//! Ephemeral exchange, in every group.

use std::process::Command;

use kem_suite::{Error, Group, SystemEntropy};

use crate::support::{Replay, Seeded, flipped, wrong_lengths};

#[test]
fn every_group_agrees_on_a_fresh_secret() {
    for group in Group::all() {
        let [first, second] = [(); 2].map(|()| {
            let share = group.start().unwrap();
            assert_eq!(share.group(), group);
            assert_eq!(share.as_bytes().len(), group.share_len(), "{group}");
            let (reply, secret) = group.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
            assert_eq!(reply.len(), group.reply_len(), "{group}");
            assert_eq!(share.finish(&reply).unwrap(), secret, "{group}");
            secret
        });
        assert_ne!(first, second, "{group}");
    }
}

#[test]
fn wrong_lengths_are_the_peers_fault() {
    for group in Group::all() {
        for share in wrong_lengths(&vec![0; group.share_len()]) {
            let error = group.respond(&share, &mut SystemEntropy).unwrap_err();
            assert!(error.is_bad_input());
            let (found, expected) = (share.len(), group.share_len());
            assert_eq!(
                error.to_string(),
                format!("the {group} key share has {found} bytes, expected {expected}")
            );
        }
        for reply in wrong_lengths(&vec![0; group.reply_len()]) {
            let error = group.start().unwrap().finish(&reply).unwrap_err();
            assert!(
                matches!(error, Error::WrongLength { .. }),
                "{group}: {error}"
            );
        }
    }
}

#[test]
fn a_reply_altered_at_either_end_never_gives_the_secret() {
    for group in Group::all() {
        for index in [1, group.reply_len() - 2] {
            let share = group.start().unwrap();
            let (mut reply, secret) = group.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
            reply[index] ^= 0x10;
            match share.finish(&reply) {
                Ok(other) => assert_ne!(other, secret, "{group}"),
                Err(error) => assert!(error.is_bad_input(), "{group}: {error}"),
            }
        }
    }
}

#[test]
fn garbage_of_the_right_length_is_used_or_refused() {
    let mut entropy = Seeded::new("garbage");
    for group in Group::all() {
        let mut garbage = |len| [vec![0; len], vec![0xFF; len], entropy.bytes(len)];
        for (share, reply) in garbage(group.share_len())
            .into_iter()
            .zip(garbage(group.reply_len()))
        {
            let errors = [
                group.respond(&share, &mut SystemEntropy).err(),
                group.start().unwrap().finish(&reply).err(),
            ];
            for error in errors.into_iter().flatten() {
                assert!(error.is_bad_input(), "{group}: {error}");
            }
        }
    }
}

#[test]
fn an_ml_kem_coefficient_of_3329_is_refused() {
    for group in Group::all()
        .into_iter()
        .filter(|group| group.name().contains("MLKEM"))
    {
        let mut share = group.start().unwrap().as_bytes().to_vec();
        let curve_len = [("SecP256", 65), ("SecP384", 97), ("SecP521", 133)]
            .into_iter()
            .find_map(|(curve, len)| group.name().starts_with(curve).then_some(len));
        let key = curve_len.unwrap_or(0);
        share[key..][..3].copy_from_slice(&[0x00, 0x0D, 0]);
        assert!(
            group.respond(&share, &mut SystemEntropy).is_ok(),
            "{group} takes 3328"
        );
        share[key] = 0x01;
        let error = group.respond(&share, &mut SystemEntropy).unwrap_err();
        assert_eq!(
            error,
            Error::InvalidPublicKey("an ML-KEM coefficient is 3329 or more"),
            "{group}"
        );
    }
}

#[test]
fn a_small_order_x25519_point_is_refused_by_both_sides() {
    for group in Group::all()
        .into_iter()
        .filter(|group| group.name().starts_with("X25519"))
    {
        for u in [0, 1] {
            let spoil = |bytes: &[u8]| [&bytes[..bytes.len() - 32], &[u], &[0; 31]].concat();
            let share = group.start().unwrap();
            let (reply, _) = group.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
            let refusal = Error::InvalidPublicKey("the X25519 point has a small order");
            assert_eq!(
                group
                    .respond(&spoil(share.as_bytes()), &mut SystemEntropy)
                    .unwrap_err(),
                refusal
            );
            assert_eq!(share.finish(&spoil(&reply)).unwrap_err(), refusal);
        }
    }
}

#[test]
fn a_point_must_be_uncompressed_and_on_its_curve() {
    for group in Group::all()
        .into_iter()
        .filter(|group| group.name().to_lowercase().starts_with("secp"))
    {
        let share = group.start().unwrap().as_bytes().to_vec();
        let refusal = |share: &[u8]| {
            group
                .respond(share, &mut SystemEntropy)
                .unwrap_err()
                .to_string()
        };
        assert!(
            refusal(&flipped(&share, 20)).contains("not on the curve"),
            "{group}"
        );
        for form in [0, 2, 3, 6, 7] {
            assert!(
                refusal(&[&[form], &share[1..]].concat()).contains("uncompressed"),
                "{group}"
            );
        }
    }
}

#[test]
fn a_ch_group_rejects_explicitly() {
    for group in [Group::MLKEM512_CH, Group::MLKEM768_CH, Group::MLKEM1024_CH] {
        let share = group.start().unwrap();
        let (reply, _) = group.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
        assert!(matches!(
            share.finish(&flipped(&reply, 0)),
            Err(Error::InvalidCiphertext(_))
        ));
    }
}

#[test]
fn a_hybrid_is_its_parts_side_by_side() {
    let hybrids = [
        (Group::X25519MLKEM768, Group::MLKEM768, Group::X25519, true),
        (Group::X25519MLKEM512, Group::MLKEM512, Group::X25519, true),
        (
            Group::X25519MLKEM768_RH,
            Group::MLKEM768_RH,
            Group::X25519,
            true,
        ),
        (
            Group::X25519MLKEM512_RH,
            Group::MLKEM512_RH,
            Group::X25519,
            true,
        ),
        (
            Group::SECP256R1MLKEM512_RH,
            Group::MLKEM512_RH,
            Group::SECP256R1,
            false,
        ),
        (
            Group::X25519SNTRUP761,
            Group::SNTRUP761,
            Group::X25519,
            true,
        ),
        (
            Group::SECP256R1MLKEM512,
            Group::MLKEM512,
            Group::SECP256R1,
            false,
        ),
        (
            Group::SECP256R1MLKEM768,
            Group::MLKEM768,
            Group::SECP256R1,
            false,
        ),
        (
            Group::SECP256R1MLKEM768_RH,
            Group::MLKEM768_RH,
            Group::SECP256R1,
            false,
        ),
        (
            Group::SECP384R1MLKEM768,
            Group::MLKEM768,
            Group::SECP384R1,
            false,
        ),
        (
            Group::SECP384R1MLKEM1024,
            Group::MLKEM1024,
            Group::SECP384R1,
            false,
        ),
    ];
    let run = |group: Group, client: &mut Seeded, server: &mut Seeded| {
        let share = group.start_with(client).unwrap();
        let (reply, secret) = group.respond(share.as_bytes(), server).unwrap();
        [share.as_bytes().to_vec(), reply, secret.as_bytes().to_vec()]
    };
    for (hybrid, kem, curve, kem_first) in hybrids {
        let whole = run(
            hybrid,
            &mut Seeded::new("client"),
            &mut Seeded::new("server"),
        );
        let (client, server) = (&mut Seeded::new("client"), &mut Seeded::new("server"));
        let (kem, curve) = (run(kem, client, server), run(curve, client, server));
        for ((whole, kem), curve) in whole.into_iter().zip(kem).zip(curve) {
            assert_eq!(
                whole,
                if kem_first {
                    [kem, curve]
                } else {
                    [curve, kem]
                }
                .concat(),
                "{hybrid}"
            );
        }
    }
}

#[test]
fn a_scalar_out_of_range_is_drawn_again_but_not_for_ever() {
    let direct = Group::SECP256R1.start_with(&mut Replay(&[7; 32])).unwrap();
    let draws = [[0xFF; 32], [0; 32], [7; 32]];
    let retried = Group::SECP256R1
        .start_with(&mut Replay(draws.as_flattened()))
        .unwrap();
    assert_eq!(retried.as_bytes(), direct.as_bytes());

    let mut stuck = Replay(&[0; 4096]);
    assert_eq!(
        Group::SECP256R1.start_with(&mut stuck).unwrap_err(),
        Error::Entropy
    );
    assert!(!stuck.0.is_empty());
}

#[test]
fn a_failing_entropy_source_is_our_fault() {
    for group in Group::all().into_iter().filter(|group| group.is_standard()) {
        let share = group.start().unwrap();
        assert_eq!(
            group.start_with(&mut Replay(&[])).unwrap_err(),
            Error::Entropy
        );
        assert_eq!(
            group
                .respond(share.as_bytes(), &mut Replay(&[]))
                .unwrap_err(),
            Error::Entropy
        );
    }
    assert!(!Error::Entropy.is_bad_input());
}

#[test]
fn debug_output_shows_no_secret() {
    let share = Group::X25519MLKEM768.start().unwrap();
    let (_, secret) = share
        .group()
        .respond(share.as_bytes(), &mut SystemEntropy)
        .unwrap();
    assert_eq!(
        format!("{share:?} {secret:?}"),
        "KeyShare { group: X25519MLKEM768, .. } SharedSecret(64 bytes)"
    );
}

/// The variable is read once, so the test runs itself again under each value.
#[test]
fn mlkem_backend_is_honoured() {
    if std::env::var_os("KEM_SUITE_REPORT_BACKEND").is_some() {
        let outcome = Group::MLKEM768
            .start()
            .and_then(|_| kem_suite::mlkem_backend());
        println!(
            "outcome: {}.",
            outcome.map_or_else(|error| error.to_string(), str::to_owned)
        );
        return;
    }
    let fastest = format!("outcome: {}.", mlkem_avx512::Backend::detect());
    for (value, expected) in [
        ("Portable", "outcome: portable."),
        ("", &fastest),
        ("sse9", "outcome: MLKEM_BACKEND: \"sse9\": unknown"),
    ] {
        let output = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "groups::mlkem_backend_is_honoured",
                "--nocapture",
            ])
            .envs([("KEM_SUITE_REPORT_BACKEND", "1"), ("MLKEM_BACKEND", value)])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(expected), "{printed}");
    }
}
