#!/usr/bin/env bash
# Every library keeps the API and the cargo features of the released commit, and a planted break
# shows that the comparison can fail. cargo-semver-checks does not see a changed type of argument.
set -euo pipefail

release=4bddd12
version=0.51.0
libraries=(mlkem-avx512 sntrup-batch kem-suite kem-certs kemtls-core kemtls-pdk kemtls-blocking kemtls-tokio)
# The released features but oqs, which adds no item and would build liboqs.
features=kem-suite/rustls-0_23,kem-certs/encrypted-keys,kem-certs/idna,kemtls-tokio/axum,kemtls-tokio/hyper

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/released-api
export PATH=$target/semver-checks/bin:$PATH CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false

# Optimised, it would take far longer to build than it saves.
[[ $(cargo-semver-checks --version 2> /dev/null) == "cargo-semver-checks $version" ]] ||
    cargo install -q --locked --debug --config 'profile.dev.package."*".opt-level=0' \
        --root "$target/semver-checks" "cargo-semver-checks@$version"

# describe SOURCE NAME: writes the features of a workspace, and rustdoc's view of it with and without them.
describe() (
    cd "$1"
    export CARGO_TARGET_DIR=$work/build RUSTC_BOOTSTRAP=1
    export RUSTDOCFLAGS='-Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow'
    packages=("${libraries[@]/#/--package=}")
    # The two sides share their dependencies, and cargo would take one's crates for the other's.
    cargo clean -q "${packages[@]}"
    for flag in --no-default-features "--features=$features"; do
        cargo doc -q --locked --lib --no-deps --config profile.dev.package.aws-lc-sys.opt-level=0 \
            "${packages[@]}" "$flag"
        mkdir -p "$work/$2/${flag%=*}"
        mv "$CARGO_TARGET_DIR"/doc/*.json "$work/$2/${flag%=*}"
    done
    cargo metadata --locked --no-deps --format-version 1 |
        jq -r '.packages[] | select(.publish != []) | .name + "/" + (.features | keys[])' |
        sort > "$work/$2/features"
)

# compare NAME LIBRARY...: fails if today's libraries lack something that NAME's have.
compare() {
    local old=$work/$1 new=$work/current status=0 library view
    shift
    comm -23 "$old/features" "$new/features" | sed 's/^/feature removed: /' | grep . && status=1
    for library in "$@"; do
        for view in {--features,--no-default-features}/"${library//-/_}.json"; do
            # A library without features looks the same both ways.
            [[ $view == --no-* ]] && cmp -s "$old/$view" "$old/--features/${view#*/}" && continue
            # The version number does not move between releases, so it cannot say what is allowed.
            cargo-semver-checks semver-checks --release-type minor --color never \
                --baseline-rustdoc "$old/$view" --current-rustdoc "$new/$view" > "$work/log" 2>&1 ||
                { echo "$view:" && cat "$work/log" && status=1; }
        done
    done
    return $status
}

rm -rf "$work"/{source,released,current,planted,mixed}
mkdir -p "$work/source"
git archive "$release" | tar -x -C "$work/source"
describe "$work/source" released
describe . current
compare released "${libraries[@]}"
echo "released-api: ${#libraries[@]} libraries keep the API and the features of $release"

# The released protocol tests, with their helpers, against today's crates.
mkdir "$work/mixed"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/mixed"
rm -r "$work"/mixed/tests/{src,tests}
git archive "$release" tests/src tests/tests/protocol | tar -x -m -C "$work/mixed"
for defaults in true false; do
    (
        cd "$work/mixed"
        [[ $defaults == true ]] || sed -i '/{ path = /s/ }$/, default-features = false }/' Cargo.toml
        CARGO_TARGET_DIR=$work/build cargo check -q --locked \
            --config profile.dev.package.aws-lc-sys.opt-level=0 -p kemtls-tests --test protocol
    )
done
echo "released-api: the protocol tests of $release compile, with and without default features"

# With these in the release, today's library has dropped them.
echo '#[doc = "Planted."] pub fn planted() {}' >> "$work/source/sntrup-batch/src/lib.rs"
printf '[features]\nplanted = []\n' >> "$work/source/sntrup-batch/Cargo.toml"
describe "$work/source" planted
if report=$(compare planted sntrup-batch) ||
    [[ $report != *'function sntrup_batch::planted'* || $report != *'removed: sntrup-batch/planted'* ]]; then
    echo "released-api: the planted breaks were not both found: $report" >&2
    exit 1
fi
echo "released-api: a planted break of each kind is found"
