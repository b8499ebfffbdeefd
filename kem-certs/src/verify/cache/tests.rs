use std::cell::Cell;

use kem_suite::{AuthKem, SignatureAlgorithm};

use super::*;
use crate::x509::time_at;
use crate::{
    Authority, CaParams, CertificateInfo, CrlParams, LeafParams, PrivateKey, Revocation,
    RevocationReason, Verifier, VerifierBuilder, VerifyErrorKind as Kind,
};

const ED25519: SignatureAlgorithm = SignatureAlgorithm::ED25519;
const HOST: &str = "db.example";

type Chain = Vec<CertificateDer<'static>>;

thread_local!(static CHECKS: Cell<usize> = const { Cell::new(0) });

/// Ed25519, counting its uses.
#[derive(Debug)]
struct Counting;

impl SignatureVerificationAlgorithm for Counting {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        CHECKS.set(CHECKS.get() + 1);
        ED25519.verification_algorithms()[0].verify_signature(key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        rustls_pki_types::alg_id::ED25519
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        rustls_pki_types::alg_id::ED25519
    }
}

fn counting(builder: VerifierBuilder) -> Verifier {
    let mut verifier = builder.build().unwrap();
    Arc::get_mut(&mut verifier.0).unwrap().verifiers = vec![&Counting];
    verifier
}

/// How many signatures of certificates it takes to accept a server, or why it is refused.
fn cost(verifier: &Verifier, chain: &[CertificateDer<'_>], now: u64) -> Result<usize, Kind> {
    CHECKS.set(0);
    let result = verifier.verify_server(chain, &HOST.try_into().unwrap(), time_at(now));
    result.map(|_| CHECKS.get()).map_err(|error| error.kind())
}

fn ca_params(name: &str, end: u64) -> CaParams {
    CaParams::new(name).validity(time_at(0), time_at(end))
}

/// A root, and an intermediate that ends at second 900.
fn pki() -> (Authority, Authority, VerifierBuilder) {
    let root = Authority::root(ED25519, &ca_params("Root", 9000)).unwrap();
    let ca = root.intermediate(ED25519, &ca_params("CA", 900)).unwrap();
    let builder = Verifier::builder().roots([root.certificate().clone()]);
    (root, ca, builder)
}

/// A new leaf that is valid from second 100 to 800, and its issuers.
fn chain(issuers: &[&Authority]) -> Chain {
    let key = PrivateKey::generate(AuthKem::ML_KEM_512.into()).unwrap();
    let params = LeafParams::new(Purpose::Server, [HOST.parse().unwrap()]);
    let leaf = issuers[0].issue(
        key.public_key(),
        &params.validity(time_at(100), time_at(800)),
    );
    let issuers = issuers.iter().map(|ca| ca.certificate().clone());
    [leaf.unwrap()].into_iter().chain(issuers).collect()
}

fn crl(
    issuer: &Authority,
    [start, end]: [u64; 2],
    revoked: &[CertificateDer<'_>],
) -> rustls_pki_types::CertificateRevocationListDer<'static> {
    let serials = revoked
        .iter()
        .map(|der| CertificateInfo::of(der).unwrap().serial);
    let entries =
        serials.map(|serial| Revocation::new(serial, time_at(0), RevocationReason::Superseded));
    let params = CrlParams::new(start, entries).validity(time_at(start), time_at(end));
    issuer.crl(&params).unwrap()
}

#[test]
fn each_signature_is_checked_once_unless_the_cache_is_off() {
    let (_, ca, builder) = pki();
    let (first, second) = (chain(&[&ca]), chain(&[&ca]));
    let padded = [&first[..1], &second[..]].concat();
    let costs = |verifier: Verifier| {
        [&first, &first, &padded, &second, &second]
            .map(|chain| cost(&verifier.clone(), chain, 200).unwrap())
    };
    assert_eq!(costs(counting(builder.clone())), [2, 0, 0, 1, 0]);
    assert_eq!(costs(counting(builder.cache_size(0))), [2; 5]);
}

#[test]
fn a_remembered_chain_is_refused_outside_its_dates_and_those_of_its_crls() {
    let (root, ca, builder) = pki();
    let chain = chain(&[&ca]);
    let with_crls = |of_root, of_ca: &[[u64; 2]]| {
        let of_ca = of_ca.iter().map(|period| crl(&ca, *period, &[]));
        builder.clone().crls([crl(&root, of_root, &[])]).crls(of_ca)
    };
    for (builder, last, kind) in [
        (builder.clone(), 800, Kind::Expired),
        (
            with_crls([0, 500], &[[0, 700]]),
            499,
            Kind::RevocationUnknown,
        ),
        (
            with_crls([0, 700], &[[0, 400]]),
            399,
            Kind::RevocationUnknown,
        ),
        (
            with_crls([0, 700], &[[0, 700], [550, 600]]),
            599,
            Kind::RevocationUnknown,
        ),
    ] {
        let verifier = counting(builder);
        let costs = [200, last, last + 1, 99].map(|now| cost(&verifier, &chain, now));
        assert_eq!(costs, [Ok(2), Ok(0), Err(kind), Err(Kind::NotYetValid)]);
    }
}

#[test]
fn a_remembered_chain_is_refused_for_another_name_or_purpose() {
    let (_, ca, builder) = pki();
    let (verifier, chain, now) = (counting(builder), chain(&[&ca]), time_at(200));
    assert_eq!(cost(&verifier, &chain, 200), Ok(2));
    verifier.verify(&chain, None, None, now).unwrap();
    let other_name = verifier.verify_server(&chain, &"other.example".try_into().unwrap(), now);
    assert_eq!(other_name.unwrap_err().kind(), Kind::WrongName);
    let as_client = verifier.verify_client(&chain, now);
    assert_eq!(as_client.unwrap_err().kind(), Kind::WrongPurpose);
    assert_eq!(cost(&verifier, &chain, 200), Ok(0));
}

#[test]
fn nothing_remembered_gets_past_a_revocation() {
    let (root, ca, builder) = pki();
    let (good, lost) = (chain(&[&ca]), chain(&[&ca]));
    assert_eq!(cost(&counting(builder.clone()), &lost, 200), Ok(2));
    let revoking = |cas, leaves| {
        counting(
            builder
                .clone()
                .crls([crl(&root, [0, 900], cas), crl(&ca, [0, 900], leaves)]),
        )
    };
    let verifier = revoking(&[], &lost[..1]);
    let costs = [&good, &lost, &lost].map(|chain| cost(&verifier, chain, 200));
    assert_eq!(costs, [Ok(2), Err(Kind::Revoked), Err(Kind::Revoked)]);
    assert_eq!(
        cost(&revoking(&good[1..], &[]), &good, 200),
        Err(Kind::Revoked)
    );
}

#[test]
fn only_the_very_same_certificates_are_remembered() {
    let (_, ca, builder) = pki();
    let (verifier, chain) = (counting(builder), chain(&[&ca]));
    assert_eq!(cost(&verifier, &chain, 200), Ok(2));
    assert_eq!(cost(&verifier, &chain[..1], 200), Err(Kind::UnknownIssuer));
    for (index, der) in chain.iter().enumerate() {
        for position in 0..der.len() {
            let (mut altered, mut bytes) = (chain.clone(), der.to_vec());
            bytes[position] ^= 1;
            altered[index] = bytes.into();
            assert!(
                cost(&verifier, &altered, 200).is_err(),
                "byte {position} of {index}"
            );
        }
    }
    assert_eq!(cost(&verifier, &chain, 200), Ok(0));
}

#[test]
fn a_remembered_signature_holds_only_under_its_own_key() {
    let ((_, ca, builder), (other_root, ..)) = (pki(), pki());
    let (verifier, chain) = (counting(builder), chain(&[&ca]));
    assert_eq!(cost(&verifier, &chain, 200), Ok(2));
    let remembering = Remembering {
        algorithm: &Counting,
        known: &verifier.0.cache.as_ref().unwrap().intermediates(&chain),
    };
    let signed = Signed::from_der(&chain[1]).unwrap();
    let (key, signature) = (other_root.key().public_key(), signed.signature.raw_bytes());
    assert!(
        remembering
            .verify_signature(key.as_bytes(), signed.body.0, signature)
            .is_err()
    );
}

#[test]
fn no_flood_of_leaves_or_cas_keeps_the_common_intermediate_out() {
    let (root, common, builder) = pki();
    let rogue = root
        .intermediate(ED25519, &ca_params("Rogue", 900))
        .unwrap();
    let verifier = counting(builder.cache_size(32 << 10));
    let flood = || {
        for _ in 0..20 {
            let below = rogue
                .intermediate(ED25519, &ca_params("Below", 900))
                .unwrap();
            cost(&verifier, &chain(&[&below, &rogue]), 200).unwrap();
            cost(&verifier, &chain(&[&rogue]), 200).unwrap();
        }
    };
    flood();
    let early = chain(&[&common]);
    assert_eq!(cost(&verifier, &early, 200), Ok(2));
    flood();
    assert_eq!(cost(&verifier, &early, 200), Ok(1));
}

#[test]
fn an_expired_intermediate_gives_way() {
    let (root, ca, builder) = pki();
    let verifier = counting(builder.cache_size(8 << 10));
    let brief = root
        .intermediate(ED25519, &ca_params("Brief", 300))
        .unwrap();
    cost(&verifier, &chain(&[&brief]), 200).unwrap();
    let costs = [200, 200, 301, 301].map(|now| cost(&verifier, &chain(&[&ca]), now).unwrap());
    assert_eq!(costs, [2, 2, 2, 1]);
}

/// Signing so many leaves would take a minute, so they go in below the verifier.
#[test]
fn a_hundred_thousand_clients_stay_within_the_size() {
    let (root, ca, builder) = pki();
    let (verifier, regular, now) = (counting(builder), chain(&[&ca]), time_at(200));
    let cache = verifier.0.cache.as_ref().unwrap();
    let issuers = [&ca, &root].map(|ca| Cert::parse(ca.certificate()).unwrap());
    let spki = Cert::parse(&regular[0]).unwrap().spki();
    let mut der = regular[0].to_vec();
    assert_eq!(cost(&verifier, &regular, 200), Ok(2));
    let used = allocation_counter::measure(|| {
        for client in 0..100_000u32 {
            der[20..24].copy_from_slice(&client.to_be_bytes());
            let verified = VerifiedLeaf {
                public_key: crate::PublicKey::from_spki(spki).unwrap(),
                valid_until: time_at(800),
            };
            cache.remember(&der, &issuers, Some(Purpose::Client), &verified, now);
            if client % 1000 == 0 {
                assert_eq!(cost(&verifier, &regular, 200), Ok(0));
            }
        }
    });
    assert!((8 << 20..16 << 20).contains(&used.bytes_max), "{used:?}");
    assert!(
        cache
            .leaf(&der, &regular, Some(Purpose::Client), now)
            .is_some()
    );
    assert_eq!(cost(&verifier, &chain(&[&ca]), 200), Ok(1));
}
