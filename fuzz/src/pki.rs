//! A CA and its credentials. They are kept beside the corpus, so that inputs stay valid.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};

const NOW_SECONDS: u64 = 1_800_000_000;

pub(crate) fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(NOW_SECONDS)
}

pub(crate) fn in_days(days: i64) -> UnixTime {
    let seconds = NOW_SECONDS.strict_add_signed(days * 24 * 60 * 60);
    UnixTime::since_unix_epoch(Duration::from_secs(seconds))
}

pub(crate) fn server_name() -> ServerName<'static> {
    "localhost".try_into().unwrap()
}

/// What `make` returned on the first run.
pub(crate) fn kept<T: AsRef<[u8]>>(name: &str, make: impl FnOnce() -> T) -> Vec<u8> {
    let path = crate::folder("corpus/keys").join(name);
    if !path.exists() {
        // Of several processes, the first one wins.
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
        fs::write(&file, make()).unwrap();
        drop(file.persist_noclobber(&path));
    }
    fs::read(path).unwrap()
}

/// A certificate and its key, in one file.
fn kept_pair(
    name: &str,
    make: impl FnOnce() -> (CertificateDer<'static>, PrivateKey),
) -> (Vec<CertificateDer<'static>>, PrivateKey) {
    let file = kept(name, || {
        let (certificate, key) = make();
        [&certificate[..], key.pkcs8()].concat()
    });
    let certificate = kem_certs::Document::parse_all(&file).unwrap()[0].clone();
    let key = PrivateKey::parse(&file).unwrap();
    (vec![certificate.der().to_vec().into()], key)
}

pub(crate) fn kept_authority(name: &str, make: impl FnOnce() -> Authority) -> Authority {
    let (path, key) = kept_pair(name, || {
        let authority = make();
        (authority.certificate().clone(), authority.key().clone())
    });
    Authority::from_parts(path, key).unwrap()
}

pub(crate) static ROOT: LazyLock<Authority> = LazyLock::new(|| {
    let params = CaParams::new("Fuzz Root").validity(in_days(-100), in_days(100));
    kept_authority("root", || {
        Authority::root("Ed25519".parse().unwrap(), &params).unwrap()
    })
});

pub(crate) static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| {
    let roots = Verifier::builder().roots([ROOT.certificate().clone()]);
    roots.build().unwrap()
});

pub(crate) fn leaf_params(purpose: Purpose) -> LeafParams {
    let names = ["localhost", "192.0.2.1"].map(|name| name.parse().unwrap());
    LeafParams::new(purpose, names).validity(in_days(-10), in_days(10))
}

pub(crate) fn credential(purpose: Purpose, algorithm: &str) -> Credential {
    let (chain, key) = kept_pair(&format!("{purpose:?}-{algorithm}"), || {
        let key = PrivateKey::generate(algorithm.parse().unwrap()).unwrap();
        let leaf = ROOT.issue(key.public_key(), &leaf_params(purpose));
        (leaf.unwrap(), key)
    });
    Credential::new(chain, key).unwrap()
}
