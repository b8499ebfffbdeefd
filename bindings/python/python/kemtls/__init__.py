"""KEMTLS as an `ssl.SSLContext`. The protocol is a draft, and this code is unaudited.

context = kemtls.client_context(cacert="ca/root.pem")
httpx.get("https://localhost:4433/", verify=context)
"""

from ._arguments import client_context, server_context
from ._context import SSLContext
from ._engine import Peer, Summary
from ._errors import TruncatedError
from ._handshake import Handshake, Message, handshake
from ._native import AuthKem, AuthKey, Group, KeyShare, __version__
from ._wrappers import SSLObject, SSLSocket

__all__ = [
    "AuthKem",
    "AuthKey",
    "Group",
    "Handshake",
    "KeyShare",
    "Message",
    "Peer",
    "SSLContext",
    "SSLObject",
    "SSLSocket",
    "Summary",
    "TruncatedError",
    "__version__",
    "client_context",
    "handshake",
    "server_context",
]
