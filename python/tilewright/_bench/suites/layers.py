"""Layers whose dots are fed in other ways: from packed weights, from a running state, from an image."""

import itertools

import torch
import triton
import triton.language as tl

from tilewright._bench.suites import blocks
from tilewright._bench.workload import Workload, device_copy, randn, size_of


@triton.jit
def int4_matmul_kernel(
    a_ptr,
    qweight_ptr,
    scales_ptr,
    qzeros_ptr,
    c_ptr,
    M,
    N,
    K,
    stride_am,
    stride_wk,
    stride_scales,
    stride_zeros,
    stride_cm,
    GROUP_SIZE: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """An int32 holds eight weights along K, or eight zero points along N. GROUP_SIZE rows share a scale."""
    offs_m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    offs_k = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + offs_m[:, None] * stride_am + offs_k[None, :]
    w_ptrs = qweight_ptr + (offs_k[:, None] // 8) * stride_wk + offs_n[None, :]
    weight_shifts = (offs_k % 8) * 4
    zero_shifts = (offs_n % 8) * 4

    accumulator = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        a = tl.load(a_ptrs, mask=offs_m[:, None] < M, other=0.0)
        packed = tl.load(w_ptrs)
        group = k * BLOCK_K // GROUP_SIZE
        scales = tl.load(scales_ptr + group * stride_scales + offs_n)
        zeros = (tl.load(qzeros_ptr + group * stride_zeros + offs_n // 8) >> zero_shifts) & 0xF
        levels = (packed >> weight_shifts[:, None]) & 0xF
        accumulator += tl.dot(a, (levels - zeros[None, :]).to(a.dtype) * scales[None, :])
        a_ptrs += BLOCK_K
        w_ptrs += (BLOCK_K // 8) * stride_wk
    c_ptrs = c_ptr + offs_m[:, None] * stride_cm + offs_n[None, :]
    tl.store(c_ptrs, accumulator.to(tl.float16), mask=(offs_m[:, None] < M) & (offs_n[None, :] < N))


@triton.jit(do_not_specialize=["T"])
def linear_attention_kernel(
    q, k, v, g, o, ht, scale, T, H: tl.constexpr, D: tl.constexpr, BT: tl.constexpr, BV: tl.constexpr
):
    """The state `b_h` sums the outer products of keys and values, and decays by exp(g) at each token."""
    i_v, i_bh = tl.program_id(0), tl.program_id(1).to(tl.int64)
    first = i_bh // H * T * H + i_bh % H
    o_t = tl.arange(0, BT)
    m_causal = o_t[:, None] >= o_t[None, :]

    b_h = tl.zeros([D, BV], dtype=tl.float32)
    for i_t in range(tl.cdiv(T, BT)):
        p_q = blocks.make_block_ptr(q + first * D, (T, D), (H * D, 1), (i_t * BT, 0), (BT, D), (1, 0))
        p_k = blocks.make_block_ptr(k + first * D, (D, T), (1, H * D), (0, i_t * BT), (D, BT), (0, 1))
        p_v = blocks.make_block_ptr(v + first * D, (T, D), (H * D, 1), (i_t * BT, i_v * BV), (BT, BV), (1, 0))
        p_o = blocks.make_block_ptr(o + first * D, (T, D), (H * D, 1), (i_t * BT, i_v * BV), (BT, BV), (1, 0))
        b_q = blocks.load(p_q, boundary_check=(0, 1), padding_option="zero")
        b_k = blocks.load(p_k, boundary_check=(0, 1), padding_option="zero")
        b_v = blocks.load(p_v, boundary_check=(0, 1), padding_option="zero")
        b_g = tl.load(g + first + (i_t * BT + o_t) * H, mask=i_t * BT + o_t < T, other=0.0)
        b_total = tl.sum(b_g, 0)
        b_g = tl.cumsum(b_g, 0)

        b_s = tl.where(m_causal, tl.dot(b_q, b_k) * tl.exp(b_g[:, None] - b_g[None, :]), 0)
        b_o = tl.dot(b_q, b_h.to(b_q.dtype)) * tl.exp(b_g)[:, None] + tl.dot(b_s.to(b_v.dtype), b_v)
        blocks.store(p_o, (b_o * scale).to(o.dtype.element_ty), boundary_check=(0, 1))
        b_h *= tl.exp(b_total)
        b_h += tl.dot(b_k, (b_v * tl.exp(b_total - b_g)[:, None]).to(b_v.dtype))

    p_ht = blocks.make_block_ptr(ht + i_bh * D * D, (D, D), (D, 1), (0, i_v * BV), (D, BV), (1, 0))
    blocks.store(p_ht, b_h, boundary_check=(0, 1))


@triton.jit
def conv2d_kernel(
    image,
    filters,
    result,
    batch,
    height,
    width,
    in_channels,
    out_height,
    out_width,
    out_channels,
    KERNEL: tl.constexpr,
    STRIDE: tl.constexpr,
    PADDING: tl.constexpr,
    BLOCK_PIXELS: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_IN: tl.constexpr,
):
    """Channels last. One product: its rows are output pixels, and its depth is taps times input channels."""
    pixel = tl.program_id(0) * BLOCK_PIXELS + tl.arange(0, BLOCK_PIXELS)
    out_c = tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    n = pixel // (out_height * out_width)
    out_y = pixel // out_width % out_height
    out_x = pixel % out_width

    channel_blocks = tl.cdiv(in_channels, BLOCK_IN)
    total = tl.zeros((BLOCK_PIXELS, BLOCK_OUT), dtype=tl.float32)
    for step in range(KERNEL * KERNEL * channel_blocks):
        tap = step // channel_blocks
        in_c = step % channel_blocks * BLOCK_IN + tl.arange(0, BLOCK_IN)
        y = out_y * STRIDE - PADDING + tap // KERNEL
        x = out_x * STRIDE - PADDING + tap % KERNEL
        inside = (n < batch) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        patch = tl.load(
            image + (((n * height + y) * width + x) * in_channels)[:, None] + in_c[None, :],
            mask=inside[:, None] & (in_c < in_channels)[None, :],
            other=0.0,
        )
        weights = tl.load(
            filters + ((out_c * KERNEL * KERNEL + tap) * in_channels)[None, :] + in_c[:, None],
            mask=(in_c < in_channels)[:, None] & (out_c < out_channels)[None, :],
            other=0.0,
        )
        total += tl.dot(patch, weights)
    tl.store(
        result + pixel[:, None] * out_channels + out_c[None, :],
        total,
        mask=(n < batch)[:, None] & (out_c < out_channels)[None, :],
    )


def int4_matmul(M: int, N: int, K: int, device: str) -> Workload:
    group = 128
    a, c = randn(device, M, K).half(), randn(device, M, N).half()
    qweight, qzeros = (
        torch.randint(-(2**31), 2**31, shape, device=device).int()
        for shape in ((K // 8, N), (K // group, N // 8))
    )
    scales = (torch.rand(K // group, N, device=device) * 0.02 + 0.01).half()
    strides = [t.stride(0) for t in (a, qweight, scales, qzeros, c)]

    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=device)
    levels = ((qweight[:, None, :] >> shifts[:, None]) & 15).view(K // group, group, N)
    zeros = ((qzeros[:, :, None] >> shifts) & 15).view(K // group, 1, N)
    unpacked = ((levels - zeros).half() * scales[:, None, :]).view(K, N)

    def launch(**tile: int) -> object:
        grid = (triton.cdiv(M, tile["BLOCK_M"]), N // tile["BLOCK_N"])
        return int4_matmul_kernel[grid](a, qweight, scales, qzeros, c, M, N, K, *strides, group, **tile)

    tiles = [
        dict(BLOCK_M=128, BLOCK_N=128, BLOCK_K=32, num_warps=4, num_stages=4),
        dict(BLOCK_M=128, BLOCK_N=128, BLOCK_K=64, num_warps=8, num_stages=3),
        dict(BLOCK_M=256, BLOCK_N=128, BLOCK_K=64, num_warps=8, num_stages=3),
    ]
    # The vendor figure is cuBLAS on weights unpacked beforehand.
    return Workload(
        launch,
        tiles,
        [c],
        lambda: [a.float() @ unpacked.float()],
        vendor=lambda: a @ unpacked,
        flops=2 * M * N * K,
        bytes=size_of(a, qweight, scales, qzeros, c),
        ceiling=True,
        precision=a.dtype,
    )


def linear_attention(B: int, T: int, H: int, D: int, device: str) -> Workload:
    q, k, v, out = (randn(device, B, T, H, D) for _ in range(4))
    gates = torch.nn.functional.logsigmoid(torch.randn(B, T, H, device=device)) / 32
    state = torch.empty(B, H, D, D, device=device)

    def expected() -> list[torch.Tensor]:
        """By the quadratic definition, with no chunks."""
        want, want_state = torch.empty(B, T, H, D, device=device), torch.empty_like(state)
        for b, h in itertools.product(range(B), range(H)):
            queries, keys, values = (t[b, :, h].float() for t in (q, k, v))
            elapsed = gates[b, :, h].cumsum(0)
            decay = (elapsed[:, None] - elapsed[None, :]).exp().tril()
            want[b, :, h] = (queries @ keys.T * decay) @ values * D**-0.5
            want_state[b, h] = (keys.T * decay[-1]) @ values
        return [want, want_state]

    moved = size_of(q, k, v, gates, out, state)
    return Workload(
        lambda **tile: linear_attention_kernel[(D // tile["BV"], B * H)](
            q, k, v, gates, out, state, D**-0.5, T, H, D, **tile
        ),
        [
            dict(BT=64, BV=64, num_warps=4, num_stages=2),
            dict(BT=64, BV=64, num_warps=4, num_stages=3),
            dict(BT=64, BV=128, num_warps=8, num_stages=3),
        ],
        [out, state],
        expected,
        vendor=device_copy(device, moved),
        bytes=moved,
        ceiling=True,
    )


def conv2d(batch: int, side: int, in_channels: int, out_channels: int, stride: int, device: str) -> Workload:
    kernel, padding = 3, 1
    out_side = (side + 2 * padding - kernel) // stride + 1
    image = randn(device, batch, side, side, in_channels)
    filters = randn(device, out_channels, kernel, kernel, in_channels)
    result = randn(device, batch, out_side, out_side, out_channels)
    sizes = (batch, side, side, in_channels, out_side, out_side, out_channels, kernel, stride, padding)
    pixels = batch * out_side**2
    x, w = image.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2)

    def launch(**tile: int) -> object:
        grid = (triton.cdiv(pixels, tile["BLOCK_PIXELS"]), triton.cdiv(out_channels, tile["BLOCK_OUT"]))
        return conv2d_kernel[grid](image, filters, result, *sizes, **tile)

    return Workload(
        launch,
        [
            dict(BLOCK_PIXELS=128, BLOCK_OUT=128, BLOCK_IN=64, num_warps=4, num_stages=3),
            dict(BLOCK_PIXELS=128, BLOCK_OUT=256, BLOCK_IN=64, num_warps=8, num_stages=4),
            dict(BLOCK_PIXELS=256, BLOCK_OUT=128, BLOCK_IN=32, num_warps=8, num_stages=4),
        ],
        [result],
        lambda: [torch.conv2d(x.float(), w.float(), None, stride, padding).permute(0, 2, 3, 1)],
        vendor=lambda: torch.conv2d(x, w, None, stride, padding).permute(0, 2, 3, 1),
        flops=2 * pixels * filters.numel(),
        bytes=size_of(image, filters, result),
    )
