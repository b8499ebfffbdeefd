//! A host's side of the service: `enroll`, and `agent`, which keeps its files fresh.

mod enroll;
mod hook;
mod pair;
mod remote;
mod schedule;
mod trust;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kem_certs::pki_types::UnixTime;
use kem_certs::{CertificateInfo, Credential, DocumentKind, PrivateKey, format_time};

pub(crate) use self::enroll::Enroll;
use self::hook::{Changed, Hook};
use self::remote::Remote;
use self::schedule::{Job, Life};
use self::trust::Trust;
use crate::console::note;
use crate::lock::PrefixLock;
use crate::output::{self, Prefix};
use crate::passphrase::{Passphrases, key_file};
use crate::runtime::{self, Hangup, Stop};
use crate::terms::Lifetime;
use crate::{est, log};

/// The files and the clock can change behind our back, so no sleep is longer.
const LOOK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Agent {
    #[command(flatten)]
    remote: Remote,
    /// Keep PREFIX.pem renewed, with the key in PREFIX.key
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    #[command(flatten)]
    trust: Trust,
    /// Run this with the shell after any file has changed. $CA_TOOL_CHANGED says which
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
    /// Make a new key of the same algorithm at each renewal
    #[arg(long)]
    new_key: bool,
    /// Renew once the certificate is this old, if that comes before two thirds of its lifetime
    #[arg(long, value_name = "T")]
    renew_after: Option<Lifetime>,
    /// Do what is due, and exit
    #[arg(long)]
    once: bool,
    /// Renew now, however young the certificate is
    #[arg(long, requires = "once")]
    force: bool,
    /// A file whose first line is the passphrase of the key, if that is encrypted
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    #[arg(skip)]
    passphrases: Passphrases,
}

impl Agent {
    pub(crate) fn run(mut self) -> Result<()> {
        if let Some(file) = &self.passphrase_file {
            self.passphrases = Passphrases::from_path(file);
        }
        self.passphrases.stop_asking();
        runtime::block_on(async {
            if self.once {
                return self.one_pass().await;
            }
            let mut stop = Stop::new()?;
            // Files are replaced without an await, so this never stops between two of them.
            tokio::select! {
                result = self.keep_running() => result,
                () = stop.wait() => Ok(()),
            }
        })
    }

    /// A part that fails holds up no other: a host that cannot renew still needs its CRLs.
    async fn one_pass(&mut self) -> Result<()> {
        let mut hook = Hook::new(self.exec.clone());
        let fetched = self.trust.refresh(&self.remote, &self.out, &mut hook).await;
        let renewed = self.renew_if_due(&mut hook).await;
        let renewed =
            renewed.map(|life| note!("the next renewal is due at {}", format_time(life.due)));
        let results = [fetched.map(drop), renewed, hook.run().await];
        let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        let last = errors.pop();
        for error in errors {
            note!("error: {error:#}");
        }
        last.map_or(Ok(()), Err)
    }

    async fn keep_running(&mut self) -> Result<()> {
        let mut hangup = Hangup::new()?;
        // What is wrong with the flags or the files ends it now. After this, nothing does.
        let current = self.credential()?;
        let mut life = self.life_of(&current)?;
        drop(current);
        self.trust.check(&self.remote)?;
        note!("the next renewal is due at {}", format_time(life.due));
        log::detach()?;

        let mut hook = Hook::new(self.exec.clone());
        let [mut fetch, mut renewal, mut exec] = [(); 3].map(|()| Job::new());
        let mut fetch_interval = life.longest_pause();
        loop {
            if fetch.is_due() {
                match self.trust.refresh(&self.remote, &self.out, &mut hook).await {
                    Ok(interval) => {
                        fetch_interval = interval;
                        fetch.rest_about(interval);
                    }
                    Err(error) => fetch.back_off(&error, fetch_interval / 2),
                }
            }
            if renewal.is_due() {
                match self.renew_if_due(&mut hook).await {
                    Ok(current) => {
                        life = current;
                        renewal.rest(life.rest(LOOK_INTERVAL));
                    }
                    Err(error) => renewal.back_off(&error, life.longest_pause()),
                }
            }
            if exec.is_due() {
                match hook.run().await {
                    Ok(()) => exec.rest(Duration::ZERO),
                    Err(error) => exec.back_off(&error, life.longest_pause()),
                }
            }
            let retry = hook.is_pending().then(|| exec.at());
            let next = retry
                .into_iter()
                .fold(fetch.at().min(renewal.at()), Instant::min);
            tokio::select! {
                () = tokio::time::sleep_until(next.into()) => {}
                () = hangup.wait() => [fetch, renewal, exec] = [(); 3].map(|()| Job::new()),
            }
        }
    }

    /// Returns the life of the certificate that is then in place.
    async fn renew_if_due(&mut self, hook: &mut Hook) -> Result<Life> {
        let current = self.credential()?;
        let life = self.life_of(&current)?;
        if !self.force && UnixTime::now() < life.due {
            return Ok(life);
        }
        // Another agent may have changed the key while we waited.
        let lock = PrefixLock::beside(&self.out.with("pem"))?;
        let current = self.credential()?;
        let renewed = self.renew(&current, &lock).await.context("cannot renew")?;
        hook.note(Changed::Certificate);
        self.life_of(&renewed)
    }

    async fn renew(&mut self, current: &Credential, lock: &PrefixLock) -> Result<Credential> {
        let old = CertificateInfo::of(&current.chain()[0])?;
        ensure!(
            old.not_after >= UnixTime::now(),
            "{} expired at {}; get a new token, and use `ca-tool enroll --force`",
            self.out.with("pem").display(),
            format_time(old.not_after)
        );
        let (key, key_file) = match self.new_key {
            true => {
                let key = PrivateKey::generate(current.key().algorithm())?;
                let kinds = output::kinds_in(&self.out.with("key"));
                let passphrase = match kinds.contains(&DocumentKind::EncryptedPrivateKey) {
                    true => self.passphrases.given()?,
                    false => None,
                };
                let file = key_file(&key, passphrase.as_ref())?;
                (key, Some(file))
            }
            false => (current.key().clone(), None),
        };
        pair::batch(
            &self.out,
            current.chain(),
            key.public_key(),
            key_file.clone(),
            true,
        )
        .check()?;

        let session = (self.remote).session(Some(current), None, self.trust.held_crls())?;
        let chain = (session.certificate(est::REENROLL, &key, &old.names, self.new_key)).await?;
        pair::batch(&self.out, &chain, key.public_key(), key_file, true).hand_out_under(lock)?;
        pair::announce("renewed", &chain)?;
        Ok(Credential::new(chain, key)?)
    }

    fn credential(&mut self) -> Result<Credential> {
        let (chain, key) = (self.out.with("pem"), self.out.with("key"));
        Ok(self.passphrases.credentials(&chain, &key)?.remove(0))
    }

    fn life_of(&self, credential: &Credential) -> Result<Life> {
        let leaf = CertificateInfo::of(&credential.chain()[0])?;
        Ok(Life::of(&leaf, self.renew_after))
    }
}
