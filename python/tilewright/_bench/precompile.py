"""Fills Triton's on-disk cache from processes that never touch the GPU, while the caller goes on timing."""

import concurrent.futures
import functools
import importlib
import json
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Self

import triton
from triton.backends.nvidia.driver import CudaLauncher
from triton.compiler import ASTSource

import tilewright
from tilewright._bench.workload import Config, Workload
from tilewright._settings import STOCK

_Selector = Callable[[str], AbstractContextManager[None]]
_Future = concurrent.futures.Future[None]


def _leave_the_gpu_alone() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller, which then stops the pool.


def _compile(
    on: _Selector, backend: str, module: str, name: str, target: Any, specialization: Any, options: Any
) -> None:
    function = getattr(importlib.import_module(module), name)
    while not isinstance(function, triton.JITFunction):  # Heuristics wrap it.
        function = function.fn
    with on(backend):
        source = ASTSource(function, *specialization)
        kernel = triton.compile(source, target=target, options=options)
    if backend == STOCK:
        CudaLauncher(source, kernel.metadata)  # Stock Triton builds a C launcher for each signature.


class Precompiler:
    """Make it before anything touches the GPU, since it forks. `on` selects a backend for a block.

    It only saves time. What a worker fails to compile is compiled again at its launch, and fails there.
    """

    def __init__(self, on: _Selector = tilewright.backend) -> None:
        # The timing process needs a core to itself. A container may see more cores than it can use.
        workers = max(1, min(len(os.sched_getaffinity(0)), 16) - 1)
        self._on = on
        self._pool = concurrent.futures.ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _leave_the_gpu_alone
        )
        self._pool.submit(int)  # Forks now.
        self._futures: dict[tuple[str, str, str, str], _Future] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def queue(
        self, make_case: Callable[[], Workload], launches: Callable[[Workload], Iterable[tuple[str, Config]]]
    ) -> list[_Future]:
        """Starts on what `make_case()` launches, and on each (backend, config) in `launches(case)`."""

        def calls() -> list[tuple[str, Callable[[], object]]]:
            case = make_case()
            return [(backend, functools.partial(case.launch, **config)) for backend, config in launches(case)]

        return self.queue_calls(calls)

    def queue_calls(self, calls: Callable[[], Iterable[tuple[str, Callable[[], object]]]]) -> list[_Future]:
        """Starts on what `calls()` launches, and on what each call that it gives does on its backend.

        No kernel runs here, so an autotuner would time nothing: keep those cases away.
        """
        futures = []

        def instead_of_compiling(*, key: str, fn: Any, compile: dict[str, Any], **_: object) -> bool:
            options = json.loads(compile["specialization_data"])["options"]
            job = (options.get("tw_backend", STOCK), fn.module, fn.name, key)
            if job not in self._futures:
                self._futures[job] = self._pool.submit(
                    _compile,
                    self._on,
                    *job[:3],
                    triton.runtime.driver.active.get_current_target(),
                    (compile["signature"], compile["constants"], compile["configs"][0]),
                    {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()},
                )
            futures.append(self._futures[job])
            return True

        with triton.knobs.runtime.scope():
            triton.knobs.runtime.jit_cache_hook = instead_of_compiling
            for backend, call in calls():
                with self._on(backend):
                    call()
        return futures
