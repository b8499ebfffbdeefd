//! `token`.

use anyhow::{Result, ensure};
use base64ct::{Base64UrlUnpadded, Encoding};
use kem_certs::pki_types::UnixTime;
use kem_certs::{Name, format_time};
use kem_suite::{Entropy, SystemEntropy};
use zeroize::Zeroizing;

use super::Dir;
use crate::console::{self, joined, note};
use crate::est;
use crate::store::{TokenId, TokenRecord};
use crate::terms::{Lifetime, Profile};

/// Gives the format's version, and lets a scanner for leaked secrets find one.
const PREFIX: &str = "kemtls1_";

#[derive(clap::Args)]
pub(crate) struct Token {
    #[command(flatten)]
    dir: Dir,
    /// The side of a connection that its certificate is for: server, client or both
    #[arg(long, default_value = "server")]
    profile: Profile,
    /// How long its certificate is valid, and each renewal of that
    #[arg(long, value_name = "T", default_value = "7d")]
    valid_for: Lifetime,
    /// How long the token can be used
    #[arg(long, value_name = "T", default_value = "1h")]
    expires_in: Lifetime,
    /// DNS names, wildcards, IP addresses, email addresses or URIs
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,
}

impl Token {
    pub(crate) fn run(self) -> Result<()> {
        let is_host = |name: &Name| matches!(name, Name::Dns(_) | Name::Ip(_));
        ensure!(
            self.profile == Profile::Client || self.names.iter().any(is_host),
            "a server certificate needs a DNS name or IP address; add one, or use --profile client"
        );
        ensure!(
            est::names_text(&self.names).len() <= 32 << 10,
            "the names take more than 32 KiB; use fewer"
        );
        let mut secret = Zeroizing::new([0; 32]);
        SystemEntropy.fill(&mut secret[..])?;
        let secret = Zeroizing::new(Base64UrlUnpadded::encode_string(&secret[..]));
        let line = Zeroizing::new([PREFIX, secret.as_str(), "\n"].concat());

        let store = self.dir.open()?.lock()?;
        let record = TokenRecord {
            names: self.names,
            profile: self.profile,
            seconds: self.valid_for,
            expires_unix: self.expires_in.after(UnixTime::now()).as_secs(),
            serial: None,
        };
        store.clear_old_tokens()?;
        store.save_token(TokenId::of(line.trim_end()), &record)?;
        drop(store);
        console::print(&line)?;
        note!(
            "it gets one {} certificate for {}, valid for {}, and can be used until {}",
            record.profile,
            joined(&record.names),
            record.seconds,
            format_time(record.expires())
        );
        Ok(())
    }
}
