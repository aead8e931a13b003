install_scripts += tests/install/add_to_papi.sh tests/install/library.sh tests/install/moved.sh
EXTRA_DIST += build-aux/spack
dist_doc_DATA += docs/migrating.md docs/tools.md
install_scripts += tests/install/layers.sh
EXTRA_DIST += build-aux/check-layers
