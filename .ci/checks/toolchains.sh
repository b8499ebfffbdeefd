#!/bin/bash
# With the oldest Rust that the crates promise, from conda-forge:
# - every library compiles without a warning;
# - ML-KEM passes its tests and vectors for aarch64, emulated by qemu.
set -euo pipefail
: "${KEMTLS_VECTORS:?must name the folder of test vectors}"

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
arm=aarch64-unknown-linux-gnu
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
toolchain=$target/rust-$version

[[ -x $toolchain/bin/rustc && -d $toolchain/lib/rustlib/$arm ]] ||
    micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
        "rust=$version" "rust-std-$arm=$version"
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$target/toolchains RUSTFLAGS='-D warnings'
export CARGO_PROFILE_DEV_DEBUG=false
rustc --version | grep -F "rustc $version."

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu'
MLKEM_EXPECTED_BACKENDS=portable cargo test -q --locked -p mlkem-avx512 --target "$arm" --tests -- \
    --include-ignored --skip ten_thousand
echo "toolchains: mlkem-avx512 passes for aarch64 with Rust $version"

# Nothing runs, so AWS-LC's C need not be optimised.
cargo check -q --locked --lib --features kem-suite/rustls-0_23,kemtls-tokio/tonic \
    --config profile.dev.package.aws-lc-sys.opt-level=0 \
    -p kem-suite -p kem-certs -p kemtls-core -p kemtls-pdk -p kemtls-tokio -p kemtls-blocking -p kemtls-tunnel \
    -p kemtls-quic -p kemtls-c -p kemtls-openssl -p kemtls-python
echo "toolchains: the libraries compile with Rust $version"
