"""The tileir backend's part of compiling and loading a Triton kernel."""

import base64
import os
from pathlib import Path
from typing import Any

from triton import knobs

from tilewright import _C
from tilewright._errors import UserError
from tilewright._nvrtc import nvrtc
from tilewright._plugin import tile_options
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._plugin.options import Options
from tilewright._plugin.selection import selection
from tilewright._plugin.stock_abi import ALL_ASSUMPTIONS
from tilewright._techniques import RETILINGS
from tilewright._tileir import assembler
from tilewright._tileir.store import Job

_MOST_CTAS = 16
_OLDEST_DRIVER = 13000


def _tile_options(options: Options) -> _C.TileOptions:
    if options.num_ctas not in [2**n for n in range(_MOST_CTAS.bit_length())]:
        raise UserError(f"num_ctas must be a power of two up to {_MOST_CTAS}, not {options.num_ctas!r}")
    found = assembler.find(options.tileir_tileiras_path)
    tile = _C.TileOptions()
    tile.sm = options.sm
    # The machines that share a store must all write the same bytes.
    tile.minor_version = found.minor_version if found and not tile_options.store() else assembler.NEWEST_MINOR
    tile.occupancy = options.tw_occupancy or 0
    tile.num_ctas = options.num_ctas
    tile.num_warps = options.num_warps
    tile.num_stages = options.num_stages
    tile.line_info = not knobs.compilation.disable_line_info
    tile.raise_views = options.tw_tma is not False
    tile.chunk = options.tw_chunk
    tile.approximate = bool(options.tw_approx)
    tile.flush_to_zero = bool(options.tw_ftz)
    for name in RETILINGS:
        asked = getattr(options, f"tw_{name}")
        setattr(tile, name, False if options.launch_cooperative_grid else asked)
    tile.denied = set(filter(None, options.tw_denied.split(",")))
    return tile


def compile_kernel(
    prepared: str, options: Options, metadata: dict[str, Any], override: bytes | None = None
) -> tuple[str, bytes]:
    """Gives the IR that was lowered, and the binary. `override` is bytecode to use in place of ours."""
    program = _C.compile_tile(prepared, "<tile IR>", _tile_options(options))
    plan, bytecode = program.plan, override or program.bytecode
    flags = assembler.options(not knobs.compilation.disable_line_info, options.opt_level)
    job = Job(plan["entry"], options.sm, flags, bytecode)
    saved = CheckedCache(metadata["hash"]).put(bytecode, f"{job.kernel[:150]}.tileIR")
    binary = _cubin(job, Path(saved), options.tileir_tileiras_path)
    if binary is None and not selection.on_host():
        binary, plan = _stand_in(prepared, options, plan)
    metadata.update(
        name=plan["entry"],
        shared=plan["shared_bytes"],
        # Triton checks these threads against the function's limit, but a Tile cubin has its own.
        num_warps=plan["threads"] // 32,
        tw_requested_warps=options.num_warps,
        tw_prepared=prepared,
        tw_plan=plan,
        tw_remarks=program.remarks,
        tw_bytecode=base64.b64encode(bytecode).decode(),
    )
    return program.ir, binary or bytecode


def _cubin(job: Job, saved: Path, named_assembler: str | None) -> bytes | None:
    """Nothing if the kernel is only being recorded."""
    store = tile_options.store()
    if store is None:
        return assembler.require(named_assembler).assemble(saved, job.sm, job.options)
    if (cubin := store.cubin(job)) is not None:
        return cubin
    store.record(job)
    if tile_options.is_recording():
        return None
    found = assembler.find(named_assembler)
    if found is None:
        raise UserError(
            f"the store has no cubin for {job.kernel}, and there is no tileiras. It is now recorded. "
            f"Where tileiras is installed, run: tilewright assemble {store.folder}"
        )
    return store.assemble(job, found)


def _stand_in(prepared: str, options: Options, plan: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """While a script is recorded on a GPU, it needs right results, and our guards must choose its variants.

    So the native backend's most general variant, which has no guards of its own, runs behind ours.
    """
    native = options.native()
    native.denied = {ALL_ASSUMPTIONS}
    program = _C.compile_native(prepared, "<tile IR>", native)
    assembly = nvrtc().assemble(
        program.cuda,
        f"{program.plan['entry']}.cu",
        sm=options.sm,
        entry_registers=program.entry_registers,
    )
    return assembly.cubin, {**program.plan, "exprs": plan["exprs"], "guards": plan["guards"]}


def check_driver() -> None:
    if (version := _C.driver_version()) < _OLDEST_DRIVER:
        raise UserError(
            f"Tile IR needs NVIDIA's driver 580 or later, and this one is for CUDA {version // 1000}."
            f"{version % 1000 // 10}. Update it, or use TILEWRIGHT=native"
        )


def load_variant(metadata: Any, function: Any, ordinal: int) -> _C.Variant:
    """Without a GPU, what runs is the bytecode as we read it back, in an order that only its tokens fix."""
    if ordinal >= 0:
        return _C.Variant.on_gpu(function, ordinal, metadata.tw_plan, bool(metadata.launch_cooperative_grid))
    seed = os.environ.get("TILEWRIGHT_SIM_SEED") or "0"
    if not (seed.isascii() and seed.isdecimal() and int(seed) < 2**64):
        raise UserError(f"TILEWRIGHT_SIM_SEED={seed} is not a whole number of at least 0")
    ir = _C.read_bytecode(
        bytecode_of(metadata), f"{metadata.name}.tileIR", checked=True, poison_padding=True, seed=int(seed)
    )
    return _C.Variant.on_cpu_with_guards(ir, metadata.tw_plan)


def bytecode_of(metadata: Any) -> bytes:
    return base64.b64decode(metadata.tw_bytecode)
