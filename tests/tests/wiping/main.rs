//! After a handshake in any mode, on TCP or QUIC, no secret of the key schedule is in freed memory.
//!
//! This sees Rust's heap. It does not see the stack, or the memory of aws-lc, which wipes its own.

mod quic;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use aws_lc_rs::{digest, hmac};
use kem_suite::register::{self, Kem, KemSizes};
use kem_suite::{AuthKem, Entropy, Error, Security};
use kemtls_core::{
    Authentication, ClientConfigBuilder, KeyStage, Mode, ServerConfigBuilder, Session,
    SessionCache, SessionStore, Side, Standing, TicketKeys,
};
use kemtls_pdk::ReplayCache;
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::{Item, Wiretap};

/// Keeps a copy of every block that a watched thread frees.
struct Hoarder;

#[global_allocator]
static ALLOCATOR: Hoarder = Hoarder;
static FREED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

#[allow(
    unsafe_code,
    reason = "only an allocator sees what a block holds when it is freed"
)]
// SAFETY: every block comes from `System`, and goes back to it with the same layout.
unsafe impl GlobalAlloc for Hoarder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same. Zeroed, a block inherits nothing from the test.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if IS_WATCHED.replace(false) {
            // SAFETY: the block is still allocated, and was written in full when it was.
            let bytes = unsafe { std::slice::from_raw_parts(block, layout.size()) };
            // quinn's buffers are megabytes of zeros, which would be slow to search.
            for page in bytes.chunks(4096).filter(|&page| page != [0; 4096]) {
                FREED.lock().unwrap().extend_from_slice(page);
            }
            IS_WATCHED.set(true);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// On a thread of its own, so that nothing from the test's stack can pass for a leak.
fn watched<T: Send>(run: impl FnOnce() -> T + Send) -> T {
    let watch = || {
        IS_WATCHED.set(true);
        let result = run();
        IS_WATCHED.set(false);
        result
    };
    std::thread::scope(|scope| scope.spawn(watch).join().unwrap())
}

const KEM_SECRET: &[u8; 32] = b"every KEM secret in this test...";

/// With it, the test knows every input of the key schedule.
struct KnownSecret;

impl Kem for KnownSecret {
    fn sizes(&self) -> KemSizes {
        KemSizes {
            public_key: 8,
            private_key: 8,
            ciphertext: 8,
            secret: 32,
        }
    }

    fn security(&self) -> Security {
        Security::IndCca
    }

    fn generate(
        &self,
        entropy: &mut dyn Entropy,
        public: &mut [u8],
        private: &mut [u8],
    ) -> Result<(), Error> {
        entropy.fill(public)?;
        private.copy_from_slice(public);
        Ok(())
    }

    fn encapsulate(
        &self,
        _: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        secret.copy_from_slice(KEM_SECRET);
        entropy.fill(ciphertext)
    }

    fn decapsulate(&self, _: &[u8], _: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        secret.copy_from_slice(KEM_SECRET);
        Ok(())
    }
}

type Secrets = HashMap<String, Vec<u8>>;

fn mac(key: &[u8], input: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input)
        .as_ref()
        .to_vec()
}

fn expand(secret: &[u8], label: &str, context: &[u8], len: u8) -> Vec<u8> {
    let start = [0, len, 6 + label.len() as u8];
    let parts = [
        &start,
        &b"tls13 "[..],
        label.as_bytes(),
        &[context.len() as u8],
        context,
        &[1],
    ];
    mac(secret, &parts.concat())[..len.into()].to_vec()
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}

fn psk(session: &Session) -> Vec<u8> {
    session
        .to_bytes()
        .as_ref()
        .last_chunk::<32>()
        .unwrap()
        .to_vec()
}

/// The schedule of docs/protocol.md. It is held against the new session, which ends its chain.
fn schedule(
    mode: Mode,
    is_mutual: bool,
    kem: AuthKem,
    sessions: &[Session],
    transcript: &[u8],
) -> Secrets {
    let to = |side: &[u8]| {
        kem.export(KEM_SECRET, b"tls13 auth-kem", side)
            .unwrap()
            .as_bytes()
            .to_vec()
    };
    let [to_server, to_client] =
        [b"server authentication", b"client authentication"].map(|side| to(side));
    let (zeros, ephemeral) = (vec![0; 32], KEM_SECRET.to_vec());
    let last = if is_mutual { to_client } else { zeros.clone() };
    let inputs = match mode {
        Mode::Kemtls => vec![zeros.clone(), ephemeral, to_server, last],
        Mode::KemtlsPdk => vec![to_server, ephemeral, last],
        Mode::Resumed => vec![psk(&sessions[0]), ephemeral, zeros.clone()],
        _ => vec![zeros.clone(), ephemeral, zeros.clone()],
    };
    let (mut secrets, mut salt, mut stage) = (Secrets::new(), zeros.clone(), Vec::new());
    for (index, input) in inputs.into_iter().enumerate() {
        stage = mac(&salt, &input);
        salt = expand(&stage, "derived", &hash(b""), 32);
        // An early secret made from zeros is a constant.
        if index > 0 || input != zeros {
            let binder_key = expand(&stage, "res binder", &hash(b""), 32);
            for (name, secret) in [
                ("input", &input),
                ("stage", &stage),
                ("salt", &salt),
                ("binder key", &binder_key),
            ] {
                secrets.insert(format!("{name} {index}"), secret.clone());
            }
        }
    }
    secrets.retain(|_, secret| *secret != zeros);
    for label in ["client finished", "server finished"] {
        secrets.insert(label.into(), expand(&stage, label, b"", 32));
    }
    let resumption = expand(&stage, "res master", &hash(transcript), 32);
    let new_psk = psk(sessions.last().unwrap());
    assert_eq!(expand(&resumption, "resumption", b"", 32), new_psk);
    secrets.extend([
        ("res master".into(), resumption),
        ("new PSK".into(), new_psk),
    ]);
    secrets
}

/// Runs a connection from its first byte to its drop, and returns every secret that it had.
fn run(
    mode: Mode,
    client: &ClientConfigBuilder,
    server: &ServerConfigBuilder,
    kem: AuthKem,
) -> Secrets {
    let (cache, name) = (
        Arc::new(SessionCache::default()),
        "localhost".try_into().unwrap(),
    );
    let client = client.clone().sessions(cache.clone());
    let mut sessions = Vec::new();
    let mut note_session = || {
        sessions.push(watched(|| cache.take(&name)).unwrap());
        // Enough for the cache's memory to grow.
        watched(|| (0..20).for_each(|_| cache.put(sessions.last().unwrap().clone())));
    };
    if mode == Mode::Resumed {
        watched(|| drop(connect(&client, server)));
        note_session();
    }
    let mut wiretap = watched(|| Wiretap::new(Start::early(b"early"), &client, server));
    let mut items: Vec<Item> = Vec::new();
    for sender in [Side::Client, Side::Server].repeat(4) {
        for item in wiretap.intercept(sender) {
            let (record, pair) = (wiretap.seal(sender, &item, 0).unwrap(), &mut wiretap.pair);
            watched(|| pair.feed(sender.peer(), &record));
            items.push(item);
        }
    }
    note_session();
    let server = &wiretap.pair.server;
    assert_eq!(
        (server.summary().mode(), server.is_confirmed()),
        (Some(mode), true)
    );

    let is_hashed = |item: &&Item| {
        let declined = item.stage == KeyStage::EarlyHandshake && mode != Mode::KemtlsPdk;
        item.message_type().is_some() && item.stage != KeyStage::Application && !declined
    };
    let mut messages: Vec<_> = items
        .iter()
        .filter(is_hashed)
        .map(|item| item.bytes.clone())
        .collect();
    if server.summary().hello_retry() {
        messages[0] = [vec![254, 0, 0, 32], hash(&messages[0])].concat();
    }
    let mut secrets = schedule(
        mode,
        server.peer().is_some(),
        kem,
        &sessions,
        &messages.concat(),
    );
    for (label, secret) in wiretap.logged() {
        for (part, len) in [
            ("key", 16),
            ("iv", 12),
            ("finished", 32),
            ("traffic upd", 32),
        ] {
            secrets.insert(
                format!("{part} of {label}"),
                expand(&secret, part, b"", len),
            );
        }
        secrets.insert(label, secret);
    }
    let mut pair = wiretap.pair;
    watched(move || {
        pair.client.update_keys().unwrap();
        // Its owner may move a connection, as out of a Box.
        let boxed = std::hint::black_box(Box::new(pair));
        let moved = *boxed;
        drop((moved, sessions, cache, client));
    });
    secrets
}

/// The secrets that were freed since the last call, as they are or under one of HMAC's pads.
fn found_in_freed_memory(secrets: &Secrets) -> Vec<&str> {
    let freed = std::mem::take(&mut *FREED.lock().unwrap());
    let forms = secrets.iter().flat_map(|(name, secret)| {
        let start = *secret.first_chunk::<12>().unwrap();
        [0, 0x36, 0x5C].map(|pad| (start.map(|byte| byte ^ pad), name.as_str()))
    });
    let forms: HashMap<_, _> = forms.collect();
    freed
        .array_windows()
        .filter_map(|window| forms.get(window).copied())
        .collect()
}

/// One test, since there is one store of freed memory.
#[test]
fn no_secret_is_left_in_freed_memory_and_a_planted_one_is_found() {
    let group = register::group("Known", 0xFED0, &KnownSecret).unwrap();
    let kem = register::auth_kem("Known", 0xFE90, "1.3.6.1.4.1.32473.1", &KnownSecret).unwrap();
    let pki = Pki::default();
    let (own, signer) = (pki.server("Known"), pki.server("Ed25519"));
    let server = serving(&own).credential(signer.clone()).groups([group]);
    let guard = Arc::new(ReplayCache::new(SystemTime::now() - DAY));
    let server = server.tickets(TicketKeys::rotating()).early_data(guard);
    let strict = server.clone().require_client_certificate(pki.verifier());
    let signed = pki
        .trusting()
        .groups([group])
        .authentication(Authentication::Signature);
    let client = pki.trusting().groups([group]).peer_algorithms([kem.into()]);
    let mutual = client.clone().credential(pki.client("Known"));
    let hint = |credential| stored(Standing::Hint, credential);

    for (mode, client, server) in [
        (Mode::Kemtls, client.clone(), &server),
        (
            Mode::Kemtls,
            client.clone().small_first_hello(true),
            &server,
        ),
        (Mode::Kemtls, mutual.clone(), &strict),
        (
            Mode::Kemtls,
            mutual.clone().key_store(hint(&pki.server("Known"))),
            &strict,
        ),
        (
            Mode::KemtlsPdk,
            client.clone().key_store(hint(&own)),
            &server,
        ),
        (Mode::KemtlsPdk, mutual.key_store(hint(&own)), &strict),
        (
            Mode::Tls13,
            signed.clone().credential(pki.client("Ed25519")),
            &strict,
        ),
        (
            Mode::Tls13Cached,
            signed.cached_chain(signer.chain().to_vec()),
            &server,
        ),
        (Mode::Resumed, client, &server),
    ] {
        let secrets = run(mode, &client, server, kem);
        assert_eq!(found_in_freed_memory(&secrets), [""; 0], "{mode}");

        // As a state would leave it if it held a secret inline.
        let planted = *secrets["stage 1"].first_chunk::<32>().unwrap();
        watched(|| *std::hint::black_box(Box::new(planted)));
        assert_eq!(found_in_freed_memory(&secrets), ["stage 1"]);

        let secrets = quic::run(mode, &client, server);
        assert_eq!(found_in_freed_memory(&secrets), [""; 0], "{mode} in QUIC");
    }
}
