"""TILEWRIGHT_LOG: what a launch's line says. src/runtime/launch_log.cpp finishes and writes it."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright import _C, _settings
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._plugin.modules import Binary
from tilewright._provenance.categories import category_of
from tilewright._provenance.log import FORMAT, RUN_VARIABLE
from tilewright._techniques import TECHNIQUES

_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "launch_cooperative_grid", "launch_pdl", "debug"),
    *(f"tw_{name}" for name in ("occupancy", *TECHNIQUES)),
)


@contextlib.contextmanager
def marked(
    *, trial: str | None = None, choice: Mapping[str, Any] | None = None, requested: str = "auto"
) -> Iterator[None]:
    """Labels this thread's launches as trials for the named purpose, or as what a trial chose."""
    marks = json.loads(_C.log_marks.get() or "{}")
    if trial is not None:
        marks["trial"] = trial
    if choice is not None:
        marks |= {"requested": requested, "choice": choice}
    outer = _C.log_marks.set(json.dumps(marks))
    try:
        yield
    finally:
        _C.log_marks.reset(outer)


def is_trial() -> bool:
    """Whether this thread's launches are those of a trial."""
    return "trial" in json.loads(_C.log_marks.get() or "{}")


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a binary came from. Nothing here is evidence of what it is."""

    kernel: str
    metadata: Mapping[str, Any]
    artifact: str | None
    ttir: str | None
    constexprs: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def origin_of(source: Any, first: Any, variant: Any, stages: Sequence[str]) -> Origin:
    """`first` and `variant` are metadata, and the artifact is the first of `stages` that the cache has."""

    def cached(metadata: Any, stage: str) -> str | None:
        return CheckedCache(metadata.hash).get_file(f"{stem}.{stage}")

    stem = source.name[:150]  # As Triton cuts it.
    names = getattr(getattr(source, "fn", None), "arg_names", ())
    constants = getattr(source, "constants", {})
    return Origin(
        kernel=source.name.removeprefix("@"),
        metadata=variant._asdict(),
        artifact=next(filter(None, (cached(variant, stage) for stage in stages)), None),
        ttir=cached(first, "ttir"),
        constexprs={names[path[0]]: value for path, value in constants.items() if len(path) == 1},
    )


def head(origin: Origin, binary: Binary, failed: Sequence[tuple[str, str]] = ()) -> str:
    """The start of a line, which all launches with these marks and failed guards share."""
    about = origin.metadata
    backend = about.get("tw_backend", _settings.STOCK)
    denied, compiled = about.get("tw_denied"), about.get("tw_sha256")
    fields = {
        "format": FORMAT,
        "kernel": origin.kernel,
        "requested": about.get("tw_requested", _settings.STOCK),
        "backend": backend,
        "execution_model": binary.execution_model,
        "variant": f"without:{denied}" if denied else "default",
        "failed_guards": [{"assumption": assumption, "claim": claim} for assumption, claim in failed],
        "stock_reason": about.get("tw_stock_reason"),
        "fallback": about.get("tw_stock_reason") if about.get("tw_fell_back") else None,
        "artifact": origin.artifact,
        "sha256": binary.sha256,
        "as_compiled": compiled == binary.sha256 if compiled and binary.sha256 else None,
        "overridden": about.get("tw_overridden", []),
        "entry": binary.entry,
        "device": binary.device,
        "category": _category(origin.ttir),
        "options": _options(origin),
        "numerics": {
            "fma": about.get("enable_fp_fusion"),
            "dot": about.get("default_dot_input_precision"),
            **{name: about[f"tw_{name}"] if backend == "tileir" else "stock" for name in ("approx", "ftz")},
        },
        "choice": about.get("tw_choice"),
        "trial": None,
        "run": os.environ.get(RUN_VARIABLE) or None,
    } | json.loads(_C.log_marks.get() or "{}")
    return json.dumps(fields, separators=(",", ":")).removesuffix("}")


def _category(ttir: str | None) -> str:
    try:
        return category_of(Path(ttir).read_text(errors="replace")) if ttir else "unknown"
    except OSError:
        return "unknown"


def _options(origin: Origin) -> dict[str, Any]:
    about = dict(origin.metadata)
    about["num_warps"] = about.get("tw_requested_warps", about.get("num_warps"))
    given = {name: about[name] for name in _OPTIONS if about.get(name) is not None}
    # A switch of ours that is off says something. One of Triton's is just at its default.
    options = {name: value for name, value in given.items() if value or name.startswith("tw_")}
    return options | {"constexprs": {name: _plain(value) for name, value in origin.constexprs.items()}}


def _plain(value: Any) -> object:
    value = getattr(value, "value", value)
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    return str(value)[:100]
