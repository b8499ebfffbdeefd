"""Servers and peers for the tests."""

import contextlib
import random
import socket
import subprocess
import threading
from concurrent.futures import Future

BODY = random.Random(1).randbytes(300_000)


def own(name):
    return {"cert": f"{name}.pem", "key": f"{name}.key"}


@contextlib.contextmanager
def command_server(flags):
    """Runs `kemtls server`, and gives its port."""
    command = ["kemtls", "server", "--listen", "127.0.0.1:0", *flags.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = background(lambda: None)
        try:
            line = next(line for line in process.stderr if line.startswith("listening on"))
            log = background(process.stderr.read)
            yield int(line.rsplit(":", 1)[1])
        finally:
            process.kill()
            log.result()


def background(function, *args, **kwargs):
    """Calls `function` on a thread that cannot hold up the exit."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextlib.contextmanager
def one_connection(handle):
    """Gives the port of a server that passes one plain socket to `handle`."""

    def serve():
        with listener.accept()[0] as sock:
            handle(sock)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        served = background(serve)
        yield listener.getsockname()[1]
        served.result()


def tcp_pair():
    """Two ends with small buffers, which a test can fill."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.socket()
        for sock in near, listener:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 << 10)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        near.connect(listener.getsockname())
        return near, listener.accept()[0]


def connect(client, server, **options):
    """Both ends of a connection, after its handshake."""
    near, far = tcp_pair()
    accepted = background(server.wrap_socket, far, server_side=True)
    return client.wrap_socket(near, server_hostname="localhost", **options), accepted.result()


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


def cut(sock):
    """Ends the stream without close_notify."""
    socket.socket.shutdown(sock, socket.SHUT_WR)


def relay(source, target, limit=float("inf")):
    """Copies at most `limit` bytes, and ends the target's stream."""
    with contextlib.suppress(OSError):
        while limit and (data := source.recv(min(limit, 1 << 16))):
            target.sendall(data)
            limit -= len(data)
        target.shutdown(socket.SHUT_WR)
