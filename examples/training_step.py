"""Finds where a training step's time goes, and whether bf16 helps. Needs PyTorch and a GPU."""

import cudahook  # before the first CUDA call
import torch


def profile_step(dtype: torch.dtype) -> cudahook.Profile:
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).to("cuda", dtype)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 512, 1024, device="cuda", dtype=dtype)

    def step() -> None:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    step()  # the first one also loads kernels and allocates
    with cudahook.profile("roofline", model=model) as profile:
        step()
    return profile


before, after = profile_step(torch.float32), profile_step(torch.bfloat16)

columns = ["launches", "share", "flop_count_tensor", "dram_read_bytes"]
print(after.by("op")[columns].head(), after.by("module")[columns].head(), sep="\n\n")
print(after.findings[["kernel", "title", "stake_share"]].head())
print(f"{after.total.flop_count_tensor:.3g} tensor flops, and an MFU of {after.total.mfu:.0%}")
print(cudahook.diff(before, after).total[["ns_before", "ns_after", "percent"]])
