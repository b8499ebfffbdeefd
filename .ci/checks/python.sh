#!/usr/bin/env bash
# The Python package: its lints and types, and its tests with a debug wheel in a fresh environment.
set -euo pipefail

source=$PWD/bindings/python
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=$work/venv/bin:$PATH

python3 -m venv "$work/venv"
pip install -q --no-compile -r "$source/tests/requirements.txt" maturin==1.17.3 mypy==2.5.0 ruff==0.17.8
# The workspace's tests have built these.
for command in kemtls ca-tool; do
    ln -s "$(realpath -e "$target/debug/$command-under-test")" "$work/venv/bin/$command"
done

cd "$source"
ruff format --no-cache --check
ruff check --no-cache
mypy --cache-dir "$work/mypy"
maturin build -q --out "$work"

cd "$work"
pip install -q ./kemtls-*-abi3-*.whl
python -m mypy.stubtest --concise kemtls._native
pytest -q -p no:cacheprovider --basetemp "$work/tests" "$source/tests"
