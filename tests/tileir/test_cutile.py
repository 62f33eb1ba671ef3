"""cuTile Python kernels, through cuTile's own bytecode and our reader, against numpy."""

import io
import runpy
import subprocess
import sys

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pytest
import torch
from cuda.tile.compilation import export_kernel

import tilewright
from tilewright import _C
from tilewright._cli.main import main
from tilewright._tileir.convention import Call
from tilewright.cutile import launch

ZERO = ct.PaddingMode.ZERO
random = np.random.default_rng(0)


@ct.kernel
def product(a, b, c, T: ct.Constant[int]):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((T, T), ct.float32)
    for k in range(ct.num_tiles(a, 1, (T, T))):
        left = ct.load(a, (i, k), (T, T), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (k, j), (T, T), padding_mode=ZERO), total)
    ct.store(c, (i, j), total)


def product_arguments():
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((70, 80), (80, 96)))
    return a, b, np.zeros((70, 96), np.float32), 64


def exported(version):
    call = Call(product, arguments := product_arguments(), "cpu", specialize=True)
    file = io.BytesIO()
    export_kernel(
        product,
        [call.signature],
        file,
        gpu_code="sm_100",
        output_format="tileir_bytecode",
        bytecode_version=version,
    )
    return file.getvalue(), call, arguments


@pytest.mark.parametrize("version", ["13.1", "13.2", "13.3", "13.4"])
def test_each_version_is_read(version):
    data, call, (a, b, c, _) = exported(version)
    ir = _C.read_bytecode(data, "product.tileIR", checked=True)
    _C.run_on_cpu(ir, (2, 2, 1), [parameter.for_executor() for parameter in call.parameters])
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.parametrize("backend", ["sim", pytest.param("native", marks=pytest.mark.gpu)])
def test_the_native_pipeline_runs_cutile(backend):
    a, b, c = (torch.from_numpy(x).to("cpu" if backend == "sim" else "cuda") for x in product_arguments()[:3])
    launch(product, (2, 2), (a, b, c, 64), backend=backend)
    assert torch.equal(c, a.float() @ b.float())


def test_compile_takes_bytecode(tmp_path):
    (tmp_path / "k.tileIR").write_bytes(exported("13.3")[0])
    assert main(["compile", str(tmp_path / "k.tileIR"), "--emit", "ir", "-o", str(tmp_path / "k.tir")]) == 0
    assert "copy_view" in (tmp_path / "k.tir").read_text()


def test_truncated_bytecode_exits_2_with_the_offset(tmp_path, capsys):
    (tmp_path / "k.tileIR").write_bytes(exported("13.3")[0][:300])
    assert main(["compile", str(tmp_path / "k.tileIR")]) == 2
    assert "k.tileIR: byte 16: the data is cut short" in capsys.readouterr().err


def test_no_damaged_byte_crashes_the_reader():
    data = exported("13.4")[0]
    damaged = [data[:length] for length in range(0, len(data), 7)]
    damaged += [data[:i] + bytes([data[i] ^ (1 << i % 8)]) + data[i + 1 :] for i in range(0, len(data), 3)]
    refused = 0
    for bad in damaged:
        try:
            _C.read_bytecode(bad, "k")
        except tilewright.UnsupportedError:
            continue
        except tilewright.UserError as error:
            assert str(error).startswith("k: byte ")
            refused += 1
    assert refused > len(data) // 7


A = random.integers(-20, 20, (4, 8)).astype(np.int32)
B = (random.integers(1, 7, (4, 8)) * random.choice([-1, 1], (4, 8))).astype(np.int32)
X = random.uniform(0.1, 3, (4, 8)).astype(np.float32)


def inserted():
    whole = A.copy()
    whole[2:, :4] = B[:2, 4:]
    return whole


CASES = {
    "floor division": ("a // b", (A, B), A // B),
    "ceiling division": ("ct.cdiv(a, b)", (A, B), -(-A // B)),
    "modulo": ("a % b", (A, B), A % B),
    "bits": ("(-a >> 1 ^ b << 2 | 5) & abs(a)", (A, B), (-A >> 1 ^ B << 2 | 5) & abs(A)),
    "unsigned": ("ct.maximum(a >> 3, 9) // 2", (A.view("u4"),), np.maximum(A.view("u4") >> 3, 9) // 2),
    "comparisons": ("(a < b) | (a >= 9) & (b != 2)", (A, B), (A < B) | (A >= 9) & (B != 2)),
    "roots": ("ct.sqrt(a) - ct.rsqrt(a) / a", (X,), X**0.5 - X**-1.5),
    "powers": ("a**a + ct.exp(a) + ct.exp2(a) * ct.log(a)", (X,), X**X + np.exp(X) + 2**X * np.log(X)),
    "angles": ("ct.atan2(ct.sin(a), ct.cos(a)) + ct.tan(a / 4)", (X,), X + np.tan(X / 4)),
    "hyperbolic": ("ct.sinh(a) + 2 * ct.cosh(a) * ct.tanh(a)", (X,), 3 * np.sinh(X)),
    "flush": ("ct.mul(a, 2.0**-128, flush_to_zero=True)", (X,), 0 * X),
    "cat": ("ct.cat((ct.cat((a, b), 0), ct.cat((b, a), 0)), 1)", (A, B), np.block([[A, B], [B, A]])),
    "insert": ("a.insert((1, 0), b.extract((0, 1), (2, 4)))", (A, B), inserted()),
    "permute": ("a.reshape((2, 2, 8)).permute((2, 0, 1))", (A,), A.reshape(2, 2, 8).transpose(2, 0, 1)),
    "argmax": ("ct.argmax(a, 1)", (A,), A.argmax(1).astype(np.int32)),
    "scan": ("ct.cumsum(a, 1, reverse=True)", (A,), A[:, ::-1].cumsum(1, np.int32)[:, ::-1].copy()),
    "table": (
        "a * 0 + ct.astile((3, 1, 4, 1, 5, 9, 2, 6), dtype=ct.int32)",
        (A,),
        A * 0 + np.int32([3, 1, 4, 1, 5, 9, 2, 6]),
    ),
    "pack": ("ct.pack_to_bytes(a)", (A,), A.view(np.uint8).ravel()),
    "unpack": ("ct.unpack_from_bytes(a, ct.int32)", (A.view(np.uint8).ravel(),), A.ravel()),
    "fp4": (
        "a.astype(ct.float4_e2m1fn).astype(ct.float32)",
        (A.astype(np.float32) / 4,),
        (A / 4).astype(ml_dtypes.float4_e2m1fn).astype(np.float32),
    ),
    "e8m0": (
        "a.astype(ct.float8_e8m0fnu, rounding_mode=ct.RoundingMode.RP).astype(ct.float32)",
        (X,),
        2 ** np.ceil(np.log2(X)),
    ),
    "tf32": ("a.astype(ct.tfloat32).astype(ct.float32)", (X,), X.astype(np.float16).astype(np.float32)),
    "bfloat16": ("a.astype(ct.bfloat16)", (X,), X.astype(ml_dtypes.bfloat16)),
    "unsigned product": (
        "ct.mma(a, b.transpose(), ct.zeros((4, 4), ct.int32))",
        (A.astype(np.uint8), B.astype(np.int8)),
        A.astype(np.uint8).astype(np.int32) @ B.T,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operation(name, tmp_path):
    expression, inputs, expected = CASES[name]
    place = f"{(0,) * inputs[0].ndim}, {inputs[0].shape}"
    (tmp_path / "operation.py").write_text(
        "import cuda.tile as ct\n"
        "@ct.kernel\n"
        "def kernel(x, y, out):\n"
        f"    a, b = ct.load(x, {place}), ct.load(y, {place})\n"
        f"    ct.store(out, {(0,) * expected.ndim}, {expression})\n"
    )
    result = np.zeros_like(expected)
    launch(runpy.run_path(tmp_path / "operation.py")["kernel"], (1,), (inputs[0], inputs[-1], result))
    tolerance = 2e-6 if expected.dtype == np.float32 else 0
    np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), rtol=tolerance)


def test_jumps():
    def steps(n):
        count = 0
        while True:
            if n % 2 == 0:
                n = n // 2
                if n % 3 == 0:
                    continue
                count += 10
            elif n == 1:
                break
            else:
                n = 3 * n + 1
            count += 1
        for i in range(5):
            if i == count % 5:
                continue
            count += i
        return count

    @ct.kernel
    def kernel(out):
        if ct.bid(0) == 0:
            return
        ct.scatter(out, ct.bid(0), steps(ct.bid(0)))

    out = np.full(30, -1, np.int32)
    launch(kernel, (30,), (out,))
    assert out.tolist() == [-1, *map(steps, range(1, 30))]


def test_a_lock_orders_programs():
    @ct.kernel
    def kernel(lock, total):
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
            pass
        ct.store(total, 0, ct.load(total, 0, 4) + ct.bid(0))
        ct.atomic_xchg(lock, 0, 0, memory_order=ct.MemoryOrder.RELEASE)

    total = np.zeros(4, np.int32)
    launch(kernel, (200,), (np.zeros(1, np.int32), total))
    assert total.tolist() == [19900] * 4


def test_views_lists_and_scalars():
    @ct.kernel
    def kernel(arrays, rows, out, scale, twice):
        picked = ct.load_advanced_indexing(
            arrays[1], (ct.load(rows, 0, 4), ct.Slice(3, 4)), padding_mode=ZERO
        )
        turned = ct.load(arrays[0], (1, 0), (4, 4), order="F")
        window = arrays[0].tiled_view((4, 4), traversal_steps=(1, 3)).load((0, 1))
        ct.store(out, (0, 0), (picked + turned + window) * (2 * scale if twice else scale))

    out = np.zeros((4, 8), np.float32)
    launch(kernel, (1,), ([A, B], np.int32([3, 0, 9, 1]), out[:, ::2], 0.25, True))
    picked = B[[3, 0, 0, 1], 3:7] * [[1], [1], [0], [1]]
    np.testing.assert_array_equal(out[:, ::2], (picked + A[:, 4:].T + A[:, 3:7]) / 2)
    assert not out[:, 1::2].any()


def test_padding_can_be_poisoned():
    @ct.kernel
    def kernel(x, out):
        ct.scatter(out, 0, ct.sum(ct.load(x, 0, 8)))

    out = np.zeros(1, np.float32)
    launch(kernel, (1,), (np.ones(5, np.float32), out))
    assert out[0] == 5
    launch(kernel, (1,), (np.ones(5, np.float32), out), poison_padding=True)
    assert np.isnan(out[0])


def test_prints_and_asserts(capfd):
    @ct.kernel
    def kernel(x):
        tile = ct.load(x, (0, 0), (2, 2))
        ct.printf("%d%% of %.1f\n", ct.bid(0) - 1, tile)
        ct.assert_(tile < 4, "too large")

    with pytest.raises(tilewright.KernelFaultError, match=r"test_cutile.py:\d+: .*\(1, 1\): too large"):
        launch(kernel, (1,), (np.float32([[1, 2], [3, 4]]),))
    assert capfd.readouterr().out == "-1% of [[1.0, 2.0], [3.0, 4.0]]\n"


@pytest.mark.parametrize(
    ("grid", "change", "message"),
    [
        ((), {}, "a grid is one to three"),
        ((1, -1), {}, "a grid is one to three"),
        ((1,), {0: "text"}, "argument a: a str cannot be passed"),
        ((1,), {1: X[::-1]}, "argument b: an array's strides"),
        ((1,), {2: X.astype(np.complex64)}, "no arrays of complex64"),
        ((1,), {0: 2**31}, "does not fit an int32"),
        ((1,), {4: 1}, "takes 4 arguments, not 5"),
    ],
)
def test_bad_launches_are_named(grid, change, message):
    with pytest.raises(tilewright.UserError, match=message):
        launch(product, grid, list((dict(enumerate(product_arguments())) | change).values()))


def test_a_read_only_array_can_be_read_and_not_written():
    a, b, c, side = product_arguments()
    a.flags.writeable = False
    launch(product, (2, 2), (a, b, c, side))
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    with pytest.raises(tilewright.UserError, match="read-only"):
        launch(product, (2, 2), (a, b, np.broadcast_to(np.float32(0), c.shape), side))


def test_the_cpu_needs_neither_torch_nor_triton(tmp_path):
    script = tmp_path / "fill.py"
    script.write_text(
        "import sys, numpy, cuda.tile as ct, tilewright.cutile\n"
        "@ct.kernel\n"
        "def fill(x):\n"
        "    ct.store(x, 0, ct.arange(4, dtype=ct.int32))\n"
        "tilewright.cutile.launch(fill, (1,), (x := numpy.zeros(3, 'i4'),))\n"
        "print(x, {'torch', 'triton'} & set(sys.modules))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "[0 1 2] set()\n"
