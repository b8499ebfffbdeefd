//! A PKI with the default algorithms, and a pair of configurations for each mode.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
use kemtls_core::{
    Authentication, ClientConfig, ClientConfigBuilder, ExternalKey, Identity, KeyLog, Mode,
    OfferStatus, Refusal, ReplayGuard, ServerConfig, ServerConfigBuilder, SessionCache, Standing,
    StoredKey, TicketKeys,
};
use kemtls_quic::{Acceptor, Connector};

use crate::sim::{CLIENT, SERVER, Sim};

pub(crate) struct Pki {
    pub(crate) roots: Verifier,
    pub(crate) root: Authority,
    pub(crate) intermediate: Authority,
    pub(crate) server: Credential,
    pub(crate) client: Credential,
    pub(crate) signing_server: Credential,
    pub(crate) signing_client: Credential,
    /// For the same name, with a key that the server does not have.
    pub(crate) former_server: Credential,
}

pub(crate) static PKI: LazyLock<Pki> = LazyLock::new(|| Pki::new("ML-DSA-65"));

impl Pki {
    pub(crate) fn new(signature: &str) -> Self {
        let algorithm = signature.parse().unwrap();
        let root = Authority::root(algorithm, &CaParams::new("Root")).unwrap();
        let intermediate = root
            .intermediate(algorithm, &CaParams::new("Issuing"))
            .unwrap();
        let leaf = |purpose, algorithm: &str| {
            let key = PrivateKey::generate(algorithm.parse().unwrap()).unwrap();
            let params = LeafParams::new(purpose, ["localhost".parse().unwrap()]);
            let leaf = intermediate.issue(key.public_key(), &params).unwrap();
            Credential::new(vec![leaf, intermediate.certificate().clone()], key).unwrap()
        };
        let roots = Verifier::builder().roots([root.certificate().clone()]);
        Self {
            roots: roots.build().unwrap(),
            server: leaf(Purpose::Server, "ML-KEM-768"),
            client: leaf(Purpose::Client, "ML-KEM-768"),
            signing_server: leaf(Purpose::Server, signature),
            signing_client: leaf(Purpose::Client, signature),
            former_server: leaf(Purpose::Server, "ML-KEM-768"),
            root,
            intermediate,
        }
    }
}

/// It has yet to meet the intermediate.
pub(crate) fn new_client() -> ClientConfigBuilder {
    ClientConfig::builder()
        .verifier(PKI.roots.clone())
        .alpn(["echo"])
}

pub(crate) fn client() -> ClientConfigBuilder {
    new_client().intermediates([PKI.intermediate.certificate().clone()])
}

pub(crate) fn with_key_of(server: &Credential) -> ClientConfigBuilder {
    let key = StoredKey::from_key(Standing::Hint, server.key().public_key().clone());
    client().key_store(Arc::new(key))
}

pub(crate) fn resuming() -> ClientConfigBuilder {
    client().sessions(Arc::new(SessionCache::default()))
}

/// It has a KEM key and a signing key, gives tickets, and takes 0-RTT data.
pub(crate) fn server() -> ServerConfigBuilder {
    ServerConfig::builder()
        .credential(PKI.server.clone())
        .credential(PKI.signing_server.clone())
        .alpn(["echo"])
        .tickets(TicketKeys::shared(&[1; 32], []))
        .early_data(Arc::new(OnceEach::default()))
}

pub(crate) fn mutual_server() -> ServerConfigBuilder {
    server().require_client_certificate(PKI.roots.clone())
}

pub(crate) fn connector(config: ClientConfigBuilder) -> Connector {
    Connector::new(config.build().unwrap()).unwrap()
}

pub(crate) fn acceptor(config: ServerConfigBuilder) -> Acceptor {
    Acceptor::new(config.build().unwrap()).unwrap()
}

/// A replay guard without a window, which a slow machine could miss. It keeps the time stamps.
#[derive(Default)]
pub(crate) struct OnceEach(pub(crate) Mutex<HashMap<Vec<u8>, SystemTime>>);

impl ReplayGuard for OnceEach {
    fn admit(&self, flight: &[u8], sent_at: SystemTime, _: SystemTime) -> bool {
        self.0
            .lock()
            .unwrap()
            .insert(flight.to_vec(), sent_at)
            .is_none()
    }
}

#[derive(Default)]
pub(crate) struct Secrets(pub(crate) Mutex<HashMap<String, Vec<u8>>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8; 32], secret: &[u8]) {
        let earlier = self.0.lock().unwrap().insert(label.into(), secret.into());
        assert_eq!(earlier, None, "{label}");
    }
}

/// The chain of `credential`, without its key.
pub(crate) fn impostor(credential: &Credential) -> Identity {
    struct Guess;
    impl ExternalKey for Guess {
        fn decapsulate(&self, _: &[u8]) -> Result<Vec<u8>, Refusal> {
            Ok(vec![7; 32])
        }

        fn sign(&self, _: u16, _: &[u8]) -> Result<Vec<u8>, Refusal> {
            Ok(vec![7; 3309])
        }
    }
    Identity::with_external_key(credential.certified().clone(), Arc::new(Guess)).unwrap()
}

pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) client: ClientConfigBuilder,
    pub(crate) server: ServerConfigBuilder,
    pub(crate) mode: Mode,
    /// The client's, if it is authenticated.
    pub(crate) identity: Option<&'static Credential>,
    pub(crate) early_data: OfferStatus,
    /// Until the reply.
    pub(crate) round_trips: u32,
}

impl Case {
    pub(crate) fn all() -> Vec<Self> {
        use Mode::{Kemtls, KemtlsPdk, Resumed, Tls13};
        use OfferStatus::{Accepted, Declined, NotOffered};
        let (pdk, stale) = (
            || with_key_of(&PKI.server),
            || with_key_of(&PKI.former_server),
        );
        let signed = || client().authentication(Authentication::Signature);
        let (own, signing) = (&PKI.client, &PKI.signing_client);
        let owning = |config: ClientConfigBuilder| config.credential(own.clone());
        // This is not the group of the client's key share.
        let picky = || server().groups(["MLKEM768".parse().unwrap()]);
        #[rustfmt::skip]
        let cases = [
            ("full", client(), server(), Kemtls, None, NotOffered, 2),
            ("whole chain", new_client().announce_intermediates(false), server(), Kemtls, None, NotOffered, 3),
            ("mutual", owning(client()), mutual_server(), Kemtls, Some(own), NotOffered, 3),
            ("no certificate", client(), server().request_client_certificate(PKI.roots.clone()), Kemtls, None, NotOffered, 2),
            ("pdk", pdk(), server(), KemtlsPdk, None, NotOffered, 2),
            ("pdk, 0-RTT", pdk(), server(), KemtlsPdk, None, Accepted, 1),
            ("early certificate", owning(pdk()), mutual_server(), KemtlsPdk, Some(own), NotOffered, 3),
            ("early certificate, 0-RTT", owning(pdk()), mutual_server(), KemtlsPdk, Some(own), Accepted, 2),
            ("certificate declined", owning(pdk()), server(), KemtlsPdk, None, Declined, 3),
            ("key declined", stale(), server(), Kemtls, None, Declined, 3),
            ("key declined, mutual", owning(stale()), mutual_server(), Kemtls, Some(own), NotOffered, 5),
            ("resumed", resuming(), server(), Resumed, None, NotOffered, 2),
            ("resumed, 0-RTT", owning(resuming()), mutual_server(), Resumed, Some(own), Accepted, 1),
            ("signed", signed(), server(), Tls13, None, NotOffered, 3),
            ("signed, mutual", signed().credential(signing.clone()), mutual_server(), Tls13, Some(signing), NotOffered, 4),
            ("hello retry", client(), picky(), Kemtls, None, NotOffered, 3),
            ("hello retry, early records", owning(pdk()), picky(), KemtlsPdk, None, Declined, 4),
            ("hello retry, resumed", resuming(), picky(), Resumed, None, Declined, 3),
        ];
        let case = |(name, client, server, mode, identity, early_data, round_trips)| Self {
            name,
            client,
            server,
            mode,
            identity,
            early_data,
            round_trips,
        };
        cases.map(case).into()
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::all()
            .into_iter()
            .find(|case| case.name == name)
            .unwrap()
    }

    /// The two have met before, if the case needs that.
    pub(crate) fn ends(&self) -> (Connector, Acceptor) {
        let offers_early_data = self.early_data != OfferStatus::NotOffered;
        let connector = connector(self.client.clone()).early_data(offers_early_data);
        let acceptor = acceptor(self.server.clone());
        if offers_early_data || self.mode == Mode::Resumed {
            Sim::new(&connector, &acceptor).run().round_trips();
        }
        (connector, acceptor)
    }

    pub(crate) fn sim(&self) -> Sim {
        let (connector, acceptor) = self.ends();
        Sim::new(&connector, &acceptor)
    }

    #[track_caller]
    pub(crate) fn assert_worked(&self, sim: &Sim) {
        let context = format!("{}, {:?}, retry {}", self.name, sim.mishap, sim.retry);
        for end in &sim.ends {
            assert_eq!(
                (&end.lost, end.status().error()),
                (&None, None),
                "{context}"
            );
            assert!(end.received == sim.request, "{context}");
            let summary = end.status().summary();
            assert_eq!(summary.mode(), Some(self.mode), "{context}");
            assert_eq!(summary.early_data(), self.early_data, "{context}");
            assert_eq!(summary.alpn(), Some(&b"echo"[..]), "{context}");
        }
        let [client, server] = [CLIENT, SERVER].map(|end| &sim.ends[end]);
        let key = |credential: &Credential| credential.key().public_key().fingerprint();
        let expected = if self.mode == Mode::Tls13 {
            &PKI.signing_server
        } else {
            &PKI.server
        };
        let found = [client, server].map(|end| Some(end.status().peer()?.fingerprint()));
        assert_eq!(
            found,
            [Some(key(expected)), self.identity.map(key)],
            "{context}"
        );
        assert_eq!(
            client.export().unwrap(),
            server.export().unwrap(),
            "{context}"
        );
    }
}
