"""Takes the GPU's path through the plug-in as far as the driver, on a machine that has neither."""

import json
from pathlib import Path

import pytest
from plugin_kernels import output_of
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables

pytestmark = needs_no_gpu


@pytest.fixture
def run(tmp_path):
    def run(script, **variables):
        return output_of(tmp_path, PRETEND + script, **stand_in_variables(), **variables)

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
    kernel = new_add_one()[(2,)](x, x, 100, 64)
    print(hasattr(kernel.metadata, "tw_backend"))

    import pickle, types
    from tilewright._plugin import inductor_log
    assert b"tilewright" not in pickle.dumps((torch._C._StaticCudaLauncher, kernel.function))
    # Inductor's own launchers need the whole of a driver, so these stand in for them.
    torch._C._StaticCudaLauncher = types.SimpleNamespace(
        _load_kernel=lambda *_: (50, 51, 32, 0), _launch_kernel=lambda function, *_: print(function)
    )
    torch._C._FastCudaLauncher = lambda function, *_: lambda *_: print(function)
    inductor_log.watch_static_launcher()
    static = torch._C._StaticCudaLauncher
    function = static._load_kernel(kernel.metadata_group["add_one.cubin"], "add_one", 0, 0)[1]
    static._launch_kernel(function, 3, 1, 1, 4, 0, "", (), 7)
    torch._C._FastCudaLauncher(function, 4, 0, "", 0)(4, 1, 1, 9)
    static._launch_kernel(60, 5, 1, 1, 4, 0, "", (), 7, True)
    """
    assert run(script, TILEWRIGHT_LOG=str(tmp_path / "log")) == [
        "function=1,stream=7",
        "False",
        "51",
        "51",
        "60",
    ]
    jit, static, bound, unknown = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert Path(jit["artifact"]).name == "add_one.cubin"
    for field in ("kernel", "backend", "execution_model", "sha256", "artifact", "category"):
        assert jit[field] == static[field] == bound[field] is not None
    assert (static["grid"], bound["grid"], bound["capture"], unknown["sha256"]) == (
        [3, 1, 1],
        [4, 1, 1],
        True,
        None,
    )
