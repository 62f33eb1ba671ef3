"""DeepGEMM on the block-scaled fp8 products. Laying out its operands is not timed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from tilewright._bench.suites.serving.libraries import INSTALLED, load
from tilewright._bench.workload import Workload

BLOCK = 128


class Scaled(NamedTuple):
    """A scale for each row of `x` and 128 of its columns, and for each 128x128 block of `w`."""

    x: torch.Tensor
    x_scale: torch.Tensor
    w: torch.Tensor
    w_scale: torch.Tensor

    def exact(self) -> torch.Tensor:
        w_scale = self.w_scale.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        return (self.x.float() * self.x_scale.repeat_interleave(BLOCK, 1)) @ (self.w.float() * w_scale).T


def _by_columns(scales: torch.Tensor) -> torch.Tensor:
    return scales.T.contiguous().T


def dense(product: Scaled) -> Callable[[], Workload] | None:
    def peer() -> Workload:
        multiply, x = load("deep_gemm").fp8_gemm_nt, (product.x, _by_columns(product.x_scale))
        y = product.x.new_empty(len(product.x), len(product.w), dtype=torch.bfloat16)
        return Workload(
            lambda: multiply(x, (product.w, product.w_scale), y), [{}], [y], lambda: [product.exact()]
        )

    return peer if "deep_gemm" in INSTALLED else None


def grouped(
    products: Sequence[Scaled], slots: Callable[[], tuple[torch.Tensor, torch.Tensor]], count: int
) -> Callable[[], Workload] | None:
    """`slots` gives the `count` routed rows, by expert and in whole blocks, and each block's expert."""

    def peer() -> Workload:
        multiply, (order, owners) = load("deep_gemm").m_grouped_fp8_gemm_nt_contiguous, slots()
        experts = owners[owners >= 0].repeat_interleave(BLOCK)
        order = order[: len(experts)].clamp(max=count - 1)
        calls, wanted = [], []
        for x, x_scale, w, w_scale in products:
            rows = order // (count // len(x))
            x, x_scale = x.view(torch.uint8)[rows].view(x.dtype), x_scale[rows]
            y = x.new_empty(len(x), w.shape[1], dtype=torch.bfloat16)
            calls.append(((x, _by_columns(x_scale)), (w, w_scale), y, experts))
            wanted.append(Scaled(x[-BLOCK:], x_scale[-BLOCK:], w[experts[-1]], w_scale[experts[-1]]).exact())
        outputs = [y[-BLOCK:] for _, _, y, _ in calls]
        return Workload(lambda: [multiply(*each) for each in calls], [{}], outputs, lambda: wanted)

    return peer if "deep_gemm" in INSTALLED else None
