"""Mends two things that asyncio does to every TLS connection, for ours alone.

It never tells the connection that the stream has ended, so a truncated one would pass for whole.
And it drops the alert of a failure, so the peer would not learn the cause.
"""

import ssl
import sys
import weakref
from typing import Any

from ._engine import MemoryEngine


def watch(caller: Any, engine: MemoryEngine) -> None:
    """`caller` is asyncio's `SSLProtocol`, which has no public hook for this."""
    original, reference = caller.__class__, weakref.ref(caller)

    def fatal_error(*args: Any, **kwargs: Any) -> None:
        protocol: Any = reference()
        if protocol._transport is not None and protocol._outgoing.pending:
            protocol._transport.write(protocol._outgoing.read())
        original._fatal_error(protocol, *args, **kwargs)

    def call_eof_received() -> None:
        protocol: Any = reference()
        try:
            if not (engine._peer_has_closed() or engine.has_closed):
                protocol._incoming.write_eof()
                if engine.read(1):
                    raise ssl.SSLEOFError(ssl.SSL_ERROR_EOF, "asyncio has left data unread")
        except ssl.SSLError as error:
            original._fatal_error(protocol, error)
        else:
            original._call_eof_received(protocol)

    def connection_lost(error: BaseException | None) -> None:
        if (protocol := reference()) is not None:
            if error is not None and not engine._peer_has_closed():
                _fail_aiohttp_body(protocol._app_protocol, error)
            original.connection_lost(protocol, error)

    caller._fatal_error, caller._call_eof_received = fatal_error, call_eof_received
    caller.connection_lost = connection_lost


def _fail_aiohttp_body(handler: Any, error: BaseException) -> None:
    """aiohttp takes a body without a length for whole, however its connection was lost."""
    if type(handler).__module__ == "aiohttp.client_proto":
        body = handler._payload
        if body is not None and not body.is_eof():
            body.set_exception(sys.modules["aiohttp"].ClientPayloadError(str(error)), error)
