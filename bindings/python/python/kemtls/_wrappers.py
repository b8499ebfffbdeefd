"""The socket and the object that a context returns."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import ssl
from typing import TYPE_CHECKING, Any, NoReturn, Self

from ._engine import Engine, Peer, SocketEngine, Summary

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

# How many seconds `close` waits for room in the socket's buffer, and then for the peer.
_CLOSE_TIMEOUT = 5.0


class _Additions:
    """What a KEMTLS connection has beyond `ssl`'s."""

    def mode(self) -> str | None:
        """`kemtls`, `kemtls-pdk`, `tls13`, `tls13-cached` or `resumed`."""
        return self._started().mode()

    def group(self) -> str | None:
        """The ephemeral key exchange."""
        return self._started().group()

    def peer(self) -> Peer | None:
        """None until the peer is authenticated, and for an anonymous client."""
        return self._started().peer()

    def summary(self) -> Summary:
        """All that the handshake has settled."""
        return self._started().summary()

    def export_keying_material(self, label: bytes, length: int, context: bytes = b"") -> bytes:
        """Bytes that only the two ends share (RFC 9846 section 7.5)."""
        return self._started().export_keying_material(label, length, context)

    def confirm(self) -> None:
        """Waits until the peer is authenticated, which `write_early` leaves open."""
        self._started().confirm()

    def read_early_data(self) -> bytes:
        """The next piece of 0-RTT data, or b"" after the last. It may be anyone's replay."""
        return self._started().read_early_data()

    def get_unverified_chain(self) -> Any:
        return self._started().get_unverified_chain()

    def _started(self) -> Engine:
        raise NotImplementedError


class SSLObject(_Additions, ssl.SSLObject):
    """A connection between two `ssl.MemoryBIO`s."""

    _sslobj: Engine

    def _started(self) -> Engine:
        return self._sslobj


class SSLSocket(_Additions, ssl.SSLSocket):
    """A socket that never carries plain data.

    Its base class does after `shutdown`, `unwrap`, or a `connect` that raised.
    """

    suppress_ragged_eofs: bool
    _sslobj: SocketEngine | None
    _engine: SocketEngine | None = None
    _was_interrupted = False

    def do_handshake(self, block: bool = False) -> None:
        self._sslobj = self._started()
        super().do_handshake(block)

    def read(self, len: int = 1024, buffer: WriteableBuffer | None = None) -> Any:
        return self._started().read(len, buffer)

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        data: bytes = self._started(flags).read(buflen)
        return data

    def recv_into(self, buffer: WriteableBuffer, nbytes: int | None = None, flags: int = 0) -> int:
        count: int = self._started(flags).read(nbytes or 0, buffer)
        return count

    def write(self, data: ReadableBuffer) -> int:
        return self._started().write(data)

    def send(self, data: ReadableBuffer, flags: int = 0) -> int:
        return self._started(flags).write(data)

    def sendall(self, data: ReadableBuffer, flags: int = 0) -> None:
        engine = self._started(flags)
        sent = engine.write(data)
        while sent < memoryview(data).nbytes:
            sent += engine.write(memoryview(data).cast("B")[sent:])

    def sendfile(self, file: Any, offset: int = 0, count: int | None = None) -> int:
        sent: int = self._sendfile_use_send(file, offset, count)  # type: ignore[attr-defined]
        return sent

    def sendto(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("a KEMTLS socket takes and gives no addresses")

    recvfrom = recvfrom_into = sendto

    def unwrap(self) -> Self:
        """Exchanges `close_notify` with the peer. The socket carries nothing after that."""
        self._started().shutdown()
        return self

    def shutdown(self, how: int) -> None:
        """With SHUT_WR, sends `close_notify`, and reading goes on."""
        if how == socket.SHUT_WR and self._engine is not None:
            self._engine._close_on((self.fileno(), self.gettimeout()), False)
        elif how != socket.SHUT_WR:
            # The end that a reader is about to see is our own doing.
            self.suppress_ragged_eofs = True
        if how == socket.SHUT_RDWR:
            self._try_to_notify(unless_forked=False)
        socket.socket.shutdown(self, how)

    def detach(self) -> int:
        if self._engine is not None:
            self._engine._retire()
        return super().detach()

    def __exit__(self, *exception: object) -> None:
        # The peer must not take what was written so far for all of it.
        self._was_interrupted = exception[0] is not None
        super().__exit__(*exception)

    def _real_close(self) -> None:
        try:
            if not self._was_interrupted:
                self._try_to_notify(unless_forked=True)
        finally:
            if self._engine is not None:
                self._engine._retire()
            super()._real_close()  # type: ignore[misc]

    def _try_to_notify(self, unless_forked: bool) -> None:
        if self._engine is not None:
            timeout = self.gettimeout()
            timeout = _CLOSE_TIMEOUT if timeout is None else min(timeout, _CLOSE_TIMEOUT)
            with contextlib.suppress(OSError):
                self._engine.finish((self.fileno(), timeout), unless_forked)

    def _started(self, flags: int = 0) -> SocketEngine:
        if flags:
            raise ValueError("a KEMTLS socket takes no flags")
        if self._engine is None:
            raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
        return self._engine
