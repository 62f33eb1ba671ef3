"""Whether two compilers' results differ by more than the order of sums and approximate functions explain."""

import dataclasses
from collections.abc import Iterator

import torch

from tilewright import _C
from tilewright._trials.copies import Region
from tilewright._trials.launch import Argument

_TYPES = {
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "fp64": torch.float64,
    "i8": torch.int8,
    **{f"{sign}{bits}": getattr(torch, f"int{bits}") for sign in "iu" for bits in (16, 32, 64)},
}
_NEIGHBOURS = (32, 1024)
_CHUNK = 1 << 22
_SMALLEST_NORMAL = 2.0**-126


@dataclasses.dataclass(frozen=True)
class Tolerance:
    relative: float
    """Of the sum of an element's size and its neighbours', since sums cancel."""
    integers: int

    @classmethod
    def of(cls, ir: str) -> "Tolerance":
        return cls(*_C.tolerance_of(ir, "<tile IR>"))


@dataclasses.dataclass(frozen=True)
class Difference:
    argument: str
    count: int
    first: int
    """In elements from the argument's pointer."""
    got: float | str
    expected: float | str

    def __str__(self) -> str:
        elements = "1 element" if self.count == 1 else f"{self.count:,} elements"
        return (
            f"{self.argument} differs in {elements}, first at offset {self.first}: "
            f"{self.got} instead of {self.expected}"
        )


@dataclasses.dataclass(frozen=True)
class Segment:
    """The bytes of a region from one argument's pointer to the next one's, read as its elements."""

    argument: Argument
    dtype: torch.dtype
    pointer: int
    begin: int
    end: int

    def of(self, region: torch.Tensor) -> torch.Tensor:
        return region[self.begin : self.end].view(self.dtype)


def segments(region: Region) -> Iterator[Segment]:
    """They cover the region. Bytes that make no whole, aligned element are segments of their own."""

    def type_of(argument: Argument) -> torch.dtype:
        return _TYPES.get(argument.element, torch.uint8)

    # Of those at one place the last counts: floats that are also seen as integers may still round.
    at = dict(sorted(region.pointers, key=lambda each: (each[0], type_of(each[1]).is_floating_point)))
    starts = list(at)
    for pointer, begin, end in zip(starts, [0, *starts[1:]], [*starts[1:], len(region.work)], strict=True):
        argument, dtype = at[pointer], type_of(at[pointer])
        first = min(end, begin + -(region.begin + begin) % dtype.itemsize)
        last = end - (end - first) % dtype.itemsize
        for kind, low, high in ((torch.uint8, begin, first), (dtype, first, last), (torch.uint8, last, end)):
            if low < high:
                yield Segment(argument, kind, pointer, low, high)


def same_bytes(a: torch.Tensor, b: torch.Tensor) -> bool:
    """In parts, because torch makes a temporary as long as the tensors."""
    return all(map(torch.equal, a.split(16 * _CHUNK), b.split(16 * _CHUNK)))


def difference(region: Region, expected: torch.Tensor, tolerance: Tolerance) -> Difference | None:
    """Between the region's `work` and `expected`."""
    for segment in segments(region):
        got, want = segment.of(region.work), segment.of(expected)
        count, first = 0, 0
        for start in range(0, len(got), _CHUNK):
            wrong = _wrong(got[start : start + _CHUNK], want[start : start + _CHUNK], tolerance).nonzero()
            if len(wrong) > 0 and count == 0:
                first = start + int(wrong[0])
            count += len(wrong)
        if count > 0:
            offset = first + (segment.begin - segment.pointer) // segment.dtype.itemsize
            return Difference(segment.argument.name, count, offset, _shown(got[first]), _shown(want[first]))
    return None


def _wrong(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    if not want.is_floating_point():
        return (got != want) & (torch.maximum(got, want) - tolerance.integers > torch.minimum(got, want))
    limits = torch.finfo(want.dtype)
    relative = max(tolerance.relative, limits.eps)
    wide = torch.float64 if want.dtype == torch.float64 else torch.float32
    got, want = got.to(wide), want.to(wide)
    differs = (got != want) & ~(got.isnan() & want.isnan())
    size = want.abs().nan_to_num_(0, 0)
    least = max(limits.smallest_normal * relative, _SMALLEST_NORMAL if wide == torch.float32 else 0)
    excess = (got - want).abs_() - relative * size - least
    if (wrong := differs & ~(excess <= 0)).any():
        for width in _NEIGHBOURS:
            wrong &= ~(excess <= relative * _typical(size, width))
    return wrong


def _typical(size: torch.Tensor, width: int) -> torch.Tensor:
    """The median of what is not 0, in each run of `width`. A mean would let one huge value hide the rest."""
    runs = torch.nn.functional.pad(size, (0, -len(size) % width)).view(-1, width).sort().values
    middle = (width - 1 - (runs > 0).sum(1, keepdim=True) // 2).clamp_(min=0)
    return runs.gather(1, middle).expand(-1, width).flatten()[: len(size)]


def _shown(element: torch.Tensor) -> float | str:
    """As JSON can hold it."""
    if not element.is_floating_point():
        return int(element)
    wide = element.double()
    return float(f"{float(wide):.9g}") if wide.isfinite() else str(float(wide))
