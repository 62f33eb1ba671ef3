"""Finds NVRTC."""

import functools
import importlib.util
import os
import sys
from pathlib import Path

from tilewright import _C

_FOLDER_IN_WHEEL = {13: "cu13/lib", 12: "cuda_nvrtc/lib"}


def _candidates() -> list[str]:
    # The driver is known to load what torch's own CUDA version makes, so that version goes first.
    torch_cuda = str(getattr(sys.modules.get("torch.version"), "cuda", None))
    majors = (12, 13) if torch_cuda.startswith("12.") else (13, 12)
    wheels = importlib.util.find_spec("nvidia")
    roots = list(wheels.submodule_search_locations or ()) if wheels else []
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "lib64")

    found: list[str] = []
    for major in majors:
        name = f"libnvrtc.so.{major}"
        folders = [*(Path(root, _FOLDER_IN_WHEEL[major]) for root in roots), toolkit]
        found += [str(folder / name) for folder in folders if (folder / name).exists()]
        found.append(name)
    return found


@functools.cache
def nvrtc() -> _C.Nvrtc:
    return _C.Nvrtc(_candidates())
