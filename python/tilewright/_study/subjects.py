"""Makes the subject of a case. On the device "meta" it can be compiled, and takes no memory."""

import functools
from typing import Any

import torch

from tilewright._cli.demo_kernel import matmul
from tilewright._study import kernels, tritonbench
from tilewright._study.plan import Case
from tilewright._study.subject import Call, Subject, capture

_BLOCK, _THREADS = 1024, 128
_UPDATES = 960
"""Multiply-adds for each element, on every rung: each rung's count of tiles divides it."""
_YARDSTICK = {
    "product": "matmul_4k",
    "attention": "attention_4k",
    "norm": "layer_norm",
    "pointer-heavy": "routed_matmul",
}


def make(case: Case, device: str, checkout: str | None) -> Subject:
    return _make(case.subject, device, checkout, **case.shape)


@functools.lru_cache(maxsize=1)
def _make(subject: str, device: str, checkout: str | None, **shape: Any) -> Subject:
    torch.manual_seed(0)
    if subject == "pressure":
        return pressure(device=device, **shape)
    if subject == "plain product":
        return _product(device)
    return tritonbench.subject(checkout, subject, device) if checkout else _yardstick(subject, device)


def pressure(live: int, array: bool = False, device: str = "cuda", programs: int = 1024) -> Subject:
    tiles = live * _THREADS // _BLOCK
    trips = _UPDATES // tiles - 2  # Making a tile and summing it are one each.
    x = torch.rand(programs, _BLOCK, device=device)
    y = torch.empty_like(x)

    def expected() -> list[torch.Tensor]:
        # Every step is linear, so each tile is a multiple of the seed plus a constant.
        places = torch.arange(tiles, dtype=torch.float64) / tiles
        terms = torch.stack([2 + places, 1 + places])
        for _ in range(trips):
            terms = terms + terms.roll(-1, 1) / trips
        slope, constant = (terms @ (2 + places)).tolist()
        words = kernels.ARRAY_WORDS.value
        return [(x.double() + array * (x.view(torch.int32) % words) / words) * (slope + 1) + constant]

    call = Call(kernels.pressure, (programs,), (x, y, trips, 1 / trips, tiles, array, _BLOCK), {})
    flops = 2 * _UPDATES * x.numel()
    return Subject.of("pressure", call, [y], expected, tolerance=1e-4, flops=flops, bytes=x.nbytes + y.nbytes)


def _product(device: str, size: int = 4096, tile: int = 128) -> Subject:
    a, b, c = (torch.randn(size, size, device=device, dtype=torch.bfloat16) for _ in range(3))
    call = Call(matmul, ((size // tile) ** 2,), (a, b, c, *[size] * 6, tile, tile, 64), {})
    return Subject.of(
        "matmul", call, [c], lambda: [a.float() @ b.float()], flops=2 * size**3, bytes=3 * c.nbytes
    )


def _yardstick(category: str, device: str) -> Subject:
    from tilewright._bench.suites.yardstick import CASES

    name = _YARDSTICK[category]
    try:
        work = CASES[name].workload(small=False, device=device)
    except NotImplementedError:  # On "meta", if its shapes depend on its data.
        work = CASES[name].workload(small=False, device="cpu")
    call, _ = capture(lambda: work.launch(**work.configs[0]))
    return Subject(name, call, work)
