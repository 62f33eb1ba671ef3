"""Clears the bytes of a region that belong to no argument: the rest of a storage, and the gaps of a view."""

from collections.abc import Sequence

from tilewright._trials.compare import segments
from tilewright._trials.copies import Region, tensor_of
from tilewright._trials.launch import Argument


def conceal(region: Region, only_floats: bool = False) -> None:
    """Changes `before`, and uses `work` as scratch memory."""
    region.work.zero_()
    for offset, argument in region.pointers:
        before, work = region.before[offset:], region.work[offset:]
        if layout := _layout_in_bytes(argument, len(before)):
            work.as_strided(*layout).copy_(before.as_strided(*layout))
    for segment in segments(region):
        if segment.dtype.is_floating_point or not only_floats:
            region.before[segment.begin : segment.end] = region.work[segment.begin : segment.end]


def _layout_in_bytes(argument: Argument, room: int) -> tuple[list[int], list[int]] | None:
    """Sizes and strides. A descriptor that reaches beyond the storage, like a ragged one, has its base's."""
    tensor = tensor_of(argument)
    layouts: list[tuple[Sequence[int], Sequence[int]]] = [(tensor.shape, tensor.stride())]
    if argument.is_descriptor:
        layouts.insert(0, (argument.value.shape, argument.value.strides))
    element = tensor.element_size()
    for shape, strides in layouts:
        axes = [(size, stride * element) for size, stride in zip(shape, strides, strict=True) if stride != 0]
        if sum((size - 1) * stride for size, stride in axes) + element <= room:
            return [*(size for size, _ in axes), element], [*(stride for _, stride in axes), 1]
    return None
