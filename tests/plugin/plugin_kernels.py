"""Small kernels for the plug-in's tests, and a way to run a script in a new process."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import torch
import triton
import triton.language as tl


def new_add_one():
    """A function of its own for each test, so that nothing is cached in memory yet."""

    @triton.jit
    def add_one(x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(x + i, i < n) + 1, i < n)

    return add_one


def check_add_one(kernel, device="cpu", **options):
    """Launches it, checks the answer and gives the compiled kernel."""
    x = torch.arange(100.0, device=device)
    y = torch.zeros_like(x)
    compiled = kernel[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, y, 100, **options)
    assert torch.equal(y, x + 1)
    return compiled


def compile_add_one(**options):
    """Only compiles, which needs no GPU on any backend."""
    return new_add_one().warmup(torch.float32, torch.float32, 100, BLOCK=64, grid=(2,), **options)


def new_product():
    # One compiled kernel serves every pitch, so that only guards can tell them apart.
    @triton.jit(do_not_specialize=["pitch"])
    def product(a, b, c, pitch, K, T: tl.constexpr):
        side = tl.arange(0, T)
        total = tl.zeros((T, T), tl.float32)
        for k in range(0, K, T):
            lhs = tl.load(a + side[:, None] * pitch + (k + side)[None, :])
            rhs = tl.load(b + (k + side)[:, None] * T + side[None, :])
            total = tl.dot(lhs, rhs, total)
        tl.store(c + side[:, None] * T + side[None, :], total)

    return product


def product_operands(device, pitch):
    a = torch.randint(-3, 4, (64, pitch), device=device).half()[:, :128]
    b = torch.randint(-3, 4, (128, 64), device=device).half()
    return a, b, torch.zeros(64, 64, device=device)


def check_product(kernel, device, pitch, **options):
    """A tile copy needs a pitch that is a multiple of 8 elements."""
    a, b, c = product_operands(device, pitch)
    compiled = kernel[(1,)](a, b, c, pitch, 128, 64, **options)
    assert torch.equal(c, a.float() @ b.float())
    return compiled


def run_script(folder, script, **variables):
    """Gives the finished process. The script can import this module."""
    file = folder / "script.py"
    file.write_text(textwrap.dedent(script))
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | variables
    # Files rather than pipes, which stay open for as long as any of Inductor's workers outlives the script.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.run([sys.executable, file], env=environment, stdout=out, stderr=err, timeout=150)
        out.seek(0)
        err.seek(0)
        process.stdout, process.stderr = out.read(), err.read()
    return process


def output_of(folder, script, **variables):
    process = run_script(folder, script, **variables)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()
