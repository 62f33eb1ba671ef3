"""What a verdict on a launch needs from its tensors, and the real times to put beside it."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from tilewright import _settings
from tilewright._trials.candidates import Candidates, Recipe
from tilewright._trials.launch import Launch, NotTriedError
from tilewright._trials.trial import is_capturing, trial_of, untraced

_MOST_INDEX_BYTES = 64 << 20
_INDICES = ("i1", "u1", "i16", "i32", "u32", "i64", "u64")
"""Tensors of bytes are taken for data."""


def shape_of(grid: Sequence[int], arguments: Sequence[Any]) -> Hashable:
    """Launches with one shape are predicted to take the same time."""
    return (
        *grid,
        *(
            each if isinstance(each, int) else getattr(each, "shape", ()) and tuple(each.shape)
            for each in arguments
        ),
    )


def integers_of(launch: Launch) -> dict[int, bytes]:
    """Copies of the storages that may hold lengths or indices, by address."""
    tensors = [each.pointer for each in launch.arguments() if each.element in _INDICES]
    copies = {}
    for tensor in tensors:
        if not isinstance(tensor, torch.Tensor) or (
            tensor.is_cuda and torch.cuda.is_current_stream_capturing()
        ):
            continue
        storage = tensor.untyped_storage()
        if 0 < storage.nbytes() <= _MOST_INDEX_BYTES:
            on_host = storage.cpu()
            copies[storage.data_ptr()] = ctypes.string_at(on_host.data_ptr(), on_host.nbytes())
    return copies


def measure(candidates: Candidates, launch: Launch) -> dict[str, Any]:
    """Times the launch, and stock Triton's with the same config, in turn on copies of its arguments."""
    result = dict.fromkeys(("microseconds", "stock_microseconds", "skipped"))
    try:
        return result | dict(zip(result, untraced(_time_beside_stock)(candidates, launch), strict=False))
    except NotTriedError as reason:
        return result | {"skipped": str(reason)}


def _time_beside_stock(candidates: Candidates, launch: Launch) -> list[float]:
    if is_capturing(launch):
        raise NotTriedError("a CUDA graph was being captured")
    stock = candidates.get([Recipe(_settings.STOCK)])[Recipe(_settings.STOCK)]
    with trial_of(launch, candidates.ir, "explain") as trial:
        trial.expect(candidates.first)
        return trial.microseconds([candidates.first] if isinstance(stock, str) else [candidates.first, stock])
