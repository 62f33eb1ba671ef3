"""Attention as inference servers write it: grouped heads, packed sequences and a paged cache."""

import itertools
from collections.abc import Callable

import torch
import triton
import triton.language as tl

from tilewright._bench.suites import blocks
from tilewright._bench.suites.attention import LOG2_E, cudnn
from tilewright._bench.workload import Workload, device_copy, randn, size_of


@triton.jit
def tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def windowed_kernel(
    Q,
    K,
    V,
    Out,
    stride_qb,
    stride_qs,
    stride_qh,
    stride_kb,
    stride_ks,
    stride_kh,
    seq_len,
    sm_scale,
    soft_cap,
    window,
    NUM_HEADS: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    """Tensors are [batch, position, head, feature]. A query sees the last `window` keys, its own included."""
    start_m = tl.program_id(0) * BLOCK_M
    batch = tl.program_id(1) // NUM_HEADS
    head = tl.program_id(1) % NUM_HEADS
    offs_m = start_m + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, HEAD_DIM)

    q_offs = batch * stride_qb + head * stride_qh + offs_m[:, None] * stride_qs + offs_d[None, :]
    kv_base = batch * stride_kb + (head // GROUP_SIZE) * stride_kh
    k_ptrs = K + kv_base + offs_n[None, :] * stride_ks + offs_d[:, None]
    v_ptrs = V + kv_base + offs_n[:, None] * stride_ks + offs_d[None, :]
    q = tl.load(Q + q_offs, mask=offs_m[:, None] < seq_len, other=0.0)

    m_i = tl.zeros([BLOCK_M], dtype=tl.float32) - float("inf")
    l_i = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, HEAD_DIM], dtype=tl.float32)
    lo = tl.maximum(start_m - window + 1, 0) // BLOCK_N * BLOCK_N
    hi = tl.minimum(start_m + BLOCK_M, seq_len)
    for start_n in range(lo, hi, BLOCK_N):
        start_n = tl.multiple_of(start_n, BLOCK_N)
        key_pos = start_n + offs_n
        k = tl.load(k_ptrs + start_n * stride_ks, mask=key_pos[None, :] < seq_len, other=0.0)
        qk = tl.dot(q, k) * sm_scale
        qk = soft_cap * tanh(qk / soft_cap)
        distance = offs_m[:, None] - key_pos[None, :]
        qk += tl.where((distance >= 0) & (distance < window), 0, float("-inf"))

        m_new = tl.maximum(m_i, tl.max(qk, axis=1))
        m_safe = tl.where(m_new == float("-inf"), 0.0, m_new)  # The window may hide a whole row of this tile.
        p = tl.exp(qk - m_safe[:, None])
        alpha = tl.exp(m_i - m_safe)
        l_i = alpha * l_i + tl.sum(p, axis=1)
        v = tl.load(v_ptrs + start_n * stride_ks, mask=key_pos[:, None] < seq_len, other=0.0)
        acc = acc * alpha[:, None] + tl.dot(p.to(v.dtype), v)
        m_i = m_new
    acc = acc * (1.0 / l_i)[:, None]
    tl.store(Out + q_offs, acc.to(Out.dtype.element_ty), mask=offs_m[:, None] < seq_len)


@triton.jit
def varlen_kernel(
    q, k, v, o, cu_seqlens, scale, H: tl.constexpr, D: tl.constexpr, BT: tl.constexpr, BS: tl.constexpr
):
    """Causal attention within sequences packed end to end as [token, head, feature]."""
    i_t, i_h, i_n = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    bos, eos = tl.load(cu_seqlens + i_n), tl.load(cu_seqlens + i_n + 1)
    T = eos - bos
    if i_t * BT >= T:
        return
    first = (bos.to(tl.int64) * H + i_h) * D

    p_q = blocks.make_block_ptr(q + first, (T, D), (H * D, 1), (i_t * BT, 0), (BT, D), (1, 0))
    b_q = blocks.load(p_q, boundary_check=(0,), padding_option="zero")
    b_o = tl.zeros([BT, D], dtype=tl.float32)
    b_max = tl.full([BT], float("-inf"), dtype=tl.float32)
    b_sum = tl.zeros([BT], dtype=tl.float32)
    o_q = i_t * BT + tl.arange(0, BT)
    for i_s in range(0, min((i_t + 1) * BT, T), BS):
        p_k = blocks.make_block_ptr(k + first, (D, T), (1, H * D), (0, i_s), (D, BS), (0, 1))
        p_v = blocks.make_block_ptr(v + first, (T, D), (H * D, 1), (i_s, 0), (BS, D), (1, 0))
        b_k = blocks.load(p_k, boundary_check=(1,), padding_option="zero")
        b_v = blocks.load(p_v, boundary_check=(0,), padding_option="zero")
        b_s = tl.dot(b_q, b_k) * scale
        if i_s + BS > i_t * BT:
            b_s = tl.where(o_q[:, None] >= (i_s + tl.arange(0, BS))[None, :], b_s, float("-inf"))
        b_max, b_old = tl.maximum(b_max, tl.max(b_s, 1)), b_max
        b_r = tl.exp2(b_old - b_max)
        b_p = tl.exp2(b_s - b_max[:, None])
        b_sum = b_sum * b_r + tl.sum(b_p, 1)
        b_o = b_o * b_r[:, None] + tl.dot(b_p.to(b_v.dtype), b_v)

    p_o = blocks.make_block_ptr(o + first, (T, D), (H * D, 1), (i_t * BT, 0), (BT, D), (1, 0))
    blocks.store(p_o, (b_o / b_sum[:, None]).to(o.dtype.element_ty), boundary_check=(0,))


@triton.jit
def paged_decode_kernel(
    out_ptr,
    query_ptr,
    key_cache_ptr,
    value_cache_ptr,
    page_table_ptr,
    context_lens_ptr,
    scale,
    page_table_stride: tl.int64,
    query_stride_seq: tl.int64,
    query_stride_head: tl.int64,
    cache_stride_page: tl.int64,
    cache_stride_slot: tl.int64,
    cache_stride_head: tl.int64,
    QUERIES_PER_KV: tl.constexpr,
    QUERIES_PADDED: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
    TILE_SIZE: tl.constexpr,
):
    """One new token a sequence. The query heads that share a key head form the rows of the tile."""
    seq_idx = tl.program_id(0)
    kv_head_idx = tl.program_id(1)
    member = tl.arange(0, QUERIES_PADDED)
    dims = tl.arange(0, HEAD_SIZE)
    head_mask = member < QUERIES_PER_KV
    query_heads = kv_head_idx * QUERIES_PER_KV + member
    query_offset = seq_idx * query_stride_seq + query_heads[:, None] * query_stride_head + dims[None, :]
    query = tl.load(query_ptr + query_offset, mask=head_mask[:, None], other=0.0)
    context_len = tl.load(context_lens_ptr + seq_idx)

    running_max = tl.full([QUERIES_PADDED], float("-inf"), dtype=tl.float32)
    running_sum = tl.full([QUERIES_PADDED], 1.0, dtype=tl.float32)
    acc = tl.zeros([QUERIES_PADDED, HEAD_SIZE], dtype=tl.float32)
    for tile in range(tl.cdiv(context_len, TILE_SIZE)):
        position = tile * TILE_SIZE + tl.arange(0, TILE_SIZE)
        in_context = position < context_len
        page = tl.load(
            page_table_ptr + seq_idx * page_table_stride + position // PAGE_SIZE, mask=in_context, other=0
        ).to(tl.int64)
        slot = page * cache_stride_page + (position % PAGE_SIZE) * cache_stride_slot
        slot += kv_head_idx * cache_stride_head
        keys = tl.load(key_cache_ptr + slot[None, :] + dims[:, None], mask=in_context[None, :], other=0.0)
        values = tl.load(value_cache_ptr + slot[:, None] + dims[None, :], mask=in_context[:, None], other=0.0)

        scores = tl.where(in_context[None, :], scale * tl.dot(query, keys), float("-inf"))
        tile_max = tl.maximum(running_max, tl.max(scores, axis=1))
        probs = tl.exp(scores - tile_max[:, None])
        correction = tl.exp(running_max - tile_max)
        running_sum = running_sum * correction + tl.sum(probs, axis=1)
        running_max = tile_max
        acc *= correction[:, None]
        acc += tl.dot(probs.to(values.dtype), values)
    tl.store(out_ptr + query_offset, acc / running_sum[:, None], mask=head_mask[:, None])


def plain_cudnn(
    device: str, batch: int, heads: int, queries: int, keys: int, D: int, causal: bool
) -> Callable[[], object]:
    q, k, v = (randn(device, batch, heads, length, D) for length in (queries, keys, keys))
    return lambda: cudnn(q, k, v, causal)


def windowed(B: int, H: int, kv_heads: int, S: int, D: int, window: int, device: str) -> Workload:
    q, out = 4 * randn(device, B, S, H, D), randn(device, B, S, H, D)  # Large enough to feel the cap.
    k, v = (randn(device, B, S, kv_heads, D) for _ in range(2))
    group, cap = H // kv_heads, 30.0
    scalars = (*q.stride()[:3], *k.stride()[:3], S, D**-0.5, cap, window, H, group, D)

    def expected() -> list[torch.Tensor]:
        visible = torch.ones(S, S, dtype=torch.bool, device=device).tril().triu(1 - window)
        want = torch.empty(B, S, H, D, device=device)
        for b, h in itertools.product(range(B), range(H)):
            scores = q[b, :, h].float() @ k[b, :, h // group].float().T * D**-0.5
            capped = (cap * torch.tanh(scores / cap)).where(visible, float("-inf"))
            want[b, :, h] = capped.softmax(1) @ v[b, :, h // group].float()
        return [want]

    pairs = sum(min(i + 1, window) for i in range(S))
    # The vendor figure is cuDNN on as many scores, with no mask and no cap.
    return Workload(
        lambda **tile: windowed_kernel[(triton.cdiv(S, tile["BLOCK_M"]), B * H)](
            q, k, v, out, *scalars, **tile
        ),
        [
            dict(BLOCK_M=128, BLOCK_N=64, num_warps=8, num_stages=3),
            dict(BLOCK_M=128, BLOCK_N=128, num_warps=8, num_stages=3),
            dict(BLOCK_M=64, BLOCK_N=64, num_warps=4, num_stages=3),
        ],
        [out],
        expected,
        vendor=plain_cudnn(device, B, H, S, pairs // S, D, False),
        flops=4 * B * H * pairs * D,
        bytes=size_of(q, k, v, out),
        ceiling=True,
    )


def spread(count: int, shortest: int, longest: int) -> list[int]:
    """Lengths that cover a range evenly, in no order, and the same on every machine."""
    return [shortest + int(i * 0.6180339887 % 1 * (longest - shortest)) for i in range(count)]


def varlen(sequences: int, shortest: int, longest: int, H: int, D: int, device: str) -> Workload:
    lengths = spread(sequences, shortest, longest)
    cu_seqlens = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)
    q, k, v, out = (randn(device, sum(lengths), H, D).half() for _ in range(4))

    def expected() -> list[torch.Tensor]:
        by_sequence = (t.float().transpose(0, 1)[None].split(lengths, 2) for t in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        parts = [attend(*qkv, is_causal=True) for qkv in zip(*by_sequence, strict=True)]
        return [torch.cat(parts, 2)[0].transpose(0, 1)]

    squares = sum(length**2 for length in lengths)
    typical = round((squares / sequences) ** 0.5 / 16) * 16
    # The vendor figure is cuDNN on as many scores, in sequences of one length.
    return Workload(
        lambda **tile: varlen_kernel[(triton.cdiv(max(lengths), tile["BT"]), H, sequences)](
            q, k, v, out, cu_seqlens, D**-0.5 * LOG2_E, H, D, **tile
        ),
        [
            dict(BT=128, BS=64, num_warps=8, num_stages=3),
            dict(BT=128, BS=128, num_warps=8, num_stages=3),
            dict(BT=64, BS=64, num_warps=4, num_stages=3),
        ],
        [out],
        expected,
        vendor=plain_cudnn(device, sequences, H, typical, typical, D, True),
        flops=2 * H * squares * D,
        bytes=size_of(q, k, v, out),
        ceiling=True,
        precision=q.dtype,
    )


def paged_decode(
    sequences: int, shortest: int, longest: int, H: int, kv_heads: int, D: int, device: str
) -> Workload:
    lengths, page_size, group = spread(sequences, shortest, longest), 16, H // kv_heads
    table_width = triton.cdiv(longest, page_size)
    table = torch.randperm(sequences * table_width, device=device).int().view(sequences, table_width)
    context_lens = torch.tensor(lengths, dtype=torch.int32, device=device)
    keys, values = (randn(device, table.numel(), page_size, kv_heads, D) for _ in range(2))
    q, out = (randn(device, sequences, H, D) for _ in range(2))
    scalars = (D**-0.5, table.stride(0), *q.stride()[:2], *keys.stride()[:3], group, 16, D, page_size)

    def attend(query: torch.Tensor, pages: torch.Tensor, length: int) -> torch.Tensor:
        k, v = (cache[pages].flatten(0, 1)[:length].float().transpose(0, 1) for cache in (keys, values))
        scores = query.float().view(kv_heads, group, D) @ k.mT * D**-0.5
        return (scores.softmax(2) @ v).view(H, D)

    moved = 2 * sum(lengths) * keys[0, 0].nbytes + q.nbytes + out.nbytes
    return Workload(
        lambda **tile: paged_decode_kernel[(sequences, kv_heads)](
            out, q, keys, values, table, context_lens, *scalars, **tile
        ),
        [
            dict(TILE_SIZE=32, num_warps=4, num_stages=3),
            dict(TILE_SIZE=64, num_warps=4, num_stages=3),
            dict(TILE_SIZE=128, num_warps=4, num_stages=2),
        ],
        [out],
        lambda: [torch.stack([attend(*each) for each in zip(q, table.long(), lengths, strict=True)])],
        vendor=device_copy(device, moved),
        bytes=moved,
        ceiling=True,
    )
