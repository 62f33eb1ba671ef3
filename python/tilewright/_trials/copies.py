"""Copies of a launch's tensors, on which a kernel can run without the user seeing it.

A kernel may reach anywhere in a tensor's storage, and two tensors may share bytes. So what is copied is a
region: one storage, or several that overlap. Each pointer keeps its offset in its region, and its alignment.
A region that the kernel only reads needs no copy, which spares weights and caches of keys and values.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch

from tilewright import _C, _settings
from tilewright._errors import InternalError
from tilewright._plugin.stock_abi import SCRATCH
from tilewright._trials.launch import Argument, Launch, NotTriedError

_COPIES_OF_EACH = 3
"""As it was, as a kernel works on it, and as the reference left it."""
_WORKSPACE = 512 << 20
"""For flushing the cache, and for comparing."""
_POISON = 0xFF
"""Fills what the kernel never reads, since the user's output may already hold the right result. It is NaN."""


@dataclasses.dataclass
class Region:
    begin: int
    """The address of the user's bytes."""
    before: torch.Tensor
    work: torch.Tensor
    pointers: list[tuple[int, Argument]] = dataclasses.field(default_factory=list)
    """Each argument that points into it, after its offset."""

    def restore(self) -> None:
        self.work.copy_(self.before)


@dataclasses.dataclass
class _Span:
    """The user's side of a region."""

    begin: int
    end: int
    storages: dict[tuple[int, int], tuple[str, Any]]
    """Each once, with the name of an argument."""
    is_read: bool
    is_written: bool


class Copies:
    def __init__(self, launch: Launch, ir: str, device: torch.device, of_inputs_too: bool = False) -> None:
        spans = [span for span in _merged(_spans(launch, ir)) if span.is_written or of_inputs_too]
        _check_room(sum(span.end - span.begin for span in spans), device)
        self.regions = [_copy(span, device) for span in spans]
        self.launch = launch.with_values(self._moved)
        """The same launch, on the regions' `work`."""

    def _moved(self, argument: Argument) -> Any:
        address = 0 if argument.pointer is None else argument.pointer.data_ptr()
        region = next((each for each in self.regions if 0 <= address - each.begin < len(each.work)), None)
        if region is None:
            return argument.value
        offset = address - region.begin
        region.pointers.append((offset, argument))
        if not argument.is_descriptor:
            return region.work[offset:]
        descriptor = copy.copy(argument.value)
        descriptor.base = region.work[offset:]
        return descriptor


def bytes_like(address: int, size: int, device: torch.device) -> torch.Tensor:
    """New memory that is aligned as `address` is, as far as torch's allocators align."""
    lead = address % (64 if device.type == "cpu" else 256)
    return torch.empty(lead + size, dtype=torch.uint8, device=device)[lead:]


def _spans(launch: Launch, ir: str) -> Iterator[_Span]:
    arguments, effects = launch.arguments(), _C.parameter_effects(ir, "<tile IR>")
    if len(effects) - sum(argument.parameters for argument in arguments) not in (0, len(SCRATCH)):
        raise InternalError(f"the kernel has {len(effects)} parameters, which do not match its arguments")
    parameter = 0
    for argument in arguments:
        if (storage := _storage_of(argument)) is not None:
            bounds = (storage.data_ptr(), storage.data_ptr() + storage.nbytes())
            yield _Span(*bounds, {bounds: (argument.name, storage)}, *effects[parameter])
        parameter += argument.parameters


def tensor_of(argument: Argument) -> torch.Tensor:
    # triton.reinterpret wraps its tensor.
    pointer = argument.pointer
    tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
    if not isinstance(tensor, torch.Tensor):
        raise NotTriedError(f"{argument.name} is no torch tensor, so its size is not known")
    return tensor


def _storage_of(argument: Argument) -> Any:
    """None if the argument points nowhere."""
    if (pointer := argument.pointer) is None:
        return None
    tensor = tensor_of(argument)
    if pointer.data_ptr() == 0:
        return None
    try:
        storage = tensor.untyped_storage()
        offset = pointer.data_ptr() - storage.data_ptr()
    except Exception:  # A subclass may raise anything.
        raise NotTriedError(f"{argument.name} has no storage of its own, so its size is not known") from None
    if not 0 <= offset < storage.nbytes():
        raise NotTriedError(f"{argument.name} points outside its storage")
    return storage


def _merged(spans: Iterator[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda each: each.begin):
        if merged and span.begin < (last := merged[-1]).end:
            last.end = max(last.end, span.end)
            last.storages |= span.storages
            last.is_read |= span.is_read
            last.is_written |= span.is_written
        else:
            merged.append(span)
    return merged


def _copy(span: _Span, device: torch.device) -> Region:
    before, work = (bytes_like(span.begin, span.end - span.begin, device) for _ in range(2))
    for (begin, end), (name, storage) in span.storages.items():
        if storage.device != device:
            raise NotTriedError(f"{name} is on {storage.device}, not on {device}")
        theirs = torch.empty(0, dtype=torch.uint8, device=device).set_(storage)
        before[begin - span.begin : end - span.begin] = theirs if span.is_read else _POISON
    return Region(span.begin, before, work)


def _check_room(size: int, device: torch.device) -> None:
    too_large = f"its arguments are too large to copy: {size / 2**20:,.0f} MiB"
    if size > (most := _settings.trial_mebibytes()) << 20:
        raise NotTriedError(f"{too_large}, and TILEWRIGHT_TRIAL_MB allows {most:,}")
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        if _COPIES_OF_EACH * size + _WORKSPACE > free:
            raise NotTriedError(f"{too_large}, with {free / 2**20:,.0f} MiB free")
