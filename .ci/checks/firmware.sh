#!/usr/bin/env bash
# The Cortex-M4 clients, in QEMU against a real server: they echo, stay small, fail with clear errors,
# and divide no secret. Their cryptography also passes the vectors and the traces on the host.
set -euo pipefail

# shellcheck source=firmware/emulate.sh
source firmware/emulate.sh

fail() {
    echo "firmware: FAILED: $*" >&2
    exit 1
}

# The workspace's tests have built these.
KEMTLS=$target/debug/kemtls-under-test CA_TOOL=$target/debug/ca-tool-under-test
build
thumb_cargo fmt --check
thumb_cargo clippy --quiet --locked --release --all-features -- -D warnings

measure_all
jq --compact-output '.[]' "$work/figures"
jq --exit-status '{"kemtls-pdk": [96000, 32000], "kemtls": [144000, 49700]} as $most
    | ([.[] | [.mode, .level, .mutual, .confirmed]] | unique | map(select(last)) | length == 8)
    and all(.[] | select(.level == 1); .flash_bytes <= $most[.mode][0] and .ram_bytes <= $most[.mode][1])' \
    "$work/figures" > /dev/null || fail "a client took the wrong mode, or has grown too large"

make_pki default 3
measure full 3 default > "$work/row"
jq --compact-output --exit-status 'select(.confirmed)' "$work/row"
echo "firmware: every client echoes, and the full one also under the default CA"

# refused TEXT CLIENT SERIAL SLOT: the device ends with this error, and not with a panic.
refused() {
    local status=0
    emulate "$work/$2-1.elf" "$3" "$4" < /dev/null > /dev/null 2> "$work/error" || status=$?
    if [[ $status != 1 ]] || ! grep "^error: .*$1" "$work/error"; then
        fail "expected \"$1\", found status $status and: $(cat "$work/error")"
    fi
}

# Joins the pipes $work/line.* to the server, and flips a bit of the byte at offset $1 of its reply.
flipping_line() {
    rm -f "$work"/line.* && mkfifo "$work"/line.{in,out}
    exec 3<> "/dev/tcp/127.0.0.1/$port"
    timeout 60 cat "$work/line.out" >&3 &
    {
        dd bs=1 count="$1" status=none
        printf '%b' "\\x$(printf %02x $(($(dd bs=1 count=1 status=none | od -An -tu1) ^ 1)))"
        timeout 60 cat
    } <&3 > "$work/line.in" 2> /dev/null &
    exec 3>&-
}

own=$work/level-1 other=$work/other
make_pki other 1
start_server --cert "$own/server.pem" --key "$own/server.key" --client-ca "$own/ca/root.pem"
refused "requires a client certificate" pdk "tcp:127.0.0.1:$port" "$own/server.pub.der"
start_server --cert "$own/server.pem" --key "$own/server.key"
line=tcp:127.0.0.1:$port
refused "is not the pinned one" pdk "$line" "$other/server.pub.der"
refused "has an unknown issuer" full "$line" "$other/root.pem.der"
# The first offset is in the server's key share, and the others in its encrypted flight.
flipping_line 400 && refused "derived different keys" pdk "pipe:$work/line" "$own/server.pub.der"
flipping_line 920 && refused "derived different keys" pdk "pipe:$work/line" "$own/server.pub.der"
flipping_line 2000 && refused "a record did not decrypt" full "pipe:$work/line" "$own/root.pem.der"
start_server --cert "$other/server.pem" --key "$other/server.key"
refused "Certificate has .* bytes, and the limit is 4096" full "tcp:127.0.0.1:$port" "$other/root.pem.der"

# A chain of three that is small in bytes: a leaf, its intermediate, and a cross-certificate of its root.
(
    mkdir "$work/deep" && cd "$work/deep"
    "$CA_TOOL" init --dir ca --alg Ed25519
    "$CA_TOOL" issue --dir ca --alg ML-KEM-512 --out server localhost
    openssl=${KEMTLS_OPENSSL:-openssl}
    "$openssl" req -x509 -newkey ed25519 -noenc -subj /CN=Above -keyout above.key -out above.pem
    # OpenSSL would give the root's key another identifier than the intermediate names.
    id=$("$openssl" x509 -in ca/root.pem -noout -ext subjectKeyIdentifier | tail -n 1)
    "$openssl" x509 -in ca/root.pem -CA above.pem -CAkey above.key \
        -extfile <(echo "subjectKeyIdentifier=$id") >> server.pem
) 2> "$work/error"
start_server --cert "$work/deep/server.pem" --key "$work/deep/server.key"
refused "more certificates than the limit" full "tcp:127.0.0.1:$port" "$own/root.pem.der"
stop_server

# Where a program divides, as the source line that each instruction came from.
divisions() {
    llvm-objdump --disassemble --no-show-raw-insn "$1" |
        awk '$2 ~ /^[us]div/ || /<__(aeabi_u?[il]div|u?(div|mod))[a-z0-9]*>$/ { print $1 }' |
        tr -d : | addr2line --functions --demangle --pretty-print --exe "$1"
}

# Lengths, the time, the compiler's own routine, and ML-DSA's verification, in which nothing is secret.
public='library/core/src/(ptr/|slice/|time.rs)|library/alloc/src/vec/|::div_ceil |compiler.builtins|checked_div'
public+='|rustls-webpki-|bare_metal/mldsa.rs'
for elf in "$work"/*.elf; do
    found=$(divisions "$elf")
    [[ $elf != */full-* || $found == *bare_metal/mldsa.rs* ]] || fail "the search missed ML-DSA's division"
    ! grep -Ev "$public" <<< "$found" || fail "$(basename "$elf") divides there"
done
echo "firmware: no client divides a secret, and a known division is found"

# As a wrapper, the flag reaches only this workspace's crates, and their dependencies are not built again.
printf '#!/bin/sh\nexec "$@" --cfg kemtls_bare_metal\n' > "$target/bare-metal-rustc"
chmod +x "$target/bare-metal-rustc"
export RUSTC_WORKSPACE_WRAPPER=$target/bare-metal-rustc
# The skipped tests need another cipher suite, or private keys without a seed.
cargo test --quiet -p kem-suite -p kemtls-core --lib --test suite -- --include-ignored \
    bare_metal:: vectors:: tests::rfc8448 tests::traces --skip full_mutual --skip full_retry --skip rustls_authkem \
    --skip other_implementations_keys --skip the_entropy_of_a_trace
echo "firmware: the device's cryptography passes the vectors and the traces of its cipher suite"
