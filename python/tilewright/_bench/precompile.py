"""Fills Triton's on-disk cache from processes that never touch the GPU, while the caller goes on timing."""

import concurrent.futures
import contextlib
import importlib
import json
import os
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

import triton
from triton.backends.nvidia.driver import CudaLauncher
from triton.compiler import ASTSource

import tilewright
from tilewright._settings import STOCK
from tilewright._workers import Worker, WorkerPool

_Future = concurrent.futures.Future[None]


def _serve(pipe: Connection) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.nice(10)
    while True:
        job = pipe.recv()
        with contextlib.suppress(Exception):
            _compile(*job)
        pipe.send(None)


def _compile(backend: str, module: str, name: str, target: Any, specialization: Any, options: Any) -> None:
    function = getattr(importlib.import_module(module), name)
    while not isinstance(function, triton.JITFunction):  # Heuristics wrap it.
        function = function.fn
    with tilewright.backend(backend):
        source = ASTSource(function, *specialization)
        kernel = triton.compile(source, target=target, options=options)
    if backend == STOCK:
        CudaLauncher(source, kernel.metadata)  # Stock Triton builds a C launcher for each signature.


def _hand_over(worker: Worker, *job: object) -> None:
    worker.send(job)
    worker.receive()


class Precompiler(WorkerPool[Worker]):
    """Make it before anything touches the GPU, since it forks.

    It only saves time. What a worker fails to compile is compiled again at its launch, and fails there.
    """

    def __init__(self) -> None:
        # The timing process needs a core to itself. A container may see more cores than it can use.
        count = max(1, min(len(os.sched_getaffinity(0)), 16) - 1)
        workers = [Worker(_serve, preload=None) for _ in range(count)]
        for worker in workers:
            worker.start()
        super().__init__(workers)
        self._futures: dict[tuple[str, str, str, str], _Future] = {}

    def queue_calls(self, calls: Callable[[], Iterable[tuple[str, Callable[[], object]]]]) -> list[_Future]:
        """Starts on what `calls()` launches, and on what each call that it gives does on its backend.

        No kernel runs here, so an autotuner would time nothing: keep those cases away.
        """
        futures = []

        def instead_of_compiling(*, key: str, fn: Any, compile: dict[str, Any], **_: object) -> bool:
            options = json.loads(compile["specialization_data"])["options"]
            job = (options.get("tw_backend", STOCK), fn.module, fn.name, key)
            if job not in self._futures:
                self._futures[job] = self.submit(
                    _hand_over,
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
                with tilewright.backend(backend):
                    call()
        return futures
