"""What the traps share. A trap is a legal Triton kernel whose result changes if TMA raising, pipelining, a
persistent grid or cluster pairing is applied without its precondition.

Every comparison is exact. Inputs are surrounded by NaN and outputs by a poison value.
"""

from types import SimpleNamespace

import torch
import triton
import triton.language as tl

DEVICE = "cpu"  # each test sets it to suit its backend
NAN = float("nan")
POISON = -30000.0  # exact in fp16, and larger than any correct result
GUARD_ROWS = 128
BK = tl.constexpr(64)


def aims_at(*uses, declines="", on_tileir=("raising",)):
    """On `sim` and `native`, the trap's launches must use these optimizations, and give `declines` as a
    reason for doing without another. `on_tileir` is what they must use there.
    """

    def mark(test):
        test.aim = SimpleNamespace(uses=uses, declines=declines, on_tileir=on_tileir)
        return test

    return mark


class Matrix:
    """A device matrix with `fill` above it, below it and between its rows.

    Base and row pitch are 16-byte aligned unless `ld` or `skew` (both in elements) say otherwise.
    `args` is the (pointer, pitch) pair that the kernels take.
    """

    def __init__(self, data, fill=NAN, ld=None, skew=0):
        rows, cols = data.shape
        ld = ld or triton.cdiv(cols, 16) * 16 + 16
        self.layout = ((rows, cols), (ld, 1), GUARD_ROWS * ld + skew)
        self.initial = torch.full(((rows + 2 * GUARD_ROWS) * ld,), fill, dtype=data.dtype)
        self.initial.as_strided(*self.layout).copy_(data)
        self.buffer = self.initial.to(DEVICE, copy=True)
        self.view = self.buffer.as_strided(*self.layout)
        self.args = (self.view, ld)

    def expect(self, data):
        """The matrix equals `data` exactly and nothing around it has changed."""
        wanted = self.initial.clone()
        wanted.as_strided(*self.layout).copy_(data)
        torch.testing.assert_close(self.buffer.cpu(), wanted, rtol=0, atol=0, equal_nan=True)


def poisoned(rows, cols, dtype=torch.float32):
    return torch.full((rows, cols), POISON, dtype=dtype)


def output(rows, cols, dtype=torch.float32):
    return Matrix(poisoned(rows, cols, dtype), fill=POISON)


def ints(*shape):
    """Small integers in fp16: their dot products are exact in any order of summation."""
    return torch.randint(-2, 3, shape).half()


def indices(values, dtype=torch.int32):
    return torch.as_tensor(values).to(DEVICE, dtype)


def mm(a, b):
    return a.float() @ b.float()


@triton.jit
def span(block, SIZE: tl.constexpr):
    return block * SIZE + tl.arange(0, SIZE)


@triton.jit
def tile(base, ld, rows, cols):
    return base + rows[:, None] * ld + cols[None, :]


@triton.jit
def product(a, lda, rm, b, ldb, rn, K):
    """A[rm, :K] @ B[:K, rn] without masks; K is a multiple of BK."""
    acc = tl.zeros((rm.shape[0], rn.shape[0]), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        acc = tl.dot(tl.load(tile(a, lda, rm, rk)), tl.load(tile(b, ldb, rk, rn)), acc)
    return acc
