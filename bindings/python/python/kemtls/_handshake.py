"""A handshake in memory, to look at."""

from dataclasses import dataclass
from typing import Literal

from ._context import SSLContext
from ._engine import Summary
from ._native import Connection, Goal

Side = Literal["client", "server"]


@dataclass(frozen=True, kw_only=True)
class Message:
    """A handshake message, or 0-RTT data."""

    flight: int
    """Its index in `Handshake.flights`."""
    sender: Side
    name: str
    size: int
    """In bytes, with its header and without its records'."""
    key: str
    """The label of the key that protects it, such as `s hs traffic`, or `plaintext`."""
    fields: list[tuple[str, int]]
    """The keys, ciphertexts and signatures in it, with their sizes."""


@dataclass(frozen=True, kw_only=True)
class Handshake:
    """What `handshake` saw."""

    messages: list[Message]
    flights: list[bytes]
    """The bytes on the wire. The client sends those with an even index."""
    client: Summary
    server: Summary


def handshake(
    client: SSLContext,
    server: SSLContext,
    server_hostname: str = "localhost",
    *,
    early_data: bytes = b"",
) -> Handshake:
    """Runs one handshake between two contexts, or raises the error of the side that fails first.

    The client learns keys and keeps sessions from it as from any other.
    """
    if client._is_server or not server._is_server:
        raise ValueError("give a client's context, and then a server's")
    ends: dict[Side, Connection] = {
        "client": Connection(client._config, server_hostname, early_data, True),
        "server": Connection(server._config, "", b"", True),
    }
    messages: list[Message] = []
    flights: list[bytes] = []
    sender: Side = "client"
    while flight := ends[sender]._take_output():
        sent = ends[sender]._take_messages()
        messages += [Message(flight=len(flights), sender=sender, **each) for each in sent]
        flights.append(flight)
        sender = "server" if sender == "client" else "client"
        ends[sender]._receive(flight)
        # This raises a failure, also one that follows the peer's Finished.
        ends[sender]._take_early_data()
        ends[sender]._has_reached(Goal.DATA)
    return Handshake(
        messages=messages,
        flights=flights,
        client=Summary(**ends["client"]._summary()),
        server=Summary(**ends["server"]._summary()),
    )
