"""The work behind `tilewright demo`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

import tilewright
from tilewright._bench import timing
from tilewright._cli.demo_kernel import matmul

Config = dict[str, int]
Contestant = tuple[str, Callable[[], object]]
"""A backend, and what to call in it."""

_CONFIGS = (
    {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 4},
    {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 3},
    {"BM": 128, "BN": 128, "BK": 64, "num_warps": 4, "num_stages": 3},
)
_TOLERANCE = 1e-2  # Rounding the output to bf16 alone costs 2e-3.


class _Product:
    def __init__(self, m: int, n: int, k: int, device: str) -> None:
        torch.manual_seed(0)
        self.shape = m, n, k
        self.a = torch.randn(m, k, dtype=torch.bfloat16, device=device)
        self.b = torch.randn(k, n, dtype=torch.bfloat16, device=device)
        self.c = torch.empty(m, n, dtype=torch.bfloat16, device=device)

    def run(self, config: Config, warmup: bool = False, **options: str) -> Any:
        m, n, k = self.shape
        grid = (triton.cdiv(m, config["BM"]) * triton.cdiv(n, config["BN"]),)
        return matmul.run(
            self.a, self.b, self.c, m, n, k, k, n, n, grid=grid, warmup=warmup, **config, **options
        )

    def error(self, config: Config) -> float:
        """The worst row's, after a launch into NaNs."""
        self.c.fill_(math.nan)
        self.run(config)
        expected = self.a.float() @ self.b.float()
        return float(((self.c.float() - expected).norm(dim=1) / expected.norm(dim=1)).max())


def has_hopper() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0))


def run_in_simulator() -> dict[str, Any]:
    # Ragged on every side, and with more tiles than the simulator has SMs.
    product, config = _Product(400, 496, 208, "cpu"), _CONFIGS[0]
    with tilewright.backend("sim"):
        error = product.error(config)
        kernel = product.run(config, warmup=True, tw_backend="native")
    return _result("sim", "the simulator", product, config, kernel.metadata, error, race={})


def race_on_gpu() -> dict[str, Any]:
    product = _Product(4096, 4096, 4096, "cuda")
    best = {}
    for backend in ("triton", "native"):
        times = _race([(backend, functools.partial(product.run, config)) for config in _CONFIGS], rounds=3)
        best[backend] = _CONFIGS[times.index(min(times))]
    finalists: dict[str, Contestant] = {
        "cuBLAS": ("triton", lambda: torch.matmul(product.a, product.b, out=product.c)),
        "stock Triton": ("triton", functools.partial(product.run, best["triton"])),
        "Tilewright": ("native", functools.partial(product.run, best["native"])),
    }
    times = _race(list(finalists.values()), rounds=12)
    flops = 2 * math.prod(product.shape)
    race = {who: {"ms": ms, "tflops": flops / ms / 1e9} for who, ms in zip(finalists, times, strict=True)}
    with tilewright.backend("native"):
        error = product.error(best["native"])
        kernel = product.run(best["native"], warmup=True)
    return _result(
        "native", torch.cuda.get_device_name(), product, best["native"], kernel.metadata, error, race
    )


def _race(contestants: Sequence[Contestant], rounds: int) -> list[float]:
    """Median milliseconds."""
    for backend, call in contestants:
        with tilewright.backend(backend):
            call()  # Compiles.
    entered = [(functools.partial(tilewright.backend, backend), call) for backend, call in contestants]
    return [timing.median(turns) for turns in timing.race(entered, rounds)]


def _result(
    backend: str,
    device: str,
    product: _Product,
    config: Config,
    metadata: Any,
    error: float,
    race: dict[str, Any],
) -> dict[str, Any]:
    return {
        "backend": backend,
        "device": device,
        "shape": product.shape,
        "config": config,
        "correct": error < _TOLERANCE,
        "error": error if math.isfinite(error) else None,
        "target": f"sm_{metadata.target.arch}",
        "schedule": metadata.tw_schedule,
        "remarks": metadata.tw_remarks,
        "threads": metadata.tw_plan["threads"],
        "registers": metadata.tw_registers,
        "spill_bytes": metadata.tw_spill_bytes,
        "shared_bytes": metadata.shared,
        "ptxas_remarks": metadata.tw_ptxas_remarks,
        "race": race,
    }
