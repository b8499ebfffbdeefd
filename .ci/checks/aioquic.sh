#!/usr/bin/env bash
# QUIC in signed mode against aioquic, in both directions, with the commands and the HTTP/3 examples.
set -euo pipefail

target=${CARGO_TARGET_DIR:-target}
tools=$target/aioquic/bin
python3 -m venv "$target/aioquic"
"$tools/pip" install --quiet --disable-pip-version-check --requirement tests/aioquic/requirements.txt
"$tools/ruff" check --no-cache tests/aioquic
"$tools/ruff" format --no-cache --check tests/aioquic
"$tools/mypy" --strict --cache-dir "$target/aioquic/mypy" tests/aioquic

# With an example, cargo picks the features of `cargo test --workspace`, and builds nothing again.
cargo build --workspace --bin kemtls-under-test --bin ca-tool-under-test --example h3_client --example h3_server
"$tools/python" tests/aioquic/interop.py "$target/debug"
