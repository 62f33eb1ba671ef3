"""Quantized and batch-invariant linear layers, and LoRA."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright._bench.suites.serving import deep_gemm_peers
from tilewright._bench.suites.serving.deep_gemm_peers import BLOCK, Scaled
from tilewright._bench.suites.serving.libraries import FP8, load
from tilewright._bench.suites.serving.replay import Call, Data, Tensors, cases


def _product(
    data: Data,
    call: Callable[[], Any],
    x: torch.Tensor,
    w: torch.Tensor,
    n: int,
    check: Callable[[Any], Tensors] | None,
    **more: Any,
) -> Call:
    """Few rows are measured against a copy of the weights' bytes, and many against cuBLAS."""
    m, k = x.shape
    if m <= 64:
        return data.streaming(call, w.nbytes, check, **more)
    return Call(call, data.dense(m, n, k, x.dtype), check, 2 * m * n * k, precision=x.dtype, **more)


def block_fp8(data: Data, m: int, n: int, k: int) -> Call:
    x, w = data.normal(m, k, dtype=FP8), data.normal(n, k, dtype=FP8)
    p = Scaled(x, data.uniform(m, k // BLOCK), w, data.uniform(n // BLOCK, k // BLOCK))

    def call() -> Any:
        return load("fp8").w8a8_triton_block_scaled_mm(
            x, w, p.x_scale, p.w_scale, [BLOCK, BLOCK], torch.bfloat16
        )

    return _product(data, call, x, w, n, lambda y: (y, p.exact()), peer=deep_gemm_peers.dense(p))


def scaled_mm(data: Data, m: int, n: int, k: int, kind: str) -> Call:
    x, w = (
        data.normal(rows, k, dtype=FP8) if kind == "fp8" else data.bits(rows, k, dtype=torch.int8)
        for rows in (m, n)
    )
    xs, ws, multiply = data.uniform(m, 1), data.uniform(n, 1), load("scaled_mm").triton_scaled_mm
    return _product(
        data,
        lambda: multiply(x, w.T, xs, ws, torch.bfloat16),
        x,
        w,
        n,
        lambda y: (y, (x.float() * xs) @ (w.float() * ws).T),
    )


def int4(data: Data, scheme: str, m: int, n: int, k: int) -> Call:
    x, scales = (
        data.normal(m, k, dtype=torch.half),
        data.uniform(k // 128, n, low=0.005, high=0.015, dtype=torch.half),
    )
    w, zeros = data.bits(k, n // 8, dtype=torch.int32), data.bits(k // 128, n // 8, dtype=torch.int32)
    if scheme == "awq":
        return _product(data, lambda: load("awq").awq_gemm_triton(x, w, scales, zeros, 8), x, w, n, None)

    def check(y: torch.Tensor) -> Tensors:
        levels = (w[:, :, None] >> data.ints(range(0, 32, 4)) & 15).flatten(1) - 8
        return y, x.float() @ (levels * scales.float().repeat_interleave(128, 0))

    return _product(data, lambda: load("gptq").triton_w4a16_gemm(x, w, scales, None, 128), x, w, n, check)


def invariant(data: Data, m: int, n: int, k: int) -> Call:
    x, w = data.normal(m, k), data.normal(n, k)
    return Call(
        lambda: load("invariant").matmul_persistent(x, w.T),
        lambda: x @ w.T,
        lambda y: (y, x.float() @ w.float().T),
        2 * m * n * k,
    )


def lora(data: Data, step: str, tokens: int, hidden: int, widths: Sequence[int]) -> Call:
    """Three slices, as for QKV, so that the kernels load their weights' addresses."""
    adapters, rank = 4, 16
    owner = data.ints(
        torch.arange(tokens) * adapters // tokens if tokens > 64 else torch.arange(tokens) % adapters
    )
    counts = [*owner.bincount().tolist(), 0]
    routing = (
        owner,
        owner.argsort(stable=True).int(),
        data.ints(counts),
        data.starts(counts),
        data.ints([*range(adapters), -1]),
        torch.tensor([False]),
        torch.tensor([adapters]),
    )
    op = getattr(load(f"vllm.lora.ops.triton_ops.lora_{step}_op"), f"_lora_{step}")
    if step == "shrink":
        x, low = data.normal(tokens, hidden), data.output(len(widths), tokens, rank, dtype=torch.float32)
        a = [data.normal(adapters, 1, rank, hidden) for _ in widths]
        return data.streaming(
            lambda: op(x, a, low, *routing, 1.0),
            x.nbytes + len(a) * a[0].nbytes,
            lambda _: (low[-1, -1], a[-1][-1, 0].float() @ x[-1].float()),
        )
    low, y = data.normal(len(widths), tokens, rank, dtype=torch.float32), data.normal(tokens, sum(widths))
    b, before = [data.normal(adapters, 1, width, rank) for width in widths], y[-1, -widths[-1] :].clone()
    return data.streaming(
        lambda: op(low, b, y, *routing, add_inputs=True),
        2 * y.nbytes + sum(each.nbytes for each in b),
        lambda _: (y[-1, -widths[-1] :], before + b[-1][-1, 0].float() @ low[-1, -1]),
    )


CASES = cases(
    "linear",
    {
        "block_fp8_64": (block_fp8, (64, 4608, 7168), (20, 256, 256)),
        "block_fp8_4096": (block_fp8, (4096, 4608, 7168), (200, 256, 256)),
        "scaled_mm_int8_32": (scaled_mm, (32, 14336, 4096, "int8"), (20, 256, 512, "int8")),
        "scaled_mm_fp8_4096": (scaled_mm, (4096, 14336, 4096, "fp8"), (200, 256, 256, "fp8")),
        "awq_16": (int4, ("awq", 16, 14336, 4096), ("awq", 16, 128, 512)),
        "gptq_16": (int4, ("gptq", 16, 14336, 4096), ("gptq", 16, 128, 256)),
        "gptq_2048": (int4, ("gptq", 2048, 14336, 4096), ("gptq", 200, 128, 256)),
        "invariant_matmul_32": (invariant, (32, 14336, 4096), (20, 256, 128)),
        "invariant_matmul_4000": (invariant, (4000, 14336, 4096), (176, 256, 128)),
        "invariant_matmul_4096": (invariant, (4096, 14336, 4096), (256, 256, 128)),
    },
) | cases(
    "lora",
    {
        f"lora_{step}_{tokens}": (
            lora,
            (step, tokens, 4096, (4096, 1024, 1024)),
            (step, min(tokens, 200), 256, (128, 64, 64)),
        )
        for step in ("shrink", "expand")
        for tokens in (64, 4096)
    },
)
