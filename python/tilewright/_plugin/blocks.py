"""`with tilewright.backend(...)`. Blocks of different threads and tasks may overlap, and end in any order."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from triton.backends import backends
from triton.backends.nvidia.driver import CudaDriver
from triton.runtime import driver as drivers

from tilewright import _settings
from tilewright._plugin import bridge, inductor, patches
from tilewright._plugin.caches import keep_caches_apart
from tilewright._plugin.drivers import GpuDriver, HostDriver, let_host_kernels_outlive_blocks
from tilewright._plugin.install import GPU_ENTRY, HOST_ENTRY, install_hooks
from tilewright._plugin.selection import Block, entered, is_on_host, own_block, selection

_Drivers: Any = type(drivers)

_switching = threading.RLock()
_undo = contextlib.ExitStack()
"""What the last block to end puts back."""


class _DriversByContext(_Drivers):
    """The class of Triton's `driver` while open blocks disagree."""

    @property
    def _active(self) -> Any:
        if (block := entered.get()) is None or not block.is_open:
            block = selection.nearest_block()
        return block.driver if block else vars(self)["_active"]

    @_active.setter
    def _active(self, driver: Any) -> None:
        if block := selection.nearest_block():
            block.driver = driver

    @property
    def _default(self) -> Any:
        block = selection.nearest_block()
        return _driver(is_on_host(block.name)) if block else vars(self)["_default"]


@contextlib.contextmanager
def switch_to(name: str) -> Iterator[None]:
    with _switching:
        _install()
        if name == _settings.AUTO or _settings.tune_plans():
            from tilewright._plugin import quick_launch

            quick_launch.install()  # Before the first launch, so that it too returns the chosen kernel.
        if name == "tileir":
            bridge.offer_module()
        block = Block(name, _driver(is_on_host(name)), own_block())
    try:
        with _switching:
            entered.set(block)
            _switch((*selection.open_blocks, block))
        yield
    finally:
        with _switching:
            block.is_open = False
            if entered.get() is block:
                entered.set(block.outer)
            _switch(tuple(each for each in selection.open_blocks if each.is_open))


@functools.cache
def _install() -> None:
    """This stays, so that a kernel compiled in a block can be launched after it.

    While no backend is selected it does exactly what stock Triton does.
    """
    patches.BACKENDS.require()
    patches.BLOCKS.require()
    backends["nvidia"] = GPU_ENTRY
    install_hooks()
    keep_caches_apart()
    let_host_kernels_outlive_blocks()
    if type(drivers._active) is CudaDriver:
        drivers._active = None
    if type(drivers._default) is CudaDriver:
        drivers._default = None


@functools.cache
def _driver(on_host: bool) -> HostDriver | GpuDriver:
    return HostDriver() if on_host else GpuDriver()


def _switch(blocks: tuple[Block, ...]) -> None:
    if not selection.open_blocks:
        _undo.callback(vars(drivers).update, _default=drivers._default, _active=drivers._active)
        # The key alone makes torch believe that Triton can run on the CPU, so it lasts only for the blocks.
        if "cpu" in backends:
            _undo.callback(backends.update, cpu=backends["cpu"])
        else:
            _undo.callback(backends.pop, "cpu", None)
        backends["cpu"] = HOST_ENTRY
    elif not selection.blocks_disagree():
        selection.open_blocks[-1].driver = drivers._active

    selection.follow(blocks)
    if not blocks:
        _undo.close()
    elif not selection.blocks_disagree():
        vars(drivers).update(_default=_driver(is_on_host(blocks[-1].name)), _active=blocks[-1].driver)
    drivers.__class__ = _DriversByContext if selection.blocks_disagree() else _Drivers
    inductor.follow_blocks()
