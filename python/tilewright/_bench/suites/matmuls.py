"""Matrix products, written the way people ordinarily write them in Triton."""

from collections.abc import Callable, Sequence

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright import _settings
from tilewright._bench.suites import blocks, hand_written
from tilewright._bench.workload import Config, Workload, randn, size_of

TILES = [
    dict(BM=128, BN=256, BK=64, num_warps=8, num_stages=3),
    dict(BM=128, BN=256, BK=64, num_warps=8, num_stages=4),
    dict(BM=128, BN=128, BK=64, num_warps=4, num_stages=3),
    dict(BM=128, BN=128, BK=64, num_warps=8, num_stages=5),
]
SHORT_TILES = [dict(BM=64, BN=bn, BK=bk, num_warps=4, num_stages=4) for bn, bk in ((64, 128), (128, 64))]
SKINNY_TILES = [dict(BM=16, BN=bn, BK=bk, num_warps=4, num_stages=4) for bn in (64, 128) for bk in (64, 128)]


@triton.jit
def tile_of(pid, M, N, BM: tl.constexpr, BN: tl.constexpr):
    """Walks the output in bands of 8 tile rows, for L2 reuse."""
    band_size = 8 * tl.cdiv(N, BN)
    top = pid // band_size * 8
    height = tl.minimum(tl.cdiv(M, BM) - top, 8)
    return top + pid % band_size % height, pid % band_size // height


@triton.jit
def matmul_kernel(
    a,
    b,
    c,
    M,
    N,
    K,
    a_row,
    a_col,
    b_row,
    b_col,
    c_row,
    c_col,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = i * BM + tl.arange(0, BM)
    cols = j * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a += (rows % M)[:, None] * a_row + depth[None, :] * a_col
    b += depth[:, None] * b_row + (cols % N)[None, :] * b_col
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        live = depth < K - step * BK
        acc = tl.dot(tl.load(a, live[None, :], 0.0), tl.load(b, live[:, None], 0.0), acc)
        a += BK * a_col
        b += BK * b_row
    tl.store(
        c + rows[:, None] * c_row + cols[None, :] * c_col, acc, (rows[:, None] < M) & (cols[None, :] < N)
    )


@triton.jit
def expert_matmul_kernel(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SMS: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    if SPECIALIZE:  # Triton 3.6 specializes warps on Hopper only with descriptors made in the kernel.
        a = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
        b = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN])
        c = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    tiles = tl.cdiv(M, BM) * tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), tiles, SMS, flatten=not SPECIALIZE, warp_specialize=SPECIALIZE):
        i, j = tile_of(tile, M, N, BM, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            acc = tl.dot(a.load([i * BM, step * BK]), b.load([step * BK, j * BN]), acc)
        c.store([i * BM, j * BN], acc.to(c.dtype))


@triton.jit
def linear_gelu_kernel(x, w, bias, y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = i * BM + tl.arange(0, BM)
    cols = j * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        ks = k0 + tl.arange(0, BK)
        xs = tl.load(x + rows[:, None] * K + ks[None, :], (rows[:, None] < M) & (ks[None, :] < K), 0.0)
        ws = tl.load(w + cols[:, None] * K + ks[None, :], (cols[:, None] < N) & (ks[None, :] < K), 0.0)
        acc += tl.dot(xs, tl.trans(ws))
    acc += tl.load(bias + cols, cols < N, 0.0)[None, :]
    acc *= tl.sigmoid(1.5957691216 * (acc + 0.044715 * acc * acc * acc))
    tl.store(y + rows[:, None] * N + cols[None, :], acc, (rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def batched_kernel(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    batch = tl.program_id(2).to(tl.int64)
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    lhs = blocks.make_block_ptr(a + batch * M * K, (M, K), (K, 1), (top, 0), (BM, BK), (1, 0))
    rhs = blocks.make_block_ptr(b + batch * K * N, (K, N), (N, 1), (0, left), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(
            blocks.load(lhs, boundary_check=(0, 1), padding_option="zero"),
            blocks.load(rhs, boundary_check=(0, 1), padding_option="zero"),
        )
        lhs, rhs = blocks.advance(lhs, (0, BK)), blocks.advance(rhs, (BK, 0))
    out = blocks.make_block_ptr(c + batch * M * N, (M, N), (N, 1), (top, left), (BM, BN), (1, 0))
    blocks.store(out, acc.to(c.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def block_scaled_kernel(x, x_scale, w, w_scale, y, M, N, K, BM: tl.constexpr, BN: tl.constexpr):
    """fp8 with one scale per 1x128 of x and per 128x128 of w."""
    i, j = tile_of(tl.program_id(0), M, N, BM, BN)
    rows = i * BM + tl.arange(0, BM)
    cols = j * BN + tl.arange(0, BN)
    groups = K // 128
    acc = tl.zeros((BM, BN), tl.float32)
    for g in range(groups):
        ks = g * 128 + tl.arange(0, 128)
        xs = tl.load(x + rows[:, None] * K + ks[None, :], rows[:, None] < M, 0.0)
        ws = tl.load(w + cols[None, :] * K + ks[:, None], cols[None, :] < N, 0.0)
        row_scale = tl.load(x_scale + rows * groups + g, rows < M, 0.0)
        acc += tl.dot(xs, ws) * (row_scale * tl.load(w_scale + j * BN // 128 * groups + g))[:, None]
    tl.store(y + rows[:, None] * N + cols[None, :], acc, (rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def routed_kernel(
    x, w, y, token_of, expert_of, tokens, slots, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Mixture of experts: each run of 128 slots gathers its rows and shares one expert."""
    i, j = tile_of(tl.program_id(0), slots, N, BM, BN)
    expert = tl.load(expert_of + i * BM // 128).to(tl.int64)
    if expert < 0:
        return
    token = tl.load(token_of + i * BM + tl.arange(0, BM)).to(tl.int64)
    real = (token < tokens)[:, None]
    cols = j * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    x += token[:, None] * K + depth[None, :]
    w += expert * N * K + cols[None, :] * K + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        acc += tl.dot(tl.load(x, real, 0.0), tl.load(w))
        x += BK
        w += BK
    tl.store(y + token[:, None] * N + cols[None, :], acc, real)


def tile_grid(M: int, N: int) -> Callable[[Config], tuple[int]]:
    return lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)


def _product(
    launch: Callable[..., object], tiles: Sequence[Config], a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> Workload:
    return Workload(
        launch,
        tiles,
        [c],
        lambda: [a.float() @ b.float()],
        vendor=lambda: a @ b,
        flops=2 * c.numel() * a.shape[-1],
        bytes=size_of(a, b, c),
        precision=a.dtype,
    )


def _by_pointers(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, tiles: Sequence[Config]) -> Workload:
    (M, K), N = a.shape, b.shape[1]

    def launch(**tile: int) -> object:
        return matmul_kernel[tile_grid(M, N)](a, b, c, M, N, K, *a.stride(), *b.stride(), *c.stride(), **tile)

    return _product(launch, tiles, a, b, c)


def _by_descriptors(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> Workload:
    (M, K), N = a.shape, b.shape[1]
    simulated = _settings.number("TILEWRIGHT_SIM_SMS", default=2, least=1)
    sms = torch.cuda.get_device_properties(0).multi_processor_count if a.is_cuda else simulated

    def launch(BM: int, BN: int, BK: int, **options: int) -> object:
        boxes = ((a, [BM, BK]), (b, [BK, BN]), (c, [BM, BN]))
        views = [t if options["SPECIALIZE"] else TensorDescriptor.from_tensor(t, box) for t, box in boxes]
        return expert_matmul_kernel[(sms,)](*views, M, N, K, BM, BN, BK, sms, **options)

    tiles = [
        dict(TILES[0], SPECIALIZE=False),
        dict(TILES[3], SPECIALIZE=False),
        dict(TILES[0], SPECIALIZE=True, num_warps=4),
        dict(TILES[3], SPECIALIZE=True, num_warps=4),
    ]
    return _product(launch, tiles, a, b, c)


def _operands(M: int, N: int, K: int, device: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    return randn(device, M, K), randn(device, K, N), randn(device, M, N)


def matmul(M: int, N: int, K: int, device: str, tiles: Sequence[Config] = TILES) -> Workload:
    a, b, c = _operands(M, N, K, device)
    workload = _by_pointers(a, b, c, tiles)
    workload.optimized = _by_descriptors(a, b, c)
    if hand_written.suits(a):
        workload.cuda = _product(hand_written.matmul(a, b, c), [{}], a, b, c)
    return workload


def skinny_matmul(M: int, N: int, K: int, device: str) -> Workload:
    return _by_pointers(*_operands(M, N, K, device), SKINNY_TILES)


def expert_matmul(M: int, N: int, K: int, device: str) -> Workload:
    return _by_descriptors(*_operands(M, N, K, device))


def linear(M: int, N: int, K: int, dtype: torch.dtype, device: str) -> Workload:
    """With the weights as torch.nn.Linear keeps them, and the tiles that suit this many rows."""
    x, weights, y = (randn(device, *shape, dtype=dtype) for shape in ((M, K), (N, K), (M, N)))
    tiles = SKINNY_TILES if M <= 32 else [*SHORT_TILES, TILES[0], TILES[3]] if M <= 1024 else TILES
    return _by_pointers(x, weights.T, y, tiles)


def linear_gelu(M: int, N: int, K: int, device: str) -> Workload:
    x, w, bias, y = randn(device, M, K), randn(device, N, K) / K**0.5, randn(device, N), randn(device, M, N)
    return Workload(
        lambda **tile: linear_gelu_kernel[tile_grid(M, N)](x, w, bias, y, M, N, K, **tile),
        TILES,
        [y],
        lambda: [torch.nn.functional.gelu(x.float() @ w.float().T + bias, approximate="tanh")],
        vendor=lambda: torch._addmm_activation(bias, x, w.T, use_gelu=True),
        flops=2 * M * N * K,
        bytes=size_of(x, w, bias, y),
    )


def batched_matmul(B: int, M: int, N: int, K: int, device: str) -> Workload:
    a, b, c = (randn(device, B, *shape) for shape in ((M, K), (K, N), (M, N)))

    def launch(**tile: int) -> object:
        grid = (triton.cdiv(M, tile["BM"]), triton.cdiv(N, tile["BN"]), B)
        return batched_kernel[grid](a, b, c, M, N, K, **tile)

    return _product(launch, TILES, a, b, c)


def block_scaled_fp8(M: int, N: int, K: int, device: str) -> Workload:
    x, w = (randn(device, rows, K).to(torch.float8_e4m3fn) for rows in (M, N))
    x_scale, w_scale = (torch.rand(rows, K // 128, device=device) + 0.5 for rows in (M, N // 128))
    y = randn(device, M, N)
    x_scale_by_column = x_scale.T.contiguous().T

    def expected() -> list[torch.Tensor]:
        w_full = w_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return [(x.float() * x_scale.repeat_interleave(128, 1)) @ (w.float() * w_full).T]

    def vendor() -> torch.Tensor:
        return torch._scaled_mm(x, w.T, x_scale_by_column, w_scale.T, out_dtype=torch.bfloat16)

    tiles = [dict(BM=bm, BN=128, num_warps=bm // 16, num_stages=s) for bm in (64, 128) for s in (3, 4)]
    return Workload(
        lambda **tile: block_scaled_kernel[tile_grid(M, N)](x, x_scale, w, w_scale, y, M, N, K, **tile),
        tiles,
        [y],
        expected,
        vendor=vendor if x.is_cuda else None,
        flops=2 * M * N * K,
        bytes=size_of(x, x_scale, w, w_scale, y),
        precision=x.dtype,
    )


def routed_matmul(tokens: int, experts: int, N: int, K: int, device: str) -> Workload:
    x, w, y = randn(device, tokens, K), randn(device, experts, N, K), randn(device, tokens, N)
    choice = torch.randint(experts, (tokens,), device=device)
    members = [(choice == e).nonzero()[:, 0] for e in range(experts)]
    runs = [torch.nn.functional.pad(m, (0, -len(m) % 128), value=tokens) for m in members]
    token_of = torch.cat([*runs, choice.new_full((128,), tokens)]).int()
    owners = [e for e, run in enumerate(runs) for _ in range(len(run) // 128)]
    expert_of = torch.tensor([*owners, -1], dtype=torch.int32, device=device)
    slots = len(token_of)

    def expected() -> list[torch.Tensor]:
        out = torch.empty(tokens, N, device=device)
        for e, rows in enumerate(members):
            out[rows] = x[rows].float() @ w[e].float().T
        return [out]

    # The vendor figure is a dense product of the same size.
    return Workload(
        lambda **tile: routed_kernel[tile_grid(slots, N)](
            x, w, y, token_of, expert_of, tokens, slots, N, K, **tile
        ),
        TILES,
        [y],
        expected,
        vendor=lambda: x @ w[0].T,
        flops=2 * tokens * N * K,
        bytes=size_of(x, w, y),
        ceiling=True,
    )
