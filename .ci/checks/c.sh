#!/usr/bin/env bash
# The C library: its header and symbols, and its tests, examples and manual page, built with
# pkg-config from an installed prefix and run under AddressSanitizer and LeakSanitizer.
# With C_PREFIX, it checks the library that is installed there.
set -euo pipefail

root=$PWD
source=$root/bindings/c
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
trap 'echo "c: line $LINENO failed: $BASH_COMMAND" >&2; find "$work" -name "*.log" -exec tail -n 60 {} + >&2' ERR
set -E

# With an example, cargo picks the features of the workspace's tests, and builds little again.
cargo build -q --locked --workspace --lib --example tonic_health --bin kemtls --bin ca-tool
export PATH=$target/debug:$PATH

prefix=${C_PREFIX:-$work/prefix}
in_source=(make -s -C "$source" OUT="$work/out" CARGO=true ARCHIVE="$target/debug/libkemtls.a" PREFIX="$prefix")
if [[ -z ${C_PREFIX:-} ]]; then
    "${in_source[@]}" install DESTDIR="$work/stage"
    cp -a "$work/stage$prefix" "$prefix"
    "${in_source[@]}" uninstall DESTDIR="$work/stage"
    [[ -z $(find "$work/stage" ! -type d) ]]
fi
"${in_source[@]}" header HEADER="$work/kemtls.h"
diff "$prefix/include/kemtls.h" "$work/kemtls.h" || { echo "c: run make -C bindings/c header" >&2 && exit 1; }

cd "$work"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
read -ra cflags <<< "$(pkg-config --cflags kemtls)"
read -ra libs <<< "$(pkg-config --libs kemtls)"
strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-qual -Wformat=2 -Wundef -Werror "${cflags[@]}")

cc -std=c99 -fsyntax-only "${strict[@]}" "$source/tests/abi.c"
clang -x c++ -fsyntax-only "${strict[@]}" - <<< '#include <kemtls.h>'
diff <(grep '^#define KEMTLS_.* ' kemtls.h | sort) <(grep '^#define' "$source/tests/abi.c" | sort)
grep -oP '\bkemtls_\w+(?=\()' "$source/tests/abi.c" | sort > functions
nm -j -D --defined-only "$prefix/lib/libkemtls.so" | sort | diff functions -
nm -j -g --defined-only "$prefix/lib/libkemtls.a" | sort | diff functions -
[[ $(objdump -p "$prefix/lib/libkemtls.so") =~ SONAME\ +libkemtls\.so\.0 ]]
echo "c: the header is current, and both libraries define its $(wc -l < functions) functions and nothing else"

clang-tidy --quiet "$source"/{examples,tests}/*.c -- -std=c11 "${strict[@]}" > tidy.log 2>&1
sanitized() {
    cc -std=c11 -g -fsanitize=address,undefined -fno-sanitize-recover=all -pthread "${strict[@]}" \
        -Wstrict-prototypes -Wmissing-prototypes "$1" -o "$(basename "$1" .c)" "${libs[@]}"
}
for file in "$source"/examples/*.c "$source"/tests/{arguments,handshakes,sockets}.c; do
    sanitized "$file"
done
# Neither code is one that an example gives of itself.
export ASAN_OPTIONS=detect_leaks=1:exitcode=23 UBSAN_OPTIONS=exitcode=24
# A stale pointer on the stack would hide a leak.
export LSAN_OPTIONS=use_stacks=0:use_registers=0

{
    faketime -f -3d ca-tool init --dir ca
    faketime -f -2d ca-tool issue --dir ca --out expired --valid-for 1h localhost
    ca-tool issue --dir ca --out renewed --pubkey expired.pub localhost
    cat expired.pem renewed.pem > old-and-new.pem
    ca-tool issue --dir ca --out server localhost
    ca-tool issue --dir ca --out elsewhere elsewhere.example
    ca-tool issue --dir ca --out signer --alg ECDSA-P256 localhost
    ca-tool issue --dir ca --out revoked --profile both localhost
    ca-tool issue --dir ca --out client --profile client client.example 192.0.2.1 web@example.org spiffe://example.org/web
    ca-tool revoke --dir ca revoked.pem
    ca-tool crl --dir ca --out ca.crl
    ca-tool init --dir other
    ca-tool crl --dir other --out other.crl
    cat ca/root.pem ca.crl > root-and-crl.pem
    openssl pkcs8 -topk8 -in signer.key -out locked.key -passout pass:sesame
    openssl x509 -in client.pem -outform DER -out client.der
    grep -v -- ----- client.pub | base64 -d | sha256sum > client.sha256
} > files.log 2>&1
rm tidy.log files.log

timeout 300 ./arguments "$(pkg-config --modversion kemtls)"
timeout 300 ./handshakes
timeout 300 ./sockets
echo "c: the tests pass under the sanitizers"

# await WORDS: waits until the server has logged them.
await() {
    until grep -qsF -- "$1" server.log; do
        kill -0 "$server"
        sleep 0.05
    done
}

# serve COMMAND...: starts a server, and sets $port.
serve() {
    rm -f server.log
    timeout 300 "$@" 2> server.log &
    server=$!
    await 'listening on '
    port=$(sed -n 's/^listening on .*://p' server.log)
}

# stop: our example must then exit cleanly, which is when it is searched for leaks.
stop() {
    kill "$server"
    local stopped=$server
    server=
    wait "$stopped"
}

# fails CODE WORDS COMMAND...
fails() {
    local code=0
    timeout 300 "${@:3}" < /dev/null > /dev/null 2> command.log || code=$?
    [[ $code == "$1" ]] && grep -qF -- "$2" command.log
}

serve kemtls server --listen 127.0.0.1:0 --cert server.pem --key server.key --client-ca ca/root.pem --crl ca.crl
[[ $(./client localhost "$port" hello ca/root.pem client.pem client.key 2> command.log) == hello ]]
grep -qx 'kemtls over X25519MLKEM768' command.log
fails 1 certificate_required ./client localhost "$port" hello ca/root.pem
fails 1 certificate_revoked ./client localhost "$port" hello ca/root.pem revoked.pem revoked.key
fails 1 'error -14' ./client localhost "$port" hello other/root.pem
fails 1 'error -15' ./client 127.0.0.1 "$port" hello ca/root.pem
fails 1 'error -3: missing.pem' ./client localhost "$port" hello missing.pem
fails 1 'error -1' ./client 'no name' "$port" hello ca/root.pem
fails 1 'cannot connect' ./client localhost no-such-port hello ca/root.pem
fails 1 'cannot listen' ./server "$port" server.pem server.key
fails 1 'error -3' ./server 0 server.pem client.key
fails 2 usage ./client
fails 2 usage ./server 65536 server.pem server.key
stop || true

serve ./server 0 server.pem server.key ca/root.pem
# It stays silent, holds up no other, and is still there at the end.
exec {silent}<> "/dev/tcp/127.0.0.1/$port"
member=(kemtls client "127.0.0.1:$port" --servername localhost -q --handshake-timeout 300 --cert client.pem --key client.key)
seq 500000 > bulk
"${member[@]}" --cacert ca/root.pem < bulk | cmp - <(seq 500000)
[[ $("${member[@]}" --pin server.pub <<< hello) == hello ]]
[[ $(./client localhost "$port" hello ca/root.pem client.pem client.key 2> command.log) == hello ]]
await 'kemtls with dns:client.example'
await 'kemtls-pdk with dns:client.example'
fails 1 certificate_required kemtls client "localhost:$port" --cacert ca/root.pem
await 'error -19'
fails 1 'not valid' "${member[@]}" --cacert other/root.pem
await 'error -9'
echo 'GET / HTTP/1.0' > "/dev/tcp/127.0.0.1/$port"
await 'error -11'
: > "/dev/tcp/127.0.0.1/$port"
await 'error -8'
mkfifo input output
"${member[@]}" --cacert ca/root.pem <> input > output &
cut=$!
exec {echoed}< output
echo hello > input
read -r -u "$echoed"
kill "$cut"
await 'error -7'
stop
exec {silent}>&-
echo "c: the examples talk to kemtls both ways, and are clean on their error paths"

sed '/kemtls_connection_free(connection)/d' "$source/examples/client.c" > leaky.c
sanitized leaky.c
fails 23 LeakSanitizer ./leaky localhost no-such-port hello ca/root.pem
echo "c: a planted leak is found"

# The manual's page as written, but for the port. Its first block installs.
blocks() { awk -v kind="\`\`\`$1" '/^```/ { inside = $0 == kind; next } inside' "$root/docs/c.md"; }
mkdir page
cd page
while read -r line; do
    if [[ $line == 'kemtls server'* ]]; then
        serve sh -c "exec $line --listen 127.0.0.1:0"
        blocks c | sed "s/4433/$port/" > hello.c
    elif [[ $line != *'make -C'* ]]; then
        sh -c "$line" < /dev/null >> ../printed.log 2>> ../command.log
    fi
done < <(blocks sh)
[[ $(tail -n 2 ../printed.log) == $'hello\nhello' ]]
cc hello.c -o hello "${cflags[@]}" "${libs[@]}"
fails 1 'certificate is not valid' faketime 1960-01-01 ./hello
stop || true
echo "c: docs/c.md works, shared and static, and a clock before 1970 is no panic"
