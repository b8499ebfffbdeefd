use kem_certs::{CertificateSizes, Credential, Subtree};

use super::*;

fn subtrees(list: &[&str]) -> Vec<Subtree> {
    list.iter()
        .map(|subtree| subtree.parse().unwrap())
        .collect()
}

#[test]
fn names_parse_by_their_shape() {
    let dns = |name: &str| Name::Dns(name.into());
    for (text, name) in [
        ("Example.ORG.", dns("example.org")),
        ("DNS:*.example.org", dns("*.example.org")),
        ("[::1]", Name::Ip("::1".parse().unwrap())),
        ("IP:10.0.0.1", Name::Ip([10, 0, 0, 1].into())),
        (
            "Al.B+c@Example.org",
            Name::Email("Al.B+c@example.org".into()),
        ),
        ("urn:dev:7", Name::Uri("urn:dev:7".into())),
        (
            "https://a@example.org:8443",
            Name::Uri("https://a@example.org:8443".into()),
        ),
    ] {
        assert_eq!(text.parse::<Name>().unwrap(), name);
    }
    let long_label = "a".repeat(64);
    for text in [
        "",
        "*",
        "*.org",
        "a.*.org",
        "a b",
        "a..b",
        "a,b",
        "1.2.3",
        "10.0.0.0/8",
        "a:443",
        "[::1]:443",
        "@a.org",
        "a://",
        "a://b c",
        "a\0.org",
        &long_label,
    ] {
        assert!(text.parse::<Name>().is_err(), "{text:?}");
    }
    for text in ["", ".", "10.0.0.1/8", "10.0.0.0/33", "example.org/8"] {
        assert!(text.parse::<Subtree>().is_err(), "{text:?}");
    }
}

#[test]
fn a_leaf_has_its_names_a_fresh_serial_and_key_identifiers() {
    let pki = Pki::new();
    let wanted = [
        "*.example.org",
        "10.0.0.1",
        "fd00::1",
        "a@example.org",
        "spiffe://example.org/db",
    ];
    let leaf = pki
        .ca
        .issue(
            pki.key.public_key(),
            &server(&[&wanted[..], &wanted[..1]].concat()),
        )
        .unwrap();
    assert_eq!(kem_certs::names(&leaf).unwrap(), names(&wanted));

    let info = CertificateInfo::of(&leaf).unwrap();
    assert_ne!(info.serial, serial(&pki.leaf));
    assert_eq!(info.serial.as_bytes().len(), 16);
    assert_eq!(info.key_id.unwrap().len(), 20);
    assert_eq!(
        info.issuer_key_id.unwrap(),
        CertificateInfo::of(pki.ca.certificate())
            .unwrap()
            .key_id
            .unwrap()
    );
    assert_eq!(
        (info.key_usage, info.purposes),
        (vec!["keyEncipherment"], vec![Purpose::Server])
    );
}

#[test]
fn a_leaf_without_a_usable_name_is_refused() {
    let pki = Pki::new();
    let issue = |params| pki.ca.issue(pki.key.public_key(), &params);
    assert_says(issue(server(&[])), &["DNS name or IP address"]);
    assert_says(
        issue(server(&["a@example.org"])),
        &["DNS name or IP address"],
    );
    assert_says(
        issue(LeafParams::new(Purpose::Client, [])),
        &["at least one name"],
    );
    assert_says(
        issue(LeafParams::new(
            Purpose::Server,
            [Name::Dns("a\0.org".into())],
        )),
        &["not valid"],
    );
    let many = (0..4000).map(|n| Name::Dns(format!("host-{n}.example.org")));
    assert_says(issue(LeafParams::new(Purpose::Server, many)), &["64 KiB"]);
}

#[test]
fn nothing_outlives_its_issuer() {
    let pki = Pki::with(CaParams::new("Test Root").days(2), CaParams::new("Test CA"));
    let end = |cert: &Cert| CertificateInfo::of(cert).unwrap().not_after;
    assert_eq!(end(&pki.leaf), end(pki.root.certificate()));
    assert_says(
        pki.ca.issue(
            pki.key.public_key(),
            &server(&[HOST]).validity(in_days(3), in_days(4)),
        ),
        &["ends at"],
    );
}

#[test]
fn a_ca_keeps_to_its_own_and_its_root_s_constraints() {
    let pki = Pki::with(
        CaParams::new("Test Root").permit(subtrees(&["example.org", "10.0.0.0/9"])),
        CaParams::new("Test CA")
            .exclude(subtrees(&["secret.example.org"]))
            .path_len(0),
    );
    let issue = |name| {
        pki.ca.issue(
            pki.key.public_key(),
            &LeafParams::new(Purpose::Client, names(&[name])),
        )
    };
    for name in ["example.org", "*.a.example.org", "10.127.0.1"] {
        issue(name).unwrap();
    }
    for name in [
        "example.com",
        "a.secret.example.org",
        "*.example.org",
        "10.128.0.1",
        "::1",
        "a@example.org",
        "urn:a:b",
    ] {
        assert_says(issue(name), &[name, "name constraints"]);
    }
    assert_says(
        pki.ca.intermediate(ED25519, &CaParams::new("Third")),
        &["path length"],
    );

    let networks_only = Authority::root(
        ED25519,
        &CaParams::new("Net").permit(subtrees(&["10.0.0.0/8"])),
    )
    .unwrap();
    assert_says(
        networks_only.issue(pki.key.public_key(), &server(&[HOST])),
        &["name constraints"],
    );
}

#[test]
fn a_chain_has_little_besides_keys_and_signatures() {
    let root = Authority::root(
        SignatureAlgorithm::ML_DSA_44,
        &CaParams::new("KEMTLS Root 01234567"),
    )
    .unwrap();
    let ca = root
        .intermediate(
            SignatureAlgorithm::ML_DSA_44,
            &CaParams::new("KEMTLS CA 01234567"),
        )
        .unwrap();
    let leaf = ca
        .issue(kem_key().public_key(), &server(&["localhost"]))
        .unwrap();
    let sizes = [&leaf, ca.certificate()].map(|cert| CertificateSizes::of(cert).unwrap());
    assert_eq!(
        sizes.map(|size| (size.public_key(), size.signature())),
        [(800, 2420), (1312, 2420)]
    );
    let overhead: usize = sizes
        .iter()
        .map(|size| size.total() - size.public_key() - size.signature())
        .sum();
    assert!(overhead <= 600, "{overhead}");
}

#[test]
fn a_credential_covers_what_the_verifier_accepts() {
    let pki = Pki::new();
    let leaf = pki
        .ca
        .issue(
            pki.key.public_key(),
            &server(&["*.example.org", "example.com", "10.0.0.1"]),
        )
        .unwrap();
    let credential = Credential::new(pki.chain_of(leaf), pki.key.clone()).unwrap();
    let verifier = pki.builder().build().unwrap();
    for (name, covered) in [
        ("A.Example.org", true),
        ("example.com.", true),
        ("10.0.0.1", true),
        ("example.org", false),
        ("a.b.example.org", false),
        ("a.example.com", false),
        ("10.0.0.2", false),
    ] {
        assert_eq!(credential.covers(&host(name)), covered, "{name}");
        assert_eq!(
            verifier
                .verify_server(credential.chain(), &host(name), in_days(0))
                .is_ok(),
            covered,
            "{name}"
        );
    }
}

#[test]
fn a_ca_certifies_another_whose_key_it_never_sees() {
    let (old, new) = (
        Pki::new(),
        Pki::with(CaParams::new("New Root").days(40), CaParams::new("New CA")),
    );
    let verify = |root: &Authority, chain: &[Cert]| {
        let verifier = Verifier::builder().roots([root.certificate().clone()]);
        let name = HOST.try_into().unwrap();
        let result = verifier
            .build()
            .unwrap()
            .verify_server(chain, &name, UnixTime::now());
        result.map(drop).map_err(|error| error.kind())
    };
    let info = |certificate: &Cert| CertificateInfo::of(certificate).unwrap();
    let crossed_by = |root: &Authority| {
        let cross = root.cross_sign(new.root.certificate(), 400).unwrap();
        [new.leaf.clone(), new.ca.certificate().clone(), cross]
    };
    let chain = crossed_by(&old.root);
    assert_eq!(verify(&old.root, &chain), Ok(()));
    assert_eq!(verify(&new.root, &chain), Ok(()));
    assert_eq!(
        verify(&old.root, &chain[..2]),
        Err(VerifyErrorKind::UnknownIssuer)
    );
    let (cross, root) = (info(&chain[2]), info(new.root.certificate()));
    assert_eq!(
        (cross.not_after, cross.key_id, cross.path_len),
        (root.not_after, root.key_id, None)
    );

    let permitted = vec!["other.example".parse().unwrap()];
    let narrow =
        Authority::root(ED25519, &CaParams::new("Narrow").permit(permitted.clone())).unwrap();
    let chain = crossed_by(&narrow);
    assert_eq!(info(&chain[2]).permitted, permitted);
    assert_eq!(
        verify(&narrow, &chain),
        Err(VerifyErrorKind::ConstraintViolated)
    );

    let (key, params) = (new.ca.key(), CaParams::new("Remote CA").path_len(0));
    let certificate = old
        .root
        .certify_authority(key.public_key(), &params)
        .unwrap();
    assert_eq!(info(&certificate).path_len, Some(0));
    let last = Authority::from_parts(vec![certificate], key.clone()).unwrap();
    for (result, cause) in [
        (last.cross_sign(new.root.certificate(), 1), "path length"),
        (
            last.certify_authority(key.public_key(), &params),
            "path length",
        ),
        (old.root.cross_sign(&new.leaf, 1), "is not a CA"),
        (
            old.root.certify_authority(new.key.public_key(), &params),
            "cannot sign",
        ),
    ] {
        assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
