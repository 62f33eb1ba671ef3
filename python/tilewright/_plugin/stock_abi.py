"""Kernels for launchers that are not ours: they take stock's parameters and grid, and have no guards."""

import sys
from pathlib import PurePath
from typing import Any

from tilewright import _settings
from tilewright._errors import InternalError, UnsupportedError
from tilewright._techniques import RETILINGS

ALL_ASSUMPTIONS = "all"
"""Denying it leaves out whatever needs the host's help. See src/analysis/assumptions.h."""
NEEDS_THE_HOST = (
    "tw_tma",
    "tw_persistent",
    "tw_multicast",
    "tw_even_rounds",
    "tw_pair",
    "tw_launch_control",
    *(f"tw_{name}" for name in RETILINGS),
)
SCRATCH = ("global", "profile")
"""Stock's launchers pass a pointer to each after the user's arguments. We declare them, and use neither."""


def options_for_caller(backend: str | None) -> dict[str, Any]:
    """`triton.tools.compile` passes nothing that would tell it from another caller of `parse_options`.

    Were it missed, it would fail on the lack of `metadata.profile_scratch_size`, which only this form has.
    """
    caller = PurePath(sys._getframe(2).f_code.co_filename)
    if backend is None or not caller.match("triton/tools/compile.py"):
        return {}
    for_a_gpu = {"tw_backend": "native"} if backend in _settings.HOST_BACKENDS else {}
    return {"tw_stock_abi": True, "tw_stock_block": True, **for_a_gpu}


class BetterWithStockError(UnsupportedError):
    """The kernel goes to stock Triton with a warning, whether or not fallbacks are allowed."""


def fit(source: Any, prepared: str) -> str:
    """Gives the IR to compile. `source` is Triton's module, or our own IR."""
    from tilewright import _C

    if not isinstance(source, str):
        types = source.get_function_signature(source.get_function(source.get_entry_func_name()))
        if any("tensordesc" in each.lower() or "TmaDesc" in each for each in types):
            raise BetterWithStockError(
                "it takes a TensorDescriptor, which another launcher passes in stock Triton's own encoding"
            )
    fitted, reason = _C.fit_stock_abi(prepared, "<tile IR>")
    if reason is not None:
        raise BetterWithStockError(reason)
    return fitted


def describe(plan: dict[str, Any], kernel: str, symbol: str, warps: int | None) -> dict[str, Any]:
    """What such a launcher reads in the metadata. One that reads less takes `warps` and the kernel's name."""
    if needs := _needs_of(plan):
        raise InternalError(f"{kernel} was compiled for another launcher, yet its plan has {needs}")
    if warps is not None and (symbol != kernel or plan["threads"] != 32 * warps):
        raise UnsupportedError(
            f"triton.tools.compile launches {kernel} with {warps} warps, but it became {symbol} with "
            f"{plan['threads'] // 32}. Use `tilewright compile --emit c`"
        )
    return {
        f"{scratch}_scratch_{field}": value
        for scratch in SCRATCH
        for field, value in (("size", 0), ("align", 1))
    }


def _needs_of(plan: dict[str, Any]) -> list[str]:
    """The fields that ask something of the host, beyond a block's size."""
    plain = ("entry", "parameters", "threads", "shared_bytes", "loads_pointers", "most_programs")
    asked = plan | {"cluster": plan["cluster"] > 1}
    return [name for name, value in asked.items() if value and name not in plain]
