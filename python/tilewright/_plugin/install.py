"""Puts our compiler and drivers into Triton's table of backends, and our hooks into other libraries."""

import functools
import os
from typing import Any

from triton.backends import Backend, backends
from triton.runtime.jit import JITFunction

from tilewright import _settings
from tilewright._plugin import (
    autotuners,
    bridge,
    inductor_log,
    inductor_options,
    library_caches,
    option_rules,
    patches,
)
from tilewright._plugin.compiler import Compiler, HostCompiler
from tilewright._plugin.drivers import GpuDriver, HostDriver
from tilewright._plugin.selection import selection

GPU_ENTRY = Backend(Compiler, GpuDriver)
HOST_ENTRY = Backend(HostCompiler, HostDriver)


def install_from_environment(requested: tuple[str, str] | None) -> None:
    """Runs at the end of `import triton`. Triton makes the driver later, so that importing touches no GPU."""
    selection.requested = requested
    selection.follow(())
    if not patches.BACKENDS.is_on:
        return
    backends["nvidia"] = GPU_ENTRY
    if _settings.log_file():
        inductor_log.watch_static_launcher()
    if requested is None:
        return
    backends["cpu"] = HOST_ENTRY
    install_hooks()
    if requested[1] == "tileir":
        bridge.offer_module()
    if requested[1] == _settings.AUTO or os.environ.get("TILEWRIGHT_TUNE_PLANS") == "1":
        _quicken_the_first_launch()


@functools.cache
def install_hooks() -> None:
    """While no backend is selected they only call what they replace."""
    if patches.AUTOTUNERS.is_on:
        autotuners.install()
    option_rules.install()
    library_caches.install()
    inductor_options.install()


def _quicken_the_first_launch() -> None:
    """Only a quick launch returns the chosen kernel. Installing it loads the compiler, so that waits."""
    run = JITFunction.run

    @functools.wraps(run)
    def install_and_run(kernel: Any, /, *arguments: Any, **keywords: Any) -> Any:
        from tilewright._plugin import quick_launch

        if JITFunction.run is not install_and_run:  # Another library has wrapped this.
            return run(kernel, *arguments, **keywords)
        JITFunction.run = run
        quick_launch.install()
        return JITFunction.run(kernel, *arguments, **keywords)

    install_and_run.tw_wraps = run  # type: ignore[attr-defined]
    JITFunction.run = install_and_run
