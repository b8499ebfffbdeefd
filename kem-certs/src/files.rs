//! Reading keys, chains and CRLs from files. Every error names its file.
//!
//! A file is PEM or DER, whatever its name (see [`Document::parse_all`]), and at most 16 MiB.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustls_pki_types::{CertificateDer, CertificateRevocationListDer};
use zeroize::Zeroizing;

use crate::x509::Cert;
use crate::{
    Credential, Document, DocumentKind, Error, ErrorKind, PrivateKey, PublicKey, credential, verify,
};

const MAX_LEN: u64 = 16 << 20;

/// Reads a chain and its private key, which may be in the same file. See [`Credential::new`].
pub fn credential(
    certificate: impl AsRef<Path>,
    key: impl AsRef<Path>,
) -> Result<Credential, Error> {
    let (chain_path, key_path) = (certificate.as_ref(), key.as_ref());
    let chain_file = contents(chain_path)?;
    // A pipe can be read only once.
    let key_file = match key_path == chain_path {
        true => chain_file.clone(),
        false => contents(key_path)?,
    };
    let chain = parse_certificates(&chain_file).map_err(|error| {
        let swapped =
            PrivateKey::parse(&chain_file).is_ok() && parse_certificates(&key_file).is_ok();
        if !swapped {
            return error.in_file(chain_path);
        }
        let message = format_args!(
            "it holds a private key and {} a certificate; the two files are swapped",
            key_path.display()
        );
        Error::new(ErrorKind::WrongContents, message).in_file(chain_path)
    })?;
    let key = PrivateKey::parse(&key_file).map_err(|error| error.in_file(key_path))?;
    Credential::new(chain, key).map_err(|error| {
        if error.kind() != ErrorKind::KeyMismatch {
            return error.in_file(chain_path);
        }
        let message = format_args!(
            "the private key does not belong to the certificate in {}; use the key that it was issued for",
            chain_path.display()
        );
        Error::new(ErrorKind::KeyMismatch, message).in_file(key_path)
    })
}

/// Reads the certificates of a file, at least one, in the file's order.
pub fn certificates(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    read(path, parse_certificates)
}

/// Reads a chain in any order, and returns it leaf first, without its root or unrelated certificates.
pub fn chain(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    read(path, parse_chain)
}

/// As [`chain`], for the contents of a file.
pub fn parse_chain(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    credential::order(&parse_certificates(file)?, None)
}

/// Reads a private key. See [`PrivateKey::parse`].
pub fn private_key(path: impl AsRef<Path>) -> Result<PrivateKey, Error> {
    read(path, PrivateKey::parse)
}

/// Reads a public key, or the key of a chain's leaf. See [`PublicKey::parse`].
pub fn public_key(path: impl AsRef<Path>) -> Result<PublicKey, Error> {
    read(path, PublicKey::parse)
}

/// Reads the CRLs of a file, at least one, and refuses any that a verifier could not use.
pub fn crls(path: impl AsRef<Path>) -> Result<Vec<CertificateRevocationListDer<'static>>, Error> {
    read(path, |file| {
        let documents = Document::select(file, &[DocumentKind::Crl])?;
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
    parse(&contents(path)?).map_err(|error| error.in_file(path))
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
    Document::select(file, &[DocumentKind::Certificate])?
        .iter()
        .map(|document| Cert::parse(document.der()).map(|cert| cert.der.to_vec().into()))
        .collect()
}
