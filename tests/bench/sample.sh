#!/bin/sh
# Measures the sample method, and prints each ratio with its target.
parts="solver read"
if python3 -c 'import importlib.util; exit(not importlib.util.find_spec("torch"))' 2>/dev/null
then
    parts=
else
    echo "SKIP: the training step needs PyTorch"
fi
# shellcheck disable=SC2086 # a list of words
PATH=$PATH:$CUDA_ROOT/bin PYTHONPATH=$TOP_SRCDIR/tests/gpu${PYTHONPATH:+:$PYTHONPATH} \
    exec python3 -B "$TOP_SRCDIR/tests/bench/sample.py" $parts
