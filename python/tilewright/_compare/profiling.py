"""Runs inside the program that is being compared, and leaves the times of its kernels in a folder.

torch's profiler sees every kernel, whether a library, Inductor's own launcher or a CUDA graph started it.
"""

import atexit
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tilewright import _settings
from tilewright._imports import after_import

# Autotuners time their configs for a fixed while, so the faster compiler would get the more launches.
_TUNERS = {
    "triton.runtime.autotuner": ("Autotuner._bench",),
    "torch._inductor.runtime.triton_heuristics": ("CachingAutotuner.bench",),
    "torch._inductor.runtime.benchmarking": (
        "TritonBenchmarker.benchmark_gpu",
        "InductorBenchmarker.benchmark_gpu",
    ),
}

Interval = tuple[int, int]
"""From its start to its end, in nanoseconds."""


def totals(launches: Iterable[tuple[str, Interval]], tuning: list[Interval]) -> dict[str, list[float]]:
    """By name, the count and the microseconds of the launches that did not start while a tuner ran."""
    found: dict[str, list[float]] = {}
    for name, (start, end) in launches:
        if not any(first <= start <= last for first, last in tuning):
            count, microseconds = found.get(name, (0, 0.0))
            found[name] = [count + 1, microseconds + (end - start) / 1e3]
    return found


class _Profile:
    def __init__(self) -> None:
        self._profiler: Any = None
        self._process = 0
        self._tuning: list[Interval] = []
        self._loaded: set[str] = set()

    def start(self) -> None:
        import torch

        # Not torch.profiler's, which imports Inductor. This may run in the middle of that very import.
        profile: Any = torch.autograd.profiler.profile
        self._profiler = profile(use_device="cuda", use_cpu=False, use_kineto=True).__enter__()
        self._process = os.getpid()
        atexit.register(self._finish)

    def note_kernel(self, _module: object, _function: object, name: str, *_: object) -> None:
        self._loaded.add(name)

    def leave_out(self, module: str, method: str) -> None:
        owner_name, name = method.split(".")
        owner = getattr(sys.modules[module], owner_name)
        tune: Callable[..., object] = getattr(owner, name)

        @functools.wraps(tune)
        def tune_unseen(*arguments: object, **keywords: object) -> object:
            began = self._when_idle()
            try:
                return tune(*arguments, **keywords)
            finally:
                self._tuning.append((began, self._when_idle()))

        setattr(owner, name, tune_unseen)

    def _when_idle(self) -> int:
        """With a margin on each side, since the profiler's clock is only close to this one."""
        if self._profiler is not None:
            sys.modules["torch"].cuda.synchronize()
        time.sleep(1e-3)
        now = time.time_ns()
        time.sleep(1e-3)
        return now

    def _finish(self) -> None:
        import torch

        if os.getpid() != self._process:
            return
        self._profiler.__exit__(None, None, None)
        launches = (
            (event.name(), (event.start_ns(), event.start_ns() + event.duration_ns()))
            for event in self._profiler.kineto_results.events()
            if event.device_type() == torch.autograd.DeviceType.CUDA and not event.is_user_annotation()
        )
        times = {"kernels": totals(launches, self._tuning), "triton": sorted(self._loaded)}
        Path(_settings.kernel_times_folder(), f"{self._process}.json").write_text(json.dumps(times))


def install() -> None:
    """The profiler waits for the program to start using a GPU: a worker that only compiles never does."""
    from triton import knobs

    profile = _Profile()
    knobs.runtime.kernel_load_end_hook.add(profile.note_kernel)
    for module, methods in _TUNERS.items():
        for method in methods:
            after_import(module, functools.partial(profile.leave_out, module, method))
    after_import("torch", lambda: sys.modules["torch"].cuda._lazy_call(profile.start))
