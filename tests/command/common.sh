# shellcheck shell=sh
# For the tests of the command that need no GPU. Each works in a folder of its own.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
PATH=$TOP_BUILDDIR:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
unset RANK OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK PALS_RANKID SLURM_STEP_ID

# attempt ARGUMENT...: runs the command, and sets $output (both streams) and $status.
# shellcheck disable=SC2034
attempt() {
    output=$(cudahook "$@" 2>&1)
    status=$?
}

# refuses NAME MESSAGE ARGUMENT...: the command fails with that message, and starts no program.
refuses() {
    name=$1 message=$2
    shift 2
    attempt "$@"
    if [ "$status" -eq 0 ] || [ -e started ]; then
        output="it was not refused"
    fi
    rm -f started
    tap_contains "$name" "$output" "$message"
}
