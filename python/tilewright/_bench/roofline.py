"""The card's ceilings, measured: the best of a few large copies, and of a few large products."""

import contextlib
from collections.abc import Callable

import torch

from tilewright._bench import timing
from tilewright._bench.workload import Workload, device_copy, randn

_COPIED_BYTES = 1 << 30
_SIDE = 8192


def name_of(precision: torch.dtype) -> str:
    return str(precision).removeprefix("torch.")


def _product(precision: torch.dtype) -> Callable[[], object]:
    # Random factors: zeros draw less power, and so run faster than real data can.
    scale = 1 if precision.is_floating_point else 30
    a, b = ((randn("cuda", _SIDE, _SIDE) * scale).to(precision) for _ in range(2))
    if precision == torch.int8:
        return lambda: torch._int_mm(a, b.T)
    if precision.itemsize == 1:
        one, a, b = torch.ones((), device="cuda"), a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
        return lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)

    def with_tf32() -> None:  # Which is what Triton's dot makes of float32.
        matmul = torch.backends.cuda.matmul
        outer, matmul.allow_tf32 = matmul.allow_tf32, True
        try:
            a @ b.T
        finally:
            matmul.allow_tf32 = outer

    return with_tf32


def _best_rate(call: Callable[[], object], work: int) -> float:
    call()
    (turns,) = timing.race([(contextlib.nullcontext, call)], rounds=1, repeats=8)
    return work / min(turns[0]) * 1e3


def floor_ms(workload: Workload, ceilings: dict[str, float]) -> float | None:
    """The least time that the card could take, if known. Adds what it has to measure to `ceilings`."""
    precision, seconds = name_of(workload.precision), []
    try:
        if workload.bytes:
            if "memory" not in ceilings:
                ceilings["memory"] = _best_rate(device_copy("cuda", _COPIED_BYTES), _COPIED_BYTES)
            seconds.append(workload.bytes / ceilings["memory"])
        if workload.flops:
            if precision not in ceilings:
                ceilings[precision] = _best_rate(_product(workload.precision), 2 * _SIDE**3)
            seconds.append(workload.flops / ceilings[precision])
    except RuntimeError:  # The card has no such unit, or no room.
        return None
    return 1e3 * max(seconds) if seconds else None
