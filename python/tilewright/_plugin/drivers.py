"""What Triton calls a driver: it names the device, loads binaries and makes launchers."""

import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import CudaDriver, CudaUtils, ty_to_cpp
from triton.compiler import CompiledKernel

from tilewright import _settings
from tilewright._plugin import bridge, inductor_log
from tilewright._plugin.selection import has_gpu, selection

Loaded = tuple[object, object, int, int, int]
"""The module, the function, registers, spills and the most threads that a block may have."""


@dataclasses.dataclass(frozen=True)
class HostFunction:
    """Stands where a GPU kernel has its CUfunction."""

    name: str
    binary: bytes = dataclasses.field(repr=False)


def let_host_kernels_outlive_blocks() -> None:
    """From 3.8 on, Triton has the active driver unload a dropped kernel. After a block there may be none."""
    if (unload := getattr(CompiledKernel, "__del__", None)) is None:
        return

    def unload_from_gpu(kernel: Any, on_host: type = HostFunction) -> None:
        if not isinstance(getattr(kernel, "module", None), on_host):
            unload(kernel)

    CompiledKernel.__del__ = unload_from_gpu


def _make_launcher(source: Any, metadata: Any) -> Callable[..., None]:
    from tilewright._plugin.make_launcher import make_launcher  # It loads the extension.

    return make_launcher(source, metadata)


def _load_on_host(name: str, binary: bytes, *_: object) -> Loaded:
    function = HostFunction(name, binary)
    return function, function, 1, 0, 1024  # Not 0 registers: programs divide by them to size their grids.


def _is_for_gpu(binary: bytes) -> bool:
    """Not by `read_cubin`: a cubin that it does not understand must still reach the driver."""
    em_cuda = 190
    return binary.startswith(b"\x7fELF") and int.from_bytes(binary[18:20], "little") == em_cuda


class _GpuUtilities:
    """Stock Triton's, except that `tw_backend=` can ask for a host kernel while the GPU is selected."""

    def __init__(self, stock: Any) -> None:
        self._stock = stock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def load_binary(self, name: str, binary: bytes, shared_bytes: int, ordinal: int) -> Loaded:
        if not _is_for_gpu(binary):
            return _load_on_host(name, binary)
        from tilewright._plugin import modules

        loaded: Loaded = modules.load(self._stock.load_binary, name, binary, shared_bytes, ordinal)
        return loaded

    def unload_module(self, module: object) -> None:
        if not isinstance(module, HostFunction):
            self._stock.unload_module(module)


class GpuDriver(CudaDriver):
    utils: Any

    def __init__(self) -> None:
        super().__init__()
        inductor_log.watch_static_launcher()
        self.utils = _GpuUtilities(self.utils)
        self.launcher_cls = _make_launcher

    @staticmethod
    def is_active() -> bool:
        return not selection.on_host() and has_gpu()

    def get_current_target(self) -> GPUTarget:
        return bridge.as_seen_by_programs(super().get_current_target())

    def get_empty_cache_for_benchmark(self) -> Any:
        """`triton.testing.do_bench` calls this between its first launch and those that it times."""
        from tilewright._plugin.variants import catch_up

        catch_up()
        return super().get_empty_cache_for_benchmark()


class _HostUtilities:
    load_binary = staticmethod(_load_on_host)

    @staticmethod
    def unload_module(module: object) -> None:
        if not isinstance(module, HostFunction):  # A GPU kernel that was dropped while the host is selected.
            CudaUtils().unload_module(module)

    @staticmethod
    def get_device_properties(_device: object) -> dict[str, int]:
        from tilewright import _C

        sms = os.environ.get("TILEWRIGHT_SIM_SMS", "")
        return {
            "max_shared_mem": _C.shared_memory_limit(_settings.target()),
            "max_num_regs": 65536,
            "multiprocessor_count": int(sms) if sms.isdecimal() else 2,
            "warpSize": 32,
        }


class _HostTimer:
    """The part of `torch.cuda` that `triton.testing.do_bench` uses. Host launches end before they return."""

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self._seconds = 0.0

        def record(self) -> None:
            self._seconds = time.perf_counter()

        def elapsed_time(self, end: "_HostTimer.Event") -> float:
            return (end._seconds - self._seconds) * 1e3

    @staticmethod
    def synchronize() -> None:
        return None


def _benchmark(call: Callable[[], object], *, quantiles: Sequence[float], **options: Any) -> Any:
    """Times one launch: a host's time says little about a GPU's, and the simulator is slow."""
    if not selection.on_host():  # An autotuner keeps the first benchmarker that it was given.
        from triton.testing import do_bench

        return do_bench(call, quantiles=quantiles, **options)
    call()  # Compiles.
    start = time.perf_counter()
    call()
    return [(time.perf_counter() - start) * 1e3] * len(quantiles)


class HostDriver(DriverBase):
    def __init__(self) -> None:
        super().__init__()
        self.utils = _HostUtilities()
        self.launcher_cls = _make_launcher

    @staticmethod
    def is_active() -> bool:
        return selection.on_host()

    def get_current_target(self) -> GPUTarget:
        # "cuda", so that kernels which ask take the branches that they would on the GPU.
        return bridge.as_seen_by_programs(GPUTarget("cuda", _settings.target(), 32))

    def get_current_device(self) -> str:
        return "cpu"  # As torch.cpu.current_device() does.

    def get_current_stream(self, _device: object = None) -> None:
        return None

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def map_python_to_cpp_type(self, name: str) -> str:
        return str(ty_to_cpp(name))

    def get_benchmarker(self) -> Callable[..., Any]:
        return _benchmark

    def get_device_interface(self) -> type[_HostTimer]:
        return _HostTimer

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, _cache: None) -> None:
        return None
