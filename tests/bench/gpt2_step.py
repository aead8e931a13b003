"""GPT-2 (124M, bf16, 32 x 128 tokens, AdamW, a pinned data loader) under profile() and count()."""

import contextlib
import json
import statistics
import subprocess
import sys
import time

BATCH, LENGTH = 32, 128

# Both programs run these steps: a name, how many after the first, and the block around each.
STEPS = [
    ("idle", 7, lambda cudahook, model: contextlib.nullcontext()),
    ("count", 7, lambda cudahook, model: cudahook.count("flop_count_tensor_bf16")),
    ("tensor", 0, lambda cudahook, model: cudahook.count("flop_count_tensor")),
    ("trace", 3, lambda cudahook, model: cudahook.profile(model=model)),
    ("overview", 3, lambda cudahook, model: cudahook.profile("overview", model=model)),
    ("roofline", 0, lambda cudahook, model: cudahook.profile("roofline", model=model)),
]


def textbook_flops(config):
    """6 for each weight of a product and each token, and the same for attention's two products."""
    width, layers = config.n_embd, config.n_layer
    weights = 12 * layers * width**2 + config.vocab_size * width
    return (6 * weights + 12 * layers * width * LENGTH) * BATCH * LENGTH


def make_step(torch, transformers):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    tokens = torch.randint(model.config.vocab_size, (64 * BATCH, LENGTH))
    batches = iter(torch.utils.data.DataLoader(tokens, BATCH, num_workers=2, pin_memory=True))

    def step():
        batch = next(batches).cuda(non_blocking=True)
        loss = model(batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return model, step


def fingerprint(torch, model):
    words = [weight.detach().view(torch.int16).flatten().long() for weight in model.parameters()]
    return [(each * torch.arange(1, len(each) + 1, device="cuda")).sum().item() for each in words]


def describe(results, bare_seconds):
    modules = results["trace"].by("module").share
    total = results["roofline"].total
    return {
        "flops": [results["tensor"]["flop_count_tensor"], total["flop_count_tensor"]],
        "in_modules": [modules.sum(), modules.drop("AdamW").sum()],
        "with_op": results["trace"].by("op").share.sum(),
        "mfu": [total.mfu, total.mfu_in(bare_seconds)],
        "measured": {
            name: [results[name].total.measured, results[name].total.launches]
            for name in ("overview", "roofline")
        },
    }


def train(is_counted):
    cudahook = __import__("cudahook") if is_counted else None
    import torch
    import transformers

    sys.stdin.read()  # the two programs start together, and take turns at the GPU
    model, step = make_step(torch, transformers)
    losses, times, results = [step(), step()], {}, {}
    for name, repeats, block in STEPS:
        for _ in range(1 + repeats):
            entered = time.perf_counter()
            with block(cudahook, model) if cudahook else contextlib.nullcontext() as result:
                start = time.perf_counter()
                losses.append(step())
                torch.cuda.synchronize()
                inside = time.perf_counter() - start
            times.setdefault(name, []).append([inside, time.perf_counter() - entered])
            results[name] = result
    figures = {"times": times, "losses": losses, "weights": fingerprint(torch, model)}
    figures["textbook"] = textbook_flops(model.config)
    print(json.dumps(figures | (describe(results, typical(times["idle"])) if cudahook else {})))


def typical(times, which=0):
    return statistics.median(each[which] for each in times[1:] or times)


def show(what, value, ratio="", target=""):
    print(f"{what:<54} {value:>12} {ratio:>8}  {target}".rstrip())


def show_times(bare, counted):
    alone = typical([each for times in bare["times"].values() for each in times])

    def show_time(what, seconds, target=""):
        show(f"{what} (ms)", f"{seconds * 1e3:.1f}", f"{seconds / alone:.2f} x", target)

    times = counted["times"]
    show_time("no cudahook", alone)
    show_time("imported, and not counting", typical(times["idle"]))
    show_time("count of one pass, first use", times["count"][0][1])
    show_time("count of one pass, with entering and leaving", typical(times["count"], 1), "1.5 x")
    show_time("count of flop_count_tensor, first use", typical(times["tensor"], 1))
    for name in "trace", "overview", "roofline":
        target = "2.5 x" if name == "overview" else ""
        show_time(f"profile, {name}: the step", typical(times[name]), target)
        show_time(f"profile, {name}: with entering and leaving", typical(times[name], 1))


def compare():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    programs = [
        subprocess.Popen([sys.executable, __file__, it], **pipes) for it in ("bare", "ours")
    ]
    bare, counted = (json.loads(program.communicate(timeout=300)[0]) for program in programs)
    show("a GPT-2 training step, from Python", "", "ratio", "target")
    show_times(bare, counted)
    for what in "losses", "weights":
        show(what, "the same" if bare[what] == counted[what] else "DIFFERENT", "", "the same")
    for what, flops in zip(("count", "profile"), counted["flops"]):
        ratio = f"{flops / bare['textbook']:.3f} x"
        show(f"tensor flops of {what}, beside the textbook's", f"{flops:.4g}", ratio, "within 3%")
    for name, (measured, launches) in counted["measured"].items():
        show(f"launches with values, {name}", f"{measured} of {launches}")
    show("GPU time with an operator", f"{counted['with_op']:.1%}")
    show("GPU time with a module", f"{counted['in_modules'][0]:.1%}", "", "95%")
    show("the same, without the optimizer's step", f"{counted['in_modules'][1]:.1%}")
    show(
        "mfu; and in the time of a step that is not profiled",
        "{:.1%}; {:.1%}".format(*counted["mfu"]),
    )


if __name__ == "__main__":
    train(sys.argv[1] == "ours") if len(sys.argv) > 1 else compare()
