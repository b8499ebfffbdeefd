//! `docs/algorithms.md` is where the project assigns its code points, so this also pins them.

use kem_suite::{AuthKem, Group, KeyAlgorithm, SignatureAlgorithm};

#[test]
fn the_manual_lists_every_row_as_it_is() {
    let manual = include_str!("../../../docs/algorithms.md");
    let assert_listed = |start: String| {
        assert!(
            manual.lines().any(|line| line.starts_with(&start)),
            "missing: {start}"
        )
    };
    let oid =
        |algorithm: KeyAlgorithm| match algorithm.oid().strip_prefix("1.2.840.113556.1.8000.2554.")
        {
            Some(_) => {
                let (arc, last) = algorithm.oid().rsplit_once('.').unwrap();
                assert!(manual.contains(arc));
                format!("*arc*.{last}")
            }
            None => algorithm.oid().to_owned(),
        };
    for group in Group::all() {
        let (code, share, reply, security) = (
            group.code(),
            group.share_len(),
            group.reply_len(),
            group.security(),
        );
        assert_listed(format!(
            "| {group} | {code:#06X} | {share} | {reply} | {security} |"
        ));
    }
    for kem in AuthKem::all() {
        let (scheme, key, ciphertext) = (kem.scheme(), kem.public_key_len(), kem.ciphertext_len());
        assert_listed(format!(
            "| {kem} | {scheme:#06X} | {} | {key} | {ciphertext} |",
            oid(kem.into())
        ));
    }
    for algorithm in SignatureAlgorithm::all() {
        let scheme = algorithm
            .handshake_schemes()
            .first()
            .unwrap_or(&algorithm.certificate_schemes()[0]);
        assert_listed(format!(
            "| {algorithm} | {} | {scheme:#06X}",
            oid(algorithm.into())
        ));
    }
}
