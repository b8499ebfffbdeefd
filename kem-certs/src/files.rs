//! Reading keys, chains and CRLs from files. Every error names its file.
//!
//! A file is PEM or DER, whatever its name (see [`Document::parse_all`]), and at most 16 MiB.
//! An item that is passed over gets a warning, as an event of the `tracing` crate.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustls_pki_types::{CertificateDer, CertificateRevocationListDer};
use zeroize::Zeroizing;

use crate::text::Escaped;
use crate::x509::{self, Cert};
use crate::{
    Credential, Document, DocumentKind, Error, ErrorKind, PrivateKey, PublicKey, chain, document,
    verify,
};

/// The size of the largest file that is read, in bytes.
#[doc(hidden)]
pub const MAX_LEN: u64 = 16 << 20;

/// Reads a chain and its private key, which may be in the same file. See [`Credential::new`].
pub fn credential(
    certificate: impl AsRef<Path>,
    key: impl AsRef<Path>,
) -> Result<Credential, Error> {
    Ok(credentials(certificate, key, None)?.remove(0))
}

/// As [`credential`], with one credential for each certificate of the key, the preferred first.
///
/// A configuration that has them all can choose for each peer. For `passphrase`, see [`unlocked_key`].
pub fn credentials(
    certificate: impl AsRef<Path>,
    key: impl AsRef<Path>,
    passphrase: Option<&[u8]>,
) -> Result<Vec<Credential>, Error> {
    let (chain_path, key_path) = (certificate.as_ref(), key.as_ref());
    // The two may have been replaced between our reads of them.
    match read_pair(chain_path, key_path, passphrase) {
        Err(error)
            if error.kind() == ErrorKind::KeyMismatch
                && chain_path.is_file()
                && key_path.is_file() =>
        {
            read_pair(chain_path, key_path, passphrase)
        }
        result => result,
    }
}

fn read_pair(
    chain_path: &Path,
    key_path: &Path,
    passphrase: Option<&[u8]>,
) -> Result<Vec<Credential>, Error> {
    let chain_file = contents(chain_path)?;
    // A pipe can be read only once.
    let key_file = match key_path == chain_path {
        true => chain_file.clone(),
        false => contents(key_path)?,
    };
    let bundle = certificates_of(chain_path, &chain_file).map_err(|error| {
        let swapped =
            PrivateKey::parse(&chain_file).is_ok() && parse_certificates(&key_file).is_ok();
        if !swapped {
            return error.in_file(chain_path);
        }
        let message = format_args!(
            "it holds a private key and {} a certificate; the two files are swapped",
            Escaped(&key_path.to_string_lossy())
        );
        Error::new(ErrorKind::WrongContents, message).in_file(chain_path)
    })?;
    let key = unlock(&key_file, passphrase).map_err(|error| error.in_file(key_path))?;
    let credentials = Credential::all(&bundle, &key).map_err(|error| {
        if error.kind() != ErrorKind::KeyMismatch {
            return error.in_file(chain_path);
        }
        let message = format_args!(
            "the private key does not belong to the certificate in {}; use the key that it was issued for",
            Escaped(&chain_path.to_string_lossy())
        );
        Error::new(ErrorKind::KeyMismatch, message).in_file(key_path)
    })?;
    warn_of_unknown(chain_path, &chain_file);
    if key_path != chain_path {
        warn_of_unknown(key_path, &key_file);
    }
    warn_of_unrelated(
        chain_path,
        &bundle,
        credentials.iter().flat_map(Credential::chain),
    );
    Ok(credentials)
}

/// Reads the certificates of a file, at least one, in the file's order.
pub fn certificates(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    read(&path, |file| {
        let certificates = certificates_of(path.as_ref(), file)?;
        let is_bare_key = |item: &Document| item.kind() == DocumentKind::PublicKey;
        if Document::parse_all(file)?.iter().any(is_bare_key) {
            let message = "skipped a public key, which has no effect among certificates";
            warn(path.as_ref(), format_args!("{message}"));
        }
        Ok(certificates)
    })
}

/// Reads a chain in any order, and returns it leaf first, without its root or unrelated certificates.
pub fn chain(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    Ok(chains(path)?.remove(0))
}

/// As [`chain`], with one chain for each certificate of the leaf's key, the preferred first.
pub fn chains(path: impl AsRef<Path>) -> Result<Vec<Vec<CertificateDer<'static>>>, Error> {
    read(&path, |file| {
        let bundle = certificates_of(path.as_ref(), file)?;
        let chains = chain::chains(&chain::parse_all(&bundle)?, None, x509::now())?;
        warn_of_unrelated(path.as_ref(), &bundle, chains.iter().flatten());
        Ok(chains)
    })
}

/// As [`chain`], for the contents of a file.
pub fn parse_chain(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let bundle = parse_certificates(file)?;
    Ok(chain::chains(&chain::parse_all(&bundle)?, None, x509::now())?.remove(0))
}

/// Reads a private key. See [`PrivateKey::parse`].
pub fn private_key(path: impl AsRef<Path>) -> Result<PrivateKey, Error> {
    read(path, PrivateKey::parse)
}

/// Reads a private key, which may be encrypted if this crate has the feature `encrypted-keys`.
pub fn unlocked_key(
    path: impl AsRef<Path>,
    passphrase: Option<&[u8]>,
) -> Result<PrivateKey, Error> {
    read(path, |file| unlock(file, passphrase))
}

/// Reads a passphrase: the first line of a text file.
pub fn passphrase(path: impl AsRef<Path>) -> Result<Zeroizing<Vec<u8>>, Error> {
    let first_line = |file: &[u8]| {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(file);
        let text = Zeroizing::new(text.into_owned());
        match text.split(['\n', '\r']).next().unwrap_or_default() {
            // Replacing the bad bytes would quietly turn a random key file into a weak passphrase.
            _ if malformed => Err("a passphrase file must be UTF-8 text"),
            "" => Err("the first line must hold the passphrase, and is empty"),
            line => Ok(line.as_bytes().to_vec().into()),
        }
    };
    let path = path.as_ref();
    first_line(&contents(path)?).map_err(|why| Error::malformed(why).in_file(path))
}

/// Reads a public key, or the key of a chain's leaf. See [`PublicKey::parse`].
pub fn public_key(path: impl AsRef<Path>) -> Result<PublicKey, Error> {
    Ok(public_key_and_chains(path)?.0)
}

/// As [`public_key`], with a chain for each certificate of that key, the preferred first.
#[doc(hidden)]
pub fn public_key_and_chains(
    path: impl AsRef<Path>,
) -> Result<(PublicKey, Vec<Vec<CertificateDer<'static>>>), Error> {
    read(&path, |file| {
        let (key, mut chains) = (PublicKey::parse(file)?, Vec::new());
        if let Ok(bundle) = certificates_of(path.as_ref(), file) {
            chains = chain::chains(&chain::parse_all(&bundle)?, Some(key.spki()), x509::now())?;
            warn_of_unrelated(path.as_ref(), &bundle, chains.iter().flatten());
        }
        Ok((key, chains))
    })
}

/// Reads the CRLs of a file, at least one, and refuses any that a verifier could not use.
pub fn crls(path: impl AsRef<Path>) -> Result<Vec<CertificateRevocationListDer<'static>>, Error> {
    read(&path, |file| {
        let documents = select(path.as_ref(), file, DocumentKind::Crl)?;
        let crls = documents.iter().map(|crl| crl.der().to_vec().into());
        crls.map(|crl| verify::check_crl(&crl).map(|()| crl))
            .collect()
    })
}

/// Reads a file, hands it to `parse`, and wipes it. An error from `parse` gets the file's name too.
pub fn read<T>(
    path: impl AsRef<Path>,
    parse: impl FnOnce(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let path = path.as_ref();
    let file = contents(path)?;
    let parsed = parse(&file).map_err(|error| error.in_file(path))?;
    warn_of_unknown(path, &file);
    Ok(parsed)
}

fn unlock(file: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey, Error> {
    match passphrase {
        #[cfg(feature = "encrypted-keys")]
        Some(passphrase) => PrivateKey::parse_encrypted(file, passphrase),
        _ => PrivateKey::parse(file),
    }
}

fn contents(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    read_bounded(path).map_err(|error| {
        use io::ErrorKind::{FileTooLarge, IsADirectory, NotFound, PermissionDenied};
        let advice = match error.kind() {
            NotFound | IsADirectory | FileTooLarge => "; check the path",
            PermissionDenied => "; make it readable by this user",
            _ => "",
        };
        Error::new(ErrorKind::Io(error.kind()), format_args!("{error}{advice}")).in_file(path)
    })
}

fn read_bounded(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let too_large = || {
        let cause = "larger than 16 MiB, which no key, chain or CRL file may be";
        io::Error::new(io::ErrorKind::FileTooLarge, cause)
    };
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    if len > MAX_LEN {
        return Err(too_large());
    }
    // A pipe has no length. The minimum holds a key from one without the buffer moving.
    let mut bytes = Zeroizing::new(Vec::with_capacity((len as usize + 1).max(32 << 10)));
    match file.take(MAX_LEN + 1).read_to_end(&mut bytes)? as u64 {
        0..=MAX_LEN => Ok(bytes),
        _ => Err(too_large()),
    }
}

fn parse_certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    to_certificates(&Document::select(file, &[DocumentKind::Certificate])?)
}

fn certificates_of(path: &Path, file: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    to_certificates(&select(path, file, DocumentKind::Certificate)?)
}

fn to_certificates(documents: &[Document]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let parse = |document: &Document| Ok(Cert::parse(document.der())?.der.to_vec().into());
    documents.iter().map(parse).collect()
}

/// The items of one kind. A key may share their file, and anything else gets a warning.
fn select(path: &Path, file: &[u8], kind: DocumentKind) -> Result<Vec<Document>, Error> {
    use DocumentKind::{EncryptedPrivateKey, PrivateKey, PublicKey};
    let documents = Document::parse_all(file)?;
    let mut kinds = documents.iter().map(Document::kind);
    let other =
        kinds.find(|other| ![kind, PrivateKey, EncryptedPrivateKey, PublicKey].contains(other));
    let selected = Document::only(documents, &[kind])?;
    if let Some(other) = other {
        let message = format_args!("skipped {other}, which has no effect where {kind} is expected");
        warn(path, message);
    }
    Ok(selected)
}

fn warn_of_unknown(path: &Path, file: &[u8]) {
    for message in document::unknown_blocks(file) {
        warn(path, format_args!("skipped an item: {message}"));
    }
}

fn warn_of_unrelated<'a>(
    path: &Path,
    bundle: &[CertificateDer<'static>],
    used: impl Iterator<Item = &'a CertificateDer<'static>> + Clone,
) {
    let unused = bundle
        .iter()
        .filter(|der| !used.clone().any(|used| used == *der));
    let certs = unused.filter_map(|der| Cert::parse(der).ok());
    let mut unrelated = certs.filter(|cert| !(cert.is_root() && cert.is_ca().unwrap_or(true)));
    if let Some(first) = unrelated.next() {
        let more = match unrelated.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let label = first.label();
        warn(
            path,
            format_args!("skipped {label}{more}, which the leaf's chain does not include"),
        );
    }
}

fn warn(path: &Path, message: impl Display) {
    tracing::warn!("{}: {message}", Escaped(&path.to_string_lossy()));
}
