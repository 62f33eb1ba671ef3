"""The tileir backend's options, and what else decides its binaries."""

import warnings
from typing import Any

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._plugin.selection import selection
from tilewright._tileir import assembler
from tilewright._tileir.store import Store

_OCCUPANCIES = range(1, 33)
_OPT_LEVELS = range(4)


def parse(given: dict[str, Any]) -> dict[str, Any]:
    """Our fields of Options."""
    occupancy = given.get("tw_occupancy")
    if occupancy is not None and not _is_in(occupancy, _OCCUPANCIES):
        raise UserError(
            f"tw_occupancy must be a whole number from 1 to {_OCCUPANCIES[-1]}, not {occupancy!r}"
        )
    fields = {
        "tw_occupancy": occupancy or _hint(given, "occupancy", _OCCUPANCIES),
        "opt_level": _hint(given, "opt_level", _OPT_LEVELS),
        "tileir_tileiras_path": given.get("tileir_tileiras_path"),
    }
    for name in ("approx", "ftz"):
        value = given.get(f"tw_{name}")
        fields[f"tw_{name}"] = _settings.flag(f"TILEIR_ENABLE_{name.upper()}") if value is None else value
    return fields


def _is_in(value: object, allowed: range) -> bool:
    return type(value) is int and value in allowed


def _hint(given: dict[str, Any], name: str, allowed: range) -> int | None:
    """A bad one is no error, because a kernel's own argument of that name comes here too."""
    value: int | None = given.get(name)
    if value is None or _is_in(value, allowed):
        return value
    warnings.warn(f"{name}={value!r} is no hint: it must be from {allowed[0]} to {allowed[-1]}", stacklevel=2)
    return None


def cache_key(named_assembler: str | None = None) -> str:
    """What changes a compilation besides the options. A new store must see each kernel again."""
    found = store()
    recording = is_recording() and (True, selection.on_host())
    return f"{assembler.find(named_assembler)}-{found and found.id}-{recording}"


def is_recording() -> bool:
    return _settings.flag("TILEWRIGHT_TILE_RECORD")


def store() -> Store | None:
    folder = _settings.path("TILEWRIGHT_TILE_STORE")
    if is_recording() and not folder:
        raise UserError("TILEWRIGHT_TILE_RECORD=1 needs a folder to record in. Set TILEWRIGHT_TILE_STORE")
    return Store(folder, create=is_recording()) if folder else None
