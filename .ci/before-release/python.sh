#!/usr/bin/env bash
# The Python package as users install it: from a git URL, and as one release wheel that is also
# tested with the newest Python.
set -euo pipefail

root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# KEMTLS_COMMANDS may name a folder that has them already.
[[ -n ${KEMTLS_COMMANDS:-} ]] || cargo build -q --locked --release -p kemtls-cli -p ca-tool
PATH=${KEMTLS_COMMANDS:-$CARGO_TARGET_DIR/release}:$PATH
cd "$work"

# Makes the environment $1 with the interpreter $2, and installs $3 there.
test_install() {
    "$2" -m venv "$1"
    "$1/bin/pip" install -q -r "$root/bindings/python/tests/requirements.txt" "$3"
    "$1/bin/python" --version
    "$1/bin/pytest" -q -p no:cacheprovider --basetemp "$work/tests" "$root/bindings/python/tests"
}

# With a commit in the URL, pip keeps the wheel that it has built, and gives it again.
url="git+file://$root@$(git -C "$root" rev-parse HEAD)#subdirectory=bindings/python"
export PIP_CACHE_DIR=$work/cache
test_install from-git python3 "$url"
from-git/bin/pip wheel -q "$url"
micromamba create --quiet --yes --prefix "$work/newest" --override-channels --channel conda-forge python
test_install from-wheel newest/bin/python ./kemtls-*-abi3-*.whl
from-wheel/bin/python "$root/bindings/python/benchmark.py" --rounds 1 --seconds 0.1
