#!/bin/sh
# What doctor, run and quickstart say of a driver that is too old to count.
# shellcheck source=tests/command/common.sh
. "$TOP_SRCDIR/tests/command/common.sh"

ln -s "$TOP_BUILDDIR/tests/command/.libs/libold_driver.so" libcuda.so.1
output=$(LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH cudahook doctor)
tap_equal "doctor fails" $? 1
tap_contains "and gives both versions" "$output" \
    "PROBLEM  driver      the driver is for CUDA 12.4, and counting needs 12.5"
tap_contains "and the remedy" "$output" "fix: update it to R555"

(
    export LD_LIBRARY_PATH="$PWD:$LD_LIBRARY_PATH"
    cudahook run -o counted -e sm__cycles_elapsed.sum -- touch started 2>refusal
    cudahook run -o traced -- touch traced_started 2>/dev/null
)
tap_contains "run refuses events" "$(cat refusal)" "the driver is for CUDA 12.4, and counting needs"
tap_equal "before the program starts, and still traces" "$(echo *started)" traced_started

# quickstart_says VERSION: its warning under a driver for that version of CUDA.
quickstart_says() {
    printf '#!/bin/sh\necho "| Driver Version: 1.2   CUDA Version: %s |"\n' "$1" >nvidia-smi
    chmod +x nvidia-smi
    # shellcheck disable=SC2016
    PATH=$PWD:$PATH bash -ec '. "$0/common.sh"; . "$0/cuda.sh"; warn_of_driver' \
        "$TOP_SRCDIR/build-aux/quickstart"
}

for version in 11.8 12.4; do
    tap_contains "quickstart warns of $version" "$(quickstart_says $version)" \
        "CUDA $version, and counting needs 12.5"
done
tap_equal "and not of later ones" "$(quickstart_says 12.5; quickstart_says 13.0)" ""
tap_done
