"""Judges the memory that an executor leaves after a kernel whose values round."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright._fuzz.case import Bytes, Case, Twin, decode

_GROSS_ERROR = 0.05
"""Of a matrix's largest element, or of 1. It catches a result that is wrong in the same way each time."""

_Array = NDArray[Any]
_FOLDS: dict[str, Callable[[_Array], _Array]] = {
    "bits": lambda x: x,
    "checksum": lambda x: x.view(np.int32).sum(1, dtype=np.int32),
    "maximum": lambda x: x.max(1),
    "marks": lambda x: np.asarray((x != 0).any(1)),
}


def _values(case: Case, memory: Bytes, name: str) -> _Array:
    is_bits = case.matrices[name].kind == "checksum"
    return decode(
        np.ascontiguousarray(case.rows_of(memory, name)), "int32" if is_bits else case.dtype_of(name)
    )


def _outputs(case: Case, *kinds: str) -> list[str]:
    return [name for name, x in case.matrices.items() if x.kind != "input" and x.kind in (kinds or [x.kind])]


def _differences(name: str, got: _Array, wanted: _Array, how: str, error: float = 0) -> Iterator[str]:
    if (wrong := np.argwhere(~(abs(got - wanted) <= error) if error else got != wanted)).size:
        at = tuple(wrong[0].tolist())
        first = f"at {at}, {got[at]!s} and not {wanted[at]!s}"
        yield f"{how}, {len(wrong)} of {got.size} in {name} differ: {first}"


def against_itself(case: Case, initial: Bytes, got: Bytes) -> Iterator[str]:
    """A value equals itself through each of its uses, and only outputs change."""
    for claim in case.claims:
        one, other = (_FOLDS[claim.fold](_values(case, got, name)) for name in (claim.one, claim.other))
        yield from _differences(claim.one, one, other, f"by their {claim.fold}, against {claim.other}")
    changed = (initial != got).view(np.uint8)
    for name in _outputs(case):
        case.rows_of(changed, name)[:] = 0
    if changed.any():
        yield f"it wrote byte {changed.argmax()}, outside every output"


def against_twin(case: Case, first: Bytes, twin: Twin, got: Bytes) -> Iterator[str]:
    other = case.launched_as(twin)
    for name in _outputs(case):
        rows = _values(other, got, name)
        wanted = _values(case, first, name)[twin.first_row :][: len(rows)]
        yield from _differences(name, rows, wanted, twin.change)


def against_others(case: Case, got: Bytes, reference: Bytes, alike: Sequence[Bytes]) -> Iterator[str]:
    """`alike` is what executors left that must round each elementwise op as this one does."""
    for name in _outputs(case, "exact", "rounded"):
        wanted = _values(case, reference, name)
        error = _GROSS_ERROR * max(float(abs(wanted).max()), 1)
        yield from _differences(name, _values(case, got, name), wanted, "against the reference", error)
    for memory in alike:
        for name in _outputs(case, "exact"):
            yield from _differences(
                name, _values(case, got, name), _values(case, memory, name), "against cpu"
            )
