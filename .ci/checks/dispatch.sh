#!/bin/bash
# Runs the KEMs' tests and vectors on older CPUs, emulated by qemu. Each must get the right back
# end, and qemu stops at any instruction that its model lacks.
set -euo pipefail
: "${KEMTLS_VECTORS:?must name the folder of test vectors}"

tests=$(cargo test -q -p mlkem-avx512 --release --test kem --no-run --message-format json |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
sntrup_tests=$(cargo test -q -p sntrup-batch --release --test api --no-run --message-format json |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

run_as() {
    local model=$1 backends=$2 backend=${2%%,*}
    shift 2
    # qemu warns about features of the model that it lacks, none of which matter here.
    MLKEM_EXPECTED_BACKENDS=$backends qemu-x86_64 -cpu "$model" "$tests" -q "$@" 2>&1 |
        grep -v "TCG doesn't support"
    SNTRUP_EXPECTED_BACKEND=$backend qemu-x86_64 -cpu "$model" "$sntrup_tests" -q --include-ignored \
        back_end outside_vector 2>&1 | grep -v "TCG doesn't support"
    echo "dispatch: $model gets the $backend back end, and passes"
}

run_as Haswell avx2,portable --include-ignored --skip ten_thousand --skip memory::
run_as Nehalem portable --include-ignored --skip ten_thousand --skip memory::
# A CPU that has AVX2, under a system that has not enabled it.
run_as Haswell,-xsave portable api::
