"""The KEMs, and handshakes in memory."""

import json
import ssl
import subprocess

import pytest

import kemtls
from support import command_server, own


@pytest.mark.parametrize("kem", kemtls.Group.all() + kemtls.AuthKem.all(), ids=repr)
def test_both_sides_get_one_secret(kem):
    assert type(kem)(kem.name) == kem
    key = kem.generate()
    ciphertext, secret = kem.encapsulate(key.public_key)
    assert (len(key.public_key), len(ciphertext)) == (kem.public_key_size, kem.ciphertext_size)
    assert key.decapsulate(ciphertext) == secret != kem.encapsulate(key.public_key)[1]
    with pytest.raises(ValueError, match="bytes"):
        kem.encapsulate(key.public_key[1:])
    with pytest.raises(ValueError, match="bytes"):
        kem.generate().decapsulate(ciphertext[1:])


def test_an_ephemeral_key_decapsulates_once():
    group = kemtls.Group("MLKEM768-RH")
    key = group.generate()
    ciphertext, _ = group.encapsulate(key.public_key)
    key.decapsulate(ciphertext)
    with pytest.raises(ValueError, match="only once"):
        key.decapsulate(ciphertext)


def test_a_long_term_key_goes_through_files_and_serves_a_pin(tmp_path):
    kem = kemtls.AuthKem("X-Wing")
    key = kem.generate()
    (tmp_path / "key").write_text(key.private_pem())
    (tmp_path / "pub").write_text(key.public_pem())
    ciphertext, secret = kem.encapsulate(key.public_key, info=b"a", context=b"b")
    loaded = kemtls.AuthKey.load(tmp_path / "key")
    assert (loaded.kem, loaded.decapsulate(ciphertext, info=b"a", context=b"b")) == (kem, secret)
    assert loaded.decapsulate(ciphertext, info=b"a") != secret
    client = kemtls.client_context(pin=tmp_path / "pub")
    server = kemtls.server_context(pdk_key=tmp_path / "key")
    assert kemtls.handshake(client, server).client.server_auth == "X-Wing"
    with pytest.raises(ValueError, match="not a KEM"):
        kemtls.AuthKey.load("signer.key")


def test_a_handshake_shows_its_messages(client, server):
    seen = kemtls.handshake(client, server)
    assert [(it.flight, it.sender, it.name, it.key) for it in seen.messages] == [
        (0, "client", "ClientHello", "plaintext"),
        (1, "server", "ServerHello", "plaintext"),
        (1, "server", "EncryptedExtensions", "s hs traffic"),
        (1, "server", "Certificate", "s hs traffic"),
        (2, "client", "KEMEncapsulation", "c hs traffic"),
        (2, "client", "Finished", "c ahs traffic"),
        (3, "server", "Finished", "s ahs traffic"),
    ]
    assert seen.messages[4].fields == [("authentication_ciphertext", 1088)]
    assert len(seen.flights[0]) == 5 + seen.messages[0].size
    assert sum(map(len, seen.flights[::2])) == seen.client.handshake_bytes_sent
    assert sum(map(len, seen.flights[1::2])) == seen.server.handshake_bytes_sent


def test_its_sizes_are_those_of_the_command(client, server, tmp_path):
    with command_server("--cert server.pem --key server.key") as port:
        command = f"kemtls client localhost:{port} --cacert ca/root.pem --report {tmp_path}/report"
        subprocess.run(command.split(), input=b"", check=True)
    report = json.loads((tmp_path / "report").read_text())
    summary = vars(kemtls.handshake(client, server).client)
    shared = summary.keys() & report.keys()
    assert "handshake_bytes_received" in shared
    assert {name: summary[name] for name in shared} == {name: report[name] for name in shared}


def test_a_handshake_takes_the_settings_of_both_contexts():
    shared = {"dialect": "rustls-authkem", "ciphersuites": "TLS_AES_256_GCM_SHA384"}
    client = kemtls.client_context(
        cacert="ca/root.pem", groups="MLKEM768:sntrup761", intermediates="server.pem", **shared
    )
    server = kemtls.server_context(**own("server"), groups=["sntrup761"], **shared)
    seen = kemtls.handshake(client, server)
    assert (seen.client.group, seen.client.hello_retry) == ("sntrup761", True)
    assert seen.client.cipher_suite == shared["ciphersuites"]
    [certificate] = [it for it in seen.messages if it.name == "Certificate"]
    assert certificate.fields == [("certificate_key", 1184), ("certificate_signature", 3309)]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"groups": "sntrup761"}, "sntrup761"),
        ({"auth_algs": "ML-KEM-1024"}, "ML-KEM-1024"),
        ({"cert_algs": "ML-DSA-87"}, "ML-DSA-65"),
    ],
)
def test_a_failed_handshake_raises_its_cause(settings, words, server):
    with pytest.raises(ssl.SSLError, match=words):
        kemtls.handshake(kemtls.client_context(cacert="ca/root.pem", **settings), server)
