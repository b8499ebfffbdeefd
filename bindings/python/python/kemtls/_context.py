"""The context. `ssl` makes every connection through `_wrap_socket` or `_wrap_bio`."""

import logging
import os
import socket
import ssl
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, cast

from . import _asyncio
from ._engine import MemoryEngine, SocketEngine
from ._native import Config
from ._wrappers import SSLObject, SSLSocket

_ADVICE = "the settings are arguments of kemtls.client_context and kemtls.server_context"

# The options that we honour, or that forbid only what never happens here.
_FREE_OPTIONS = (
    ssl.OP_NO_SSLv3
    | ssl.OP_NO_TLSv1
    | ssl.OP_NO_TLSv1_1
    | ssl.OP_NO_TLSv1_2
    | ssl.OP_NO_COMPRESSION
    | ssl.OP_NO_RENEGOTIATION
    | ssl.OP_IGNORE_UNEXPECTED_EOF
)


class _EarlyData(NamedTuple):
    """Stands in for a session, which `ssl` carries to the start of the connection."""

    data: bytes


class SSLContext(ssl.SSLContext):
    """What `client_context` and `server_context` return. Threads may share it.

    The OpenSSL context beneath it only holds the attributes. It has no root and no key.
    """

    sslsocket_class = SSLSocket
    sslobject_class = SSLObject
    _is_settled = False

    def __init__(
        self,
        protocol: int,
        config: Config,
        *,
        roots: list[str],
        has_crls: bool,
        verify_mode: ssl.VerifyMode,
        tickets: bool,
        write_early: bool,
    ) -> None:
        self._config = config
        self._by_alpn: dict[tuple[str, ...], Config] = {(): config}
        self._roots = {os.path.realpath(path) for path in roots}
        self._is_server = protocol == ssl.PROTOCOL_TLS_SERVER
        self._write_early = write_early
        self._has_warned_of_bundle = False

        self.verify_mode = verify_mode
        self.verify_flags = ssl.VERIFY_CRL_CHECK_CHAIN if has_crls else ssl.VERIFY_DEFAULT
        self.minimum_version = ssl.TLSVersion.TLSv1_3
        self.hostname_checks_common_name = False
        self.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        if not tickets:
            self.options |= ssl.OP_NO_TICKET
        if self._is_server:
            self.num_tickets = int(tickets)
        self._is_settled = True

    def wrap_socket(
        self,
        sock: socket.socket,
        server_side: bool = False,
        do_handshake_on_connect: bool = True,
        suppress_ragged_eofs: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
        *,
        early_data: bytes = b"",
    ) -> SSLSocket:
        """As in `ssl`, but by default a truncated stream raises.

        `early_data` goes in the first flight if there is a stored key, and can be replayed.
        """
        if isinstance(sock, ssl.SSLSocket):
            raise ValueError("that would bypass the socket's own TLS; use wrap_bio")
        wrapped = super().wrap_socket(
            sock,
            server_side,
            do_handshake_on_connect,
            suppress_ragged_eofs,
            server_hostname,
            self._carry(session, early_data),
        )
        return cast(SSLSocket, wrapped)

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
        *,
        early_data: bytes = b"",
    ) -> SSLObject:
        """As in `ssl`. For `early_data`, see `wrap_socket`."""
        carried = self._carry(session, early_data)
        wrapped = super().wrap_bio(incoming, outgoing, server_side, server_hostname, carried)
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__") == "asyncio.sslproto":
            _asyncio.watch(caller.f_locals["self"], cast(Any, wrapped)._sslobj)
        return cast(SSLObject, wrapped)

    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        # HTTP libraries call this before every connection.
        protocols = tuple(alpn_protocols)
        if protocols not in self._by_alpn:
            self._by_alpn[protocols] = self._config.with_alpn(protocols)
        self._config = self._by_alpn[protocols]

    def load_verify_locations(
        self, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        """Never adds a root. It raises, unless the file is ours or the default of requests."""
        if cafile is not None and capath is None and cadata is None:
            if os.path.realpath(os.fsdecode(cafile)) in self._roots:
                return
            if is_default_of_requests(cafile):
                if not self._has_warned_of_bundle:
                    self._has_warned_of_bundle = True
                    text = "the roots in %r are not trusted; kemtls.requests.Adapter passes none"
                    logging.getLogger("kemtls").warning(text, cafile)
                return
        raise ValueError("roots cannot be added to a KEMTLS context; give cacert or client_ca")

    def __setattr__(self, name: str, value: Any) -> None:
        if not (self._is_settled and hasattr(ssl.SSLContext, name)):
            return super().__setattr__(name, value)
        if name == "options" and not (value ^ self.options) & ~int(_FREE_OPTIONS):
            return super().__setattr__(name, value)
        holds_already = (
            value == getattr(self, name)
            or (name == "minimum_version" and value in list(ssl.TLSVersion))
            or (name == "maximum_version" and value == ssl.TLSVersion.TLSv1_3)
        )
        if not holds_already:
            raise ValueError(f"a KEMTLS context cannot have {name} = {value!r}; {_ADVICE}")

    def _carry(self, session: ssl.SSLSession | None, early_data: bytes) -> Any:
        if session is not None:
            raise ValueError("a KEMTLS context keeps its own sessions; give it resume=True")
        if early_data and self._is_server:
            raise ValueError("only a client sends early_data")
        return _EarlyData(bytes(early_data)) if early_data else None

    def _start(
        self, server_side: bool, server_hostname: str | None, session: Any
    ) -> tuple[Config, str, bytes, bool]:
        if bool(server_side) != self._is_server:
            needed = "server" if server_side else "client"
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, f"a {needed} needs a kemtls.{needed}_context")
        if not (server_side or server_hostname):
            raise ValueError("a client needs server_hostname")
        early_data = b"" if session is None else session.data
        return self._config, server_hostname or "", early_data, False

    def _wrap_socket(
        self,
        sock: SSLSocket,
        server_side: bool,
        server_hostname: str | None = None,
        *,
        owner: object = None,
        session: object = None,
    ) -> SocketEngine:
        engine = SocketEngine(*self._start(server_side, server_hostname, session))
        engine.attach(self, server_hostname, sock)
        sock._engine = engine
        # Or the first data would wait for the delayed acknowledgement of our Finished.
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return engine

    def _wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool,
        server_hostname: str | None = None,
        *,
        owner: object = None,
        session: object = None,
    ) -> MemoryEngine:
        engine = MemoryEngine(*self._start(server_side, server_hostname, session))
        engine.attach(self, server_hostname, incoming, outgoing)
        return engine


def is_default_of_requests(bundle: object) -> bool:
    """Whether requests passes this bundle on although its caller has named none."""
    defaults = (
        getattr(sys.modules.get("requests.utils"), "DEFAULT_CA_BUNDLE_PATH", None),
        os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"),
    )
    return "requests" in sys.modules and bundle is not None and bundle in defaults


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise ValueError(f"a KEMTLS context has no {name}; {_ADVICE}")

    return refuse


# Any other method would act on the OpenSSL context, also one that a later Python adds.
for _name in dir(ssl.SSLContext):
    _is_inherited = not _name.startswith("_") and _name not in vars(SSLContext)
    if _is_inherited and callable(getattr(ssl.SSLContext, _name)):
        setattr(SSLContext, _name, _refusal(_name))
