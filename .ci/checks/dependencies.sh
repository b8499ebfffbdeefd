#!/usr/bin/env bash
# The commands and bindings that users install link neither liboqs nor ring, and only permissive licences.
set -euo pipefail

tree=$(cargo tree --locked -p kemtls-cli -p ca-tool -p kemtls-c -p kemtls-openssl -p kemtls-python \
    --edges normal --prefix none --format '{p}|{l}' | grep .)

if grep -E '^(oqs|oqs-sys|ring) ' <<< "$tree"; then
    echo "the default builds must not link these" >&2
    exit 1
fi

allowed='MIT|MIT-0|Apache-2.0|LLVM-exception|ISC|BSD-2-Clause|BSD-3-Clause|Unicode-3.0|Unlicense|Zlib|BSL-1.0|CC0-1.0|AND|OR|WITH|\*'
if cut -d '|' -f 2 <<< "$tree" | sed 's/^$/unstated/' | tr -s ' ()/' '\n' | sort -u | grep -vxE "($allowed)?"; then
    echo "these licences are not on the list" >&2
    exit 1
fi
echo "dependencies: $(cut -d ' ' -f 1 <<< "$tree" | sort -u | wc -l) crates, all under permissive licences"
