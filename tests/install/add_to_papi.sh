#!/bin/sh
# cudahook-add-to-papi, on a stand-in for PAPI's tree whose configure records its arguments.
# shellcheck source=tests/tap.sh
. "$TOP_SRCDIR/tests/tap.sh"

add=$TOP_SRCDIR/utils/cudahook-add-to-papi
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
mkdir -p "$tree/src/components"
printf '#!/bin/sh\nprintf "[%%s]" "$@" >arguments\n' >"$tree/src/configure"
chmod +x "$tree/src/configure"

set_version() {
    printf '#define PAPI_VERSION  \tPAPI_VERSION_NUMBER(%s,0,0)\n' "$1" >"$tree/src/papi.h"
}

arguments_after() {
    rm -f "$tree/src/arguments"
    "$add" "$@" >/dev/null && cat "$tree/src/arguments"
}

for version in 6,0 7,4; do
    set_version $version
    tap_contains "PAPI $version is refused" "$("$add" "$tree" 2>&1)" "needs 7.0 to 7.3"
done
tap_ok "a refused tree is not changed" test ! -e "$tree/src/components/cudahook"
tap_contains "another folder is refused" "$("$add" "$tree/src/components" 2>&1)" "not an unpacked"

set_version 7,2
tap_equal "a fresh tree" "$(arguments_after "$tree" --prefix=/opt/p)" \
    "[--prefix=/opt/p][--with-components=cudahook]"
tap_ok "the component is copied" test -f "$tree/src/components/cudahook/Rules.cudahook"

echo "echo \"'--with-components=sde cudahook rapl' 'CFLAGS=-O2 -g'\"" >"$tree/src/config.status"
tap_equal "a configured tree keeps its arguments and components, each once" \
    "$(arguments_after "$tree/src" --with-components='cuda sde')" \
    "[CFLAGS=-O2 -g][--with-components=sde cudahook rapl cuda]"
tap_done
