"""Takes the GPU's path through the plug-in as far as the driver, on a machine that has neither."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from plugin_kernels import output_of
from triton.backends.nvidia.driver import include_dirs

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the tests marked gpu use the real driver")

PRETEND = """
    import functools, threading, torch, triton, tilewright
    from plugin_kernels import check_add_one, compile_add_one, new_add_one, new_product, product_operands

    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device: (9, 0)
    torch._C._cuda_getCurrentRawStream = lambda device: 7
    print = functools.partial(print, flush=True)
    x = torch.zeros(100)
"""


@pytest.fixture(scope="module")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("stand_in_driver.c")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{include_dirs[0]}"]
    subprocess.run(["cc", *flags, source, "-o", folder / "libcuda.so.1"], check=True)
    return str(folder)


@pytest.fixture
def run(driver_folder, tmp_path):
    def run(script, **variables):
        paths = {"LD_LIBRARY_PATH": driver_folder, "TRITON_LIBCUDA_PATH": driver_folder}
        return output_of(tmp_path, PRETEND + script, **paths, **variables)

    return run


def test_variants_launch_their_own_functions_on_the_current_stream_from_any_thread(run):
    script = """
    kernel = new_product()
    def launch(pitch):
        kernel[(1,)](*product_operands("cpu", pitch), pitch, 128, 64)
    launch(136)
    launch(131)
    thread = threading.Thread(target=launch, args=[136])
    thread.start()
    thread.join()
    """
    special, general, again = run(script, TILEWRIGHT="1")
    assert special == again == "function=1,stream=7"
    assert general != special


def test_backends_take_turns_and_a_kernel_outlives_its_block(run):
    script = """
    kernel = new_add_one()
    def compiler():
        return getattr(kernel[(2,)](x, x, 100, 64).metadata, "tw_backend", "untouched")
    print(compiler())
    for name in ("native", "cpu", "triton", "native"):
        with tilewright.backend(name):
            print(compiler())
    print(compiler())
    with tilewright.backend("native"):
        print(check_add_one(kernel, BLOCK=64, tw_backend="cpu").metadata.tw_backend)
        compiled = compile_add_one()
    compiled[(2, 1, 1)](x, x, 100, 64)
    """
    seen = [word.removesuffix(",stream=7").removeprefix("function=") for word in run(script)]
    assert " ".join(seen) == "1 untouched 2 native cpu 3 triton 2 native 1 untouched cpu 4"


def test_wrong_devices_are_errors(run):
    script = """
    def error(call):
        try:
            call()
        except (ValueError, tilewright.UserError) as error:
            return str(error)
    unreachable = torch.zeros(101, dtype=torch.int8)[1:]
    kernel = new_add_one()
    assert "(at 1) cannot be accessed from Triton" in error(lambda: kernel[(2,)](x, unreachable, 100, 64))
    loaded = compile_add_one()[(2, 1, 1)]
    with tilewright.backend("cpu"):
        assert "while cpu or sim is selected" in error(lambda: loaded(x, x, 100, 64))
        assert "cpu or sim is selected" in error(lambda: kernel[(2,)](x, x, 100, 64, tw_backend="native"))
    """
    assert run(script, TILEWRIGHT="native") == []


def test_a_fallback_warns_once_and_is_logged(run, tmp_path):
    script = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for block in (64, 128):
            new_add_one()[(2,)](x, x, 100, block, ptx_version=84)
    print(sum("left add_one to stock Triton" in str(warning.message) for warning in caught))
    """
    log = tmp_path / "log"
    assert run(script, TILEWRIGHT="1", TILEWRIGHT_FALLBACK="1", TILEWRIGHT_LOG=str(log))[-1] == "1"
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(line["requested"], line["backend"]) for line in lines] == [("native", "triton")] * 2
    assert "ptx_version" in lines[0]["stock_reason"]


def test_the_log_alone_sees_stock_launches(run, tmp_path):
    script = """
    print(hasattr(new_add_one()[(2,)](x, x, 100, 64).metadata, "tw_backend"))
    """
    assert run(script, TILEWRIGHT_LOG=str(tmp_path / "log")) == ["function=1,stream=7", "False"]
    assert Path(json.loads((tmp_path / "log").read_text())["artifact"]).name == "add_one.cubin"
