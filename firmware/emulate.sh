# Builds the clients and runs them in QEMU. `run` and the project's checks source this.
# shellcheck shell=bash

firmware=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
target=$(realpath -m "${CARGO_TARGET_DIR:-$firmware/../target}")
thumb=thumbv7em-none-eabihf
work=$(mktemp -d)
server=
trap 'stop_server; rm -rf "$work"' EXIT

declare -A ca_algorithm=([1]=ML-DSA-44 [3]=ML-DSA-65) kem=([1]=ML-KEM-512 [3]=ML-KEM-768)

# Cargo for the device. Without the target's own library, it compiles one from the folder RUST_SRC.
thumb_cargo() (
    cd "$firmware" || exit
    export CARGO_TARGET_DIR=$target/firmware
    if [[ -v RUST_SRC ]]; then
        export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=core,alloc __CARGO_TESTS_ONLY_SRC_ROOT=$RUST_SRC
    fi
    cargo "$@"
)

# Rustup has the target. Where it cannot download, conda-forge has the source of the library.
install_target() {
    [[ -v RUST_SRC || -d $(rustc --print target-libdir --target $thumb) ]] && return
    rustup target add $thumb >&2 && return
    local version
    version=$(rustc --version | cut -d ' ' -f 2)
    export RUST_SRC=$target/rust-src-$version/lib/rustlib/src/rust/library
    [[ -d $RUST_SRC ]] || micromamba create --quiet --yes --no-deps --prefix "$target/rust-src-$version" \
        --override-channels --channel conda-forge "rust-src=$version" >&2
}

# Leaves pdk-LEVEL.elf and full-LEVEL.elf in $work. KEMTLS and CA_TOOL may name built commands.
build() {
    install_target
    if [[ ! -v KEMTLS || ! -v CA_TOOL ]]; then
        cargo build --quiet --locked --release --manifest-path "$firmware/../Cargo.toml" -p kemtls-cli -p ca-tool
        KEMTLS=$target/release/kemtls CA_TOOL=$target/release/ca-tool
    fi
    local -A features=([1]='' [3]=level3)
    for level in 1 3; do
        thumb_cargo build --quiet --locked --release --features "${features[$level]}"
        for client in pdk full; do
            cp "$target/firmware/$thumb/release/$client" "$work/$client-$level.elf"
        done
    done
}

# make_pki NAME LEVEL [FLAG...]: a CA, a server and a device in $work/NAME, with the slots' DER files.
make_pki() (
    mkdir "$work/$1" && cd "$work/$1" || exit
    {
        "$CA_TOOL" init --dir ca --alg "${ca_algorithm[$2]}" "${@:3}"
        "$CA_TOOL" issue --dir ca --alg "${kem[$2]}" --out server localhost
        "$CA_TOOL" issue --dir ca --alg "${kem[$2]}" --profile client --out device device.example.org
    } 2> log || { cat log >&2 && exit 1; }
    for file in ca/root.pem server.pub device.pem device.key; do
        sed -n '1d; /^-----END/q; p' $file | base64 -d > "$(basename $file).der"
    done
)

# start_server FLAG...: sets $port.
start_server() {
    stop_server
    : > "$work/server.log"
    timeout 300 "$KEMTLS" server --listen 127.0.0.1:0 "$@" 2> "$work/server.log" &
    server=$!
    until port=$(sed -n 's/^listening on .*://p' "$work/server.log" | grep .); do
        kill -0 "$server" || { cat "$work/server.log" >&2 && exit 1; }
        sleep 0.05
    done
}

stop_server() {
    [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
    server=
}

# emulate ELF SERIAL SLOT...: prints what the device reports. SERIAL is QEMU's, and a SLOT is a DER file.
emulate() {
    local slots=() address=$((0x40000))
    for file in "${@:3}"; do
        slots+=(-device "loader,file=$file,addr=$address,force-raw=on")
        ((address += 8 << 10))
    done
    timeout 120 qemu-system-arm -machine mps2-an386 -display none -monitor none -nic user,restrict=on \
        -semihosting -serial "$2" -kernel "$1" "${slots[@]}"
}

# measure CLIENT LEVEL PKI [mutual]: one connection to a new server, as a JSON object.
measure() {
    local elf=$work/$1-$2.elf pki=$work/$3 flags=() text data bss
    local -A trust=([pdk]=server.pub.der [full]=root.pem.der)
    local slots=("$pki/${trust[$1]}")
    if [[ ${4-} == mutual ]]; then
        slots+=("$pki/device.pem.der" "$pki/device.key.der")
        flags=(--client-ca "$pki/ca/root.pem")
    fi
    start_server --cert "$pki/server.pem" --key "$pki/server.key" "${flags[@]}"
    emulate "$elf" "tcp:127.0.0.1:$port,nodelay=on" "${slots[@]}" < /dev/null > "$work/report"
    read -r text data bss _ < <(size "$elf" | tail -1)
    jq --slurp --argjson level "$2" --argjson static $((data + bss)) \
        --argjson flash $((text + data + $(cat "${slots[@]}" | wc -c))) \
        'add + {$level, flash_bytes: $flash, static_bytes: $static}
        | .ram_bytes = .static_bytes + .heap_bytes + .stack_bytes' "$work/report"
}

# Writes an array of every client's figures to $work/figures.
measure_all() {
    for level in 1 3; do
        make_pki "level-$level" "$level" --no-intermediate
        for own in anonymous mutual; do
            measure pdk "$level" "level-$level" $own
            measure full "$level" "level-$level" $own
        done
    done > "$work/rows"
    jq --slurp . "$work/rows" > "$work/figures"
}
