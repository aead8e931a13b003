# shellcheck shell=bash disable=SC2154
# Gets PAPI's source for quickstart, and builds it with the component into $prefix.

papi_url=https://icl.utk.edu/projects/papi/downloads/papi-7.1.0.tar.gz
# As in Spack's recipe for PAPI.
papi_sha256=5818afb6dba3ece57f51e65897db5062f8e3464e6ed294b654ebf34c3991bc4f
papi=$build/papi
downloads=$build/downloads

# Prints the system's apt sources of one format (list or sources) as sources of source packages.
source_repositories() {
    cat /etc/apt/sources."$1" /etc/apt/sources.list.d/*."$1" 2>/dev/null |
        sed -E -e 's/^deb[[:space:]]/deb-src /' -e 's/^Types:.*/\nTypes: deb-src/' || true
}

# Uses a private copy of apt's state, so it needs no root and changes nothing on the system.
download_source_package() {
    local apt=$downloads/apt options tarball
    has apt-get || return
    mkdir -p "$apt/sources" "$apt/lists/partial" "$apt/cache"
    source_repositories list >"$apt/sources/system.list"
    source_repositories sources >"$apt/sources/system.sources"
    options=(-oDir::Etc::SourceList=/dev/null -oDir::Etc::SourceParts="$apt/sources"
        -oDir::State::Lists="$apt/lists" -oDir::Cache="$apt/cache" -oAcquire::Retries=1)
    apt-get "${options[@]}" update || true
    in_folder "$apt" apt-get "${options[@]}" source --download-only papi || return
    for tarball in "$apt"/papi_7.[0-3]*.orig.tar.*z*; do
        [[ -f $tarball && $tarball != *.asc ]] || continue
        # A repacked source may lack the bundled libpfm.
        tar -tf "$tarball" | grep src/libpfm4/Makefile || continue
        mv "$tarball" "$downloads/papi.tar" && rm -rf "$apt" && return
    done
    return 1
}

download_release() {
    local file=$downloads/papi.part
    has wget || require_tools curl:curl:curl
    if has curl; then
        quietly curl --fail --location --connect-timeout 30 --output "$file" "$papi_url"
    else
        quietly wget --timeout=30 --tries=2 --output-document="$file" "$papi_url"
    fi || die "could not download $papi_url: set PAPI_SRC to a folder or tarball of PAPI 7.0 to 7.3"
    [[ $(sha256sum <"$file") == "$papi_sha256 "* ]] ||
        die "$file, from $papi_url, does not have the SHA-256 $papi_sha256"
    mv "$file" "$downloads/papi.tar"
}

# Sets `papi_source` to a folder or a tarball.
find_papi_source() {
    if [[ ${PAPI_SRC-} ]]; then
        papi_source=$(in_folder "$caller_folder" readlink -m "$PAPI_SRC")
        [[ -e $papi_source ]] || die "PAPI_SRC=$PAPI_SRC does not exist"
        [[ $papi_source/ != "$papi"/* && $build/ != "$papi_source"/* ]] ||
            die "PAPI_SRC=$PAPI_SRC overlaps $papi, which quickstart replaces with a copy of it"
        return
    fi
    papi_source=$downloads/papi.tar
    [[ ! -f $papi_source ]] || return 0
    mkdir -p "$downloads"
    say "Getting PAPI's source from the distribution"
    quietly download_source_package && return
    say "No source package of PAPI 7.0 to 7.3; getting PAPI's release"
    download_release
}

# Prints a text that changes when a file, or any file in a folder, does.
fingerprint() {
    find "$1" -name .git -prune -o -type f -printf '%p %s %T@\n' | sort | sha256sum
}

# Makes $papi a clean copy of the source, which is never written to.
unpack_papi() {
    local copy=$papi.new root=$papi_source header
    rm -rf "$copy"
    mkdir -p "$copy"
    if [[ -d $root ]]; then
        [[ ! -f $root/papi.h ]] || root=${root%/*}
        [[ -f $root/src/papi.h ]] || die "$papi_source is not PAPI's source: it has no src/papi.h"
        tar -C "$root" --exclude=.git -cf - . | tar -C "$copy" --no-same-owner -xf -
    else
        quietly tar -C "$copy" --no-same-owner -xf "$root" || die "$root is not a tarball"
    fi
    chmod -R u+w "$copy"
    header=$(find "$copy" -maxdepth 3 -path '*/src/papi.h' -print -quit)
    [[ $header ]] || die "$papi_source is not PAPI's source: it has no src/papi.h"
    rm -rf "$papi"
    mv "${header%/src/papi.h}" "$papi"
    rm -rf "$copy" "$papi/src/config.status"
    find "$papi" \( -name '*.o' -o -name '*.lo' -o -name 'lib*.a' -o -name 'lib*.so*' \) -delete
}

# PAPI's generated Makefiles record absolute library paths. Without them the linker takes
# LD_RUN_PATH, which lets the install tree move.
# shellcheck disable=SC2016
configure_papi() {
    "$top/utils/cudahook-add-to-papi" "$papi" --prefix="$prefix" --libdir="$prefix/lib" \
        --with-static-lib=no --with-shlib-tools --with-tests= \
        --with-components="${PAPI_COMPONENTS-}" || return
    sed -i -e 's/ -Xlinker "-rpath" -Xlinker "$(LIBDIR)"//' -e 's/-Wl,-rpath=/-Wl,-rpath-link=/' \
        "$papi/src/Makefile" "$papi/src/utils/Makefile.target"
    sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|; s|^libdir=.*|libdir=${prefix}/lib|' \
        "$papi/src/papi.pc"
}

# An empty DBG takes -Werror from libpfm, which newer compilers would stop at.
# shellcheck disable=SC2016
make_papi() (
    export LD_RUN_PATH='$ORIGIN/../lib' DBG=
    cd "$papi/src" &&
        rm -rf components/cudahook libpapi.so* &&
        cp -RL "$top/components/cudahook" components/ &&
        make -j"$jobs" -C libpfm4 lib &&
        make shared libsde && make -j"$jobs" utils &&
        rm -f "$prefix"/lib/libpapi.so* && make install
)

# Sets `papi_origin`, which changes with PAPI's source and options.
install_papi() {
    local component
    find_papi_source
    papi_origin="$(fingerprint "$papi_source") $prefix ${PAPI_COMPONENTS-}"
    if ! is_current "$papi/stamp" "$papi_origin"; then
        unpack_papi
        step "Configuring PAPI" configure_papi
        mark_current "$papi/stamp" "$papi_origin"
    fi
    component=$(cat "$top"/components/cudahook/{Rules.cudahook,*.[ch]} | sha256sum)
    if ! is_current "$papi/stamp-built" "$component" || [[ ! -e $prefix/lib/libpapi.so ]]; then
        step "Building PAPI with the component" make_papi
        mark_current "$papi/stamp-built" "$component"
    fi
}
