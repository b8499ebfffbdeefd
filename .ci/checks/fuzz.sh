#!/usr/bin/env bash
# The fuzz targets still build, pass the lints, and accept their own seeds. Nothing is fuzzed here.
set -euo pipefail
cd fuzz

cargo fmt --check
# As the compiler's wrapper, clippy lints in the same pass, and also sees kemtls-core's `fuzzing`.
RUSTC_WRAPPER=clippy-driver RUSTFLAGS='--cfg fuzzing -D warnings' cargo test --locked --test seeds
