//! The KEMs on their own.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use kem_certs::{PrivateKey, files};
use kem_suite::{KemPrivateKey, KemPublicKey, SharedSecret, SystemEntropy};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::errors::{of_file, of_value};
use crate::log::detached;

type Bytes<'py> = Bound<'py, PyBytes>;

/// A KEM for the ephemeral exchange, such as `MLKEM768`. Each of its keys decapsulates once.
#[pyclass(module = "kemtls", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(crate) struct Group(kem_suite::Group);

#[pymethods]
impl Group {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        name.parse().map(Self).map_err(of_value)
    }

    /// Every group, in the default order of preference.
    #[staticmethod]
    fn all() -> Vec<Self> {
        kem_suite::Group::all().into_iter().map(Self).collect()
    }

    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    #[getter]
    fn public_key_size(&self) -> usize {
        self.0.share_len()
    }

    #[getter]
    fn ciphertext_size(&self) -> usize {
        self.0.reply_len()
    }

    #[getter]
    fn is_post_quantum(&self) -> bool {
        self.0.is_post_quantum()
    }

    /// Takes a key from this thread's pool, which makes them in batches.
    fn generate(&self, py: Python<'_>) -> PyResult<KeyShare> {
        let share = py.detach(|| self.0.start()).map_err(of_kem)?;
        Ok(KeyShare {
            public_key: PyBytes::new(py, share.as_bytes()).unbind(),
            share: Mutex::new(Some(share)),
        })
    }

    /// Returns a ciphertext and its secret.
    fn encapsulate<'py>(
        &self,
        py: Python<'py>,
        public_key: &[u8],
    ) -> PyResult<(Vec<u8>, Bytes<'py>)> {
        let result = py.detach(|| self.0.respond(public_key, &mut SystemEntropy));
        let (ciphertext, secret) = result.map_err(of_kem)?;
        Ok((ciphertext, bytes(py, secret)))
    }

    fn __repr__(&self) -> String {
        format!("Group('{}')", self.0)
    }
}

/// An ephemeral key of a `Group`.
#[pyclass(module = "kemtls", frozen)]
pub(crate) struct KeyShare {
    #[pyo3(get)]
    public_key: Py<PyBytes>,
    share: Mutex<Option<kem_suite::KeyShare>>,
}

#[pymethods]
impl KeyShare {
    /// Returns the secret, and wipes the key.
    fn decapsulate<'py>(&self, py: Python<'py>, ciphertext: &[u8]) -> PyResult<Bytes<'py>> {
        let share = (self.share.lock().unwrap_or_else(PoisonError::into_inner)).take();
        let share = share.ok_or_else(|| of_value("an ephemeral key decapsulates only once"))?;
        let secret = py.detach(|| share.finish(ciphertext)).map_err(of_kem)?;
        Ok(bytes(py, secret))
    }
}

/// A KEM for long-term keys, such as `ML-KEM-768`. Its secrets go through HPKE, as in KEMTLS.
#[pyclass(module = "kemtls", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(crate) struct AuthKem(kem_suite::AuthKem);

#[pymethods]
impl AuthKem {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        name.parse().map(Self).map_err(of_value)
    }

    /// Every such KEM, in the default order of preference.
    #[staticmethod]
    fn all() -> Vec<Self> {
        kem_suite::AuthKem::all().into_iter().map(Self).collect()
    }

    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    #[getter]
    fn public_key_size(&self) -> usize {
        self.0.public_key_len()
    }

    #[getter]
    fn ciphertext_size(&self) -> usize {
        self.0.ciphertext_len()
    }

    #[getter]
    fn is_post_quantum(&self) -> bool {
        self.0.is_post_quantum()
    }

    /// Makes a key.
    fn generate(&self, py: Python<'_>) -> PyResult<AuthKey> {
        let key = py.detach(|| PrivateKey::generate(self.0.into()));
        key.map(AuthKey).map_err(|error| of_file(py, error))
    }

    /// Returns HPKE's `enc` for `info`, and the secret that is exported for `context`.
    #[pyo3(signature = (public_key, *, info = b"".as_slice(), context = b"".as_slice()))]
    fn encapsulate<'py>(
        &self,
        py: Python<'py>,
        public_key: &[u8],
        info: &[u8],
        context: &[u8],
    ) -> PyResult<(Vec<u8>, Bytes<'py>)> {
        let result = py.detach(|| {
            let key = KemPublicKey::from_bytes(self.0, public_key)?;
            key.encapsulate(info, context, &mut SystemEntropy)
        });
        let (ciphertext, secret) = result.map_err(of_kem)?;
        Ok((ciphertext, bytes(py, secret)))
    }

    fn __repr__(&self) -> String {
        format!("AuthKem('{}')", self.0)
    }
}

/// A private key of an `AuthKem`.
#[pyclass(module = "kemtls", frozen)]
pub(crate) struct AuthKey(PrivateKey);

#[pymethods]
impl AuthKey {
    /// Reads a key's file, PEM or DER.
    #[staticmethod]
    #[pyo3(signature = (path, password = None))]
    fn load(py: Python<'_>, path: PathBuf, password: Option<&[u8]>) -> PyResult<Self> {
        let key = detached(py, || files::unlocked_key(path, password))?;
        let key = Self(key.map_err(|error| of_file(py, error))?);
        key.as_kem()?;
        Ok(key)
    }

    #[getter]
    fn kem(&self) -> PyResult<AuthKem> {
        Ok(AuthKem(self.as_kem()?.kem()))
    }

    #[getter]
    fn public_key(&self) -> &[u8] {
        self.0.public_key().as_bytes()
    }

    /// The public key, as `pin=` reads it.
    fn public_pem(&self) -> String {
        self.0.public_key().to_pem()
    }

    /// The private key, unencrypted, as `pdk_key=` reads it.
    fn private_pem<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        PyString::new(py, &self.0.to_pem())
    }

    /// Returns the secret. An altered ciphertext usually gives another secret, and no error.
    #[pyo3(signature = (ciphertext, *, info = b"".as_slice(), context = b"".as_slice()))]
    fn decapsulate<'py>(
        &self,
        py: Python<'py>,
        ciphertext: &[u8],
        info: &[u8],
        context: &[u8],
    ) -> PyResult<Bytes<'py>> {
        let key = self.as_kem()?;
        let secret = py.detach(|| key.decapsulate(ciphertext, info, context));
        Ok(bytes(py, secret.map_err(of_kem)?))
    }
}

impl AuthKey {
    fn as_kem(&self) -> PyResult<&KemPrivateKey> {
        let signs = || of_value(format_args!("{} is not a KEM", self.0.algorithm()));
        self.0.as_kem().ok_or_else(signs)
    }
}

fn bytes(py: Python<'_>, secret: SharedSecret) -> Bytes<'_> {
    PyBytes::new(py, secret.as_bytes())
}

fn of_kem(error: kem_suite::Error) -> PyErr {
    match error.is_bad_input() {
        true => of_value(error),
        false => PyOSError::new_err(error.to_string()),
    }
}
