"""Keeps code that has run on no card off the user's, until it has passed the self-test there."""

import contextlib
import functools
from pathlib import Path

from triton import knobs

from tilewright import _settings
from tilewright._errors import UnsupportedError
from tilewright._plugin.selection import has_gpu

_REMEDY = "`tilewright doctor --self-test` has passed ({}). TILEWRIGHT_UNTESTED_GPU=1 does without that"


class UntestedError(UnsupportedError):
    """Stock Triton takes the kernel, whatever TILEWRIGHT_FALLBACK says."""


def needs_self_test(sm: int) -> bool:
    from tilewright import _C

    target = _C.target_of(sm)
    return target.has_tensor_memory or not target.is_known


def why_untested(sm: int) -> str | None:
    """None if nothing stands in the way of `native` on that GPU. Where there is none, nothing can run."""
    if not needs_self_test(sm) or _settings.untested_gpu() or not has_gpu():
        return None
    return _why_not_passed(sm)


@functools.cache
def _why_not_passed(sm: int) -> str | None:
    """Once a process, so that all of a kernel's variants and cache keys agree."""
    from tilewright._self_test.verdict import why_not_passed

    return why_not_passed(sm)


@functools.cache
def passed_tests() -> tuple[str, ...]:
    """For the keys of caches that are made before any GPU is known. It opens no device."""
    passed = []
    for file in sorted(Path(knobs.cache.get_triton_dir("tilewright")).glob("self-test-sm_???-*.json")):
        with contextlib.suppress(OSError):
            passed += [file.name] * (b'"passed"' in file.read_bytes())
    return tuple(passed)


def check_gpu(sm: int, why_untested: str | None) -> None:
    from tilewright import _C

    if why_untested is not None and not _C.target_of(sm).is_known:
        raise UntestedError(
            f"this release does not know sm_{sm}, so it takes no kernel until {_REMEDY.format(why_untested)}"
        )


def check_dots(prepared: str, sm: int, why_untested: str | None) -> None:
    from tilewright import _C

    if why_untested is not None and _C.has_large_dots(prepared, "<tile IR>"):
        raise UntestedError(
            f"on sm_{sm}, it takes no kernel with large dots until {_REMEDY.format(why_untested)}"
        )
