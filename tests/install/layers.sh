#!/bin/sh
# build-aux/check-layers passes a small tree, and fails for each way to break it.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# add FILE TEXT: appends a line to a source, and compiles it.
add() {
    mkdir -p "${1%/*}"
    touch "${1%.c}.h"
    echo "$2" >>"$1"
    cc -fPIC -Isrc -c -o "${1%.c}.o" "$1"
}

# link ARGUMENT...: makes the injected library.
link() {
    cc -shared -o .libs/libcudahook.so src/base/a.o "$@"
}

mkdir -p sound/.libs
cd sound || exit
for folder in src/base src/engine src/methods/one src/methods/two src/services/one \
    src/services/two utils/read; do
    echo "include $folder/Makefile.inc" >>Makefile.am
    add $folder/a.c "int $(echo $folder | tr / _);"
done
add src/engine/a.c 'int ch_engine; extern int src_base; int *below = &src_base;'
add src/base/b.c '#include "base/a.h"
int base_b;'
link -pthread
"$TOP_SRCDIR/build-aux/check-layers" . .
tap_equal "a sound tree passes" $? 0

# fails NAME MESSAGE COMMAND...: after the command, the check of a copy fails with that message.
fails() {
    name=$1 message=$2
    shift 2
    rm -rf ../broken
    cp -a . ../broken
    output=$(cd ../broken && "$@" && "$TOP_SRCDIR/build-aux/check-layers" . .) && output=passed
    tap_contains "$name" "$output" "$message"
}

fails "an include from a later folder" "src/engine comes after src/base" \
    add src/base/a.c '#include "engine/a.h"'
fails "a symbol of a later folder" "src/base/b uses src/engine/a (src_engine)" \
    add src/base/b.c 'extern int src_engine; int *p = &src_engine;'
fails "a circle of an include and a symbol" "a circle between files: src/base/" \
    add src/base/a.c 'extern int base_b; int *p = &base_b;'
fails "a method that knows another" "methods do not know each other" \
    add src/methods/two/a.c '#include "methods/one/a.h"'
fails "a service that knows another" "services do not know each other" \
    add src/services/two/a.c 'extern int src_services_one; int *p = &src_services_one;'
fails "a method that reaches into the engine" "only src/engine touches ch_engine" \
    add src/methods/one/a.c 'extern int ch_engine; int *p = &ch_engine;'
fails "a folder with no layer" "no layer" add src/stray/a.c '#include "base/a.h"'
fails "the reader in the library" "the injected library has utils_read" link utils/read/a.o
fails "a library beyond libc" "may need libc alone" link -Wl,--no-as-needed -lgcc_s
tap_done
