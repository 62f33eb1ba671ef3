"""Names this build of Tilewright, for cache keys."""

import functools
import hashlib
import importlib.util
from pathlib import Path

from tilewright._errors import UserError


@functools.cache
def build_id() -> str:
    """A hash of the extension module, which embeds the device sources, and of the Python that drives it."""
    extension = importlib.util.find_spec("tilewright._C")
    if extension is None or extension.origin is None:
        raise UserError("Tilewright's extension module is missing. Install the package with `pip install .`")
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for file in (Path(extension.origin), package / "_ttir.py", *sorted(package.glob("_plugin/*.py"))):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
