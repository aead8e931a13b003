#!/bin/sh
# What an instruction trace costs. With a buffer that holds all of it, every warp records in one
# pass, which is compared with the kernel itself. The rate counts all from the rewriting to the
# closed file, and is given for the default buffer too.
set -eu
PATH=$TOP_BUILDDIR:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

measure() {
    PAPI_CUDAHOOK_VERBOSE=1 PAPI_CUDAHOOK_SASS_BUFFER_MB=$1 cudahook run --sass -o "$work/$1" \
        -- "$TOP_BUILDDIR/tests/bench/sass" >"$work/log" 2>&1 || cat "$work/log"
    grep 'instruction trace:' "$work/log" || true
    sed -n 's/.*traced \([a-z]*\): records=/\1 /p' "$work/log" | sed 's/[a-z_]*=//g' | {
        launch=0
        while read -r name records passes kernel_ns pass_ns total_ns; do
            launch=$((launch + 1))
            bytes=$(cat "$work/$1"/instructions/*-$launch.sass | wc -c)
            echo "$name $1 $records $passes $kernel_ns $pass_ns $total_ns $bytes"
        done
    } | awk '{ printf "%-11s %9d %9.1f %6d %9.3f %8s %13.1f %12.3f\n", $1, $2, $3 / 1e6, $4,
        $5 / 1e6, $4 == 1 ? sprintf("%.1f x", $6 / $5) : "", $3 / $7 * 1e3, $8 / $3 }'
}

echo "Instruction traces, with addresses"
echo "kernel      buffer MB M records passes kernel ms     pass M records / s bytes / record"
measure 32768
measure 1024
