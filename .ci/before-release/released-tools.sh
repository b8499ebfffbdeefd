#!/usr/bin/env bash
# The released commit's tools and today's talk to each other both ways, on files that the released ones stored.
set -euo pipefail

release=4bddd12
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT

# A target folder of its own, since cargo would take one commit's crates for the other's.
mkdir "$work/source"
git archive "$release" | tar -x -C "$work/source"
(cd "$work/source" && cargo build --quiet --locked --target-dir "$target/released-tools" \
    --config profile.dev.package.aws-lc-sys.opt-level=0 -p kemtls-cli -p ca-tool)
cargo build --quiet --locked --release -p kemtls-cli -p ca-tool
declare -A tools=([old]=$target/released-tools/debug [new]=$target/release)

# serve VERSION FLAGS...: replaces the running server.
serve() {
    [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
    : > log
    timeout 120 "${tools[$1]}/kemtls" server --listen 127.0.0.1:0 --ticket-keys tickets \
        --cert server.pem --key server.key --cert signer.pem --key signer.key "${@:2}" 2> log &
    server=$!
    until port=$(sed -n 's/^listening on .*://p' log | grep .); do
        kill -0 "$server"
        sleep 0.1
    done
}

# expect VERSION CONDITION FLAGS...: that client gets its echo, and its report meets the condition.
expect() {
    rm -f report
    [[ $(echo hello | "${tools[$1]}/kemtls" client "localhost:$port" --quiet --report report "${@:3}") == *hello ]]
    jq --exit-status --slurp "length == 1 and (.[0] | $2)" report > /dev/null || { cat report && false; }
}

cd "$work"
old_ca=${tools[old]}/ca-tool new_ca=${tools[new]}/ca-tool
{
    "$old_ca" init --dir ca
    "$old_ca" issue --dir ca --out server localhost
    "$old_ca" issue --dir ca --out revoked --profile client revoked.example
    "$old_ca" revoke --dir ca revoked.pem
    "$old_ca" request --out client client.example
    "$old_ca" challenge --dir ca --out client.challenge client.req
    "$new_ca" respond --request client.req --key client.key --out client.response client.challenge
    "$new_ca" issue --dir ca --out client --profile client --request client.req --response client.response
    "$new_ca" issue --dir ca --out signer --alg ML-DSA-65 localhost
    "$new_ca" crl --dir ca --out ca.crl
    "${tools[old]}/kemtls" ticket-keys create tickets
} > /dev/null
echo first > request
trust=(--cacert ca/root.pem --crl ca.crl)
mutual=(--cert client.pem --key client.key)

for pair in old:new new:old; do
    listener=${pair%:*} dialler=${pair#*:}
    rm -rf cache session

    serve old --client-ca ca/root.pem
    expect old '.mode == "kemtls"' "${trust[@]}" "${mutual[@]}" --key-cache cache
    expect old '.mode == "kemtls"' "${trust[@]}" "${mutual[@]}" --session session

    serve "$listener" --client-ca ca/root.pem --client-optional --crl ca.crl --early-data
    expect "$dialler" '.mode == "kemtls"' "${trust[@]}"
    expect "$dialler" '.mode == "kemtls" and .client_authenticated' "${trust[@]}" "${mutual[@]}"
    expect "$dialler" '.hello_retry' "${trust[@]}" --small-hello
    expect "$dialler" '.mode == "tls13"' "${trust[@]}" --auth signature
    expect "$dialler" '.mode == "tls13-cached"' "${trust[@]}" --auth signature --cached-info signer.pem
    expect "$dialler" '.mode == "kemtls-pdk" and .client_authenticated' "${trust[@]}" "${mutual[@]}" --key-cache cache
    # The first uses a released ticket, and the second the one that it brought.
    for _ in 1 2; do
        expect "$dialler" '.mode == "resumed" and .client_authenticated' "${trust[@]}" "${mutual[@]}" --session session
    done
    # A server takes no 0-RTT data in its first second.
    sleep 1.1
    expect "$dialler" '.mode == "kemtls-pdk" and .early_data' --pin server.pub --early-data request
    rm report
    "${tools[$dialler]}/kemtls" client "localhost:$port" "${trust[@]}" --cert revoked.pem --key revoked.key \
        --report report < /dev/null 2> /dev/null && exit 1
    jq --exit-status '.alert == "certificate_revoked"' report > /dev/null
    echo "released-tools: the $dialler client reaches the $listener server in every mode"
done
