//! Mode × client authentication × authentication KEM × group × cipher suite × HelloRetryRequest.

use std::sync::Arc;

use kem_certs::Credential;
use kem_suite::{AuthKem, Group, SignatureAlgorithm};
use kemtls_core::{
    Authentication, CipherSuite, Mode, OfferStatus, SessionCache, Standing, TicketKeys,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{Pki, serving, stored};

use crate::modes::replay_cache;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Asked {
    Full,
    Pdk,
    PdkWithEarlyData,
    StalePdk,
    Resumed,
    Signed,
    Cached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ClientAuth {
    Neither,
    Unasked,
    OptionalAndAbsent,
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    asked: Asked,
    auth: ClientAuth,
    group: Group,
    suite: CipherSuite,
    retry: bool,
}

struct Keys {
    server: Credential,
    stale: Credential,
    client: Credential,
}

impl Case {
    /// What the protocol prescribes: the mode, and whether the client ends up authenticated.
    fn expected(self) -> (Mode, bool) {
        let mutual = matches!(self.auth, ClientAuth::Optional | ClientAuth::Required);
        match self.asked {
            Asked::Full | Asked::StalePdk => (Mode::Kemtls, mutual),
            Asked::Resumed => (Mode::Resumed, mutual),
            Asked::Signed => (Mode::Tls13, mutual),
            Asked::Cached => (Mode::Tls13Cached, mutual),
            // A retry drops early authentication.
            _ if self.retry && self.auth == ClientAuth::Required => (Mode::Kemtls, true),
            _ => (Mode::KemtlsPdk, mutual && !self.retry),
        }
    }

    fn run(self, pki: &Pki, keys: &Keys) {
        let decoy = [Group::X25519, Group::SECP256R1]
            .into_iter()
            .find(|&other| other != self.group);
        let algorithms = [keys.server.key().algorithm()];
        let client = pki
            .trusting()
            .authentication(Authentication::Any)
            .peer_algorithms(algorithms)
            .groups(decoy.filter(|_| self.retry).into_iter().chain([self.group]))
            .cipher_suites([self.suite]);
        let server = serving(&keys.server)
            .groups([self.group])
            .early_data(replay_cache());
        let client = match self.auth {
            ClientAuth::Neither | ClientAuth::OptionalAndAbsent => client,
            _ => client.credential(keys.client.clone()),
        };
        let server = match self.auth {
            ClientAuth::Neither | ClientAuth::Unasked => server,
            ClientAuth::Required => server.require_client_certificate(pki.verifier()),
            _ => server.request_client_certificate(pki.verifier()),
        };
        let server = server.tickets(TicketKeys::rotating());
        let client = match self.asked {
            Asked::Full | Asked::Signed => client,
            Asked::Pdk | Asked::PdkWithEarlyData => {
                client.key_store(stored(Standing::Pin, &keys.server))
            }
            Asked::StalePdk => client.key_store(stored(Standing::Hint, &keys.stale)),
            Asked::Cached => client.cached_chain(keys.server.chain().to_vec()),
            Asked::Resumed => {
                let client = client.sessions(Arc::new(SessionCache::default()));
                connect(&client, &server);
                client
            }
        };
        let sends_early = matches!(self.asked, Asked::PdkWithEarlyData | Asked::StalePdk);
        let mut pair = Start::early(if sends_early { b"early" } else { b"" }).run(&client, &server);

        let (mode, mutual) = self.expected();
        let early = match self.asked {
            Asked::PdkWithEarlyData if !self.retry && self.auth != ClientAuth::Unasked => {
                OfferStatus::Accepted
            }
            _ if sends_early => OfferStatus::Declined,
            _ => OfferStatus::NotOffered,
        };
        for summary in [pair.client.summary(), pair.server.summary()] {
            let found = (
                summary.mode(),
                summary.client_algorithm().is_some(),
                summary.early_data(),
            );
            assert_eq!(
                found,
                (Some(mode), mutual, early),
                "{self:?} {algorithms:?} {pair:#?}"
            );
            let found = (
                summary.group(),
                summary.cipher_suite(),
                summary.hello_retry(),
            );
            assert_eq!(
                found,
                (Some(self.group), Some(self.suite), self.retry),
                "{self:?}"
            );
        }
        assert_eq!(
            pair.server.take_early_data().is_empty(),
            early != OfferStatus::Accepted
        );
        pair.assert_works(mode);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Groups {
    /// The first algorithm meets every group, and the others meet the groups in turn.
    InTurn,
    Every,
}

fn cross(modes: &[Asked], algorithms: &[&str], coverage: Groups) {
    use ClientAuth::*;
    let pki = Pki::default();
    // The large research KEMs would take most of the time, so they meet each mode only once.
    let (light, heavy): (Vec<_>, Vec<_>) = Group::all()
        .into_iter()
        .partition(|group| group.share_len() + group.reply_len() < 3500);
    let mut in_turn = light.chunks(1).cycle();
    for (index, algorithm) in algorithms.iter().enumerate() {
        let keys = Keys {
            server: pki.server(algorithm),
            stale: pki.server(algorithm),
            client: pki.client(algorithm),
        };
        for (&asked, retry) in modes
            .iter()
            .flat_map(|asked| [(asked, false), (asked, true)])
        {
            let run = |auth, suite, groups: &[Group]| {
                for &group in groups {
                    Case {
                        asked,
                        auth,
                        group,
                        suite,
                        retry,
                    }
                    .run(&pki, &keys);
                }
            };
            for &suite in CipherSuite::ALL {
                for auth in [Neither, Unasked, OptionalAndAbsent, Optional, Required] {
                    match coverage {
                        Groups::InTurn => run(auth, suite, in_turn.next().unwrap()),
                        Groups::Every => run(auth, suite, &light),
                    }
                }
            }
            if index == 0 && coverage == Groups::InTurn {
                run(
                    Required,
                    CipherSuite::Aes256GcmSha384,
                    &[&light[..], &heavy].concat(),
                );
            }
        }
    }
}

fn kems() -> Vec<&'static str> {
    let certifiable = AuthKem::all()
        .into_iter()
        .filter(|kem| kem.is_certifiable());
    certifiable.map(AuthKem::name).collect()
}

#[test]
fn full_and_resumed_kem_handshakes() {
    cross(&[Asked::Full, Asked::Resumed], &kems(), Groups::InTurn);
}

#[test]
fn pdk_handshakes() {
    cross(
        &[Asked::Pdk, Asked::PdkWithEarlyData, Asked::StalePdk],
        &kems(),
        Groups::InTurn,
    );
}

#[test]
fn signed_handshakes() {
    let signing = SignatureAlgorithm::all().into_iter().filter(|each| {
        let slow_to_generate = [SignatureAlgorithm::RSA_3072, SignatureAlgorithm::RSA_4096];
        let slow_to_sign = each.name().starts_with("SLH-DSA");
        !each.handshake_schemes().is_empty() && !slow_to_generate.contains(each) && !slow_to_sign
    });
    let names: Vec<_> = signing.map(SignatureAlgorithm::name).collect();
    cross(
        &[Asked::Signed, Asked::Cached, Asked::Resumed],
        &names,
        Groups::InTurn,
    );
}

#[test]
#[ignore = "runs tens of thousands of handshakes"]
fn the_whole_product() {
    use Asked::*;
    // X-Wing stands for the composite KEMs, whose code it shares.
    let mut kems = kems();
    kems.retain(|name| !name.starts_with("MLKEM"));
    std::thread::scope(|scope| {
        scope.spawn(|| cross(&[Pdk, PdkWithEarlyData, StalePdk], &kems, Groups::Every));
        cross(&[Full, Resumed], &kems, Groups::Every);
        cross(&[Signed, Cached], &["Ed25519", "ML-DSA-44"], Groups::Every);
    });
}
