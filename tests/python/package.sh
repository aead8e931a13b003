# shellcheck shell=sh
# Sets `python` to an interpreter that can import cudahook. CUDAHOOK_PYTHON names one that has the
# wheel. Otherwise the package is put together from the sources and this build.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=${CUDAHOOK_PYTHON:-python3}
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$TOP_SRCDIR/tests/report${PYTHONPATH:+:$PYTHONPATH}"

if [ -z "${CUDAHOOK_PYTHON-}" ]; then
    cp -R "$TOP_SRCDIR/python/cudahook" "$scratch"
    chmod -R u+w "$scratch"
    mkdir -p "$scratch/cudahook/native/bin" "$scratch/cudahook/native/lib"
    ln -s "$TOP_BUILDDIR/cudahook" "$scratch/cudahook/native/bin"
    ln -s "$TOP_BUILDDIR/.libs/libcudahook.so.0" "$scratch/cudahook/native/lib"
    PYTHONPATH=$scratch:$PYTHONPATH
fi

# python_has MODULE...
python_has() {
    "$python" -c 'import importlib.util, sys
sys.exit(sys.version_info < (3, 10) or not all(map(importlib.util.find_spec, sys.argv[1:])))' \
        "$@" 2>/dev/null
}

# python_test FILE [PYTEST-ARGUMENT...]: conftest.py prints the results, and the rest is detail.
python_test() {
    python_has pandas pytest || tap_skip_all "no Python 3.10 with pandas and pytest"
    file=$TOP_SRCDIR/tests/python/$1
    shift
    TAP_FILE=$scratch/tap "$python" -m pytest -q -p no:cacheprovider --basetemp "$scratch/tmp" \
        "$file" "$@" >&2
    status=$?
    cat "$scratch/tap"
    return "$status"
}
