# shellcheck shell=bash
# The Python package. The caller sets `top`, `build`, `jobs` and `cuda`.

python=${build:?}/python/bin/python

# Makes build/python, with what builds the wheel.
prepare_python() {
    quietly "$python" -c 'import hatchling' && return
    has python3 || offer_tool "the Python package" python3:python3:python3
    quietly python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || return
    quietly python3 -c 'import ensurepip' ||
        offer_tool "the Python package" ensurepip:python3-venv:python3
    quietly python3 -m venv --clear "$build/python" && quietly "$python" -m pip install hatchling
}

build_wheel() {
    rm -f "$build"/dist/cudahook-*.whl
    if ! prepare_python; then
        say "Going on without the Python package, which needs Python 3.10 or later, and PyPI"
        return
    fi
    step "Building the wheel into build/dist" env CUDA_HOME="${cuda:?}" JOBS="${jobs:?}" \
        "$python" -m pip wheel --no-deps --no-build-isolation -w "$build/dist" "${top:?}"
}

# Lets the tests use the wheel as it is installed.
install_wheel() {
    local wheel=("$build"/dist/cudahook-*.whl)
    [[ -f ${wheel[0]} ]] || return 0
    quietly "$python" -m pip uninstall --yes cudahook
    step "Installing the wheel in build/python" "$python" -m pip install "${wheel[0]}" pytest
    export CUDAHOOK_PYTHON=$python
}
