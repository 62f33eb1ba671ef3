"""Assembles and checks the PTX or the cubin that the user put in place of ours.

The kernel is first compiled as usual. Its launch plan stays, so the replacement must fit that plan.
"""

import re
from collections.abc import Callable
from typing import Any

from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.runtime.errors import PTXASError

from tilewright import _C
from tilewright._errors import UserError
from tilewright._plugin.options import Options
from tilewright._plugin.stage_files import StageFiles

_INTERFACE = {
    "execution_model": "execution model",
    "target": "target",
    "name": "name",
    "parameter_bytes": "parameters' sizes",
    "max_threads": "number of threads",
}


def assemble(files: StageFiles, ptx: str, options: Options, stock_stage: Callable[..., bytes]) -> bytes:
    """NVRTC takes no PTX, so Triton's ptxas assembles it. That may be older than the NVRTC that wrote it."""
    known = divmod(get_ptx_version_from_options(options, options.sm), 10)

    def no_newer(line: re.Match[str]) -> str:
        return ".version {}.{}".format(*min((int(line[1]), int(line[2])), known))

    try:
        return stock_stage(re.sub(r"^\.version (\d+)\.(\d+)", no_newer, ptx, flags=re.MULTILINE), {})
    except PTXASError as error:
        raise files.refusal(error) from None


def check_cubin(files: StageFiles, cubin: bytes, ours: bytes, least_registers: int = 0) -> dict[str, Any]:
    """Gives the metadata that describes `cubin`. The driver would launch it with whatever it is passed."""
    try:
        new, old = _C.read_cubin(cubin, "it"), _C.read_cubin(ours, "the kernel's own binary")
    except UserError as error:
        raise files.refusal(error) from None
    if len(new["kernels"]) != 1:
        raise files.refusal(f"it holds {len(new['kernels'])} kernels")
    kernel, expected = new | new["kernels"][0], old | old["kernels"][0]
    for field, words in _INTERFACE.items():
        if kernel[field] != expected[field]:
            raise files.refusal(
                f"its {words} must be {expected[field]}, not {kernel[field]}. "
                "Was it dumped for another backend or with other options?",
            )
    if kernel["registers"] < least_registers:
        raise files.refusal(
            f"its roles trade {least_registers} registers a thread, and with fewer they would hang"
        )
    spilled = kernel["local_spills"]["store_bytes"]
    return dict(
        tw_registers=kernel["registers"], tw_spill_bytes=spilled, tw_stack_bytes=kernel["frame_bytes"]
    )
