"""The releases of Triton whose internals the plug-in knows."""

import functools
import warnings

from tilewright._errors import UserError

OLDEST, NEWEST = (3, 6), (3, 9)
OLDEST_TORCH = (2, 11)


def release(version: str) -> tuple[int, int]:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def triton_release() -> tuple[int, int]:
    import triton

    return release(triton.__version__)


def triton_is_known() -> bool:
    return OLDEST <= triton_release() <= NEWEST


def has_block_pointers() -> bool:
    return triton_release() < (3, 9)


@functools.cache
def check_triton() -> None:
    """Refuses an older release, and warns once about a later one."""
    known = "Tilewright supports Triton {}.{} to {}.{}".format(*OLDEST, *NEWEST)
    found = "this is {}.{}".format(*triton_release())
    if triton_release() < OLDEST:
        raise UserError(f"{known}, and {found}: run `pip install --upgrade torch triton`")
    if triton_release() > NEWEST:
        warnings.warn(f"{known}, and {found}. It may work, but has not been tested", stacklevel=2)
