"""Memory-bound kernels. Their vendor figure is a device copy that moves as many bytes."""

from collections.abc import Callable, Sequence

import torch
import triton
import triton.language as tl

from tilewright._bench.workload import Config, Workload, device_copy, randn, size_of

WARPS = [dict(num_warps=n) for n in (4, 8, 16, 32)]


@triton.jit
def swiglu_kernel(gate, up, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + at, at < n).to(tl.float32)
    tl.store(out + at, g * tl.sigmoid(g) * tl.load(up + at, at < n), at < n)


@triton.jit
def softmax_kernel(x, y, N, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + cols
    row = tl.load(x + at, cols < N, float("-inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), cols < N)


@triton.jit
def layer_norm_kernel(x, weight, bias, y, N, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + cols
    row = tl.load(x + at, cols < N, 0.0).to(tl.float32)
    centred = tl.where(cols < N, row - tl.sum(row, 0) / N, 0.0)
    unit = centred * tl.rsqrt(tl.sum(centred * centred, 0) / N + 1e-5)
    tl.store(y + at, unit * tl.load(weight + cols, cols < N) + tl.load(bias + cols, cols < N), cols < N)


@triton.jit
def cross_entropy_kernel(logits, target, loss, V, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * V
    peak, total = float("-inf"), 0.0
    for v0 in range(0, V, BLOCK):
        cols = v0 + tl.arange(0, BLOCK)
        chunk = tl.load(logits + cols, cols < V, float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(chunk, 0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(chunk - new_peak), 0)
        peak = new_peak
    tl.store(loss + row, peak + tl.log(total) - tl.load(logits + tl.load(target + row)))


@triton.jit
def transpose_kernel(x, y, M, N, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (rows < M) & (cols < N)
    tl.store(y + cols * M + rows, tl.load(x + rows * N + cols, inside), inside)


def memory_bound(
    launch: Callable[..., object],
    configs: Sequence[Config],
    output: torch.Tensor,
    expected: Callable[[], torch.Tensor],
    *inputs: torch.Tensor,
) -> Workload:
    moved = size_of(output, *inputs)
    return Workload(
        launch,
        configs,
        [output],
        lambda: [expected()],
        vendor=device_copy(output.device, moved),
        bytes=moved,
        ceiling=True,
    )


def swiglu(n: int, device: str) -> Workload:
    gate, up, out = (randn(device, n) for _ in range(3))
    return memory_bound(
        lambda **o: swiglu_kernel[(triton.cdiv(n, o["BLOCK"]),)](gate, up, out, n, **o),
        [dict(BLOCK=b) for b in (1024, 4096)],
        out,
        lambda: torch.nn.functional.silu(gate.float()) * up,
        gate,
        up,
    )


def softmax(M: int, N: int, device: str) -> Workload:
    x, y = randn(device, M, N), randn(device, M, N)
    return memory_bound(
        lambda **o: softmax_kernel[(M,)](x, y, N, triton.next_power_of_2(N), **o),
        WARPS,
        y,
        lambda: x.float().softmax(1),
        x,
    )


def layer_norm(M: int, N: int, device: str) -> Workload:
    x, weight, bias, y = randn(device, M, N), randn(device, N), randn(device, N), randn(device, M, N)
    return memory_bound(
        lambda **o: layer_norm_kernel[(M,)](x, weight, bias, y, N, triton.next_power_of_2(N), **o),
        WARPS,
        y,
        lambda: torch.nn.functional.layer_norm(x.float(), (N,), weight.float(), bias.float()),
        x,
    )


def cross_entropy(M: int, V: int, device: str) -> Workload:
    logits, loss = randn(device, M, V), torch.empty(M, device=device)
    target = torch.randint(V, (M,), device=device)
    return memory_bound(
        lambda **o: cross_entropy_kernel[(M,)](logits, target, loss, V, **o),
        [dict(BLOCK=b, num_warps=w) for b, w in ((2048, 4), (8192, 8), (32768, 32))],
        loss,
        lambda: torch.nn.functional.cross_entropy(logits.float(), target, reduction="none"),
        logits,
    )


def transpose(M: int, N: int, device: str) -> Workload:
    x, y = randn(device, M, N), randn(device, N, M)
    return memory_bound(
        lambda **o: transpose_kernel[(triton.cdiv(M, o["BLOCK"]), triton.cdiv(N, o["BLOCK"]))](
            x, y, M, N, **o
        ),
        [dict(BLOCK=64), dict(BLOCK=128, num_warps=8)],
        y,
        lambda: x.T.float(),
        x,
    )
