"""A value has one set of bits: in each of its copies, and in each variant of its kernel."""

import re

import pytest
import torch
import triton
import triton.language as tl
from products import assert_exact, remarks

import tilewright


@triton.jit
def choose_kernel(logits, noise, chosen, sharpness, spread, n, BLOCK: tl.constexpr):
    r = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + r
    scaled = tl.load(logits + at, r < n, 0.0) * sharpness
    score = scaled + tl.load(noise + at, r < n, 0.0) * spread
    tl.store(chosen + at, tl.where(score == tl.max(score), scaled, 0.0), r < n)


def test_some_score_of_a_chunked_row_equals_its_maximum(device):
    logits, noise = 1 + torch.rand(32, 1001, device=device), torch.rand(32, 1001, device=device)
    chosen = torch.zeros_like(logits)
    choose_kernel[(32,)](logits, noise, chosen, 0.7, 0.3, 1001, 1024, tw_chunk=True)
    assert (chosen != 0).any(1).all()


@triton.jit
def rescale_kernel(x, y, n, zero, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, columns < n, 0.0)
    tl.store(y + at, row / tl.max(row) + zero, columns < n)


def test_ptxas_fuses_no_division_with_the_sum_after_it():
    with tilewright.backend("native"):
        kernel = rescale_kernel.warmup(torch.float32, torch.float32, 50257, 0.5, 65536, grid=(8,))
    assert set(re.findall("FFMA|FADD", kernel.asm["sass"])) == {"FADD"}


@triton.jit
def normalize_kernel(x, y, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)[None, :]
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * n + columns
    rows = tl.load(x + at, columns < n, 0.0)
    total = tl.sum(rows, 1) + tl.sum(rows * rows, 1)
    tl.store(y + at, rows / total[:, None], columns < n)


@pytest.mark.parametrize(("rows", "n", "block"), [(1, 30001, 32768), (4, 8192, 8192)])
def test_rows_that_cannot_be_loaded_again_are_summed_as_their_chunks_are(device, launches, rows, n, block):
    x = torch.randn(8, n, device=device)
    apart, in_place = torch.empty_like(x), x.clone()
    kernel = normalize_kernel[(8 // rows,)](x, apart, n, rows, block)
    normalize_kernel[(8 // rows,)](in_place, in_place, n, rows, block)
    assert any("in chunks of" in text for text in remarks(kernel, "tile"))
    assert len({launch["variant"] for launch in launches()}) == 2
    assert_exact(in_place, apart)


@triton.jit
def wrapped_sums_kernel(x, out, n, shift):
    columns = (tl.arange(0, 1024) + shift) % n
    row = tl.load(x + tl.program_id(0) * 4096 + 2048 + columns)
    tl.store(out + tl.program_id(0) * 1025 + 1024, tl.sum(row * row))
    tl.store(out + tl.program_id(0) * 1025 + tl.arange(0, 1024), tl.cumsum(row))


def test_a_variant_without_vectors_sums_in_the_same_order(device, launches):
    """With a negative shift the remainders may jump, so each element is loaded alone."""
    x = torch.randn(8, 2048, device=device).repeat(1, 2)
    outs = torch.zeros(2, 8, 1025, device=device)
    for out, shift in zip(outs, (512, 512 - 2048), strict=True):
        wrapped_sums_kernel[(8,)](x, out, 2048, shift)
    assert len({launch["variant"] for launch in launches()}) == 2
    assert_exact(outs[1], outs[0])


@triton.jit
def row_sums_kernel(a, b, out, T):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    for t in tl.range(T, warp_specialize=True):
        scores = tl.dot(
            tl.load(a + t * 4096 + rows * 64 + columns), tl.load(b + t * 4096 + rows * 64 + columns)
        )
        tl.store(out + t * 64 + tl.arange(0, 64), tl.sum(scores, 0))


def test_a_variant_without_roles_sums_in_the_same_order(device, launches):
    a, b = torch.randn(2, 3, 4096, device=device).half()
    apart, in_place = torch.zeros(192, device=device), a[0].view(torch.float32)[:192]
    kernel = row_sums_kernel[(1,)](a, b, apart, 3, num_warps=2)
    row_sums_kernel[(1,)](a, b, in_place, 3, num_warps=2)
    assert "producer" in kernel.metadata.tw_schedule
    assert len({launch["variant"] for launch in launches()}) == 2
    assert_exact(in_place, apart)
