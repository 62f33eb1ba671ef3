"""Puts our compiler and drivers into Triton's table of backends."""

import functools
import os
import sys
from typing import Any

from triton.backends import Backend, backends

from tilewright import _settings
from tilewright._plugin import inductor
from tilewright._plugin.compiler import Compiler, HostCompiler
from tilewright._plugin.drivers import GpuDriver, HostDriver
from tilewright._plugin.selection import selection

GPU_ENTRY = Backend(Compiler, GpuDriver)
HOST_ENTRY = Backend(HostCompiler, HostDriver)


def install_from_environment() -> None:
    """Runs inside `import triton`. Triton makes the driver later, so that importing touches no GPU."""
    selection.requested = _settings.requested_backend()
    selection.follow(())
    backends["nvidia"] = GPU_ENTRY
    if selection.requested is not None:
        backends["cpu"] = HOST_ENTRY
        sys.meta_path.insert(0, _WrapOnceTritonCan())
    inductor.tag_process(selection.requested[1] if selection.requested else None)


class _WrapOnceTritonCan:
    """An import hook that finds nothing. Triton defines its autotuner long after its table of backends."""

    def find_spec(self, *_: object) -> None:
        if hasattr(sys.modules.get("triton.runtime"), "Autotuner"):
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            from tilewright._plugin import autotuners

            autotuners.install()
            if (
                os.environ.get("TILEWRIGHT") == _settings.AUTO
                or os.environ.get("TILEWRIGHT_TUNE_PLANS") == "1"
            ):
                _quicken_the_first_launch()


def _quicken_the_first_launch() -> None:
    """Only a quick launch returns the chosen kernel. Installing it loads the compiler, so that waits."""
    from triton.runtime.jit import JITFunction

    run = JITFunction.run

    @functools.wraps(run)
    def install_and_run(kernel: Any, /, *arguments: Any, **keywords: Any) -> Any:
        from tilewright._plugin import quick_launch

        if JITFunction.run is not install_and_run:  # Another library has wrapped this.
            return run(kernel, *arguments, **keywords)
        JITFunction.run = run
        quick_launch.install()
        return JITFunction.run(kernel, *arguments, **keywords)

    JITFunction.run = install_and_run
