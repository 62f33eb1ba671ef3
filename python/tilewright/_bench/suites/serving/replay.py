"""Makes a workload of a call of a library's own wrapper. Its launches are recorded, then replayed."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

import tilewright
from tilewright._bench.suites.serving.libraries import FP8, card_for
from tilewright._bench.workload import Case, Workload, device_copy
from tilewright._errors import UserError
from tilewright._settings import STOCK

_TOLERANCE = 2e-2
Tensors = Sequence[torch.Tensor]


@dataclasses.dataclass
class Call:
    call: Callable[[], Any]
    ceiling: Callable[[], object]
    check: Callable[[Any], Tensors] | None = None
    """From the call's result, once the launches have run: part of it, and PyTorch's reference for that."""
    flops: int = 0
    bytes: int = 0
    precision: torch.dtype = torch.bfloat16
    outputs: Tensors = ()
    """By default, what the last launch changes."""
    before_each: Callable[[], object] = lambda: None
    """Restores an input that the kernel overwrites, where its values change the time."""
    peer: Callable[[], Workload] | None = None


@dataclasses.dataclass
class Data:
    """Makes inputs."""

    device: str

    def normal(self, *shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1.0) -> torch.Tensor:
        wide = dtype if dtype.itemsize > 1 else torch.bfloat16
        return torch.empty(shape, dtype=wide, device=self.device).normal_(0, scale).to(dtype)

    def uniform(
        self, *shape: int, low: float = 0.5, high: float = 1.5, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high).to(dtype)

    def bits(self, *shape: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device).random_(
            torch.iinfo(dtype).min, torch.iinfo(dtype).max
        )

    def output(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.full(shape, -1, dtype=dtype, device=self.device)

    def ints(self, values: Any, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.as_tensor(values).to(self.device, dtype)

    def starts(self, lengths: Sequence[int], dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return self.ints(torch.tensor([0, *lengths]).cumsum(0), dtype)

    def streaming(
        self, call: Callable[[], Any], moved: int, check: Callable[[Any], Tensors] | None = None, **more: Any
    ) -> Call:
        """Its ceiling is a copy that reads and writes that many bytes in all."""
        return Call(call, device_copy(self.device, moved), check, bytes=moved, **more)

    def dense(self, m: int, n: int, k: int, dtype: torch.dtype) -> Callable[[], object]:
        """cuBLAS on a product of that size."""
        x, w, one = self.normal(m, k, dtype=dtype), self.normal(n, k, dtype=dtype), self.uniform(1)
        if dtype == FP8:
            return lambda: torch._scaled_mm(x, w.T, one, one, out_dtype=torch.bfloat16)
        return lambda: x @ w.T


@dataclasses.dataclass
class _Launch:
    kernel: Any
    grid: Any
    arguments: dict[str, Any]

    def run(self) -> None:
        # While kernels are only queued for compiling, an autotuner would time launches that never ran.
        if isinstance(self.kernel, Autotuner) and triton.knobs.runtime.jit_cache_hook is not None:
            for config in self.kernel.configs:
                self.kernel.fn[self.grid](**self.arguments, **config.all_kwargs())
        else:
            self.kernel[self.grid](**self.arguments)

    def tensors(self) -> list[torch.Tensor]:
        return [value for value in self.arguments.values() if isinstance(value, torch.Tensor)]


def _record(call: Callable[[], Any]) -> tuple[list[_Launch], Any]:
    """No kernel runs. What the wrapper allocates is filled with NaN, and not with some earlier result."""
    launches = []

    def note(kernel: Any, *arguments: Any, grid: Any, warmup: bool = False, **keywords: Any) -> None:
        named = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        if callable(grid) and not isinstance(kernel, Autotuner):
            grid = grid(named)  # Once, since some copy from the host, or fill arguments.
        launches.append(_Launch(kernel, grid, named))

    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    noting: dict[str, Any] = dict(
        run=note, __getitem__=lambda kernel, grid: functools.partial(note, kernel, grid=grid)
    )
    try:
        with (
            mock.patch.multiple(JITFunction, create=True, **noting),
            mock.patch.multiple(Autotuner, create=True, **noting),
        ):
            return launches, call()
    finally:
        torch.use_deterministic_algorithms(was_deterministic)


def _workload(make: Callable[..., Call], *size_and_device: Any) -> Workload:
    """The reference is what stock Triton leaves, or `cpu` without a GPU. That must agree with PyTorch."""
    *size, device = size_and_device
    with card_for(device):
        case = make(Data(device), *size)
        launches, result = _record(case.call)

    def launch() -> None:
        case.before_each()
        for each in launches:
            each.run()

    tensors = {id(tensor): tensor for each in launches for tensor in each.tensors()}
    for tensor in tensors.values():
        if tensor.is_floating_point() and tensor.float().isnan().any():
            tensor.fill_(-1)
    before = {key: tensor.clone() for key, tensor in tensors.items()}
    with tilewright.backend(STOCK if device == "cuda" else "cpu"):
        launch()
    before = {key: old for key, old in before.items() if not torch.equal(old, tensors[key])}
    last = launches[-1].tensors()
    # Nothing has changed if the kernels were only queued.
    outputs = case.outputs or [tensor for tensor in last if id(tensor) in before] or last[:1]
    wanted = [output.clone() for output in outputs]
    if case.check is not None and before:
        got, reference = (each.float() for each in case.check(result))
        if not (got - reference).norm() < _TOLERANCE * reference.norm():
            raise UserError("the reference backend disagrees with PyTorch")

    def reset() -> None:
        for key, old in before.items():
            tensors[key].copy_(old)

    return Workload(
        launch,
        [{}],
        outputs,
        lambda: wanted,
        case.ceiling,
        case.flops,
        case.bytes,
        ceiling=True,
        precision=case.precision,
        tolerance=_TOLERANCE,
        reset=reset,
        cuda=case.peer() if case.peer is not None and device == "cuda" else None,
    )


def cases(
    group: str, table: dict[str, tuple[Callable[..., Call], Sequence[Any], Sequence[Any]]]
) -> dict[str, Case]:
    """From a function, a size and a small size for each name."""
    return {
        name: Case(group, functools.partial(_workload, make), size, small)
        for name, (make, size, small) in table.items()
    }
