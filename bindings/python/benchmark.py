"""Compares a KEMTLS client with the `ssl` module and ECDSA, against the same `kemtls server`.

Both have their default settings and a chain with one intermediate, and neither resumes. It needs a
release build of the package, and `kemtls` and `ca-tool` on the PATH. Run it with
OPENSSL_CONF=/dev/null where the system's settings give OpenSSL a slower group than its own default.
"""

import argparse
import asyncio
import atexit
import contextlib
import json
import os
import socket
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import kemtls

FILES = """
ca-tool init --dir ca
ca-tool issue --dir ca --out kem localhost
ca-tool init --dir web --alg ECDSA-P256
ca-tool issue --dir web --out ecdsa --alg ECDSA-P256 localhost
mkdir public
echo hello > public/small
"""
DOWNLOAD_SIZE = 32 << 20
BLOCK_SIZE = 64 << 10

# Makes one connection to a port, and returns how many units of work that was.
Work = Callable[[ssl.SSLContext, int], float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each client in each round")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run(["sh", "-ec", FILES], check=True, capture_output=True)
        Path("public/large").write_bytes(os.urandom(DOWNLOAD_SIZE))
        contexts = {
            "kemtls": kemtls.client_context(cacert="ca/root.pem"),
            "ssl": ssl.create_default_context(cafile="web/root.pem"),
        }
        describe(contexts)
        with server("--www", "public") as www, server() as echoing:
            print(f"\n{'':28}{'kemtls':>8}{'ssl':>8}   ratio (range)     ratio for each CPU second")
            for label, work, port in [
                ("connections/s, socket", by_socket("small"), www),
                ("connections/s, asyncio", by_asyncio("small"), www),
                ("download MB/s, socket", by_socket("large"), www),
                ("download MB/s, asyncio", by_asyncio("large"), www),
                ("echo MB/s, socket", echo, echoing),
            ]:
                compare(label, work, contexts, port, args.rounds, args.seconds)


def describe(contexts: dict[str, ssl.SSLContext]) -> None:
    """Prints what each client negotiates, as the server reports it."""
    print(f"{ssl.OPENSSL_VERSION}; medians of interleaved rounds")
    with server("--www", "public", "--report", "report") as port:
        for context in contexts.values():
            by_socket("small")(context, port)
        lines = wait_for_lines("report", len(contexts))
    for name, report in zip(contexts, map(json.loads, lines), strict=True):
        facts = [report[fact] for fact in ("mode", "group", "server_auth", "cipher_suite")]
        print(f"{name}: {', '.join(facts)}{', after a retry' * report['hello_retry']}")


def compare(
    label: str,
    work: Work,
    contexts: dict[str, ssl.SSLContext],
    port: int,
    rounds: int,
    seconds: float,
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in contexts}
    cpu_rates: dict[str, list[float]] = {name: [] for name in contexts}
    for turn in range(rounds):
        for name in sorted(contexts, reverse=turn % 2 == 1):
            started, cpu_started, done = time.perf_counter(), time.process_time(), 0.0
            while (elapsed := time.perf_counter() - started) < seconds:
                done += work(contexts[name], port)
            rates[name].append(done / elapsed)
            cpu_rates[name].append(done / (time.process_time() - cpu_started))
    ratios, cpu_ratios = (
        [ours / theirs for ours, theirs in zip(*each.values(), strict=True)]
        for each in (rates, cpu_rates)
    )
    medians = "".join(f"{statistics.median(each):8.0f}" for each in rates.values())
    ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
    print(f"{label:28}{medians}   {ratio}  {statistics.median(cpu_ratios):.2f}", flush=True)


def by_socket(file: str) -> Work:
    buffer = bytearray(BLOCK_SIZE)

    def fetch(context: ssl.SSLContext, port: int) -> float:
        with dial(context, port) as sock:
            sock.sendall(request(file))
            return units(file, sum(iter(lambda: sock.recv_into(buffer), 0)))

    return fetch


def by_asyncio(file: str) -> Work:
    async def fetch(context: ssl.SSLContext, port: int) -> float:
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", port, ssl=context, server_hostname="localhost"
        )
        writer.write(request(file))
        received = 0
        while data := await reader.read(BLOCK_SIZE):
            received += len(data)
        writer.close()
        await writer.wait_closed()
        return units(file, received)

    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return lambda context, port: loop.run_until_complete(fetch(context, port))


def echo(context: ssl.SSLContext, port: int) -> float:
    """Sends blocks, and reads each back."""
    block, count = bytearray(BLOCK_SIZE), 256
    with dial(context, port) as sock:
        for _ in range(count):
            sock.sendall(block)
            rest = memoryview(block)
            while rest:
                if not (received := sock.recv_into(rest)):
                    raise EOFError
                rest = rest[received:]
    return count * BLOCK_SIZE / 1e6


def dial(context: ssl.SSLContext, port: int) -> ssl.SSLSocket:
    sock = socket.socket()
    # As every HTTP library does.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    sock.connect(("127.0.0.1", port))
    return context.wrap_socket(sock, server_hostname="localhost")


def request(file: str) -> bytes:
    return f"GET /{file} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode()


def units(file: str, received: int) -> float:
    if received <= (DOWNLOAD_SIZE if file == "large" else 0):
        raise EOFError
    return received / 1e6 if file == "large" else 1


@contextlib.contextmanager
def server(*flags: str) -> Iterator[int]:
    command = "kemtls server --listen 127.0.0.1:0"
    command += " --cert kem.pem --key kem.key --cert ecdsa.pem --key ecdsa.key"
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*command.split(), *flags], stderr=log) as process,
    ):
        try:
            yield int(wait_for_lines(log.name, 1)[0].rsplit(":", 1)[1])
        finally:
            process.kill()


def wait_for_lines(path: str, count: int) -> list[str]:
    while (text := Path(path).read_text()).count("\n") < count:
        time.sleep(0.01)
    return text.splitlines()


if __name__ == "__main__":
    main()
