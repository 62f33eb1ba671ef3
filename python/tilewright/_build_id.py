"""Names this build of Tilewright and the tools that it compiles with, for cache keys."""

import functools
import hashlib
import importlib.util
import os
import platform
from pathlib import Path

from tilewright import _settings
from tilewright._errors import UserError


@functools.cache
def build_id() -> str:
    """A hash of the extension module, which embeds the device sources, and of the Python that drives it."""
    extension = importlib.util.find_spec("tilewright._C")
    if extension is None or extension.origin is None:
        raise UserError("Tilewright's extension module is missing. Install the package with `pip install .`")
    package = Path(__file__).parent
    sources = (file for part in (".", "_plugin", "_tileir") for file in (package / part).glob("*.py"))
    digest = hashlib.sha256()
    for file in (Path(extension.origin), *sorted(sources)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def toolchain_id(backend: str) -> str:
    """What makes a binary differ, or keeps it from running, when machines or installs share a cache."""
    if backend == "native" or (backend == "sim" and _settings.simulate_ptx()):
        from tilewright._nvrtc import nvrtc

        return f"{nvrtc().version}-{_library_id(nvrtc().path)}"
    return f"{os.environ.get('CXX', '')}-{'-'.join(platform.libc_ver())}" if backend == "sim" else ""


@functools.cache
def _library_id(path: str) -> str:
    """NVRTC reports no patch number, and hashing its 100 MB would take as long as a compile."""
    with open(path, "rb") as library:
        return f"{os.fstat(library.fileno()).st_size}-{hashlib.sha256(library.read(1 << 16)).hexdigest()}"
