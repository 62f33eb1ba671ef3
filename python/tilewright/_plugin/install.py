"""Puts our compiler and drivers into Triton's table of backends, and switches between backends."""

import contextlib
import functools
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
    inductor.tag_process(selection.requested[1] if selection.requested else None)


@functools.cache
def _install_for_blocks() -> Any:
    """Gives the object through which Triton finds its driver.

    What this installs stays, so that a kernel compiled in a block can be launched after it. While no backend
    is selected it does exactly what stock Triton does.
    """
    from triton.runtime import driver

    from tilewright._plugin.caches import keep_caches_apart, let_host_kernels_outlive_blocks

    backends["nvidia"] = _GPU_ENTRY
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
