"""Each device, context, stream, thread and forked child gets a function that is its own."""

import pytest
import torch
from plugin_kernels import new_product, output_of
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables

import tilewright
from tilewright._provenance import log


@needs_no_gpu
def test_a_kernel_is_loaded_once_in_each_context(tmp_path):
    """The stand-in refuses a function from another context, as the driver does."""
    script = """
    import ctypes, os
    from concurrent.futures import ThreadPoolExecutor
    cuda, here = ctypes.CDLL("libcuda.so.1"), threading.local()
    torch.cuda.current_device = lambda: getattr(here, "device", 0)
    torch._C._cuda_getCurrentRawStream = lambda device: getattr(here, "stream", 7)
    kernel = new_product()

    def launch(context, pitch=136, **state):
        vars(here).update(state)
        cuda.cuCtxSetCurrent(ctypes.c_void_p(context))
        return kernel[(1,)](*product_operands("cpu", pitch), pitch, 128, 64)

    first = launch(1)
    launch(5)
    launch(5, pitch=131)
    launch(1, pitch=131)
    launch(5, stream=8)
    ThreadPoolExecutor().submit(launch, None, device=1).result()
    cuda.cuCtxSetCurrent(ctypes.c_void_p(2))
    first[(1, 1, 1)](*product_operands("cpu", 136), 136, 128, 64)
    if os.fork() == 0:
        launch(1)
        os._exit(0)
    os.wait()

    # Context 1 is gone, and another kernel gets the handle that ours had there.
    cuda.stand_in_reuse_handles()
    cuda.cuCtxSetCurrent(ctypes.c_void_p(6))
    new_add_one()[(2,)](x, x, 100, 64)
    launch(6)
    """
    file = tmp_path / "log"
    variables = {"TILEWRIGHT": "1", "TILEWRIGHT_LOG": str(file), **stand_in_variables()}
    seen = [word.removeprefix("function=") for word in output_of(tmp_path, PRETEND + script, **variables)]
    assert " ".join(seen).replace(",stream=", "/") == "1/7 2/7 3/7 4/7 2/8 5/7 6/8 1/8 1/8 2/8"
    launches = [launch for launch, _ in log.read(file)]
    assert [each.device for each in launches] == ["cuda:0"] * 5 + ["cuda:1"] * 2 + ["cuda:0"] * 3
    assert log.objection(launches, "native") is None
    assert launches[-3].pid != launches[0].pid
    assert launches[-1].sha256 == launches[0].sha256


@pytest.mark.gpu
def test_real_contexts_threads_and_streams(tmp_path):
    script = """
    import os, torch, triton
    from concurrent.futures import ThreadPoolExecutor
    from cuda.bindings import driver as cuda
    from plugin_kernels import check_add_one, check_product, new_add_one, new_product

    add_one, product = new_add_one(), new_product()
    if os.fork() == 0:
        check_add_one(add_one, "cuda", BLOCK=64)
        os._exit(0)
    assert os.wait()[1] == 0

    def on_own_stream(pitch):
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(50):
                check_product(product, "cuda", pitch)
    for pitch in (136, 131):
        check_product(product, "cuda", pitch)
    list(ThreadPoolExecutor(4).map(on_own_stream, [136, 131, 144, 129]))

    def ok(result):
        assert result[0] == 0, result
        return result[-1]

    class Floats:
        dtype = torch.float32
        def data_ptr(self):
            return int(memory)

    # The second is made after the first is destroyed, and may get its address.
    for value in (3.0, 5.0):
        primary = ok(cuda.cuCtxGetCurrent())
        extra = [None] * (torch.version.cuda >= "13")
        context = ok(cuda.cuCtxCreate(*extra, 0, 0))
        memory, host = ok(cuda.cuMemAlloc(400)), torch.full((100,), value)
        ok(cuda.cuMemcpyHtoD(memory, host.data_ptr(), 400))
        for _ in range(3):
            add_one[(2,)](Floats(), Floats(), 100, BLOCK=64)
        assert int(ok(cuda.cuCtxGetCurrent())) == int(context)
        ok(cuda.cuMemcpyDtoH(host.data_ptr(), memory, 400))
        assert host.tolist() == [value + 3] * 100
        ok(cuda.cuCtxDestroy(context))
        ok(cuda.cuCtxSetCurrent(primary))
        check_add_one(add_one, "cuda", BLOCK=64)

    if os.fork() == 0:
        try:
            add_one[(2,)](Floats(), Floats(), 100, BLOCK=64)
        except RuntimeError as error:
            print("forked" in str(error), flush=True)
        os._exit(0)
    os.wait()
    """
    assert output_of(tmp_path, script, TILEWRIGHT="1") == ["True"]


@pytest.mark.gpu
@pytest.mark.parametrize("pitch", [8, 64])
def test_the_driver_takes_tensor_maps_whose_rows_overlap(pitch, launches):
    """Its documentation has each stride span the whole of the axis before."""
    a = torch.randint(-3, 4, (64 * 128,), device="cuda").half().as_strided((64, 128), (pitch, 1))
    b, c = torch.randint(-3, 4, (128, 64), device="cuda").half(), torch.zeros(64, 64, device="cuda")
    with tilewright.backend("native"):
        kernel = new_product()[(1,)](a, b, c, pitch, 128, 64, tw_tma=True)
    assert len(kernel.metadata.tw_plan["tensor_maps"]) >= 2
    assert launches()[0]["variant"] == "default"
    assert torch.equal(c, a.float() @ b.float())
