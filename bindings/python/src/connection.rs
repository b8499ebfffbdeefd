//! One connection, for `_engine.py` to drive over a socket or two memory buffers.

use std::os::fd::RawFd;
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kem_certs::pki_types::ServerName;
use kemtls_core::{
    ConnectionOptions, Error, Event, FieldKind, KeyStage, OfferStatus, PeerIdentity, Side,
};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyDict};

use crate::config::{Config, Sided};
use crate::errors::{of_connection, of_value};
use crate::log::detached;
use crate::socket::{Socket, Wire};

#[pyclass(frozen, subclass)]
pub(crate) struct Connection {
    /// Nobody waits for a socket or runs Python code while holding it.
    state: Mutex<State>,
    sent: Option<Arc<Mutex<Vec<Message>>>>,
}

pub(crate) struct State {
    pub(crate) connection: kemtls_core::Connection,
    pub(crate) wire: Wire,
}

#[pyclass(frozen, from_py_object, rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Writable,
    Confirmed,
    Data,
    EarlyData,
}

#[derive(IntoPyObject)]
struct Message {
    name: String,
    size: usize,
    key: &'static str,
    fields: Vec<(&'static str, usize)>,
}

#[derive(IntoPyObject)]
struct Peer {
    algorithm: &'static str,
    fingerprint: String,
    names: Vec<String>,
    chain: Vec<Vec<u8>>,
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python<'_>,
        config: &Config,
        server_name: &str,
        early_data: &[u8],
        traced: bool,
    ) -> PyResult<Self> {
        let sent = traced.then(Arc::<Mutex<Vec<Message>>>::default);
        let options = |side| match sent.clone() {
            Some(sent) => ConnectionOptions::new().observer(move |event: &Event<'_>| {
                lock(&sent).extend(sent_message(side, event));
            }),
            None => ConnectionOptions::new(),
        };
        let connection = match &config.0 {
            Sided::Server(_, config) => {
                kemtls_core::Connection::server(config, options(Side::Server))
            }
            Sided::Client(_, config) => {
                let name = ServerName::try_from(server_name.to_owned()).map_err(|_| {
                    of_value(format_args!(
                        "{server_name:?} is no host name or IP address"
                    ))
                })?;
                let options = options(Side::Client).early_data(early_data);
                let start =
                    || kemtls_core::Connection::client(config, name, options, SystemTime::now());
                detached(py, start)?
                    .map_err(|error| of_connection(py, &error, &Default::default()))?
            }
        };
        let wire = Wire::new();
        let state = Mutex::new(State { connection, wire });
        Ok(Self { state, sent })
    }

    /// Takes records from the peer, or with no bytes the end of its stream. A failure shows later.
    fn _receive(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<()> {
        detached(py, || receive(&mut lock(&self.state).connection, bytes))
    }

    fn _take_output<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let connection = &mut self.state(py).connection;
        let output = PyBytes::new(py, connection.output());
        connection.consume_output(connection.output().len());
        output
    }

    fn _has_reached(&self, py: Python<'_>, goal: Goal) -> PyResult<bool> {
        let reached = self.state(py).connection.has_reached(goal.into());
        reached.map_err(|error| self.raise(py, &error))
    }

    /// Encrypts the start of `data` into the output, and returns its length.
    fn _encrypt(&self, py: Python<'_>, data: &Bound<'_, PyAny>) -> PyResult<usize> {
        let written = with_bytes(data, |data| {
            py.detach(|| lock(&self.state).connection.write(data))
        })?;
        written.map_err(|error| self.raise(py, &error))
    }

    /// At most `most` bytes of data, or none after `close_notify`. `None` means: wait for more.
    fn _take<'py>(&self, py: Python<'py>, most: usize) -> Option<Bound<'py, PyBytes>> {
        self.take(py, most, |data| PyBytes::new(py, data))
    }

    fn _take_into(&self, most: usize, buffer: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        let target = PyUntypedBuffer::get(buffer)?;
        if target.readonly() || !target.is_c_contiguous() {
            return Err(PyTypeError::new_err(
                "a writable, contiguous buffer is needed",
            ));
        }
        Ok(
            self.take(buffer.py(), most.min(target.len_bytes()), |data| {
                // SAFETY: `target` keeps that many contiguous, writable bytes in place, and `data` is
                // no longer and is not Python's.
                #[allow(unsafe_code)]
                unsafe {
                    (target.buf_ptr().cast::<u8>())
                        .copy_from_nonoverlapping(data.as_ptr(), data.len());
                }
                data.len()
            }),
        )
    }

    fn _take_early_data(&self, py: Python<'_>) -> Vec<u8> {
        self.state(py).connection.take_early_data()
    }

    fn _take_messages(&self) -> Vec<Message> {
        let sent = self.sent.as_deref();
        sent.map(|sent| lock(sent).split_off(0)).unwrap_or_default()
    }

    fn _close(&self, py: Python<'_>) {
        self.state(py).connection.close();
    }

    fn _wait_on(
        &self,
        py: Python<'_>,
        socket: (RawFd, Option<f64>),
        goal: Goal,
        room: usize,
    ) -> PyResult<()> {
        Socket::new(py, &self.state, socket)?.wait(goal.into(), room)
    }

    fn _write_on(&self, socket: (RawFd, Option<f64>), data: &Bound<'_, PyAny>) -> PyResult<usize> {
        let socket = Socket::new(data.py(), &self.state, socket)?;
        with_bytes(data, |data| socket.write(data))?
    }

    fn _close_on(
        &self,
        py: Python<'_>,
        socket: (RawFd, Option<f64>),
        unless_forked: bool,
    ) -> PyResult<bool> {
        Socket::new(py, &self.state, socket)?.close(unless_forked)
    }

    /// From now on no thread uses the descriptor, which is about to be closed.
    fn _retire(&self, py: Python<'_>) {
        self.state(py).wire.is_retired = true;
    }

    fn _peer_has_closed(&self, py: Python<'_>) -> bool {
        self.state(py).connection.peer_has_closed()
    }

    fn _peer(&self, py: Python<'_>) -> Option<Peer> {
        self.state(py).connection.peer().map(peer)
    }

    fn _summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (summary, confirmed) = {
            let connection = &self.state(py).connection;
            (connection.summary().clone(), connection.is_confirmed())
        };
        let dict = PyDict::new(py);
        for (field, name) in [
            ("mode", summary.mode().map(|mode| mode.name())),
            ("group", summary.group().map(|group| group.name())),
            ("cipher_suite", summary.cipher_suite().map(|it| it.name())),
            (
                "server_auth",
                summary.server_algorithm().map(|it| it.name()),
            ),
            (
                "client_auth",
                summary.client_algorithm().map(|it| it.name()),
            ),
        ] {
            dict.set_item(field, name)?;
        }
        dict.set_item("confirmed", confirmed)?;
        dict.set_item("alpn", summary.alpn().map(String::from_utf8_lossy))?;
        dict.set_item("server_name", summary.server_name().map(|it| it.to_str()))?;
        dict.set_item("hello_retry", summary.hello_retry())?;
        dict.set_item("early_data", summary.early_data() == OfferStatus::Accepted)?;
        dict.set_item("handshake_bytes_sent", summary.handshake_bytes_sent())?;
        let received = summary.handshake_bytes_received();
        dict.set_item("handshake_bytes_received", received)?;
        Ok(dict)
    }

    fn _export<'py>(
        &self,
        py: Python<'py>,
        label: &[u8],
        context: &[u8],
        len: u16,
    ) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, len.into(), |out| {
            let exported = self.state(py).connection.export(label, context, out);
            exported.map_err(|error| self.raise(py, &error))
        })
    }

    /// How many bytes can be read without waiting.
    fn pending(&self, py: Python<'_>) -> usize {
        self.state(py).connection.data().len()
    }
}

impl Connection {
    fn state(&self, py: Python<'_>) -> MutexGuard<'_, State> {
        lock_attached(py, &self.state)
    }

    fn take<T>(&self, py: Python<'_>, most: usize, copy: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let connection = &mut self.state(py).connection;
        let reached = connection.has_reached(kemtls_core::Goal::Data);
        (most == 0 || reached == Ok(true)).then(|| {
            let len = most.min(connection.data().len());
            let taken = copy(&connection.data()[..len]);
            connection.consume_data(len);
            taken
        })
    }

    fn raise(&self, py: Python<'_>, error: &Error) -> PyErr {
        let summary = self.state(py).connection.summary().clone();
        of_connection(py, error, &summary)
    }
}

/// For a thread without the GIL.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn lock_attached<'a, T>(py: Python<'_>, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    (mutex.lock_py_attached(py)).unwrap_or_else(PoisonError::into_inner)
}

/// No bytes are the end of the stream. A failure stays in the connection.
pub(crate) fn receive(connection: &mut kemtls_core::Connection, bytes: &[u8]) {
    drop(match bytes {
        [] => connection.receive_end(),
        _ => connection.receive(bytes, SystemTime::now()),
    });
}

fn with_bytes<T>(object: &Bound<'_, PyAny>, read: impl FnOnce(&[u8]) -> T) -> PyResult<T> {
    let buffer = PyUntypedBuffer::get(object)?;
    if !buffer.is_c_contiguous() {
        return Err(PyTypeError::new_err("a contiguous buffer is needed"));
    }
    Ok(read(match buffer.len_bytes() {
        0 => &[],
        // SAFETY: `buffer` keeps that many contiguous bytes in place until `read` has returned. As
        // with any socket, the caller does not change them meanwhile.
        #[allow(unsafe_code)]
        len => unsafe { slice::from_raw_parts(buffer.buf_ptr().cast(), len) },
    }))
}

fn peer(peer: &PeerIdentity) -> Peer {
    Peer {
        algorithm: peer.algorithm().name(),
        fingerprint: hex::encode(peer.fingerprint()),
        names: peer.names().iter().map(ToString::to_string).collect(),
        chain: peer.chain().iter().map(|der| der.to_vec()).collect(),
    }
}

fn sent_message(side: Side, event: &Event<'_>) -> Option<Message> {
    let (name, size, key, fields) = match *event {
        Event::Message {
            sender,
            kind,
            len,
            key,
            fields,
            ..
        } if sender == side => (kind.to_string(), len, key, fields),
        Event::Data {
            sender,
            len,
            key: key @ KeyStage::EarlyData,
            ..
        } if sender == side => ("0-RTT data".to_owned(), len, key, &[][..]),
        _ => return None,
    };
    let fields = fields.iter().map(|it| (field_name(it.kind), it.len));
    Some(Message {
        name,
        size,
        key: key.label(side),
        fields: fields.collect(),
    })
}

fn field_name(kind: FieldKind) -> &'static str {
    match kind {
        FieldKind::EphemeralKey => "ephemeral_key",
        FieldKind::EphemeralCiphertext => "ephemeral_ciphertext",
        FieldKind::AuthenticationCiphertext => "authentication_ciphertext",
        FieldKind::HandshakeSignature => "handshake_signature",
        FieldKind::CertificateKey => "certificate_key",
        FieldKind::CertificateSignature => "certificate_signature",
        _ => "other",
    }
}

impl From<Goal> for kemtls_core::Goal {
    fn from(goal: Goal) -> Self {
        match goal {
            Goal::Writable => Self::Writable,
            Goal::Confirmed => Self::Confirmed,
            Goal::Data => Self::Data,
            Goal::EarlyData => Self::EarlyData,
        }
    }
}
