"""Seconds to autotune a matrix product from a cold cache, by the number of threads that compile its configs.

TILEWRIGHT_COMPILE_THREADS=1 python autotuning.py

Each figure needs a new process, since one remembers the CUDA that it has compiled.
"""

import itertools
import os
import tempfile
import time

import torch
import triton
from common import card, on

from tilewright import _settings
from tilewright._bench.suites.matmuls import matmul_kernel

SIZE = 2048
CONFIGS = [
    triton.Config(dict(BM=rows, BN=columns, BK=depth), num_warps=8 if rows > 64 else 4)
    for rows, columns, depth in itertools.product((64, 128), (64, 128, 256), (32, 64))
]


def seconds(configs):
    a, b, c = (torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    kernel = triton.autotune(configs, key=[])(triton.jit(matmul_kernel.fn))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        start = time.perf_counter()
        kernel[lambda tile: (SIZE // tile["BM"] * SIZE // tile["BN"],)](a, b, c, *[SIZE] * 3, *[SIZE, 1] * 3)
        torch.cuda.synchronize()
        return time.perf_counter() - start


if __name__ == "__main__":
    with on("native"):
        seconds([triton.Config(dict(BM=32, BN=32, BK=32))])  # The first kernel of a process loads NVRTC.
        print(f"{len(CONFIGS)} configs, {_settings.compile_threads()} threads: {seconds(CONFIGS):.2f} s")
    print(card())
