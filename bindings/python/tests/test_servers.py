"""Python's servers, and what asyncio does with a connection."""

import asyncio
import http.server
import socket
import socketserver
import ssl
import subprocess

import aiohttp.web
import httpx
import pytest

import kemtls
from support import BODY, background, cut, own, read_all


def with_server(context, handle, act):
    """Runs `act(port)` on a thread. Returns its result, and that of the handler if it ran."""

    async def main():
        handled = []

        def start(*streams):
            handled.append(asyncio.create_task(handle(*streams)))

        server = await asyncio.start_server(start, "127.0.0.1", 0, ssl=context)
        try:
            acted = await asyncio.to_thread(act, server.sockets[0].getsockname()[1])
            return acted, *await asyncio.gather(*handled)
        finally:
            server.close()

    return asyncio.run(main())


def dial(context, port):
    plain = socket.create_connection(("127.0.0.1", port))
    return context.wrap_socket(plain, server_hostname="localhost")


async def greet(reader, writer):
    connection = writer.get_extra_info("ssl_object")
    await reader.readline()
    writer.write(f"{connection.mode()} {connection.peer().names}".encode())
    writer.close()
    await writer.wait_closed()
    return writer.get_extra_info("peercert")["subjectAltName"]


@pytest.mark.parametrize(
    ("trust", "mode"), [("--cacert ca/root.pem", "kemtls"), ("--pin bare.pub", "kemtls-pdk")]
)
def test_asyncio_serves_the_command(trust, mode):
    context = kemtls.server_context(**own("server"), pdk_key="bare.key", client_ca="ca/root.pem")

    def act(port):
        command = f"kemtls client 127.0.0.1:{port} {trust} --cert alice.pem --key alice.key"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command.split(), **pipes) as process:
            # asyncio has no half-closed TLS connections, so the input stays open.
            process.stdin.write(b"hello\n")
            process.stdin.flush()
            return process.stdout.read(len(mode) + len(" ['alice@example.org']")).decode()

    assert with_server(context, greet, act) == (
        f"{mode} ['alice@example.org']",
        (("email", "alice@example.org"),),
    )


@pytest.mark.parametrize(
    ("identity", "reason"), [({}, "CERTIFICATE_REQUIRED"), (own("mallory"), "CERTIFICATE_REVOKED")]
)
def test_asyncio_tells_a_client_why_it_is_refused(identity, reason):
    context = kemtls.server_context(**own("server"), client_ca="ca/root.pem", crl="ca.crl")

    def act(port):
        with pytest.raises(ssl.SSLError) as caught:
            dial(kemtls.client_context(cacert="ca/root.pem", **identity), port).recv()
        return caught.value.reason

    assert with_server(context, greet, act) == (reason,)


@pytest.mark.parametrize("end", ["close_notify", "cut", "ignored cut"])
def test_asyncio_takes_an_upload_for_whole_only_after_close_notify(end, client, server):
    if end == "ignored cut":
        server.options |= ssl.OP_IGNORE_UNEXPECTED_EOF

    async def handle(reader, writer):
        try:
            return await reader.read()
        except kemtls.TruncatedError:
            return "truncated"
        finally:
            writer.close()

    def act(port):
        with dial(client, port) as sock:
            sock.sendall(BODY)
            sock.shutdown(socket.SHUT_WR) if end == "close_notify" else cut(sock)
            sock.suppress_ragged_eofs = True
            read_all(sock)

    assert with_server(server, handle, act)[1] == ("truncated" if end == "cut" else BODY)


def test_asyncio_starts_tls_late_and_closes_cleanly(client, server):
    async def main():
        async def echo(reader, writer):
            await reader.readline()
            writer.write(b"go\n")
            await writer.start_tls(server)
            writer.write(await reader.readexactly(len(BODY)))
            writer.close()

        async with await asyncio.start_server(echo, "127.0.0.1", 0) as listener:
            reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
            writer.write(b"STARTTLS\n")
            await reader.readline()
            await writer.start_tls(client, server_hostname="localhost")
            writer.write(BODY)
            assert await reader.read() == BODY
            writer.close()
            await writer.wait_closed()

    asyncio.run(main())


def test_aiohttp_serves_an_upload_from_httpx(client, server):
    async def echo(request):
        return aiohttp.web.Response(body=await request.read())

    async def main():
        application = aiohttp.web.Application()
        application.router.add_post("/", echo)
        runner = aiohttp.web.AppRunner(application)
        await runner.setup()
        await aiohttp.web.TCPSite(runner, "127.0.0.1", 0, ssl_context=server).start()
        async with httpx.AsyncClient(verify=client, timeout=None) as session:
            url = f"https://127.0.0.1:{runner.addresses[0][1]}/"
            assert (await session.post(url, content=BODY)).content == BODY
        await runner.cleanup()

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("mixin", [socketserver.ThreadingMixIn, socketserver.ForkingMixIn])
def test_http_server_accepts_on_a_wrapped_listener(mixin, client, server):
    class Server(mixin, socketserver.TCPServer):
        pass

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(BODY)

    with Server(("127.0.0.1", 0), Handler) as httpd:
        httpd.socket = server.wrap_socket(httpd.socket, server_side=True)
        sock = background(dial, client, httpd.server_address[1])
        httpd.handle_request()
        with sock.result() as sock:
            sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert read_all(sock).endswith(b"\r\n\r\n" + BODY)
