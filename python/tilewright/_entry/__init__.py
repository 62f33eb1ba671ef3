"""Our entry point in `triton.backends`, which every `import triton` loads.

Triton wants a compiler and a driver from it, and gets two that never match. The real ones replace the
"nvidia" entry instead, since Triton allows one backend for a target. An error here would break Triton for
everyone, so the variables are checked later, at the first launch.
"""

import os
import sys

from tilewright import _settings


class _InstallOnceTritonCan:
    """An import hook that finds nothing. Triton's table of backends does not exist while we are loaded."""

    def find_spec(self, *_: object) -> None:
        if hasattr(sys.modules.get("triton.backends"), "backends"):
            # A new list, because the import system is walking the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            from tilewright._plugin.install import install_from_environment

            install_from_environment()


if _settings.requested_backend() or _settings.log_file():
    sys.meta_path.insert(0, _InstallOnceTritonCan())
elif "tilewright" in os.environ.get("TORCH_COMPILE_CACHE_KEY_TAG", ""):
    # A parent process left its tag, under which stock kernels must not be cached.
    from tilewright._plugin.inductor import tag_process

    tag_process(None)
