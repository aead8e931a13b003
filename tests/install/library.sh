#!/bin/sh
# What libcudahook brings into a process: its exports and its dependencies.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

library=$TOP_BUILDDIR/.libs/libcudahook.so
exports=$(nm -D --defined-only "$library" | awk '{ print $3 }')
dynamic=$(readelf -d "$library")

tap_contains "the component's entry point is exported" "$exports" cudahook_
tap_equal "nothing is exported but cudahook_* and the injection entry points" \
    "$(echo "$exports" | grep -Ev '^(cudahook_.*|InitializeInjection(Nvtx2|NvtxExtension)?)$')" ""
tap_equal "it links nothing but the C library" \
    "$(echo "$dynamic" | grep NEEDED | grep -Ev '\[(lib(c|m|dl|pthread|[a-z]*san)\.so|ld)')" ""
tap_contains "it has a versioned name" "$dynamic" "[libcudahook.so.0]"
tap_contains "it cannot be unloaded" "$dynamic" NODELETE
tap_done
