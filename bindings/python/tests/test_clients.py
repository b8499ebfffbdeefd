"""Each client library against `kemtls server --www`."""

import asyncio
import contextlib
import gzip
import http.client
import json
import socket
import ssl
import struct
import threading
import time

import aiohttp
import httpx
import pytest
import requests
import urllib3
from urllib3.util.ssltransport import SSLTransport

import kemtls
import kemtls.requests
from support import BODY, background, command_server, cut, one_connection, own, read_all, relay

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def by_httpx(context, port):
    return httpx.get(f"https://localhost:{port}/", verify=context, timeout=None).content


def by_httpx_async(context, port):
    async def fetch():
        async with httpx.AsyncClient(verify=context, timeout=None) as client:
            return (await client.get(f"https://localhost:{port}/")).content

    return asyncio.run(fetch())


def by_requests(context, port, **options):
    with requests.Session() as session:
        session.mount("https://", kemtls.requests.Adapter(context))
        return session.get(f"https://localhost:{port}/", **options).content


def by_urllib3(context, port):
    with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
        return pool.request("GET", f"https://localhost:{port}/").data


def by_aiohttp(context, port):
    async def fetch():
        url = f"https://localhost:{port}/"
        async with aiohttp.ClientSession() as session, session.get(url, ssl=context) as response:
            return await response.read()

    return asyncio.run(fetch())


def by_http_client(context, port):
    with contextlib.closing(http.client.HTTPSConnection("localhost", port, context=context)) as it:
        it.request("GET", "/")
        return it.getresponse().read()


def by_asyncio(context, port):
    async def fetch():
        reader, writer = await asyncio.open_connection("localhost", port, ssl=context)
        with contextlib.closing(writer):
            writer.write(REQUEST)
            return (await reader.read()).split(b"\r\n\r\n", 1)[1]

    return asyncio.run(fetch())


def by_socket(context, port):
    plain = socket.create_connection(("localhost", port))
    with context.wrap_socket(plain, server_hostname="localhost") as sock:
        sock.sendall(REQUEST)
        return read_all(sock).split(b"\r\n\r\n", 1)[1]


# With what each raises for a refused certificate, and for a truncated stream.
ERRORS = {
    by_httpx: (httpx.ConnectError, httpx.ReadError),
    by_httpx_async: (httpx.ConnectError, httpx.ReadError),
    by_requests: (requests.exceptions.SSLError, requests.RequestException),
    by_urllib3: (urllib3.exceptions.SSLError, urllib3.exceptions.SSLError),
    by_aiohttp: (aiohttp.ClientConnectorCertificateError, aiohttp.ClientPayloadError),
    by_http_client: (ssl.SSLCertVerificationError, ssl.SSLEOFError),
    by_asyncio: (ssl.SSLCertVerificationError, ssl.SSLEOFError),
    by_socket: (ssl.SSLCertVerificationError, ssl.SSLEOFError),
}
each_client = pytest.mark.parametrize("fetch", ERRORS)


def www(name, flags=""):
    return command_server(f"--www public --cert {name}.pem --key {name}.key {flags}")


@pytest.fixture(scope="module")
def port():
    with www("server") as port:
        yield port


def reports(path, count):
    while not path.exists() or path.read_text().count("\n") < count:
        time.sleep(0.01)
    return [json.loads(line) for line in path.read_text().splitlines()]


@each_client
@pytest.mark.parametrize("is_mutual", [False, True])
def test_fetches_in_every_mode(fetch, is_mutual, tmp_path):
    log = tmp_path / "report"
    flags = f"--cert signer.pem --key signer.key --report {log}"
    trust = {"cacert": "ca/root.pem"}
    cases = [
        (trust, ["kemtls", "kemtls"]),
        ({**trust, "write_early": True}, ["kemtls"]),
        ({"pin": "server.pub"}, ["kemtls-pdk"]),
        ({**trust, "server_key": "server.pem"}, ["kemtls-pdk"]),
        ({**trust, "key_cache": tmp_path / "keys"}, ["kemtls", "kemtls-pdk"]),
        ({**trust, "key_cache": tmp_path / "keys"}, ["kemtls-pdk"]),
        ({**trust, "key_cache": True}, ["kemtls", "kemtls-pdk"]),
        ({**trust, "resume": True}, ["kemtls", "resumed"]),
    ]
    if is_mutual:
        flags += " --client-ca ca/root.pem"
        cases = [({**settings, **own("alice")}, modes) for settings, modes in cases]
    else:
        cases.append(({**trust, "auth": "signature"}, ["tls13"]))
        cases.append(
            ({**trust, "auth": "signature", "cached_info": "signer.pem"}, ["tls13-cached"])
        )
    expected = []
    with www("server", flags) as port:
        for settings, modes in cases:
            context = kemtls.client_context(**settings)
            for mode in modes:
                assert fetch(context, port) == BODY
                expected.append((mode, ["alice@example.org"] if is_mutual else []))
        assert [(it["mode"], it["peer_names"]) for it in reports(log, len(expected))] == expected


@each_client
@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("server", {"cacert": "web/root.pem"}, "unknown issuer"),
        ("elsewhere", {"cacert": "ca/root.pem"}, "elsewhere.example"),
        ("revoked", {"cacert": "ca/root.pem", "crl": "ca.crl"}, "revoked"),
        ("server", {"pin": "bare.pub"}, "not the pinned one"),
    ],
    ids=["unknown CA", "wrong name", "revoked", "wrong pin"],
)
def test_refuses_the_server(fetch, name, settings, words):
    with www(name) as port, pytest.raises(ERRORS[fetch][0], match=words):
        fetch(kemtls.client_context(**settings), port)


@each_client
def test_a_download_that_is_cut_on_the_way_raises(fetch, client, port):
    def cutter(near):
        with socket.create_connection(("127.0.0.1", port)) as far:
            upstream = background(relay, near, far)
            relay(far, near, 100_000)
            upstream.result()

    with one_connection(cutter) as cut_port, pytest.raises(ERRORS[fetch][1]):
        fetch(client, cut_port)


@each_client
@pytest.mark.parametrize("is_cut", [False, True])
def test_only_close_notify_ends_a_body_without_a_length(fetch, is_cut, client, server):
    def answer(plain):
        with server.wrap_socket(plain, server_side=True) as sock:
            sock.recv(4096)
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + BODY)
            cut(sock) if is_cut else sock.shutdown(socket.SHUT_WR)

    with one_connection(answer) as port:
        if is_cut:
            with pytest.raises(ERRORS[fetch][1]):
                fetch(client, port)
        else:
            assert fetch(client, port) == BODY


@pytest.mark.parametrize("end", ["reset", "damaged record"])
def test_aiohttp_takes_no_failure_for_the_end_of_a_body(end, client, server):
    async def fetch(port):
        url = f"https://localhost:{port}/"
        async with aiohttp.ClientSession() as session, session.get(url, ssl=client) as response:
            has_begun.set()
            await response.read()

    def answer(plain):
        sock = server.wrap_socket(plain, server_side=True)
        sock.recv(4096)
        sock.sendall(b"HTTP/1.0 200 OK\r\n\r\npart")
        has_begun.wait()
        with socket.socket(fileno=sock.detach()) as bare:
            if end == "reset":
                bare.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                bare.sendall(b"\x17\x03\x03\x00\x20" + bytes(32))

    has_begun = threading.Event()
    with one_connection(answer) as port, pytest.raises(aiohttp.ClientPayloadError):
        asyncio.run(fetch(port))


def test_what_urllib3_uses_behind_an_https_proxy_reports_truncation(client, server):
    def answer(plain):
        with server.wrap_socket(plain, server_side=True) as sock:
            sock.sendall(b"part")
            cut(sock)

    with one_connection(answer) as port, socket.create_connection(("127.0.0.1", port)) as outer:
        inner = SSLTransport(outer, client, "localhost")
        assert inner.recv(4) == b"part"
        with pytest.raises(kemtls.TruncatedError):
            inner.recv(1)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("fetch", [by_httpx, by_httpx_async, by_requests, by_aiohttp])
def test_a_whole_body_needs_no_close_notify(fetch, is_compressed, client, server):
    # A reader pauses on either, so the stream ends before it has taken all.
    body = bytes(8 << 20) if is_compressed else 4 * BODY
    coding, sent = (b"gzip", gzip.compress(body)) if is_compressed else (b"identity", body)

    def answer(plain):
        with server.wrap_socket(plain, server_side=True) as sock:
            sock.recv(4096)
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n" % coding)
            sock.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(sent), sent))
            cut(sock)

    with one_connection(answer) as port:
        assert fetch(client, port) == body


@each_client
def test_never_falls_back_to_signatures(fetch, tmp_path):
    context = kemtls.client_context(cacert="web/root.pem")
    errors = (OSError, httpx.ConnectError, urllib3.exceptions.SSLError)
    with www("ecdsa") as port, pytest.raises(errors, match="handshake_failure"):
        fetch(context, port)


def test_httpx_speaks_http2_and_tells_the_connection(client, port):
    with httpx.Client(verify=client, http2=True, timeout=None) as session:
        response = session.get(f"https://localhost:{port}/")
        connection = response.extensions["network_stream"].get_extra_info("ssl_object")
    assert (response.http_version, response.content) == ("HTTP/2", BODY)
    assert (connection.mode(), connection.group()) == ("kemtls", "X25519MLKEM768")
    assert connection.peer().names == ["localhost", "127.0.0.1"]


class UsualAdapter(requests.adapters.HTTPAdapter):
    def __init__(self, context):
        self.context = context
        super().__init__()

    def init_poolmanager(self, *args, **kwargs):
        super().init_poolmanager(*args, ssl_context=self.context, **kwargs)


@pytest.mark.parametrize("adapter", [UsualAdapter, kemtls.requests.Adapter])
@pytest.mark.parametrize("source", ["certifi", "environment"])
def test_the_bundle_of_requests_adds_no_trust(adapter, source, port, monkeypatch, caplog):
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    if source == "environment":
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "./ca/root.pem")
    else:
        for module in requests.utils, requests.adapters:
            monkeypatch.setattr(module, "DEFAULT_CA_BUNDLE_PATH", "./ca/root.pem")

    def fetch(**trust):
        with requests.Session() as session:
            session.mount("https://", adapter(kemtls.client_context(**trust)))
            return session.get(f"https://localhost:{port}/").content

    with pytest.raises(requests.exceptions.SSLError, match="unknown issuer"):
        fetch(cacert="web/root.pem")
    assert ("are not trusted" in caplog.text) == (adapter is UsualAdapter)
    assert fetch(pin="server.pub") == BODY


@pytest.mark.parametrize(
    "options", [{"verify": False}, {"verify": "web/root.pem"}, {"cert": ("alice.pem", "alice.key")}]
)
def test_requests_cannot_change_the_context(options, client, port):
    with pytest.raises(ValueError, match="KEMTLS context"):
        by_requests(client, port, **options)
    assert by_requests(client, port, verify="ca/root.pem") == BODY


def test_requests_keeps_the_context_through_a_proxy(client, port):
    def proxy(near):
        with near.makefile("rb") as lines:
            while lines.readline().strip():
                pass
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", port)) as far:
            upstream = background(relay, near, far)
            relay(far, near)
            upstream.result()

    with one_connection(proxy) as proxy_port:
        proxies = {"https": f"http://127.0.0.1:{proxy_port}"}
        assert by_requests(client, port, proxies=proxies) == BODY
