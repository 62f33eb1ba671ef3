"""Seconds to autotune a matrix product from a cold cache, by the number of threads that compile its configs.

python autotuning.py [THREADS...]
"""

import itertools
import os
import sys
import tempfile
import time

import run
import torch
import triton
from workload import on

from tilewright._bench.suites.matmuls import matmul_kernel

SIZE = 2048
CONFIGS = [
    triton.Config(dict(BM=rows, BN=columns, BK=depth), num_warps=8 if rows > 64 else 4)
    for rows, columns, depth in itertools.product((64, 128), (64, 128, 256), (32, 64))
]


def seconds(threads, configs):
    a, b, c = (torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    kernel = triton.autotune(configs, key=[])(triton.jit(matmul_kernel.fn))
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TILEWRIGHT_COMPILE_THREADS=str(threads))
        start = time.perf_counter()
        kernel[lambda tile: (SIZE // tile["BM"] * SIZE // tile["BN"],)](a, b, c, *[SIZE] * 3, *[SIZE, 1] * 3)
        torch.cuda.synchronize()
        return time.perf_counter() - start


if __name__ == "__main__":
    with on("native"):
        seconds(1, CONFIGS[:1])  # The first kernel of a process also loads NVRTC.
        for threads in map(int, sys.argv[1:] or (1, 8)):
            print(f"{len(CONFIGS)} configs, {threads} threads: {seconds(threads, CONFIGS):.2f} s", flush=True)
    print(run.card())
