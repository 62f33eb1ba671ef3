"""What the tests of device primitives share."""

import math

import torch

TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "i8": torch.int8,
    "u16": torch.int16,
    "i32": torch.int32,
    "u32": torch.int32,
    "i64": torch.int64,
    "u64": torch.int64,
}
BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def assert_agree(actual, expected, ulps=0):
    """Integers must be equal, and floats within `ulps`. All NaNs are alike, but the two zeros are not."""
    if not actual.is_floating_point():
        torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)
        return
    limits = torch.finfo(actual.dtype)
    actual, expected = actual.double(), expected.to(actual.dtype).double()
    tolerance = ulps * limits.eps
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance * limits.tiny, equal_nan=True)
    zeros = (actual == 0) & (expected == 0)
    assert torch.equal(actual[zeros].signbit(), expected[zeros].signbit())


def random_bits(*shape, dtype=torch.uint8):
    size = dtype.itemsize * math.prod(shape)
    return torch.randint(0, 256, (size,), dtype=torch.uint8).view(dtype).view(shape)


def swizzle(tile, width, offset=0):
    """The bytes of `tile` as they lie in shared memory, starting `offset` bytes into it."""
    flat = tile.contiguous().view(torch.uint8).flatten()
    at = torch.arange(len(flat)) + offset
    return flat[(at ^ (at // 128 % (width // 16) * 16)) - offset] if width else flat
