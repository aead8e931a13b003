#!/bin/sh
# What --lines costs kernels of about 1 ms, and whether it finds the slow load that one of them has.
set -eu
PATH=$TOP_BUILDDIR:$PATH
app=$TOP_BUILDDIR/tests/gpu/lines_app
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

bare=$("$app" timed | sed -n 's/^kernel_ms //p')
sampled=$(cudahook run -q --lines -o "$work/run" -- "$app" timed | sed -n 's/^kernel_ms //p')
planted=$(grep -n 'planted: slow load' "$TOP_SRCDIR/tests/gpu/lines_app.cu" | cut -d: -f1)

echo "PC sampling"
echo "$bare $sampled" | awk '{ printf "a kernel takes %.3f ms bare, and %.3f ms with --lines: " \
    "%.3f x (target: at most 1.1)\n", $1, $2, $2 / $1 }'
cudahook export --table lines "$work/run" | awk -F, -v planted="$planted" '
    NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
    NR == 2 { printf "the top line is %d, with %.1f%% long_scoreboard (the slow load is on %d)\n",
        $column["line"], 100 * $column["stall_long_scoreboard"] / $column["samples"], planted }'
