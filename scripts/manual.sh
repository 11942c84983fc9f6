#!/usr/bin/env bash
# Usage: scripts/manual.sh BIN_DIRECTORY OUTPUT_DIRECTORY
# Makes a man page of the --help of each program and of each command of invctl.
set -euo pipefail
scripts=$(dirname "$0")
PATH=$1:$scripts:$PATH
output=$2
version=$(invctl --version | awk '{ print $2; exit }')

page() {
    local name=$*
    name=${name// /-}
    "$@" --help | awk -v name="$name" -v version="$version" -f "$scripts/manual.awk" \
        >"$output/$name.1"
}

mkdir -p "$output"
for program in invctl invgrid-coordinator invgrid-worker invgrid-launch; do
    page "$program"
done
for command in $(invctl --help | awk '/^Commands:/, /^$/ { if (/^ /) print $1 }'); do
    page invctl "$command"
done
