//! Turns settings into a client's or a server's configuration.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use kem_certs::pki_types::UnixTime;
use kem_certs::{Credential, Purpose, Verifier};
use kemtls_core::{Authentication, ConfigError, SessionCache, TicketKeys};
use kemtls_pdk::{KeyCache, Keyring, KnownKeys};

use crate::arguments::{create, destroy, required};
use crate::settings::{
    CLIENT_FLAGS, CachePlace, KEMTLS_ALLOW_ANONYMOUS, KEMTLS_ALLOW_SIGNATURES, KEMTLS_NO_KEY_POOL,
    KEMTLS_REQUIRE_SIGNATURES, KEMTLS_RESUME, Settings,
};
use crate::status::{Failure, KEMTLS_ERROR_FILE, KEMTLS_ERROR_SETTINGS, Status};

/// What a client's connections share. Any number of threads may use it at once.
pub struct ClientConfig(pub(crate) kemtls_core::ClientConfig);

/// What a server's connections share. Any number of threads may use it at once.
pub struct ServerConfig(pub(crate) kemtls_core::ServerConfig);

/// Makes a client's configuration, which the caller frees with kemtls_client_config_free.
///
/// It needs a CA or a pin. A setting that is only for servers is an error.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_client_config_new(
    settings: Option<&Settings>,
    out: Option<&mut MaybeUninit<*mut ClientConfig>>,
) -> Status {
    create(out, || required(settings, "settings")?.client())
}

/// Frees a configuration, which may be NULL. Its connections live on.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_client_config_free(config: Option<Box<ClientConfig>>) {
    destroy(config);
}

/// Makes a server's configuration, which the caller frees with kemtls_server_config_free.
///
/// It needs a certificate or a PDK key. A setting that is only for clients is an error.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_server_config_new(
    settings: Option<&Settings>,
    out: Option<&mut MaybeUninit<*mut ServerConfig>>,
) -> Status {
    create(out, || required(settings, "settings")?.server())
}

/// Frees a configuration, which may be NULL. Its connections live on.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_server_config_free(config: Option<Box<ServerConfig>>) {
    destroy(config);
}

/// The two builders have these methods, but no trait, in common.
macro_rules! shared_settings {
    ($builder:expr, $settings:expr) => {{
        let mut builder = $builder.alpn($settings.alpn.clone());
        for credential in $settings.own() {
            builder = builder.credential(credential.clone());
        }
        match &$settings.groups {
            Some(groups) => builder.groups(groups.clone()),
            None => builder,
        }
    }};
}

impl Settings {
    fn client(&self) -> Result<ClientConfig, Failure> {
        refuse_if(
            !self.pdk_keys.is_empty() || self.has(KEMTLS_ALLOW_ANONYMOUS),
            "a PDK key and KEMTLS_ALLOW_ANONYMOUS are only for servers",
        )?;
        refuse_if(
            self.pin.is_some() && !self.crls.is_empty(),
            "a pin cannot be revoked, so it does not go with CRLs",
        )?;
        refuse_if(
            self.has(KEMTLS_ALLOW_SIGNATURES) && self.has(KEMTLS_REQUIRE_SIGNATURES),
            "KEMTLS_ALLOW_SIGNATURES does not go with KEMTLS_REQUIRE_SIGNATURES",
        )?;
        let mut builder = shared_settings!(kemtls_core::ClientConfig::builder(), self)
            .key_pool(!self.has(KEMTLS_NO_KEY_POOL));
        if let Some(verifier) = self.verifier(Purpose::Client)? {
            builder = builder.verifier(verifier);
        } else if self.pin.is_none() {
            return Err(ConfigError::NoTrust.into());
        }
        if let Some(pin) = &self.pin {
            builder = builder.key_store(Arc::new(KnownKeys::new().for_every_name(pin.clone())));
        } else if let Some(place) = &self.key_cache {
            builder = builder.key_store(Arc::new(place.open()?));
        }
        if self.has(KEMTLS_ALLOW_SIGNATURES) {
            builder = builder.authentication(Authentication::Any);
        }
        if self.has(KEMTLS_REQUIRE_SIGNATURES) {
            builder = builder.authentication(Authentication::Signature);
        }
        if self.has(KEMTLS_RESUME) {
            builder = builder.sessions(Arc::new(SessionCache::default()));
        }
        Ok(ClientConfig(builder.build()?))
    }

    fn server(&self) -> Result<ServerConfig, Failure> {
        refuse_if(
            self.pin.is_some() || self.key_cache.is_some() || self.has(CLIENT_FLAGS),
            "a pin, a key cache, and the flags on signatures and the key pool are only for clients",
        )?;
        refuse_if(
            self.has(KEMTLS_ALLOW_ANONYMOUS) && self.cas.is_empty(),
            "KEMTLS_ALLOW_ANONYMOUS needs a CA for the other clients",
        )?;
        let mut builder = shared_settings!(kemtls_core::ServerConfig::builder(), self);
        if let Some(verifier) = self.verifier(Purpose::Server)? {
            builder = if self.has(KEMTLS_ALLOW_ANONYMOUS) {
                builder.request_client_certificate(verifier)
            } else {
                builder.require_client_certificate(verifier)
            };
        }
        if !self.pdk_keys.is_empty() {
            let keys = self.pdk_keys.iter().cloned();
            builder = builder.pdk_keys(Arc::new(keys.fold(Keyring::new(), Keyring::with_key)));
        }
        if self.has(KEMTLS_RESUME) {
            builder = builder.tickets(TicketKeys::rotating());
        }
        Ok(ServerConfig(builder.build()?))
    }

    /// It also warns of files that will fail handshakes. A peer with a pin may not mind them.
    fn verifier(&self, own_purpose: Purpose) -> Result<Option<Verifier>, Failure> {
        let no_cas = self.cas.is_empty();
        for (is_missing, call) in [
            (self.wants_cas && no_cas, "load_ca"),
            (self.wants_crls && self.crls.is_empty(), "load_crl"),
            (self.wants_pin && self.pin.is_none(), "load_pin"),
        ] {
            refuse_if(is_missing, &format!("kemtls_settings_{call} failed"))?;
        }
        refuse_if(no_cas && !self.crls.is_empty(), "CRLs need a CA")?;
        let builder = Verifier::builder().roots(self.cas.clone());
        let verifier = (!no_cas).then(|| builder.crls(self.crls.clone()).build());
        let verifier = verifier.transpose()?;

        // `UnixTime::now` panics before 1970.
        let now = UnixTime::since_unix_epoch(UNIX_EPOCH.elapsed().unwrap_or_default());
        for (file, of_file) in &self.credentials {
            let check = |own: &Credential| own.check(own_purpose, verifier.as_ref(), now);
            if let Some(Err(error)) = of_file.iter().map(check).reduce(Result::or) {
                tracing::warn!("{}: {error}", file.display());
            }
        }
        let chains = Vec::from_iter(self.own().flat_map(Credential::chain).cloned());
        if let Some(Err(error)) = verifier.as_ref().map(|it| it.check(&chains, now)) {
            tracing::warn!("{error}");
        }
        Ok(verifier)
    }

    fn own(&self) -> impl Iterator<Item = &Credential> {
        self.credentials.iter().flat_map(|(_, of_file)| of_file)
    }

    fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }
}

impl CachePlace {
    fn open(&self) -> Result<KeyCache, Failure> {
        match self {
            Self::Memory => Ok(KeyCache::in_memory()),
            Self::Directory(path) => KeyCache::in_directory(path).map_err(|error| {
                let message = format_args!("{}: {error}", path.display());
                Failure::new(KEMTLS_ERROR_FILE, message)
            }),
        }
    }
}

fn refuse_if(condition: bool, message: &str) -> Result<(), Failure> {
    if condition {
        return Err(Failure::new(KEMTLS_ERROR_SETTINGS, message));
    }
    Ok(())
}
