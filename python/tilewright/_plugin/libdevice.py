"""Tells NVIDIA's libdevice, of which our backends have their own copies, from one that a user has made."""

import filecmp
import functools
import os
import warnings
from pathlib import Path

from triton import knobs
from triton.backends.nvidia import compiler

_IN_TRITON = Path(compiler.__file__).with_name("lib") / "libdevice.10.bc"
_IN_A_TOOLKIT = "nvvm/libdevice/libdevice.10.bc"


def is_nvidias(file: str | os.PathLike[str]) -> bool:
    """Triton's, wherever it was copied to, or a CUDA toolkit's, which Inductor passes for eager numerics."""
    path = Path(file)
    is_in_place = path == _IN_TRITON or path.match(_IN_A_TOOLKIT) or path.resolve().match(_IN_A_TOOLKIT)
    return is_in_place or filecmp.cmp(path, _IN_TRITON, shallow=False)


def warn_if_set_for_all() -> None:
    if (file := knobs.nvidia.libdevice_path) and os.path.isfile(file):
        _warn_unless_nvidias(file)


@functools.cache
def _warn_unless_nvidias(file: str) -> None:
    if not is_nvidias(file):
        warnings.warn(
            f"Tilewright leaves every kernel to stock Triton, since TRITON_LIBDEVICE_PATH names {file}, "
            "which is neither Triton's libdevice nor a CUDA toolkit's",
            stacklevel=2,
        )
