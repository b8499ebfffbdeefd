//! Requests, challenges, responses, the CA's records of challenges, and sealed certificates.

use std::sync::LazyLock;
use std::time::Duration;

use kem_certs::enroll::{Challenge, PendingChallenge, Request, Response, SealedCertificate};
use kem_certs::{Credential, Document, LeafParams, PublicKey, Purpose};

use crate::pki::{self, ROOT, VERIFIER, in_days, kept};
use crate::{assert_printable, shown};

/// One enrolment by each method. The files are PEM.
struct Genuine {
    holder: Credential,
    signer: Credential,
    request: Request,
    self_signed: String,
    with_statement: String,
    challenge: String,
    pending: String,
    response: Response,
    sealed: String,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let text = |name, make: &dyn Fn() -> String| String::from_utf8(kept(name, make)).unwrap();
    let holder = pki::credential(Purpose::Server, "ML-KEM-512");
    let signer = pki::credential(Purpose::Server, "Ed25519");
    let names = [
        "localhost",
        "*.example.org",
        "::1",
        "a@example.org",
        "spiffe://a/b",
    ];
    let names = names.map(|name| name.parse().unwrap());
    let request = kept("request", || {
        Request::new(holder.key(), &names).unwrap().to_pem()
    });
    let request = Request::parse(&request).unwrap();
    let both = kept("challenge", || {
        let (challenge, pending) = Challenge::new(&request, in_days(0), Duration::ZERO).unwrap();
        challenge.to_pem() + &pending.to_pem()
    });
    let challenge = Challenge::parse(&both).unwrap();
    Genuine {
        self_signed: text("self-signed", &|| {
            Request::new(signer.key(), &names).unwrap().to_pem()
        }),
        with_statement: text("statement", &|| {
            let request = Request::with_statement(holder.key(), &names[..1], &signer);
            request.unwrap().to_pem()
        }),
        sealed: text("sealed", &|| {
            SealedCertificate::seal(holder.chain()).unwrap().to_pem()
        }),
        pending: PendingChallenge::parse(&both).unwrap().to_pem(),
        response: challenge.respond(&request, holder.key()).unwrap(),
        challenge: challenge.to_pem(),
        request,
        holder,
        signer,
    }
});

impl Genuine {
    fn accepts(&self, request: &Request, response: &Response) -> bool {
        let pending = PendingChallenge::parse(self.pending.as_bytes()).unwrap();
        shown(pending.verify(request, response, in_days(0))).is_some()
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let genuine = &*GENUINE;
    let files = [
        &genuine.request.to_pem(),
        &genuine.self_signed,
        &genuine.with_statement,
        &genuine.challenge,
        &genuine.pending,
        &genuine.response.to_pem(),
        &genuine.sealed,
    ];
    let der = |pem: &String| {
        Document::parse_all(pem.as_bytes()).unwrap()[0]
            .der()
            .to_vec()
    };
    let mut seeds = Vec::from(files.map(der));
    seeds.push(genuine.response.to_pem().into());
    seeds
}

/// Each proof must hold for the genuine file, and for no other.
pub fn check(file: &[u8]) {
    let genuine = &*GENUINE;
    if let Some(request) = shown(Request::parse(file)) {
        check_request(&request, genuine);
    }
    if let Some(challenge) = shown(Challenge::parse(file)) {
        let pem = challenge.to_pem();
        assert_eq!(
            Challenge::parse(pem.as_bytes()).unwrap().id(),
            challenge.id()
        );
        assert_printable(kem_certs::format_time(challenge.expires()));
        let response = shown(challenge.respond(&genuine.request, genuine.holder.key()));
        let holds = response.is_some_and(|response| genuine.accepts(&genuine.request, &response));
        assert_eq!(holds, pem == genuine.challenge);
    }
    if let Some(response) = shown(Response::parse(file)) {
        let holds = genuine.accepts(&genuine.request, &response);
        assert_eq!(holds, response.to_pem() == genuine.response.to_pem());
    }
    if let Some(pending) = shown(PendingChallenge::parse(file)) {
        let is_open = pending.id() == genuine.response.id() && in_days(0) <= pending.expires();
        let result = pending.verify(&genuine.request, &genuine.response, in_days(0));
        assert!(shown(result).is_none() || is_open);
    }
    if let Some(sealed) = shown(SealedCertificate::parse(file)) {
        let opens = shown(sealed.open(genuine.holder.key())).is_some();
        assert_eq!(opens, sealed.to_pem() == genuine.sealed);
    }
}

fn check_request(request: &Request, genuine: &Genuine) {
    let (pem, key, now) = (request.to_pem(), request.public_key(), in_days(0));
    let again = Request::parse(pem.as_bytes()).unwrap();
    assert_eq!(again.fingerprint(), request.fingerprint());
    request.names().iter().for_each(assert_printable);
    if let Some(statement) = request.statement() {
        assert_printable(statement.issuer());
        assert_printable(statement.serial());
    }
    let signed = shown(request.verify_signature()).is_some();
    assert_eq!(signed, pem == genuine.self_signed);
    let stated = shown(request.verify_statement(genuine.signer.chain(), &VERIFIER, now)).is_some();
    assert_eq!(stated, pem == genuine.with_statement);
    let answered = genuine.accepts(request, &genuine.response);
    assert_eq!(
        answered,
        request.fingerprint() == genuine.request.fingerprint()
    );

    // What a CA does next.
    shown(Challenge::new(request, now, Duration::ZERO));
    let params = LeafParams::new(Purpose::Client, request.names().to_vec());
    if let Some(leaf) = shown(ROOT.issue(key, &params.validity(now, now))) {
        assert_eq!(&PublicKey::of_certificate(&leaf).unwrap(), key);
        assert!(kem_certs::names(&leaf).unwrap().len() <= request.names().len());
    }
}
