#!/bin/sh
# The speed of cudahook.load(). `make bench-load` runs it with no GPU.
# shellcheck source=tests/python/package.sh
. "$TOP_SRCDIR/tests/python/package.sh"
if python_has pandas; then
    "$python" "$TOP_SRCDIR/tests/bench/load.py"
else
    echo "SKIP: load() needs pandas"
fi
