//! Passphrases, which come from a file or the terminal and never from an argument.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kem_certs::{Credential, ErrorKind, Escaped, PrivateKey, files};
use zeroize::Zeroizing;

use crate::input::InFile;

pub(crate) type Passphrase = Zeroizing<Vec<u8>>;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Passphrases {
    /// A file whose first line is the passphrase of an encrypted key [default: ask]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Kept because the file may be a pipe, which can be read only once.
    #[arg(skip)]
    from_file: Option<Passphrase>,
    #[arg(skip)]
    is_unattended: bool,
}

impl Passphrases {
    pub(crate) fn from_path(path: &Path) -> Self {
        Self {
            passphrase_file: Some(path.to_owned()),
            ..Self::default()
        }
    }

    /// From now on nobody is at the terminal, so a question would wait for ever.
    pub(crate) fn stop_asking(&mut self) {
        self.is_unattended = true;
    }

    /// Reads a private key, decrypting it if need be.
    pub(crate) fn unlock(&mut self, path: &Path) -> Result<PrivateKey> {
        let file = files::read(path, |file| Ok(Zeroizing::new(file.to_vec())))?;
        let key = match PrivateKey::parse(&file) {
            Err(error) if error.kind() == ErrorKind::PassphraseNeeded => {
                let passphrase = match self.given()? {
                    Some(passphrase) => passphrase,
                    None => self.ask_for(path)?,
                };
                PrivateKey::parse_encrypted(&file, &passphrase)
            }
            key => key,
        };
        key.in_file(path)
    }

    /// Like `files::credentials`, but asks for a passphrase if one is needed.
    pub(crate) fn credentials(
        &mut self,
        certificate: &Path,
        key: &Path,
    ) -> Result<Vec<Credential>> {
        let given = self.given()?;
        match files::credentials(certificate, key, given.as_deref().map(Vec::as_slice)) {
            Err(error) if error.kind() == ErrorKind::PassphraseNeeded => Ok(files::credentials(
                certificate,
                key,
                Some(&self.ask_for(key)?),
            )?),
            credentials => Ok(credentials?),
        }
    }

    /// The passphrase for a new key: the file's, or else one from the terminal if `ask` is set.
    pub(crate) fn choose(&mut self, ask: bool) -> Result<Option<Passphrase>> {
        let given = self.given()?;
        if given.is_some() || !ask {
            return Ok(given);
        }
        let passphrase = prompt("New passphrase: ").context("the new key needs a passphrase")?;
        ensure!(
            passphrase == prompt("The same again: ")?,
            "the two passphrases differ; try again"
        );
        Ok(Some(passphrase))
    }

    pub(crate) fn given(&mut self) -> Result<Option<Passphrase>> {
        if let (None, Some(path)) = (&self.from_file, &self.passphrase_file) {
            self.from_file = Some(files::passphrase(path)?);
        }
        Ok(self.from_file.clone())
    }

    fn ask_for(&self, key: &Path) -> Result<Passphrase> {
        let shown = Escaped(&key.to_string_lossy()).to_string();
        ensure!(
            !self.is_unattended,
            "{shown} is encrypted; use --passphrase-file"
        );
        prompt(&format!("Passphrase of {shown}: ")).with_context(|| format!("{shown} is encrypted"))
    }
}

/// A key as a file, encrypted if there is a passphrase.
pub(crate) fn key_file(
    key: &PrivateKey,
    passphrase: Option<&Passphrase>,
) -> Result<Zeroizing<String>> {
    Ok(match passphrase {
        Some(passphrase) => key.to_encrypted_pem(passphrase)?.into(),
        None => key.to_pem(),
    })
}

fn prompt(question: &str) -> Result<Passphrase> {
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask on; use --passphrase-file"
    );
    Ok(rpassword::prompt_password(question)
        .context("cannot read the passphrase")?
        .into_bytes()
        .into())
}
