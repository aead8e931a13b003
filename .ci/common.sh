# shellcheck shell=bash
# Sourced by each step. Leaves the shell at the top of the checkout.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
# shellcheck source=build-aux/quickstart/common.sh
. build-aux/quickstart/common.sh

mkdir -p build
log=$PWD/build/ci-${0##*/}.log
: >"$log"
jobs=${JOBS:-$(nproc)}
export jobs

# In an exported tree, an empty repository lets git list the files all the same.
require_tools git:git:git
git=(git)
if [[ ! -e .git ]] || ! quietly git ls-files .ci; then
    quietly git init --bare build/empty.git
    git=(git --git-dir=build/empty.git --work-tree=.)
fi

# sources PATTERN...: the checkout's files that match, committed or not.
sources() {
    local file
    "${git[@]}" ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
        [[ ! -f $file || -L $file ]] || echo "$file"
    done
}

# configured TEXT: expands make variables as the main build has them.
configured() {
    [[ -f build/obj/Makefile ]] || die "nothing is configured: run ./quickstart build first"
    make -s -C build/obj Makefile >&2
    make -s --no-print-directory -C build/obj --eval="ci-print: ; @printf '%s\n' $1" ci-print
}
