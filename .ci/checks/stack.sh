#!/bin/bash
# The documented stack sizes of the KEMs must hold in a release build, and in the unoptimised build
# that a dependent crate gets by default. `cargo test` covers this workspace's own dev profile.
set -euo pipefail

check() {
    local crate=$1 tests=$2
    cargo test -q -p "$crate" --test "$tests" --release -- memory::
    cargo test -q -p "$crate" --test "$tests" --config "profile.dev.package.$crate.opt-level=0" -- memory::
}

check mlkem-avx512 kem
check sntrup-batch api
