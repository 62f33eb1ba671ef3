"""Turns prepared IR into a binary for `native` or `sim`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from triton import knobs

from tilewright import _C, _settings
from tilewright._build_id import toolchain_id
from tilewright._errors import InternalError
from tilewright._plugin import assemblies
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._plugin.options import Options

Metadata = dict[str, Any]
Products = dict[str, Any]
"""By stage."""

# Triton reads the suffix, so this is still `asm["cubin"]`. Inductor's static launcher assumes stock's
# parameters, and must leave our kernels alone. It looks for NAME.cubin.
BINARY_STAGE = "tw.cubin"
_ENTRY_SUFFIX = "_tw"


def best_plan(
    prepared: str, options: Options, key: str, own_name: bool = False
) -> tuple[_C.NativeProgram, Products, Metadata]:
    """The compiler's first plan, unless ptxas spills or serializes it and does better with the frugal one."""
    attempts: dict[bool, tuple[_C.NativeProgram, Products, Metadata]] = {}

    def assemble(frugal: bool) -> tuple[bool, int, list[str]]:
        native = options.native()
        native.frugal = frugal
        program = _C.compile_native(prepared, "<tile IR>", native)
        report: Metadata = {}
        try:
            attempts[frugal] = program, build(program.cuda, program, options, report, own_name), report
        except InternalError as error:
            error.add_note(f"The CUDA source is in {CheckedCache(key).put(program.cuda, 'failed.cu')}")
            raise
        return program.has_frugal_plan, report.get("tw_spill_bytes", 0), report.get("tw_ptxas_remarks", [])

    return attempts[_C.prefers_frugal_plan(assemble)]


def build(
    cuda: str, program: _C.NativeProgram, options: Options, report: Metadata, own_name: bool
) -> Products:
    """The emitted function's name has a suffix, which `own_name` drops for profilers wherever C++ allows."""
    entry = program.plan["entry"]
    name = entry.removesuffix(_ENTRY_SUFFIX) if own_name else entry
    if options.tw_backend == "sim" and _settings.simulate_ptx():
        report["name"] = name
        return {BINARY_STAGE: _assemble(cuda, program, options).ptx.encode()}
    if options.tw_backend == "sim":
        report["name"] = name
        return {BINARY_STAGE: _build_for_simulator(cuda, entry)}

    assembly = None
    if name != entry:
        with contextlib.suppress(InternalError):  # Only NVRTC knows all the names that it has taken.
            assembly = _assemble(cuda.replace(f" {entry}(", f" {name}("), program, options)
    if assembly is None or f".entry {name}(" not in assembly.ptx:
        name, assembly = entry, _assemble(cuda, program, options)
    if knobs.nvidia.dump_nvptx:
        print(assembly.ptx)
    if knobs.nvidia.dump_ptxas_log:
        usage = f"{assembly.stack_bytes} bytes stack frame, {assembly.spill_bytes} bytes spill stores"
        print(f"ptxas: {name}: Used {assembly.registers} registers, {usage}", *assembly.remarks, sep="\n")
    report.update(
        name=name,
        tw_registers=assembly.registers,
        tw_spill_bytes=assembly.spill_bytes,
        tw_stack_bytes=assembly.stack_bytes,
        tw_ptxas_remarks=assembly.remarks,
    )
    return {"ptx": assembly.ptx, BINARY_STAGE: assembly.cubin}


def _assemble(cuda: str, program: _C.NativeProgram, options: Options) -> assemblies.Assembly:
    unoptimized = ["--opt-level=0"] if knobs.nvidia.disable_ptxas_opt else []
    return assemblies.assemble(
        cuda,
        program.plan["entry"],
        sm=options.sm,
        line_info=not knobs.compilation.disable_line_info,
        entry_registers=program.entry_registers,
        max_registers=options.maxnreg or 0,
        ptxas_options=(*unoptimized, *(options.ptx_options or "").split()),
    )


def _build_for_simulator(cuda: str, entry: str) -> Any:
    """Configs often give one source, since the planner decides such things as num_stages anew."""
    if knobs.compilation.always_compile:
        return _C.build_for_simulator(cuda, entry)
    return _recent_builds(_C.build_for_simulator, toolchain_id("sim"), cuda, entry)


@functools.lru_cache(maxsize=32)
def _recent_builds(tool: Callable[[str, str], Any], _toolchain: str, cuda: str, entry: str) -> Any:
    return tool(cuda, entry)
