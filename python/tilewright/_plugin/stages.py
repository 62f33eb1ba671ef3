"""The stages of one compilation. Triton caches what each returns, and offers it in `kernel.asm`."""

import functools
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton.backends.compiler import Language
from triton.runtime.cache import get_cache_manager
from triton.runtime.errors import PTXASError

from tilewright import _C, _settings, _ttir
from tilewright._errors import InternalError, UnsupportedError, UserError
from tilewright._nvrtc import nvrtc
from tilewright._plugin import tileir
from tilewright._plugin.options import Options

Metadata = dict[str, Any]
Stage = Callable[[Any, Metadata], Any]

# Triton reads the suffix, so this is still `asm["cubin"]`. Inductor's static launcher assumes stock's
# parameters, and must leave our kernels alone. Older releases look for NAME.cubin. Newer ones take a cubin of
# any name unless there are two, hence the copy.
BINARY_STAGE = "tw.cubin"
_COPY_STAGE = "copy.cubin"


class RefusalError(UnsupportedError, PTXASError):
    """Autotuners skip a config that raises PTXASError. If they skip them all, the first one's error shows."""

    __str__ = UnsupportedError.__str__


def replace_stages(stages: dict[str, Stage], options: Options, language: Language) -> None:
    """`stages` holds stock Triton's."""
    reason = "it is written in Gluon" if language == Language.GLUON else options.reason_for_stock()
    if options.tw_backend == _settings.STOCK or reason is not None:
        _check_stock_may_run(options, reason)
        stages["cubin"] = functools.partial(_finish_as_stock, stages["cubin"], options, reason)
        return
    if knobs.compilation.store_binary_only:
        raise UserError("TRITON_STORE_BINARY_ONLY=1 would drop Tilewright's binary from the cache. Unset it")

    compilation = _Compilation(options, dict(stages))
    stages.clear()
    stages["ttir"] = lambda module, _: _ttir.clean_up(module)
    stages["tir"] = compilation.compile
    for name in ("cuda", "ttgir", "llir", "ptx", BINARY_STAGE):
        stages[name] = functools.partial(compilation.later_stage, name)
    if options.tw_backend not in _settings.HOST_BACKENDS:
        stages[_COPY_STAGE] = lambda binary, _: binary


def _check_stock_may_run(options: Options, reason: str | None) -> None:
    if options.tw_backend in _settings.HOST_BACKENDS:
        raise UnsupportedError(f"the {options.tw_backend} backend cannot run this kernel: {reason}")


def _finish_as_stock(stage: Stage, options: Options, reason: str | None, ptx: str, metadata: Metadata) -> Any:
    asked_for_stock = options.tw_backend == _settings.STOCK
    metadata.update(
        tw_requested=options.tw_backend,
        tw_backend=_settings.STOCK,
        tw_stock_reason=None if asked_for_stock else reason,
    )
    return stage(ptx, metadata)


class _Compilation:
    """Triton fixes the list of stages before it has the kernel, so one list serves both compilers.

    All of our work happens in the first. If that declines, or Triton starts past it, the rest are stock's.
    """

    def __init__(self, options: Options, stock: dict[str, Stage]) -> None:
        self._options = options
        self._stock = stock
        self._products: dict[str, str | bytes] | None = None
        self._declined_module: Any = None
        self._reason = "it was given in stock Triton's own lower IR"

    def compile(self, source: Any, metadata: Metadata) -> str | bytes:
        """`source` is Triton's module or, for a later variant, our prepared IR."""
        try:
            self._products = _compile(source, self._options, metadata)
        except UnsupportedError as refusal:
            can_fall_back = self._options.tw_backend not in _settings.HOST_BACKENDS and not isinstance(
                source, str
            )
            if not (can_fall_back and _settings.fallback()):
                raise RefusalError(str(refusal)) from None
            self._declined_module, self._reason = source, str(refusal)
            metadata["tw_fell_back"] = True
            return self._absent(_settings.STOCK)
        return self._products["tir"]

    def later_stage(self, name: str, previous: Any, metadata: Metadata) -> Any:
        if self._products is not None:
            return self._products.get(name) or self._absent(self._options.tw_backend)
        _check_stock_may_run(self._options, self._reason)
        if name == "cuda":
            return self._absent(_settings.STOCK)
        if name == "ttgir":
            previous = self._stock["ttir"](self._declined_module, metadata)
        if name == BINARY_STAGE:
            return _finish_as_stock(self._stock["cubin"], self._options, self._reason, previous, metadata)
        return self._stock[name](previous, metadata)

    @staticmethod
    def _absent(backend: str) -> str:
        return f"// The {backend} backend compiled this kernel, and has no such stage.\n"


def _compile(source: Any, options: Options, metadata: Metadata) -> dict[str, str | bytes]:
    """Gives each stage's product. `metadata` changes only if all went well."""
    options.refuse_what_we_cannot_honour()
    if isinstance(source, str):
        prepared = source
    else:
        # A module from a file or from `ir_override` has skipped the "ttir" stage.
        ttir = _ttir.generic_text(_ttir.clean_up(source))
        prepared = _C.prepare(_C.read_ttir(ttir, "<TTIR>"), "<tile IR>")
    options.refuse_if_clusters_show(prepared)

    if options.tw_backend == "cpu":
        metadata.update(name=_C.kernel_name(prepared, "<tile IR>"), shared=1, tw_requested="cpu")
        return {"tir": prepared, BINARY_STAGE: prepared.encode()}

    if options.tw_backend == "tileir":
        ir, binary = tileir.compile_kernel(prepared, options, metadata)
        return {"tir": ir, BINARY_STAGE: binary}

    program, products, report = best_plan(prepared, options, metadata["hash"])
    plan = program.plan
    metadata.update(report)
    metadata.update(
        name=plan["entry"],
        shared=plan["shared_bytes"],
        num_warps=plan["threads"] // 32,
        tw_requested=options.tw_backend,
        tw_requested_warps=options.num_warps,
        tw_prepared=prepared,
        tw_plan=plan,
        tw_schedule=program.schedule,
        tw_remarks=program.remarks,
    )
    return {"tir": program.ir, "cuda": program.cuda, **products}


def best_plan(
    prepared: str, options: Options, key: str
) -> tuple[_C.NativeProgram, dict[str, str | bytes], Metadata]:
    """The compiler's first plan, unless ptxas spills or serializes it and does better with the frugal one."""

    def attempt(frugal: bool) -> tuple[_C.NativeProgram, dict[str, str | bytes], Metadata]:
        native = options.native()
        native.frugal = frugal
        program = _C.compile_native(prepared, "<tile IR>", native)
        report: Metadata = {}
        try:
            return program, _build(program, program.plan["entry"], options, report), report
        except InternalError as error:
            error.add_note(f"The CUDA source is in {get_cache_manager(key).put(program.cuda, 'failed.cu')}")
            raise

    def harm(report: Metadata) -> tuple[bool, int]:
        serialized = any("serialized" in remark for remark in report.get("tw_ptxas_remarks", ()))
        return serialized, report.get("tw_spill_bytes", 0)

    first = attempt(frugal=False)
    if not (first[0].has_frugal_plan and any(harm(first[2]))):
        return first
    return min(first, attempt(frugal=True), key=lambda each: harm(each[2]))


def _build(
    program: _C.NativeProgram, entry: str, options: Options, metadata: Metadata
) -> dict[str, str | bytes]:
    if options.tw_backend == "sim":
        return {BINARY_STAGE: _C.build_for_simulator(program.cuda, entry, bool(options.enable_fp_fusion))}
    assembly = nvrtc().assemble(
        program.cuda,
        f"{entry}.cu",
        sm=options.sm,
        fuse_multiply_add=bool(options.enable_fp_fusion),
        line_info=not knobs.compilation.disable_line_info,
        entry_registers=program.entry_registers,
        max_registers=options.maxnreg or 0,
        ptxas_options=(options.ptx_options or "").split(),
    )
    metadata.update(
        tw_registers=assembly.registers,
        tw_spill_bytes=assembly.spill_bytes,
        tw_stack_bytes=assembly.stack_bytes,
        tw_ptxas_remarks=assembly.remarks,
    )
    return {"ptx": assembly.ptx, BINARY_STAGE: assembly.cubin}
