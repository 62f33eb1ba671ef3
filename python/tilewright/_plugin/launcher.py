"""What Triton calls at each launch of one of our kernels. That call goes straight to C++."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tilewright import _C, _settings
from tilewright._plugin import log, modules, stock_abi, tileir
from tilewright._plugin.stages import BINARY_STAGE
from tilewright._plugin.variants import Variants

ON_HOST = -1


def signature_of(source: Any) -> list[Any]:
    """The type of each argument that Triton passes, with "constexpr" for those that the kernel lacks."""
    constants = getattr(source, "constants", {})

    def marked(kind: Any, path: tuple[int, ...]) -> Any:
        if path in constants:
            return "constexpr"
        if isinstance(kind, tuple):
            return tuple(marked(member, (*path, i)) for i, member in enumerate(kind))
        return kind

    # A source read from a file has numbers for names.
    return [
        marked(kind, (source.fn.arg_names.index(name) if isinstance(name, str) else name,))
        for name, kind in source.signature.items()
    ]


def parameters_of(source: Any, metadata: Any) -> list[Any]:
    """The signature, and then the parameters that no argument stands for."""
    return signature_of(source) + ["scratch" for _ in stock_abi.SCRATCH if metadata.tw_stock_abi]


def _compiling(metadata: Any, checked: bool) -> _C.Compiling:
    backend = metadata.tw_backend
    if _settings.eager_variants() and backend != "cpu":
        return _C.Compiling.EAGERLY
    if backend not in ("native", "sim"):
        return _C.Compiling.WHEN_REACHED
    is_tried = checked or metadata.tw_auto or metadata.tw_trial or _settings.tune_plans()
    if backend == "sim" or is_tried or metadata.tw_denied or not _settings.background_variants():
        return _C.Compiling.WHEN_RUN
    return _C.Compiling.IN_BACKGROUND


class Launcher(_C.Launcher):
    def __init__(self, source: Any, metadata: Any, ordinal: int, checked: bool = False) -> None:
        compiling = _compiling(metadata, checked)
        super().__init__(parameters_of(source, metadata), ordinal, compiling, checked)
        self._source = source
        self._metadata = metadata
        self._ordinal = ordinal
        self._variants = variants = Variants(source, metadata)
        self.plan_variant, self.is_compiled = variants.plan, variants.is_compiled
        self.compile_later, self.postpone = variants.compile_later, variants.postpone
        if compiling == _C.Compiling.EAGERLY and not metadata.tw_denied:
            self._compile_successors("", metadata.tw_plan)

    def load_variant(self, denied: str, first_function: Any) -> _C.Variant:
        """C++ calls this the first time that it needs a variant in a context."""
        metadata, function, ordinal = self._variant(denied, first_function)
        if metadata.tw_backend == "cpu":
            return _C.Variant.on_cpu(function.binary.decode())
        if metadata.tw_backend == "sim":
            return _C.Variant.in_simulator(function.binary, metadata.tw_plan, metadata.tw_prepared)
        if metadata.tw_backend == "tileir":
            return tileir.load_variant(metadata, function, ordinal)
        cooperative, dependent = bool(metadata.launch_cooperative_grid), bool(metadata.launch_pdl)
        return _C.Variant.on_gpu(function, ordinal, metadata.tw_plan, cooperative, dependent)

    def log_head(self, denied: str, failed: Sequence[tuple[str, str]], first_function: Any) -> str:
        """C++ calls this the first time that it logs a launch with these failed guards and marks."""
        metadata, function, ordinal = self._variant(denied, first_function)
        origin = log.origin_of(self._source, self._metadata, metadata, [BINARY_STAGE])
        if ordinal != ON_HOST:
            return log.head(origin, modules.on_gpu(function), failed)
        code = function.binary
        if metadata.tw_backend == "tileir":  # What runs here is not the cubin.
            code = tileir.bytecode_of(metadata)
            origin = log.origin_of(self._source, self._metadata, metadata, ["tileIR"])
            origin = dataclasses.replace(origin, metadata={**origin.metadata, "tw_sha256": None})
        return log.head(origin, modules.on_host(function.name, code, metadata.tw_backend == "sim"), failed)

    def _variant(self, denied: str, first_function: Any) -> tuple[Any, Any, int]:
        """Its metadata, what is loaded, and where."""
        metadata, function = self._metadata, first_function
        if denied:
            kernel = self._variants.load(denied)
            metadata, function = kernel.metadata, kernel.function
        if self._ordinal == ON_HOST:
            return metadata, function, ON_HOST
        return metadata, *modules.in_this_context(function, self._ordinal)

    def _compile_successors(self, denied: str, plan: dict[str, Any]) -> None:
        for key in _C.eager_successors(denied, plan):
            self._compile_successors(key, self._variants.load(key).metadata.tw_plan)
