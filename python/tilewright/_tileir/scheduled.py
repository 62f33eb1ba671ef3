"""Launches tile IR that did not come from Triton on the native backend or in the simulator."""

from collections.abc import Sequence
from typing import Any

import torch
from triton.backends.nvidia.driver import CudaUtils

from tilewright import _C, _settings
from tilewright._errors import UserError
from tilewright._nvrtc import nvrtc


class ScheduledKernel(_C.Launcher):
    """`ordinal` is the GPU, or -1 for the simulator."""

    def __init__(self, ir: str, signature: Sequence[str], ordinal: int) -> None:
        super().__init__(signature, ordinal)
        self._ir = _C.prepare(ir, "<tile IR>")
        self._ordinal = ordinal

    def load_variant(self, denied: str, _function: object) -> _C.Variant:
        options = _C.NativeOptions()
        options.denied = set(filter(None, denied.split(",")))
        options.sm = _settings.target()
        if self._ordinal >= 0:
            major, minor = torch.cuda.get_device_capability(self._ordinal)
            options.sm = 10 * major + minor
        program = _C.compile_native(self._ir, "<tile IR>", options)
        entry = program.plan["entry"]
        if self._ordinal < 0:
            return _C.Variant.in_simulator(_C.build_for_simulator(program.cuda, entry), program.plan)
        assembly = nvrtc().assemble(
            program.cuda, f"{entry}.cu", sm=options.sm, entry_registers=program.entry_registers
        )
        function = CudaUtils().load_binary(
            entry, assembly.cubin, program.plan["shared_bytes"], self._ordinal
        )[1]
        return _C.Variant.on_gpu(function, self._ordinal, program.plan)

    def launch(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        stream = torch.cuda.current_stream().cuda_stream if self._ordinal >= 0 else None
        self(*grid, stream, None, None, None, None, None, *arguments)


def current_gpu() -> int:
    if not torch.cuda.is_available():
        raise UserError('the native backend needs a GPU, and torch sees none. Use backend="cpu"')
    return int(torch.cuda.current_device())
