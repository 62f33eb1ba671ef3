"""What Triton calls a backend: it parses options and lists the stages of a compilation."""

from typing import Any

from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions

from tilewright import _settings, _versions
from tilewright._plugin import bridge, cache_hooks, libdevice, library_caches, stock_abi
from tilewright._plugin.options import Options
from tilewright._plugin.selection import selection


class Compiler(CUDABackend):
    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self._default = selection.current()
        if self._default is not None and target.backend != "cuda" and target.backend == bridge.NAME:
            self._default = "tileir"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == "cuda" or (target.backend == bridge.NAME and selection.current()))

    def parse_options(self, given: dict[str, Any]) -> CUDAOptions:
        cache_hooks.install()
        given = given | stock_abi.options_for_caller(self._default)
        stock = super().parse_options(given)
        if self._default is None and given.get("tw_backend") is None:
            return stock
        _versions.check_triton()
        options = Options.extend(stock, given, self._default)
        if options.tw_backend in ("native", "tileir"):
            libdevice.warn_if_set_for_all()
        return options

    def get_codegen_implementation(self, options: CUDAOptions) -> dict[str, Any]:
        functions: dict[str, Any] = super().get_codegen_implementation(options)
        if (
            getattr(options, "tw_backend", None) == "tileir"
        ):  # As in NVIDIA's bridge, a dot may have any size.
            functions["min_dot_size"] = lambda *_: (1, 1, 1)
        return functions

    def add_stages(self, stages: dict[str, Any], options: CUDAOptions, language: Language) -> None:
        super().add_stages(stages, options, language)
        if isinstance(options, Options):
            from tilewright._plugin.stages import replace_stages

            replace_stages(stages, options, language)

    def hash(self) -> str:
        """Also the key of autotuning results on disk, both Triton's and Inductor's."""
        stock: str = super().hash()
        if self._default is None:
            return stock
        return f"{stock}-{library_caches.identity_of(self._default)}"


class HostCompiler(Compiler):
    """Serves Inductor's `cpu_backend = "triton"`, which names a target of its own with no architecture."""

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(GPUTarget(target.backend, _settings.target(), 32))
        if self._default not in _settings.HOST_BACKENDS:
            self._default = "cpu"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == "cpu")
