#!/bin/sh
# A kernel that launches others says so in its row.
# shellcheck source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"
tap_require_gpu

attempt run -o out "$TOP_BUILDDIR/tests/gpu/children"
tap_equal "the program's result is right" "$status" 0
tap_contains "the summary tells of the children" "$output" "Child kernels"
tap_equal "only the parent's row is marked" "$(cudahook export out | awk -F, '
    NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
    { printf "%s %s:%s ", $column["kernel"], $column["block_x"], $column["launches_kernels"] }')" \
    "parent 2:yes child 4: "
tap_done
