"""One benchmark case: a launch, its tuning space, its right answer and what to compare it with."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from tilewright._errors import UserError

TOLERANCE = 1e-2

Config = Mapping[str, Any]


@dataclasses.dataclass
class Workload:
    launch: Callable[..., Any]
    """Takes a config's keywords, and fills `outputs` on the current stream."""
    configs: Sequence[Config]
    outputs: Sequence[torch.Tensor]
    expected: Callable[[], Sequence[torch.Tensor]]
    """One tensor for each output. It is called once, before the first launch."""
    vendor: Callable[[], Any] | None = None
    """A library's call. It returns the first outputs, or returns None and fills `outputs`."""
    flops: int = 0
    bytes: int = 0
    """The least that must move to and from device memory."""
    _: dataclasses.KW_ONLY
    ceiling: bool = False
    """`vendor` does another job of the same size, so its output is not checked."""
    precision: torch.dtype = torch.bfloat16
    """The type of the factors behind `flops`, which sets the roofline."""
    tolerance: float = TOLERANCE
    reset: Callable[[], object] | None = None
    """For a kernel that updates its outputs in place: restores them before each check."""
    optimized: "Workload | None" = None
    """The same job in hand-optimized Triton, for stock Triton to compile."""
    cuda: "Workload | None" = None
    """The same job in hand-written CUDA."""

    def __post_init__(self) -> None:
        def holds(items: object, kind: type) -> bool:
            return isinstance(items, list | tuple) and bool(items) and all(isinstance(x, kind) for x in items)

        if not holds(self.configs, Mapping):
            raise UserError("a Workload's configs must be a list of dicts. Use [{}] for no options")
        if not holds(self.outputs, torch.Tensor) or not all(output.numel() for output in self.outputs):
            raise UserError("a Workload's outputs must be a list of tensors, none of them empty")
        if not all(isinstance(n, int | float) and 0 <= n < math.inf for n in (self.flops, self.bytes)):
            raise UserError("a Workload's flops and bytes must be numbers, and not negative")
        if not (isinstance(self.tolerance, int | float) and 0 < self.tolerance < 1):
            raise UserError("a Workload's tolerance must be above 0 and below 1")

    def error(self, config: Config, backend: str) -> float:
        """That of one launch on the selected backend, which `backend` names."""
        self.spoil_outputs()
        metadata = getattr(self.launch(**config), "metadata", None)
        compiled_by = getattr(metadata, "tw_backend", "triton")
        if backend not in (compiled_by, "auto"):
            raise RuntimeError(f"asked for {backend}, but {compiled_by} compiled the kernel")
        return self.error_of(self.outputs)

    def spoil_outputs(self) -> None:
        """Afterwards, no element is right unless a launch writes it."""
        if self.reset is not None:
            self.reset()
        else:
            for output in self.outputs:
                output.detach().fill_(math.nan if output.is_floating_point() else 0)
        # Made from spoilt outputs, so that a reference which merely reads them back agrees with nothing.
        for output, want in zip(self.outputs, self._reference, strict=True):
            if self.reset is None and not output.is_floating_point():
                output.copy_(want == 0)

    def error_of(self, results: Sequence[torch.Tensor]) -> float:
        """The worst among `results`, which stand for the first outputs. NaN if one holds a NaN."""
        errors = [_error(got, want) for got, want in zip(results, self._reference, strict=False)]
        return math.nan if any(map(math.isnan, errors)) else max(errors)

    @functools.cached_property
    def _reference(self) -> list[torch.Tensor]:
        wanted = self.expected()
        if not isinstance(wanted, list | tuple) or len(wanted) != len(self.outputs):
            raise UserError(
                f"expected() must give a list with a tensor for each of {len(self.outputs)} outputs"
            )
        return [want.detach().clone() for want in wanted]


def _error(got: torch.Tensor, want: torch.Tensor) -> float:
    """The worst row's relative error. Integers must be equal."""
    if got.shape != want.shape:
        raise UserError(f"an output has shape {tuple(got.shape)}, and its reference {tuple(want.shape)}")
    got, want = torch.atleast_1d(got.detach(), want.to(got.device))
    if not got.is_floating_point():
        return math.inf if (got != want).any() else 0.0
    wide = torch.float64 if got.dtype == torch.float64 else torch.float32
    got, want = got.to(wide), want.to(wide)
    difference = (got - want).masked_fill_(got == want, 0)  # Equal infinities too.
    want = want.nan_to_num(0, 0, 0)

    def relative(order: float) -> torch.Tensor:
        error, size = (torch.linalg.vector_norm(x, order, -1) for x in (difference, want))
        return (error / size).masked_fill_(error == 0, 0).max()

    # In a long row's norm, a few wrong elements would vanish. They may be off by four tolerances.
    return float(torch.maximum(relative(2), relative(math.inf) / 4))


class Case(NamedTuple):
    group: str
    make: Callable[..., Workload]
    """Takes the items of a size, and then the device's name."""
    size: Sequence[Any] = ()
    small: Sequence[Any] | None = None
    """A size for `--small` and the CPU's backends, if `size` is too large for those."""

    def arguments(self, small: bool) -> Sequence[Any]:
        return self.small if small and self.small is not None else self.size

    def workload(self, small: bool, device: str) -> Workload:
        """With the same random inputs each time."""
        torch.manual_seed(0)
        made = self.make(*self.arguments(small), device)
        if not isinstance(made, Workload):
            raise UserError(
                f"the case's function gave {type(made).__name__}, not a tilewright.bench.Workload"
            )
        return made


def size_of(*tensors: torch.Tensor) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def randn(device: str, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device=device, dtype=dtype)


def device_copy(device: str, moved: int) -> Callable[[], object]:
    """A copy that reads and writes `moved` bytes in all: the ceiling of a kernel bound by memory."""
    source, sink = (randn(device, moved // 4) for _ in range(2))
    return lambda: sink.copy_(source)


def allow_scratch(device: str) -> None:
    """Kernels that make tensor descriptors ask Triton's allocator for memory."""
    import triton

    triton.set_allocator(lambda size, _align, _stream: torch.empty(size, dtype=torch.int8, device=device))
