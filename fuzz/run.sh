#!/usr/bin/env bash
# Usage: fuzz/run.sh [SECONDS [TARGET...]]. The default is 600 seconds of every target.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)

# The parsers have no unsafe code for a sanitizer to watch, and without one stable Rust will do.
for target in "${targets[@]}"; do
    cargo fuzz run --release --sanitizer none --codegen-units 4 "$target" -- \
        -max_total_time="$seconds" -timeout=20 -rss_limit_mb=1024 -max_len=16384 \
        -entropic_scale_per_exec_time=1 -print_final_stats=1
done
