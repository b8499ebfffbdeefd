//! Collects what a configuration is made from.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::path::PathBuf;

use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer};
use kem_certs::{Credential, PrivateKey, files};
use kem_suite::Group;
use kemtls_core::{ConfigError, Standing, StoredKey};

use crate::arguments::{create, destroy, file_name, optional_string, required, text};
use crate::status::{
    Failure, KEMTLS_ERROR_ARGUMENT, KEMTLS_ERROR_FILE, KEMTLS_ERROR_STATE, KEMTLS_OK, Status, guard,
};

/// Both sides: resume earlier connections of the same configuration with tickets.
pub const KEMTLS_RESUME: u32 = 1;
/// Client: also accept a server that signs, as in ordinary TLS 1.3, and offer classical groups.
pub const KEMTLS_ALLOW_SIGNATURES: u32 = 2;
/// Client: accept only a server that signs. It does not go with KEMTLS_ALLOW_SIGNATURES.
pub const KEMTLS_REQUIRE_SIGNATURES: u32 = 4;
/// Client: make no ephemeral keys ahead of time. Set it in a virtual machine that may be cloned.
pub const KEMTLS_NO_KEY_POOL: u32 = 8;
/// Server with CAs: let in a client that sends no certificate.
pub const KEMTLS_ALLOW_ANONYMOUS: u32 = 16;

pub(crate) const CLIENT_FLAGS: u32 =
    KEMTLS_ALLOW_SIGNATURES | KEMTLS_REQUIRE_SIGNATURES | KEMTLS_NO_KEY_POOL;
const ALL_FLAGS: u32 = KEMTLS_RESUME | CLIENT_FLAGS | KEMTLS_ALLOW_ANONYMOUS;

/// What a configuration is made from. One thread uses it at a time.
///
/// Files are PEM or DER, and are read at once. A call that fails adds nothing. After one for a CA, a
/// CRL or a pin, no configuration can be made without such a thing, since it would trust too many.
#[derive(Default)]
pub struct Settings {
    pub(crate) cas: Vec<CertificateDer<'static>>,
    pub(crate) crls: Vec<CertificateRevocationListDer<'static>>,
    /// By the file of their chains.
    pub(crate) credentials: Vec<(PathBuf, Vec<Credential>)>,
    pub(crate) pin: Option<StoredKey>,
    pub(crate) pdk_keys: Vec<PrivateKey>,
    pub(crate) key_cache: Option<CachePlace>,
    pub(crate) groups: Option<Vec<Group>>,
    pub(crate) alpn: Vec<Vec<u8>>,
    pub(crate) flags: u32,
    // C lets a caller overlook a failure.
    pub(crate) wants_cas: bool,
    pub(crate) wants_crls: bool,
    pub(crate) wants_pin: bool,
}

pub(crate) enum CachePlace {
    Memory,
    Directory(PathBuf),
}

/// Makes empty settings, which the caller frees with kemtls_settings_free.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_settings_new(out: Option<&mut MaybeUninit<*mut Settings>>) -> Status {
    create(out, || Ok(Settings::default()))
}

/// Frees settings, which may be NULL. Configurations that were made from them live on.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_settings_free(settings: Option<Box<Settings>>) {
    destroy(settings);
}

/// Adds CAs to trust. A server with any requires a certificate from each client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_load_ca(
    settings: Option<&mut Settings>,
    path: *const c_char,
) -> Status {
    change(settings, |settings| {
        settings.wants_cas = true;
        // SAFETY: the header's rule for strings.
        let path = unsafe { file_name(path, "path") }?;
        settings.cas.extend(files::certificates(path)?);
        Ok(())
    })
}

/// Adds CRLs. With any, a peer is refused if they revoke it or do not cover it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_load_crl(
    settings: Option<&mut Settings>,
    path: *const c_char,
) -> Status {
    change(settings, |settings| {
        settings.wants_crls = true;
        // SAFETY: the header's rule for strings.
        let path = unsafe { file_name(path, "path") }?;
        settings.crls.extend(files::crls(path)?);
        Ok(())
    })
}

/// Adds a chain of our own and its private key, which may be in the same file. Repeat it for more
/// names or algorithms. `passphrase` may be NULL, unless the key is encrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_load_certificate(
    settings: Option<&mut Settings>,
    chain_path: *const c_char,
    key_path: *const c_char,
    passphrase: *const c_char,
) -> Status {
    change(settings, |settings| {
        // SAFETY: the header's rule for strings.
        let (chain, key, passphrase) = unsafe {
            (
                file_name(chain_path, "chain_path")?,
                file_name(key_path, "key_path")?,
                optional_string(passphrase),
            )
        };
        let credentials = files::credentials(chain, key, passphrase)?;
        settings.credentials.push((chain.into(), credentials));
        Ok(())
    })
}

/// Client: accepts only the key in this public key or certificate, whatever the server's name.
///
/// It needs no CA. With one, a chain that the server sends must be valid too; but with a KEM key the
/// handshake is a PDK one, which has none. A pin neither expires nor can be revoked, so it does not
/// go with CRLs. There can be only one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_load_pin(
    settings: Option<&mut Settings>,
    path: *const c_char,
) -> Status {
    change(settings, |settings| {
        settings.wants_pin = true;
        // SAFETY: the header's rule for strings.
        let path = unsafe { file_name(path, "path") }?;
        if settings.pin.is_some() {
            return Err(Failure::new(KEMTLS_ERROR_STATE, "there is a pin already"));
        }
        settings.pin = Some(kemtls_pdk::read_key(Standing::Pin, path)?);
        Ok(())
    })
}

/// Server: adds a KEM private key without a certificate, for clients that pin it. `passphrase` may
/// be NULL, unless the key is encrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_load_pdk_key(
    settings: Option<&mut Settings>,
    path: *const c_char,
    passphrase: *const c_char,
) -> Status {
    change(settings, |settings| {
        // SAFETY: the header's rule for strings.
        let (path, passphrase) = unsafe { (file_name(path, "path")?, optional_string(passphrase)) };
        let key = files::unlocked_key(path, passphrase)?;
        if key.as_kem().is_none() {
            let (path, found) = (path.display(), key.algorithm());
            let message = format_args!("{path}: PDK needs a KEM key, and this is {found}");
            return Err(Failure::new(KEMTLS_ERROR_FILE, message));
        }
        settings.pdk_keys.push(key);
        Ok(())
    })
}

/// Client: learns each server's key, so that later handshakes are PDK ones. A pin goes before it.
///
/// `directory` is created with the configuration, and processes can share it. If it is NULL, the
/// keys are kept only in the configuration's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_set_key_cache(
    settings: Option<&mut Settings>,
    directory: *const c_char,
) -> Status {
    change(settings, |settings| {
        settings.key_cache = Some(if directory.is_null() {
            CachePlace::Memory
        } else {
            // SAFETY: the header's rule for strings.
            let path = unsafe { file_name(directory, "directory") }?;
            // A daemon changes its working directory later.
            CachePlace::Directory(std::path::absolute(path).map_err(|error| {
                Failure::new(KEMTLS_ERROR_ARGUMENT, format_args!("directory: {error}"))
            })?)
        });
        Ok(())
    })
}

/// Sets the groups for the key exchange in order of preference, such as "X25519MLKEM768:MLKEM1024".
/// `kemtls algorithms` lists them. The default has the standard ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_set_groups(
    settings: Option<&mut Settings>,
    names: *const c_char,
) -> Status {
    change(settings, |settings| {
        // SAFETY: the header's rule for strings.
        let names = unsafe { text(names, "names") }?.split([':', ',']);
        let groups: Result<_, _> = names.map(|name| name.trim().parse::<Group>()).collect();
        settings.groups = Some(groups.map_err(|error| Failure::new(KEMTLS_ERROR_ARGUMENT, error))?);
        Ok(())
    })
}

/// Adds one ALPN protocol, such as "h2". Earlier ones are preferred.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_settings_add_alpn(
    settings: Option<&mut Settings>,
    protocol: *const c_char,
) -> Status {
    change(settings, |settings| {
        // SAFETY: the header's rule for strings.
        let protocol = required(unsafe { optional_string(protocol) }, "protocol")?;
        if !(1..256).contains(&protocol.len()) {
            return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, ConfigError::BadAlpn));
        }
        settings.alpn.push(protocol.to_vec());
        Ok(())
    })
}

/// Turns on KEMTLS_RESUME and its like, joined by `|`. An unknown flag is an error.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_settings_add_flags(settings: Option<&mut Settings>, flags: u32) -> Status {
    change(settings, |settings| {
        let unknown = flags & !ALL_FLAGS;
        if unknown != 0 {
            let message = format_args!("this library does not know the flags {unknown:#x}");
            return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
        }
        settings.flags |= flags;
        Ok(())
    })
}

fn change(
    settings: Option<&mut Settings>,
    body: impl FnOnce(&mut Settings) -> Result<(), Failure>,
) -> Status {
    guard(|| body(required(settings, "settings")?).map(|()| KEMTLS_OK))
}
