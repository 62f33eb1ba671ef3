"""Names the machine's cards and its driver. It asks NVML, because a compile worker must not start CUDA."""

import ctypes
import functools

from tilewright._errors import UserError

_NAME_BYTES = 96


@functools.cache
def identify(sm: int) -> tuple[str, str]:
    """The names of the cards of that kind, and the driver's version."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError as error:
        raise UserError(f"NVML, a part of NVIDIA's driver, does not load: {error}") from None

    def call(function: str, *arguments: object) -> None:
        if status := getattr(nvml, function)(*arguments):
            raise UserError(f"NVML's {function} fails with error {status}")

    def text(function: str, *arguments: object) -> str:
        buffer = ctypes.create_string_buffer(_NAME_BYTES)
        call(function, *arguments, buffer, _NAME_BYTES)
        return buffer.value.decode()

    call("nvmlInit_v2")
    try:
        count, major, minor, card = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
        call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        names = set()
        for index in range(count.value):
            # It fails for a card that this process may not use.
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(card)) == 0:
                call("nvmlDeviceGetCudaComputeCapability", card, ctypes.byref(major), ctypes.byref(minor))
                if 10 * major.value + minor.value == sm:
                    names.add(text("nvmlDeviceGetName", card))
        if not names:
            raise UserError(f"NVML lists no sm_{sm} card")
        return ", ".join(sorted(names)), text("nvmlSystemGetDriverVersion")
    finally:
        nvml.nvmlShutdown()
