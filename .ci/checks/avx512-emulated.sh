#!/bin/bash
# Runs the ML-KEM tests on a Skylake-X and an Ice Lake emulated by Bochs, each of which must pick its
# own variant of the AVX-512 back end. It leaves out a variant that this CPU runs itself, unless
# EMULATE_ALL is set.
# It boots Debian's kernel with the test binaries in an initramfs: no disk, no network, and output
# on a serial port. Arguments replace the test filter, for example `ten_thousand`.
set -euo pipefail

# Each model, and the back ends that it must find.
declare -A models
lacks() { [[ -n ${EMULATE_ALL:-} ]] || ! grep -qw "$1" /proc/cpuinfo; }
if lacks avx512bw; then models[corei7_skylake_x]=avx512,avx2,portable; fi
if lacks avx512_vbmi2; then models[corei7_icelake_u]=avx512,avx512-base,avx2,portable; fi
if [[ ! -v models[corei7_skylake_x] && ! -v models[corei7_icelake_u] ]]; then
    echo "avx512: this CPU runs both variants itself, so nothing is emulated"
    exit 0
fi
: "${KEMTLS_VECTORS:?must name the folder of test vectors}"
# The stack and wiping tests check nothing that depends on the instructions, and are slow here.
filter=${*:---skip ten_thousand --skip memory::}

cache=$(realpath -m "${CARGO_TARGET_DIR:-target}/emulator")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$cache" "$work/iso" "$root"/{proc,tests,vectors/kemtls}

# Installing a kernel would touch this machine's boot files, so it is only unpacked.
if [[ ! -s $cache/vmlinuz ]]; then
    package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
    (cd "$work" && apt-get download -qq "$package" 2>/dev/null)
    dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/vmlinuz"
    mv "$work/vmlinuz" "$cache"
fi

add_program() {
    strip -o "$root/$2" "$1"
    { ldd "$1" || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' |
        xargs -r cp -L --parents -t "$root"
}
test_binary() {
    cargo test -q -p mlkem-avx512 --no-run --message-format json "$@" |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}
# The kernel tests keep their debug assertions of bounds; the rest runs the code that users get.
add_program "$(test_binary --lib)" tests/kernels
add_program "$(test_binary --release --test kem)" tests/kem
add_program "$(command -v busybox)" busybox
cp -r --no-preserve=mode "$KEMTLS_VECTORS/ml-kem" "$root/vectors"
cp "$KEMTLS_VECTORS/kemtls/ind1cca.json" "$root/vectors/kemtls"

cat >"$root/init" <<EOF
#!/busybox sh
/busybox mount -t proc proc /proc
export KEMTLS_VECTORS=/vectors MLKEM_BACKEND=avx512
[ -n "\$MLKEM_EXPECTED_BACKENDS" ] &&
    /tests/kernels --color never --skip schedule:: --skip field:: &&
    /tests/kem --color never --include-ignored $filter && echo "guest: all passed"
/busybox sleep 1
/busybox poweroff -f
EOF
chmod +x "$root/init"
(cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/iso/initrd"

cp "$cache/vmlinuz" /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$work/iso"
# Debian's Bochs starts in its debugger.
printf 'continue\nquit\n' >"$work/debugger"

emulate() {
    local model=$1 run=$work/$1
    cp -r "$work/iso" "$run"
    # Bochs 2.7 reports XSAVE sizes that Linux rejects unless the compacted forms and PKU are off.
    # Linux hands a parameter that it does not know to init, as a variable.
    cat >"$run/isolinux.cfg" <<EOF
default tests
label tests
kernel vmlinuz
append initrd=initrd console=ttyS0,115200 quiet mitigations=off cryptomgr.notests clearcpuid=xsaves,xsavec,pku,fsrm MLKEM_EXPECTED_BACKENDS=${models[$model]}
EOF
    xorriso -as mkisofs -quiet -o "$run.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 \
        -boot-info-table "$run" 2>/dev/null

    cat >"$run/bochsrc" <<EOF
cpu: model=$model, ips=200000000, reset_on_triple_fault=0
megs: 256
clock: sync=none
display_library: term
ata0-master: type=cdrom, path=$run.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=$run/serial
speaker: enabled=0
sound: driver=dummy
log: $run/log
panic: action=fatal
EOF
    # Bochs exits with an error when the guest powers off.
    TERM=dumb timeout -s KILL "${EMULATOR_SECONDS:-900}" bochs-bin -q -f "$run/bochsrc" -rc "$work/debugger" \
        </dev/null >"$run/screen" 2>&1 || true
}

for model in "${!models[@]}"; do
    emulate "$model" &
done
wait

for model in "${!models[@]}"; do
    run=$work/$model
    tr -d '\r' <"$run/serial" || true
    if ! grep -qs '^guest: all passed' "$run/serial"; then
        tail "$run/screen" "$run/log" >&2
        echo "avx512: FAILED under emulation, on $model" >&2
        exit 1
    fi
    echo "avx512: passed, emulated by Bochs as $model; this says nothing about speed or timing"
done
