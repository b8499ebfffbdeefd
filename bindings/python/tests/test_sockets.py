"""Closing, timeouts, non-blocking calls, signals, threads and forks."""

import errno
import io
import os
import random
import select
import signal
import socket
import ssl
import sys
import threading
import time
from concurrent import futures

import pytest

import kemtls
from support import BODY, background, connect, cut, own, read_all, tcp_pair

LONG = BODY * 10
forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def ends(client, server):
    near, far = connect(client, server)
    with near, far:
        yield near, far


def raw_bytes(sock):
    """All that is left on the wire."""
    with socket.socket(fileno=sock.detach()) as plain:
        return read_all(plain)


def in_child(function):
    """Returns the bytes that `function` returns in a forked child."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, function())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return result


def test_both_ends_tell_the_connection():
    server = kemtls.server_context(**own("server"), client_ca="ca/root.pem")
    client = kemtls.client_context(cacert="ca/root.pem", groups="MLKEM1024", **own("alice"))
    server.set_alpn_protocols(["b", "c"])
    client.set_alpn_protocols(["a", "b"])
    near, far = connect(client, server)
    for end in near, far:
        assert isinstance(end, ssl.SSLSocket)
        assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert (end.mode(), end.group(), end.version()) == ("kemtls", "MLKEM1024", "TLSv1.3")
        assert end.cipher() == ("TLS_AES_128_GCM_SHA256", "TLSv1.3", 128)
        assert (end.selected_alpn_protocol(), end.session_reused) == ("b", False)
        assert (end.summary().server_name, end.peer().algorithm) == ("localhost", "ML-KEM-768")
    assert far.peer().names == ["alice@example.org"]
    assert near.get_unverified_chain()[0] == near.getpeercert(True)
    secret = near.export_keying_material(b"label", 32)
    assert secret == far.export_keying_material(b"label", 32)
    assert secret != far.export_keying_material(b"label", 32, b"context")


def test_speaks_to_openssl_and_shows_a_certificate_as_it_does():
    ours = kemtls.client_context(cacert="web/root.pem", auth="any")
    their_server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    their_server.load_cert_chain("ecdsa.pem", "ecdsa.key")
    theirs = ssl.create_default_context(cafile="web/root.pem")
    our_end, _ = connect(ours, their_server)
    their_end, _ = connect(theirs, kemtls.server_context(**own("ecdsa")))
    assert our_end.getpeercert() == their_end.getpeercert()


def test_works_over_a_unix_socket(client, server):
    near, far = socket.socketpair()
    accepted = background(server.wrap_socket, far, server_side=True)
    client.wrap_socket(near, server_hostname="localhost").sendall(b"hello")
    assert accepted.result().recv() == b"hello"


def test_an_optional_client_certificate_may_be_missing(client):
    server = kemtls.server_context(**own("server"), client_ca="ca/root.pem", client_optional=True)
    _, far = connect(client, server)
    assert (server.verify_mode, far.peer(), far.getpeercert()) == (ssl.CERT_OPTIONAL, None, None)


def test_a_refusal_has_the_attributes_of_ssl_and_reaches_the_peer(client, server):
    near, far = tcp_pair()
    accepted = background(server.wrap_socket, far, server_side=True)
    with pytest.raises(ssl.SSLCertVerificationError) as caught:
        client.wrap_socket(near, server_hostname="other.example")
    assert (caught.value.reason, caught.value.verify_code) == ("CERTIFICATE_VERIFY_FAILED", 62)
    assert "other.example" in str(caught.value) == caught.value.verify_message
    assert accepted.exception().reason == "BAD_CERTIFICATE"


@pytest.mark.parametrize(
    ("sent", "words"), [(b"GET / HTTP/1.1\r\n\r\n", "plain HTTP"), (b"", "during the handshake")]
)
def test_a_peer_without_tls_gets_named(sent, words, server):
    near, far = tcp_pair()
    near.sendall(sent)
    near.shutdown(socket.SHUT_WR)
    with pytest.raises(ssl.SSLError, match=words):
        server.wrap_socket(far, server_side=True)


def test_the_handshake_waits_for_the_server_unless_told_to_write_early(server):
    for write_early in False, True:
        client = kemtls.client_context(cacert="ca/root.pem", write_early=write_early)
        near, far = connect(client, server)
        assert near.summary().confirmed == (near.peer() is not None) == (not write_early)
        near.sendall(b"first")
        assert far.recv() == b"first"
        near.confirm()
        assert near.peer().names[0] == "localhost"


def test_early_data_is_never_read_as_ordinary_data():
    client = kemtls.client_context(pin="bare.pub")
    server = kemtls.server_context(pdk_key="bare.key", early_data=True)
    # The guard declines it for its first second.
    while not (pair := connect(client, server, early_data=b"early"))[0].summary().early_data:
        assert pair[1].read_early_data() == b""
        time.sleep(0.1)
    near, far = pair
    near.sendall(b"late")
    with pytest.raises(ssl.SSLError, match="read_early_data"):
        far.recv()
    assert [far.read_early_data(), far.read_early_data(), far.recv()] == [b"early", b"", b"late"]


def test_every_way_to_send_is_encrypted(ends):
    near, far = ends
    near.send(b"secret")
    near.write(bytearray(b"secret"))
    near.sendall(memoryview(b"secret"))
    with near.makefile("wb") as file:
        file.write(b"secret")
    with open("secret.txt", "w+b") as file:
        file.write(b"secret")
        file.seek(0)
        near.sendfile(file)
    near.shutdown(socket.SHUT_RD)
    near.send(b"secret")
    near.close()
    wire = raw_bytes(far)
    assert len(wire) > 6 * len(b"secret")
    assert b"secret" not in wire


def test_every_way_to_receive_is_decrypted(ends):
    near, far = ends
    near.sendfile(io.BytesIO(b"abcdefg\nrest"))
    near.close()
    buffer = bytearray(2)
    assert (far.recv(0), far.recv(1), far.read(1), far.pending()) == (b"", b"a", b"b", 10)
    assert (far.recv_into(buffer), buffer) == (2, b"cd")
    assert (far.recv_into(buffer, 1), buffer) == (1, b"ed")
    with far.makefile("rb") as file:
        assert list(file) == [b"fg\n", b"rest"]


@pytest.mark.parametrize(
    "call",
    [
        lambda sock: sock.dup(),
        lambda sock: sock.sendmsg([b"secret"]),
        lambda sock: sock.sendto(b"secret", sock.getpeername()),
        lambda sock: sock.send(b"secret", socket.MSG_OOB),
        lambda sock: sock.sendall(b"secret", socket.MSG_OOB),
        lambda sock: sock.send(memoryview(b"secret")[::2]),
        lambda sock: sock.send("secret"),
        lambda sock: sock.recv(1, socket.MSG_PEEK),
        lambda sock: sock.recv(-1),
        lambda sock: sock.recv_into(b"read-only"),
        lambda sock: sock.recvmsg(1),
        lambda sock: sock.recvmsg_into([bytearray(1)]),
        lambda sock: sock.recvfrom(1),
        lambda sock: sock.recvfrom_into(bytearray(1)),
        lambda sock: sock.get_channel_binding(),
        lambda sock: sock.context.wrap_socket(sock, server_hostname="localhost"),
    ],
)
def test_what_cannot_be_done_raises_and_harms_nothing(call, ends):
    near, far = ends
    with pytest.raises((ValueError, TypeError, NotImplementedError)):
        call(near)
    near.sendall(b"sound")
    assert far.recv() == b"sound"


def test_nothing_is_sent_after_unwrap(ends):
    near, far = ends
    answered = background(lambda: (far.recv(), far.unwrap()))
    assert near.unwrap() is near
    assert answered.result() == (b"", far)
    with pytest.raises(ssl.SSLError, match="has closed"):
        near.send(b"secret")
    near.close()
    assert raw_bytes(far) == b""


def test_unwrap_loses_no_data(ends):
    near, far = ends
    far.sendall(b"unread")
    with pytest.raises(ssl.SSLError, match="unread"):
        near.unwrap()
    assert (near.recv(), far.recv()) == (b"unread", b"")


def test_a_connect_that_raised_does_not_leave_a_plain_socket(client, server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sock = client.wrap_socket(socket.socket(), server_hostname="localhost")
        with pytest.raises(OSError, match=os.strerror(errno.ENOTCONN)):
            sock.send(b"secret")
        sock.setblocking(False)
        with pytest.raises(BlockingIOError):
            sock.connect(listener.getsockname())
        accepted = background(server.wrap_socket, listener.accept()[0], server_side=True)
        sock.setblocking(True)
        sock.send(b"secret")
        assert accepted.result().recv() == b"secret"


def test_half_closing_lets_the_answer_through(ends):
    near, far = ends
    near.sendall(b"question")
    near.shutdown(socket.SHUT_WR)
    assert read_all(far) == b"question"
    sent = background(lambda: (far.sendall(LONG), far.shutdown(socket.SHUT_WR)))
    assert read_all(near) == LONG
    sent.result()


@pytest.mark.parametrize("how", ["cut", "exception", "collected"])
def test_an_end_that_was_not_meant_raises_after_the_data(how, client, server):
    near, far = connect(client, server)
    near.sendall(b"part")
    if how == "cut":
        cut(near)
    elif how == "exception":
        with pytest.raises(KeyError), near:
            raise KeyError
    else:
        with pytest.warns(ResourceWarning):
            del near
    assert far.recv() == b"part"
    for _ in range(2):
        with pytest.raises(kemtls.TruncatedError, match="close_notify"):
            far.recv()


def test_truncation_is_ignored_on_request(client, server):
    near, far = connect(client, server, suppress_ragged_eofs=True)
    cut(far)
    assert (near.recv(), near.recv_into(bytearray(1))) == (b"", 0)


def test_a_write_to_a_peer_that_has_gone_raises_as_on_any_socket(ends):
    near, far = ends
    far.close()
    with pytest.raises(ConnectionError) as caught:
        near.sendall(LONG)
    assert caught.value.errno in (errno.EPIPE, errno.ECONNRESET)
    near.close()
    with pytest.raises(OSError, match=os.strerror(errno.EBADF)):
        near.send(b"secret")


def test_the_timeout_covers_a_whole_handshake(client):
    near, far = tcp_pair()

    def drip():
        far.sendall(b"\x16\x03\x03\x40\x00")
        while True:
            far.sendall(b"\0")
            time.sleep(0.05)

    background(drip)
    near.settimeout(0.3)
    with pytest.raises(TimeoutError, match="handshake"):
        client.wrap_socket(near, server_hostname="localhost")


def test_a_call_that_timed_out_can_be_repeated(ends):
    near, far = ends
    near.settimeout(0.05)
    with pytest.raises(TimeoutError, match="read"):
        near.recv()
    with pytest.raises(TimeoutError, match="write"):
        near.sendall(LONG)
    for other in b"short", LONG[::-1]:
        with pytest.raises(ssl.SSLError, match="same bytes"):
            near.sendall(other)
    near.settimeout(None)
    received = background(read_all, far)
    for piece in LONG[:5], LONG[5:]:
        near.sendall(piece)
    near.shutdown(socket.SHUT_WR)
    assert received.result() == LONG


@pytest.mark.parametrize("case", ["ticket", "early client", "early server"])
def test_a_side_that_only_writes_loses_nothing_by_closing(case, monkeypatch):
    monkeypatch.setattr("kemtls._wrappers._CLOSE_TIMEOUT", 600)
    is_server = case == "early server"
    trust = {"pin": "server.pub"} if is_server else {"cacert": "ca/root.pem"}
    client = kemtls.client_context(
        **trust, resume=case == "ticket", write_early=case == "early client"
    )
    server = kemtls.server_context(**own("server"), write_early=is_server)
    near, far = connect(client, server)
    writer, reader = (far, near) if is_server else (near, far)
    # More than the reader's buffer holds, so that some is still unsent at the close.
    writer.sendall(BODY)
    closed = background(writer.close)
    futures.wait([closed], timeout=0.2)
    with reader:
        assert read_all(reader) == BODY
    closed.result()


def test_closing_does_not_pass_off_a_stopped_write_as_whole(ends):
    near, far = ends
    near.settimeout(0.05)
    with pytest.raises(TimeoutError):
        near.sendall(LONG)
    near.settimeout(None)
    received = background(read_all, far)
    near.close()
    assert isinstance(received.exception(), kemtls.TruncatedError)


def test_one_thread_drives_two_ends_without_blocking(client, server):
    plain, later = tcp_pair(), {"do_handshake_on_connect": False}
    for sock in plain:
        sock.setblocking(False)
    near = client.wrap_socket(plain[0], server_hostname="localhost", **later)
    far = server.wrap_socket(plain[1], server_side=True, **later)
    sizes, wanted = random.Random(2), set()

    def retried(sock, call, *args):
        while True:
            try:
                return call(*args)
            except ssl.SSLWantReadError:
                wanted.add("read")
                yield sock, select.POLLIN
            except ssl.SSLWantWriteError:
                wanted.add("write")
                yield sock, select.POLLOUT

    def send():
        yield from retried(near, near.do_handshake)
        rest = memoryview(LONG)
        while rest:
            rest = rest[(yield from retried(near, near.send, rest[: sizes.randint(1, 1 << 20)])) :]
        yield from retried(near, near.shutdown, socket.SHUT_WR)

    def receive():
        pieces = []
        while piece := (yield from retried(far, far.recv, sizes.randint(1, 100_000))):
            pieces.append(piece)
        assert b"".join(pieces) == LONG

    waiting = {task: next(task) for task in (send(), receive())}
    while waiting:
        poll = select.poll()
        for wait in waiting.values():
            poll.register(*wait)
        ready = dict(poll.poll())
        for task, (sock, _) in waiting.items():
            if sock.fileno() in ready:
                waiting[task] = next(task, None)
        waiting = {task: wait for task, wait in waiting.items() if wait}
    assert wanted == {"read", "write"}


def test_select_sees_whatever_is_unread(ends):
    near, far = ends
    pieces = [b"a", BODY[:16384], BODY[:5000], b"b", BODY[:20000]]
    for piece in pieces:
        far.sendall(piece)
    far.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):
        far.unwrap()
    received = b""
    while select.select([near], [], [])[0] and (piece := near.recv(16384)):
        received += piece
        assert near.pending() == 0
    assert received == b"".join(pieces)


@pytest.mark.parametrize("shakes_hands_first", [False, True])
def test_one_thread_reads_while_another_writes(shakes_hands_first, client, server):
    def echo(plain):
        with server.wrap_socket(plain, server_side=True) as sock:
            while data := sock.recv(1 << 16):
                sock.sendall(data)
            sock.unwrap()

    for _ in range(5):
        near, far = tcp_pair()
        echoed = background(echo, far)
        options = {"server_hostname": "localhost", "do_handshake_on_connect": shakes_hands_first}
        with client.wrap_socket(near, **options) as sock:
            received = background(read_all, sock)
            sock.sendall(LONG)
            sock.shutdown(socket.SHUT_WR)
            assert received.result() == LONG
        echoed.result()


def test_shutdown_wakes_a_reading_thread(ends):
    received = background(ends[0].recv)
    ends[0].shutdown(socket.SHUT_RDWR)
    assert (received.result(), ends[1].recv()) == (b"", b"")


@pytest.mark.parametrize("call", ["handshake", "recv", "sendall"])
def test_a_signal_runs_its_handler_and_only_an_exception_ends_the_wait(call, client, ends):
    near, _silent = tcp_pair()
    calls = {
        "handshake": lambda: client.wrap_socket(near, server_hostname="localhost"),
        "recv": ends[0].recv,
        "sendall": lambda: ends[0].sendall(LONG),
    }
    handled, main, is_over = [], threading.get_ident(), threading.Event()

    def handler(*_):
        handled.append(None)
        if len(handled) == 3:
            raise KeyboardInterrupt

    def interrupt():
        while not is_over.wait(0.05):
            signal.pthread_kill(main, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, handler)
    sender = background(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            calls[call]()
    finally:
        is_over.set()
        sender.result()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("work", ["kem", "handshake"])
def test_public_key_work_lets_other_threads_run(work, client, server):
    works = {
        "kem": kemtls.AuthKem("sntrup857").generate,
        "handshake": lambda: kemtls.handshake(client, server),
    }
    may_run, ran = threading.Event(), []
    background(lambda: (may_run.wait(), ran.append(None)))
    interval = sys.getswitchinterval()
    # From here on, the other thread runs only if this one gives up the GIL by itself.
    sys.setswitchinterval(1000)
    try:
        may_run.set()
        assert any(works[work]() and ran for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)


@forks
def test_a_forked_child_repeats_no_key_or_random(client):
    def hello():
        outgoing = ssl.MemoryBIO()
        with pytest.raises(ssl.SSLWantReadError):
            client.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
        record = outgoing.read()
        # Its random, and a part of the ML-KEM key that takes up most of it.
        return record[11:43] + record[700:732] + kemtls.Group("sntrup761").generate().public_key

    # This leaves keys in the pools.
    for _ in range(9):
        hello()
    seen = [in_child(hello), in_child(hello), hello()]
    for part in slice(32), slice(32, 64), slice(64, None):
        assert len({each[part] for each in seen}) == 3


@forks
def test_after_a_fork_only_the_sender_closes_the_connection(ends):
    near, far = ends
    in_child(lambda: near.close() or b"")
    near.sendall(b"parent")
    in_child(lambda: near.sendall(b" child") or near.close() or b"")
    near.close()
    assert (read_all(far), raw_bytes(far)) == (b"parent child", b"")


@forks
def test_a_forked_server_declines_early_data():
    client = kemtls.client_context(pin="bare.pub")
    server = kemtls.server_context(pdk_key="bare.key", early_data=True)

    def is_accepted():
        return bytes([kemtls.handshake(client, server, early_data=b"early").server.early_data])

    while is_accepted() != b"\1":
        time.sleep(0.1)
    assert in_child(is_accepted) == b"\0"
