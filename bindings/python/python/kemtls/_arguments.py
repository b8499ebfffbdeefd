"""Contexts from keyword arguments, which have the names of the `kemtls` command's flags."""

import os
import re
import ssl
from collections.abc import Iterable
from typing import Literal, TypedDict, Unpack

from ._context import SSLContext
from ._native import Config

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Names = str | Iterable[str]


class Shared(TypedDict, total=False):
    """The arguments that both sides take."""

    cert: Paths | None
    key: Paths | None
    password: str | bytes | None
    crl: Paths | None
    intermediates: Paths | None
    groups: Names | None
    ciphersuites: Names | None
    auth_algs: Names | None
    cert_algs: Names | None
    dialect: Literal["draft", "rustls-authkem"]
    keylogfile: Path | None
    write_early: bool


def client_context(
    *,
    cacert: Paths | None = None,
    pin: Path | None = None,
    server_key: Path | None = None,
    key_cache: Path | bool | None = None,
    auth: Literal["kem", "signature", "any"] = "kem",
    cached_info: Path | None = None,
    resume: bool = False,
    small_hello: bool = False,
    **shared: Unpack[Shared],
) -> SSLContext:
    """A client that trusts the roots in `cacert`, or only the key in `pin`.

    `cert` and `key` are its own chain and key, and `crl` revokes servers. `key_cache` is a
    directory in which to learn servers' keys, or True to learn them in memory.
    """
    settings = _settle(shared, "cacert", roots := _paths(cacert))
    if not roots and pin is None:
        raise ValueError("give cacert or pin, to verify the server by")
    if pin is not None and (server_key is not None or settings["crl"]):
        raise ValueError("pin goes with neither crl nor server_key")
    if cached_info is not None and auth == "kem":
        raise ValueError("cached_info is for servers that sign; add auth='signature' or 'any'")
    config = Config.client(
        settings,
        {
            "pin": pin,
            "server_key": server_key,
            "learns_keys": key_cache not in (None, False),
            "key_directory": None if isinstance(key_cache, bool) else key_cache,
            "auth": auth,
            "cached_info": cached_info,
            "resume": resume,
            "small_hello": small_hello,
        },
    )
    return SSLContext(
        ssl.PROTOCOL_TLS_CLIENT,
        config,
        roots=roots,
        has_crls=bool(settings["crl"]),
        verify_mode=ssl.CERT_REQUIRED,
        tickets=resume,
        write_early=shared.get("write_early", False),
    )


def server_context(
    *,
    pdk_key: Paths | None = None,
    client_ca: Paths | None = None,
    client_optional: bool = False,
    tickets: bool = True,
    early_data: bool = False,
    **shared: Unpack[Shared],
) -> SSLContext:
    """A server with the chains in `cert` and their keys in `key`, or the bare keys in `pdk_key`.

    With `client_ca` it requires a client certificate under those roots, which `crl` can revoke.
    """
    settings = _settle(shared, "client_ca", roots := _paths(client_ca))
    if client_ca is not None and not roots:
        raise ValueError("client_ca is empty; leave it out to let in every client")
    if client_optional and not roots:
        raise ValueError("client_optional needs client_ca")
    config = Config.server(
        settings,
        {
            "pdk_key": _paths(pdk_key),
            "client_optional": client_optional,
            "tickets": tickets,
            "early_data": early_data,
        },
    )
    asked = ssl.CERT_OPTIONAL if client_optional else ssl.CERT_REQUIRED
    return SSLContext(
        ssl.PROTOCOL_TLS_SERVER,
        config,
        roots=roots,
        has_crls=bool(settings["crl"]),
        verify_mode=asked if roots else ssl.CERT_NONE,
        tickets=tickets,
        write_early=shared.get("write_early", False),
    )


def _settle(shared: Shared, roots_name: str, roots: list[str]) -> dict[str, object]:
    if unknown := shared.keys() - Shared.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    crls = _paths(shared.get("crl"))
    for name in ("crl", "cert_algs"):
        if shared.get(name) and not roots:
            raise ValueError(f"{name} is for the peer's chain, and needs {roots_name}")
    if shared.get("crl") is not None and not crls:
        raise ValueError("crl is empty; leave it out to revoke nobody")
    chains = _paths(shared.get("cert"))
    keys = _paths(shared.get("key")) or chains
    if len(chains) != len(keys):
        raise ValueError("give one key for each cert, or none if each file holds both")
    password = shared.get("password")
    return {
        "credentials": list(zip(chains, keys, strict=True)),
        "password": password.encode() if isinstance(password, str) else password,
        "roots": roots,
        "crl": crls,
        "intermediates": _paths(shared.get("intermediates")),
        "groups": _names(shared.get("groups")),
        "ciphersuites": _names(shared.get("ciphersuites")),
        "auth_algs": _names(shared.get("auth_algs")),
        "cert_algs": _names(shared.get("cert_algs")),
        "dialect": shared.get("dialect", "draft"),
        "keylogfile": shared.get("keylogfile"),
    }


def _paths(given: Paths | None) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        return [os.fsdecode(given)]
    return [] if given is None else [os.fsdecode(path) for path in given]


def _names(given: Names | None) -> list[str] | None:
    if isinstance(given, str):
        return re.split(r"\s*[:,]\s*", given)
    return None if given is None else list(given)
