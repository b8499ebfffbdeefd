#!/usr/bin/env bash
# Lints the C, Go and shell beside the OpenSSL provider. Its tests run with the workspace's.
set -euo pipefail
cd bindings/openssl

sources=(src/*.c bench/*.c tests/c/*.c)
warnings=(-std=c11 -Werror -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
    -Wmissing-prototypes -Wformat=2 -Wundef)
for source in "${sources[@]}"; do
    # Against Debian's headers, and then against OpenSSL 4's.
    gcc "${warnings[@]}" -O2 -c -o /dev/null "$source"
    clang "${warnings[@]}" -isystem "${KEMTLS_OPENSSL%/bin/*}/include" -fsyntax-only "$source"
done
cppcheck --quiet --std=c11 --error-exitcode=1 --enable=warning,style,performance,portability \
    --library=posix "${sources[@]}"

shellcheck bench/run
cd tests/go
test -z "$(gofmt -l .)"
go vet .
echo "openssl: ${#sources[@]} C files, the Go peer and the benchmark are clean"
