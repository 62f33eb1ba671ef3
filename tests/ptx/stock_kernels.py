"""Kernels whose PTX, as stock Triton writes it, fixes the simulator's model of the hardware.

The sources are ours, but Triton chooses every descriptor, layout and barrier. So a misreading of the
hardware that our emitter and our simulator shared would give a wrong result here.
"""

import dataclasses
import functools

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import mbarrier
from triton.tools.tensor_descriptor import TensorDescriptor

HAS_PAIRS = tl.constexpr(hasattr(mbarrier, "allocate_mbarrier"))
"""Whether this release's Gluon can write a product for two blocks."""


@triton.jit
def by_pointer(
    a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, A_BY_K: tl.constexpr, B_BY_K: tl.constexpr
):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, BK)
    a += m * K + k[None, :] if A_BY_K else m + k[None, :] * M
    b += k[:, None] + n * K if B_BY_K else k[:, None] * N + n
    acc = tl.zeros((M, N), c.dtype.element_ty)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(a), tl.load(b), acc, out_dtype=acc.dtype)
        a += BK if A_BY_K else BK * M
        b += BK if B_BY_K else BK * N
    tl.store(c + m * N + n, acc)


@triton.jit
def by_descriptor(
    a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr, B_BY_K: tl.constexpr, ROLES: tl.constexpr
):
    m = tl.program_id(0) * M
    acc = tl.zeros((M, N), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=ROLES):
        acc = tl.dot(a.load([m, k]), b.load([0, k]).T if B_BY_K else b.load([k, 0]), acc)
    c.store([m, 0], acc.to(c.dtype))


@triton.jit
def scaled(
    a, b, c, K, a_scales, b_scales, N: tl.constexpr, BK: tl.constexpr, A: tl.constexpr, B: tl.constexpr
):
    PACK: tl.constexpr = 2 if A == "e2m1" else 1
    GROUP: tl.constexpr = 16 if a_scales.dtype.element_ty == tl.float8e4nv else 32
    m, n = tl.arange(0, 128)[:, None], tl.arange(0, N)
    k, group = tl.arange(0, BK // PACK), tl.arange(0, BK // GROUP)[None, :]
    acc = tl.zeros((128, N), tl.float32)
    for i in range(0, K, BK):
        x = tl.load(a + m * (K // PACK) + i // PACK + k[None, :])
        y = tl.load(b + n[None, :] * (K // PACK) + i // PACK + k[:, None])
        x_scales = tl.load(a_scales + m * (K // GROUP) + i // GROUP + group)
        y_scales = tl.load(b_scales + n[:, None] * (K // GROUP) + i // GROUP + group)
        acc = tl.dot_scaled(x, x_scales, A, y, y_scales, B, acc)
    tl.store(c + m * N + n[None, :], acc)


@triton.jit
def attention(q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr, ROLES: tl.constexpr):
    """With roles, the inputs are descriptors."""
    m, n, d = tl.arange(0, M)[:, None], tl.arange(0, N)[:, None], tl.arange(0, D)[None, :]
    queries = q.load([0, 0]) if ROLES else tl.load(q + m * D + d)
    top = tl.full((M,), -float("inf"), tl.float32)
    total = tl.zeros((M,), tl.float32)
    acc = tl.zeros((M, D), tl.float32)
    for start in tl.range(0, length, N, warp_specialize=ROLES):
        keys = k.load([start, 0]) if ROLES else tl.load(k + (start + n) * D + d)
        scores = tl.dot(queries, keys.T) * 0.25
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        acc *= shrink[:, None]
        values = v.load([start, 0]) if ROLES else tl.load(v + (start + n) * D + d)
        acc = tl.dot(weights.to(tl.float16), values, acc)
        total, top = total * shrink + tl.sum(weights, 1), new_top
    tl.store(out + m * D + d, acc / total[:, None])


@gluon.jit
def load_rows(matrix, K, start, ROWS: gl.constexpr, BK: gl.constexpr, layout: gl.constexpr):
    rows, k = gl.arange(0, ROWS, gl.SliceLayout(1, layout)), gl.arange(0, BK, gl.SliceLayout(0, layout))
    return gl.load(matrix + rows[:, None] * K + start + k[None, :])


@gluon.jit
def by_hand(
    a,
    b,
    c,
    K,
    M: gl.constexpr,
    N: gl.constexpr,
    SUMS: gl.constexpr,
    LOADS: gl.constexpr,
    SHARED: gl.constexpr,
    SHAPE: gl.constexpr,
    COPY: gl.constexpr,
    BY_ROWS: gl.constexpr,
):
    """Reaches what plain Triton does not: the other shapes of moves, copies to tensor memory, and pairs."""
    BK: gl.constexpr = 32
    dtype: gl.constexpr = a.dtype.element_ty
    x = gl.allocate_shared_memory(dtype, [M, BK], SHARED if BY_ROWS is None else BY_ROWS)
    y = gl.allocate_shared_memory(dtype, [N, BK], SHARED if BY_ROWS is None else BY_ROWS)
    acc = blackwell.allocate_tensor_memory(gl.float32, [M, N], SUMS)
    first = blackwell.allocate_tensor_memory(dtype, [M, BK], SUMS) if COPY else x
    if HAS_PAIRS:
        done = mbarrier.allocate_mbarrier()
    else:
        done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    if HAS_PAIRS:
        layout: gl.constexpr = acc.get_reg_layout(instr_variant=SHAPE)
    else:
        layout: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (M, N), SUMS, 4, SHAPE)
    m, n = gl.arange(0, M, gl.SliceLayout(1, layout)), gl.arange(0, N, gl.SliceLayout(0, layout))
    acc.store(gl.load(c + m[:, None] * N + n[None, :]))
    mbarrier.init(done, count=1)
    for start in range(0, K, BK):
        x.store(load_rows(a, K, start, M, BK, LOADS))
        y.store(load_rows(b, K, start, N, BK, LOADS))
        blackwell.fence_async_shared()
        if SUMS.two_ctas:
            gl.barrier(cluster=True)
        if COPY:
            blackwell.tcgen05_copy(x, first)
        blackwell.tcgen05_mma(first, y.permute((1, 0)), acc, mbarriers=[done])
        mbarrier.wait(done, start // BK & 1)
    mbarrier.invalidate(done)
    gl.store(c + m[:, None] * N + n[None, :], acc.load(layout))


@gluon.jit
def takes_over(runs, SHARED: gl.constexpr):
    """Counts how often each program runs, where a block goes on with those that have not started."""
    answer, answered = gl.allocate_shared_memory(gl.int64, [2], SHARED), mbarrier.allocate_mbarrier()
    mbarrier.init(answered, count=1)
    program, has_program, phase = gl.program_id(0), True, 0
    while has_program:
        gl.atomic_add(runs + program, 1, sem="relaxed")
        mbarrier.expect(answered, 16)
        blackwell.clc.try_cancel(answer, answered)
        mbarrier.wait(answered, phase)
        result = blackwell.clc.load_result(answer)
        has_program = result.is_canceled()
        if has_program:
            program = result.program_id(0)
        phase ^= 1


@dataclasses.dataclass
class Launch:
    kernel: triton.JITFunction
    arguments: tuple
    keywords: dict
    result: torch.Tensor
    wanted: torch.Tensor
    tolerance: float = 0
    grid: tuple = (1, 1, 1)

    def is_right(self):
        return bool(((self.result.double() - self.wanted).abs() <= self.tolerance).all())


def small_integers(rows, columns, dtype):
    """Their products and sums are exact in every type."""
    return torch.randint(-4, 5, (rows, columns)).to(dtype)


def unwritten(rows, columns, dtype=torch.float32):
    return torch.full((rows, columns), 12345).to(dtype)


def laid_out(matrix, as_it_is):
    return (matrix if as_it_is else matrix.T).contiguous()


def pointers(dtype, M, N, BK, a_by_k=True, b_by_k=True, b_dtype=None, sums=torch.float32, **options):
    a, b = small_integers(M, 4 * BK, dtype), small_integers(4 * BK, N, b_dtype or dtype)
    c = unwritten(M, N, sums)
    arguments = (laid_out(a, a_by_k), laid_out(b, not b_by_k), c, 4 * BK)
    keywords = dict(M=M, N=N, BK=BK, A_BY_K=a_by_k, B_BY_K=b_by_k, **options)
    return Launch(by_pointer, arguments, keywords, c, a.double() @ b.double())


def descriptors(dtype, M, N, BK, b_by_k=True, roles=False, **options):
    a, b = small_integers(2 * M, 4 * BK, dtype), small_integers(4 * BK, N, dtype)
    c = unwritten(2 * M, N, torch.float16)
    blocks = [(a, [M, BK]), (laid_out(b, not b_by_k), [N, BK] if b_by_k else [BK, N]), (c, [M, N])]
    arguments = (*(TensorDescriptor.from_tensor(*block) for block in blocks), 4 * BK)
    keywords = dict(M=M, N=N, BK=BK, B_BY_K=b_by_k, ROLES=roles, **options)
    return Launch(by_descriptor, arguments, keywords, c, a.double() @ b.double(), grid=(2, 1, 1))


def with_scales(kind, N, BK, scale_type=torch.uint8, b_kind=None, steps=2, **options):
    K, group, b_kind = steps * BK, 32 if scale_type == torch.uint8 else 16, b_kind or kind

    def operand(rows, kind):
        if kind == "e2m1":
            codes = torch.randint(0, 16, (rows, K))
            values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
            stored = (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8)
        else:
            values = stored = small_integers(rows, K, e4m3 if kind == "e4m3" else e5m2)
        powers = torch.randint(-1, 2, (rows, K // group))
        scales = powers + 127 if scale_type == torch.uint8 else 2.0**powers
        return stored, scales.to(scale_type), values.double() * 2.0 ** powers.repeat_interleave(group, 1)

    (a, a_scales, a_values), (b, b_scales, b_values) = operand(128, kind), operand(N, b_kind)
    c, keywords = unwritten(128, N), dict(N=N, BK=BK, A=kind, B=b_kind, num_stages=2, **options)
    return Launch(scaled, (a, b, c, K, a_scales, b_scales), keywords, c, a_values @ b_values.T)


def attending(M, N, D, roles=False):
    q, k, v = (torch.randn(rows, D).half() for rows in (M, 3 * N, 3 * N))
    weights = torch.exp2(q.double() @ k.double().T / 4)
    wanted, out = weights @ v.double() / weights.sum(1, keepdim=True), unwritten(M, D)
    if roles:
        q, k, v = (TensorDescriptor.from_tensor(x, [rows, D]) for x, rows in ((q, M), (k, N), (v, N)))
    keywords = dict(M=M, N=N, D=D, ROLES=roles, num_stages=2)
    return Launch(attention, (q, k, v, out, 3 * N), keywords, out, wanted, tolerance=2e-3)


def in_gluon(M, N, shape="32x32b", copy=False, pair=False, dtype=torch.float16, by_k=True):
    dtype = torch.float32 if copy else dtype
    a, b, c = small_integers(M, 64, dtype), small_integers(N, 64, dtype), torch.randn(M, N).round()
    split = dict(cga_layout=[[1, 0]]) if pair else {}
    layouts = dict(
        SUMS=blackwell.TensorMemoryLayout((M // 2 if pair else M, N), col_stride=1, two_ctas=pair, **split),
        LOADS=gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], **split),
        SHARED=gl.NVMMASharedLayout(32 * a.itemsize, 8 * a.itemsize, 2, **split),
        BY_ROWS=None if by_k else gl.NVMMASharedLayout(64, 16, 2, transposed=True, **split),
    )
    keywords = dict(M=M, N=N, **layouts, SHAPE=shape, COPY=copy, num_ctas=2 if pair else 1)
    return Launch(by_hand, (a, b, c, 64), keywords, c, c + a.double() @ b.double().T)


def taking_over():
    runs = torch.zeros(9, dtype=torch.int32)
    layout = gl.SwizzledSharedLayout(1, 1, 1, [0])
    return Launch(takes_over, (runs,), dict(SHARED=layout), runs, torch.ones(9), grid=(9, 1, 1))


f16, bf16, e4m3, e5m2 = torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2
case = functools.partial

# By the GPU and a name. A row of BK elements has 32, 64 or 128 bytes, which is also its swizzle.
CORPUS = {
    (80, "pointers"): case(pointers, f16, 64, 32, 32, b_by_k=False),
    (90, "pointers"): case(pointers, f16, 64, 64, 64, b_by_k=False),
    (90, "descriptors"): case(descriptors, bf16, 64, 32, 32),
    (90, "attention"): case(attending, 64, 32, 32),
    (100, "f16-swizzle-128"): case(pointers, f16, 128, 32, 64),
    (100, "f16-swizzle-64"): case(pointers, f16, 128, 16, 32),
    (100, "bf16-swizzle-32"): case(pointers, bf16, 128, 32, 16, num_warps=8),
    (100, "transposed-a"): case(pointers, f16, 128, 16, 32, a_by_k=False),
    (100, "transposed-b-128"): case(pointers, bf16, 128, 128, 16, b_by_k=False, num_warps=8),
    (100, "transposed-b-64"): case(pointers, f16, 128, 32, 32, b_by_k=False),
    (100, "transposed-b-32"): case(pointers, f16, 128, 16, 32, b_by_k=False),
    (100, "64-rows"): case(pointers, f16, 64, 32, 32),
    (100, "64-rows-transposed"): case(pointers, bf16, 64, 64, 16, a_by_k=False, b_by_k=False),
    (100, "64-rows-fp8"): case(pointers, e5m2, 64, 16, 32, b_dtype=e4m3),
    (100, "64-rows-tf32"): case(pointers, torch.float32, 64, 16, 32),
    (100, "f16-sums"): case(pointers, f16, 128, 16, 16, sums=f16),
    (100, "tf32"): case(pointers, torch.float32, 128, 16, 16),
    (100, "e4m3-by-e5m2"): case(pointers, e4m3, 128, 16, 64, b_dtype=e5m2),
    (100, "transposed-fp8"): case(pointers, e4m3, 128, 64, 32, a_by_k=False, b_by_k=False),
    (100, "int8"): case(pointers, torch.int8, 128, 32, 32, sums=torch.int32),
    (100, "descriptors"): case(descriptors, f16, 128, 32, 64),
    (100, "256-columns"): case(descriptors, bf16, 128, 256, 16, b_by_k=False, num_warps=8),
    (100, "roles"): case(descriptors, f16, 128, 32, 32, roles=True),
    (100, "mxfp8"): case(with_scales, "e4m3", 64, 128),
    (100, "mxfp8-256-columns"): case(with_scales, "e5m2", 256, 128, num_warps=8),
    (100, "mxfp4"): case(with_scales, "e2m1", 32, 128),
    (100, "nvfp4"): case(with_scales, "e2m1", 32, 128, e4m3),
    (100, "attention"): case(attending, 128, 32, 32),
    (100, "attention-64-rows"): case(attending, 64, 32, 32),
    (100, "attention-roles"): case(attending, 128, 32, 32, roles=True),
    (100, "move-16x64b"): case(in_gluon, 128, 32, "16x64b"),
    (100, "move-16x128b"): case(in_gluon, 128, 32, "16x128b"),
    (100, "move-16x256b"): case(in_gluon, 128, 32, "16x256b"),
    (100, "64-rows-16x256b"): case(in_gluon, 64, 32, "16x256b"),
    (100, "copied-a"): case(in_gluon, 128, 32, copy=True),
    (120, "descriptors"): case(descriptors, f16, 64, 32, 32),
}
if HAS_PAIRS:
    CORPUS[100, "pair-128-rows"] = case(in_gluon, 128, 64, pair=True)
    CORPUS[100, "pair-256-rows"] = case(in_gluon, 256, 64, pair=True)
    CORPUS[100, "pair-transposed"] = case(in_gluon, 256, 128, pair=True, dtype=bf16, by_k=False)
    CORPUS[100, "pair-tf32"] = case(in_gluon, 256, 32, pair=True, dtype=torch.float32)
    CORPUS[100, "pair-e4m3"] = case(in_gluon, 256, 64, pair=True, dtype=e4m3)
    CORPUS[100, "pair-e5m2"] = case(in_gluon, 256, 64, pair=True, dtype=e5m2)
    CORPUS[100, "launch-control"] = taking_over
