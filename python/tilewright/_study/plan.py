"""What the study measures. A case is a kernel with its options, and a point is a case on one backend."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

BACKENDS = ("triton", "native", "tileir")
PROBE = "availability"
KERNELS = "kernels"
"""The step that holds the kernels of a user's script."""
BUILT_IN = ("ladder", "calibration", "occupancy", "clusters", "numerics", "operators")
STEPS = (KERNELS, *BUILT_IN)
CATEGORIES = ("product", "attention", "norm", "pointer-heavy")

RUNGS = (32, 64, 128, 160, 192, 240, 256, 320, 384)
"""Live values for each of 128 threads."""
_ROOMY, _CROWDED = 32, 256
_FEW = 64
"""Programs, where only counts matter. Counting each access makes a kernel that spills very slow."""
HINTS = (None, 1, 2, 4)
NUMERICS = {"tw_approx": True, "tw_ftz": False}
"""The mode of tileir that is nearest to stock Triton's. Only the numerics step varies it."""


@dataclasses.dataclass(frozen=True)
class Case:
    step: str
    name: str
    subject: str
    """"pressure", "plain product", one of CATEGORIES, or KERNELS."""
    shape: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Arguments of the subject's maker, or what the script's list says of the kernel."""
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Options of the launch."""


@dataclasses.dataclass(frozen=True)
class Point:
    case: Case
    backend: str

    @property
    def key(self) -> str:
        return f"{self.case.step}/{self.case.name}/{self.backend}"


def _cases(kernels: Sequence[Mapping[str, Any]]) -> Iterator[Case]:
    yield Case(PROBE, "spill", "pressure", {"live": _CROWDED, "programs": _FEW})
    for kernel in kernels:
        yield Case(KERNELS, kernel["name"], KERNELS, kernel)
    for live in RUNGS:
        yield Case("ladder", str(live), "pressure", {"live": live})
    for name, live, array in (
        ("neither", _ROOMY, False),
        ("array", _ROOMY, True),
        ("spill", _CROWDED, False),
        ("both", _CROWDED, True),
    ):
        yield Case("calibration", name, "pressure", {"live": live, "array": array, "programs": _FEW})
    for subject, shape in (("pressure", {"live": 128}), ("plain product", {})):
        for hint in HINTS:
            yield Case("occupancy", f"{subject}, hint {hint}", subject, shape, {"tw_occupancy": hint})
    for blocks in (1, 2):
        yield Case("clusters", f"num_ctas {blocks}", "plain product", options={"num_ctas": blocks})
    for approx, flush in ((False, False), (True, False), (False, True), (True, True)):
        name = f"{'approximate' if approx else 'exact'}{', flushed' * flush}"
        yield Case("numerics", name, "attention", options={"tw_approx": approx, "tw_ftz": flush})
    for category in CATEGORIES:
        yield Case("operators", category, category)


def points(
    steps: Collection[str] = (PROBE, *STEPS),
    backends: Collection[str] = BACKENDS,
    kernels: Sequence[Mapping[str, Any]] = (),
) -> list[Point]:
    return [
        Point(case, backend)
        for case in _cases(kernels)
        for backend in backends
        # Tile IR has no way to declare a local array.
        if case.step in steps and not (backend == "tileir" and case.shape.get("array"))
    ]
