"""What stands where `ssl` keeps OpenSSL's connection. httpx hands it out as the `ssl_object`."""

from __future__ import annotations

import os
import ssl
import time
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from ._errors import TruncatedError
from ._native import Connection, Goal, certificate_fields, note_fork

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

    from ._context import SSLContext

os.register_at_fork(after_in_parent=note_fork, after_in_child=note_fork)

_READ_SIZE = 64 << 10

_ATTRIBUTES = {
    "2.5.4.3": "commonName",
    "2.5.4.5": "serialNumber",
    "2.5.4.6": "countryName",
    "2.5.4.7": "localityName",
    "2.5.4.8": "stateOrProvinceName",
    "2.5.4.10": "organizationName",
    "2.5.4.11": "organizationalUnitName",
    "0.9.2342.19200300.100.1.1": "userId",
    "0.9.2342.19200300.100.1.25": "domainComponent",
    "1.2.840.113549.1.9.1": "emailAddress",
}


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a handshake has settled. Until it is `confirmed`, an attacker may have chosen that."""

    confirmed: bool
    mode: str | None
    group: str | None
    cipher_suite: str | None
    server_auth: str | None
    client_auth: str | None
    server_name: str | None
    alpn: str | None
    hello_retry: bool
    early_data: bool
    handshake_bytes_sent: int
    handshake_bytes_received: int


@dataclass(frozen=True, kw_only=True)
class Peer:
    """An authenticated peer. One that is known by a bare key has no names and no chain."""

    algorithm: str
    fingerprint: str
    """The SHA-256 of its key's SubjectPublicKeyInfo, in hexadecimal."""
    names: list[str]
    chain: list[bytes] = field(repr=False)
    """In DER, leaf first. Only the leaf is vouched for."""


class Engine(Connection):
    """A connection over any transport."""

    _context: SSLContext
    server_hostname: str | None
    _has_shaken_hands = False

    def mode(self) -> str | None:
        return self.summary().mode

    def group(self) -> str | None:
        return self.summary().group

    def summary(self) -> Summary:
        return Summary(**self._summary())

    def peer(self) -> Peer | None:
        peer = self._peer()
        return None if peer is None else Peer(**peer)

    def export_keying_material(self, label: bytes, length: int, context: bytes = b"") -> bytes:
        return self._export(label, context, length)

    def confirm(self) -> None:
        self._wait(Goal.CONFIRMED)

    def read_early_data(self) -> bytes:
        self._wait(Goal.EARLY_DATA)
        return self._take_early_data()

    def do_handshake(self) -> None:
        self._wait(Goal.WRITABLE if self._context._write_early else Goal.CONFIRMED)
        self._has_shaken_hands = True

    def read(self, len: int = 1024, buffer: WriteableBuffer | None = None) -> Any:
        try:
            if buffer is None:
                if len < 0:
                    raise ValueError("size should not be negative")
                while (data := self._take(len)) is None:
                    self._wait(Goal.DATA, len)
                return data
            size = memoryview(buffer).nbytes
            most = len if 0 < len < size else size
            while (count := self._take_into(most, buffer)) is None:
                self._wait(Goal.DATA, most)
            return count
        except TruncatedError:
            if not self._ignores_truncation():
                raise
            return b"" if buffer is None else 0

    def shutdown(self) -> Any:
        """Sends `close_notify`, and waits for the peer's."""
        if not self._has_shaken_hands:
            self.do_handshake()
        self._close()
        self.confirm()
        try:
            self._wait(Goal.DATA)
        except TruncatedError:
            if not self._ignores_truncation():
                raise
        if self.pending():
            error = ssl.SSLError(ssl.SSL_ERROR_SSL, "the peer has sent data that is unread")
            error.library, error.reason = "KEMTLS", "APPLICATION_DATA_AFTER_CLOSE_NOTIFY"
            raise error

    def getpeercert(self, binary_form: bool = False) -> Any:
        chain = self.get_unverified_chain()
        if not (chain or self._has_shaken_hands or self.summary().confirmed):
            raise ValueError("handshake not done yet")
        if not chain:
            return None
        return chain[0] if binary_form else _describe(chain[0])

    def get_unverified_chain(self) -> list[bytes]:
        peer = self.peer()
        return [] if peer is None else peer.chain

    def get_verified_chain(self) -> NoReturn:
        raise NotImplementedError("only the leaf is vouched for; see getpeercert and peer")

    def get_channel_binding(self, cb_type: str = "tls-unique") -> NoReturn:
        raise ValueError(f"{cb_type} is not implemented; see export_keying_material")

    def verify_client_post_handshake(self) -> NoReturn:
        raise NotImplementedError("a client authenticates only in the handshake")

    def selected_alpn_protocol(self) -> str | None:
        return self.summary().alpn

    def version(self) -> str | None:
        return "TLSv1.3" if self._has_shaken_hands or self.summary().confirmed else None

    def cipher(self) -> tuple[str, str, int] | None:
        name = self.summary().cipher_suite
        return None if name is None else (name, "TLSv1.3", 128 if "AES_128" in name else 256)

    def shared_ciphers(self) -> None:
        return None

    def compression(self) -> None:
        return None

    def client_sigalg(self) -> str | None:
        return self.summary().client_auth

    def server_sigalg(self) -> str | None:
        return self.summary().server_auth

    @property
    def server_side(self) -> bool:
        return self._context._is_server

    @property
    def session_reused(self) -> bool:
        return self.mode() == "resumed"

    @property
    def session(self) -> None:
        return None

    @property
    def context(self) -> SSLContext:
        return self._context

    def _ignores_truncation(self) -> bool:
        return bool(self._context.options & ssl.OP_IGNORE_UNEXPECTED_EOF)

    def _wait(self, goal: Goal, room: int = 0) -> None:
        """Moves bytes until `goal` is reached. `room` is how much data is about to be taken."""
        raise NotImplementedError


class SocketEngine(Engine):
    """A connection on a socket, which owns it."""

    _has_written = _has_read = False

    def attach(self, context: SSLContext, hostname: str | None, sock: ssl.SSLSocket) -> None:
        self._context, self.server_hostname, self._socket = context, hostname, weakref.ref(sock)

    def write(self, data: ReadableBuffer) -> int:
        if not self._has_shaken_hands:
            self.do_handshake()
        sock = self._open_socket()
        self._has_written = True
        return self._write_on((sock.fileno(), sock.gettimeout()), data)

    def finish(self, socket: tuple[int, float], unless_forked: bool) -> None:
        """Sends `close_notify`. A side that only wrote then takes the peer's Finished and ticket.

        If those met a closed socket, the system would reset it, and drop what is still to be sent.
        """
        if self._close_on(socket, unless_forked) and self._has_written and not self._has_read:
            expects_ticket = not (self.server_side or self._context.options & ssl.OP_NO_TICKET)
            self._wait_on(socket, Goal.DATA if expects_ticket else Goal.CONFIRMED, 0)

    def _wait(self, goal: Goal, room: int = 0) -> None:
        sock = self._open_socket()
        self._has_read |= goal is Goal.DATA
        self._wait_on((sock.fileno(), sock.gettimeout()), goal, room)

    def _ignores_truncation(self) -> bool:
        sock: Any = self._socket()
        return sock.suppress_ragged_eofs or super()._ignores_truncation()

    def _open_socket(self) -> ssl.SSLSocket:
        if (sock := self._socket()) is None:
            raise ValueError("the socket is gone")
        return sock


class MemoryEngine(Engine):
    """A connection between two memory buffers, which its caller fills and empties."""

    has_closed = False

    def attach(
        self,
        context: SSLContext,
        hostname: str | None,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
    ) -> None:
        self._context, self.server_hostname = context, hostname
        self._incoming, self._outgoing = incoming, outgoing

    def write(self, data: ReadableBuffer) -> int:
        """Takes all of it: anyio does not look at the count."""
        if not self._has_shaken_hands:
            self.do_handshake()
        view, done = memoryview(data).cast("B"), 0
        while done < len(view):
            done += self._encrypt(view[done:])
            self._flush()
        return done

    def shutdown(self) -> None:
        self.has_closed = True
        super().shutdown()

    def _wait(self, goal: Goal, room: int = 0) -> None:
        self._flush()
        while not self._has_reached(goal):
            if not (self._incoming.pending or self._incoming.eof):
                raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "the peer has yet to send more")
            self._receive(self._incoming.read(_READ_SIZE))
            self._flush()

    def _flush(self) -> None:
        if output := self._take_output():
            self._outgoing.write(output)


def _describe(certificate: bytes) -> dict[str, Any]:
    """A certificate in the shape that `ssl` gives."""
    fields = certificate_fields(certificate)
    if fields is None:
        return {}

    def name(parts: list[list[tuple[str, str]]]) -> tuple[tuple[tuple[str, str], ...], ...]:
        return tuple(tuple((_ATTRIBUTES.get(oid, oid), text) for oid, text in p) for p in parts)

    def date(seconds: int) -> str:
        return time.asctime(time.gmtime(seconds))[len("Mon ") :] + " GMT"

    return {
        "subject": name(fields["subject"]),
        "issuer": name(fields["issuer"]),
        "version": 3,
        "serialNumber": fields["serial"],
        "notBefore": date(fields["not_before"]),
        "notAfter": date(fields["not_after"]),
        "subjectAltName": tuple(fields["names"]),
    }
