"""`cudahook run` on PyTorch: a training step, expandable segments, and a Triton kernel."""

import importlib.util
import re
from concurrent.futures import ThreadPoolExecutor

from profiled import FADDS, INSTRUCTIONS, TORCH_WORK, Run, Tap, execute, fields, set_nine

GATED = ["--profile-from-start", "off"]
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
tap = Tap()


def check_step(name, variables, plain, kernels):
    events = set_nine()
    variables = variables | {"PAPI_CUDAHOOK_VERBOSE": "1"}
    run = Run([*GATED, "-e", ",".join(events)], [*TORCH_WORK, "training"], variables)
    tap.equal(f"{name}: a row for every kernel", [row["kernel"] for row in run.rows], kernels, run)
    empty = [row["kernel"][:60] for row in run.rows if not all(row[event] for event in events)]
    tap.equal(f"{name}: each has every value", empty, [], run)
    for loss in "loss", "next_loss":
        tap.equal(f"{name}: the same {loss}", run.fields.get(loss), plain[loss])
    windows = re.findall(r"window of (\d+) launches, (\w+) backup.*, closed by (.*)", run.messages)
    tap.equal(f"{name}: our own backup", {window[1] for window in windows}, {"tracked"})
    tap.equal(f"{name}: no CUPTI but PyTorch's", run.fields.get("cupti"), plain["cupti"])
    print("# windows:", windows, "seconds:", run.fields.get("seconds"))


def training():
    with ThreadPoolExecutor() as pool:
        unprofiled = pool.submit(execute, [*TORCH_WORK, "training"])
        traced = Run(GATED, [*TORCH_WORK, "training"])
    plain = fields(unprofiled.result().stdout)
    kernels = [row["kernel"] for row in traced.rows]
    tap.equal(f"the trace has the step's {len(kernels)} kernels", len(kernels) > 50, True, traced)
    check_step("training", {}, plain, kernels)
    check_step("expandable segments", EXPANDABLE, plain, kernels)


def few_products():
    options = [*GATED, "--group", "roofline"]
    run = Run(options, [*TORCH_WORK, "products"], {"PAPI_CUDAHOOK_VERBOSE": "1"})
    flops = run.column("flop_count_tensor_bf16")
    tap.equal("among 600 sums, 6 products have 2MNK", [f for f in flops if f], 6 * [2 * 1024**3], run)
    tap.equal("and the sums have 0", flops.count(0), 600, run)
    rounds = re.findall(r"(\d+) ranges in \d+ passes$", run.messages, re.MULTILINE)
    tap.equal("only the products get the passes for tensor cores", rounds, ["6"], run)


def triton():
    if not importlib.util.find_spec("triton"):
        return tap.skip("a Triton kernel", "no Triton")
    run = Run([*GATED, "-e", f"{FADDS},{INSTRUCTIONS}"], [*TORCH_WORK, "triton"])
    got = [row["kernel"] for row in run.rows], run.column(FADDS), run.fields.get("sum")
    tap.equal("a Triton kernel", got, (3 * ["add_one"], 3 * [102400], "307200"), run)


tap.run_all([training, few_products, triton])
