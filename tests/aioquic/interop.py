"""Signed mode against aioquic, in both directions: echo streams, and HTTP/3.

Usage: interop.py TARGET/debug, where `cargo test --workspace` has built the programs.
"""

import asyncio
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, chdir
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import Any

from aioquic.asyncio.client import connect
from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.h3.connection import H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.events import QuicEvent
from aioquic.tls import CipherSuite, SessionTicket

PATIENCE = 300
BUILT = Path(sys.argv[1]).resolve()
PROGRAMS = {
    "kemtls": BUILT / "kemtls-under-test",
    "ca-tool": BUILT / "ca-tool-under-test",
    "h3_client": BUILT / "examples/h3_client",
    "h3_server": BUILT / "examples/h3_server",
}
QUIC = "--quic --handshake-timeout 80 --report report.json"
# Many packets, so that quinn updates its keys on the way.
DATA = bytes(range(256)) * 6000


@dataclass
class Case:
    algorithm: str
    suite: CipherSuite
    retry: bool


CASES = [
    Case("ECDSA-P256", CipherSuite.TLS_AES_128_GCM_SHA256, retry=False),
    Case("Ed25519", CipherSuite.TLS_CHACHA20_POLY1305_SHA256, retry=True),
    Case("RSA-2048", CipherSuite.TLS_AES_256_GCM_SHA384, retry=False),
]


async def start(line: str) -> asyncio.subprocess.Process:
    name, *arguments = line.split()
    return await asyncio.create_subprocess_exec(
        PROGRAMS[name], *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )


async def run(line: str, data: bytes = b"") -> bytes:
    process = await start(line)
    output, errors = await process.communicate(data)
    assert process.returncode == 0, f"{line}: {errors.decode()}"
    return output


@asynccontextmanager
async def our_server(line: str) -> AsyncIterator[int]:
    process = await start(line)
    try:
        assert process.stderr
        said = await process.stderr.readline()
        assert said.startswith(b"listening on "), said
        yield int(said.rsplit(b":", 1)[1])
    finally:
        process.terminate()
        await process.communicate()


@asynccontextmanager
async def their_server(make: Callable[[], QuicServer]) -> AsyncIterator[int]:
    loop = asyncio.get_running_loop()
    transport, server = await loop.create_datagram_endpoint(make, ("127.0.0.1", 0))
    try:
        yield transport.get_extra_info("sockname")[1]
    finally:
        server.close()


def configuration(case: Case, side: str, alpn: str) -> QuicConfiguration:
    config = QuicConfiguration(
        is_client=side == "client", alpn_protocols=[alpn], cipher_suites=[case.suite]
    )
    config.load_verify_locations("ca/root.pem")
    config.load_cert_chain(Path(f"{side}.pem"), Path(f"{side}.key"))
    return config


def take_reports(case: Case) -> list[tuple[str, bool, bool]]:
    """Of each handshake: its mode, and whether it had a client certificate and 0-RTT."""
    path = Path("report.json")
    reports = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    for report in reports:
        assert report["error"] is None, report
        assert report["group"] == "X25519MLKEM768", report
        assert report["cipher_suite"] == case.suite.name, report
        assert report["server_auth"] == case.algorithm, report
    return [(r["mode"], r["client_authenticated"], r["early_data"]) for r in reports]


async def their_client_gets_an_echo(case: Case) -> None:
    flags = "--cert server.pem --key server.key --client-ca ca/root.pem --early-data"
    if case.retry:
        flags += " --max-connections-per-address 9"
    config = configuration(case, "client", "kemtls-echo")
    tickets: list[SessionTicket] = []
    async with our_server(f"kemtls server --listen 0 {QUIC} {flags}") as port:
        # The server takes no 0-RTT data in its first second.
        await asyncio.sleep(1.1)
        for is_early in [False, True]:
            async with connect(
                "127.0.0.1",
                port,
                configuration=config,
                session_ticket_handler=tickets.append,
                wait_connected=not is_early,
            ) as client:
                for data in [b"hello", DATA]:
                    reader, writer = await client.create_stream()
                    writer.write(data)
                    writer.write_eof()
                    assert await reader.read() == data
                    await client.ping()
                client.request_key_update()
                await client.ping()
            config.session_ticket = tickets[-1]
    assert take_reports(case) == [("tls13", True, False), ("resumed", True, True)]


async def our_client_gets_an_echo(case: Case) -> None:
    tickets: dict[bytes, SessionTicket] = {}
    echoes: list[asyncio.Task[None]] = []

    async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.write_eof()

    def make() -> QuicServer:
        return QuicServer(
            configuration=configuration(case, "server", "kemtls-echo"),
            session_ticket_fetcher=lambda name: tickets.pop(name, None),
            session_ticket_handler=lambda new: tickets.update({new.ticket: new}),
            stream_handler=lambda *ends: echoes.append(
                asyncio.create_task(echo(*ends))
            ),
            retry=case.retry,
        )

    Path("request").write_bytes(b"early ")
    flags = "--cacert ca/root.pem --auth any --session session --early-data request"
    async with their_server(make) as port:
        for _ in range(2):
            line = f"kemtls client localhost:{port} {QUIC} {flags}"
            assert await run(line, DATA) == b"early " + DATA
    assert take_reports(case) == [("tls13", False, False), ("resumed", False, True)]


class Http3(QuicConnectionProtocol):
    """Answers each request, and keeps the body of a response."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.http = H3Connection(self.quic_connection)
        self.body = b""
        self.has_ended = asyncio.Event()

    def quic_event_received(self, event: QuicEvent) -> None:
        for each in self.http.handle_event(event):
            if isinstance(each, DataReceived):
                self.body += each.data
                if each.stream_ended:
                    self.has_ended.set()
            elif isinstance(each, HeadersReceived) and (
                path := dict(each.headers).get(b":path")
            ):
                self.http.send_headers(each.stream_id, [(b":status", b"200")])
                self.http.send_data(each.stream_id, path, end_stream=True)


async def http3_works_both_ways(case: Case) -> None:
    async with (
        our_server("h3_server 127.0.0.1:0 server.pem server.key") as port,
        connect(
            "127.0.0.1",
            port,
            configuration=configuration(case, "client", "h3"),
            create_protocol=Http3,
        ) as client,
    ):
        assert isinstance(client, Http3)
        headers = [
            (b":method", b"GET"),
            (b":scheme", b"https"),
            (b":authority", b"localhost"),
            (b":path", b"/ours"),
        ]
        stream = client.quic_connection.get_next_available_stream_id()
        client.http.send_headers(stream, headers, end_stream=True)
        client.transmit()
        await client.has_ended.wait()
        assert client.body == b"you asked for /ours by tls13\n"

    def make() -> QuicServer:
        config = configuration(case, "server", "h3")
        return QuicServer(configuration=config, create_protocol=Http3)

    async with their_server(make) as port:
        body = await run(f"h3_client https://localhost:{port}/theirs ca/root.pem")
        assert body == b"/theirs"


async def main() -> None:
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            await run(f"ca-tool init --dir ca --alg {case.algorithm}")
            for side in ["server", "client"]:
                flags = f"--out {side} --profile {side} --alg {case.algorithm}"
                await run(f"ca-tool issue --dir ca {flags} localhost 127.0.0.1")
            for check in [
                their_client_gets_an_echo,
                our_client_gets_an_echo,
                http3_works_both_ways,
            ]:
                await check(case)
                print(f"aioquic, {case.algorithm}: {check.__name__}")


asyncio.run(asyncio.wait_for(main(), PATIENCE))
