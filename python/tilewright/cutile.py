"""Runs cuTile Python kernels with Tilewright, with or without a GPU. It needs `tilewright[cutile]`."""

import io as _io
import operator as _operator
import weakref as _weakref
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from tilewright import _C
from tilewright._errors import UserError as _UserError

__all__ = ["launch"]

_BACKENDS = ("cpu", "sim", "native")
_compiled: "_weakref.WeakKeyDictionary[_Any, dict[object, _Any]]" = _weakref.WeakKeyDictionary()


def launch(
    kernel: _Any,
    grid: _Sequence[int],
    args: _Sequence[_Any],
    *,
    backend: str = "cpu",
    poison_padding: bool = False,
) -> None:
    """Runs a `@ct.kernel` over `grid`, as `ct.launch` would.

    "cpu" takes numpy arrays or CPU tensors, and imports neither torch nor Triton. "sim" takes CPU tensors.
    "native" takes CUDA tensors, and runs on torch's current stream. With `poison_padding`, a load that names
    no `padding_mode` gives NaN outside its array rather than zero, which shows a kernel that relies on it.
    """
    try:
        import cuda.tile as ct
    except ImportError:
        raise _UserError("cuTile Python is not installed. Run: pip install 'tilewright[cutile]'") from None
    from tilewright._tileir.convention import Call

    if backend not in _BACKENDS:
        raise _UserError(f"a cuTile kernel runs on one of {', '.join(_BACKENDS)}, not on {backend!r}")
    if not isinstance(kernel, ct.kernel):
        raise _UserError(f"{kernel!r} is not a @ct.kernel")
    sizes = _full_grid(grid)
    call = Call(kernel, args, "cuda" if backend == "native" else "cpu", specialize=backend != "cpu")
    cache = _compiled.setdefault(kernel, {})
    key = (repr(call.signature), poison_padding)
    if key not in cache:
        cache[key] = _C.read_bytecode(
            _export(kernel, call.signature), call.name, poison_padding=poison_padding
        )
    if backend == "cpu":
        _C.run_on_cpu(cache[key], sizes, [parameter.for_executor() for parameter in call.parameters])
        call.check_read_only_arrays()
        return

    from tilewright._tileir.scheduled import ScheduledKernel, current_gpu

    if any(p.kind == "*i8" and not hasattr(p.value, "data_ptr") for p in call.parameters):
        raise _UserError(f"the {backend} backend takes torch tensors, not numpy arrays")
    ordinal = current_gpu() if backend == "native" else -1
    if (key, ordinal) not in cache:
        cache[key, ordinal] = ScheduledKernel(cache[key], [p.kind for p in call.parameters], ordinal)
    cache[key, ordinal].launch(sizes, [parameter.value for parameter in call.parameters])


def _full_grid(grid: _Sequence[int]) -> list[int]:
    try:
        sizes = [_operator.index(size) for size in grid]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or not all(0 <= size < 2**31 for size in sizes):
        raise _UserError(f"a grid is one to three whole numbers from 0 to 2**31 - 1, not {grid!r}")
    return [*sizes, 1, 1][:3]


def _export(kernel: _Any, signature: _Any) -> bytes:
    from cuda.tile.compilation import export_kernel

    file = _io.BytesIO()
    export_kernel(kernel, [signature], file, output_format="tileir_bytecode", bytecode_version="13.4")
    return file.getvalue()
