"""How the time and memory of our own passes grow with a kernel. It needs no GPU.

    python scaling.py [--only REGEX] [--factor 10] [--keep FOLDER]

Each kernel of growing_kernels.py goes from TTIR to CUDA C++, and to Tile IR, at a usual size and at FACTOR
times that. Triton's front end, NVRTC and tileiras are left out. It fails if a cost grows more than 1.5 times
as fast as the kernel.
"""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import tilewright
from tilewright import _C

SLACK = 1.5
ROUNDS = 8
BACKENDS = {
    "native": lambda ir: _C.compile_native(ir, "<tile IR>", _C.NativeOptions()),
    "tileir": lambda ir: _C.compile_tile(ir, "<tile IR>", _C.TileOptions()),
}


def ttir_of(kernel, size):
    import torch
    import triton

    tensor = torch.empty(16, dtype=torch.float16)
    with (
        mock.patch.object(_C, "read_ttir", wraps=_C.read_ttir) as reader,
        triton.knobs.compilation.scope(),
        tilewright.backend("cpu"),
    ):
        triton.knobs.compilation.always_compile = True
        kernel.warmup(tensor, tensor, tensor, 4096, size, grid=(1,))
    return reader.call_args.args[0]


def compile_with(backend, ttir):
    """Gives the number of ops."""
    ir = _C.prepare(_C.read_ttir(ttir, "<TTIR>"), "<tile IR>")
    BACKENDS[backend](ir)
    return ir.count("\n")


def milliseconds(backend, ttir, repeats):
    start = time.process_time()
    for _ in range(repeats):
        compile_with(backend, ttir)
    return 1e3 * (time.process_time() - start) / repeats


def status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def print_memory(backend, file):
    """How many KiB one compile adds to the peak of a fresh process, less the pages of code that it reads."""
    ttir = Path(file).read_text()
    # A small compile would hide in pages that the allocator has kept from the imports.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = status("RssAnon")
    ops = compile_with(backend, ttir)
    print(status("VmHWM") - status("RssFile") - before, ops)


def memory_and_ops(backend, file):
    return map(int, subprocess.check_output([sys.executable, __file__, "--memory", backend, file]).split())


def compare(kernel, sizes, folder):
    """Prints a row for each backend, and gives the worst growth."""
    files = [Path(folder, f"{kernel.__name__}-{size}.ttir") for size in sizes]
    for file, size in zip(files, sizes, strict=True):
        if not file.exists():
            file.write_text(ttir_of(kernel, size))
    usual, large = (file.read_text() for file in files)
    growths = []
    for backend in BACKENDS:
        # In turn, and for about as long each, so that a busy machine slows both alike.
        rounds = [
            (milliseconds(backend, usual, sizes[1] // sizes[0]), milliseconds(backend, large, 1))
            for _ in range(ROUNDS)
        ]
        ms = [statistics.median(times) for times in zip(*rounds, strict=True)]
        kib, ops = zip(*(memory_and_ops(backend, file) for file in files), strict=True)
        growths += [statistics.median(after / before for before, after in rounds), kib[1] / kib[0]]
        print(
            f"{kernel.__name__:20}{backend:8}{ops[0]:7}{ops[1]:7}{ms[0]:9.1f}{ms[1]:9.1f}{growths[-2]:8.1f}"
            f"{kib[0]:9}{kib[1]:9}{growths[-1]:8.1f}",
            flush=True,
        )
    return max(growths)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for kernels")
    parser.add_argument("--factor", type=int, default=10)
    parser.add_argument("--keep", help="a folder that keeps the TTIR for the next run")
    parser.add_argument("--memory", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.memory:
        print_memory(*args.memory)
        return 0
    from growing_kernels import KERNELS

    print(f"{'':28}{'ops':>14}{'milliseconds':>18}{'growth':>8}{'KiB':>18}{'growth':>8}")
    with tempfile.TemporaryDirectory() as temporary:
        Path(args.keep or temporary).mkdir(parents=True, exist_ok=True)
        worst = max(
            compare(kernel, (size, args.factor * size), args.keep or temporary)
            for kernel, size in KERNELS.items()
            if re.search(args.only, kernel.__name__)
        )
    print(f"At {args.factor} times the size, the worst cost is {worst:.1f} times as high.")
    return 1 if worst > SLACK * args.factor else 0


if __name__ == "__main__":
    sys.exit(main())
