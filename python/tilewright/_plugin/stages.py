"""The stages of one compilation. Triton caches what each returns, and offers it in `kernel.asm`."""

import base64
import functools
import hashlib
import warnings
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton.backends.compiler import Language
from triton.runtime.errors import OutOfResources, PTXASError

from tilewright import _C, _settings, _ttir
from tilewright._errors import InternalError, UnsupportedError, UserError
from tilewright._files import display
from tilewright._plugin import cache_hooks, overrides, stock_abi, tileir, untested_gpus
from tilewright._plugin.building import BINARY_STAGE, Metadata, Products, best_plan, build
from tilewright._plugin.options import Options
from tilewright._plugin.stage_files import STOCK_STAGES, StageFiles

__all__ = ["BINARY_STAGE", "RefusalError", "best_plan", "replace_stages"]

Stage = Callable[[Any, Metadata], Any]

# Newer releases of Inductor launch a cubin of any name themselves, unless there are two.
_COPY_STAGE = "copy.cubin"
_LATER_STAGES = ("cuda", "ttgir", "llir", "ptx", BINARY_STAGE)
_DUMPED_STAGES = {
    "native": ("ttir", "prepared", "tir", "cuda", "ptx", "cubin"),
    "sim": ("ttir", "prepared", "tir", "cuda"),
    "cpu": ("ttir", "prepared", "tir"),
    "tileir": ("ttir", "prepared", "tir", "tileIR", "cubin"),
}


class RefusalError(UnsupportedError, PTXASError):
    """Autotuners skip a config that raises PTXASError. If they skip them all, the first one's error shows."""

    __str__ = UnsupportedError.__str__


def replace_stages(stages: dict[str, Stage], options: Options, language: Language) -> None:
    """`stages` holds stock Triton's."""
    files = cache_hooks.files_of(options)
    reason = "it is written in Gluon" if language == Language.GLUON else options.reason_for_stock()
    if options.tw_backend == _settings.STOCK or reason is not None:
        _check_stock_may_run(options, reason)
        files.check_stages(STOCK_STAGES, "stock Triton")
        stages["cubin"] = functools.partial(_finish_as_stock, stages["cubin"], options, reason)
        return
    _check_knobs()

    compilation = _Compilation(options, dict(stages), files)
    stages.clear()
    stages["ttir"] = compilation.clean_up
    stages["tir"] = compilation.compile
    for name in _LATER_STAGES:
        stages[name] = functools.partial(compilation.later_stage, name)
    if options.tw_backend not in _settings.HOST_BACKENDS:
        stages[_COPY_STAGE] = lambda binary, _: binary
    files.ours = {"tir", "cuda", BINARY_STAGE, _COPY_STAGE}


def _check_knobs() -> None:
    if knobs.compilation.store_binary_only:
        raise UserError("TRITON_STORE_BINARY_ONLY=1 would drop Tilewright's binary from the cache. Unset it")
    if knobs.compilation.use_ir_loc == "ttgir":
        raise UserError("USE_IR_LOC=ttgir: Tilewright makes no TTGIR. Use USE_IR_LOC=ttir")
    if knobs.runtime.add_stages_inspection_hook is not None:
        warnings.warn(
            "add_stages_inspection_hook sees stock Triton's stages, so what it changes applies only to "
            "kernels that Tilewright leaves to stock Triton",
            stacklevel=1,
        )


def _check_stock_may_run(options: Options, reason: str | None) -> None:
    if options.tw_backend in _settings.HOST_BACKENDS:
        raise UnsupportedError(f"the {options.tw_backend} backend cannot run this kernel: {reason}")


def _finish_as_stock(stage: Stage, options: Options, reason: str | None, ptx: str, metadata: Metadata) -> Any:
    asked_for_stock = options.tw_backend == _settings.STOCK
    cubin = stage(ptx, metadata)
    metadata.update(
        tw_requested=options.requested,
        tw_backend=_settings.STOCK,
        tw_stock_reason=None if asked_for_stock else reason,
        tw_sha256=hashlib.sha256(cubin).hexdigest(),
    )
    return cubin


class _Compilation:
    """Triton fixes the list of stages before it has the kernel, so one list serves both compilers.

    All of our work happens in the first. If that declines, or Triton starts past it, the rest are stock's.
    """

    def __init__(self, options: Options, stock: dict[str, Stage], files: StageFiles) -> None:
        self._options = options
        self._stock = stock
        self._files = files
        self._products: Products | None = None
        self._declined_module: Any = None
        self._reason = "it was given in stock Triton's own lower IR"

    def clean_up(self, module: Any, _metadata: Metadata) -> Any:
        _ttir.clean_up(module)
        if "ttir" in self._files.overrides:  # Triton reads it, but a later file may hide its edits.
            self._files.edited("ttir", str(module))
        return module

    def compile(self, source: Any, metadata: Metadata) -> Any:
        """`source` is Triton's module or, for a later variant, our prepared IR."""
        try:
            self._products = self._compile(source, metadata)
        except (UnsupportedError, OutOfResources) as refusal:
            is_unsupported = isinstance(refusal, UnsupportedError)
            only_stock = isinstance(refusal, (stock_abi.BetterWithStockError, untested_gpus.UntestedError))
            if isinstance(refusal, untested_gpus.UntestedError):
                metadata["tw_untested"] = str(refusal)
            is_allowed = (
                only_stock or self._options.tw_auto or (is_unsupported and self._options.may_fall_back())
            )
            if (
                not is_allowed
                or self._options.tw_backend in _settings.HOST_BACKENDS
                or isinstance(source, str)
            ):
                raise (RefusalError(str(refusal)) if is_unsupported else refusal) from None
            self._files.check_stages(STOCK_STAGES, "stock Triton, to which it is left,")
            self._declined_module, self._reason = source, str(refusal)
            if not self._options.tw_auto:  # Stock is one of its candidates.
                metadata["tw_fell_back"] = True
            return self._absent(_settings.STOCK)
        digest = hashlib.sha256(self._products[BINARY_STAGE]).hexdigest()
        metadata.update(tw_requested=self._options.requested, tw_sha256=digest)
        self._files.ours |= set(_LATER_STAGES)
        return self._products["tir"]

    def later_stage(self, name: str, previous: Any, metadata: Metadata) -> Any:
        if self._products is not None:
            return self._products.get(name) or self._absent(self._options.tw_backend)
        _check_stock_may_run(self._options, self._reason)
        if name == "cuda":
            return self._absent(_settings.STOCK)
        if name == "ttgir":
            previous = self._stock["ttir"](self._declined_module, metadata)
        if name != BINARY_STAGE:
            return self._stock[name](previous, metadata)
        cubin = _finish_as_stock(self._stock["cubin"], self._options, self._reason, previous, metadata)
        cubin = self._files.edited("cubin", cubin) or cubin
        self._files.dump_cubin(cubin)
        return cubin

    @staticmethod
    def _absent(backend: str) -> str:
        return f"// The {backend} backend compiled this kernel, and has no such stage.\n"

    def _compile(self, source: Any, metadata: Metadata) -> Products:
        """Gives each stage's product. `metadata` changes only if all went well."""
        backend = self._options.tw_backend
        why_untested = self._options.why_untested()
        untested_gpus.check_gpu(self._options.sm, why_untested)
        self._options.refuse_what_we_cannot_honour()
        prepared = self._prepare(source)
        if self._options.tw_wgmma is not False:
            untested_gpus.check_dots(prepared, self._options.sm, why_untested)
        self._options.refuse_if_clusters_show(prepared)
        if self._options.tw_stock_abi:
            prepared = stock_abi.fit(source, prepared)
        compile_for_backend = {"cpu": self._for_cpu, "tileir": self._for_tileir}.get(backend, self._for_cuda)
        products = compile_for_backend(prepared, metadata)
        self._files.check_stages(_DUMPED_STAGES[backend], f"the {backend} backend")
        return products

    def _prepare(self, source: Any) -> str:
        if isinstance(source, str):
            prepared = source
        else:
            # A module from a file or from an override has skipped the "ttir" stage.
            ttir = _ttir.generic_text(_ttir.clean_up(source))
            prepared = _C.prepare(
                _C.read_ttir(ttir, "<TTIR>"), "<tile IR>", bool(self._options.enable_fp_fusion)
            )
        return self._tile_ir("prepared", prepared)

    def _tile_ir(self, stage: str, ir: str) -> str:
        if (edited := self._files.edited(stage, ir)) is not None:
            ir = _C.prepare(
                edited, display(self._files.overrides[stage]), bool(self._options.enable_fp_fusion)
            )
        self._files.dump(stage, ir)
        return ir

    def _report_ir(self, ir: str) -> None:
        if self._files.edited("tir", ir) is not None:
            raise self._files.refusal(
                "it only shows what the compiler decided. Delete it, and edit .prepared, the IR before that"
            )
        self._files.dump("tir", ir)

    def _for_cpu(self, prepared: str, metadata: Metadata) -> Products:
        prepared = self._tile_ir("tir", prepared)
        metadata.update(name=_C.kernel_name(prepared, "<tile IR>"), shared=1)
        return {"tir": prepared, BINARY_STAGE: prepared.encode()}

    def _for_tileir(self, prepared: str, metadata: Metadata) -> Products:
        files = self._files
        ir, ours = tileir.compile_kernel(prepared, self._options, metadata)
        self._report_ir(ir)
        binary, bytecode = ours, base64.b64decode(metadata["tw_bytecode"])
        if (edited := files.edited("tileIR", bytecode)) is not None:
            _C.describe_bytecode(edited, display(files.overrides["tileIR"]))  # Names what is malformed.
            binary, bytecode = tileir.compile_kernel(prepared, self._options, metadata, edited)[1], edited
        if (edited := files.edited("cubin", ours)) is not None:
            binary = edited
        if binary not in (ours, bytecode):
            overrides.check_cubin(files, binary, ours)
        files.dump("tileIR", bytecode)
        if binary != bytecode:  # As it is while a kernel is only being recorded.
            files.dump_cubin(binary)
        return {"tir": ir, BINARY_STAGE: binary}

    def _for_cuda(self, prepared: str, metadata: Metadata) -> Products:
        program, built, report = best_plan(prepared, self._options, metadata["hash"], own_name=True)
        products = {"tir": program.ir, "cuda": program.cuda, **built}
        self._report_ir(program.ir)
        products |= self._overridden(program, products, report)
        self._files.dump("cuda", products["cuda"])
        if "ptx" in products:
            self._files.dump("ptx", products["ptx"])
            self._files.dump_cubin(products[BINARY_STAGE])

        plan = program.plan
        if self._options.tw_stock_abi:
            warps = self._options.num_warps if self._options.tw_stock_block else None
            report |= stock_abi.describe(plan, _C.kernel_name(prepared, "<tile IR>"), report["name"], warps)
        metadata.update(
            report,
            shared=plan["shared_bytes"],
            num_warps=plan["threads"] // 32,
            tw_requested_warps=self._options.num_warps,
            tw_prepared=prepared,
            tw_plan=plan,
            tw_schedule=program.schedule,
            tw_remarks=program.remarks,
        )
        return products

    def _overridden(self, program: _C.NativeProgram, ours: Products, report: Metadata) -> Products:
        """The products that the user's files change."""
        files, options = self._files, self._options
        theirs: Products = {}
        if (cuda := files.edited("cuda", ours["cuda"])) is not None:
            try:
                theirs.update(build(cuda, program, options, report, own_name=True), cuda=cuda)
            except (UserError, InternalError) as error:  # Not our bug, since it is not our source.
                raise files.refusal(error) from None
        if options.tw_backend == "sim":
            return theirs
        if (ptx := files.edited("ptx", ours["ptx"])) is not None:
            theirs |= {
                "ptx": ptx,
                BINARY_STAGE: overrides.assemble(files, ptx, options, self._stock["cubin"]),
            }
        if (cubin := files.edited("cubin", ours[BINARY_STAGE])) is not None:
            theirs[BINARY_STAGE] = cubin
        if theirs:
            report |= overrides.check_cubin(
                files, theirs[BINARY_STAGE], ours[BINARY_STAGE], program.entry_registers
            )
        return theirs
