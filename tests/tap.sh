# shellcheck shell=sh
# The Test Anything Protocol for a test script. Source it, and end with tap_done.

tap_count=0
tap_failures=0

# tap_ok NAME COMMAND...: passes if the command succeeds.
tap_ok() {
    tap_name=$1
    shift
    tap_count=$((tap_count + 1))
    if "$@" >&2; then
        echo "ok $tap_count - $tap_name"
    else
        tap_failures=$((tap_failures + 1))
        echo "not ok $tap_count - $tap_name"
        echo "$*" | sed 's/^/# /'
    fi
}

# tap_equal NAME GOT WANT
tap_equal() {
    tap_ok "$1" test "$2" = "$3"
}

tap_has_part() {
    case $1 in
    *"$2"*) return 0 ;;
    *) return 1 ;;
    esac
}

# tap_contains NAME TEXT PART
tap_contains() {
    tap_ok "$1" tap_has_part "$2" "$3"
}

# tap_skip NAME REASON
tap_skip() {
    tap_count=$((tap_count + 1))
    echo "ok $tap_count - $1 # SKIP $2"
}

tap_skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

tap_has_gpu() {
    [ -e /dev/nvidiactl ] || [ -e /dev/dxg ]
}

tap_require_gpu() {
    tap_has_gpu || tap_skip_all "no NVIDIA GPU"
}

tap_done() {
    [ "$tap_count" -gt 0 ] || tap_ok "the test checks something" false
    echo "1..$tap_count"
    [ "$tap_failures" -eq 0 ]
}
