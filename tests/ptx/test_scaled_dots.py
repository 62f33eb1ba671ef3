"""dot_scaled on sm_100, where tcgen05 applies the scales in the forms that the corpus covers."""

import pytest
import torch
import triton
import triton.language as tl
from stock_kernels import e4m3, small_integers, with_scales

import tilewright
from tilewright import _C


@pytest.fixture(autouse=True)
def on_sm_100(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TARGET", "sm_100")
    monkeypatch.setenv("TILEWRIGHT_SIM_PTX", "1")
    torch.manual_seed(0)
    with tilewright.backend("sim"):
        yield


def remarks_on_dots(kernel):
    return "\n".join(remark["text"] for remark in kernel.metadata.tw_remarks if remark["topic"] == "dot")


def run(launch):
    kernel = triton.jit(launch.kernel.fn)[launch.grid](*launch.arguments, **launch.keywords)
    assert launch.is_right()
    return kernel


@pytest.mark.parametrize(
    ("form", "options", "kind"),
    [
        (("e4m3", 128, 128), dict(b_kind="e5m2", tw_specialize=True), "mxf8f6f4"),
        (("e2m1", 32, 128), dict(tw_specialize=False), "mxf4"),
        (("e2m1", 64, 128, e4m3), dict(tw_specialize=True), "mxf4nvf4"),
    ],
    ids=["mxfp8", "mxfp4", "nvfp4"],
)
def test_the_tensor_cores_apply_the_scales(form, options, kind):
    kernel = run(with_scales(*form, steps=5, **options))
    assert "the tensor cores apply its scales" in remarks_on_dots(kernel)
    assert f"kind::{kind}.block_scale" in kernel.asm["cubin"].decode()
    assert "the scales of second operands" in kernel.metadata.tw_schedule


@pytest.mark.parametrize(
    ("form", "reason"),
    [(("e4m3", 16, 128), "128 rows and 32 to 256 columns"), (("e2m1", 32, 64), "fewer than 4 scales")],
)
def test_other_forms_are_declined(form, reason):
    launch, options = with_scales(*form), _C.NativeOptions()
    with tilewright.backend("cpu"):
        ir = triton.jit(launch.kernel.fn).warmup(*launch.arguments, **launch.keywords, grid=(1,)).asm["tir"]
    options.sm, options.wgmma = 100, True
    assert any(reason in remark["text"] for remark in _C.compile_native(ir, "k", options).remarks)


def wrapping_kernel(a, b, c, a_scales, b_scales, columns, steps, FORMAT: tl.constexpr):
    m, n, k = tl.arange(0, 128)[:, None], tl.arange(0, 128), tl.arange(0, 128)
    acc = tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        x = tl.load(a + step * 16384 + m * 128 + k[None, :])
        y = tl.load(b + step * 16384 + n[None, :] * 128 + k[:, None])
        x_scales = tl.load(a_scales + m * 4 + tl.arange(0, 4)[None, :]) if FORMAT == "e4m3" else None
        y_scales = tl.load(b_scales + (n % columns)[:, None] * 4 + tl.arange(0, 4)[None, :])
        acc = tl.dot_scaled(x, x_scales, FORMAT, y, y_scales, "e4m3", acc)
    tl.store(c + m * 128 + n[None, :], acc)


@pytest.mark.parametrize(
    ("format", "dtype", "remark"),
    [("e4m3", e4m3, "apply its scales"), ("bf16", torch.bfloat16, "an operand has no scales")],
)
def test_scales_whose_rows_repeat(format, dtype, remark):
    a, b, c = small_integers(256, 128, dtype), small_integers(256, 128, e4m3), torch.zeros(128, 128)
    a_powers, b_powers = torch.randint(-1, 2, (128, 4)) * (format == "e4m3"), torch.randint(-1, 2, (48, 4))
    scales = [(powers + 127).to(torch.uint8) for powers in (a_powers, b_powers)]
    kernel = triton.jit(wrapping_kernel)[(1,)](a, b, c, *scales, 48, 2, format, tw_specialize=True)
    x, y = (
        values.double().view(2, 128, 128) * 2.0 ** powers.repeat_interleave(32, 1)
        for values, powers in ((a, a_powers), (b, b_powers[torch.arange(128) % 48]))
    )
    assert torch.equal(c.double(), (x @ y.mT).sum(0)) and remark in remarks_on_dots(kernel)
