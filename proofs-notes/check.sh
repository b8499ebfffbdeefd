#!/usr/bin/env bash
# Runs each row of models/expected.txt through Verifpal, and compares the verdicts.
#
# Usage: check.sh [MODEL...]
#   VERIFPAL  the program (default: verifpal)
#   SESSIONS  concurrent sessions for each side (default: 2)
#   REPORTS   a directory in which to keep each edited model and its attack traces
set -euo pipefail

models=$(dirname "${BASH_SOURCE[0]}")/models
verifpal=${VERIFPAL:-verifpal}
sessions=${SESSIONS:-2}

die() {
    echo "check.sh: $*" >&2
    exit 2
}

command -v "$verifpal" >/dev/null ||
    die "$verifpal not found; run: cargo install --locked --ignore-rust-version verifpal --version 1.6.7"
for model in "$@"; do
    [[ -f $models/$model.vp ]] || die "there is no model $models/$model.vp"
done

if [[ -n ${REPORTS:-} ]]; then
    reports=$REPORTS
    mkdir -p "$reports"
else
    reports=$(mktemp -d)
    trap 'rm -rf "$reports"' EXIT
fi

# Prints a model with its edits applied. An edit that has stopped matching would test nothing.
edited() {
    local text before edit
    text=$(<"$models/$1.vp")
    for edit in "${@:2}"; do
        before=$text
        text=$(sed -f "$models/edits/$edit.sed" <<<"$before") || exit 2
        [[ $text != "$before" ]] || die "the edit $edit changes nothing in $1.vp"
    done
    echo "$text"
}

failures=0
while read -r -a row; do
    [[ ${#row[@]} -gt 0 && ${row[0]} != '#'* ]] || continue
    [[ $# -eq 0 || " $* " == *" ${row[0]} "* ]] || continue
    expected=${row[1]} count=$sessions
    if [[ ${row[-1]} == one-session ]]; then
        count=1
        unset 'row[-1]'
    fi
    variant=("${row[0]}" "${row[@]:2}")
    stem=$reports/$(IFS=_ && echo "${variant[*]}")
    edited "${variant[@]}" >"$stem.vp"

    # Verifpal looks for updates when its output is a terminal.
    "$verifpal" verify "$stem.vp" --sessions "$count" --result-code </dev/null >"$stem.txt" 2>&1 ||
        die "Verifpal failed on ${variant[*]}: $(tail -n 20 "$stem.txt")"
    found=$(tail -n 1 "$stem.txt" | sed 's/[ace]0/./g; s/[ace]1/X/g')

    if grep -q 'search truncated' "$stem.txt"; then
        outcome="FAILED: the search was cut short"
    elif [[ $found != "$expected" ]]; then
        outcome="FAILED: expected $expected"
    else
        outcome=ok
    fi
    [[ $outcome == ok ]] || failures=$((failures + 1))
    printf '%-13s %-58s %s\n' "$found" "${variant[*]}" "$outcome"
done <"$models/expected.txt"

echo "$failures failed, at $sessions sessions, in $SECONDS s"
[[ $failures -eq 0 ]]
