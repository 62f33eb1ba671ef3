"""Lets a script that was written for a GPU run where there is none: its tensors stay on the CPU."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton.testing
from torch.overrides import TorchFunctionMode
from triton.runtime import driver

from tilewright import _settings

_NAME = "CPU (standing in for a GPU)"
_TOLD_THE_TRUTH = ("torch", "triton", "tilewright")
_PRODUCTS = (torch.matmul, torch.mm, torch.bmm, torch.Tensor.matmul, torch.Tensor.__matmul__)
_SUMS_IN_FLOAT32 = (*_PRODUCTS, torch.nn.functional.layer_norm)
"""On a GPU. Few CPUs multiply halves at any speed, and torch's norm there sums its gradients in halves."""


class _Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._at = 0.0

    def record(self, _stream: object = None) -> None:
        self._at = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "_Event") -> float:
        return (end._at - self._at) * 1e3


def _capability(*_: object) -> tuple[int, int]:
    return divmod(_settings.target(), 10)


def _properties(*_: object, **__: object) -> SimpleNamespace:
    major, minor = _capability()
    sms = driver.active.utils.get_device_properties(0)["multiprocessor_count"]
    return SimpleNamespace(name=_NAME, major=major, minor=minor, multi_processor_count=sms, warp_size=32)


def _always(value: object) -> Callable[..., object]:
    return lambda *_, **__: value


_ANSWERS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("synchronize", "set_device", "set_stream", "reset_peak_memory_stats"), _always(None)),
    "is_bf16_supported": _always(True),
    **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated"), _always(0)),
    "get_device_name": _always(_NAME),
    "get_device_capability": _capability,
    "get_device_properties": _properties,
    "current_stream": _always(torch.cpu.Stream()),
    "Event": _Event,
    "Stream": _always(torch.cpu.Stream()),
    "stream": _always(contextlib.nullcontext()),
    "device": _always(contextlib.nullcontext()),
}
"""`is_available` and `device_count` tell the truth, so a script that has a path for the CPU takes it."""


class _Notice:
    """Given once, when the script first asks for the GPU."""

    is_given = False

    def give(self) -> None:
        if not self.is_given:
            print("tilewright: there is no GPU here, so the CPU stands in for 'cuda'.", file=sys.stderr)
        self.is_given = True


def _is_asked_by_script() -> bool:
    """Of the function that calls this. torch and Triton must not believe that there is a GPU."""
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] not in _TOLD_THE_TRUTH


def _is_cuda(device: object) -> bool:
    return isinstance(device, str | torch.device) and str(device).partition(":")[0] == "cuda"


def _are_halves(arguments: list[object]) -> bool:
    return all(x.dtype == torch.half for x in arguments if isinstance(x, torch.Tensor))


def _widened(argument: object) -> object:
    return argument.float() if isinstance(argument, torch.Tensor) else argument


class _OnCpu(TorchFunctionMode):
    def __init__(self, notice: _Notice) -> None:
        super().__init__()
        self._notice = notice

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        if func == torch.Tensor.is_cuda.__get__ and self._notice.is_given and _is_asked_by_script():
            return True
        if func is torch.Tensor.cuda:
            func, args, kwargs = torch.Tensor.to, (args[0], "cuda"), {}
        if func is torch.Tensor.to and args[1:] and _is_cuda(args[1]):
            self._notice.give()
            args = (args[0], "cpu", *args[2:])
        if _is_cuda(kwargs.get("device")):
            self._notice.give()
            kwargs = kwargs | {"device": "cpu"}
        if func in _SUMS_IN_FLOAT32 and "out" not in kwargs and _are_halves([*args, *kwargs.values()]):
            return func(*map(_widened, args), **{name: _widened(x) for name, x in kwargs.items()}).half()
        return func(*args, **kwargs)


class _Cuda:
    """`torch.cuda`, as each caller should see it."""

    def __init__(self, real: Any, notice: _Notice) -> None:
        vars(self).update(_real=real, _notice=notice)

    def __getattr__(self, name: str) -> Any:
        answer = _ANSWERS.get(name)
        if answer is None or not _is_asked_by_script():
            return getattr(self._real, name)
        self._notice.give()
        return answer

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)


def _time_one_call(
    call: Callable[[], object], *_: object, quantiles: Any = None, return_mode: str = "", **__: object
) -> Any:
    """Stands for `do_bench`."""
    began = time.perf_counter()
    call()
    milliseconds = (time.perf_counter() - began) * 1e3
    if len(quantiles or ()) > 1 or return_mode == "all":
        return [milliseconds] * len(quantiles or [0])
    return milliseconds


@contextlib.contextmanager
def cpu_for_cuda() -> Iterator[None]:
    notice = _Notice()

    def set_default_device(device: Any, real: Any = torch.set_default_device) -> None:
        real("cpu" if _is_cuda(device) else device)

    def get_active_torch_device() -> torch.device:
        if _is_asked_by_script():
            notice.give()
        return torch.device("cpu")

    def missing_from_cpu(name: str) -> Callable[..., object]:
        """A script may reach `torch.cuda` by the type of its device."""
        if name not in _ANSWERS or not _is_asked_by_script():
            raise AttributeError(f"module 'torch.cpu' has no attribute {name!r}")
        return _ANSWERS[name]

    with (
        _OnCpu(notice),
        mock.patch.object(driver.active, "get_active_torch_device", get_active_torch_device),
        mock.patch.multiple(triton.testing, do_bench=_time_one_call, do_bench_cudagraph=_time_one_call),
        mock.patch.object(torch, "cuda", _Cuda(torch.cuda, notice)),
        mock.patch.object(torch.cpu, "__getattr__", missing_from_cpu, create=True),
        mock.patch.object(torch, "set_default_device", set_default_device),
    ):
        yield
