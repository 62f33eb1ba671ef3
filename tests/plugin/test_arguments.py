"""How Python's arguments and grids reach a kernel."""

import types

import pytest
import torch
import triton
import triton.language as tl
from plugin_kernels import check_add_one, new_add_one, new_product, product_operands
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright


@triton.jit
def store_scalars(
    whole, real, flag, small: tl.int8, big, unsigned: tl.uint32, half: tl.float16, brain: tl.bfloat16, single,
    double: tl.float64,
):  # fmt: skip
    tl.store(whole, flag)
    tl.store(whole + 1, small)
    tl.store(whole + 2, big)
    tl.store(whole + 3, unsigned)
    tl.store(real, half)
    tl.store(real + 1, brain)
    tl.store(real + 2, single)
    tl.store(real + 3, double)


def test_scalars_of_every_type(device):
    whole = torch.zeros(4, dtype=torch.int64, device=device)
    real = torch.zeros(4, dtype=torch.float64, device=device)
    store_scalars[(1,)](whole, real, True, -7, -(2**40), 2**32 - 3, 0.1, 1.999, -1.0, 0.1)
    assert whole.tolist() == [1, -7, -(2**40), 2**32 - 3]
    # Stock Triton rounds an fp16 argument, but truncates a bf16 one.
    assert real.tolist() == [torch.tensor(0.1).half().item(), 1.9921875, -1.0, 0.1]


@triton.jit
def sum_tuples(out, missing, nested):
    tl.static_assert(missing is None)
    tl.store(out, tl.load(nested[0]) + nested[1][0] + nested[1][1] + nested[2])


def test_tuples_are_flattened_and_constants_dropped(device):
    out, x = torch.zeros(1, dtype=torch.int32, device=device), torch.tensor([1000], device=device)
    sum_tuples[(1,)](out, None, (x, (1, 20), 300))
    assert out.item() == 1321


@triton.jit
def copy_corner(source, out):
    side = tl.arange(0, 16)
    tl.store(out + side[:, None] * 16 + side[None, :], source.load([0, 0]))


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0.0), ("nan", float("nan"))])
def test_a_host_descriptor_brings_its_shape_strides_and_padding(device, padding, fill):
    source = torch.randn(10, 32, device=device)[:, :12]
    out = torch.ones(16, 16, device=device)
    copy_corner[(1,)](TensorDescriptor.from_tensor(source, [16, 16], padding), out)
    expected = torch.nn.functional.pad(source, (0, 4, 0, 6), value=fill)
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


def test_a_reinterpreted_tensor_is_a_pointer(device):
    x = torch.tensor([5, -1], dtype=torch.int32, device=device)
    y = torch.zeros_like(x)
    new_add_one()[(1,)](triton.reinterpret(x, tl.uint32), triton.reinterpret(y, tl.uint32), 2, 64)
    assert y.tolist() == [6, 0]


def test_an_empty_grid_runs_nothing(device, launches):
    x, y = torch.zeros(64, device=device), torch.zeros(64, device=device)
    new_add_one()[(1, 0)](x, y, 64, 64)
    assert not y.any()
    assert launches() == []


def test_bad_arguments_to_a_compiled_kernel_are_python_errors(device):
    launch = check_add_one(new_add_one(), device, BLOCK=64)[(2, 1, 1)]
    x = torch.zeros(100, device=device)
    with pytest.raises(TypeError, match="takes 4 arguments, but got 2"):
        launch(x, x)
    with pytest.raises(TypeError, match="must be either uint64 or have data_ptr"):
        launch("x", x, 100, 64)
    with pytest.raises(TypeError):
        launch(x, x, 1.5, 64)
    with pytest.raises(OverflowError):
        launch(x, x, 2**31, 64)


@pytest.mark.parametrize("backend", ["cpu", "sim"], indirect=True)
def test_host_backends_refuse_tensors_of_other_devices(backend):
    with pytest.raises(ValueError, match=r"\(at 1\) is a meta tensor"):
        new_add_one()[(1,)](torch.zeros(64), torch.zeros(64, device="meta"), 64, 64)


@pytest.mark.parametrize("backend", ["cpu", "sim"], indirect=True)
def test_an_access_outside_storage_names_its_line(backend):
    with pytest.raises(tilewright.KernelFaultError, match=r"plugin_kernels\.py:\d+"):
        new_add_one()[(1,)](torch.zeros(8), torch.zeros(8), 15, 64)


@pytest.mark.parametrize("variable", ["TILEWRIGHT_SIM_SEED", "TILEWRIGHT_SIM_SMS"])
def test_the_simulators_variables_are_read_at_each_launch(monkeypatch, variable):
    kernel = new_add_one()
    with tilewright.backend("sim"):
        monkeypatch.setenv(variable, "3")
        check_add_one(kernel, BLOCK=64)
        monkeypatch.setenv(variable, "many")
        with pytest.raises(tilewright.UserError, match=f"{variable}=many is not a whole number"):
            check_add_one(kernel, BLOCK=64)


@pytest.mark.gpu
def test_a_cpu_tensor_on_the_gpu_gets_tritons_usual_error():
    message = r"Pointer argument \(at 1\) cannot be accessed from Triton \(cpu tensor\?\)"
    with tilewright.backend("native"), pytest.raises(ValueError, match=message):
        new_add_one()[(1,)](torch.zeros(64, device="cuda"), torch.zeros(64), 64, 64)


class Wrapper(torch.Tensor):
    """Its storage has no memory, so asking for that raises."""

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=inner.device
        )
        wrapper.data_ptr = inner.data_ptr
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise NotImplementedError


def with_other_storage(inner):
    decoy = torch.empty_like(inner)
    decoy.data_ptr = inner.data_ptr
    return decoy


def without_storage(inner):
    return types.SimpleNamespace(data_ptr=inner.data_ptr, dtype=inner.dtype, untyped_storage=lambda: 1 / 0)


@pytest.mark.parametrize("wrap", [Wrapper, with_other_storage, without_storage])
def test_only_data_ptr_has_to_work(backend, device, wrap):
    a, b, c = product_operands(device, 128)
    new_product()[(1,)](wrap(a), b, wrap(c), 128, 128, 64)
    assert torch.equal(c, a.float() @ b.float())
