#!/bin/sh
# Counts a GPT-2 training step from Python, beside the same step with no cudahook.
# shellcheck source=tests/python/package.sh
. "$TOP_SRCDIR/tests/python/package.sh"
if python_has pandas torch transformers; then
    "$python" "$TOP_SRCDIR/tests/bench/gpt2_step.py"
else
    echo "SKIP: the GPT-2 step needs pandas, PyTorch and Transformers"
fi
