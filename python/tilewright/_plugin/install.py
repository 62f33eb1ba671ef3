"""Puts our compiler and drivers into Triton's table of backends, and switches between backends."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from triton.backends import Backend, backends
from triton.backends.nvidia.driver import CudaDriver

from tilewright import _settings
from tilewright._plugin import inductor
from tilewright._plugin.compiler import Compiler, HostCompiler
from tilewright._plugin.drivers import GpuDriver, HostDriver
from tilewright._plugin.selection import selection

_GPU_ENTRY = Backend(Compiler, GpuDriver)
_HOST_ENTRY = Backend(HostCompiler, HostDriver)


def install_from_environment() -> None:
    """Runs inside `import triton`. Triton makes the driver later, so that importing touches no GPU."""
    selection.requested = _settings.requested_backend()
    selection.choose(None)
    backends["nvidia"] = _GPU_ENTRY
    if selection.requested is not None:
        backends["cpu"] = _HOST_ENTRY
        sys.meta_path.insert(0, _WrapOnceTritonCan())
    inductor.tag_process(selection.requested[1] if selection.requested else None)


class _WrapOnceTritonCan:
    """An import hook that finds nothing. Triton defines its autotuner long after its table of backends."""

    def find_spec(self, *_: object) -> None:
        if hasattr(sys.modules.get("triton.runtime"), "Autotuner"):
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            from tilewright._plugin import autotuners

            autotuners.install()
            if (
                os.environ.get("TILEWRIGHT") == _settings.AUTO
                or os.environ.get("TILEWRIGHT_TUNE_PLANS") == "1"
            ):
                _quicken_the_first_launch()


def _quicken_the_first_launch() -> None:
    """Only a quick launch returns the chosen kernel. Installing it loads the compiler, so that waits."""
    from triton.runtime.jit import JITFunction

    run = JITFunction.run

    @functools.wraps(run)
    def install_and_run(kernel: Any, /, *arguments: Any, **keywords: Any) -> Any:
        from tilewright._plugin import quick_launch

        if JITFunction.run is not install_and_run:  # Another library has wrapped this.
            return run(kernel, *arguments, **keywords)
        JITFunction.run = run
        quick_launch.install()
        return JITFunction.run(kernel, *arguments, **keywords)

    JITFunction.run = install_and_run


@functools.cache
def _install_for_blocks() -> Any:
    """Gives the object through which Triton finds its driver.

    What this installs stays, so that a kernel compiled in a block can be launched after it. While no backend
    is selected it does exactly what stock Triton does.
    """
    from triton.runtime import driver

    from tilewright._plugin import autotuners
    from tilewright._plugin.caches import keep_caches_apart, let_host_kernels_outlive_blocks

    backends["nvidia"] = _GPU_ENTRY
    autotuners.install()
    keep_caches_apart()
    let_host_kernels_outlive_blocks()
    if type(driver._active) is CudaDriver:
        driver._active = None
    if type(driver._default) is CudaDriver:
        driver._default = None
    return driver


@functools.cache
def _driver(on_host: bool) -> HostDriver | GpuDriver:
    return HostDriver() if on_host else GpuDriver()


@contextlib.contextmanager
def switch_to(name: str) -> Iterator[None]:
    drivers = _install_for_blocks()
    if name == _settings.AUTO or _settings.tune_plans():
        from tilewright._plugin import quick_launch

        quick_launch.install()  # Before the first launch, so that it too returns the kernel that was chosen.
    outer_block, outer_drivers = selection.block, (drivers._default, drivers._active)
    # The key alone makes torch believe that Triton can run on the CPU, so it lasts only for the block.
    outer_host_entry = backends.get("cpu")
    try:
        selection.choose(None if selection.is_default(name) else name)
        backends["cpu"] = _HOST_ENTRY
        drivers._default = drivers._active = _driver(selection.on_host())
        with inductor.follow(name, workers_agree=selection.block is None):
            yield
    finally:
        selection.choose(outer_block)
        drivers._default, drivers._active = outer_drivers
        if outer_host_entry is None:
            backends.pop("cpu", None)
        else:
            backends["cpu"] = outer_host_entry
