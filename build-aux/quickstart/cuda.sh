# shellcheck shell=bash disable=SC2154
# Finds the CUDA Toolkit for quickstart, or installs one.

# Prints the toolkit's CUPTI headers, if it has those of 12.6 or later, with the range profiler.
cupti_headers() {
    local folder
    for folder in "$1" "$1/extras/CUPTI" "$1"/targets/*-linux; do
        [[ -f $folder/include/cupti_range_profiler.h ]] && echo "$folder/include" && return
    done
    return 1
}

is_toolkit() {
    [[ -x $1/bin/nvcc ]] && cupti_headers "$1" >/dev/null
}

# From 13.2 on, CUPTI cannot even list its metrics where there is no driver.
cupti_works_here() {
    local version
    version=$(sed -n 's/^#define CUPTI_API_VERSION *\([0-9]*\).*/\1/p' \
        "$(cupti_headers "$1")/cupti_version.h")
    ((version < 130200)) || [[ -e /dev/nvidiactl || -e /dev/dxg ]]
}

# Prints the CUDA version that the driver is for, or nothing if there is no driver.
driver_version() {
    nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9.]*\).*/\1/p' || true
}

warn_of_driver() {
    local driver
    driver=$(driver_version)
    case $driver in
    [0-9].* | 1[01].* | 12.[0-4])
        say "This machine's driver is for CUDA $driver, and counting needs 12.5 or later. The build" \
            "goes on, but can only list and plan here until the driver is R555 or later"
        ;;
    esac
}

# Prints the newest toolkit version to install: CUPTI must not be newer than the driver.
newest_toolkit() {
    local driver
    driver=$(driver_version)
    case $driver in
    11.* | 12.[0-5]) echo 12.6 ;;
    12.* | 13.[0-2]) echo "$driver" ;;
    *) echo 13.0 ;;
    esac
}

# conda_forge create|install FOLDER PACKAGE...
conda_forge() {
    micromamba "$1" --yes --prefix "$2" --override-channels --channel conda-forge "${@:3}"
}

install_toolkit() {
    cuda=$build/cuda
    rm -rf "$cuda"
    step "Installing the CUDA Toolkit from conda-forge" conda_forge create "$cuda" \
        "cuda-version>=12.6,<=$(newest_toolkit)" cuda-nvcc-impl cuda-cudart-dev \
        cuda-cudart-static cuda-cupti-dev
    # NVTX is only headers, which suit any toolkit. Not every version has a package of them.
    step "Installing NVTX from conda-forge" conda_forge install "$cuda" --no-deps "cuda-nvtx-dev>=12"
}

warn_of_cupti() {
    cupti_works_here "$cuda" ||
        say "The CUPTI of $cuda needs a driver. To list events or run the tests here, set" \
            "CUDA_HOME to a toolkit from 12.6 to 13.1, or unset it and install micromamba"
}

# Sets `cuda`.
find_cuda() {
    local nvcc last_resort=""
    warn_of_driver
    if [[ ${CUDA_HOME-} ]]; then
        cuda=$(in_folder "$caller_folder" realpath -ms "$CUDA_HOME")
        is_toolkit "$cuda" ||
            die "CUDA_HOME=$CUDA_HOME is not a CUDA Toolkit 12.6 or later with nvcc and CUPTI"
        warn_of_cupti
        return
    fi
    nvcc=$(command -v nvcc) || nvcc=/usr/local/cuda/bin/nvcc
    for cuda in "${nvcc%/bin/nvcc}" /usr/local/cuda "$build/cuda"; do
        is_toolkit "$cuda" || continue
        cupti_works_here "$cuda" && return
        last_resort=${last_resort:-$cuda}
    done
    if has micromamba; then
        install_toolkit
        return
    fi
    cuda=$last_resort
    [[ $cuda ]] ||
        die "no CUDA Toolkit 12.6 or later with CUPTI: set CUDA_HOME to one, or install" \
            "micromamba, with which quickstart gets one from conda-forge"
    warn_of_cupti
}

# Instruction traces run nvdisasm, which a minimal toolkit lacks. This one lands beside the command.
offer_nvdisasm() {
    local folder=$build/nvdisasm
    [[ ${CONFIGURE_FLAGS-} != *--disable-sass* && ! -x $cuda/bin/nvdisasm ]] || return 0
    [[ ! -x $prefix/bin/nvdisasm ]] || return 0
    has nvdisasm && return
    say "Getting nvdisasm from conda-forge"
    rm -rf "$folder"
    if has micromamba && quietly conda_forge create "$folder" --no-deps cuda-nvdisasm=13.0; then
        install -D "$folder/bin/nvdisasm" "$prefix/bin/nvdisasm"
    else
        say "Going on without instruction traces: they need the CUDA Toolkit's nvdisasm on PATH"
    fi
    rm -rf "$folder"
}
