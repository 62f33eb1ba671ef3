"""Makes a case's data, runs either version on it, and compares the results."""

import contextlib
import os
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  It teaches numpy bfloat16 and the 8-bit floats.
import numpy

from tilewright import _C, cutile
from tilewright._errors import KernelFaultError
from tilewright._tileir.arrays import describe
from tilewright._tileir.convention import Call
from tilewright._translate.cases import Case
from tilewright._translate.signatures import JULIA_TYPES, Argument

_CPU_SECONDS = 5
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 5e-3, "bfloat16": 3e-2}
_TOLERANCE_OF_BYTES = 0.15
_DTYPES = {julia: python for python, julia in JULIA_TYPES.items()}

Values = dict[str, Any]


def make_values(case: Case) -> Values:
    random = numpy.random.default_rng(case.seed)
    values: Values = {}
    for parameter in case.kernel.parameters:
        argument = case.arguments[parameter.name]
        arrays = [_array(argument, case, random, parameter.is_lock) for _ in range(argument.length or 1)]
        values[parameter.name] = {"array": arrays[0], "list": arrays}.get(argument.role, argument.value)
    return values


def _array(argument: Argument, case: Case, random: numpy.random.Generator, is_lock: bool) -> Any:
    shape: Any = argument.shape
    data: Any
    if is_lock or argument.role == "scalar":
        data = numpy.zeros(shape)
    elif "float" in argument.dtype:
        data = random.random(shape, numpy.float32)
        is_positive = case.style.positive or "e8m0" in argument.dtype
        data = 0.25 + 0.75 * data if is_positive else 2 * data - 1
    elif case.style.integers == "rising":
        data = random.integers(1, 12, shape).cumsum(-1) % 64
    else:
        data = random.integers(
            0, 2 if argument.dtype == "bool" else 4 if case.style.integers == "small" else 40, shape
        )
    return numpy.asarray(data).astype(argument.dtype)


def _copied(values: Values) -> Values:
    def copy(value: Any) -> Any:
        return [*map(copy, value)] if isinstance(value, list) else value.copy() if _is_array(value) else value

    return {name: copy(value) for name, value in values.items()}


def _is_array(value: object) -> bool:
    return isinstance(value, numpy.ndarray)


@contextlib.contextmanager
def _in_order() -> Iterator[None]:
    """On one core programs run in order, so blocks that made-up sizes let overlap still give one result."""

    def give_up(*_: object) -> None:
        raise KernelFaultError(f"the kernel was still running after {_CPU_SECONDS} s of CPU time")

    cores = os.sched_getaffinity(0)
    with contextlib.ExitStack() as undo:
        os.sched_setaffinity(0, {sorted(cores)[os.getpid() % len(cores)]})
        undo.callback(os.sched_setaffinity, 0, cores)
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, give_up))
            undo.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
        yield


def run_python(kernel: Any, case: Case, inputs: Values) -> Values:
    values = _copied(inputs)
    with _in_order():
        cutile.launch(kernel, case.grid, list(values.values()), poison_padding=True)
    return values


def run_julia(
    ir: str, types: Sequence[str], case: Case, inputs: Values, reverses: bool, extra: int = 0
) -> Values:
    """`types` are those of the Julia parameters. `extra` more parameters, at the end, get zeros."""
    values = _copied(inputs)
    arguments = []
    for parameter, julia_type in zip(case.kernel.parameters, types, strict=True):
        value = values[parameter.name]
        if parameter.role == "constant":
            continue
        if parameter.role not in ("array", "list"):
            bits = numpy.array(value).astype(_DTYPES[julia_type]).tobytes()
            arguments.append((int.from_bytes(bits, "little"), 0, 0))
            continue
        # Julia's arrays are column-major.
        members = [
            each if reverses else numpy.asfortranarray(each)
            for each in (value if isinstance(value, list) else [value])
        ]
        values[parameter.name] = members if isinstance(value, list) else members[0]
        for each in members:
            array = describe(each.T if reverses else each)
            arguments += [(array.address, *array.storage), *((n, 0, 0) for n in array.shape + array.strides)]
    with _in_order():
        _C.run_on_cpu(ir, [*case.grid, 1, 1][:3], arguments + [(0, 0, 0)] * extra)
    return values


def _arrays(values: Values) -> dict[str, Any]:
    stacked = {
        name: numpy.stack(value) if isinstance(value, list) else value for name, value in values.items()
    }
    return {name: value for name, value in stacked.items() if _is_array(value)}


def written(inputs: Values, outputs: Values) -> dict[str, Any]:
    """The elements that changed, as float64, for each array in which any did."""
    changes = {}
    for (name, before), after in zip(_arrays(inputs).items(), _arrays(outputs).values(), strict=True):
        if before.tobytes() != after.tobytes():
            changes[name] = after[before != after].astype(numpy.float64)
    return {name: elements for name, elements in changes.items() if elements.size}


def floats_of(kernel: Any, case: Case, inputs: Values) -> set[str]:
    """The launch's floats, unless the Python kernel computes in float64 alone, and those in which it adds.

    A compiler may fuse a sum with a product, or reorder it. `kernel` has run on `inputs`.
    """
    call = Call(kernel, list(inputs.values()), "cpu", specialize=False)
    results = re.findall(
        r"= (\w+) .*: [\dx]*(b?f\d+)\b", cutile._compiled[kernel][repr(call.signature), True]
    )
    computed = {
        dtype for opcode, dtype in results if opcode not in ("constant", "splat", "reshape", "broadcast")
    }
    added = {dtype.replace("f", "float") for opcode, dtype in results if opcode in ("fadd", "fsub", "fma")}
    return added | (set() if computed == {"f64"} else {case.style.floats})


def difference(inputs: Values, expected: Values, actual: Values, floats: set[str]) -> str | None:
    """An error is relative to the element's size plus that of a typical element of its array."""
    changes = written(inputs, expected)
    for (name, wanted), found in zip(_arrays(expected).items(), _arrays(actual).values(), strict=True):
        if wanted.tobytes() == found.tobytes():
            continue
        wrong = wanted != found
        if "float" in wanted.dtype.name and name in changes:
            tolerance = max(
                _TOLERANCES.get(dtype, _TOLERANCE_OF_BYTES) for dtype in (wanted.dtype.name, *floats)
            )
            wanted, found = wanted.astype(numpy.float64), found.astype(numpy.float64)
            typical = numpy.quantile(abs(changes[name]), 0.75) or abs(changes[name]).mean()
            wrong = ~(abs(wanted - found) <= tolerance * (abs(wanted) + typical))
        if wrong.any():
            first = tuple(int(i) for i in numpy.argwhere(wrong)[0])
            return (
                f"{int(wrong.sum())} of the {wrong.size} elements of `{name}` differ: "
                f"at Python's index {first}, "
                f"Python gives {float(wanted[first]):.6g} and Julia {float(found[first]):.6g}"
            )
    return None
