#!/bin/sh
# PAPI's own tests of every component, compiled from the source that quickstart built.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

source=$PAPI_ROOT/../papi/src
[ -f "$source/ctests/all_native_events.c" ] || tap_skip_all "this PAPI was not built by quickstart"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
tap_has_gpu || export PAPI_CUDAHOOK_CHIP=GH100

# passes NAME [ARGUMENT FOR THE COMPILER...]
passes() {
    name=$1
    shift
    ${CC:-gcc} -w -I"$PAPI_ROOT/include" -I"$source" -I"$source/testlib" -o "$folder/$name" \
        "$source/ctests/$name.c" "$source/testlib/test_utils.c" "$@" \
        -L"$PAPI_ROOT/lib" -Wl,-rpath,"$PAPI_ROOT/lib" -lpapi &&
        "$folder/$name" >"$folder/$name.out" && grep -q PASSED "$folder/$name.out"
}

tap_ok "disable_component passes" passes disable_component
tap_ok "get_event_component passes" passes get_event_component
tap_ok "it saw our events" grep -q cudahook:::dram__bytes_read "$folder/get_event_component.out"

if tap_has_gpu; then
    tap_ok "all_native_events passes on a sample" passes all_native_events \
        "$TOP_SRCDIR/tests/site/sample_events.c" -Wl,--wrap=PAPI_enum_cmp_event
    output=$folder/all_native_events.out
    tap_ok "it starts and stops over 100 of ours" test "$(grep -c 'Stopped cudahook' "$output")" -gt 100
    grep 'Error adding cudahook' "$output" | sed 's/^/# /'
else
    tap_skip "all_native_events" "no NVIDIA GPU"
fi
tap_done
