#!/bin/sh
# Profiles a PyTorch training step with set NINE, beside Nsight Compute.
if ! python3 -c 'import importlib.util; exit(not importlib.util.find_spec("torch"))' 2>/dev/null
then
    echo "SKIP: the training step needs PyTorch"
    exit 0
fi
PATH=$PATH:$CUDA_ROOT/bin PYTHONPATH=$TOP_SRCDIR/tests/gpu${PYTHONPATH:+:$PYTHONPATH} \
    exec python3 -B "$TOP_SRCDIR/tests/bench/training.py"
