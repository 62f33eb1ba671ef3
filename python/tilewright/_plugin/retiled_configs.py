"""Finds the re-tiled variant that an autotuner's config will run, without compiling or launching it."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from tilewright import _C
from tilewright._plugin.launcher import signature_of
from tilewright._plugin.options import Options
from tilewright._techniques import OWN_TILES


class Retiled(NamedTuple):
    denied: str
    code: Hashable
    """Equal for configs that then differ only in their arithmetic on indices."""


def retiled_form(kernel: Any, named: Mapping[str, Any]) -> Retiled | None:
    """`kernel` is the config's first variant, and `named` has the launch's arguments and its grid."""
    metadata, source = kernel.metadata, kernel.src
    if getattr(metadata, "tw_backend", None) not in ("native", "sim") or metadata.tw_auto:
        return None
    names = source.fn.arg_names
    constants = {
        names[path[0]]: getattr(x, "value", x) for path, x in source.constants.items() if len(path) == 1
    }
    named = {**constants, **named}
    grid = named["grid"](named) if callable(named["grid"]) else named["grid"]
    grid, arguments = (*map(int, grid), 1, 1)[:3], tuple(named[name] for name in names)
    failed = _C.GuardCheck(metadata.tw_plan, signature_of(source)).failed(grid, arguments)
    if not failed or not (denied := failed[0]["assumption"]).startswith(OWN_TILES):
        return None

    options = dataclasses.replace(Options.of(metadata), tw_denied=denied)
    program = _C.retile(metadata.tw_prepared, "<tile IR>", options.native())
    check = _C.GuardCheck(program.plan, signature_of(source))
    if not program.plan["grid"] or check.failed(grid, arguments):
        return None
    # With new tiles, the compiler chooses the warps, and sizes its rings by itself.
    chosen: dict[str, Any] = {"tw_denied": "", "num_warps": program.plan["threads"] // 32, "num_stages": 1}
    others = dataclasses.replace(options, **chosen)
    return Retiled(denied, (program.schedule, tuple(check.actual_grid(grid, arguments)), others.hash()))
