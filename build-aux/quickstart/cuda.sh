# shellcheck shell=bash disable=SC2154
# Finds the CUDA Toolkit for quickstart, or installs one.

# Whether the folder holds nvcc and a CUPTI of 12.6 or later, which brought the range profiler.
is_toolkit() {
    local folder
    [[ -x $1/bin/nvcc ]] || return
    for folder in "$1" "$1/extras/CUPTI" "$1"/targets/*-linux; do
        [[ -f $folder/include/cupti_range_profiler.h ]] && return
    done
    return 1
}

# Prints the newest toolkit version to install: CUPTI must not be newer than the driver.
newest_toolkit() {
    local driver
    driver=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9.]*\).*/\1/p') || true
    case $driver in
    11.* | 12.[0-5]) echo 12.6 ;;
    12.* | 13.[0-2]) echo "$driver" ;;
    *) echo 13.0 ;;
    esac
}

install_toolkit() {
    local options=(--yes --prefix "$cuda" --override-channels --channel conda-forge)
    rm -rf "$cuda"
    step "Installing the CUDA Toolkit from conda-forge" micromamba create "${options[@]}" \
        "cuda-version>=12.6,<=$(newest_toolkit)" cuda-nvcc-impl cuda-cudart-dev \
        cuda-cudart-static cuda-cupti-dev
    quietly micromamba install "${options[@]}" --freeze-installed cuda-nvtx-dev ||
        say "conda-forge has no NVTX headers for this toolkit; going on without them"
}

# Sets `cuda`.
find_cuda() {
    local nvcc
    if [[ ${CUDA_HOME-} ]]; then
        cuda=$(in_folder "$caller_folder" realpath -ms "$CUDA_HOME")
        is_toolkit "$cuda" ||
            die "CUDA_HOME=$CUDA_HOME is not a CUDA Toolkit 12.6 or later with nvcc and CUPTI"
        return
    fi
    nvcc=$(command -v nvcc) || nvcc=/usr/local/cuda/bin/nvcc
    for cuda in "${nvcc%/bin/nvcc}" /usr/local/cuda "$build/cuda"; do
        is_toolkit "$cuda" && return
    done
    has micromamba ||
        die "no CUDA Toolkit 12.6 or later with CUPTI: set CUDA_HOME to one, or install" \
            "micromamba, with which quickstart gets one from conda-forge"
    install_toolkit
}
