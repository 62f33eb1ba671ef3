"""The primitives of src/device/matrices.h."""

import itertools

import pytest
import torch
from primitive_checks import TYPES, assert_agree, random_bits, swizzle

WIDE_PAIRS = [("f16", "f16"), ("bf16", "bf16")]
OTHER_PAIRS = [("f32", "f32"), ("i8", "i8"), ("f8e4m3", "f8e5m2"), ("f8e5m2", "f8e4m3")]
SOURCES = ["k", "mn", "registers"]


@pytest.mark.parametrize("transposed", [0, 1])
def test_store_matrices(run, transposed):
    matrices, out = random_bits(4, 8, 8, dtype=torch.int16), torch.zeros(32, 8, dtype=torch.int16)
    words = matrices.view(4, 32, 2).transpose(0, 1).contiguous()
    run("fragments", words, out, transposed, threads=32, shared_bytes=512)
    assert_agree(out, (matrices.mT if transposed else matrices).reshape(32, 8).flip(0))


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_load_matrices(run, count, transposed):
    matrices, out = random_bits(4, 8, 8, dtype=torch.int16), torch.zeros(32, 4, 2, dtype=torch.int16)
    run("loaded_fragments", matrices, out, count, transposed, threads=32, shared_bytes=512)
    matrices[count:] = 0
    assert_agree(out, (matrices.mT if transposed else matrices).reshape(4, 32, 2).transpose(0, 1))


def operand(name, rows, row_bytes):
    """A matrix, and its values: small integers, whose sums are exact however the card rounds."""
    limit = 127 if name == "i8" else 4
    values = torch.randint(-limit, limit + 1, (rows, row_bytes // TYPES[name].itemsize))
    matrix = values.to(TYPES[name])
    if name == "f32":
        matrix.view(torch.int32).add_((values != 0) * 0x1FFF)  # The bits that tf32 ignores.
    return matrix, values


def sums_for(a_type, b_type):
    """The dtype of the sums, and the definitions of A, B and D."""
    d_type = "u32" if a_type == "i8" else "f32"
    return TYPES[d_type], f"using A = tw::{a_type};\nusing B = tw::{b_type};\nusing D = tw::{d_type};"


@pytest.mark.parametrize(
    "types", [*WIDE_PAIRS, *OTHER_PAIRS, ("f8e4m3", "f8e4m3"), ("f8e5m2", "f8e5m2")], ids="-".join
)
def test_mma(run, types):
    (a, a_values), (b, b_values) = operand(types[0], 16, 32), operand(types[1], 8, 32)
    dtype, definitions = sums_for(*types)
    start = torch.randint(-99, 100, (16, 8)) + (2**31 - 100 if dtype == torch.int32 else 0)
    d = start.to(dtype)
    run("warp_products", a, b, d, definitions=definitions, threads=32, shared_bytes=768)
    assert_agree(d + 0, start + a_values @ b_values.T)


def to_fragments(matrix, run_length):
    """What each of 128 threads holds of a matrix of 64 rows, in runs of neighbours."""
    return matrix.reshape(4, 2, 8, -1, 4, run_length).permute(0, 2, 4, 3, 1, 5).reshape(128, -1)


def to_panels(matrix, dense_along_mn, width):
    """A matrix [m or n, k] in shared memory, and the offset there of each quarter of k."""
    rows = (matrix.T if dense_along_mn else matrix).contiguous().view(torch.uint8)
    rows = torch.nn.functional.pad(rows, (0, -rows.shape[1] % width))
    image = swizzle(torch.stack(rows.split(width, dim=1)), width)
    if dense_along_mn:
        return image, [k * width for k in range(0, 64, 16)]
    return image, [byte // width * len(rows) * width + byte % width for byte in range(0, 128, 32)]


def check_wgmma(run, pairs, a_source, b_source, width):
    for n, types in itertools.product([8, 16, 32, 64, 128, 256], pairs):
        (a, a_values), (b, b_values) = operand(types[0], 64, 128), operand(types[1], n, 128)
        a_image, a_steps = to_panels(a, a_source == "mn", width)
        b_image, b_steps = to_panels(b, b_source == "mn", width)
        image = torch.cat([a_image, b_image])
        words = torch.stack([to_fragments(part, 1) for part in a.view(torch.int32).split(8, dim=1)])
        steps = torch.tensor([a_steps, [len(a_image) + step for step in b_steps]], dtype=torch.int32)
        dtype, definitions = sums_for(*types)
        out = torch.zeros(128, n // 2, dtype=dtype)
        form = (n, SOURCES.index(a_source), SOURCES.index(b_source), width)
        arguments = (image, words, steps.T.contiguous(), out, len(image), *form)
        run("products", *arguments, definitions=definitions, threads=128, shared_bytes=(64 + 256) * 128)
        assert_agree(out + 0, to_fragments(a_values @ b_values.T, 2))


@pytest.mark.parametrize("width", [32, 64, 128])
@pytest.mark.parametrize("b_source", ["k", "mn"])
@pytest.mark.parametrize("a_source", SOURCES)
def test_wgmma_of_16_bit_floats(run, a_source, b_source, width):
    check_wgmma(run, WIDE_PAIRS, a_source, b_source, width)


@pytest.mark.parametrize("width", [32, 64, 128])
@pytest.mark.parametrize("a_source", ["k", "registers"])
def test_wgmma_of_other_types(run, a_source, width):
    check_wgmma(run, OTHER_PAIRS, a_source, "k", width)
