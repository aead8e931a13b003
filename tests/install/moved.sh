#!/bin/sh
# A copy of quickstart's install tree works by itself, with no variable set.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

[ -x "$PAPI_ROOT/bin/cudahook-example" ] || tap_skip_all "not installed beside PAPI by quickstart"
moved=$(mktemp -d)
trap 'rm -rf "$moved"' EXIT
cp -a "$PAPI_ROOT/." "$moved"

output=$(env -i LD_DEBUG=libs LD_DEBUG_OUTPUT="$moved/loads" "$moved/bin/cudahook-example")
tap_equal "the example succeeds" $? 0
if tap_has_gpu; then
    tap_contains "it counts" "$output" "Every known value is exact"
else
    tap_contains "it says that there is no GPU" "$output" "No GPU"
    tap_contains "it shows the catalogue" "$output" "lts__t_bytes"
    tap_contains "it shows the plan" "$output" "passes on GH100"
fi
for library in libpapi libpfm libcudahook; do
    tap_ok "$library is the copy's own" grep -q "calling init: $moved/.*/$library\.so" "$moved"/loads.*
done
tap_equal "the command needs no library but the copy's and the C library" \
    "$(env -i ldd "$moved/bin/cudahook" | grep '=>' | grep -Fv "$moved/" |
        grep -Ev '[[:space:]]lib(c|m|dl|rt|pthread)\.so')" ""
tap_contains "the command works" "$(env -i "$moved/bin/cudahook" plan --chip GH100 -e flop_count_sp)" pass
tap_contains "PAPI's utilities see the component" \
    "$(env -i "$moved/bin/papi_component_avail" 2>&1)" cudahook
tap_equal "no run path leads back to the build" \
    "$(readelf -d "$moved"/bin/papi_* "$moved/bin/cudahook" "$moved"/lib/*.so 2>/dev/null | grep PATH | grep -F '[/')" ""
tap_done
