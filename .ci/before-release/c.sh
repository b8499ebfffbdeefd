#!/usr/bin/env bash
# Installs the optimised C library as docs/c.md says, and runs the C checks on that.
set -euo pipefail

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT

make -s -C bindings/c
# As under sudo, where there is no cargo.
make -s -C bindings/c install PREFIX="$prefix" CARGO=false
C_PREFIX=$prefix .ci/checks/c.sh
