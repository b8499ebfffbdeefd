"""The tests need the package installed, and `kemtls` and `ca-tool` on the PATH."""

import os
import subprocess

import pytest

import kemtls
from support import BODY

FILES = """
ca-tool init --dir ca
ca-tool issue --dir ca --out server localhost 127.0.0.1
ca-tool issue --dir ca --out elsewhere elsewhere.example
ca-tool issue --dir ca --out revoked localhost
ca-tool issue --dir ca --out signer --alg ML-DSA-44 localhost
ca-tool issue --dir ca --out alice --profile client alice@example.org
ca-tool issue --dir ca --out mallory --profile client mallory@example.org
ca-tool revoke --dir ca revoked.pem
ca-tool revoke --dir ca mallory.pem
ca-tool crl --dir ca --out ca.crl
ca-tool init --dir web --alg ECDSA-P256 --no-intermediate
ca-tool issue --dir web --out ecdsa --alg ECDSA-P256 localhost
ca-tool keygen --out bare
mkdir public
"""


@pytest.fixture(scope="session", autouse=True)
def files(tmp_path_factory):
    """Every test runs in a folder with these files."""
    os.chdir(tmp_path_factory.mktemp("files"))
    subprocess.run(["sh", "-ec", FILES], check=True)
    with open("public/index.html", "wb") as file:
        file.write(BODY)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


@pytest.fixture
def client():
    return kemtls.client_context(cacert="ca/root.pem")


@pytest.fixture
def server():
    return kemtls.server_context(cert="server.pem", key="server.key")
