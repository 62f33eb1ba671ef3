"""Combiners of reductions and scans that hold asserts, or that take pointers or fp8."""

import pytest
import torch
import triton
import triton.language as tl

import tilewright


@triton.jit
def checked_product(a, b):
    tl.device_assert(a != 0, "the left is zero")
    if b < 0:
        tl.device_assert(b == -1, "the right is too negative")
    return a * b


@triton.jit
def checked_kernel(out, x, SCANS: tl.constexpr):
    r = tl.arange(0, 8)
    if SCANS:
        tl.store(out + r, tl.associative_scan(tl.load(x + r), 0, checked_product))
    else:
        tl.store(out + 7, tl.reduce(tl.load(x + r), 0, checked_product))


def run_checked(device, x, scans):
    out = torch.zeros(8, device=device)
    checked_kernel[(1,)](out, torch.tensor(x, device=device), scans, debug=True)
    return out.tolist()


@pytest.mark.parametrize("scans", [False, True])
def test_asserts_that_hold(device, scans):
    """No made-up identity reaches them, and neither does a side of the branch that is not taken."""
    wanted = [2, 2, 6, 6, 6, 12, 12, 24] if scans else [0] * 7 + [24]
    assert run_checked(device, [2.0, 1, 3, 1, 1, 2, 1, 2], scans) == wanted


@pytest.mark.parametrize("backend", ["cpu", "tileir"], indirect=True)
@pytest.mark.parametrize("scans", [False, True])
def test_an_assert_that_fails_gives_its_own_message(device, scans):
    if device == "cuda":
        pytest.skip("a failed assert ends the process's use of the GPU")
    for x, message in (([0.0] + [1] * 7, "left is zero"), ([1.0] * 7 + [-2], "right is too negative")):
        with pytest.raises(tilewright.Error, match=rf"test_combiners.py:\d+: .*{message}"):
            run_checked(device, x, scans)


@triton.jit
def greater(key, pointer, other_key, other_pointer):
    wins = other_key.to(tl.float32) > key.to(tl.float32)
    return tl.where(wins, other_key, key), tl.where(wins, other_pointer, pointer)


@triton.jit
def best_kernel(keys, payloads, best_keys, best_payloads):
    r = tl.arange(0, 32)
    pairs = (tl.load(keys + r), payloads + r)
    key, pointer = tl.associative_scan(pairs, 0, greater)
    tl.store(best_keys + r, key)
    tl.store(best_payloads + r, tl.load(pointer))
    key, pointer = tl.reduce(pairs, 0, greater)
    tl.store(best_keys + 32, key)
    tl.store(best_payloads + 32, tl.load(pointer))


def test_pointers_and_fp8(device):
    keys = torch.randperm(32, generator=torch.Generator().manual_seed(1)) - 16.0
    payloads = torch.arange(32) * 10
    best_keys = torch.zeros(33, device=device).to(torch.float8_e4m3fn)
    best_payloads = torch.zeros(33, dtype=torch.int64, device=device)
    best_kernel[(1,)](keys.to(device, best_keys.dtype), payloads.to(device), best_keys, best_payloads)
    best, places = torch.cat([keys, keys.min()[None]]).cummax(0)
    assert best_keys.float().tolist() == best.tolist()
    assert best_payloads.tolist() == payloads[places].tolist()
