//! The files of the key cache. An input is a file, or else a certificate to store and load.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use kem_certs::Purpose;
use kem_certs::pki_types::CertificateDer;
use kemtls_core::{ClientConfig, KeyStore, Mode, ServerConfig, Standing, StoredKey};
use kemtls_pdk::KeyCache;

use crate::pair::connect;
use crate::pki::{VERIFIER, credential, now, server_name};
use crate::{scratch, shown};

struct Genuine {
    server: ServerConfig,
    leaf: CertificateDer<'static>,
    path: PathBuf,
    file: Vec<u8>,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let own = credential(Purpose::Server, "ML-KEM-512");
    let leaf = own.chain()[0].clone();
    let server = ServerConfig::builder().credential(own).build().unwrap();
    open().forget(&server_name());
    assert_eq!(mode_against(&server), Mode::Kemtls);
    let path = fs::read_dir(scratch().join("cache")).unwrap().next();
    let path = path.unwrap().unwrap().path();
    Genuine {
        file: fs::read(&path).unwrap(),
        server,
        leaf,
        path,
    }
});

/// Each cache starts with nothing in memory.
fn open() -> KeyCache {
    KeyCache::in_directory(scratch().join("cache")).unwrap()
}

/// Whatever the cache holds, the client must get through.
fn mode_against(server: &ServerConfig) -> Mode {
    let client = ClientConfig::builder().verifier(VERIFIER.clone());
    let [client, _] = connect(&client.key_store(Arc::new(open())).build().unwrap(), server);
    assert!(client.is_confirmed(), "{client:?}");
    client.summary().mode().unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let edited = format!("\u{feff}{}", str::from_utf8(&GENUINE.file).unwrap());
    let edited = edited.replace('\n', "\r\n").into();
    vec![GENUINE.file.clone(), edited, GENUINE.leaf.to_vec()]
}

pub fn check(input: &[u8]) {
    let genuine = &*GENUINE;
    if input.first() == Some(&0x30) {
        return check_certificate(input.to_vec().into(), genuine);
    }
    fs::write(&genuine.path, input).unwrap();
    match open().get(&server_name(), now()).unwrap() {
        // The checksum stands in the way of any other entry.
        Some(key) => {
            assert_eq!(key.standing(), Standing::Learned);
            assert_eq!(key.chain(), std::slice::from_ref(&genuine.leaf));
        }
        None => assert!(input != genuine.file && !genuine.path.exists()),
    }
}

/// As someone would who can write to the folder, and so can make the checksum fit.
fn check_certificate(leaf: CertificateDer<'static>, genuine: &Genuine) {
    let Some(key) = shown(StoredKey::from_chain(Standing::Learned, leaf.clone(), [])) else {
        return;
    };
    open().learn(&server_name(), key.clone(), now());
    let loaded = open().get(&server_name(), now()).unwrap().unwrap();
    assert_eq!(loaded.chain(), key.chain());
    let was_used = mode_against(&genuine.server) == Mode::KemtlsPdk;
    assert_eq!(was_used, leaf == genuine.leaf);
}
