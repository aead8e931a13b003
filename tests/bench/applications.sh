#!/bin/sh
PATH=$PATH:$CUDA_ROOT/bin PYTHONPATH=$TOP_SRCDIR/tests/gpu${PYTHONPATH:+:$PYTHONPATH} \
    exec python3 -B "$TOP_SRCDIR/tests/bench/applications.py"
