"""Fills Triton's on-disk cache from processes that never touch the GPU, while the caller goes on timing."""

import concurrent.futures
import importlib
import json
import multiprocessing
import os

import triton
from triton.backends.nvidia.driver import CudaLauncher
from triton.compiler import ASTSource
from workload import on


def _leave_the_gpu_alone():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.nice(10)


def _compile(backend, module, name, target, specialization, options):
    function = getattr(importlib.import_module(module), name)
    while not isinstance(function, triton.JITFunction):  # Heuristics wrap it.
        function = function.fn
    with on(backend):
        source = ASTSource(function, *specialization)
        kernel = triton.compile(source, target=target, options=options)
    if backend == "triton":
        CudaLauncher(source, kernel.metadata)  # Stock Triton builds a C launcher for each signature.


class Precompiler:
    """Make it before anything touches the GPU, since it forks.

    It only saves time. What a worker fails to compile is compiled again at its launch, and fails there.
    """

    def __init__(self):
        # The timing process needs a core to itself. A container may see more cores than it can use.
        workers = max(1, min(len(os.sched_getaffinity(0)), 16) - 1)
        self._pool = concurrent.futures.ProcessPoolExecutor(
            workers, multiprocessing.get_context("fork"), _leave_the_gpu_alone
        )
        self._pool.submit(int)  # Forks now.
        self._futures = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.shutdown(cancel_futures=True)

    def queue(self, make_case, launches):
        """Starts on what `make_case()` launches, and on each (backend, config) in `launches(case)`.

        Gives the futures. No kernel runs here, so an autotuner would time nothing: keep those cases away.
        """
        futures = []

        def instead_of_compiling(*, key, fn, compile, **_):
            options = json.loads(compile["specialization_data"])["options"]
            job = (options.get("tw_backend", "triton"), fn.module, fn.name, key)
            if job not in self._futures:
                self._futures[job] = self._pool.submit(
                    _compile,
                    *job[:3],
                    triton.runtime.driver.active.get_current_target(),
                    (compile["signature"], compile["constants"], compile["configs"][0]),
                    {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()},
                )
            futures.append(self._futures[job])
            return True

        with triton.knobs.runtime.scope():
            triton.knobs.runtime.jit_cache_hook = instead_of_compiling
            case = make_case()
            for backend, config in launches(case):
                with on(backend):
                    case.launch(**config)
        return futures
