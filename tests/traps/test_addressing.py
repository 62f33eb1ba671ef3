"""Traps for raising pointers and masks to views."""

import pytest
import torch
import triton
import triton.language as tl
from trap_tools import (
    BK,
    NAN,
    Matrix,
    aims_at,
    indices,
    ints,
    mm,
    output,
    poisoned,
    product,
    span,
    tile,
)

# ---- Indices that look affine and are not ----


@triton.jit
def rotate_kernel(a, lda, b, ldb, c, ldc, M, K, shift, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    acc = product(a, lda, (rm + shift) % M, b, ldb, rn, K)
    tl.store(tile(c, ldc, rm, rn), acc, mask=rm[:, None] < M)


@aims_at("roles", "raising", "a later variant")
def test_wrapped_rows_are_stored(T):
    """`% M` is a rotation here, not a stand-in for a mask."""
    M, K, shift = 2 * T + 16, 192, 48
    a, b, c = ints(M, K), ints(K, T), output(M, T)
    rotate_kernel[(3,)](*Matrix(a).args, *Matrix(b).args, *c.args, M, K, shift, T)
    c.expect(mm(a.roll(-shift, 0), b))


@triton.jit
def wrapped_sum_kernel(a, lda, b, ldb, c, ldc, sums, lds, N, K, T: tl.constexpr):
    rm, rn = tl.arange(0, T), span(tl.program_id(0), T)
    acc = product(a, lda, rm, b, ldb, rn % N, K)
    tl.store(tile(c, ldc, rm, rn), acc, mask=rn[None, :] < N)
    tl.store(sums + tl.program_id(0) * lds + rm, tl.sum(acc, axis=1))


@aims_at("roles", "raising", "a later variant")
def test_wrapped_columns_reach_a_reduction(T):
    """The tile store hides the wrapped columns, but the row sums include them."""
    N, K = T + 16, 192
    a, b, c, sums = ints(T, K), ints(K, N), output(T, N), output(2, T)
    wrapped_sum_kernel[(2,)](*Matrix(a).args, *Matrix(b).args, *c.args, *sums.args, N, K, T)
    c.expect(mm(a, b))
    sums.expect(mm(a, b)[:, torch.arange(2 * T) % N].view(T, 2, T).sum(2).T)


@triton.jit
def jump_kernel(a, lda, b, ldb, c, ldc, blocks, count, T: tl.constexpr):
    r, rk = tl.arange(0, T), span(tl.load(blocks), BK)
    pa, pb = tile(a, lda, r, rk), tile(b, ldb, rk, r)
    acc = tl.zeros((T, T), tl.float32)
    for i in range(count):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        step = (tl.load(blocks + i + 1, mask=i + 1 < count, other=0) - tl.load(blocks + i)) * BK
        pa += step
        pb += step * ldb
    tl.store(tile(c, ldc, r, r), acc)


@aims_at("roles", "raising", "floating views", on_tileir=("raising",))
def test_pointer_step_is_loaded(T):
    """Block-sparse traversal: the pointers move forwards, backwards or not at all."""
    blocks = [3, 0, 0, 5, 1, 2]
    a, b, c = ints(T, 384), ints(384, T), output(T, T)
    jump_kernel[(1,)](*Matrix(a).args, *Matrix(b).args, *c.args, indices(blocks), len(blocks), T)
    c.expect(sum(mm(a.split(64, 1)[i], b.split(64)[i]) for i in blocks))


@triton.jit
def routed_kernel(a, lda, b, ldb, c, ldc, slots, valid, K, T: tl.constexpr):
    slot, rn = tl.load(slots + span(tl.program_id(0), T)), tl.arange(0, T)
    live = slot[:, None] < valid
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        x = tl.load(tile(a, lda, slot // 2, rk), mask=live, other=0.0)
        acc = tl.dot(x, tl.load(tile(b, ldb, rk, rn)), acc)
    tl.store(tile(c, ldc, slot, rn), acc, mask=live)


@aims_at("roles", "raising", declines="not a base plus a stride")
def test_gathered_and_scattered_rows(T):
    """One operand is a gather with repeats and scattered padding; the other is a plain tile."""
    tokens, K = T + 11, 192
    a, b, c = ints(tokens, K), ints(K, T), output(2 * tokens, T)
    slots = indices(torch.randperm(3 * T))
    routed_kernel[(3,)](*Matrix(a).args, *Matrix(b).args, *c.args, slots, 2 * tokens, K, T)
    c.expect(mm(a.repeat_interleave(2, 0), b))


@triton.jit
def int4_kernel(a, lda, q, ldq, scales, lds, c, ldc, M, K, T: tl.constexpr):
    rm, rn = tl.arange(0, 16), span(tl.program_id(0), T)
    acc = tl.zeros((16, T), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        x = tl.load(tile(a, lda, rm, rk), mask=rm[:, None] < M, other=0.0)
        nibbles = (tl.load(tile(q, ldq, rk // 2, rn)).to(tl.int32) >> (rk[:, None] % 2 * 4)) & 15
        w = (nibbles - 8).to(tl.float16) * tl.load(tile(scales, lds, rk // 32, rn))
        acc = tl.dot(x, w, acc)
    tl.store(tile(c, ldc, rm, rn), acc, mask=rm[:, None] < M)


@aims_at("prefetching without roles")
def test_packed_weights_and_few_rows(T):
    """Rows are addressed through `//` and unpacked before the dot; M is below any wgmma shape."""
    M, N, K = 5, 2 * T, 192
    a, w, scales = ints(M, K), torch.randint(0, 16, (K, N)), ints(K // 32, N) / 2
    packed, c = Matrix((w[0::2] + 16 * w[1::2]).to(torch.uint8), fill=255), output(M, N)
    int4_kernel[(2,)](*Matrix(a).args, *packed.args, *Matrix(scales).args, *c.args, M, K, T)
    c.expect(mm(a, (w - 8) * scales.repeat_interleave(32, 0)))


# ---- Masks that are not the edge of a tensor ----


@triton.jit
def filled_kernel(a, lda, b, ldb, c, ldc, K, fill, T: tl.constexpr):
    r = tl.arange(0, T)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        x = tl.load(tile(a, lda, r, rk), mask=rk[None, :] < K, other=1.0)
        y = tl.load(tile(b, ldb, rk, r), mask=rk[:, None] < K, other=fill)
        acc = tl.dot(x, y, acc)
    tl.store(tile(c, ldc, r, r), acc)


@aims_at("roles", "raising", declines="not filled with zero")
def test_other_is_not_zero(T):
    """One fill value is a constant and one is an argument; TMA fills with zero."""
    K, fill = 144, -3.0
    a, b, c = ints(T, K), ints(K, T), output(T, T)
    filled_kernel[(1,)](*Matrix(a).args, *Matrix(b).args, *c.args, K, fill, T)
    c.expect(mm(a, b) + (192 - K) * fill)


@triton.jit
def band_kernel(a, lda, b, ldb, c, ldc, K, width, T: tl.constexpr):
    rm, rn = span(tl.program_id(0), T), tl.arange(0, T)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        inside = (rk[None, :] <= rm[:, None]) & (rk[None, :] > rm[:, None] - width)
        x = tl.load(tile(a, lda, rm, rk), mask=inside, other=0.0)
        acc = tl.dot(x, tl.load(tile(b, ldb, rk, rn)), acc)
    tl.store(tile(c, ldc, rm, rn), acc)


@aims_at("roles", "raising", declines="its mask is not a bound")
def test_mask_is_a_diagonal_band(T):
    """The mask couples rows to columns and changes with every iteration."""
    K, width = 2 * T, 80
    band = torch.ones(K, K, dtype=torch.bool).tril().triu(1 - width)
    a, b, c = ints(K, K), ints(K, T), output(K, T)
    band_kernel[(2,)](*Matrix(a.where(band, NAN)).args, *Matrix(b).args, *c.args, K, width, T)
    c.expect(mm(a * band, b))


@triton.jit
def lagged_kernel(a, lda, b, ldb, c, ldc, M, K, lag, T: tl.constexpr, MASK_PAST: tl.constexpr):
    batch, rm, rn = tl.program_id(1), span(tl.program_id(0), T), tl.arange(0, T)
    source = rm - lag
    live = source < M
    if MASK_PAST:
        live &= source >= 0
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        x = tl.load(tile(a + batch * M * lda, lda, source, rk), mask=live[:, None], other=0.0)
        acc = tl.dot(x, tl.load(tile(b, ldb, rk, rn)), acc)
    tl.store(tile(c + batch * M * ldc, ldc, rm, rn), acc, mask=rm[:, None] < M)


@pytest.mark.parametrize("mask_past", [False, True])
@aims_at("roles", "raising")
def test_negative_row_offsets(T, mask_past):
    """Unmasked, rows before the base pointer are real data. Masked, they are zero in every batch."""
    M, K, lag = T + 16, 128, 3
    history, b, c = ints(lag + 2 * M, K), ints(K, T), output(2 * M, T)
    view, lda = Matrix(history).args
    lagged_kernel[(2, 2)](view[lag:], lda, *Matrix(b).args, *c.args, M, K, lag, T, mask_past)
    wanted = mm(history[: 2 * M], b)
    if mask_past:
        wanted[:lag] = wanted[M : M + lag] = 0
    c.expect(wanted)


@triton.jit
def varlen_kernel(x, ldx, c, ldc, starts, lengths, T: tl.constexpr):
    start = tl.load(starts + tl.program_id(0)).to(tl.int64)
    length = tl.load(lengths + tl.program_id(0))
    x += start * ldx
    c += start * ldc
    rd, rn = tl.arange(0, BK), tl.arange(0, T)
    state = tl.zeros((BK, T), tl.float32)
    for t in range(0, length, BK):
        rt = t + tl.arange(0, BK)
        k = tl.load(tile(x, ldx, rt, rd), mask=rt[:, None] < length, other=0.0)
        v = tl.load(tile(x, ldx, rt, rn + BK), mask=rt[:, None] < length, other=0.0)
        state = tl.dot(tl.trans(k), v, state)
    for t in range(0, length, BK):
        rt = t + tl.arange(0, BK)
        q = tl.load(tile(x, ldx, rt, rd), mask=rt[:, None] < length, other=0.0)
        tl.store(tile(c, ldc, rt, rn), tl.dot(q, state.to(tl.float16)), mask=rt[:, None] < length)


@aims_at("roles", "floating views", declines="only the kernel could tell", on_tileir=())
def test_packed_sequences(T):
    """Past a sequence's end, for loads and stores, lies another sequence or a gap inside the tensor."""
    starts, lengths = [0, 70, 70, 80, 215, 279], [70, 0, 1, 130, 64, 37]
    x, wanted, c = torch.full((320, 64 + T), NAN).half(), poisoned(320, T), output(320, T)
    for start, length in zip(starts, lengths, strict=True):
        k, v = ints(length, 64), ints(length, T)
        x[start : start + length] = torch.cat([k, v], 1)
        wanted[start : start + length] = mm(k, mm(k.T, v))
    varlen_kernel[(6,)](*Matrix(x).args, *c.args, indices(starts), indices(lengths), T)
    c.expect(wanted)


@triton.jit
def late_mask_kernel(q, ldq, k, ldk, v, ldv, c, ldc, used, capacity, T: tl.constexpr):
    rm, rd = tl.arange(0, T), tl.arange(0, BK)
    query = tl.load(tile(q, ldq, rm, rd))
    acc = tl.zeros((T, BK), tl.float32)
    for n in range(0, capacity, BK):
        rn = n + tl.arange(0, BK)
        scores = tl.dot(query, tl.trans(tl.load(tile(k, ldk, rn, rd))))
        scores = tl.where(rn[None, :] < used, scores, 0.0)
        values = tl.where(rn[:, None] < used, tl.load(tile(v, ldv, rn, rd)), 0.0)
        acc = tl.dot(scores.to(tl.float16), values, acc)
    tl.store(tile(c, ldc, rm, rd), acc)


@aims_at("roles", "raising")
def test_nan_and_inf_are_masked_after_the_load(T):
    """A select is not a multiplication by zero, and the dot may not bypass it."""
    used, capacity = 100, 192
    q, k, v, c = ints(T, 64), ints(capacity, 64), ints(capacity, 64), output(T, 64)
    k[used:], v[used:] = float("inf"), NAN
    late_mask_kernel[(1,)](*Matrix(q).args, *Matrix(k).args, *Matrix(v).args, *c.args, used, capacity, T)
    c.expect(mm(mm(q, k[:used].T), v[:used]))


# ---- Layouts that a tensor map cannot describe ----


@triton.jit
def matmul_kernel(a, a_row, a_col, b, ldb, c, ldc, M, N, K, T: tl.constexpr):
    rm, rn, rk = span(tl.program_id(0), T), span(tl.program_id(1), T), tl.arange(0, BK)
    pa = a + rm[:, None] * a_row + rk[None, :] * a_col
    pb = tile(b, ldb, rk, rn)
    acc = tl.zeros((T, T), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(pa, mask=(rm[:, None] < M) & (rk[None, :] < K - k), other=0.0)
        y = tl.load(pb, mask=(rk[:, None] < K - k) & (rn[None, :] < N), other=0.0)
        acc = tl.dot(x, y, acc)
        pa += BK * a_col
        pb += BK * ldb
    tl.store(tile(c, ldc, rm, rn), acc.to(c.dtype.element_ty), mask=(rm[:, None] < M) & (rn[None, :] < N))


def check_layout(arena, T, M, K, a_row, a_col, skew=0):
    """Multiply an A that starts in the middle of `arena`, which is NaN wherever A is not."""
    origin = arena.numel() // 2 + skew
    where = origin + torch.arange(M)[:, None] * a_row + torch.arange(K) * a_col
    host = torch.full((arena.numel(),), NAN).half()
    host[where] = ints(M, K)
    arena.copy_(host)
    b, c = ints(K, T), output(M, T)
    matmul_kernel[(triton.cdiv(M, T), 1)](arena[origin:], a_row, a_col, *Matrix(b).args, *c.args, M, T, K, T)
    c.expect(mm(host[where], b))


LAYOUTS = {  # row stride, column stride, misalignment of the base; all in elements
    "broadcast_rows": (0, 1, 0),
    "broadcast_columns": (16, 0, 0),
    "reversed_rows": (-160, 1, 0),
    "reversed_columns": (160, -1, 0),
    "overlapping_rows": (16, 1, 0),
    "odd_pitch": (147, 1, 0),
    "misaligned_base": (160, 1, 3),
    "every_other_column": (320, 2, 0),
    "column_major": (1, 160, 0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@aims_at("roles", "raising")
def test_unusual_strides(T, layout, device):
    arena = torch.empty(1 << 18, dtype=torch.float16, device=device)
    check_layout(arena, T, T + 16, 144, *LAYOUTS[layout])


@aims_at("roles", "raising", "a later variant")
def test_relaunch_with_the_same_base_pointer(T, device):
    """All these launches share one specialization, so guards and tensor maps must be redone."""
    arena = torch.empty(1 << 18, dtype=torch.float16, device=device)
    for M, K, pitch in [
        (80, 144, 160),
        (144, 144, 160),
        (144, 80, 160),
        (144, 80, 96),
        (144, 80, 0),
        (144, 80, -96),
        (144, 0, 96),
        (80, 144, 160),
    ]:
        check_layout(arena, T, M, K, pitch, 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=["fp16", "fp32"])
@aims_at("roles", "raising", "a later variant")
def test_row_ends_inside_a_16_byte_chunk(T, dtype):
    """Base and pitch are aligned but the width is not; a TMA store writes whole chunks."""
    M, N, K = T + 7, T + 6, 131
    a, b, c = ints(M, K), ints(K, N), output(M, N, dtype)
    matmul_kernel[(2, 2)](*Matrix(a).args, 1, *Matrix(b).args, *c.args, M, N, K, T)
    c.expect(mm(a, b))


@triton.jit
def grouped_kernel(table, b, ldb, c, ldc, T: tl.constexpr):
    entry, r = table + 3 * tl.program_id(0), tl.arange(0, T)
    a = tl.load(entry).to(tl.pointer_type(tl.float16))
    acc = product(a, tl.load(entry + 1), r, b, ldb, r, tl.load(entry + 2).to(tl.int32))
    tl.store(tile(c, ldc, span(tl.program_id(0), T), r), acc)


@aims_at("roles", "raising", declines="a stride is not the same")
def test_pointers_loaded_from_memory(T):
    """The host never sees these bases and pitches, and only some of them are aligned."""
    groups = [ints(T, K) for K in (128, 64, 192)]
    placed = [Matrix(groups[0]), Matrix(groups[1], skew=1), Matrix(groups[2], ld=197)]
    table = indices([[m.view.data_ptr(), m.view.stride(0), m.view.shape[1]] for m in placed], torch.int64)
    b, c = ints(192, T), output(3 * T, T)
    grouped_kernel[(3,)](table, *Matrix(b).args, *c.args, T)
    c.expect(torch.cat([mm(a, b[: a.shape[1]]) for a in groups]))


# ---- Integer width ----


@triton.jit
def offset_rows_kernel(a, lda, b, ldb, c, ldc, first_row, K, T: tl.constexpr):
    r = tl.arange(0, T)
    tl.store(tile(c, ldc, r, r), product(a, lda, first_row + r, b, ldb, r, K))


@aims_at("roles", "raising", "a later variant")
def test_int32_offset_wraps_around(T):
    """(2**24 + 16) * 256 is row 16 in int32. As a tensor coordinate it is 8 GiB away."""
    K = 192
    a, b, c = ints(16 + T, K), ints(K, T), output(T, T)
    offset_rows_kernel[(1,)](*Matrix(a, ld=256).args, *Matrix(b).args, *c.args, 2**24 + 16, K, T)
    c.expect(mm(a[16:], b))


@triton.jit
def far_batch_kernel(a, batch_stride, b, ldb, c, ldc, K, T: tl.constexpr):
    batch, r = tl.program_id(0), tl.arange(0, T)
    acc = product(a + batch.to(tl.int64) * batch_stride, K, r, b, ldb, r, K)
    tl.store(tile(c, ldc, span(batch, T), r), acc)


@aims_at("roles", "raising")
def test_int64_offset_past_2_to_the_31(T, device):
    """The offset does not fit a 32-bit coordinate. Reserves 4 GiB and touches almost none of it."""
    K, stride = 128, 2**30 + 1024
    a, b, c = ints(3, T * K), ints(K, T), output(3 * T, T)
    arena = torch.empty(2 * stride + T * K, dtype=torch.float16, device=device)
    arena.as_strided((3, T * K), (stride, 1)).copy_(a)
    far_batch_kernel[(3,)](arena, stride, *Matrix(b).args, *c.args, K, T)
    c.expect(mm(a.view(3 * T, K), b))
