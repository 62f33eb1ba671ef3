"""Ways into the middle of the compiler, for our own tests."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from triton.backends.nvidia.driver import CudaUtils

import tilewright
from tilewright import _C, _settings
from tilewright._errors import UserError
from tilewright._nvrtc import nvrtc
from tilewright._plugin.launcher import ON_HOST, signature_of


class _OneVariant(_C.Launcher):
    def __init__(self, signature: Sequence[Any], ordinal: int, variant: _C.Variant) -> None:
        super().__init__(signature, ordinal)
        self._variant = variant

    def load_variant(self, denied: str, _function: object) -> _C.Variant:
        if denied:
            raise UserError(f"the guards of {denied} failed, and there is no other variant")
        return self._variant

    def launch(self, grid: Sequence[int], arguments: Sequence[Any], stream: int | None = None) -> None:
        self(*(*grid, 1, 1)[:3], stream, None, None, None, None, None, *arguments)


_build_for_simulator = functools.cache(_C.build_for_simulator)


@functools.cache
def _load_on_gpu(cuda: str, entry: str, shared_bytes: int, ordinal: int) -> int:
    major, minor = torch.cuda.get_device_capability(ordinal)
    assembly = nvrtc().assemble(cuda, f"{entry}.cu", sm=10 * major + minor)
    return int(CudaUtils().load_binary(entry, assembly.cubin, shared_bytes, ordinal)[1])


def assemble(cuda: str) -> _C.Assembly:
    """Compiles hand-written CUDA with NVRTC, with no GPU."""
    return nvrtc().assemble(cuda, "handwritten.cu", sm=_settings.target())


def run_cuda(
    backend: str,
    cuda: str,
    plan: Mapping[str, Any],
    grid: Sequence[int],
    *arguments: Any,
) -> None:
    """Runs self-contained CUDA C++ on "native" or "sim". `_C.device_prelude()` gives the device primitives.

    `plan` has the fields of LaunchPlan in src/launch/launch_plan.h, and kinds in snake case. Fields left out
    keep their defaults:

        {"entry": "copy", "parameters": ["ptr", "i32"], "threads": 128,
         "exprs": [{"kind": "argument", "number": 0}, {"kind": "constant", "number": 64}],
         "tensor_maps": [{"address": 0, "element_bytes": 2, "extents": [1], "strides": [], "box": [64]}]}
    """
    signature = ["*i8" if kind == "ptr" else kind for kind in plan.get("parameters", ())]
    if backend == "sim":
        library = _build_for_simulator(cuda, plan["entry"])
        _OneVariant(signature, ON_HOST, _C.Variant.in_simulator(library, plan)).launch(grid, arguments)
    elif backend == "native":
        ordinal = torch.cuda.current_device()
        function = _load_on_gpu(cuda, plan["entry"], plan.get("shared_bytes", 0), ordinal)
        launcher = _OneVariant(signature, ordinal, _C.Variant.on_gpu(function, ordinal, plan))
        launcher.launch(grid, arguments, torch.cuda.current_stream().cuda_stream)
    else:
        raise UserError(f"CUDA runs on native or sim, not on {backend}")


def run_after_passes(
    passes: Sequence[str],
    kernel: Any,
    grid: Sequence[int] | Callable[[dict[str, Any]], Sequence[int]],
    *arguments: Any,
    denied: Sequence[str] = (),
    **keywords: Any,
) -> str:
    """Launches a `@triton.jit` function on the CPU executor after `passes`, and gives the IR that ran.

    Nothing checks what the passes assumed about the arguments: name in `denied` what does not hold.
    """
    with tilewright.backend("cpu"):
        compiled = kernel.warmup(*arguments, grid=grid, **keywords)
    options = _C.NativeOptions()
    options.num_warps = compiled.metadata.num_warps
    options.num_stages = compiled.metadata.num_stages
    options.fuse = False  # It is prepared.
    options.denied = set(denied)
    ir = _C.run_passes(compiled.asm["tir"], "<tile IR>", list(passes), options)

    bound = kernel.signature.bind(*arguments, **{k: v for k, v in keywords.items() if k in kernel.arg_names})
    bound.apply_defaults()
    launcher = _OneVariant(signature_of(compiled.src), ON_HOST, _C.Variant.on_cpu(ir))
    launcher.launch(grid(dict(bound.arguments)) if callable(grid) else grid, list(bound.arguments.values()))
    return ir
