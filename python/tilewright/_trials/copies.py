"""Copies of a launch's tensors, on which a kernel can run without the user seeing it.

A kernel may reach anywhere in a tensor's storage, and two tensors may share bytes. So what is copied is a
region: one storage, or several that overlap. Each pointer keeps its offset in its region, and its alignment.
"""

import copy
import dataclasses
from typing import Any

import torch

from tilewright import _settings
from tilewright._trials.launch import Argument, Launch, NotTriedError

_COPIES_OF_EACH = 3
"""As it was, as a kernel works on it, and as the reference left it."""
_WORKSPACE = 512 << 20
"""For flushing the cache, and for comparing."""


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


class Copies:
    def __init__(self, launch: Launch, device: torch.device) -> None:
        storages = [storage for each in launch.arguments() if (storage := _storage_of(each, device))]
        spans = _merged([(storage.data_ptr(), storage.data_ptr() + storage.nbytes()) for storage in storages])
        _check_room(sum(end - begin for begin, end in spans), device)
        self.regions = [
            Region(begin, bytes_like(begin, end - begin, device), bytes_like(begin, end - begin, device))
            for begin, end in spans
        ]
        for storage in {(each.data_ptr(), each.nbytes()): each for each in storages}.values():
            region, offset = self._place_of(storage.data_ptr())
            theirs = torch.empty(0, dtype=torch.uint8, device=device).set_(storage)
            region.before[offset : offset + storage.nbytes()] = theirs
        self.launch = launch.with_values(self._moved)
        """The same launch, on the regions' `work`."""

    def _place_of(self, address: int) -> tuple[Region, int]:
        region = next(each for each in reversed(self.regions) if each.begin <= address)
        return region, address - region.begin

    def _moved(self, argument: Argument) -> Any:
        if argument.pointer is None or argument.pointer.data_ptr() == 0:
            return argument.value
        region, offset = self._place_of(argument.pointer.data_ptr())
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


def _storage_of(argument: Argument, device: torch.device) -> Any:
    """None if the argument points nowhere."""
    if (pointer := argument.pointer) is None:
        return None
    # triton.reinterpret wraps its tensor.
    tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
    if not isinstance(tensor, torch.Tensor):
        raise NotTriedError(f"{argument.name} is no torch tensor, so its size is not known")
    if pointer.data_ptr() == 0:
        return None
    if tensor.device != device:
        raise NotTriedError(f"{argument.name} is on {tensor.device}, not on {device}")
    storage = tensor.untyped_storage()
    if not 0 <= pointer.data_ptr() - storage.data_ptr() < storage.nbytes():
        raise NotTriedError(f"{argument.name} points outside its storage")
    return storage


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for begin, end in sorted(spans):
        if merged and begin < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((begin, end))
    return merged


def _check_room(size: int, device: torch.device) -> None:
    too_large = f"its arguments are too large to copy: {size / 2**20:,.0f} MiB"
    if size > (most := _settings.trial_mebibytes()) << 20:
        raise NotTriedError(f"{too_large}, and TILEWRIGHT_TRIAL_MB allows {most:,}")
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        if _COPIES_OF_EACH * size + _WORKSPACE > free:
            raise NotTriedError(f"{too_large}, with {free / 2**20:,.0f} MiB free")
