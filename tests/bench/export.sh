#!/bin/sh
# The speed and memory of `cudahook export`. `make bench-export` runs it with no GPU.
set -eu

echo "Export, best of 3 (target: 1 M records a second, in flat memory), on:"
sed -n '/^model name/{s/.*: /  /p;q;}' /proc/cpuinfo
"$TOP_BUILDDIR/tests/bench/export" "$TOP_BUILDDIR/cudahook"
