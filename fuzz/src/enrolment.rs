//! The bodies that `ca-tool serve` reads from its clients, and that they read from it.

use std::time::Duration;

use base64ct::{Base64, Encoding};
use der::Decode;
use der::asn1::AnyRef;
use kem_certs::enroll::{Challenge, Request};
use kem_certs::{CrlInfo, CrlParams, Document, Name, Purpose};

use crate::est::{self, Submission};
use crate::pki::{self, ROOT, in_days};
use crate::{assert_printable, shown};

pub fn seeds() -> Vec<Vec<u8>> {
    let names = ["*.example.org", "::1", "a@example.org", "uri:a:80"];
    let names = names.map(|name| name.parse::<Name>().unwrap());
    let [holder, signer] =
        ["ML-KEM-512", "Ed25519"].map(|each| pki::credential(Purpose::Client, each));
    let request = Request::new(holder.key(), &names).unwrap();
    let (challenge, _) = Challenge::new(&request, in_days(0), Duration::ZERO).unwrap();
    let response = Some(challenge.respond(&request, holder.key()).unwrap());
    let files = [
        Submission { request, response }.to_body(),
        Request::new(signer.key(), &names).unwrap().to_pem(),
        est::certificates_pem(&[signer.chain()[0].clone(), ROOT.certificate().clone()]),
        est::crls_pem(&[ROOT.crl(&CrlParams::new(1, [])).unwrap()]),
    ];
    let mut seeds = Vec::from_iter(files.iter().flat_map(|pem| encodings(pem)));
    seeds.push(est::names_text(&names).into());
    seeds
}

pub fn check(body: &[u8]) {
    if let Some(submission) = shown(Submission::parse(body)) {
        submission.request.names().iter().for_each(assert_printable);
        let pem = submission.to_body();
        // DER has no labels, so there a mislabelled item may be refused. It is never another request.
        for (index, body) in encodings(&pem).iter().enumerate() {
            match shown(Submission::parse(body)) {
                Some(again) => assert_eq!(again.to_body(), pem),
                None => assert_ne!(index, 0),
            }
        }
    }
    if let Some(names) = shown(est::parse_names(body)) {
        let text = est::names_text(&names);
        text.lines().for_each(assert_printable);
        assert_eq!(est::parse_names(text.as_bytes()).unwrap(), names);
    }
    if let Some(certificates) = shown(est::parse_certificates(body)) {
        let pem = est::certificates_pem(&certificates);
        assert_eq!(
            est::parse_certificates(pem.as_bytes()).unwrap(),
            certificates
        );
        let pkcs7 = est::certs_only(&certificates).unwrap().replace('\n', "");
        let pkcs7 = Base64::decode_vec(&pkcs7).unwrap();
        AnyRef::from_der(&pkcs7).unwrap();
        for certificate in &certificates {
            assert!(
                pkcs7
                    .windows(certificate.len())
                    .any(|at| *at == certificate[..])
            );
        }
    }
    if let Some(crls) = shown(est::parse_crls(body)) {
        assert_eq!(
            est::parse_crls(est::crls_pem(&crls).as_bytes()).unwrap(),
            crls
        );
        for info in crls.iter().filter_map(|crl| shown(CrlInfo::of(crl))) {
            assert_printable(info.issuer);
        }
    }
}

/// PEM, DER and base64.
fn encodings(pem: &str) -> [Vec<u8>; 3] {
    let documents = Document::parse_all(pem.as_bytes()).unwrap();
    let der = Vec::from_iter(documents.iter().map(Document::der)).concat();
    let base64 = Base64::encode_string(&der);
    [pem.into(), der, base64.into()]
}
