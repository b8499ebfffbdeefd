"""Arguments, files, and the settings of `ssl`."""

import os
import pathlib
import ssl
import subprocess

import pytest

import kemtls
from support import own

TRUST = {"cacert": "ca/root.pem"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("verify_mode", ssl.CERT_NONE),
        ("check_hostname", False),
        ("hostname_checks_common_name", True),
        ("maximum_version", ssl.TLSVersion.TLSv1_2),
        ("options", ssl.OP_NO_TLSv1_3),
        ("verify_flags", ssl.VERIFY_CRL_CHECK_LEAF),
        ("post_handshake_auth", True),
        ("keylog_filename", "keys.log"),
        ("sni_callback", print),
        ("num_tickets", 9),
        ("sslsocket_class", ssl.SSLSocket),
        ("_msg_callback", print),
    ],
)
def test_a_setting_that_cannot_be_honoured_raises(name, value, client):
    before = getattr(client, name)
    with pytest.raises(ValueError, match=name):
        setattr(client, name, value)
    assert getattr(client, name) == before
    setattr(client, name, before)


def test_a_server_cannot_be_told_to_verify_clients_later(server):
    with pytest.raises(ValueError, match="verify_mode"):
        server.verify_mode = ssl.CERT_REQUIRED


def test_a_setting_that_holds_already_is_taken(client):
    client.minimum_version = ssl.TLSVersion.TLSv1_2
    client.maximum_version = ssl.TLSVersion.TLSv1_3
    client.options |= ssl.OP_NO_COMPRESSION | ssl.OP_NO_RENEGOTIATION
    assert client.minimum_version == ssl.TLSVersion.TLSv1_3
    assert (client.verify_mode, client.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_no_method_reaches_openssl(client):
    names = {name for name in dir(ssl.SSLContext) if callable(getattr(ssl.SSLContext, name))}
    names -= {"wrap_socket", "wrap_bio", "set_alpn_protocols", "sslsocket_class", "sslobject_class"}
    assert {"load_cert_chain", "load_default_certs", "set_ciphers"} < names
    for name in [name for name in names if not name.startswith("_")]:
        with pytest.raises(ValueError, match="KEMTLS context"):
            getattr(client, name)("web/root.pem")


@pytest.mark.parametrize(
    ("side", "options", "words"),
    [
        ("client", {}, "server_hostname"),
        ("client", {"server_hostname": "a b"}, "no host name"),
        ("client", {"server_side": True}, "server_context|server_hostname"),
        ("client", {"server_hostname": "a", "session": object()}, "resume=True"),
        ("server", {"server_hostname": "a"}, "client_context"),
        ("server", {"server_side": True, "early_data": b"x"}, "only a client"),
    ],
)
def test_a_wrong_start_raises(side, options, words, request):
    with pytest.raises((ValueError, ssl.SSLError), match=words):
        request.getfixturevalue(side).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), **options)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({}, ValueError, "cacert or pin"),
        ({"cacert": "absent.pem"}, FileNotFoundError, "absent.pem"),
        ({"cacert": "server.key"}, ssl.SSLError, "server.key"),
        ({"cacert": "public/index.html"}, ssl.SSLError, "index.html"),
        ({"pin": "server.pub", "crl": "ca.crl"}, ValueError, "needs cacert"),
        ({**TRUST, "pin": "server.pub", "crl": "ca.crl"}, ValueError, "neither crl"),
        ({**TRUST, "cert": "alice.pem", "key": "server.key"}, ssl.SSLError, "does not belong"),
        ({**TRUST, "key": "alice.key"}, ValueError, "one key for each"),
        ({"pin": "absent.pub"}, FileNotFoundError, "absent.pub"),
        ({**TRUST, "groups": "MLKEM769"}, ValueError, "MLKEM769"),
        ({**TRUST, "crl": []}, ValueError, "crl is empty"),
        ({**TRUST, "groups": []}, ValueError, "empty"),
        ({**TRUST, "auth": "none"}, ValueError, "'signature'"),
        ({**TRUST, "cached_info": "signer.pem"}, ValueError, "servers that sign"),
        ({**TRUST, "verify": False}, TypeError, "verify"),
    ],
)
def test_a_client_names_what_is_wrong(settings, error, words):
    with pytest.raises(error, match=words):
        kemtls.client_context(**settings)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "needs a certificate"),
        ({"pdk_key": "signer.key"}, "needs a KEM key"),
        ({**own("server"), "crl": "ca.crl"}, "needs client_ca"),
        ({**own("server"), "client_optional": True}, "needs client_ca"),
    ],
)
def test_a_server_names_what_is_wrong(settings, words):
    with pytest.raises(ValueError, match=words):
        kemtls.server_context(**settings)


def test_an_empty_list_of_client_roots_does_not_let_everyone_in():
    with pytest.raises(ValueError, match="client_ca"):
        kemtls.server_context(**own("server"), client_ca=[])


def test_files_as_people_save_them(tmp_path):
    root, both = tmp_path / "root", tmp_path / "both"
    text = pathlib.Path("ca/root.pem").read_text()
    root.write_bytes(f"\ufeffOur root:\n{text}".replace("\n", "\r\n").encode())
    both.write_bytes(b"".join(pathlib.Path(path).read_bytes() for path in own("server").values()))
    client = kemtls.client_context(cacert=[root, "web/root.pem"])
    assert kemtls.handshake(client, kemtls.server_context(cert=both)).client.confirmed


def test_an_encrypted_key_needs_its_password(tmp_path):
    files = {"cert": "ecdsa.pem", "key": tmp_path / "locked.key"}
    command = f"openssl pkcs8 -topk8 -in ecdsa.key -out {files['key']} -passout pass:sesame"
    subprocess.run(command.split(), check=True)
    for wrong in None, "barley":
        with pytest.raises(ssl.SSLError, match="passphrase"):
            kemtls.server_context(**files, password=wrong)
    server = kemtls.server_context(**files, password="sesame")
    client = kemtls.client_context(cacert="web/root.pem", auth="any")
    assert kemtls.handshake(client, server).client.confirmed


def forge_the_intermediates_crl():
    lines = pathlib.Path("ca.crl").read_text().splitlines()
    in_signature = lines.index("-----END X509 CRL-----") - 10
    lines[in_signature] = lines[in_signature].swapcase()
    pathlib.Path("forged.crl").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({**TRUST, **own("server")}, "server.pem"),
        ({**TRUST, "key_cache": "server.pem"}, "without key_cache"),
        ({**TRUST, "server_key": "absent.pem"}, "without server_key"),
        ({**TRUST, "auth": "any", "cached_info": "absent.pem"}, "without cached_info"),
        ({**TRUST, **own("alice"), "crl": "forged.crl"}, "CRL"),
        ({"cacert": "web/root.pem", "server_key": "server.pem"}, "not valid under cacert"),
        ({**TRUST, "crl": "ca.crl", "server_key": "bare.pub"}, "bare key"),
        ({**TRUST, "server_key": "signer.pem"}, "needs a KEM key"),
    ],
)
def test_a_doubtful_file_is_logged(settings, words, caplog):
    forge_the_intermediates_crl()
    kemtls.client_context(**TRUST, **own("alice"), server_key="server.pem", crl="ca.crl")
    assert caplog.text == ""
    kemtls.client_context(**settings)
    assert words in caplog.text


def test_keys_are_logged_only_on_request_and_never_quietly(server, tmp_path, caplog, monkeypatch):
    log = tmp_path / "keys"
    monkeypatch.setenv("SSLKEYLOGFILE", str(log))
    kemtls.handshake(kemtls.client_context(**TRUST), server)
    assert not log.exists()
    kemtls.handshake(kemtls.client_context(**TRUST, keylogfile=log), server)
    assert "every traffic secret" in caplog.text
    assert "CLIENT_TRAFFIC_SECRET_0 " in log.read_text()
    assert os.stat(log).st_mode & 0o777 == 0o600


def test_changing_alpn_keeps_what_was_learned(server):
    client = kemtls.client_context(**TRUST, key_cache=True)
    kemtls.handshake(client, server)
    client.set_alpn_protocols(["h2"])
    assert kemtls.handshake(client, server).client.mode == "kemtls-pdk"
    with pytest.raises(ValueError, match="ALPN"):
        client.set_alpn_protocols([""])
