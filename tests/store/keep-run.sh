#!/bin/sh
# keep-run.sh CUDAHOOK RUN NAME: copies a run to tests/data/run-v1/NAME, with its tables as they are
# exported today. Read them before committing: exports.py holds every later release to them.
set -eu

kept=$(dirname "$0")/../data/run-v1/$3
mkdir "$kept"
cp "$2"/*.cudahook "$kept"
for table in kernels copies ranges overhead errors calls memory processes; do
    "$1" export --table "$table" --all --output "$kept/$table.csv" "$kept"
done
