"""Launches the CUDA kernels of the folder `cuda`, straight through the driver. They need Hopper."""

import ctypes
import functools
import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from tilewright import _C
from tilewright._nvrtc import nvrtc

_THREADS = 384
_L2_BUDGET = 16 << 20
"""Bytes of K and V among which attention sorts its programs."""


def suits(tensor: torch.Tensor) -> bool:
    is_hopper = tensor.is_cuda and torch.cuda.get_device_capability() == (9, 0)
    return bool(is_hopper and tensor.dtype == torch.bfloat16)


def assemble(name: str, definitions: str = "") -> _C.Assembly:
    texts = ((Path(__file__).parent / "cuda" / file).read_text() for file in ("hopper.cuh", f"{name}.cu"))
    return nvrtc().assemble(definitions + "".join(texts), f"{name}.cu", sm=90, line_info=False)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise RuntimeError(f"{function} failed with CUDA error {status}")


@functools.cache
def _load(name: str, definitions: str) -> tuple[ctypes.c_void_p, int]:
    """The function, and the bytes of shared memory that it needs."""
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    address, shared_bytes = ctypes.c_uint64(), ctypes.c_uint32()
    _call("cuModuleLoadData", ctypes.byref(module), assemble(name, definitions).cubin)
    _call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
    _call("cuModuleGetGlobal_v2", ctypes.byref(address), None, module, b"shared_bytes")
    _call("cuMemcpyDtoH_v2", ctypes.byref(shared_bytes), address, ctypes.c_size_t(4))
    max_dynamic_shared_bytes = 8
    _call("cuFuncSetAttribute", function, max_dynamic_shared_bytes, shared_bytes.value)
    return function, shared_bytes.value


def _tensor_map(tensor: torch.Tensor, box_rows: int) -> Any:
    """For a dense bf16 tensor as a matrix of its rows, in boxes 64 wide."""
    storage = ctypes.create_string_buffer(128 + 63)
    aligned = (ctypes.c_char * 128).from_buffer(storage, -ctypes.addressof(storage) % 64)
    width, u32x2, u64x2 = tensor.shape[-1], ctypes.c_uint32 * 2, ctypes.c_uint64 * 2
    bfloat16, rank, no_interleave, swizzle_128, l2_promotion_128, zero_fill = 9, 2, 0, 3, 2, 0
    _call(
        "cuTensorMapEncodeTiled",
        *(aligned, bfloat16, rank, ctypes.c_void_p(tensor.data_ptr())),
        *(u64x2(width, tensor.numel() // width), u64x2(2 * width), u32x2(64, box_rows), u32x2(1, 1)),
        *(no_interleave, swizzle_128, l2_promotion_128, zero_fill),
    )
    return aligned


def _launch(name: str, definitions: str, programs: int, maps: list[Any], problem: bytes) -> None:
    function, shared_bytes = _load(name, definitions)
    values = [*maps, ctypes.create_string_buffer(problem)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    sms = torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    blocks = min(programs, sms // 2 * 2)
    _call("cuLaunchKernel", function, blocks, 1, 1, _THREADS, 1, 1, shared_bytes, stream, pointers, None)


def matmul(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> Callable[[], None]:
    (m, k), n = a.shape, b.shape[1]
    tiles = 2 * math.ceil(m / 256) * math.ceil(n / 256)
    maps = functools.cache(lambda: [_tensor_map(a, 128), _tensor_map(b, 64), _tensor_map(c, 16)])
    return lambda: _launch("gemm", "", tiles, maps(), struct.pack("iii", m, n, k))


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, causal: bool
) -> Callable[[], None]:
    batch, heads, length, width = q.shape
    definitions = f"#define HEAD_DIM {width}\n#define CAUSAL {causal:d}\n"
    counter = torch.zeros(1, dtype=torch.int32, device=q.device)
    group, scale = max(1, _L2_BUDGET // (4 * length * width)), math.log2(math.e) / math.sqrt(width)
    maps = functools.cache(lambda: [*(_tensor_map(each, 64) for each in (q, k, v)), _tensor_map(out, 16)])

    def launch() -> None:
        problem = struct.pack("iiifP", batch * heads, length, group, scale, counter.data_ptr())
        _launch("attention", definitions, batch * heads * length // 128, maps(), problem)

    return launch
